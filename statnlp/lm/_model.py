"""`Model`: a back-off n-gram model. Its methods are thin; the work is in the modules beside this one."""

import copy
import io
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from statnlp._core.scoring import Utf8
from statnlp.errors import FormatError, OptionError, _warn
from statnlp.formats._binary import MODEL, ModelData, check_model, read_model, write_model
from statnlp.formats._files import output_format, write_model_file
from statnlp.lm._document_scores import score_documents
from statnlp.lm._evaluating import Evaluation, evaluate
from statnlp.lm._generation import DEFAULT_MAX_WORDS, Sampling, SentenceGenerator
from statnlp.lm._prediction import NextWords, Prediction
from statnlp.lm._scoring import ScoredBlock, Sentence, TextScorer, TokenScore
from statnlp.ngram._trie import ModelLevel, Trie
from statnlp.storage._container import Container
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._corpus import Corpus, Text, as_corpus
from statnlp.text._tokenizer import Tokenizer
from statnlp.text._vocabulary import Vocabulary


class Model:
    """An n-gram language model, from `statnlp.train` or `statnlp.load`. Log probabilities are base 10.

    A model never changes, and any number of threads may use it at once.
    """

    _data: ModelData
    _container: Container | None
    _is_checked: bool

    def __init__(self) -> None:
        raise TypeError("a Model comes from statnlp.train or statnlp.load")

    @classmethod
    def _of(cls, data: ModelData, container: Container | None = None) -> "Model":
        """A model over arrays in memory, or over those of `container`."""
        model = object.__new__(cls)
        model._data, model._container, model._is_checked = data, container, container is None
        return model

    @property
    def order(self) -> int:
        return self._data.trie.order

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        """The number of n-grams of each order, from 1 up."""
        return self._data.trie.sizes

    @property
    def vocabulary(self) -> Vocabulary:
        return self._data.trie.vocabulary

    @property
    def settings(self) -> dict[str, Any]:
        """How the model reads text, and how it was trained, with any fitted parameters."""
        return self._data.tokenizer.settings | copy.deepcopy(self._data.training)

    def score(self, sentence: Sentence, bos: bool = True, eos: bool = True) -> float:
        """The log probability of a sentence: after `<s>` if `bos`, and followed by `</s>` if `eos`."""
        total = self._score_quickly(sentence, bos, eos)
        if total is None:
            if bos and eos:
                return self._scorer.score_whole(sentence)
            return sum((token.logprob for token in self.score_tokens(sentence, bos, eos)), 0.0)
        return total

    def score_tokens(self, sentence: Sentence, bos: bool = True, eos: bool = True) -> list[TokenScore]:
        """For each token: the word, its log probability, the order that matched, and if it is unknown."""
        return self._scorer.score_tokens(sentence, bos, eos)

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
        blocks = self._scored_blocks(as_corpus(sentences), threads, executor, temp_dir, progress)
        return np.concatenate([np.empty(0), *(block.items()["logprob"].copy() for block in blocks)])

    def score_documents(
        self,
        documents: Text,
        *,
        minus: "Model | None" = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> np.ndarray:
        """As `score_batch`, but a structured array of `logprob`, `tokens` and `perplexity`.

        With `minus` it also has `cross_entropy_difference`: this model's bits per token less that model's.
        """
        return score_documents(self, documents, minus, threads, progress)

    def logprob(self, word: str, context: Sentence = "") -> float:
        """log10 P(word | context). The context is literal: write "<s> the" for the start of a sentence."""
        return self._scorer.logprob(word, context)

    def evaluate(
        self,
        text: Text,
        *,
        threads: int | None = None,
        executor: Any = None,
        temp_dir: PathLike | None = None,
        progress: bool = False,
    ) -> Evaluation:
        """Perplexity and related figures. Blank lines are skipped."""
        if self._data.training.get("normalised") is False:
            _warn("this model's scores do not sum to 1, so its perplexity compares with no other model's")
        corpus = as_corpus(text)
        return evaluate(self._scored_blocks(corpus, threads, executor, temp_dir, progress), corpus._name)

    def distribution(self, context: Sentence = "") -> np.ndarray:
        """P(word | context) for each word of `vocabulary`. The context is literal, as in `logprob`."""
        return self._next_words.distribution(context)

    def distribution_batch(self, contexts: Iterable[Sentence], *, threads: int | None = None) -> np.ndarray:
        """The `distribution` after each context, one a row."""
        return self._next_words.distribution_batch(contexts, threads)

    def predict(self, context: Sentence = "", *, top: int = 10) -> list[Prediction]:
        """The `top` likeliest next words with their probabilities, the likeliest first."""
        return self._next_words.predict(context, top)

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
        sampling = Sampling(temperature, top_k, top_p, max_words, allow_unk, seed)
        return list(chain.from_iterable(self._generator.batches(count, prompt, sampling)))

    def save(
        self, path: PathLike, *, format: str | None = None, threads: int | None = None, progress: bool = False
    ) -> None:
        """Write ARPA if the path is "-" or ends in .arpa, .arpa.gz and so on, and otherwise binary.

        `format`, "arpa" or "binary", overrides that. An existing file stays until the new one is complete.
        """
        format = output_format(os.fspath(path), format)
        with Output(path) as output, Workspace(threads, progress) as workspace:
            self._checked_trie()
            write_model_file(output, self._data, format, workspace)

    def __repr__(self) -> str:
        return f"<Model of order {self.order}, {sum(self.ngram_counts):,} n-grams>"

    def __reduce__(self) -> tuple[Any, ...]:
        container = self._container
        if container and container.path and container.kind == MODEL and container.is_in_place():
            return _reopen, (container.path, container.checksum, self._data.tokenizer)
        self._checked_trie()
        stream = io.BytesIO()
        write_model(stream, self._data)
        return _from_bytes, (stream.getvalue(),)

    def _scored_blocks(
        self, corpus: Corpus, threads: int | None, executor: Any, temp_dir: PathLike | None, progress: bool
    ) -> Iterator[ScoredBlock]:
        if executor is None:
            return self._scorer.score_corpus(corpus, threads, progress)
        from statnlp.lm._remote_scoring import score_remotely

        return score_remotely(self._scorer, self._container, corpus, executor, temp_dir, progress)

    def _checked_trie(self) -> Trie[ModelLevel]:
        """The arrays, for work that walks them all. A mapped file is checked for damage first, once."""
        if self._container and not self._is_checked:
            check_model(self._container, self._data.trie)
            self._is_checked = True
        return self._data.trie

    @cached_property
    def _scorer(self) -> TextScorer:
        return TextScorer(self._data)

    @cached_property
    def _next_words(self) -> NextWords:
        return NextWords(self._scorer)

    @cached_property
    def _generator(self) -> SentenceGenerator:
        return SentenceGenerator(self._scorer)

    @cached_property
    def _score_quickly(self) -> Callable[[Any, bool, bool], float | None]:
        score, tokenizer = self._scorer.kernel.score_sentence, self._data.tokenizer
        return partial(_score_rewritten, score, tokenizer) if tokenizer.changes_text else score


def _score_rewritten(score: Any, tokenizer: Tokenizer, sentence: Any, bos: bool, eos: bool) -> float | None:
    if not isinstance(sentence, str) or not sentence.isprintable():
        return None
    return score(Utf8(tokenizer.rewrite(sentence.encode())), bos, eos)


def _reopen(path: str, checksum: int, tokenizer: Tokenizer) -> Model:
    container = Container.open(path)
    if container.checksum != checksum:
        raise FormatError(f"{path} has changed since its model was pickled; load it again")
    data = read_model(container)
    return Model._of(ModelData(data.trie, tokenizer, data.training), container)


def _from_bytes(content: bytes) -> Model:
    container = Container(content, "the pickled model")
    return Model._of(read_model(container), container)
