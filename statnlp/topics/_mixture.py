"""`TopicMixture`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from statnlp._core.mixing import follow_topics
from statnlp._core.scoring import LINE_TOTALS
from statnlp._parallel import map_in_order
from statnlp._progress import Progress
from statnlp.errors import OptionError
from statnlp.formats._binary import model_contents, read_model
from statnlp.lm._evaluating import Evaluation, evaluate
from statnlp.lm._model import Model
from statnlp.lm._scoring import ScoredBlock
from statnlp.lm._training import train
from statnlp.lm._walk import translation
from statnlp.lm._weights import Panel
from statnlp.ngram._limits import WordList
from statnlp.smoothing._estimator import Estimator
from statnlp.smoothing._pruning import Pruning
from statnlp.smoothing._registry import as_estimator
from statnlp.storage._container import Container, write_container
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._blocks import Block
from statnlp.text._corpus import Corpus, as_corpus
from statnlp.text._documents import as_texts
from statnlp.text._files import content_suffix
from statnlp.text._vocabulary import BOS, EOS, UNK, Vocabulary
from statnlp.topics._documents import Encoded, blocks_of, encode_block
from statnlp.topics._training import Topics, Trainer

KIND = "topic mixture"
_ZERO = -99  # as in ARPA files

DocumentSource = PathLike | Corpus | Iterable[str] | Sequence[PathLike]


class TopicMixture:
    """An n-gram model for each topic beside a general one, from `TopicMixture.train` or `TopicMixture.load`.

    Topic k predicts with weights[k] of its own model and the rest of the general one. A word's probability is
    the mean of those predictions under the topics' posterior, given the document's earlier words.
    """

    _general: Model
    _topics: Topics

    def __init__(self) -> None:
        raise TypeError("a TopicMixture comes from TopicMixture.train or TopicMixture.load")

    @classmethod
    def _of(cls, general: Model, topics: Topics) -> "TopicMixture":
        mixture = object.__new__(cls)
        mixture._general, mixture._topics = general, topics
        return mixture

    @classmethod
    def train(
        cls,
        documents: DocumentSource,
        n_topics: int = 10,
        *,
        order: int = 3,
        smoothing: str | Estimator = "modified-kneser-ney",
        prune: int | Sequence[int] | None = None,
        heldout: DocumentSource | None = None,
        vocab: WordList | None = None,
        min_count: int | None = None,
        vocab_size: int | None = None,
        tokenizer: PathLike | None = None,
        lowercase: bool | None = None,
        unk: str | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: bool = False,
    ) -> "TopicMixture":
        """Cluster the documents, train a model on each cluster and one on all, and fit the weights by EM.

        documents: strings, each of whose lines is a sentence, or a path that `read_documents` can read.
        heldout: documents on which to fit the weights, in place of a tenth of `documents`.
        seed: fixes the clusters. The other options are those of `statnlp.train`.
        """
        if not isinstance(n_topics, Integral) or n_topics < 1:
            raise OptionError(f"n_topics must be a whole number of at least 1, not {n_topics!r}")
        if not isinstance(seed, Integral) or not 0 <= seed < 2**32:
            raise OptionError(f"seed must be a whole number from 0 to 2**32 - 1, not {seed!r}")
        estimator = as_estimator(smoothing)
        if not estimator._is_normalised:
            raise OptionError(f"{estimator.name} gives no probabilities to mix; choose another smoothing")
        texts, held = _listed(documents), None if heldout is None else _listed(heldout)
        general = train(
            texts,
            order,
            smoothing=estimator,
            prune=prune,
            vocab=vocab,
            min_count=min_count,
            vocab_size=vocab_size,
            tokenizer=tokenizer,
            lowercase=lowercase,
            unk=unk,
            threads=threads,
            progress=progress,
        )
        with Workspace(threads, progress) as workspace:
            trainer = Trainer(general, estimator, Pruning.from_option(prune, general.order), workspace)
            return cls._of(general, trainer.topics(texts, int(n_topics), int(seed), held))

    @property
    def general(self) -> Model:
        """The plain model, of all the training documents."""
        return self._general

    @property
    def models(self) -> tuple[Model, ...]:
        """Each topic's own model, which knows only the words of its documents."""
        return tuple(self._topics.models)

    @property
    def vocabulary(self) -> Vocabulary:
        return self._general.vocabulary

    @property
    def priors(self) -> np.ndarray:
        """Each topic's share of the training documents."""
        return self._topics.priors.copy()

    @property
    def weights(self) -> np.ndarray:
        """Each topic's own model's share in that topic's predictions."""
        return self._topics.weights.copy()

    @property
    def telling_words(self) -> list[list[str]]:
        """Each topic's most telling words."""
        return [list(words) for words in self._topics.words]

    def evaluate(
        self, documents: DocumentSource, *, threads: int | None = None, progress: bool = False
    ) -> Evaluation:
        """Perplexity and related figures, as in `Model.evaluate`. Each document starts at the priors."""
        corpus, scorer = as_corpus(as_texts(documents)), self._general._scorer

        def scored() -> Iterator[ScoredBlock]:
            jobs = ((block,) for block in blocks_of(self._general, corpus))
            with Progress(progress).stage("Scoring") as advance:
                for block in scorer.noticing(corpus, map_in_order(self._score_block, jobs, threads)):
                    advance(block.size)
                    yield block

        return evaluate(scored(), corpus._name)

    def score(self, document: str) -> float:
        """The log10 probability of a document, each of whose lines is a sentence unless it is blank."""
        return float(self._score_block(self._block(document)).lines["logprob"].sum())

    def posterior(self, context: str = "") -> np.ndarray:
        """Each topic's probability after the start of a document, which is read as in `distribution`."""
        return self._predict(self._unfinished(context))[1]

    def distribution(self, context: str = "") -> np.ndarray:
        """The next word's probabilities, aligned with `vocabulary`, after the start of a document.

        The last line of `context` is the sentence under way, so a final line break starts a new one.
        """
        document = self._unfinished(context)
        own = (posterior := self._predict(document)[1]) * self._topics.weights
        history = [self.vocabulary[word] for word in document.tokens[-self._general.order :]]
        total = (posterior - own).sum() * self._general.distribution(history).astype(np.float64)
        for share, model in zip(own, self._topics.models, strict=True):
            total[translation(model.vocabulary, self.vocabulary)[0]] += share * model.distribution(history)
        return total

    def save(self, path: PathLike) -> None:
        """Write one binary file. An existing file stays whole until the new one is complete."""
        refuse_arpa_name(path)
        with Output(path) as output:
            self._write(output)

    def _write(self, output: Output) -> None:
        settings: dict[str, Any] = {"models": [], "top_words": self._topics.words}
        arrays: dict[str, Any] = {"priors": self._topics.priors, "weights": self._topics.weights}
        for number, model in enumerate([self._general, *self._topics.models]):
            own_settings, own_arrays = model_contents(model._data, f"model{number}.")
            settings["models"].append(own_settings)
            arrays |= own_arrays
        write_container(output, KIND, settings, arrays)

    @classmethod
    def load(cls, path: PathLike) -> "TopicMixture":
        """Map a file that `save` wrote, and check it for damage."""
        container = Container.open(path)
        container.expect(KIND)
        settings, words = container.settings.get("models"), container.settings.get("top_words")
        if not (
            isinstance(settings, list)
            and all(isinstance(each, dict) for each in settings)
            and isinstance(words, list)
            and all(isinstance(each, list) and all(isinstance(word, str) for word in each) for each in words)
            and 0 < len(words) == len(settings) - 1
        ):
            raise container.damaged("its header is malformed")
        general, *models = (
            Model._of(read_model(container, each, f"model{number}."), container)
            for number, each in enumerate(settings)
        )
        for model in (general, *models):
            model._checked_trie()
        priors, weights = (
            container.array(name, np.float64, length=len(words)) for name in ("priors", "weights")
        )
        if not (abs(priors.sum() - 1) < 1e-9 and ((priors > 0) & (weights >= 0) & (weights <= 1)).all()):
            raise container.damaged("its weights are malformed")
        return cls._of(general, Topics(models, priors, weights, words))

    def __repr__(self) -> str:
        return f"<TopicMixture of {len(self._topics.models)} topics, order {self._general.order}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return TopicMixture._of, (self._general, self._topics)

    @cached_property
    def _panel(self) -> Panel:
        return Panel([self._general, *self._topics.models], self.vocabulary)

    def _block(self, document: str, ending: str = "") -> Block:
        if not isinstance(document, str):
            raise OptionError(f"a document is a str, not {type(document).__name__}")
        return next(blocks_of(self._general, [document + ending]))

    def _unfinished(self, context: str) -> Encoded:
        is_new_line = isinstance(context, str) and context.endswith(("\n", "\r"))
        return encode_block(self._general, self._block(context, "\r\n" * is_new_line), is_unfinished=True)

    def _predict(self, documents: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each token but <s>, and the posterior after the last one."""
        lengths, topics = documents.predictions(), self._topics
        probabilities, starts = np.empty(lengths.sum()), np.zeros(lengths.sum() + 1, np.uint8)
        starts[lengths.cumsum()] = 1
        posterior, done = self.priors, 0
        for rows in self._panel.pieces(documents.tokens):
            piece = slice(done, done := done + len(rows))
            probabilities[piece] = follow_topics(
                rows, starts[piece], topics.weights, topics.priors, posterior
            )
        return probabilities, posterior

    def _score_block(self, block: Block) -> ScoredBlock:
        documents = encode_block(self._general, block)
        words = documents.tokens[documents.tokens != BOS]
        with np.errstate(divide="ignore"):
            logprobs = np.log10(self._predict(documents)[0])
        is_end = words == EOS
        sentence = is_end.cumsum() - is_end
        lines = np.empty(np.count_nonzero(is_end), LINE_TOTALS)
        for name, values in {
            "logprob": logprobs,
            "known_logprob": np.where(words == UNK, 0, logprobs),
            "tokens": None,
            "oovs": words == UNK,
            "zeros": logprobs <= _ZERO,
        }.items():
            lines[name] = np.bincount(sentence, values)
        return ScoredBlock(lines, None, len(block.data), documents.misplaced, documents.unusual)


def refuse_arpa_name(path: PathLike) -> None:
    if content_suffix(path) == ".arpa":
        raise OptionError("a topic mixture has no ARPA form; give the file another name, such as topics.stm")


def _listed(documents: DocumentSource) -> list[str]:
    texts = list(as_texts(documents))
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise OptionError(f"document {number} is {type(text).__name__}, but a document is a str")
    return texts
