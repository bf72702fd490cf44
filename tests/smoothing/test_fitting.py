"""Fitting on held-out text: the searches, the splits, and the same bytes however the work is done."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from reference import estimators as reference
from reference.splits import bucket

import statnlp
from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import as_source
from statnlp._text.tokenizer import Tokenizer
from statnlp._training.pipeline import Fitter
from statnlp._training.sources import TrainingData
from statnlp._trie.tokens import WordLimits, read_tokens
from statnlp.smoothing import _heldout as _splits
from statnlp.smoothing import _tuned_kneser_ney as tuned
from statnlp.smoothing._heldout import gather_events, sample_sentences
from statnlp.smoothing._pipeline import Pruning
from statnlp.smoothing._registry import ESTIMATORS, as_estimator

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

SEARCHING = ["lidstone", "jelinek-mercer", "tuned-kneser-ney"]


@pytest.fixture(scope="module")
def texts(sentences):
    text = sentences(400, 30)
    return text[:300], [*text[300:], "w1 new w2"]


def fitted(text, order, smoothing, **options):
    return statnlp.train(text, order, smoothing=smoothing, **options).settings["parameters"]


def tokens_of(workspace, text):
    return read_tokens(workspace, as_source(text), Tokenizer(), WordLimits())


@pytest.mark.parametrize("order", [1, 3])
def test_lidstone_finds_the_best_delta(texts, order):
    text = reference.Text(texts[0], order)
    delta = fitted(texts[0], order, "lidstone", heldout=texts[1])["delta"]

    def loss(delta):
        return reference.cross_entropy(text, reference.reestimated(text, lambda _, r: r + delta), texts[1])

    assert loss(delta) < min(loss(delta * factor) for factor in (0.1, 0.999, 1.001, 10))


@pytest.mark.parametrize("buckets", [1, 4])
def test_em_takes_the_reference_steps_and_never_loses(texts, buckets):
    model = statnlp.train(texts[0], 3, smoothing=f"jelinek-mercer:buckets={buckets}", heldout=texts[1])
    found, text = model.settings["parameters"], reference.Text(texts[0], 3)
    trace, bounds = found["heldout_cross_entropy"], found["bounds"]
    assert max(map(len, found["lambdas"])) == buckets
    assert all(later <= earlier for earlier, later in pairwise(trace))
    assert trace[-1] == pytest.approx(model.evaluate(texts[1]).cross_entropy, rel=1e-6)
    lambdas = [[0.5] * len(row) for row in found["lambdas"]]
    for step in range(3):
        given = reference.jelinek_mercer(text, bounds, lambdas)
        assert trace[step] == pytest.approx(reference.cross_entropy(text, given, texts[1]), rel=1e-10)
        lambdas = reference.em_step(text, texts[1], bounds, lambdas)


def test_the_gradient_of_tuned_kneser_ney(texts):
    with Workspace() as workspace:
        text, heldout = (tokens_of(workspace, each) for each in texts)
        splits = _splits.Splits(workspace, 3, text=text, heldout=heldout)
        events = gather_events(splits.training(3), splits.sample(3), tuned._describe)
    point = np.random.default_rng(0).normal(0, 0.3, (3, 14))
    objective = tuned._Objective(events, point / 2)
    steps = 1e-5 * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(objective(point + step)[0] - objective(point - step)[0]) / 2e-5 for step in steps]
    np.testing.assert_allclose(objective(point)[1].ravel(), slopes, rtol=1e-5, atol=1e-5)


def test_tuned_kneser_ney_ends_near_the_best(texts):
    found, text = fitted(texts[0], 3, "tuned-kneser-ney", heldout=texts[1]), reference.Text(texts[0], 3)
    best = reference.cross_entropy(text, reference.tuned_kneser_ney(text, **found), texts[1])
    assert best < reference.cross_entropy(text, reference.modified_kneser_ney(text), texts[1])
    for depth, change in [(1, -0.3), (1, 0.3), (2, -0.3), (2, 0.3)]:
        moved = copy.deepcopy(found)
        moved["w"][depth][0] += change
        assert best < reference.cross_entropy(text, reference.tuned_kneser_ney(text, **moved), texts[1])


@pytest.mark.parametrize("smoothing", SEARCHING)
def test_without_heldout_a_tenth_is_set_aside_and_then_counted(smoothing, texts):
    tenth = [sentence for sentence in texts[0] if bucket(sentence) % 10 == 0]
    rest = [sentence for sentence in texts[0] if sentence not in tenth]
    model = statnlp.train(texts[0], 3, smoothing=smoothing)
    assert model.ngram_counts == statnlp.count(texts[0], 3).ngram_counts
    assert model.settings["parameters"] == fitted(rest, 3, smoothing, heldout=tenth, vocab=model.vocabulary)


def test_held_out_scales_unseen_counts_to_the_whole_text(texts):
    parts = [[s for s in texts[0] if (bucket(s) % 10 == 0) == held] for held in (False, True)]
    whole, rest = (sum(len(s.split()) + 2 for s in text) for text in (texts[0], parts[0]))
    words = reference.Text(texts[0], 2).all_words
    r_star = reference.held_out(*(reference.Text(part, 2, words=words) for part in parts), 20, whole / rest)
    found = fitted(texts[0], 2, "held-out")["r_star"][1]
    assert len(found) > 2
    assert found == pytest.approx([r_star(2, r) for r in range(len(found))])


def test_a_large_heldout_text_is_sampled(sentences, tune):
    tune(task_rows=50)
    with Workspace() as workspace:

        def sample(text):
            tokens = sample_sentences(workspace, tokens_of(workspace, text), 500)
            spelled = bytes(tokens.vocabulary.words.text).decode().split()
            words = " ".join(spelled[at] for at in np.asarray(tokens.ids).tolist())
            return sorted(line.strip() for line in words.replace("<s>", "").split("</s>")[:-1])

        text = sentences(600)
        found = sample(text)
        assert 400 < sum(len(sentence.split()) + 2 for sentence in found) <= 500
        assert set(found) < set(text)
        assert found == sample(text[::-1])
        long_line = " ".join(text)
        assert sample([long_line]) == [" ".join(long_line.split()[:498])]


@pytest.mark.parametrize(
    ("smoothing", "is_given"),
    [(name, False) for name in ESTIMATORS] + [(name, True) for name in ("held-out", *SEARCHING)],
)
def test_the_same_bytes_however_the_work_is_done(smoothing, is_given, texts, tmp_path, tune):
    tune(sample_tokens=600)
    text, heldout = [*texts[0], " ".join(texts[0][:60])], texts[1]

    def saved(name, seed, **options):
        one, other = (random.Random(seed).sample(lines, len(lines)) for lines in (text, heldout))
        options |= {"heldout": other if is_given else None, "out": tmp_path / name}
        statnlp.train(one, 3, smoothing=smoothing, prune=(0, 0, 1) if is_given else None, **options)
        return (tmp_path / name).read_bytes()

    plain = saved("plain.slm", 0, threads=1)
    tune(task_rows=150)
    assert saved("pieces.slm", 1, threads=3) == plain
    with ThreadPoolExecutor(2) as executor:
        assert saved("workers.slm", 2, executor=executor, temp_dir=tmp_path) == plain
    tune(column_bytes=0, table_bytes=0)
    assert saved("spilled.slm", 3, memory="2G", temp_dir=tmp_path) == plain


@pytest.mark.parametrize("smoothing", [name for name in ESTIMATORS if name != "deleted"])
def test_counts_give_the_model_that_text_does(smoothing, texts, tmp_path):
    for name, source in [("text.slm", texts[0]), ("counts.slm", statnlp.count(texts[0], 4))]:
        statnlp.train(source, 3, smoothing=smoothing, heldout=texts[1], out=tmp_path / name)
    assert (tmp_path / "text.slm").read_bytes() == (tmp_path / "counts.slm").read_bytes()


def test_one_fitter_gives_every_model_that_train_does(texts):
    with Workspace() as workspace:
        fitter = Fitter(workspace, TrainingData(tokens_of(workspace, texts[0])), 3)
        for smoothing in ESTIMATORS:
            for order in (2, 3, 1):
                trie = fitter.model(as_estimator(smoothing), Pruning.from_option(None, order)).scorer.trie
                alone = statnlp.train(texts[0], order, smoothing=smoothing)._data.scorer.trie
                for one, other in zip(trie.levels, alone.levels, strict=True):
                    assert np.array_equal(one.logprob, other.logprob), smoothing
                    assert np.array_equal(one.backoff, other.backoff), smoothing
