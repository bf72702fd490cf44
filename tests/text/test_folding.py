"""`fold`, and normalising in linear time."""

import pickle
import random
import unicodedata
from pathlib import Path

import pytest

import statnlp
from statnlp.cluster import DocumentModel, Vectorizer
from statnlp.errors import OptionError, StatNLPWarning

pytestmark = pytest.mark.filterwarnings("error::statnlp.StatNLPWarning")
INPUTS, FORMATS = (Path(__file__).parents[1] / name for name in ("inputs", "formats"))
PLAIN = {"order": 1, "smoothing": "laplace"}


def words_of(model, text):
    return [token.word for token in model.score_tokens(text, eos=False)]


@pytest.mark.parametrize(
    ("name", "unfolded", "folded", "cause"),
    [
        ("dotted_i.txt", 10, 9, "İ"),
        ("invisible.txt", 10, 8, "RIGHT-TO-LEFT MARK"),
        ("curly.txt", 9, 8, "shape of a quote"),
    ],
)
def test_lookalikes_are_one_word_or_are_warned_of(name, unfolded, folded, cause):
    options = {"tokenizer": "words", "lowercase": True}
    assert statnlp.count(INPUTS / name, 1, fold=True, **options).ngram_counts == (folded,)
    with pytest.warns(StatNLPWarning, match=f"{cause}.*fold=True"):
        assert statnlp.count(INPUTS / name, 1, fold=False, **options).ngram_counts == (unfolded,)


def test_scoring_warns_of_a_lookalike_too():
    with pytest.warns(StatNLPWarning, match="fold=True"):
        statnlp.train(["didn't go"], **PLAIN).score("didn\u2019t go")
    assert statnlp.train(["didn\u2019t go"], **PLAIN).score("won\u2019t go") < 0  # Curly throughout is fine.


@pytest.mark.parametrize("tokenizer", ["whitespace", "words", "chars", INPUTS / "rare_piece.model"])
def test_folded_text_is_the_plain_text(tokenizer, tmp_path):
    if isinstance(tokenizer, Path):
        pytest.importorskip("sentencepiece")
    odd, plain = "\u201cİs\u00adkele\u201d didn\u2019t \u202b渡\u200e船\u202c", '"iskele" didn\'t 渡船'
    options = PLAIN | {"tokenizer": tokenizer, "lowercase": True}
    statnlp.train([odd], fold=True, out=tmp_path / "model", **options)
    model = pickle.loads(pickle.dumps(statnlp.load(tmp_path / "model")))
    expected = statnlp.train([plain], **options)
    assert model.vocabulary == expected.vocabulary
    assert model.score(odd) == model.score_batch([odd])[0] == expected.score(plain)


def test_folding_keeps_every_line(tmp_path):
    (tmp_path / "text").write_bytes("a\r\u200e\nb\r\n\u200e".encode())
    assert len(statnlp.train(["a"], fold=True, **PLAIN).score_batch(tmp_path / "text")) == 3


def test_a_binary_model_refuses_the_other_setting(tmp_path):
    for fold in (False, True):
        statnlp.train(["a"], fold=fold, out=tmp_path / "model", **PLAIN)
        with pytest.raises(OptionError, match=r"`fold="):
            statnlp.load(tmp_path / "model", fold=not fold)


def test_stored_files_tokenise_as_they_did():
    text = "İSKELE did\u00adn\u2019t"
    model = statnlp.load(FORMATS / "v2/folding.slm", verify=True)
    assert words_of(model, text) == ["iskele", "didn", "'", "t"]
    assert statnlp.Counts.load(FORMATS / "v2/folding.counts")["didn\u2019"] == 2
    vectorizer = DocumentModel.load(FORMATS / "v2/folding.sdm").vectorizer
    assert vectorizer.fold and vectorizer.transform([text]).sum() == 1
    assert not DocumentModel.load(FORMATS / "v1/naive-bayes.sdm").vectorizer.fold
    assert "fold" not in statnlp.load(FORMATS / "v1/model.slm").settings


def test_a_new_vectorizer_folds_unless_told_not_to():
    documents = ["İskele ferry", "iskele\u200f bus"]
    assert Vectorizer().fit(documents).words_ == ["bus", "ferry", "iskele"]
    assert len(Vectorizer(fold=False).fit(documents).words_) == 4


@pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
def test_runs_of_marks_are_normalised_as_the_library_does():
    model, generator = statnlp.train(["a"], tokenizer="words", **PLAIN), random.Random(0)
    marks = "\u0301\u0316\u0327\u0344\u0345\u0f73\u0f71\u05b0\u093c\u093e\u034f\u0308\U0001d165"
    for _ in range(200):
        word = generator.choice("aệᾂक") + "".join(generator.choices(marks, k=generator.randrange(200)))
        assert words_of(model, word) == [unicodedata.normalize("NFC", word)]
    # The library alone would take minutes.
    word = "x" + "\u0301\u0316" * 200_000
    assert words_of(model, word) == ["x" + "\u0316" * 200_000 + "\u0301" * 200_000]
