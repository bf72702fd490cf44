"""What a notebook shows of a document model, and merging its clusters."""

from collections import Counter

import numpy as np
import pytest
from reference.topic_samples import sample_texts
from sklearn.metrics import normalized_mutual_info_score

from statnlp.classify import NaiveBayes
from statnlp.cluster import DocumentModel, KMeans, MultinomialMixture, agreement
from statnlp.errors import OptionError
from statnlp.evaluation import evaluate_classifier

TEXTS, LABELS = sample_texts(words=300, length=60)


@pytest.fixture(scope="module", params=["em", "kmeans"])
def model(request):
    estimator = MultinomialMixture(4) if request.param == "em" else KMeans(4, spherical=True)
    return DocumentModel(estimator.set_params(random_state=0)).fit(TEXTS)


def test_a_summary_counts_the_documents(model, tmp_path):
    assert [group.size for group in model.summary().groups] == [50] * 4
    summary = model.summary([*TEXTS[:10], ""], [*LABELS[:10], None], top=2, typical=1)
    sizes = Counter(model.predict(TEXTS[:10]).tolist())
    assert {group.label: group.size for group in summary.groups} == sizes
    assert (summary.documents, summary.empty_documents, summary.figures["purity"]) == (11, 1, 1)
    for group, (at,) in zip(summary.groups, model.typical_documents(TEXTS[:10], top=1), strict=True):
        assert (group.typical[0][0], group.labels) == (str(at), {LABELS[at]: group.size})
        assert all(group.top_words[0][0] in text for text in (str(summary), summary._repr_html_()))
    model.save(tmp_path / "a.sdm")
    assert str(DocumentModel.load(tmp_path / "a.sdm").summary()).count("25.0%") == 4


def test_agreement_is_scikit_learns():
    generator = np.random.default_rng(0)
    for classes, clusters in [(1, 1), (1, 3), (3, 1), (4, 7)]:
        true, found = generator.integers(classes, size=50), generator.integers(clusters, size=50)
        assert agreement(true, found).nmi == pytest.approx(normalized_mutual_info_score(true, found))


def test_text_stays_text_in_a_notebook():
    texts, labels = ["red fox", "red hen", "blue sea", "blue sky"], ["<b>", "<b>", "\x1b$a$", "\x1b$a$"]
    model = DocumentModel(NaiveBayes()).fit(texts, labels)
    result = evaluate_classifier(model, texts, labels)
    for shown in (model.summary(texts, labels), result):
        assert "<td" in shown._repr_html_() and "<b>" not in shown._repr_html_()
        assert "<b>" in str(shown) and "\x1b" not in str(shown)
    assert str(result).splitlines()[-1].split() == ["2", "<b>", "1.000", "1.000", "0", "2"]


def test_a_plot_is_returned_or_saved(model, tmp_path):
    pytest.importorskip("matplotlib")
    titles = [axes.get_title() for axes in model.plot().axes]
    assert titles[-4:] == [f"Cluster {at} (50)" for at in range(4)] and len(titles) > 4
    model.merge([[0, 1]]).plot(tmp_path / "a.svg")
    assert "Cluster 0 (100)" in (tmp_path / "a.svg").read_text("utf-8")


def test_merged_clusters_take_their_parts_documents(model, tmp_path):
    merged, expected = model.merge([[3, 1]]), np.array([0, 1, 2, 1])[model.predict(TEXTS)]
    merged.save(tmp_path / "a.sdm")
    for each in (merged, DocumentModel.load(tmp_path / "a.sdm")):
        np.testing.assert_array_equal(each.predict(TEXTS), expected)
    assert [group.size for group in merged.summary().groups] == [50, 100, 50]
    assert model.estimator.n_clusters == 4
    if isinstance(model.estimator, MultinomialMixture):  # The words of the whole model stay as likely.
        old, new = (each.estimator.priors_ @ each.estimator.word_probabilities_ for each in (model, merged))
        np.testing.assert_allclose(new, old)
    else:
        np.testing.assert_allclose(np.linalg.norm(merged.estimator.cluster_centers_, axis=1), 1)


@pytest.mark.parametrize(
    ("groups", "cause"), [([0, 1], "lists"), ([[0, 4]], "0 to 3"), ([[0, 1], [1, 2]], "twice")]
)
def test_bad_groups_are_refused(model, groups, cause):
    with pytest.raises(OptionError, match=cause):
        model.merge(groups)
