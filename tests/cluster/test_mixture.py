import os
import subprocess
import sys

import numpy as np
import pytest
from reference import clustering as reference
from reference.topic_samples import sample_counts
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from statnlp._core import cluster as multinomial
from statnlp._runtime.threads import Team
from statnlp.cluster import MultinomialMixture, choose_n_clusters
from statnlp.cluster._base import as_chunked_csr, as_table, transposed
from statnlp.errors import InputError, OptionError, StatNLPWarning

pytestmark = pytest.mark.filterwarnings("ignore:the fit has not converged", "ignore:.*empty")


def random_posteriors(documents, clusters):
    return np.random.default_rng(1).dirichlet(np.ones(clusters), documents)


def test_worked_example():
    # One "dog" and four "cat", with the posterior (0.2, 0.8), and a second document, of ten "eel".
    model = MultinomialMixture(2, alpha=1, init=[[0.2, 0.8], [1, 0]], max_iter=1).fit([[1, 4, 0], [0, 0, 10]])
    np.testing.assert_allclose(model.priors_ * 2, [0.2 + 1, 0.8])
    np.testing.assert_allclose(
        model.word_probabilities_ * [[14], [7]] - 1, [[0.2, 0.8, 10], [0.8, 3.2, 0]], atol=1e-12
    )


@pytest.mark.parametrize("clusters", [1, 3, 4, 21, 45])
@pytest.mark.parametrize("scale", [1, 0.37, 60], ids=["counts", "fractions", "above 255"])
def test_one_iteration_matches_the_reference(clusters, scale):
    counts, start = sample_counts(70, 25)[0] * scale, random_posteriors(70, clusters)
    model = MultinomialMixture(clusters, alpha=0.1, init=start, max_iter=1, anneal=False).fit(counts)
    rows = counts.toarray().tolist()
    priors, betas = reference.m_step(rows, start.tolist(), 0.1)
    posteriors, likelihood = reference.e_step(rows, priors, betas)
    np.testing.assert_allclose(model.priors_, priors, rtol=1e-13)
    np.testing.assert_allclose(model.word_probabilities_, betas, rtol=1e-13)
    np.testing.assert_allclose(model.posteriors_, posteriors, rtol=1e-10, atol=1e-250)
    assert model.log_likelihood_ == pytest.approx(likelihood, rel=1e-13)
    assert model.objectives_ == pytest.approx([reference.objective(likelihood, betas, 0.1)], rel=1e-13)
    assert model.score(counts) == pytest.approx(likelihood / 70)
    assert model.bic(counts) == pytest.approx((clusters * 25 - 1) * np.log(70) - 2 * likelihood)


@pytest.mark.parametrize("clusters", [3, 8, 21, 70])
def test_the_search_matches_the_reference(clusters):
    counts, start = sample_counts(70, 25, length=60)[0], random_posteriors(70, clusters).tolist()
    model = MultinomialMixture(clusters, init=start, max_iter=4).fit(counts)
    rows = counts.toarray().tolist()
    alpha = min(0.1, 0.1 * counts.sum() / (clusters * 25))
    caps = [4 * 12.5 ** (step / 16) for step in range(1, 17)] + [np.inf] * 8
    posteriors, objectives = reference.search(rows, start, alpha, caps)
    priors, betas = reference.m_step(rows, posteriors, alpha)
    objectives.append(reference.objective(reference.e_step(rows, priors, betas)[1], betas, alpha))
    assert (model.alpha_, model.n_anneal_iter_) == (pytest.approx(alpha), 3)
    np.testing.assert_allclose(model.objectives_, objectives, rtol=1e-5)
    np.testing.assert_allclose(model.word_probabilities_, betas, rtol=5e-3)


def test_the_restart_with_the_best_held_out_likelihood_goes_on():
    model = MultinomialMixture(6, random_state=1).fit(sample_counts(300, length=6, sharpness=1)[0])
    passes, runs = model.n_anneal_iter_, model.restart_objectives_
    assert sorted(map(len, runs)) == [27, 27, 27, model.n_iter_]
    assert model.objectives_[passes - 1] == max(run[passes - 1] for run in runs)
    assert (np.diff(model.objectives_[passes:]) > -1e-9).all()


@pytest.mark.parametrize("anneal", [False, True])
def test_without_smoothing_the_likelihood_itself_rises(anneal):
    counts = sample_counts(100, 400, length=6, sharpness=1)[0]
    model = MultinomialMixture(5, alpha=0, anneal=anneal, random_state=0).fit(counts)
    assert (np.diff(model.objectives_[model.n_anneal_iter_ :]) > -1e-9).all()
    assert model.objectives_[-1] == pytest.approx(model.log_likelihood_, rel=1e-12)
    np.testing.assert_allclose(model.predict_proba(np.ones((1, 400))).sum(), 1)


def test_many_clusters_of_short_documents_all_hold_some():
    counts = sample_counts(2000, 3000, topics=5, length=10)[0]
    assert len(set(MultinomialMixture(40, n_init=1, random_state=0).fit_predict(counts))) == 40


def test_tiles_change_nothing(tune):
    counts = sample_counts(900)[0]
    whole = MultinomialMixture(5, n_init=1, random_state=0).fit(counts)
    tune(posterior_bytes=9000)
    tiled = MultinomialMixture(5, n_init=1, random_state=0).fit(counts)
    np.testing.assert_array_equal(tiled.log_word_probabilities_, whole.log_word_probabilities_)


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_the_objective_never_falls_without_annealing(seed, hard):
    counts = sample_counts(300, length=6, seed=seed, sharpness=1)[0]
    model = MultinomialMixture(7, anneal=False, hard=hard, tol=1e-12, random_state=seed).fit(counts)
    for objectives in model.restart_objectives_:
        assert len(objectives) > 2
        assert (np.diff(objectives) >= -1e-14 * abs(objectives[1:])).all()
    assert model.objectives_[-1] == max(objectives[-1] for objectives in model.restart_objectives_)


def test_hard_assignment_ends_in_whole_documents():
    counts = sample_counts(length=4, sharpness=1)[0]
    model = MultinomialMixture(4, hard=True, tol=0, random_state=0).fit(counts)
    np.testing.assert_allclose(model.priors_ * 200, np.bincount(model.labels_, minlength=4))


def test_finds_the_topics_and_their_words():
    counts, labels = sample_counts(400, 200)
    model = MultinomialMixture(4, random_state=0).fit(counts)
    assert adjusted_rand_score(labels, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(counts), model.labels_)
    np.testing.assert_allclose(model.predict_proba(np.zeros((1, 200)))[0], model.priors_)

    model = MultinomialMixture(2, random_state=0).fit([[9, 4, 0], [9, 5, 0], [9, 0, 5]])
    assert [words[0][0] for words in model.top_words(["the", "fox", "sea"])] == ["fox", "sea"]


FINGERPRINT = """
import hashlib, sys
from reference.topic_samples import sample_counts
from statnlp.cluster import KMeans, MultinomialMixture
counts, options = sample_counts(2000, 300)[0], dict(n_init=1, random_state=3, threads=int(sys.argv[1]))
mixture, means = MultinomialMixture(22, max_iter=20, **options).fit(counts), KMeans(9, **options).fit(counts)
arrays = mixture.posteriors_, mixture.objectives_, means.cluster_centers_, means.objectives_
# Every width of strip, whole and half vectors of eight, and counts that can be packed and that cannot.
for clusters in *range(3, 48, 4), 100:
    for matrix in counts[:201], counts[:201] / 3:
        arrays += (MultinomialMixture(clusters, max_iter=3, **options).fit(matrix).posteriors_,)
print(hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest())
"""


def test_a_seed_gives_the_same_bits_on_any_threads_and_vector_instructions():
    def fingerprint(threads, simd):
        environment = {**os.environ, "STATNLP_SIMD": simd, "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-W", "ignore", "-c", FINGERPRINT, str(threads)]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    assert fingerprint(1, "portable") == fingerprint(2, "avx2") == fingerprint(5, "best")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("rows", [(0, 3000), (7, 2500), (2990, 3000)])
@pytest.mark.parametrize("odd_count", [0, 255, 256, 510, 0.5])
def test_the_transpose_is_scipys_and_is_cut_into_the_same_chunks(threads, rows, odd_count):
    counts = sample_counts(3000, 300)[0].astype(float)
    counts.data[::3] = odd_count
    counts.data[-1] = 100_000  # too many entries for the last ten rows to be packed alone
    expected = as_chunked_csr(counts[slice(*rows)].tocsc(), reused=True)
    with Team(threads) as team:
        found = transposed(counts, as_chunked_csr(counts, reused=True), *rows, team)
    posteriors = as_table(random_posteriors(rows[1] - rows[0], 4))

    def m_step(words):
        table, sums = np.zeros((300, 4)), np.zeros(words.chunks)
        multinomial.m_step(np.zeros(1, np.int64), words, posteriors, 0.1, False, table, sums)
        return table.tolist(), sums.tolist()

    assert m_step(found) == m_step(expected)
    np.testing.assert_allclose(
        m_step(found)[0], np.log(counts[slice(*rows)].T @ posteriors + 0.1), atol=1e-12
    )


def test_held_out_likelihood_finds_the_number_of_topics():
    counts = sample_counts(600, 100, topics=5)[0]
    choice = choose_n_clusters(counts, range(2, 9), mixture=MultinomialMixture(random_state=0))
    assert choice.n_clusters == 5
    assert choice.log_likelihoods[2] < choice.log_likelihoods[4] < choice.log_likelihoods[5] < 0
    with pytest.warns(StatNLPWarning, match="the most tried"):
        choose_n_clusters(counts, [2, 3])
    assert choose_n_clusters([[3, 3, 0, 0]] * 3 + [[0, 0, 3, 3]] * 3, [1, 2, 3]).n_clusters == 2
    with pytest.raises(InputError, match="more clusters"):
        choose_n_clusters(counts, range(2, 10**12))


@pytest.mark.parametrize("convert", [np.array, sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize(("value", "shown"), [(-1, "-1"), (np.nan, "NaN"), (np.inf, "inf")])
def test_a_bad_count_is_named_by_its_place(convert, value, shown):
    with pytest.raises(InputError, match=f"{shown} at row 2, column 1"):
        MultinomialMixture(2).fit(convert([[1, 2], [0, 0], [0, value], [3, 1]]))


def test_a_column_outside_the_matrix_is_refused():
    counts = sparse.csr_matrix(np.eye(3))
    counts.indices[1] = 1000
    with pytest.raises(InputError, match="sparse matrix"):
        MultinomialMixture(2).fit(counts)


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 0},
        {"alpha": -1},
        {"alpha": "none"},
        {"tol": -1},
        {"n_init": 1.5},
        {"anneal": "no"},
        {"init": "x"},
        {"threads": 0},
    ],
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        MultinomialMixture(**options).fit(np.eye(10))


def test_a_huge_sparse_matrix_stays_sparse():
    model = MultinomialMixture(2, n_init=1, max_iter=2).fit(sparse.identity(200_000, format="csr"))
    assert model.posteriors_.shape == (200_000, 2)
