import numpy as np
import pytest
from reference import clustering as reference
from reference.topic_samples import sample_counts
from sklearn.naive_bayes import MultinomialNB

from statnlp.classify import NaiveBayes
from statnlp.errors import InputError, OptionError


@pytest.mark.parametrize("alpha", [1, 0.01])
def test_matches_scikit_learn(alpha):
    counts, labels = sample_counts(203, topics=7, length=5)
    labels = np.array(list("gfedcba"))[labels]
    ours, theirs = NaiveBayes(alpha=alpha).fit(counts, labels), MultinomialNB(alpha=alpha).fit(counts, labels)
    np.testing.assert_allclose(ours.log_word_probabilities_, theirs.feature_log_prob_, rtol=1e-13)
    for method in ("predict_proba", "predict_log_proba", "predict_joint_log_proba"):
        np.testing.assert_allclose(getattr(ours, method)(counts), getattr(theirs, method)(counts), atol=1e-11)
    np.testing.assert_array_equal(ours.predict(counts), theirs.predict(counts))
    assert ours.score(counts, labels) == theirs.score(counts, labels)


@pytest.mark.parametrize("prior", [None, [0.1, 0.2, 0.3, 0.4]])
def test_priors_and_weights_match_scikit_learn(prior):
    counts, labels = sample_counts(200, length=5)
    weights = np.random.default_rng(0).integers(5, size=200) / 2
    ours, theirs = (
        kind(class_prior=prior).fit(counts, labels, sample_weight=weights)
        for kind in (NaiveBayes, MultinomialNB)
    )
    np.testing.assert_allclose(ours.predict_joint_log_proba(counts), theirs.predict_joint_log_proba(counts))


def test_a_document_without_a_label_has_its_weight_too():
    counts, labels = sample_counts(300, 200, length=15)
    model = NaiveBayes(alpha=1).fit(counts, [*labels[:40], *[None] * 260], [1] * 40 + [0] * 260)
    alone = MultinomialNB().fit(counts[:40], labels[:40])
    np.testing.assert_allclose(model.predict_proba(counts), alone.predict_proba(counts), atol=1e-12)


def test_bad_priors_and_weights_are_named():
    for prior in ([1], [-1, 2], [0, 0], "ab", [np.nan, 1]):
        with pytest.raises(OptionError, match="class_prior"):
            NaiveBayes(class_prior=prior).fit(np.eye(2), [0, 1])
    for weights in ([1], [-1, 2], [0, 0], [np.nan, 1]):
        with pytest.raises(InputError, match="sample_weight"):
            NaiveBayes().fit(np.eye(2), [0, 1], weights)


@pytest.mark.parametrize(("documents", "blanks"), [(40, 34), (150, 140), (150, 3)])
def test_guessing_labels_matches_the_reference(documents, blanks):
    counts, labels = sample_counts(documents, 200, topics=3, length=30)
    given = [*labels[:-blanks], *[None] * blanks]
    model = NaiveBayes(alpha=1, max_iter=3, tol=0).fit(counts, given)
    rows = counts.toarray().tolist()
    priors, betas = reference.m_step(rows, reference.guessed_labels(rows, given, passes=3), 1)
    np.testing.assert_allclose(model.word_probabilities_, betas, rtol=1e-4)
    np.testing.assert_allclose(model.priors_, priors, rtol=1e-4)


@pytest.mark.parametrize("missing", [None, -1, np.nan])
def test_unlabelled_documents_help(missing):
    counts, labels = sample_counts(1000, 200, length=15, sharpness=0.5)
    model = NaiveBayes(missing_label=missing).fit(counts, [*labels[:12], *[missing] * 988])
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert model.objectives_[-1] > model.objectives_[0]
    assert (
        model.score(counts, labels) > NaiveBayes().fit(counts[:12], labels[:12]).score(counts, labels) + 0.1
    )


def test_guesses_are_dropped_where_classes_are_not_topics():
    random = np.random.default_rng(0)
    topics, labels = sample_counts(3000, 100, topics=2, length=40)[0].toarray(), random.integers(2, size=3000)
    counts = np.hstack([topics, random.poisson(np.array([[3, 0.1], [0.1, 3]])[labels])])
    model = NaiveBayes().fit(counts, [*labels[:200], *[None] * 2800])
    alone = MultinomialNB(alpha=0.1).fit(counts[:200], labels[:200])
    assert model.score(counts, labels) == alone.score(counts, labels) > 0.8


def test_minus_one_is_an_ordinary_class_unless_named():
    assert NaiveBayes().fit(np.eye(2), [-1, 1]).classes_.tolist() == [-1, 1]
    assert NaiveBayes(missing_label=-1).fit(np.eye(2), [-1, "a"]).classes_.tolist() == ["a"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, np.nan, 1], "NaN at position 1"),
        ([None] * 3, "no document has a label"),
        ([0, 1], "3 documents but 2 labels"),
        (["a", -1, "b"], "mix text with other values"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(InputError, match=message):
        NaiveBayes().fit(np.eye(3), labels)


@pytest.mark.parametrize("dtype", [object, "string", "Int64", "boolean", list])
def test_pandas_na_is_a_missing_label(dtype):
    pandas = pytest.importorskip("pandas")
    first, second = {"Int64": (3, 5), "boolean": (False, True)}.get(dtype, "ab")
    labels = [first, pandas.NA, second]
    labels = labels if dtype is list else pandas.Series(labels, dtype=dtype)
    expected = NaiveBayes().fit(np.eye(3), [first, None, second])
    for marker in (None, pandas.NA, np.nan):
        model = NaiveBayes(missing_label=marker).fit(np.eye(3), labels)
        assert repr(model.classes_) == repr(expected.classes_)
        np.testing.assert_array_equal(model.word_probabilities_, expected.word_probabilities_)
        assert model.score(np.eye(3), labels) == 1


@pytest.mark.parametrize("alpha", [1, 1e-30])
def test_top_words_match_their_formula(alpha):
    counts, labels = sample_counts(60, 90, topics=11, length=9)
    model = NaiveBayes(alpha=alpha).fit(counts, labels)
    for at, (p, found) in enumerate(zip(model.word_probabilities_, model.top_words(top=3), strict=True)):
        q = np.average(np.delete(model.word_probabilities_, at, 0), 0, np.delete(model.priors_, at))
        terms = p * np.log(p / q)
        np.testing.assert_allclose([score for _, score in found], np.sort(terms)[:-4:-1])
        np.testing.assert_allclose([score for _, score in found], terms[[word for word, _ in found]])
