import numpy as np
import pytest
from scipy import sparse, stats

from statnlp.errors import InputError, OptionError
from statnlp.evaluation import bootstrap, cross_validate, interval, paired_test


def keep(*part):
    return part


def test_folds_hold_out_each_item_once_and_are_stratified():
    labels = np.repeat(["a", "b", "c"], [50, 20, 3])
    seen = []

    def score(model, part, part_labels):
        assert sorted(model[0] + part) == list(range(73))
        assert list(part_labels) == list(labels[part])
        seen.extend(part)
        return [len(part), *((part_labels == name).sum() for name in "abc")]

    scores = cross_validate(keep, score, range(73), labels=labels, folds=10).scores
    assert sorted(seen) == list(range(73))
    assert np.ptp(scores, axis=0).tolist() == [1, 0, 0, 1]


def test_interval_over_folds_is_students():
    values = np.random.default_rng(0).normal(size=60)
    result = cross_validate(np.mean, lambda mean, part: np.mean((part - mean) ** 2), values, folds=6)
    expected = stats.ttest_1samp(result.scores, 0).confidence_interval(0.95)
    assert (result.low, result.high) == pytest.approx(expected)
    assert result.mean == pytest.approx(values.var(), rel=0.1)


def test_seed_fixes_the_splits_for_any_kind_of_items():
    def run(items, seed):
        return cross_validate(keep, lambda _, part: np.sum(part), items, folds=3, seed=seed).scores.tolist()

    values = np.arange(30.0)
    assert run(values, 1) == run(iter(values), 1) == run(sparse.coo_matrix(values[:, None]), 1)
    assert run(values, 1) != run(values, 2)


def test_bootstrap_of_a_model_that_only_memorises():
    def score(memory, part):
        return np.mean([item in memory for item in part]), len(part) / 2000

    result = bootstrap(set, score, range(2000), runs=10)
    assert (result.held_out[0], result.training[0], result.mean[0]) == (0, 1, pytest.approx(0.368))
    assert (result.held_out[1], result.training[1]) == (pytest.approx(np.exp(-1), abs=0.01), 1)


def test_stratified_bootstrap_keeps_class_sizes_and_always_holds_something_out():
    result = bootstrap(keep, lambda model, part, _: (model[1].sum(), len(part)), [7, 8, 9], labels=[0, 0, 1])
    assert result.held_out_scores.tolist() == [[1, 1]] * 20


def test_interval_matches_scipy():
    random = np.random.default_rng(0)
    tokens = random.integers(1, 40, 400)
    bits = tokens * random.normal(7, 1, 400)
    result = interval(bits, weights=tokens, runs=4000)
    expected = stats.bootstrap(
        (bits, tokens), lambda a, b, axis: a.sum(axis) / b.sum(axis), paired=True, method="percentile"
    ).confidence_interval
    assert result.mean == pytest.approx(bits.sum() / tokens.sum())
    assert (result.low, result.high) == pytest.approx(expected, abs=0.02)


def test_paired_test_matches_the_exact_sign_test():
    first, second = np.repeat([[1, 0, 1], [0, 1, 1]], [14, 6, 30], axis=1)
    result = paired_test(first, second, runs=20000)
    assert result.p_value == pytest.approx(stats.binomtest(14, 20).pvalue, abs=0.01)
    assert result.low < result.difference == pytest.approx(8 / 50)


def test_many_models_at_once_with_one_infinite():
    base = np.random.default_rng(0).normal(size=100)
    totals = np.stack([base, base + 1, base + np.inf], axis=1)
    result = paired_test(totals, base)
    np.testing.assert_allclose(result.p_value, [1, 1 / 1001, np.nan])
    np.testing.assert_allclose(result.low, [0, 1, np.inf])
    assert interval(totals).high[0] == pytest.approx(interval(base).high)


def test_bad_arguments_say_what_is_valid():
    with pytest.raises(OptionError, match=r"folds.*3"):
        cross_validate(keep, keep, [1, 2, 3])
    with pytest.raises(OptionError, match="runs"):
        bootstrap(keep, keep, [1, 2, 3], runs=1)
    with pytest.raises(InputError, match="nothing to hold out"):
        bootstrap(keep, keep, [1, 2], labels=["a", "b"])
    with pytest.raises(InputError, match="one label each"):
        cross_validate(keep, keep, [1, 2, 3], labels=[1], folds=2)
    with pytest.raises(InputError, match="same items"):
        paired_test([1, 2], [1])
    with pytest.raises(OptionError, match="confidence"):
        interval([1, 2], confidence=95)
