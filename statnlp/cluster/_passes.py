"""Passes of EM and k-means over rows that spill.

Tasks score blocks of rows under a shared table, and return a few numbers for each document. The calling
thread adds those up in the order of the documents, so no sum depends on where the blocks were cut.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from statnlp._core import cluster as kernels
from statnlp._runtime.columns import Column
from statnlp._runtime.threads import Team, ranges, tuning
from statnlp._runtime.workspace import Workspace
from statnlp.cluster._base import as_float_csr, new_table, row_sums
from statnlp.cluster._em import infer
from statnlp.cluster._folds import FOLDS, damped, float32_alpha, length_caps, padded_logs
from statnlp.cluster._kmeans import Lloyd
from statnlp.cluster._spilled import RowBlock, SharedTable, SpilledRows

_KEPT_POSTERIORS = 8  # of each document; all of them would take more room than its words
_SMALLEST_ALPHA = 1e-30  # whose logarithm float32 can take


class View(NamedTuple):
    """How a pass sees the counts."""

    is_damped: bool = False
    columns: SharedTable | None = None  # the only ones that it uses

    def of(self, rows: Any) -> Any:
        rows = rows if self.columns is None else rows[:, self.columns.load()]
        return damped(rows) if self.is_damped else rows


class _Model(NamedTuple):
    log_counts: SharedTable
    log_totals: np.ndarray
    log_priors: np.ndarray


class Passes:
    """EM over the documents of some folds. It keeps each one's largest posteriors from pass to pass."""

    def __init__(self, folds: list[SpilledRows], groups: int, workspace: Workspace) -> None:
        self._folds, self._groups, self._workspace = folds, groups, workspace
        self._kept = min(groups, _KEPT_POSTERIORS)
        self._posteriors: list[tuple[Column, Column]] = [(np.empty(0), np.empty(0))] * len(folds)

    def by_folds(
        self,
        sums: np.ndarray,
        sample: tuple[Any, np.ndarray],
        priors: np.ndarray,
        alpha: float,
        view: View,
        caps: tuple[float, float],
        passes: int,
    ) -> Iterator[float]:
        """Yield the held-out log-likelihood of each pass. The first scores by the sample's counts.

        `sums` holds any known counts. `sample` is some rows, as `view` has them, and their posteriors.
        """
        logs, alpha = new_table(len(sums), sums.shape[1], np.float32), float32_alpha(alpha)
        rows, largest = as_float_csr(sample[0]), _largest(sample[1], self._kept)
        kernels.add_rows(rows, *largest, 1, sums)
        model = self._model(sums, alpha, priors, logs)
        kernels.add_rows(rows, *largest, -1, sums)
        del rows, largest, sample
        yield sum(self._score(fold, model, caps[0], view, sums) for fold in range(FOLDS))
        for row in length_caps(*caps, passes - 1):
            likelihood = 0.0
            for fold, cap in enumerate(row):
                self._add(fold, view, -1, sums)
                likelihood += self._score(fold, self._model(sums, alpha, priors, logs), cap, view, sums)
            yield likelihood

    def plain(self, sums: np.ndarray, sizes: np.ndarray, alpha: float, hard: bool) -> Iterator[float]:
        """Yield the objective of the model of these counts and sizes, and replace them with the next."""
        logs, self._kept = new_table(len(sums), sums.shape[1], np.float32), 1 if hard else self._kept
        while True:
            model = self._model(sums, max(alpha, _SMALLEST_ALPHA), sizes / sizes.sum(), logs)
            log_betas = logs.sum(axis=0, dtype=np.float64) - len(logs) * model.log_totals.astype(np.float64)
            sums[:] = 0
            likelihood = sum(self._score(fold, model, np.inf, View(), sums) for fold in range(FOLDS))
            sizes[:] = self.sizes()
            yield likelihood + alpha * float(log_betas[: self._groups].sum())

    def count(self, sums: np.ndarray) -> None:
        """Add every word of every document under its posteriors."""
        for fold in range(FOLDS):
            self._add(fold, View(), 1, sums)

    def sizes(self) -> np.ndarray:
        """The expected documents of each group."""
        sizes = new_table(1, self._groups)
        for fold in range(FOLDS):
            for _, groups, shares in self._stored(fold):
                ones = as_float_csr(sparse.csr_matrix(np.ones((len(groups), 1))))
                kernels.add_rows(ones, groups, shares, 1, sizes)
        return sizes[0, : self._groups]

    def _model(self, sums: np.ndarray, alpha: float, priors: np.ndarray, logs: np.ndarray) -> _Model:
        kernels.smoothed_logs(sums, min(alpha, float32_alpha(alpha)), logs)
        totals = np.maximum(sums.sum(axis=0), 0) + min(alpha, float32_alpha(alpha)) * len(sums)
        log_totals = np.log(totals).astype(np.float32)
        return _Model(SharedTable.of(logs, self._workspace), log_totals, padded_logs(priors))

    def _score(self, fold: int, model: _Model, length_cap: float, view: View, sums: np.ndarray) -> float:
        """Find a fold's posteriors, and add its counts to the sums. Return its log-likelihood."""
        workspace, blocks, likelihood = self._workspace, self._folds[fold].blocks, 0.0
        stored = workspace.builder(np.int32, 0), workspace.builder(np.float32, 0)
        jobs = ((block, view, model, length_cap, self._kept) for block in blocks())
        results = workspace.map(_expect, jobs, fetch=True)
        for (groups, shares, likelihoods), block in zip(results, blocks(), strict=True):
            kernels.add_rows(as_float_csr(view.of(block.load())), groups, shares, 1, sums)
            stored[0].append(groups.reshape(-1))
            stored[1].append(shares.reshape(-1))
            likelihood = running_sum(likelihood, likelihoods)
        self._posteriors[fold] = stored[0].finish(), stored[1].finish()
        return likelihood

    def _add(self, fold: int, view: View, sign: int, sums: np.ndarray) -> None:
        for block, groups, shares in self._stored(fold):
            kernels.add_rows(as_float_csr(view.of(block.load())), groups, shares, sign, sums)

    def _stored(self, fold: int) -> Iterator[tuple[RowBlock, np.ndarray, np.ndarray]]:
        for block in self._folds[fold].blocks():
            span = slice(block.span.start * self._kept, block.span.stop * self._kept)
            groups, shares = (
                np.asarray(each[span]).reshape(-1, self._kept) for each in self._posteriors[fold]
            )
            yield block, groups, shares


def running_sum(total: float, values: np.ndarray) -> float:
    """One value after another, unlike `sum`."""
    return float(np.cumsum(np.append(total, values))[-1])


def _in_steps(rows: Any, table: np.ndarray, step: Callable[[Any], tuple[np.ndarray, ...]]) -> tuple[Any, ...]:
    """`step` of a few rows at a time, so that their scores stay in cache."""
    spans = ranges(rows.shape[0], max(1, tuning().posterior_bytes // 4 // (table.shape[1] * table.itemsize)))
    return tuple(map(np.concatenate, zip(*(step(rows[start:stop]) for start, stop in spans), strict=True)))


def _expect(block: RowBlock, view: View, model: _Model, length_cap: float, kept: int) -> tuple[Any, ...]:
    """Each document's likeliest groups, their posteriors, and its log-likelihood."""
    table = model.log_counts.load()

    def step(rows: Any) -> tuple[np.ndarray, ...]:
        lengths, likelihoods = row_sums(rows, rows.data).astype(np.float32), np.empty(rows.shape[0])
        posteriors = np.empty((rows.shape[0], table.shape[1]), np.float32)
        inputs = as_float_csr(rows), lengths, table, model.log_totals, model.log_priors, length_cap
        kernels.score_fold(np.zeros(1, np.int64), *inputs, posteriors, likelihoods)
        groups, shares = _largest(posteriors, kept)
        shares[lengths == 0] = 0  # Its likeliest groups are no more than the first.
        return groups, shares, likelihoods

    return _in_steps(view.of(block.load()), table, step)


def _largest(posteriors: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray]:
    groups, shares = (np.empty((len(posteriors), kept), dtype) for dtype in (np.int32, np.float32))
    kernels.largest_posteriors(np.ascontiguousarray(posteriors, np.float32), groups, shares)
    return groups, shares


def likeliest(block: RowBlock, log_betas: SharedTable, log_priors: np.ndarray) -> tuple[Any, ...]:
    """A task: each document's likeliest cluster and its log-likelihood, as `predict` finds them."""
    table = log_betas.load()

    def step(rows: Any) -> tuple[np.ndarray, ...]:
        posteriors, likelihoods = infer(rows, table, log_priors, 1)
        return posteriors.argmax(axis=1), likelihoods

    return _in_steps(block.load(), table, step)


def nearest(block: RowBlock, centres: SharedTable, squares: np.ndarray, spherical: bool) -> tuple[Any, ...]:
    """A task: each row's nearest centre and its cost. The centres are columns, of these squared lengths."""
    with Team(1) as team:
        lloyd = Lloyd(block.load(), spherical, team, reused=False)
        lloyd.assign_to(centres.load(), squares)
    return lloyd.labels, lloyd.costs
