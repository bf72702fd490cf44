"""What class Kneser-Ney does beyond the checks that every estimator gets in test_estimators.py."""

import random

import numpy as np
import pytest
from reference.class_bigrams import class_kneser_ney
from reference.estimators import Text

import statnlp
from statnlp.cluster import read_documents
from statnlp.smoothing import ClassKneserNey

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


def phrases(size, seed):
    """Each place in a sentence has words of its own, so most unseen bigrams can be foretold."""
    generator, weights = random.Random(seed), [1 / rank for rank in range(1, 41)]
    return [
        " ".join(f"{kind}{generator.choices(range(40), weights)[0]}" for kind in "abcde") for _ in range(size)
    ]


TEXT, TEST = phrases(700, 0), phrases(200, 1)


@pytest.fixture(scope="module")
def model():
    return statnlp.train(TEXT, 3, smoothing=ClassKneserNey())


def test_unseen_bigrams_are_listed_as_the_reference_lists_them(model):
    plain = statnlp.train(TEXT, 3, smoothing="tuned-kneser-ney")
    assert model.ngram_counts[1] > 2 * plain.ngram_counts[1]
    assert model.ngram_counts[::2] == plain.ngram_counts[::2]
    assert model.evaluate(TEST).perplexity < 0.9 * plain.evaluate(TEST).perplexity
    parameters = model.settings["parameters"]
    given = class_kneser_ney(Text(TEXT, 3), parameters, lambda k: dict(statnlp.word_classes(TEXT, k)))
    for history in [("<s>",), *(tuple(line.split()[at % 4 :][:2]) for at, line in enumerate(TEST[:40]))]:
        wanted = [given(history).get(word, 0) for word in model.vocabulary]
        np.testing.assert_allclose(model.distribution(history), wanted, rtol=2e-5)


def test_a_threshold_for_bigrams_drops_the_unseen_ones_too():
    sizes = {
        statnlp.train(TEXT, 3, smoothing=name, prune=(0, 1)).ngram_counts
        for name in ("class-kneser-ney", "kneser-ney")
    }
    assert len(sizes) == 1


def test_words_that_never_occur_get_no_bigrams(entries):
    words = [*{word for line in TEXT for word in line.split()}, "absent"]
    listed = entries(statnlp.train(TEXT, 2, smoothing="class-kneser-ney", vocab=words))
    assert sum("absent" in ngram or "<unk>" in ngram for ngram in listed) == 2


@pytest.mark.parametrize("format", ["arpa", "binary", "compact", "kenlm", "kenlm-trie"])
def test_every_format_holds_it(model, format, tmp_path):
    statnlp.train(TEXT, 3, smoothing="class-kneser-ney", out=tmp_path / "model", format=format)
    found = statnlp.load(tmp_path / "model").score_batch(TEST)
    np.testing.assert_allclose(found, model.score_batch(TEST), rtol=1e-5)


def test_it_is_mixed_and_pruned_like_any_model(model):
    mixed = statnlp.mix([model, statnlp.train(TEST, 2)], weights=(0.8, 0.2))
    for changed in (mixed, statnlp.prune(model, size=1500)):
        assert changed.distribution("a3 b7").sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("lines", [30, 200])
def test_the_classes_do_not_overfit_a_short_text(data, lines):
    text = [line for line in read_documents(data / "wikitext-2/valid.txt.gz") if line.strip()]
    plain, classes = (
        statnlp.train(text[:lines], 3, smoothing=name).evaluate(text[-500:]).perplexity_excluding_oovs
        for name in ("tuned-kneser-ney", "class-kneser-ney")
    )
    assert classes < 1.02 * plain  # With 400 classes it would lose a tenth.
