"""The calls that take tokens, `backoff`, and completing a word."""

import json
import random
import warnings

import pytest
from click.testing import CliRunner

import statnlp
from statnlp._cli.score import predict_command
from statnlp._models.files import FORMATS
from statnlp.errors import OptionError, StatNLPError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

TEXT = ["The knight knew the knot", "the king’s knife , é", "É UNK the knight", "οδοσήμανση οδός 7"] * 2
TOKENS = ["the", "The", "knight", "king’s", "king's", "É", "é", "k", "UNK", "<unk>", "zzz", "ñ", "7", "a,b"]
ODD = ["<s>", "</s>", "", "a b", "a\tb", "\xad", "a\0", "\ud800", "\xa0", "\ufeffthe", "e\u0301", 7, None]
READINGS = [
    {},
    {"lowercase": True, "unk": "UNK"},
    {"tokenizer": "words"},
    {"tokenizer": "chars"},
    {"smoothing": "laplace"},
    {"format": "kenlm"},
]


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except StatNLPError as error:
        return str(error)


@pytest.mark.parametrize("options", READINGS)
def test_the_fast_paths_give_what_the_general_ones_do(options, tmp_path):
    fast = statnlp.train(TEXT, out=tmp_path / "model", **options).with_unk_penalty(-2)
    general, generator = fast.with_unk_penalty(-2), random.Random(0)
    vars(general)["_tokens"] = None
    for _ in range(300):
        word, *tokens = generator.choices(TOKENS * 3 + ODD, k=generator.randint(1, 5))
        ends = generator.random() < 0.7, generator.random() < 0.7
        assert outcome(fast.score, tokens, *ends) == outcome(general.score, tokens, *ends), tokens
        for context in (tokens, " ".join(map(str, tokens))) if word != "<s>" else ("the",):
            assert outcome(fast.logprob, word, context) == outcome(general.logprob, word, context), context


def test_a_lookalike_token_is_noticed():
    for call in (lambda model: model.score(["e\u0301"]), lambda model: model.logprob("the", "e\u0301")):
        model = statnlp.train(TEXT)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call(model)
        assert len(caught) == 1


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("smoothing", ["modified-kneser-ney", "katz"])
def test_backoff_is_the_weight_in_the_arpa_file(format, smoothing, sentences, tmp_path):
    model = statnlp.train(sentences(100, 12), 4, smoothing=smoothing, out=tmp_path / "model", format=format)
    model.save(tmp_path / "model.arpa")
    rows = [line.split("\t") for line in (tmp_path / "model.arpa").read_text().splitlines() if "\t" in line]
    assert len(rows) == sum(model.ngram_counts)
    for _, ngram, *weight in rows:
        expected = pytest.approx(float(weight[0]) if weight else 0, abs=1e-6, rel=1e-6)
        assert model.backoff(ngram) == model.backoff(ngram.split()) == expected, ngram
    assert model.backoff("") == model.backoff("unseen w0") == model.backoff("w0\t<s>") == 0


def test_only_a_backoff_model_has_weights(sentences):
    with pytest.raises(OptionError, match="back-off weight"):
        statnlp.train(sentences(100, 12), classes=3).backoff("w0")


@pytest.mark.parametrize("options", [{}, {"format": "kenlm"}, {"format": "compact"}, {"classes": 2}])
def test_a_prefix_picks_from_the_whole_list(options, tmp_path):
    statnlp.train(TEXT, out=tmp_path / "model", **options)
    model = statnlp.load(tmp_path / "model")
    whole = model.predict("the", top=99)
    for prefix in ("kn", "k", "knight", "É", "οδ", "<", "q", "\ud800"):
        expected = [each for each in whole if each.word.startswith(prefix)]
        assert model.predict("the", prefix=prefix, top=2) == expected[:2]
    words = [each for each in whole if each.word not in ("</s>", "<unk>")]
    assert model.predict("the", top=99, markers=False) == words != whole
    with pytest.raises(OptionError, match="one word"):
        model.predict(prefix="the kn")


def test_a_prefix_is_spelled_as_the_model_spells_text():
    model = statnlp.train(TEXT, tokenizer="words", lowercase=True)
    for prefix, word in {"KNO": "knot", "ΟΔΟΣ": "οδοσήμανση", "É": "é"}.items():
        assert [each.word for each in model.predict(prefix=prefix)] == [word]


def test_the_command_completes(tmp_path):
    model, path = statnlp.train(TEXT, out=tmp_path / "model"), str(tmp_path / "model")
    for arguments, expected in [
        (["--prefix", "kn"], model.predict(prefix="kn")),
        (["knot", "--no-markers"], model.predict("knot", markers=False)),
    ]:
        printed = CliRunner().invoke(predict_command, [path, *arguments, "--json"]).stdout
        assert json.loads(printed) == [each._asdict() for each in expected]
