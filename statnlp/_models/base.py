"""What every kind of model offers (`Scorer`), and what every file format does (`Format`)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from io import BufferedReader
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from statnlp._core.mixing import exp10
from statnlp._core.trie import ModelView, unigram_logprobs
from statnlp._core.words import WordIndex, Words
from statnlp._runtime.columns import Column
from statnlp._runtime.container import Container, SectionData
from statnlp._runtime.input import PathLike
from statnlp._runtime.lazy import lazy
from statnlp._runtime.output import Output
from statnlp._runtime.workspace import Workspace
from statnlp._text.tokenizer import Tokenizer, TokenizerOptions
from statnlp._text.vocabulary import BOS, EOS, UNK, WordTable
from statnlp._trie.trie import ModelLevel, Trie
from statnlp.errors import FormatError, OptionError

ZERO = -99  # the log probability that stands for zero, as in ARPA files
START_BYTES = 128  # of a file, which tell its format

# Keys of `ModelData.training`. They are all that scores depend on, so every format keeps them.
UNK_PENALTY = "unk_penalty"  # the user's choice of `ModelData.unk_penalty`
UNK_SHARE = "unk_share"  # the one that the counts gave, where the unigrams do not tell it
FILLER = "filler"  # whether the lower orders are filler, where the estimator's name is not kept

# These estimate only the longest history, and fill the lower orders with a uniform distribution.
_STORE_FILLER = ("mle", "laplace", "lidstone", "good-turing", "held-out", "deleted")
_LEAST_PROBABILITY = 1e-98  # above the stand-in for zero, however that was rounded


class Scorer(ABC):
    """Probabilities of token ids. It never changes, and any number of threads may use it at once."""

    kind: ClassVar[str]  # its name in files and in `info`
    limitation: ClassVar[str]  # why it is not one back-off model, and what to do instead
    components: "tuple[ModelData, ...]" = ()  # the models that it is made of
    matches_words: ClassVar[bool] = True  # Otherwise a mixture does not report the orders that it matches.

    @property
    @abstractmethod
    def vocabulary(self) -> WordTable: ...

    @property
    @abstractmethod
    def ngram_counts(self) -> tuple[int, ...]: ...

    @abstractmethod
    def score(
        self, tokens: np.ndarray, document_starts: np.ndarray | None = None, overlap: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each token's log10 probability after those before it, and the order that matched.

        <s> starts a sentence, and what it gets means nothing. `document_starts` has the position of each
        document's first token; without it the tokens are one document. With `overlap`, they are lines of a
        plain file instead, and that has the tokens before them, back to the `context_length`.
        """

    @abstractmethod
    def distribution(self, context: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` with the probability of every word after the tokens of `context`."""

    def unigrams(self) -> np.ndarray:
        """Every word's probability without a context. It takes no longer for more n-grams."""
        probabilities = np.empty(len(self.vocabulary))
        self.distribution(np.empty(0, np.uint32), probabilities)
        return probabilities

    @property
    def order(self) -> int:
        return len(self.ngram_counts)

    @property
    def has_words(self) -> bool:
        """False for a file that holds only its words' hashes. Its `vocabulary` then refuses."""
        return True

    @property
    def reads_documents(self) -> bool:
        """Whether the context is the whole document so far, and not the last `order - 1` tokens."""
        return False

    @property
    def context_length(self) -> int:
        """How many tokens it looks back across the lines of a plain file. At 0, each line stands alone."""
        return 0

    @property
    def index(self) -> WordIndex:
        """What turns text into the ids that `score` takes."""
        return self.vocabulary.index

    @property
    def backoff_models(self) -> "list[BackoffScorer]":
        """Those within it, at any depth, or itself if it is one."""
        return [model for component in self.components for model in component.scorer.backoff_models]

    def facts(self) -> dict[str, Any]:
        """What `info` shows of this kind alone."""
        return {}

    def check(self) -> None:
        """Refuse a file whose structure is unsound, whatever its checksums. Scoring is safe without this."""
        for component in self.components:
            component.scorer.check()

    def distribution_of_line(self, context: str, out: np.ndarray) -> bool:
        """A fast path: `distribution` after one plain line. False if it must go through the tokenizer."""
        return False

    def sampler(self) -> "Sampler":
        """Something for one thread to draw sentences with."""
        return DistributionSampler(self.vocabulary, self.distribution)

    def detached(self, workspace: Workspace) -> "Scorer":
        """The same scorer, needing the workspace's temporary folder no longer."""
        return self

    def as_backoff(self, action: str) -> "BackoffScorer":
        """Itself, if it is one back-off model. `action`, such as "pruned", is what needs that."""
        raise self.refusal(action)

    @classmethod
    def refusal(cls, action: str) -> OptionError:
        return OptionError(f"this {cls.kind} cannot be {action}: {cls.limitation}")


class BackoffScorer(Scorer):
    """One back-off model in any layout. Its `view` gives it the fast paths for a sentence and for a word."""

    kind = "n-gram model"
    is_quantised = False
    lacks_unk = False  # KenLM keeps unknown words in its state if the model's file had no <unk>.

    @property
    @abstractmethod
    def view(self) -> ModelView: ...

    @abstractmethod
    def to_trie(self, workspace: Workspace) -> Trie[ModelLevel]:
        """Its n-grams, checked for damage, for work that walks them all."""

    @property
    def lists_ngrams(self) -> bool:
        """False where `to_trie` would refuse a sound file."""
        return True

    @property
    def backoff_models(self) -> "list[BackoffScorer]":
        return [self]

    def unigrams(self) -> np.ndarray:
        logprobs = self._unigram_logprobs()
        logprobs[BOS] = ZERO
        return exp10(np.where(logprobs > ZERO, np.minimum(logprobs, 38), np.float32(-np.inf)))

    def _unigram_logprobs(self) -> np.ndarray:
        return unigram_logprobs(self.view)

    def trie_of_words(self, listed: Words, workspace: Workspace) -> Trie[ModelLevel]:
        """As `to_trie`, but it may leave out the words that are not `listed`, and their n-grams."""
        return self.to_trie(workspace)

    def score(
        self, tokens: np.ndarray, document_starts: np.ndarray | None = None, overlap: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.view.score(tokens)

    def as_backoff(self, action: str) -> "BackoffScorer":
        return self


class DocumentTokens(NamedTuple):
    """The arguments of `Scorer.score`."""

    tokens: np.ndarray
    starts: np.ndarray | None = None
    overlap: np.ndarray | None = None

    def translated(self, new_ids: np.ndarray) -> "DocumentTokens":
        overlap = None if self.overlap is None else new_ids.take(self.overlap)
        return DocumentTokens(new_ids.take(self.tokens), self.starts, overlap)


class ModelFile(NamedTuple):
    """Where a model was read. With a `path`, it is the handle by which a worker maps exactly that model."""

    format: str
    path: str | None = None  # absolute
    fingerprint: int = 0  # differs if the content does
    sources: tuple[str, ...] = ()  # the absolute paths of all that was read, mapped or not


@dataclass(frozen=True)
class ModelData:
    """All that a model is. `Model` is its public face."""

    scorer: Scorer
    tokenizer: Tokenizer
    training: dict[str, Any]  # how it was made: "smoothing", "parameters", "normalised", "prune"
    file: ModelFile | None = None

    @lazy
    def filler_order(self) -> int:
        """The highest order of a model in it whose lower orders are uniform filler, or else 0."""
        if self.scorer.components:
            return max(component.filler_order for component in self.scorer.components)
        if self.scorer.order == 1:
            return 0
        if (smoothing := self.training.get("smoothing", "mixture")) != "mixture":
            is_filler = smoothing in _STORE_FILLER
        else:
            is_filler = self.training[FILLER] is True if FILLER in self.training else self.looks_like_filler
        return self.scorer.order if is_filler else 0

    @property
    def looks_like_filler(self) -> bool:
        """The guess for a file that does not say: its unigrams are all equal, that of <unk> included."""
        return self._of_unigrams[0]

    @lazy
    def unk_penalty(self) -> float:
        """log10 of one unknown word's share of <unk>, which stands for them all."""
        for key in (UNK_PENALTY, UNK_SHARE):
            if _is_finite(stored := self.training.get(key)):
                return min(float(stored), 0.0)  # type: ignore[arg-type]
        if not self.filler_order:
            return self._of_unigrams[1]
        if self.scorer.components:
            return min(component.unk_penalty for component in self.scorer.components)
        # With no counts to go by, a word is as common as the number of different words that it follows.
        pairs = np.full((self.scorer.ngram_counts[0], 2), UNK, np.uint32)
        pairs[:, 0] = np.arange(len(pairs))
        followed = int(np.count_nonzero(self.scorer.score(pairs.ravel())[1][1::2] > 1))
        return math.log10(1 / max(1, followed))

    def with_unk_penalty(self, penalty: float) -> "ModelData":
        if not _is_finite(penalty):
            raise OptionError(
                f"the penalty for unknown words must be a number such as -4, not {penalty!r:.60}"
            )
        return replace(self, training=self.training | {UNK_PENALTY: 0.0 - abs(float(penalty))})

    @lazy
    def _of_unigrams(self) -> tuple[bool, float]:
        """Whether they are uniform, and their `rarest_share`. One pass over the words serves both."""
        unigrams = self.scorer.unigrams()
        possible = unigrams[unigrams > 0]
        is_uniform = unigrams[UNK] > 0 and len(possible) > 1 and np.allclose(possible * len(possible), 1)
        return bool(is_uniform), rarest_share(unigrams)


def rarest_share(frequencies: np.ndarray) -> float:
    """log10 of the rarest word's count or probability over that of <unk>, where that is negative."""
    words, unknown = frequencies[EOS + 1 :], float(frequencies[UNK])
    rarest = float(np.min(words, where=words > _LEAST_PROBABILITY, initial=frequencies[UNK]))
    return math.log10(rarest / unknown) if rarest < unknown else 0.0


def _is_finite(number: Any) -> bool:
    is_number = isinstance(number, Real) and not isinstance(number, bool)
    return is_number and abs(number) < 1e30


class ArpaDialect(NamedTuple):
    """Rules for reading an ARPA file. The defaults are statnlp's, and `compat` has other toolkits'."""

    # The spellings of the unknown word to try after <unk>. With none, no other marker is respelled either.
    other_unks: tuple[bytes, ...] | None = None  # None stands for the tokenizer's and the usual ones.
    merges_unks: bool = False  # <unk> and <UNK> are one word, and the later entry wins.
    takes_copied_eos: bool = False  # The first </s> wins, even if it is a mere copy of <s>.
    missing_unk: float | None = None  # its log probability. None stands for -100, with a warning.
    missing_markers_are_unk: bool = False
    any_bytes: bool = False  # Words need not be UTF-8.
    clips_logprobs: bool = False  # A log probability above 0 is read as 0, however large it is.
    allows_short_sections: bool = False  # in a file that ends properly


class LoadOptions(NamedTuple):
    """The arguments of `load`."""

    tokenizer: TokenizerOptions = TokenizerOptions()
    encoding: str = "utf-8"
    threads: int | None = None
    progress: bool = False
    verify: bool = True
    tokens_as_given: bool = False  # An ARPA file's comment and a KenLM file's side file are passed over.
    dialect: ArpaDialect = ArpaDialect()
    # An open workspace to read into, in place of `threads` and `progress`. Its budget bounds the reading, so
    # the model's columns may lie in its temporary folder: use `Scorer.detached` to keep the model longer.
    workspace: Workspace | None = None


class SaveOptions(NamedTuple):
    """The arguments of `Model.save` that choose a file's form. Each is None where it was not given."""

    format: str | None = None
    bits: int | None = None
    write_unk: str | None = None


class Format(ABC):
    name: ClassVar[str]  # as `format` takes it
    title: ClassVar[str]  # as in "saved as ARPA"
    family: ClassVar[str]  # The same programs read all the formats of one.
    is_mapped: ClassVar[bool] = True  # so that opening takes no time, and workers can share the file
    holds_any_model: ClassVar[bool] = False  # and not only back-off models
    has_side_file: ClassVar[bool] = False  # for its `Metadata`, which the file itself cannot hold
    options: ClassVar[tuple[str, ...]] = ()  # the fields of `SaveOptions` that apply

    def check(self, saving: SaveOptions) -> None:  # noqa: B027
        """Refuse bad values of its `options`, before the work."""

    def expect(self, sizes: tuple[int, ...], workspace: Workspace) -> None:  # noqa: B027
        """Refuse a model with this many n-grams of each order, before it is estimated."""

    def prepared(self, model: ModelData, saving: SaveOptions, workspace: Workspace) -> ModelData:
        """The model to `write` and to hand back, where an option changes its probabilities."""
        return model

    @abstractmethod
    def sniff(self, start: bytes) -> bool:
        """Whether `read` is the one for a file whose first START_BYTES, or fewer, are these."""

    @abstractmethod
    def read(self, stream: BufferedReader, path: PathLike, loading: LoadOptions) -> ModelData:
        """The model in `stream`, which is `open_input(path)` with nothing consumed."""

    @abstractmethod
    def write(self, output: Output, model: ModelData, saving: SaveOptions, workspace: Workspace) -> None: ...


Contents = tuple[dict[str, Any], dict[str, SectionData]]  # settings that JSON can hold, and sections by name


class Stored:
    """Its settings, and the sections whose names start with `prefix`."""

    def __init__(self, container: Container, settings: Any, prefix: str = "") -> None:
        self.container, self.prefix = container, prefix
        self.settings: dict[str, Any] = settings if isinstance(settings, dict) else {}

    def array(self, name: str, *dtypes: Any, length: int | None = None) -> np.ndarray:
        return self.container.array(self.prefix + name, *dtypes, length=length)

    def column(self, name: str, *dtypes: Any, length: int | None = None) -> Column:
        return self.container.column(self.prefix + name, *dtypes, length=length)

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.stored(self.container, self.settings.get("text"), self.prefix)

    def training(self) -> dict[str, Any]:
        if not isinstance(training := self.settings.get("training"), dict):
            raise self.malformed()
        return training

    def malformed(self) -> FormatError:
        return self.container.damaged("its header is malformed")


class Sampler(Protocol):
    def configure(self, temperature: float, allow_unk: bool, top_k: int, top_p: float) -> None: ...

    def sentences(
        self,
        start: np.ndarray,
        prompt: bytes,
        key: int,
        first: int,
        stop: int,
        max_words: int,
        enough_bytes: int,
    ) -> tuple[bytes, int]:
        """The sentences numbered from `first`, up to `stop` or until there are enough bytes; one a line.

        Each is `prompt`, then words drawn after the ids `start`. Also returns the next sentence's number.
        """


class DistributionSampler:
    """Each draw costs a pass over the vocabulary."""

    def __init__(self, vocabulary: WordTable, distribution: Callable[[np.ndarray, np.ndarray], None]) -> None:
        self._words, self._distribution = vocabulary.words, distribution
        self._row = np.empty(len(vocabulary))

    def configure(self, temperature: float, allow_unk: bool, top_k: int, top_p: float) -> None:
        self._temperature, self._allows_unk, self._top_k, self._top_p = temperature, allow_unk, top_k, top_p

    def sentences(
        self,
        start: np.ndarray,
        prompt: bytes,
        key: int,
        first: int,
        stop: int,
        max_words: int,
        enough_bytes: int,
    ) -> tuple[bytes, int]:
        """One sentence at a time is enough here."""
        random, tokens = np.random.default_rng([key, first]), start
        while len(tokens) - len(start) < max_words and (word := self._draw(tokens, random)) != EOS:
            tokens = np.append(tokens, np.uint32(word))
        words = [self._words.word(word) for word in tokens[len(start) :].tolist()]
        return b" ".join([prompt, *words] if prompt else words) + b"\n", first + 1

    def _draw(self, context: np.ndarray, random: "np.random.Generator") -> int:
        """The next word, or </s> if none is possible."""
        weights = self._row
        self._distribution(context, weights)
        weights[UNK] *= self._allows_unk
        if not (peak := weights.max()) > 0:
            return EOS
        words = None
        if self._top_k < len(weights) or self._top_p < 1:
            least = np.partition(weights, -self._top_k)[-self._top_k] if self._top_k < len(weights) else 0
            words = np.flatnonzero(weights >= least)
            words = words[np.argsort(-weights[words], kind="stable")[: self._top_k]]
            weights = weights[words]
        if self._temperature != 1:
            weights = (weights / peak) ** (1 / self._temperature)
        totals = weights.cumsum()
        last = int(totals.searchsorted(self._top_p * totals[-1]))
        at = min(int(totals.searchsorted(random.random() * totals[last], "right")), last)
        return at if words is None else int(words[at])
