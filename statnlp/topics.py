"""A language model that adapts to each document's topic."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from statnlp._model import Model
from statnlp._models.base import UNK_PENALTY
from statnlp._models.binary import read_model
from statnlp._models.mixture import TopicScorer
from statnlp._runtime.container import Container
from statnlp._runtime.input import PathLike
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.evaluate import Evaluation
from statnlp._text.corpus import Corpus
from statnlp._text.documents import as_texts
from statnlp._text.vocabulary import Vocabulary
from statnlp._train import train
from statnlp._training.topics import Topics, Trainer, encode_block, without_heldout
from statnlp._trie.tokens import WordList
from statnlp.errors import OptionError
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._pipeline import Pruning
from statnlp.smoothing._registry import as_estimator

DocumentSource = PathLike | Corpus | Iterable[str] | Sequence[PathLike]


class TopicMixture:
    """An n-gram model for each topic beside a general one, from `TopicMixture.train` or `TopicMixture.load`.

    Topic k predicts with weights[k] of its own model and the rest of the general one. A word's probability is
    the mean of those predictions under the topics' posterior, given the document's earlier words.
    """

    _general: Model
    _topics: Topics
    _scorer: TopicScorer
    _model: Model

    def __init__(self) -> None:
        raise TypeError("a TopicMixture comes from TopicMixture.train or TopicMixture.load")

    @classmethod
    def _of(cls, general: Model, topics: Topics, unk_penalty: float | None = None) -> "TopicMixture":
        mixture = object.__new__(cls)
        mixture._general, mixture._topics = general, topics
        parts = [model._data for model in (general, *topics.models)]
        mixture._scorer = TopicScorer(parts, topics.priors, topics.weights, topics.words)
        model = Model._of(mixture._scorer.as_model())
        mixture._model = model if unk_penalty is None else model.with_unk_penalty(unk_penalty)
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
        lexicon: WordList | None = None,
        min_count: int | None = None,
        vocab_size: int | None = None,
        tokenizer: PathLike | None = None,
        lowercase: bool | None = None,
        fold: bool | None = None,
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
        texts = without_heldout(texts, held)
        general = train(
            texts,
            order,
            smoothing=estimator,
            prune=prune,
            vocab=vocab,
            lexicon=lexicon,
            min_count=min_count,
            vocab_size=vocab_size,
            tokenizer=tokenizer,
            lowercase=lowercase,
            fold=fold,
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

    @property
    def unk_penalty(self) -> float:
        """What `score` adds for each unknown word, as in `Model.unk_penalty`."""
        return self._model.unk_penalty

    def with_unk_penalty(self, penalty: float) -> "TopicMixture":
        """The same mixture with another `unk_penalty`, whose sign is ignored."""
        return self._of(self._general, self._topics, self._model.with_unk_penalty(penalty).unk_penalty)

    def as_model(self) -> Model:
        """The whole mixture as a `Model`, for `predict`, `generate`, `score_batch`, `mix` and the rest."""
        return self._model

    def evaluate(
        self, documents: DocumentSource, *, threads: int | None = None, progress: bool = False
    ) -> Evaluation:
        """Perplexity and related figures, as in `Model.evaluate`. Each document starts at the priors."""
        return self._model.evaluate(as_texts(documents), threads=threads, progress=progress)

    def score(self, document: str) -> float:
        """The log10 probability of a document, each of whose lines is a sentence unless it is blank."""
        return self._model.score(document) if _checked(document).strip() else 0.0

    def posterior(self, context: str = "") -> np.ndarray:
        """Each topic's probability after the start of a document, which is read as in `distribution`."""
        return self._scorer.posterior(self._tokens(context))

    def distribution(self, context: str = "") -> np.ndarray:
        """The next word's probabilities, aligned with `vocabulary`, after the start of a document.

        The last line of `context` is the sentence under way, so a final line break starts a new one.
        """
        row = np.empty(len(self.vocabulary))
        self._scorer.distribution(self._tokens(context), row)
        return row

    def save(self, path: PathLike, *, format: str | None = None) -> None:
        """Write one "binary" or "compact" file. An existing file stays until the new one is complete."""
        self._model.save(path, format=format or format_for(path))

    @classmethod
    def load(cls, path: PathLike, *, verify: bool = True) -> "TopicMixture":
        """Map a file that `save` wrote, checking it for damage if `verify`, as `statnlp.load` does."""
        container = Container.open(path, verify=verify)
        container.expect(TopicScorer.kind)
        stored = read_model(container)
        scorer = stored.scorer
        assert isinstance(scorer, TopicScorer)
        if verify:
            scorer.check()
        general, *models = map(Model._of, scorer.parts)
        topics = Topics(models, scorer.priors, scorer.weights, scorer.telling_words)
        return cls._of(general, topics, stored.unk_penalty if UNK_PENALTY in stored.training else None)

    def __repr__(self) -> str:
        return f"<TopicMixture of {len(self._topics.models)} topics, order {self._general.order}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return TopicMixture._of, (self._general, self._topics, self._model.settings.get(UNK_PENALTY))

    def _tokens(self, context: str) -> np.ndarray:
        starts_line = _checked(context).endswith(("\n", "\r"))
        block = self._general._text.block_of(context + "\r\n" * starts_line)
        return encode_block(self._general, block, is_unfinished=True).tokens


def _checked(document: str) -> str:
    if not isinstance(document, str):
        raise OptionError(f"a document is a str, not {type(document).__name__}")
    return document


def format_for(path: PathLike) -> str | None:
    """Standard output, where other models go as ARPA, takes a topic mixture in the only form it has."""
    return "binary" if path in ("-", "/dev/stdout") else None


def _listed(documents: DocumentSource) -> list[str]:
    texts = list(as_texts(documents))
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise OptionError(f"document {number} is {type(text).__name__}, but a document is a str")
    return texts


__all__ = ["TopicMixture"]
