"""Mixing, pruning and checking sums on models that other toolkits wrote, or that do not sum to 1."""

import json
import math
import re

import pytest
from reference.backoff import Backoff

import statnlp
from statnlp._runtime.workspace import Workspace
from statnlp._training.convert import sum_errors

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


def checked(model):
    with Workspace() as workspace:
        return sum_errors(model._data.scorer.trie, workspace)


def slow_sums(model, folder):
    model.save(folder / "slow.arpa")
    slow = Backoff.from_arpa(folder / "slow.arpa")
    histories = [ngram for ngram in slow.probability if len(ngram) < model.order and ngram[-1] != "</s>"]
    return {history: slow.total(history) for history in [(), *histories]}


@pytest.mark.parametrize(
    "name",
    [
        "base",
        "positive_backoff",
        "unigram_only",
        "missing_context",
        "minus_inf_prob",
        "minus_inf_backoff",
        "no_unk",
    ],
)
def test_odd_files_are_measured_and_come_out_normalised(cases, tmp_path, name):
    model = statnlp.load(cases / f"{name}.arpa")
    report, sums = checked(model), slow_sums(model, tmp_path)
    errors = [abs(total - 1) for total in sums.values()]
    assert report.histories == len(sums)
    assert report.largest_sum_error == pytest.approx(max(errors), abs=1e-5)
    assert report.mean_sum_error == pytest.approx(sum(errors) / len(errors), abs=1e-5)
    assert report.worst_sum == pytest.approx(sums[report.worst_history], abs=1e-5)
    for result in (
        statnlp.mix([model, cases / "corpus_clean.expected_o3.arpa"], weights=(0.8, 0.2)),
        statnlp.prune(model, threshold=1e-2),
        statnlp.convert(model, normalise=True),
    ):
        assert list(slow_sums(result, tmp_path).values()) == pytest.approx(
            [1] * checked(result).histories, abs=1e-5
        )


@pytest.mark.parametrize("smoothing", ["mle", "laplace", "katz", "stupid-backoff", "witten-bell"])
def test_every_kind_of_estimate_comes_out_normalised(sentences, tmp_path, smoothing):
    model = statnlp.train(sentences(60, 12), smoothing=smoothing)
    assert (checked(model).largest_sum_error < 1e-5) == (smoothing != "stupid-backoff")
    results = [statnlp.convert(model, vocab_size=4)]
    if smoothing not in ("mle", "laplace"):  # These are mixed exactly, and cannot be pruned.
        other = statnlp.train(sentences(20, 20, 1), 2, smoothing=smoothing)
        results += [statnlp.mix([model, other], heldout=sentences(9)), statnlp.prune(model, size=100)]
    for result in results:
        assert max(abs(total - 1) for total in slow_sums(result, tmp_path).values()) < 1e-5


def test_other_toolkits_files_mix_and_prune(data):
    paths = sorted((data / "arpa").glob("*.arpa*"))
    models = [statnlp.load(path) for path in paths]
    mixed = statnlp.mix(models, weights=[1 / len(models)] * len(models))
    assert set(mixed.vocabulary) == {word for model in models for word in model.vocabulary}
    assert mixed.order == max(model.order for model in models)
    for name, model in [("all", mixed), *zip(paths, models, strict=True)]:
        for result in (statnlp.mix([model], weights=[1]), statnlp.prune(model, threshold=1e-5)):
            assert checked(result).largest_sum_error < 1e-5, name


def test_info_reports_the_worst_history(cli, cases, tmp_path):
    sums = slow_sums(statnlp.load(cases / "positive_backoff.arpa"), tmp_path)
    facts = json.loads(cli("info", cases / "positive_backoff.arpa", "--check", "--json").stdout)
    worst = max(sums, key=lambda history: abs(sums[history] - 1))
    assert (tuple(facts["worst_history"]), facts["worst_sum"]) == (worst, pytest.approx(sums[worst]))


def test_absurd_back_off_weights_leave_no_trace(cases, tmp_path):
    text = re.sub(r"(?m)^(\S+\t[^\t\n]+\t)\S+$", r"\g<1>400", (cases / "base.arpa").read_text())
    (tmp_path / "absurd.arpa").write_text(text)
    model = statnlp.load(tmp_path / "absurd.arpa")
    assert 1e6 < checked(model).largest_sum_error < math.inf
    mixed = statnlp.mix([model, cases / "corpus_clean.expected_o3.arpa"], weights=(0.5, 0.5))
    for result in (mixed, statnlp.prune(model, size=9, out=tmp_path / "pruned")):
        assert max(abs(total - 1) for total in slow_sums(result, tmp_path).values()) < 1e-5
