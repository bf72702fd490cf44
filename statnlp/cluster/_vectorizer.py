"""`Vectorizer`."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from statnlp._core.words import Words
from statnlp._text.documents import as_texts
from statnlp._text.tokenizer import Tokenizer
from statnlp.cluster._bags import Bags, Features, count_known, spellings, word_index
from statnlp.cluster._base import check_flags, row_sums
from statnlp.errors import InputError, OptionError, _warn, whole_number

# What the words tokenizer leaves of English contractions.
_FRAGMENTS = "s t d m ll ve aren couldn didn doesn don hadn hasn haven isn shouldn wasn weren wouldn"
_SMALL_COLLECTION = 100  # documents
_LONGEST_NGRAM = 32
_CACHES = ("_index", "_spellings", "_vocabulary")


class Vectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns documents into a sparse matrix of word counts. They are strings, or a path to read them from.

    Parameters
    ----------
    tokenizer : "words" drops punctuation, but not emoji or short words, and makes characters and their pairs
        of scripts without spaces, such as Chinese. The others are "whitespace" and "chars".
    lowercase : Put the text in lower case.
    fold : Drop direction marks and soft hyphens, straighten quotes, and with `lowercase` make İ a plain i.
    ngram_range : The fewest and the most tokens of a feature, once the stop words are out: (1, 3)
        adds pairs and triples. Tokens are joined by a space, but characters by nothing.
    stop_words : Words to drop: "english", a collection of words, or None. "auto" is "english".
    min_df, max_df : Keep words found in at least and at most so many documents: a whole number, or as a
        float a fraction. "auto" sets no limit below 100 documents; from there, `min_df` is 2, rising to 5 at
        10,000 documents, and `max_df` is 0.5. They all give way if too few words would be left.
    tfidf : Give (1 + log count) times the inverse document frequency, in rows of length 1, as k-means likes.
    threads : By default, the CPUs that the process may use.

    Attributes
    ----------
    words_ : The word or n-gram of each column, sorted.
    vocabulary_ : The column of each word.
    idf_ : 1 + log((1 + documents) / (1 + documents with the word)), for each column.
    """

    _index: Any
    _spellings: list[str] | None
    _vocabulary: dict[str, int] | None

    def __init__(
        self,
        *,
        tokenizer: str | os.PathLike[str] = "words",
        lowercase: bool = True,
        fold: bool = True,
        ngram_range: tuple[int, int] = (1, 1),
        stop_words: str | Iterable[str] | None = "auto",
        min_df: str | float = "auto",
        max_df: str | float = "auto",
        tfidf: bool = False,
        threads: int | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self.lowercase = lowercase
        self.fold = fold
        self.ngram_range = ngram_range
        self.stop_words = stop_words
        self.min_df = min_df
        self.max_df = max_df
        self.tfidf = tfidf
        self.threads = threads

    def fit(self, documents: Any, y: Any = None) -> "Vectorizer":
        self.fit_transform(documents)
        return self

    def fit_transform(self, documents: Any, y: Any = None) -> Any:
        features, texts = self._all_features(), as_texts(documents)
        texts = list(texts) if features.longest > 1 else texts  # They may be needed again.
        counts = self._fit(texts, partial(Bags, threads=self.threads), features)
        return tf_idf(counts, self.idf_) if self.tfidf else counts

    def _all_features(self) -> Features:
        """The features before the vocabulary is chosen. Refuses any bad option."""
        check_flags(lowercase=self.lowercase, fold=self.fold, tfidf=self.tfidf)
        tokenizer = Tokenizer.from_options(self.tokenizer, self.lowercase, fold=self.fold)
        self._limits(0, True)
        lengths = checked_range(self.ngram_range)
        features = Features(tokenizer, frozenset(), *lengths, splits_unspaced=tokenizer.name == "words")
        return self._with_stop_words(features)

    def _fit(self, texts: Iterable[str], bags_of: Callable[..., Any], features: Features) -> Any:
        """Choose the vocabulary, and return the counts. `bags_of` is `Bags`, or their like on disk."""
        has_ngrams, tokenizer, bags = features.longest > 1, features.tokenizer, bags_of(texts, features)
        if not bags.size or not (len(bags.words) or has_ngrams):
            raise InputError("the documents hold no words" if bags.size else "there are no documents")
        if features.stop_words and not isinstance(self.stop_words, str):
            rewritten = (
                bytes(features.split(tokenizer.rewrite(text.encode()))).decode().split() for text in texts
            )
            if all(map(features.stop_words.isdisjoint, rewritten if has_ngrams else [spellings(bags.words)])):
                _warn("none of the stop words occurs in the documents; check their encoding and language")
        kept, words = _choose(bags, features, *self._limits(bags.size, True))
        counts = bags.counts(kept)
        distinct = (
            np.bincount(counts.getnnz(axis=1), minlength=2) if sparse.issparse(counts) else counts.row_sizes
        )
        # Clusters form only where words occur together.
        if 2 * distinct[1:].sum() <= bags.filled or not distinct[2:].any():
            if _is_auto(self.stop_words):
                features = replace(features, stop_words=frozenset())
                bags = bags_of(texts, features) if has_ngrams else bags
            kept, words = _choose(bags, features, *self._limits(bags.size, False))
            counts = bags.counts(kept)
        if not words:
            raise InputError(
                "no word is left in the documents; lower `min_df`, raise `max_df`, or change the stop words, "
                "the tokenizer or the n-grams' lengths"
            )
        features = features if has_ngrams else replace(features, stop_words=frozenset())
        self._adopt(features, words, 1 + np.log((1 + bags.size) / (1 + bags.document_frequencies[kept])))
        return counts

    def transform(self, documents: Any) -> Any:
        """The documents' rows. Words outside the vocabulary are left out."""
        check_is_fitted(self)
        if self._index is None:
            self._index = word_index(self._words)
        counts = count_known(as_texts(documents), self._index, self._features, self.threads)
        return tf_idf(counts, self.idf_) if self.tfidf else counts

    @property
    def words_(self) -> list[str]:
        if self._spellings is None:  # Millions of n-grams may never be needed as strings.
            self._spellings = spellings(self._words)
        return self._spellings

    @property
    def vocabulary_(self) -> dict[str, int]:
        if self._vocabulary is None:
            self._vocabulary = {word: column for column, word in enumerate(self.words_)}
        return self._vocabulary

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.words_, object)

    def set_output(self, *, transform: str | None = None) -> "Vectorizer":
        """The output stays a sparse matrix, so that a pipeline's later steps can give data frames."""
        return self

    def _adopt(self, features: Features, words: Words, idf: np.ndarray) -> None:
        self._features, self._words, self.idf_ = features, words, idf
        self._index = self._spellings = self._vocabulary = None

    def _limits(self, documents: int, automatic: bool) -> tuple[float, float]:
        """The least and the most documents that a word may occur in."""
        least, most = automatic_limits(documents) if automatic else (1, documents)
        return _limit("min_df", self.min_df, documents, least), _limit("max_df", self.max_df, documents, most)

    def _with_stop_words(self, features: Features) -> Features:
        words = self.stop_words
        if words is None or (_is_auto(words) and features.tokenizer.name not in ("words", "whitespace")):
            return features
        if isinstance(words, str) and words in ("auto", "english"):
            return replace(features, stop_words=english_stop_words())
        listed = list(words) if isinstance(words, Iterable) and not isinstance(words, str) else [None]
        if not all(isinstance(word, str) for word in listed):
            raise OptionError(
                f"`stop_words` must be 'auto', 'english', None or a list of words, not {words!r:.60}"
            )
        return features.without(map(str, listed))

    def __getstate__(self) -> dict[str, Any]:
        return {name: None if name in _CACHES else value for name, value in super().__getstate__().items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def automatic_limits(documents: int) -> tuple[float, float]:
    """The least and the most documents that a word may occur in, if it is to help in clustering."""
    if documents < _SMALL_COLLECTION:
        return 1, documents
    return min(5, 2 + documents // 3333), documents / 2


def english_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return ENGLISH_STOP_WORDS.union(_FRAGMENTS.split())


def checked_range(value: Any) -> tuple[int, int]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise OptionError(f"`ngram_range` must be two lengths, such as (1, 3), not {value!r:.60}")
    shortest = whole_number("ngram_range", value[0], 1, _LONGEST_NGRAM)
    return shortest, whole_number("ngram_range", value[1], shortest, _LONGEST_NGRAM)


def tf_idf(counts: Any, idf: np.ndarray) -> Any:
    weights = (1 + np.log(counts.data)) * idf[counts.indices]
    weights /= np.repeat(np.sqrt(row_sums(counts, weights**2)), np.diff(counts.indptr))
    return type(counts)((weights, counts.indices, counts.indptr), shape=counts.shape)


def _choose(bags: Bags, features: Features, least: float, most: float) -> tuple[np.ndarray, Words]:
    """The ids and the spellings of the words to keep, sorted."""
    frequencies = bags.document_frequencies
    ids = np.flatnonzero((frequencies >= least) & (frequencies <= most)).astype(np.uint32)
    bags.words.sort(ids)
    ids = ids if features.longest > 1 else ids[features.counted(bags.words.take(ids))]
    return ids, bags.words.take(ids)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _limit(name: str, value: Any, documents: int, automatic: float) -> float:
    if _is_auto(value):
        return automatic
    if isinstance(value, Integral):
        return whole_number(name, value, 0)
    if isinstance(value, Real) and 0 <= float(value) <= 1:
        return float(value) * documents
    raise OptionError(
        f"`{name}` must be 'auto', a number of documents or a fraction from 0.0 to 1.0, not {value!r}"
    )
