"""An unknown word gets only its share of <unk>, in all that ranks or filters."""

import gzip
import json
import math
import pickle
import random
import string
from collections import Counter

import numpy as np
import pytest

import statnlp
from statnlp.errors import OptionError
from statnlp.topics import TopicMixture

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

KINDS = {
    "plain": {},
    "arpa": {"format": "arpa"},
    "compact": {"format": "compact"},
    "hashed": {"format": "hashed"},
    "probing": {"format": "kenlm"},
    "kenlm-trie": {"format": "kenlm-trie"},
    "classes": {"classes": 5},
    "cache": {"classes": 5, "cache": True, "format": "compact"},
    "topics": None,
    "mixture": None,
}


@pytest.fixture(scope="module")
def text(sentences):
    """A third of its words are <unk>."""
    lines = sentences(300, 60)
    return [" ".join("<unk>" if int(word[1:]) % 3 == 0 else word for word in line.split()) for line in lines]


@pytest.fixture(scope="module", params=KINDS)
def model(request, text, tmp_path_factory):
    path = tmp_path_factory.mktemp("kind") / "model"
    if request.param == "topics":
        TopicMixture.train(text, 2).save(path)
    elif request.param == "mixture":
        models = [statnlp.train(text[:40], 2, smoothing="witten-bell"), statnlp.train(text)]
        statnlp.mix(models, weights=(0.4, 0.6), exact=True, out=path)
    else:
        statnlp.train(text, out=path, **KINDS[request.param])
    return statnlp.load(path)


def paid(model, sentence, **markers):
    """How many times the sentence pays the share."""
    free = model.with_unk_penalty(0)
    return round((model.score(sentence, **markers) - free.score(sentence, **markers)) / model.unk_penalty, 6)


def test_an_unknown_word_is_as_likely_as_the_rarest(model):
    rarest = min(model.logprob(word) for word in list(model.vocabulary)[3:])
    assert model.unk_penalty < -0.1
    assert model.logprob("unseen") + model.unk_penalty == pytest.approx(rarest, abs=1e-4)


def test_every_call_charges_each_unknown_word_but_no_written_unk(model):
    generator = random.Random(0)
    words = ["w1", "w2", "<unk>", "unseen", "<unk>s", "a<unk>", "<", "é"]
    lists = [generator.choices(words, k=generator.choice((1, 2, 5, 70))) for _ in range(30)]
    lines = ["".join(word + generator.choice((" ", "\t", "  ")) for word in each).strip() for each in lists]
    lacked = [[word not in words[:3] for word in each] for each in lists]
    free = model.with_unk_penalty(0)
    expected = free.score_batch(lines) + model.unk_penalty * np.array(list(map(sum, lacked)))
    documents = model.score_documents(lines)
    for got in (
        list(map(model.score, lines)),
        list(map(model.score, lists)),
        [model.score(f"<s> {line} </s>") for line in lines],
        model.score_batch(lines),
        model.score_batch(lists),
        documents["logprob"],
    ):
        assert got == pytest.approx(expected)
    assert documents["oovs"].tolist() == [sum(word not in words[:2] for word in each) for each in lists]
    for line, pays in zip(lines, lacked, strict=True):
        ours, theirs = (np.array([t.logprob for t in each.score_tokens(line)]) for each in (model, free))
        assert ours - theirs == pytest.approx(model.unk_penalty * np.array([*pays, False]))
        assert paid(model, line, bos=False, eos=False) == sum(pays)
        surprisals = [row["surprisal"] for row in model.score_words(line)]
        assert surprisals == pytest.approx(-ours[:-1] * math.log2(10))


def test_evaluate_and_logprob_keep_the_convention_of_the_field(model):
    assert model.evaluate(["w1 unseen"]) == model.evaluate(["w1 <unk>"])
    assert model.evaluate(["w1 unseen"]).logprob == pytest.approx(model.score("w1 <unk>"))
    assert model.with_unk_penalty(0).score("w1 unseen") == model.score("w1 <unk>")
    assert model.logprob("unseen", "w1") == model.logprob("<unk>", "w1")


def test_a_penalty_that_was_set_is_kept(model, tmp_path):
    changed = model.with_unk_penalty(-7)
    copies = [pickle.loads(pickle.dumps(changed))]
    for format in ("binary", "compact"):
        changed.save(tmp_path / format, format=format)
        copies.append(statnlp.load(tmp_path / format))
    for each in (changed, model.with_unk_penalty(7), *copies):
        assert each.score("unseen") == pytest.approx(model.score("<unk>") - 7, abs=1e-4)
    assert model.unk_penalty != -7


def test_workers_charge_the_same(text, tmp_path):
    distributed = pytest.importorskip("distributed")
    model, lines = statnlp.train(text, out=tmp_path / "m.slm"), ["w1 unseen <unk>"]
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        for each in (model, model.with_unk_penalty(-7)):
            assert each.score_batch(lines, executor=client, temp_dir=tmp_path) == each.score_batch(lines)
        assert model.evaluate(lines, executor=client, temp_dir=tmp_path) == model.evaluate(lines)


@pytest.mark.parametrize("penalty", ["3", None, True, math.nan, -math.inf])
def test_a_penalty_is_a_number(text, penalty):
    with pytest.raises(OptionError, match="number"):
        statnlp.train(text, 1).with_unk_penalty(penalty)


def test_a_topic_mixture_is_as_its_model(text, tmp_path):
    mixture = TopicMixture.train(text, 2)
    assert paid(mixture, "w1 unseen\n<unk> other") == 2
    mixture.with_unk_penalty(-7).save(tmp_path / "m.stm")
    loaded = TopicMixture.load(tmp_path / "m.stm")
    for each in (loaded, pickle.loads(pickle.dumps(loaded)), statnlp.load(tmp_path / "m.stm")):
        assert each.score("unseen") == pytest.approx(mixture.score("<unk>") - 7)


def test_a_model_whose_unk_is_rarest_does_not_change(sentences):
    assert statnlp.train(sentences()).unk_penalty == 0
    assert statnlp.train(sentences(), smoothing="lidstone").unk_penalty == 0


def test_words_of_probability_zero_are_left_out():
    model = statnlp.train(["a a b <unk> <unk> <unk> <unk>"], 1, smoothing="mle", vocab=["a", "b", "never"])
    assert model.unk_penalty == pytest.approx(math.log10(1 / 4))


@pytest.mark.parametrize("smoothing", ["mle", "laplace", "lidstone", "good-turing", "held-out", "deleted"])
def test_counts_give_the_share_where_the_unigrams_are_filler(text, smoothing, tmp_path):
    counts = Counter(" ".join(text).split())
    share = pytest.approx(math.log10(min(counts.values()) / counts["<unk>"]))
    model = statnlp.train(text, smoothing=smoothing)
    for name in ("m.slm", "m.arpa", "m.klm"):
        model.save(tmp_path / name)
        assert statnlp.load(tmp_path / name).unk_penalty == share
    bigrams = statnlp.train(text, 2, smoothing="mle")
    assert statnlp.mix([model, bigrams], weights=(0.5, 0.5)).unk_penalty == share


def test_bigrams_give_the_share_where_a_file_of_filler_stores_none(text, tmp_path):
    statnlp.train(text, smoothing="laplace", out=tmp_path / "m.arpa")
    content = (tmp_path / "m.arpa").read_text()
    (tmp_path / "bare.arpa").write_text(content[content.index("\\data\\") :])
    rows = [["<s>", *line.split()] for line in text]
    before = {row[at - 1] for row in rows for at, word in enumerate(row) if word == "<unk>"}
    assert statnlp.load(tmp_path / "bare.arpa").unk_penalty == pytest.approx(-math.log10(len(before)))


def test_what_only_stands_for_unk_pays(text):
    model = statnlp.train(text)
    assert paid(model, ["w1", "New York", "", "<unk>", "w2"]) == 2
    assert paid(model, "w1 <s> <s> w2") == 2


def test_another_spelling_of_unk_is_written_too():
    model = statnlp.train([["0", "0", "0", "1", "2"]], 2, unk="0", smoothing="witten-bell")
    assert (paid(model, "0 1 9"), paid(model, [0, 1, 9]), paid(model, [0, 1])) == (1, 1, 0)
    ids = statnlp.Corpus.from_ids([0, 1, 9], [0, 3])
    assert model.score_batch(ids)[0] == pytest.approx(model.score("0 1 9"))


def test_a_tokenizers_unknown_piece_pays(text, tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[UNK]": 0, "w1": 1, "w2": 2}, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    model = statnlp.train(text, tokenizer=tmp_path / "tokenizer.json", smoothing="witten-bell")
    line = "w1 junk <unk>\tw2"
    assert (paid(model, line), paid(model, [1, 0, 2]), paid(model, ["w1", "<unk>"])) == (1, 1, 0)
    assert model.score_batch([line])[0] == model.score(line)
    assert model.score_batch(statnlp.Corpus.from_ids([1, 0, 2], [0, 3]))[0] == model.score("w1 junk w2")
    model.save(tmp_path / "m.arpa")
    (tmp_path / "tokenizer.json").unlink()
    tokens = ["w1", "junk", "other"]  # They need no tokenizer.
    assert statnlp.load(tmp_path / "m.arpa").score(tokens) == pytest.approx(model.score(tokens))


def test_a_word_that_the_first_model_lacks_counts_at_least_one_bit(text, sentences):
    domain, general = statnlp.train(text[:10], smoothing="witten-bell"), statnlp.train(sentences(300, 200))
    lines = [*sentences(30, 300, seed=1), "w1 <unk>"]
    for line, row in zip(lines, domain.score_documents(lines, minus=general), strict=True):
        bits = []
        for ours, theirs in zip(domain.score_tokens(line), general.score_tokens(line), strict=True):
            least = 1 if ours.oov and ours.word != "<unk>" else -math.inf
            bits.append(max(ours.surprisal - theirs.surprisal, least))
        assert row["cross_entropy_difference"] == pytest.approx(np.mean(bits))


@pytest.mark.parametrize("smoothing", ["modified-kneser-ney", "lidstone:delta=0.003"])
def test_junk_does_not_pass_for_english(wikitext, smoothing):
    model, generator = statnlp.train(wikitext / "train.txt.gz", smoothing=smoothing), random.Random(0)
    with gzip.open(wikitext / "test.txt.gz", "rt", encoding="utf-8") as lines:
        english = [line for line in lines if len(line.split()) >= 10]
    alphabets = string.ascii_lowercase, "0123456789abcdef", "абвгдежзиклмнопрст", string.punctuation
    junk = [
        " ".join("".join(generator.choices(alphabet, k=generator.randint(4, 9))) for _ in range(20))
        for alphabet in alphabets * 600
    ]

    def passing(model):
        limit = np.quantile(model.score_documents(english)["perplexity"], 0.9)
        return np.count_nonzero(model.score_documents(junk)["perplexity"] <= limit)

    assert passing(model) == 0
    assert passing(model.with_unk_penalty(0)) > 2300


def test_minus_finds_the_lines_of_a_domain(data, wikitext):
    """The pool has 1,000 sentences of Wikipedia among 19,000 lines of newsgroups."""
    sample, options = random.Random(0).sample, {"tokenizer": "words", "lowercase": True}

    def some(lines, count):
        return sample([line for line in lines if len(line.split()) >= 8], count)

    def wikipedia(part, count):
        with gzip.open(wikitext / f"{part}.txt.gz", "rt", encoding="utf-8") as lines:
            return some((each.strip() for line in lines for each in line.split(" . ")), count)

    def newsgroups(part, count):
        with gzip.open(data / "20-newsgroups.jsonl.gz", "rt", encoding="utf-8") as records:
            posts = (post["text"] for post in map(json.loads, records) if post["split"] == part)
            return some((line for post in posts for line in post.splitlines()), count)

    def found(differences):
        return np.count_nonzero(np.argsort(differences)[:500] < 1000)

    pool = wikipedia("test", 1000) + newsgroups("test", 19_000)
    general = statnlp.train(wikipedia("train", 1000) + newsgroups("train", 19_000), **options)
    domain = statnlp.train(wikipedia("valid", 2000), **options)
    ours, theirs = (each.with_unk_penalty(0).score_documents(pool) for each in (domain, general))
    assert found(domain.score_documents(pool, minus=general)["cross_entropy_difference"]) > 400
    assert found(ours["perplexity"] / theirs["perplexity"]) < 100  # the plain difference
