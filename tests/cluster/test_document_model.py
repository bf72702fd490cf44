import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from reference.topic_samples import sample_texts
from scipy.stats import binomtest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import confusion_matrix, normalized_mutual_info_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from statnlp.classify import NaiveBayes
from statnlp.cluster import DocumentModel, KMeans, MultinomialMixture, Vectorizer, agreement
from statnlp.errors import FormatError, OptionError, StatNLPWarning
from statnlp.evaluation import evaluate_classifier

FORMATS = Path(__file__).parents[1] / "formats" / "v1"


def models(threads=None):
    return [
        DocumentModel(MultinomialMixture(4, random_state=0, threads=threads)),
        DocumentModel(KMeans(4, spherical=True, random_state=0, threads=threads), Vectorizer(tfidf=True)),
        DocumentModel(
            NaiveBayes(missing_label=np.nan), Vectorizer(lowercase=False, stop_words={"w1"}, threads=threads)
        ),
    ]


@pytest.mark.parametrize("which", range(3))
def test_a_saved_model_labels_as_before(tmp_path, which):
    texts, labels = sample_texts(length=6)
    model = models(1)[which].fit(texts, labels)
    model.save(tmp_path / "a")
    loaded, new = DocumentModel.load(tmp_path / "a"), [*texts, "W2 unseen", ""]
    np.testing.assert_equal(loaded.label(new), model.label(new))
    assert loaded.top_words() == model.top_words()
    assert len(loaded.predict([])) == 0
    models(3)[which].fit(texts, labels).save(tmp_path / "b")
    loaded.save(tmp_path / "c")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert DocumentModel.load(tmp_path / "c").top_words() == model.top_words()


@pytest.mark.parametrize(
    ("name", "expected"), [("em", [1, 0]), ("kmeans", [1, 0]), ("naive-bayes", ["water", "land"])]
)
def test_files_of_version_1_open(name, expected):
    assert DocumentModel.load(FORMATS / f"{name}.sdm").predict(["The SEA!", "a hen"]).tolist() == expected


def test_damage_anywhere_is_refused(tmp_path):
    data = (FORMATS / "naive-bayes.sdm").read_bytes()
    for at in range(0, len(data), 7):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            (tmp_path / "a").write_bytes(damaged)
            with pytest.raises(FormatError):
                DocumentModel.load(tmp_path / "a")


def test_a_foreign_estimator_is_not_saved(tmp_path):
    with pytest.raises(OptionError, match="own estimators"):
        DocumentModel(MultinomialNB()).fit(["red", "blue"], [0, 1]).save(tmp_path / "a")
    assert not list(tmp_path.iterdir())


def test_agreement_leaves_out_unlabelled_documents():
    expected = normalized_mutual_info_score(list("aabbb"), [0, 0, 0, 1, 1])
    for labels in ([*"aabbb", None], np.array([1, 1, 2, 2, 2, np.nan])):
        result = agreement(labels, [0, 0, 0, 1, 1, 0])
        assert (result.nmi, result.purity) == pytest.approx((expected, 0.8))


@pytest.mark.parametrize(("gap", "marker"), [(np.nan, None), (np.nan, np.nan), (-1, -1)])
def test_a_missing_label_is_no_class_in_an_evaluation(gap, marker):
    texts, labels = (
        [f"{text} {at}" for at in range(6) for text in ("red rose", "blue sea")],
        np.array([0, 1] * 4 + [gap] * 4),
    )
    result = evaluate_classifier(DocumentModel(NaiveBayes(missing_label=marker)), texts, labels, folds=2)
    assert (result.documents, result.classes, result.accuracy) == (8, [0, 1], 1)


def test_labels_that_were_never_read_are_refused():
    with pytest.raises(OptionError, match="label"):
        agreement(None, [0, 1])


def test_leave_one_out_matches_scikit_learn():
    texts, labels = sample_texts(documents=40, length=3, sharpness=0.5)
    result = evaluate_classifier(DocumentModel(NaiveBayes(alpha=0.3)), texts, labels, folds=40)
    peer = make_pipeline(CountVectorizer(), MultinomialNB(alpha=0.3))
    expected = confusion_matrix(
        labels, cross_val_predict(peer, texts, labels, groups=texts, cv=LeaveOneGroupOut())
    )
    assert result.folds == len(set(texts)) == 39
    assert 0.3 < result.accuracy == pytest.approx(expected.trace() / 40, abs=0.02)
    np.testing.assert_array_equal(result.confusion, expected)


def test_the_bootstrap_confuses_only_held_out_documents():
    texts, labels = [f"w{at}" for at in range(40)], ["a"] * 30 + ["b"] * 10
    result = evaluate_classifier(DocumentModel(NaiveBayes(alpha=0.01)), texts, labels, bootstrap=5)
    assert result.training_accuracy == 1
    assert result.confusion[:, 1].sum() == 0
    assert result.accuracy == pytest.approx(0.632 * result.held_out_accuracy + 0.368)


def test_a_few_right_answers_leave_a_wide_interval():
    texts, labels = [f"{text} {at}" for at in range(3) for text in ("red rose", "blue sea")], ["a", "b"] * 3
    result = evaluate_classifier(DocumentModel(NaiveBayes()), texts, labels, folds=3)
    assert (result.low, result.high) == pytest.approx(binomtest(6, 6).proportion_ci(method="wilson"))


def test_labels_that_the_model_never_saw_get_a_warning():
    model = DocumentModel(NaiveBayes()).fit(["red", "blue"], ["a", "b"])
    with pytest.warns(StatNLPWarning, match="'c' are not among"):
        assert evaluate_classifier(model, ["red", "blue"], ["c", "b"]).accuracy == 0.5


def test_a_stored_ngram_model_skips_its_own_stop_words(tmp_path):
    DocumentModel.load(FORMATS / "ngrams.sdm").save(tmp_path / "a")
    for model in map(DocumentModel.load, (FORMATS / "ngrams.sdm", tmp_path / "a")):
        assert model.predict(["The dog bites the man!", "A man bites, the dog"]).tolist() == ["usual", "news"]


def test_margins_rank_where_confidences_tie(tune):
    tune(posterior_bytes=100)
    texts, labels = sample_texts(length=400)
    model = DocumentModel(NaiveBayes()).fit(texts, labels)
    with pytest.warns(StatNLPWarning, match="1 of 201 documents"):
        found = model.assign([*texts, "unseen"])
    counts = model.vectorizer.transform(texts)
    joint = np.sort(MultinomialNB().fit(counts, labels).predict_joint_log_proba(counts))
    np.testing.assert_allclose(found.margins[:-1], (joint[:, -1] - joint[:, -2]) / counts.sum(axis=1).A1)
    assert set(found.confidences[:-1].round(6)) == {1}
    assert (found.labels, found.margins[-1]) == ([*labels, None], 0)


def test_typical_documents_are_nearest_their_groups_mean():
    texts, labels = sample_texts(length=20)
    model = DocumentModel(NaiveBayes(), Vectorizer(min_df=1, max_df=1.0)).fit(texts, labels)
    rows, found = TfidfVectorizer(sublinear_tf=True).fit_transform(texts).toarray(), model.predict(texts)
    for name, typical in zip(model.estimator.classes_, model.typical_documents(texts, top=2), strict=True):
        closeness = rows @ rows[found == name].mean(axis=0) * (found == name)
        assert typical == np.argsort(-closeness)[:2].tolist()


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("unlabelled", [0, 1])
def test_many_classes_are_held_once(tmp_path, unlabelled):
    texts = [" ".join(f"w{at}_{word}" for word in range(20)) for at in range(400)]
    labels = [None] * unlabelled + [f"c{at % 390}" for at in range(unlabelled, 400)]
    tracemalloc.start()
    try:
        model = DocumentModel(NaiveBayes(), Vectorizer(min_df=1)).fit(texts, labels)
        model.top_words()
        model.save(tmp_path / "a")
        del model
        assert DocumentModel.load(tmp_path / "a").assign(texts).labels[1:] == labels[1:]
        assert tracemalloc.get_traced_memory()[1] < 1.7 * (tmp_path / "a").stat().st_size
    finally:
        tracemalloc.stop()


def test_a_saved_classifier_keeps_its_class_prior(tmp_path):
    model = DocumentModel(NaiveBayes(class_prior=(0.9, 0.1))).fit(["red fox", "blue sea"], ["a", "b"])
    model.save(tmp_path / "model.sdm")
    assert DocumentModel.load(tmp_path / "model.sdm").estimator.class_prior == [0.9, 0.1]
