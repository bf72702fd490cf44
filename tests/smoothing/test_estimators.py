"""Every estimator against its slow reference, on ordinary and degenerate text."""

import random
from functools import partial

import numpy as np
import pytest
from reference import estimators as reference
from reference.class_bigrams import class_kneser_ney
from reference.splits import bucket

import statnlp
from statnlp.smoothing._registry import ESTIMATORS, as_estimator

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

BACKOFF_FORMS = [
    f"{name}:backoff=true" for name in ("witten-bell", "absolute", "kneser-ney", "modified-kneser-ney")
]
VARIANTS = [
    *ESTIMATORS,
    "lidstone:delta=0.25",
    "held-out:min_ngrams=1",
    "deleted:min_ngrams=1",
    "good-turing:threshold=5",
    "katz:threshold=3",
    "stupid-backoff:alpha=0.5",
    "jelinek-mercer:buckets=1",
    "kneser-ney:discount=0.75",
    *BACKOFF_FORMS,
]


def classes_of(sentences, k):
    return dict(statnlp.word_classes(sentences, k))


def expected(estimator, text, training, heldout, parameters):
    """Parameters that come from a search are taken as fitted; test_fitting.py checks the searches."""

    def part(sentences):
        known = [" ".join(w if w in text.all_words else "<unk>" for w in s.split()) for s in sentences]
        return reference.Text(known, text.order, words=text.all_words)

    def deleted():
        halves = [[s for s in training if bucket(s) % 2 == half] for half in (0, 1)]
        if not all(halves):
            return lambda order, r: r or 0.5 / max(1, text.n(order)[0])
        return reference.deleted(*map(part, halves), estimator.min_ngrams)

    r_stars = {
        "mle": lambda: lambda _, r: r,
        "laplace": lambda: lambda _, r: r + 1,
        "lidstone": lambda: lambda _, r: r + (estimator.delta or parameters["delta"]),
        "held-out": lambda: reference.held_out(text, part(heldout), estimator.min_ngrams),
        "deleted": deleted,
        "good-turing": lambda: reference.good_turing(text, estimator.threshold),
    }
    if estimator.name in r_stars:
        return reference.reestimated(text, r_stars[estimator.name]())
    form = reference.backed_off if getattr(estimator, "backoff", False) else reference.interpolated
    return {
        "katz": lambda: reference.katz(text, estimator.threshold),
        "stupid-backoff": lambda: reference.stupid_backoff(text, estimator.alpha),
        "jelinek-mercer": lambda: reference.jelinek_mercer(text, parameters["bounds"], parameters["lambdas"]),
        "witten-bell": lambda: reference.witten_bell(text, form),
        "absolute": lambda: reference.absolute(text, False, estimator.discount, form),
        "kneser-ney": lambda: reference.absolute(text, True, estimator.discount, form),
        "modified-kneser-ney": lambda: reference.modified_kneser_ney(text, form),
        "tuned-kneser-ney": lambda: reference.tuned_kneser_ney(text, **parameters),
        "class-kneser-ney": lambda: class_kneser_ney(text, parameters, partial(classes_of, training)),
    }[estimator.name]()


def histories(text, size=25):
    """Seen ones, unseen ones, and those that start a sentence."""
    generator, known = random.Random(0), {"<s>", *text.words}
    seen = sorted(
        {g[:-1] for g in text.c if (len(g) == text.order or g[0] == "<s>") and known >= set(g[:-1])}
    )
    found = set(generator.sample(seen, min(size, len(seen))))
    for _ in range(size):
        words = tuple(generator.choices(text.words, k=text.order - 1))
        found |= {words, ("<s>", *words)[: min(generator.randint(1, text.order), text.order - 1)]}
    return sorted(found)


def check(smoothing, training, heldout, order, prune, path):
    estimator, text = as_estimator(smoothing), reference.Text(training, order, prune)
    model = statnlp.train(training, order, smoothing=smoothing, prune=prune, heldout=heldout, threads=1)
    given = expected(estimator, text, training, heldout, model.settings["parameters"])
    model.save(path)
    contexts = histories(text)
    wanted = np.array([[given(history).get(word, 0) for word in model.vocabulary] for history in contexts])
    for stored in (model, statnlp.load(path)):
        found = np.array(
            [[10 ** stored.logprob(w, history) for w in stored.vocabulary] for history in contexts]
        )
        np.testing.assert_allclose(found, wanted, rtol=2e-5, atol=1e-90)
        if estimator.name != "stupid-backoff":
            np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-5, rtol=0)
        if estimator.name != "mle":
            assert np.delete(found, stored.vocabulary.index("<s>"), axis=1).min() > 1e-90


@pytest.mark.parametrize("smoothing", VARIANTS)
@pytest.mark.parametrize(("order", "prune"), [(1, (0,)), (3, (0,)), (4, (0, 1, 2)), (2, (6,)), (1, (6,))])
def test_matches_the_reference(smoothing, order, prune, sentences, tmp_path):
    text = sentences(150, 40)
    check(smoothing, text[:120], text[120:], order, prune, tmp_path / "model.arpa")


def random_text(seed):
    generator = random.Random(seed)
    alphabet = generator.choice(["a", "ab", "abcde", ["a", "b", "<unk>"]])
    lines = generator.choice([1, 2, 5, 40])
    text = [" ".join(generator.choices(alphabet, k=generator.randint(1, 9))) for _ in range(lines)]
    return text * generator.choice([1, 1, 2, 50])


DEGENERATE = {
    "one word": ["a"],
    "one sentence, repeated": ["a b c a b"] * 300,
    "no word twice": [f"a{n} b{n}" for n in range(8)],
    "only unknown words": ["<unk> <unk>", "<unk>"],
    "every word after every word": ["a a <unk> <unk> a", "<unk>", "a a a"],
    "characters": [" ".join(word) for word in ["the_cat", "that_hat", "a_catch", "teeth", "the_tea"]] * 2,
}


@pytest.mark.parametrize("smoothing", [*ESTIMATORS, *BACKOFF_FORMS])
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_text(smoothing, name, tmp_path):
    check(smoothing, DEGENERATE[name], ["a b", "t h e"], 4, (0,), tmp_path / "model.arpa")


@pytest.mark.parametrize("smoothing", ESTIMATORS)
def test_random_tiny_text(smoothing, tmp_path):
    for seed in range(12):
        order = 1 + seed % 6
        prune = [(0,), (0, 1), (2,), (0,), (0, 0, 3)][seed % 5][:order]
        check(smoothing, random_text(seed), random_text(seed + 100), order, prune, tmp_path / "model.arpa")


@pytest.mark.parametrize("smoothing", ESTIMATORS)
def test_tiny_text_needs_no_heldout(smoothing):
    for text in DEGENERATE.values():
        model = statnlp.train(text, 3, smoothing=smoothing)
        assert model.evaluate(text).zeros == 0
        assert smoothing == "mle" or np.isfinite(model.score("new b a a"))
        assert smoothing == "stupid-backoff" or model.distribution("<s>").sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("smoothing", ["good-turing", "held-out", "deleted", "katz", "tuned-kneser-ney"])
def test_the_highest_order_gives_no_zero(smoothing, tmp_path):
    generator = random.Random(0)
    text = [" ".join(f"w{generator.randrange(10**5)}" for _ in range(60)) for _ in range(80)]
    statnlp.train(text, 32, smoothing=smoothing, out=tmp_path / "model.arpa")
    model, context = statnlp.load(tmp_path / "model.arpa"), text[0].split()[:31]
    assert model.logprob("</s>", context) > -99
    assert model.distribution(context).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("smoothing", ["katz", "witten-bell", "good-turing", "jelinek-mercer"])
def test_listed_words_that_never_occur(smoothing, sentences):
    text, words = sentences(100, 30), [f"w{rank}" for rank in range(5, 40)]
    model = statnlp.train(text, 2, smoothing=smoothing, vocab=words)
    for context in ("w39", "w5", "<s>"):
        assert model.distribution(context).sum() == pytest.approx(1, abs=1e-5)
        assert np.isfinite(model.logprob("w38", context))
