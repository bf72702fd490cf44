import tracemalloc

import numpy as np
import pytest
import sklearn.cluster
from reference import clustering as reference
from reference.topic_samples import sample_counts
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from statnlp.cluster import KMeans
from statnlp.errors import InputError, StatNLPWarning


@pytest.mark.parametrize("clusters", [1, 5, 23])
def test_euclidean_matches_scikit_learn(clusters):
    matrix = sample_counts(500, sharpness=1)[0].astype(float)
    matrix.data += np.random.default_rng(0).normal(size=matrix.nnz)
    start = matrix[:clusters].toarray()
    ours = KMeans(clusters, init=start, tol=0).fit(matrix)
    theirs = sklearn.cluster.KMeans(clusters, init=start, n_init=1, tol=0).fit(matrix)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    np.testing.assert_allclose(ours.transform(matrix), theirs.transform(matrix), atol=1e-6)
    assert ours.inertia_ == pytest.approx(theirs.inertia_) == -ours.score(matrix)
    assert (np.diff(ours.objectives_) <= 0).all()


def test_spherical_matches_the_reference():
    rows = sample_counts(150, 30, sharpness=2)[0].toarray()
    model = KMeans(6, spherical=True, init=rows[:6], tol=0).fit(rows)
    labels, centres = reference.spherical_k_means(rows.tolist(), rows[:6].tolist())
    assert model.n_iter_ > 2
    assert model.labels_.tolist() == labels
    np.testing.assert_allclose(model.cluster_centers_, centres, atol=1e-12)
    cosines = [np.dot(reference.unit(row), centres[label]) for row, label in zip(rows, labels, strict=True)]
    assert model.inertia_ == pytest.approx(150 - sum(cosines))


def test_finds_the_topics_despite_empty_rows():
    counts, labels = sample_counts(400, 200, length=60)
    model = KMeans(4, spherical=True, random_state=0).fit(sparse.vstack([counts, counts[:100] * 0]))
    assert adjusted_rand_score(labels, model.labels_[:400]) == 1


def test_an_emptied_cluster_takes_the_farthest_row():
    model = KMeans(2, init=[[0], [100]]).fit([[0], [1], [2], [9]])
    assert model.cluster_centers_.tolist() == [[1], [9]]


@pytest.mark.parametrize("spherical", [False, True])
def test_too_few_distinct_rows_leave_a_cluster_empty(spherical):
    with pytest.warns(StatNLPWarning, match="1 of the 3.*empty"):
        model = KMeans(3, spherical=spherical, random_state=0).fit([[1, 0], [1, 0], [0, 1], [0, 1]])
    assert model.labels_.tolist() == [0, 0, 1, 1]
    assert np.isfinite(model.cluster_centers_).all()
    assert [words[0][0] for words in model.top_words(["fox", "sea"])[:2]] == ["fox", "sea"]


def test_repeated_entries_add_up_and_the_input_is_untouched():
    matrix = sparse.csr_matrix(([1.0, 2.0, 5.0], [0, 0, 1], [0, 2, 3]))
    assert KMeans(1).fit(matrix).inertia_ == pytest.approx((9 + 25) / 2)
    assert matrix.data.tolist() == [1, 2, 5]


def test_nan_is_named_by_its_place():
    with pytest.raises(InputError, match="NaN at row 1, column 0"):
        KMeans(1).fit([[1, -2], [np.nan, 0]])


def test_a_fit_holds_at_most_three_tables_of_words_by_clusters():
    """A streaming fit claims that much of its budget."""
    words, clusters = 100_000, 64
    rows = sparse.random(300, words, 1e-4, "csr", random_state=np.random.default_rng(0))
    tracemalloc.start()
    KMeans(clusters, spherical=True, n_init=6, random_state=0).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3.5 * 8 * words * clusters
