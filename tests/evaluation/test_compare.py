import json
import math
from dataclasses import asdict

import numpy as np
import pytest

import statnlp
from statnlp.errors import InputError, OptionError
from statnlp.evaluation import bootstrap, cross_validate, interval, paired_test
from statnlp.smoothing import Lidstone
from statnlp.smoothing._registry import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

PAIR = ["witten-bell", "modified-kneser-ney"]


@pytest.fixture
def text(sentences):
    return [*sentences(300, 400), "w1 <unk> w2"]


def known_bits(model, sentences):
    """For each sentence, the bits of its tokens that are not OOV, and their number."""
    known = [[token.logprob for token in model.score_tokens(line) if not token.oov] for line in sentences]
    return np.array([-sum(logprobs) * math.log2(10) for logprobs in known]), np.array(list(map(len, known)))


def cross_entropies(model, sentences):
    result = model.evaluate(sentences)
    return math.log2(result.perplexity_excluding_oovs), result.cross_entropy


@pytest.mark.parametrize("with_heldout", [False, True])
def test_every_estimator_scores_as_if_trained_alone(text, sentences, with_heldout):
    test, heldout = sentences(80, 500, seed=1), sentences(80, 500, seed=2) if with_heldout else None
    result = statnlp.compare(iter(text), (1, 2, 3), test=iter(test), heldout=heldout)
    assert sorted((row.smoothing, row.order) for row in result.models) == sorted(
        (name, order) for name in ESTIMATORS for order in (1, 2, 3)
    )
    for row in result.models:
        alone = statnlp.train(text, row.order, smoothing=row.smoothing, heldout=heldout).evaluate(test)
        assert (row.zeros, result.tokens) == (alone.zeros, alone.tokens)
        assert result.oov_rate == pytest.approx(alone.oovs / alone.tokens)
        if row.smoothing != "mle":
            assert row.perplexity == pytest.approx(alone.perplexity)
            assert row.perplexity_excluding_oovs == pytest.approx(alone.perplexity_excluding_oovs)
    ranked, unranked = result.models[:-3], result.models[-3:]
    assert [row.rank for row in ranked] == list(range(1, len(ranked) + 1))
    assert sorted(ranked, key=lambda row: row.perplexity_excluding_oovs) == list(ranked)
    assert (ranked[-1].smoothing, ranked[-1].perplexity_excluding_oovs) == ("mle", math.inf)
    assert {(row.smoothing, row.rank, row.p_value) for row in unranked} == {("stupid-backoff", None, None)}


def test_a_test_text_gives_intervals_and_a_paired_test(text):
    best, other = statnlp.compare(
        text[:200], 2, smoothing=PAIR, test=text[200:], confidence=0.9, seed=4
    ).models
    (first, tokens), (second, _) = (
        known_bits(statnlp.train(text[:200], 2, smoothing=row.smoothing), text[200:]) for row in (best, other)
    )
    spread = interval(first, weights=tokens, confidence=0.9, seed=4)
    assert (best.low, best.high) == pytest.approx((2**spread.low, 2**spread.high))
    paired = paired_test(second, first, weights=tokens, confidence=0.9, seed=4)
    assert (other.difference, other.difference_low, other.difference_high, other.p_value) == pytest.approx(
        (paired.difference, paired.low, paired.high, paired.p_value)
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_count": 2},
        {"vocab_size": 40},
        {"vocab": ["w0", "w1", "w7", "never"]},
        {"prune": (1, 1)},
        {"tokenizer": "chars"},
    ],
    ids=str,
)
def test_folds_match_training_on_each_split(text, options):
    result = statnlp.compare(text, (2, 3), smoothing=[*PAIR, "jelinek-mercer"], folds=3, seed=2, **options)
    listed = options.get("vocab")
    as_read = [" ".join(w if not listed or w in listed else "<unk>" for w in line.split()) for line in text]
    for row in result.models:

        def train(part, row=row):
            return statnlp.train(part, row.order, smoothing=row.smoothing, **options)

        slow = cross_validate(train, cross_entropies, text, groups=as_read, folds=3, seed=2)
        assert (*row.scores, row.std) == pytest.approx((*slow.scores[:, 0], slow.std[0]))
        assert (row.low, row.high, row.perplexity) == pytest.approx(
            2 ** np.array([slow.low[0], slow.high[0], slow.mean[1]])
        )
        behind = slow.mean[0] - result.best.cross_entropy_excluding_oovs
        assert (row.difference or 0) == pytest.approx(behind, abs=1e-9)


def test_the_bootstrap_matches_training_on_each_sample(text):
    result = statnlp.compare(text, 3, smoothing=PAIR, bootstrap=4)
    for row in result.models:

        def train(part, row=row):
            return statnlp.train(part, smoothing=row.smoothing)

        slow = bootstrap(
            train, lambda model, part: cross_entropies(model, part)[0], text, groups=text, runs=4
        )
        found = (
            row.perplexity_excluding_oovs,
            row.low,
            row.high,
            row.held_out_perplexity,
            row.training_perplexity,
        )
        assert np.log2(found) == pytest.approx((slow.mean, slow.low, slow.high, slow.held_out, slow.training))
        behind = slow.mean - result.best.cross_entropy_excluding_oovs
        assert (row.difference or 0) == pytest.approx(behind, abs=1e-9)
    assert "Held out" in str(result)


def test_each_split_is_counted_once(text, caplog):
    caplog.set_level("DEBUG", "statnlp")
    statnlp.compare(text, (1, 2, 4), smoothing=[*PAIR, "katz"], folds=3)
    assert caplog.text.count("Counting:") == 3


def test_equal_models_do_not_differ_and_repeats_are_dropped(text):
    result = statnlp.compare(
        text, (2, 2), smoothing=["laplace", Lidstone(delta=1), "lidstone:delta=1"], folds=2
    )
    assert [(row.difference, row.p_value) for row in result.models] == [(None, None), (0, 1)]


def test_threads_and_grouping_leave_the_estimates_alone(text, tune):
    expected = statnlp.compare(text, smoothing=PAIR, folds=3, threads=1)
    tune(trial_tokens=5)
    assert statnlp.compare(text, smoothing=PAIR, folds=3, threads=3) == expected
    tune(resampled_groups=20)
    for row, same in zip(statnlp.compare(text, smoothing=PAIR, folds=3).models, expected.models, strict=True):
        assert (*row.scores, row.difference) == pytest.approx((*same.scores, same.difference))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("how", [{"folds": 2}, {"bootstrap": 2}, {"test": ["z"]}], ids=str)
@pytest.mark.parametrize("smoothing", [None, "mle", "stupid-backoff"])
def test_the_smallest_text(how, smoothing, tmp_path):
    result = statnlp.compare(["a b", "c"], smoothing=smoothing, **how)
    assert all(row.perplexity_excluding_oovs >= 1 for row in result.models)
    assert "nan" not in str(result)
    pytest.importorskip("matplotlib")
    result.plot(tmp_path / "plot.svg")
    assert b"<svg" in (tmp_path / "plot.svg").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 4}, "folds.*3"),
        ({"folds": 1}, "folds"),
        ({"bootstrap": 1}, "bootstrap"),
        ({"folds": 2, "bootstrap": 2}, "only one of"),
        ({"smoothing": "kneser"}, "choose from mle, laplace"),
        ({"smoothing": "lidstone:alpha=1"}, "delta"),
        ({"smoothing": []}, "mle, laplace"),
        ({"orders": (2, 33)}, "1 to 32"),
        ({"confidence": 95}, "confidence"),
    ],
    ids=str,
)
def test_a_bad_option_is_told_what_is_valid(options, message):
    with pytest.raises(OptionError, match=message):
        statnlp.compare(["a b", "", "c", "d"], **options)


def test_what_cannot_be_split_is_refused(text):
    with pytest.raises(InputError, match="counts"):
        statnlp.compare(statnlp.count(text))
    with pytest.raises(InputError, match="one sentence"):
        statnlp.compare(["a b c"])


def test_command(cli, corpus, tmp_path):
    pytest.importorskip("matplotlib")
    flags = [
        "--orders",
        "2",
        "--smoothing",
        "katz",
        "--smoothing",
        "laplace",
        "--smoothing",
        "mle",
        "--folds",
        3,
    ]
    expected = statnlp.compare(corpus, 2, smoothing=["katz", "laplace", "mle"], folds=3)
    assert cli("compare", corpus, *flags, "--plot", "plot.png").stdout == f"{expected}\n"
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    printed = json.loads(cli("compare", "-", *flags, "--json", stdin=corpus.read_text()).stdout)
    assert printed["models"][1] == json.loads(json.dumps(asdict(expected.models[1])))
    assert printed["models"][2]["perplexity"] is None
    assert ".png" in cli("compare", corpus, "--plot", "plot.txt", status=2).stderr


def test_warnings_name_their_estimator_and_intervals_stay_possible():
    text = ["a a a a a a a a", "a a a a a a a", "a a a a a a", "a b", "c a"]
    with pytest.warns(statnlp.StatNLPWarning, match="modified-kneser-ney"):
        result = statnlp.compare(text, 2, smoothing="modified-kneser-ney", folds=2, confidence=0.9999)
    assert result.best.low == 1
