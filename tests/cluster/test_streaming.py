"""Fitting to files: a sample, then passes over all the documents, as tasks."""

import csv
import json
import os
import re
import signal
import warnings
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
import pytest
from reference.topic_samples import sample_texts
from sklearn.metrics import adjusted_rand_score
from sklearn.naive_bayes import MultinomialNB

from statnlp.classify import NaiveBayes
from statnlp.cluster import DocumentModel, KMeans, MultinomialMixture, Vectorizer
from statnlp.errors import InputError, MemoryLimitError, OptionError

ESTIMATORS = {
    "mixture": lambda **more: MultinomialMixture(4, n_init=2, random_state=0, **more),
    "textbook": lambda **more: MultinomialMixture(4, anneal=False, random_state=0, **more),
    "hard": lambda **more: MultinomialMixture(4, hard=True, alpha=0, n_init=1, random_state=0, **more),
    "spherical": lambda **more: KMeans(4, spherical=True, random_state=0, **more),
    "euclidean": lambda **more: KMeans(4, random_state=0, **more),
    "bayes": NaiveBayes,
}
SAMPLED = {"sample_documents": 300}
TINY = {"column_bytes": 0, "task_rows": 3000, "worker_rows": 9000, "document_batch_characters": 20_000}


@pytest.fixture(scope="module")
def posts():
    """Sorted by topic, so that a sample from the start would miss most. One in ten has its label."""
    texts, topics = sample_texts(documents=1600, words=400, length=20)
    topics, texts = map(list, zip(*sorted(zip(topics, texts, strict=True)), strict=True))
    texts[5] = "?"
    return texts, topics, [None if at % 10 else topic for at, topic in enumerate(topics)]


def write(path, texts, labels):
    path.parent.mkdir(exist_ok=True)
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])
    return path


@pytest.fixture
def table(posts, tmp_path):
    return write(tmp_path / "posts.csv", posts[0], posts[2])


def saved(estimator, path, **options):
    model = DocumentModel(estimator).fit(path, label_field="label", **options)
    model.save(out := path.parent / "m.sdm")
    return out.read_bytes(), model.summary().as_dict()


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_small_file_gives_the_model_of_its_texts(kind, posts, table, tmp_path):
    DocumentModel(ESTIMATORS[kind]()).fit(posts[0], posts[2]).save(tmp_path / "listed.sdm")
    assert saved(ESTIMATORS[kind](), table)[0] == (tmp_path / "listed.sdm").read_bytes()


@pytest.mark.parametrize("kind", ["mixture", "textbook", "hard", "spherical", "euclidean"])
def test_a_sample_and_passes_find_the_topics(kind, posts, table, tune):
    tune(**SAMPLED, **TINY)
    (texts, topics, _), model = posts, DocumentModel(ESTIMATORS[kind]()).fit(table)
    estimator, matrix = model.estimator, model.vectorizer.transform(texts)
    assert not hasattr(estimator, "posteriors_")
    assert adjusted_rand_score(topics, estimator.labels_) > 0.95
    np.testing.assert_array_equal(estimator.labels_, estimator.predict(matrix))
    assert (np.diff(np.bincount(estimator.labels_)) <= 0).all()
    if isinstance(estimator, KMeans):
        assert estimator.inertia_ == pytest.approx(-estimator.score(matrix))
        whole = ESTIMATORS[kind](init=estimator.cluster_centers_).fit(matrix)
        np.testing.assert_allclose(estimator.cluster_centers_, whole.cluster_centers_, atol=1e-9)
    else:
        assert estimator.log_likelihood_ == pytest.approx(estimator.score_samples(matrix).sum())
        whole = ESTIMATORS[kind]().fit(matrix)
        assert estimator.objectives_[-1] == pytest.approx(whole.objectives_[-1], rel=1e-4)
    streamed, held = model.summary(), model.summary(table)
    assert (streamed.groups, streamed.empty_documents) == (held.groups, 1)


def test_every_labelled_document_is_counted(posts, tmp_path, tune):
    tune(**SAMPLED, **TINY)
    texts, topics, _ = posts
    path = write(tmp_path / "posts.csv", texts, [topics[0].upper(), *topics[1:]])
    for given in ({"label_field": "label"}, {"labels": topics}):
        model = DocumentModel(NaiveBayes()).fit(path, **given)
        theirs = MultinomialNB().fit(model.vectorizer.transform(texts), topics)
        assert model.estimator.classes_.tolist() == theirs.classes_.tolist()
        np.testing.assert_allclose(model.estimator.log_word_probabilities_, theirs.feature_log_prob_)


def test_guesses_at_scale_are_those_made_in_memory(posts, table, tune):
    whole = DocumentModel(NaiveBayes()).fit(posts[0], posts[2]).estimator
    tune(**SAMPLED, **TINY)
    found = DocumentModel(NaiveBayes()).fit(table, label_field="label").estimator
    np.testing.assert_allclose(found.word_probabilities_, whole.word_probabilities_, atol=2e-4)
    np.testing.assert_allclose(found.priors_, whole.priors_, atol=2e-3)


@pytest.mark.parametrize("options", [{"ngram_range": (1, 2)}, {"tokenizer": "chars"}, {"tfidf": True}])
def test_the_vocabulary_is_that_of_the_texts(options, tmp_path, tune):
    tune(document_batch_characters=30, column_bytes=0)
    for texts in (["The red fox 🦊", "?", "喝牛奶 fox", "a Red hen"] * 3, ["to be", "or not", "to be not"]):
        path = write(tmp_path / "t.csv", texts, texts)
        found = DocumentModel(MultinomialMixture(1), Vectorizer(**options)).fit(path).vectorizer
        expected = Vectorizer(**options).fit(texts)
        assert (found.words_, found.idf_.tolist()) == (expected.words_, expected.idf_.tolist())


@pytest.mark.parametrize("kind", ["mixture", "spherical", "bayes"])
def test_the_same_model_at_any_threads_budget_and_shards(kind, posts, table, tmp_path, tune):
    tune(**SAMPLED)
    expected = saved(ESTIMATORS[kind](threads=1), table)
    tune(**TINY)
    assert saved(ESTIMATORS[kind](threads=3), table, memory="8G", temp_dir=tmp_path) == expected
    for at in (0, 1):
        write(tmp_path / "shards" / f"{at}.csv", *(each[800 * at :][:800] for each in posts[::2]))
    with ThreadPoolExecutor(2) as pool:
        assert saved(ESTIMATORS[kind](), tmp_path / "shards", executor=pool)[0] == expected[0]
    assert sorted(os.listdir(tmp_path)) == ["m.sdm", "posts.csv", "shards"]


def test_a_killed_worker_changes_nothing(table, tmp_path, tune):
    distributed = pytest.importorskip("distributed")
    tune(**SAMPLED)
    expected = saved(ESTIMATORS["mixture"](), table)
    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local)
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        victim, inner = min(client.run(os.getpid).values()), client.get_executor(pure=False)

        class Killing(Executor):
            submitted = 0

            def submit(self, *call):
                self.submitted += 1
                future = inner.submit(*call)
                if self.submitted == 20:
                    os.kill(victim, signal.SIGKILL)
                return future

        assert (
            saved(ESTIMATORS["mixture"](), table, executor=(pool := Killing()), temp_dir=tmp_path) == expected
        )
        assert pool.submitted > 20


def test_refusals_name_their_cause(posts, table):
    with pytest.raises(MemoryLimitError, match="at least"):
        DocumentModel(MultinomialMixture(4)).fit(table, memory="20M")
    with pytest.raises(OptionError, match="files"):
        DocumentModel(MultinomialMixture(4)).fit(posts[0], memory="1G")
    with pytest.raises(InputError, match="label_field"):
        DocumentModel(NaiveBayes()).fit(table)


@pytest.mark.parametrize("sizes", [{}, {"sample_documents": 100}])
@pytest.mark.parametrize("kind", ["mixture", "textbook", "spherical", "bayes", "labelled"])
def test_the_budget_that_a_refusal_names_is_enough(kind, sizes, tmp_path, tune, monkeypatch):
    monkeypatch.setattr("statnlp._runtime.workspace.resident_bytes", lambda: 100 << 20)
    monkeypatch.setattr("statnlp.cluster._streaming._LEAST_SAMPLED", 1)
    tune(**sizes)
    words = np.random.default_rng(0).integers(20_000, size=(400, 200))
    labels = [f"c{at % 64}" if at < 128 or kind == "labelled" else None for at in range(400)]
    path = write(tmp_path / "wide.csv", [" ".join(f"w{word}" for word in row) for row in words], labels)
    estimator = NaiveBayes()
    if kind not in ("bayes", "labelled"):
        estimator = ESTIMATORS[kind](max_iter=2).set_params(n_clusters=64, n_init=1)
    with pytest.raises(MemoryLimitError, match="enough") as refusal:
        DocumentModel(estimator).fit(path, label_field="label", memory="20M")
    (budget,) = re.findall(r"at least (\d+M)", str(refusal.value))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Random words have no clusters.
        DocumentModel(estimator).fit(path, label_field="label", memory=budget)


def test_an_early_refusal_says_what_it_covers(table, monkeypatch):
    monkeypatch.setattr("statnlp.cluster._streaming._GRACE_BYTES", 1000)
    with pytest.raises(MemoryLimitError, match="so far") as refusal:
        DocumentModel(MultinomialMixture(4)).fit(table, memory="20M")
    assert not re.search("labels|as a rule", str(refusal.value))


def test_the_command_labels_a_pipe_within_a_budget(cli, posts, tmp_path):
    options = "-k", 4, "-S", "600M", "-T", tmp_path, "--out", "rows.csv", "--json"
    report = json.loads(cli("cluster", "-", *options, stdin="\n".join(posts[0])).stdout)
    with open(tmp_path / "rows.csv") as file:
        clusters = [row["cluster"] for row in csv.DictReader(file)]
    assert adjusted_rand_score(posts[1], clusters) > 0.95
    assert [each["size"] for each in report["clusters"]] == [clusters.count(str(at)) for at in range(4)]
    assert os.listdir(tmp_path) == ["rows.csv"]
