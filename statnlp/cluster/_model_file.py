"""The file of a document model."""

import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from statnlp._core.words import Words
from statnlp._runtime.container import Container, refuse_foreign_name, write_container
from statnlp._runtime.input import PathLike
from statnlp._runtime.threads import ranges
from statnlp._text.tokenizer import Tokenizer
from statnlp.cluster._bags import Features, as_words, spellings
from statnlp.cluster._base import new_table
from statnlp.cluster._kmeans import KMeans
from statnlp.cluster._mixture import MultinomialMixture
from statnlp.cluster._naive_bayes import NaiveBayes
from statnlp.cluster._vectorizer import Vectorizer, checked_range
from statnlp.errors import FormatError, OptionError

KIND = "document model"

_RUN_OPTIONS = ("threads", "progress")  # They change no result, so they stay out of the file's bytes.
_METHODS: dict[str, Any] = {"em": MultinomialMixture, "kmeans": KMeans, "naive-bayes": NaiveBayes}
_READ_ROWS = 8  # They become a table's columns, of which a cache line holds this many.


class _Flat:
    """A matrix as one column, row after row, copied only a slice at a time."""

    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix, self.dtype, self.nbytes = matrix, matrix.dtype, matrix.nbytes

    def __len__(self) -> int:
        return self._matrix.size

    def __getitem__(self, span: slice) -> np.ndarray:
        return self._matrix.flat[span]


def _fitted_names(method: str) -> tuple[str, str]:
    """The attributes with a number per group, and with a row per group."""
    return (
        ("cluster_sizes_", "cluster_centers_")
        if method == "kmeans"
        else ("priors_", "log_word_probabilities_")
    )


def check_name(path: PathLike) -> None:
    """Refuse a name that promises another format."""
    refuse_foreign_name(path, "a document model", "end its name in .sdm")


def write(output: Any, estimator: Any, vectorizer: Vectorizer) -> None:
    method = next((name for name, kind in _METHODS.items() if isinstance(estimator, kind)), None)
    if method is None or not isinstance(vectorizer, Vectorizer):
        raise OptionError("only statnlp's own estimators and Vectorizer can be saved")
    check_is_fitted(vectorizer)
    check_is_fitted(estimator)
    weights, rows = (getattr(estimator, name) for name in _fitted_names(method))
    if rows.shape[1] != len(vectorizer.idf_):
        raise OptionError(
            f"the estimator has {rows.shape[1]:,} columns for {len(vectorizer.idf_):,} words; "
            "fit it on the rows of this vectorizer"
        )
    features = vectorizer._features
    settings: dict[str, Any] = {
        "method": method,
        "estimator": _options(estimator),
        "vectorizer": _options(vectorizer),
        "tokenizer": features.tokenizer.settings,
        "splits_unspaced": features.splits_unspaced,
        "classes": [_plain(label) for label in getattr(estimator, "classes_", [])],
    }
    arrays: dict[str, Any] = {
        "words": vectorizer._words.text[:-1],
        "idf": vectorizer.idf_,
        "weights": weights.astype(np.float64),
        "rows": _Flat(rows),
    }
    if features.longest > 1:
        settings["vectorizer"]["ngram_range"] = [features.shortest, features.longest]
        arrays["stop_words"] = as_words(sorted(features.stop_words)).text
    write_container(output, KIND, settings, arrays | features.tokenizer.sections)


def read(container: Container, threads: int | None) -> tuple[Any, Vectorizer]:
    container.expect(KIND)
    try:
        return _read(container, threads)
    except FormatError:
        raise
    except (KeyError, TypeError, ValueError):
        raise FormatError(
            f"{container.name} has settings that this statnlp does not know; upgrade statnlp"
        ) from None


def _read(container: Container, threads: int | None) -> tuple[Any, Vectorizer]:
    settings = container.settings
    words = Words(container.array("words", np.uint8).tobytes() + b"\n")
    str(words.text.data, "utf-8")  # Refuses any other bytes.
    tokenizer = Tokenizer.stored(container, settings["tokenizer"])
    vectorizer = Vectorizer(**settings["vectorizer"], fold=tokenizer.fold, threads=threads)
    idf = container.array("idf", np.float64, length=len(words)).copy()
    vectorizer.ngram_range = lengths = checked_range(vectorizer.ngram_range)
    stop_words = frozenset(
        spellings(Words(container.array("stop_words", np.uint8))) if lengths[1] > 1 else ()
    )
    features = Features(tokenizer, stop_words, *lengths, bool(settings.get("splits_unspaced")))
    vectorizer._adopt(features, words, idf)

    estimator = _METHODS[settings["method"]](**settings["estimator"], threads=threads)
    weights = container.array("weights", np.float64).copy()
    rows = container.column("rows", np.float64, length=len(weights) * len(words))
    table = new_table(len(words), len(weights))
    is_sound = (weights >= 0).all() and 0 < weights.sum() < np.inf
    for first, last in ranges(len(weights), _READ_ROWS):
        block = np.asarray(rows[first * len(words) : last * len(words)]).reshape(-1, len(words))
        is_sound &= np.isfinite(block).all()
        table[:, first:last] = block.T
    if not is_sound:
        raise container.damaged("its numbers are not those of a model")
    if settings["method"] == "kmeans":
        estimator.cluster_sizes_ = weights.astype(np.int64)
        estimator.cluster_centers_ = table[:, : len(weights)].T.copy()
    else:
        estimator.priors_ = weights
        estimator._adopt(table, len(weights))
    if settings["method"] == "naive-bayes":
        estimator.classes_ = np.array(settings["classes"]).reshape(len(weights))
    estimator.n_features_in_ = len(words)
    return estimator, vectorizer


def _options(estimator: Any) -> dict[str, Any]:
    """The parameters that JSON can hold. Others, such as a starting array, matter only to the fit."""
    options = {
        name: _plain(value) for name, value in estimator.get_params().items() if name not in _RUN_OPTIONS
    }
    for name in ("fold", "ngram_range"):  # These are stored as they were fitted.
        options.pop(name, None)
    if isinstance(options.get("stop_words"), list | tuple | set | frozenset):
        options["stop_words"] = sorted(options["stop_words"])
    if options.get("class_prior") is not None:
        options["class_prior"] = np.asarray(options["class_prior"], float).tolist()
    return {name: value for name, value in options.items() if _is_json(value)}


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _is_json(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(item, str | float) and _is_json(item) for item in value)
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)
