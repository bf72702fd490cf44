"""Checking the estimators' matrices and parameters."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, validate_data

from statnlp.errors import InputError, OptionError

_LARGEST_VALUE = 1e100  # Sums of squares stay finite.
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


def check_whole(**values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, Integral) or value < 1:
            raise OptionError(f"{name} must be a whole number of at least 1, not {value!r}")


def check_flags(**values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, bool | np.bool_):
            raise OptionError(f"{name} must be True or False, not {value!r}")


def check_tol(tol: Any) -> None:
    if not isinstance(tol, Real) or not 0 <= float(tol) < np.inf:
        raise OptionError(f"tol must be a number of at least 0, not {tol!r}")


def check_alpha(alpha: Any) -> None:
    if not isinstance(alpha, Real) or not 1 / _LARGEST_VALUE <= float(alpha) <= _LARGEST_VALUE:
        raise OptionError(f"alpha must be a number above 0, such as 0.1 or 1, not {alpha!r}")


def check_enough(documents: int, clusters: int) -> None:
    if clusters > documents:
        count = f"{documents:,}" if documents > 1 else "1 sample"  # as scikit-learn's checks expect
        raise InputError(f"there are more clusters ({clusters:,}) than documents ({count}); ask for fewer")
