"""`Model`, the public face of any scorer, and `load`. The methods are thin; the work is in `_scoring`."""

import copy
import io
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from statnlp._core.stepping import TokenScorer
from statnlp._models.base import BackoffScorer, LoadOptions, ModelData, SaveOptions
from statnlp._models.binary import read_model, write_model
from statnlp._models.files import Destination, ModelOutput, is_in_place, read_model_file, reopen
from statnlp._runtime.container import Container
from statnlp._runtime.input import PathLike
from statnlp._runtime.lazy import lazy
from statnlp._runtime.resources import Resources
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.choose import Choice, Lattice, Search
from statnlp._scoring.evaluate import Evaluation, Models, evaluate, score_batch, score_documents
from statnlp._scoring.generate import DEFAULT_MAX_WORDS, NextWords, Prediction, Sampling, SentenceGenerator
from statnlp._scoring.scorer import Sentence, TextScorer, TokenScore
from statnlp._text.corpus import Text, as_source
from statnlp._text.tokenizer import Tokenizer, TokenizerOptions
from statnlp._text.vocabulary import Vocabulary
from statnlp.errors import OptionError, _warn

_Kind = TypeVar("_Kind", bound="Model")


class Model:
    """A language model of any kind, from `statnlp.train` or `statnlp.load`. Log probabilities are base 10.

    A model never changes, and any number of threads may use it at once.
    """

    _data: ModelData

    def __init__(self) -> None:
        raise TypeError("a Model comes from statnlp.train or statnlp.load")

    @classmethod
    def _of(cls: type[_Kind], data: ModelData) -> _Kind:
        model = object.__new__(cls)
        model._data = data
        return model

    @property
    def order(self) -> int:
        return self._data.scorer.order

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        """The number of n-grams of each order, from 1 up."""
        return self._data.scorer.ngram_counts

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self._data.scorer.vocabulary)

    @property
    def settings(self) -> dict[str, Any]:
        """How the model reads text, and how it was trained, with any fitted parameters."""
        return self._data.tokenizer.settings | copy.deepcopy(self._data.training)

    @property
    def unk_penalty(self) -> float:
        """What `score` and its like add to the log probability of `<unk>` for each unknown word.

        `<unk>` stands for all unknown words, so by default one of them is as likely as the rarest known word.
        """
        return self._data.unk_penalty

    def with_unk_penalty(self: _Kind, penalty: float) -> _Kind:
        """The same model with another `unk_penalty`, whose sign is ignored. 0 scores as KenLM does."""
        return self._of(self._data.with_unk_penalty(penalty))

    def score(self, sentence: Sentence, bos: bool = True, eos: bool = True) -> float:
        """The log probability of a sentence: after `<s>` if `bos`, and followed by `</s>` if `eos`.

        A sentence is text, or a sequence of tokens or of token ids. Unknown words pay the `unk_penalty`.
        """
        if isinstance(sentence, str):
            total = self._score_quickly(sentence, bos, eos)
        else:
            total = self._tokens.score(sentence, bos, eos) if self._tokens else None
        if total is None:
            if bos and eos:
                return self._text.score_whole(sentence)
            return sum((token.logprob for token in self.score_tokens(sentence, bos, eos)), 0.0)
        return total

    def score_tokens(self, sentence: Sentence, bos: bool = True, eos: bool = True) -> list[TokenScore]:
        """For each token: the word, its log probability, the order that matched, `oov` and `surprisal`."""
        return self._text.score_tokens(sentence, bos, eos)

    def score_batch(
        self,
        sentences: Text,
        threads: int | None = None,
        *,
        executor: Any = None,
        temp_dir: PathLike | None = None,
        progress: bool = False,
    ) -> np.ndarray:
        """The log probability of each item of an iterable, or of each line or record of a `Path` or `Corpus`.

        With `executor`, the work runs on its workers, which must share the files and `temp_dir`.
        """
        if isinstance(sentences, str):
            raise OptionError(
                "score_batch takes a list of sentences or a pathlib.Path; for one sentence use score"
            )
        resources = Resources(threads=threads, progress=progress, temp_dir=temp_dir, executor=executor)
        return score_batch(self._text, as_source(sentences), resources)

    def score_documents(
        self,
        documents: Text,
        *,
        minus: "Model | None" = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> np.ndarray:
        """As `score_batch`, but a structured array of `logprob`, `tokens`, `perplexity` and `oovs`.

        With `minus` it also has `cross_entropy_difference`: this model's bits per token less that model's.
        A word that this model lacks adds at least one bit to their sum.
        """
        if isinstance(documents, str):
            raise OptionError("score_documents takes a list of documents or a pathlib.Path, not one str")
        other = None if minus is None else text_scorer("minus", minus)
        return score_documents(
            Models(self._text, other), as_source(documents), Resources(threads=threads, progress=progress)
        )

    def score_words(
        self,
        text: Any,
        *,
        field: str | None = None,
        group: str | Sequence[str] | None = None,
        prefix: str = "",
    ) -> list[dict[str, Any]]:
        """A row for each space-separated word: its `position`, `word`, `surprisal` in bits and `oov`.

        text: a sentence, a list of them, a `pathlib.Path`, a `Corpus` or a DataFrame. A table's text is in
            its column `field`, by default "text", and its other columns come first in each row.
        group: for a table with one word a row, the columns in which the rows of a sentence agree.
        prefix: goes before the names of the new columns.
        """
        from statnlp._scoring.words import score_words

        return score_words(self._text, text, field, group, prefix)

    def logprob(self, word: str | int, context: Sentence = "") -> float:
        """log10 P(word | context). The context is literal: write "<s> the" for the start of a sentence."""
        logprob = self._tokens.logprob(word, context) if self._tokens else None
        return self._text.logprob(word, context) if logprob is None else logprob

    def backoff(self, context: Sentence) -> float:
        """The log10 back-off weight of an n-gram, as in an ARPA file, or 0 if it has none.

        A word that never followed the context gets this, plus its `logprob` after all but the first token.
        """
        if not self._tokens:
            raise self._data.scorer.refusal("asked for a back-off weight")
        if (weight := self._tokens.backoff(context)) is None:
            return self._tokens.backoff_of_ids(self._text.history(context))
        return weight

    def choose(self, lattice: Lattice, *, top: int = 1, beam: float = math.inf) -> list[Choice]:
        """The `top` best paths through a lattice, best first, each with its `words`, `spans` and `score`.

        lattice: a list of candidates for each position. A candidate is a word, `(word, log10_weight)` or
            `(word, log10_weight, span)`, where the span is how many positions it covers.
        beam: drop a partial path whose score is this far below the best at its position; by default, none.
        """
        return self._search.choose([lattice], top, beam)[0]

    def choose_batch(
        self, lattices: Iterable[Lattice], *, top: int = 1, beam: float = math.inf, threads: int | None = None
    ) -> list[list[Choice]]:
        """What `choose` gives for each lattice."""
        return self._search.choose_batch(lattices, top, beam, threads)

    def evaluate(
        self,
        text: Text,
        *,
        threads: int | None = None,
        executor: Any = None,
        temp_dir: PathLike | None = None,
        progress: bool = False,
    ) -> Evaluation:
        """Perplexity and related figures. Blank lines are skipped, and no `unk_penalty` is paid."""
        if self._data.training.get("normalised") is False:
            _warn("this model's scores do not sum to 1, so its perplexity compares with no other model's")
        resources = Resources(threads=threads, progress=progress, temp_dir=temp_dir, executor=executor)
        return evaluate(self._unpenalised, as_source(text), resources)

    def distribution(self, context: Sentence = "") -> np.ndarray:
        """P(word | context) for each word of `vocabulary`. The context is literal, as in `logprob`."""
        return self._next_words.distribution(context)

    def distribution_batch(
        self,
        contexts: Iterable[Sentence],
        *,
        by_id: bool = False,
        vocabulary: Sequence[str | int] | None = None,
        threads: int | None = None,
    ) -> np.ndarray:
        """The `distribution` after each context, one a row.

        by_id: give a column for every token id, in their order. An id that the model lacks gets P(<unk>).
        vocabulary: each id's word, for the columns and for ids in the contexts. It implies `by_id`.
        """
        return self._next_words.distribution_batch(contexts, threads, by_id, vocabulary)

    def predict(
        self, context: Sentence = "", *, top: int = 10, prefix: str = "", markers: bool = True
    ) -> list[Prediction]:
        """The `top` likeliest next words with their probabilities, the likeliest first.

        prefix: list only the words that start so. Each keeps its own probability.
        markers: whether `</s>` and `<unk>` may be listed.
        """
        return self._next_words.predict(context, top, prefix, markers)

    def generate(
        self,
        count: int = 5,
        *,
        prompt: Sentence = "",
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        max_words: int = DEFAULT_MAX_WORDS,
        allow_unk: bool = False,
        seed: int | None = None,
    ) -> list[str]:
        """Draw `count` sentences, each starting with `prompt` and ending at `</s>` or after `max_words` more.

        temperature: raise each probability to the power 1 / temperature; 0 always takes the likeliest word.
        top_k: then keep only this many of the likeliest words.
        top_p: then keep only the fewest likeliest words that hold this share of what is left.
        allow_unk: let `<unk>` be drawn.
        seed: the same seed gives the same sentences.
        """
        sampling = Sampling(
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            max_words=max_words,
            allow_unk=allow_unk,
            seed=seed,
        )
        return list(chain.from_iterable(self._generator.batches(count, prompt, sampling)))

    def save(
        self,
        path: PathLike,
        *,
        format: str | None = None,
        bits: int | None = None,
        write_unk: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> None:
        """The name chooses the format: ARPA for "-", .arpa or .lm, KenLM's for .klm or .binary, or binary.

        An existing file stays until the new one is complete.

        format: overrides what the path implies.
        bits: quantise each value to this many bits, in a format that can.
        write_unk: the unknown word's spelling in an ARPA file, or "none" to leave it out.
        """
        saving, kind = SaveOptions(format=format, bits=bits, write_unk=write_unk), type(self._data.scorer)
        with ModelOutput(path, saving, kind) as output, Workspace(threads, progress) as workspace:
            Destination(output).write(self._data, workspace)

    def __repr__(self) -> str:
        kind = "" if isinstance(self._data.scorer, BackoffScorer) else f", {self._data.scorer.kind}"
        return f"<Model of order {self.order}, {sum(self.ngram_counts):,} n-grams{kind}>"

    def __reduce__(self) -> tuple[Any, ...]:
        data = self._data
        if data.file and is_in_place(data.file):
            return _reopen, (type(self), data.file.path, data.file.fingerprint, data.tokenizer, data.training)
        stream = io.BytesIO()
        write_model(stream, data)
        return _from_bytes, (
            type(self),
            stream.getvalue(),
            None if data.tokenizer.is_storable else data.tokenizer,
        )

    @lazy
    def _text(self) -> TextScorer:
        return TextScorer(self._data)

    @lazy
    def _unpenalised(self) -> TextScorer:
        return TextScorer(self._data.with_unk_penalty(0))

    @lazy
    def _next_words(self) -> NextWords:
        return NextWords(self._text)

    @lazy
    def _search(self) -> Search:
        return Search(self._text)

    @lazy
    def _tokens(self) -> TokenScorer | None:
        return self._text.token_scorer()

    @lazy
    def _generator(self) -> SentenceGenerator:
        return SentenceGenerator(self._text)

    @lazy
    def _score_quickly(self) -> Callable[[Any, bool, bool], float | None]:
        return self._text.quick_scorer()


def load(
    path: PathLike,
    *,
    tokenizer: PathLike | None = None,
    lowercase: bool | None = None,
    fold: bool | None = None,
    unk: str | None = None,
    encoding: str = "utf-8",
    verify: bool = True,
    threads: int | None = None,
    progress: bool = False,
) -> Model:
    """Open a binary, ARPA or KenLM model, told apart by content. A binary file is mapped.

    `tokenizer`, `lowercase`, `fold` and `unk` say how an ARPA or KenLM model reads text, in place of what
    its comment or side file says. `encoding` is that of an ARPA file.
    `verify=False` opens a binary file at once, without checking it for damage.
    """
    options = TokenizerOptions(tokenizer=tokenizer, lowercase=lowercase, unk=unk, fold=fold)
    loading = LoadOptions(options, encoding=encoding, threads=threads, progress=progress, verify=verify)
    return Model._of(read_model_file(path, loading))


def text_scorer(argument: str, model: Model, unk_penalty: float | None = None) -> TextScorer:
    """What scores text for a model that a user passed."""
    if not isinstance(model, Model):
        raise OptionError(f"`{argument}` must be a Model, as statnlp.load gives, not {type(model).__name__}")
    return (model if unk_penalty is None else model.with_unk_penalty(unk_penalty))._text


def _reopen(
    kind: type[Model], path: str, fingerprint: int, tokenizer: Tokenizer, training: dict[str, Any]
) -> Model:
    model = reopen(path, fingerprint, "its model was pickled")
    return kind._of(replace(model, tokenizer=tokenizer, training=training))


def _from_bytes(kind: type[Model], content: bytes, tokenizer: Tokenizer | None) -> Model:
    data = read_model(Container(content, "the pickled model"))
    return kind._of(replace(data, tokenizer=tokenizer or data.tokenizer))
