"""What the estimators share: checked matrices in the kernels' layout, threads, and the end of a fit."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, validate_data

from statnlp._core.cluster import ChunkedCsr, FloatCsr, column_counts, move_rows, pack, transpose
from statnlp._core.cluster import product as product_into
from statnlp._runtime.threads import Team
from statnlp.cluster._bags import EMOJI
from statnlp.errors import InputError, OptionError, _warn, true_or_false, whole_number

_LARGEST_VALUE = 1e100  # Sums of squares stay finite.
LEAST_ALPHA = 1e-100  # Logarithms stay finite.
_MOST_COLUMNS = 2**31 - 1


def as_matrix(estimator: Any, X: Any, *, fitting: bool, counts: bool = True) -> Any:
    """X as a CSR matrix of float64. It may share memory with X, so never write to it."""
    if not fitting:
        check_is_fitted(estimator)
    if isinstance(X, str) or (isinstance(X, list) and X and isinstance(X[0], str)):
        raise InputError(f"{type(estimator).__name__} takes a matrix, not text; use a Vectorizer first")
    X = validate_data(estimator, X, reset=fitting, accept_sparse="csr", ensure_all_finite=False)
    X = X if sparse.issparse(X) else sparse.csr_matrix(X.astype(np.float64, copy=False))
    if max(X.shape) > _MOST_COLUMNS:
        raise InputError(f"X has the shape {X.shape}; the limit is {_MOST_COLUMNS:,} rows and columns")
    matrix = sparse.csr_matrix((X.data.astype(np.float64, copy=False), X.indices, X.indptr), shape=X.shape)
    try:
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"X is not a sound sparse matrix: {error}") from None
    least, values = 0 if counts else -_LARGEST_VALUE, matrix.data
    if len(values) and not (values.min() >= least and values.max() <= _LARGEST_VALUE):
        at = np.argmin((values >= least) & (values <= _LARGEST_VALUE))
        place = f"row {matrix.indptr.searchsorted(at, 'right') - 1}, column {matrix.indices[at]}"
        if counts and -np.inf < values[at] < 0:
            raise InputError(f"Negative values in data: X holds {values[at]:g} at {place}; give word counts")
        value = "NaN" if np.isnan(values[at]) else f"{values[at]:g}"
        raise InputError(f"X holds {value} at {place}; give finite numbers of at most {_LARGEST_VALUE:g}")
    return matrix


def check_flags(**values: Any) -> None:
    for name, value in values.items():
        true_or_false(name, value)


def check_alpha(alpha: Any, *, allows_zero: bool = False) -> None:
    if isinstance(alpha, str) and alpha == "auto":
        return
    if (
        not isinstance(alpha, Real)
        or not (0 if allows_zero else LEAST_ALPHA) <= float(alpha) <= _LARGEST_VALUE
    ):
        least = "of at least 0" if allows_zero else "above 0"
        raise OptionError(f"`alpha` must be 'auto' or a number {least}, such as 0.1 or 1, not {alpha!r}")


def check_enough(documents: int, clusters: int) -> None:
    if clusters > documents:
        count = f"{documents:,}" if documents > 1 else "1 sample"  # as scikit-learn's checks expect
        raise InputError(f"there are more clusters ({clusters:,}) than documents ({count}); ask for fewer")


_LANES = 4
_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20
_CHUNK_COST = 1 << 14  # in non-zeros
_ROW_COST = 16
_MOST_PACKED = 1 << 24  # columns: the rest of an entry is its count
_PACKING_ROOM = 2  # entries for each non-zero
_PART_ENTRIES_PER_COLUMN = 16  # fewer would not pay for a thread's counters


def padded(columns: int) -> int:
    return columns + -columns % _LANES


def new_table(rows: int, columns: int, dtype: Any = np.float64) -> np.ndarray:
    """Zeros, with the columns padded to whole vectors, none of which straddles two cache lines."""
    size, item = rows * padded(columns), np.dtype(dtype).itemsize
    # Rows are read at random. NumPy asks for huge pages from 4 MiB on, and only whole, aligned ones count.
    alignment = _HUGE_PAGE if item * size > _HUGE_PAGE else _CACHE_LINE
    memory = np.zeros(size + 2 * alignment // item, dtype)
    start = -memory.ctypes.data % alignment // item
    return memory[start : start + size].reshape(rows, padded(columns))


def as_table(values: np.ndarray) -> np.ndarray:
    table = new_table(*values.shape)
    table[:, : values.shape[1]] = values
    return table


def as_chunked_csr(matrix: Any, *, reused: bool = False) -> ChunkedCsr:
    """The rows of a CSR matrix, or the columns of a CSC one. Packing pays only where they are `reused`."""
    offsets = np.ascontiguousarray(matrix.indptr, np.int64)
    columns = np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32)
    values = np.ascontiguousarray(matrix.data, np.float64)
    bounds = _chunk_bounds(offsets)
    rows = ChunkedCsr(offsets, columns, values, bounds)
    if reused:
        packed_offsets, packed = np.empty_like(offsets), np.empty(_PACKING_ROOM * len(columns), np.uint32)
        if pack(rows, packed_offsets, packed):
            return ChunkedCsr(packed_offsets, packed, None, bounds)
    return rows


def as_float_csr(matrix: Any) -> FloatCsr:
    """As `as_chunked_csr`, in float32."""
    offsets = np.ascontiguousarray(matrix.indptr, np.int64)
    entries = np.ascontiguousarray(matrix.indices, np.int32), np.ascontiguousarray(matrix.data, np.float32)
    return FloatCsr(offsets, *entries, _chunk_bounds(offsets))


def transposed(matrix: Any, rows: ChunkedCsr, start: int, stop: int, team: Team) -> ChunkedCsr:
    """`as_chunked_csr(matrix[start:stop].tocsc(), reused=True)`, made faster from all the matrix's `rows`."""
    offsets, entries, values = rows.arrays
    indices = matrix.indices[matrix.indptr[start] : matrix.indptr[stop]]
    size, columns = offsets[stop] - offsets[start], matrix.shape[1]
    if values is not None or stop - start > _MOST_PACKED or size > _PACKING_ROOM * len(indices):
        is_whole = stop - start == matrix.shape[0]
        return as_chunked_csr((matrix if is_whole else matrix[start:stop]).tocsc(), reused=True)
    # A counting sort, in which each part of the rows has counters of its own.
    part_count = min(team.size, size // (_PART_ENTRIES_PER_COLUMN * columns) + 1)
    parts = ChunkedCsr(offsets, entries, None, np.linspace(start, stop, part_count + 1, dtype=np.int64))
    counts = np.zeros((part_count, columns), np.int64)
    team.run(column_counts, parts, counts)
    column_offsets, by_column = _offsets(counts.sum(axis=0)), np.empty(size, np.uint32)
    team.run(transpose, parts, column_offsets[:-1] + counts.cumsum(axis=0) - counts, by_column)
    # The chunks fix the order of a sum, so they are cut by the entries before packing.
    bounds = _chunk_bounds(_offsets(np.bincount(indices, minlength=columns)))
    return ChunkedCsr(column_offsets, by_column, None, bounds)


def _offsets(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate(([0], sizes.cumsum()))


def _chunk_bounds(offsets: np.ndarray) -> np.ndarray:
    cost = offsets + _ROW_COST * np.arange(len(offsets))
    starts = np.searchsorted(cost, np.arange(0, cost[-1], _CHUNK_COST))
    return np.union1d(starts, [len(offsets) - 1]).astype(np.int64)


def product(matrix: Any, table: np.ndarray, threads: int | None) -> np.ndarray:
    """matrix @ table, for a CSR matrix and a padded table."""
    out = new_table(matrix.shape[0], table.shape[1])
    with Team(threads) as team:
        team.run(product_into, as_chunked_csr(matrix), table, out, False)
    return out


def sums_by_label(rows: ChunkedCsr, labels: np.ndarray, words: int, clusters: int) -> np.ndarray:
    """A table with the sum of each label's rows as a column. Rows labelled -1 are left out."""
    sums = new_table(words, clusters)
    move_rows(rows, np.full(len(labels), -1, np.int64), labels.astype(np.int64, copy=False), sums)
    return sums


def row_sums(matrix: Any, values: np.ndarray) -> np.ndarray:
    """Each row's sum of `values`, which stand in for the CSR matrix's own."""
    sums = np.zeros(matrix.shape[0])
    filled = np.flatnonzero(np.diff(matrix.indptr))
    sums[filled] = np.add.reduceat(values[: matrix.nnz], matrix.indptr[filled])
    return sums


def largest_first(labels: np.ndarray, clusters: int) -> np.ndarray:
    """The clusters by falling size, and equal ones by their first document."""
    first = np.full(clusters, len(labels))
    present, positions = np.unique(labels, return_index=True)
    first[present] = positions
    return np.lexsort((first, -np.bincount(labels, minlength=clusters)))


def warn_unless_converged(converged: bool, max_iter: int) -> None:
    if not converged:
        _warn(f"the fit has not converged after {max_iter} iterations; raise `max_iter` or `tol`")


def warn_of_empty_clusters(sizes: np.ndarray) -> None:
    if empty := np.count_nonzero(sizes == 0):
        verb = "is" if empty == 1 else "are"
        _warn(f"{empty} of the {len(sizes)} clusters {verb} empty; the documents may hold fewer groups")


_READABLE = re.compile(rf"[^\W\d_]|{EMOJI}")
_ROWS_AT_ONCE = 8  # The rows may be a table's columns, of which a cache line holds this many.


def beside_the_rest(
    rows: np.ndarray, weights: np.ndarray, convert: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each row, converted, and the weighted mean of the others: zero where they have no weight."""

    def converted() -> Iterator[np.ndarray]:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            yield from convert(np.ascontiguousarray(rows[start : start + _ROWS_AT_ONCE]))

    # A column's largest term is kept apart, as taking it from a sum would leave only rounding errors.
    largest, smaller = np.zeros((2, rows.shape[1]))
    for row, weight in zip(converted(), weights, strict=True):
        term = weight * row
        smaller += np.minimum(largest, term)
        np.maximum(largest, term, out=largest)
    for at, row in enumerate(converted()):
        other_weights = weights[:at].sum() + weights[at + 1 :].sum()
        yield row, (smaller + (largest - weights[at] * row)) / (other_weights or np.inf)


def divergence_terms(log_probabilities: np.ndarray, priors: np.ndarray) -> Iterator[np.ndarray]:
    """Each word's term p log(p / q) of a row's divergence from the other rows. A lone row gets p."""
    for p, q in beside_the_rest(log_probabilities, priors, np.exp):
        yield p * np.log(p / np.where(q > 0, q, p / math.e))


def best_words(
    scores: Iterable[np.ndarray], words: Sequence[str] | None, top: int
) -> list[list[tuple[Any, float]]]:
    """For each row, up to `top` pairs of a word, or else its column, and its positive score."""
    whole_number("top", top, 1)
    best = []
    for row in scores:
        if words is not None and len(words) != len(row):
            raise OptionError(f"`words` must name each of the {len(row):,} columns, not {len(words):,}")
        # A few tables of figures can outweigh a cluster's prose, so tokens without a letter give way.
        readable = (at for at in _ranked(row, top) if words is None or _READABLE.search(str(words[at])))
        most = min(top, len(row))
        chosen = list(islice(readable, most)) or islice(_ranked(row, most), most)
        best.append([(column if words is None else words[column], float(row[column])) for column in chosen])
    return best


def _ranked(scores: np.ndarray, top: int) -> Iterator[int]:
    """The columns with a positive score, the best first. The rest are sorted only if they are asked for."""
    columns = np.flatnonzero(scores > 0)
    values = scores[columns]
    least = np.partition(values, -4 * top)[-4 * top] if len(values) > 4 * top else 0
    for part in (values >= least, values < least):
        yield from columns[part][np.argsort(-values[part], kind="stable")].tolist()
