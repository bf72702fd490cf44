"""A language model that adapts to each document's topic."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from statnlp._model import Model
from statnlp._models.binary import read_model
from statnlp._models.mixture import TopicScorer
from statnlp._runtime.container import Container
from statnlp._runtime.input import PathLike
from statnlp._runtime.lazy import lazy
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.evaluate import Evaluation
from statnlp._scoring.scorer import Sentence, TextScorer
from statnlp._text.corpus import Corpus
from statnlp._text.documents import as_texts
from statnlp._text.tokenizer import TextOptions, split_text_options
from statnlp._text.vocabulary import BOS
from statnlp._train import train
from statnlp._training.topics import TopicTrainer, encode_block, without_heldout
from statnlp.errors import OptionError, whole_number
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._pipeline import Pruning
from statnlp.smoothing._registry import as_estimator

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["TopicMixture"]

_DocumentSource = PathLike | Corpus | Iterable[str] | Sequence[PathLike]


class TopicMixture(Model):
    """A `Model` made of an n-gram model for each topic and a general one, from its `train` or its `load`.

    Topic k predicts with weights[k] of its own model and the rest of the general one. A word's probability is
    the mean of those predictions under the topics' posterior, given the document's earlier words.

    So `logprob`, `predict`, `distribution` and `posterior` read a context as the start of a document, which
    needs no `<s>`. Its last line is the sentence under way, and a final line break starts a new one.
    """

    def __init__(self) -> None:
        raise TypeError("a TopicMixture comes from TopicMixture.train or TopicMixture.load")

    @classmethod
    def train(
        cls,
        documents: _DocumentSource,
        n_topics: int = 10,
        *,
        order: int = 3,
        smoothing: str | Estimator = "modified-kneser-ney",
        prune: int | Sequence[int] | None = None,
        heldout: _DocumentSource | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: bool = False,
        **options: "Unpack[TextOptions]",
    ) -> "TopicMixture":
        """Cluster the documents, train a model on each cluster and one on all, and fit the weights by EM.

        documents: strings, each of whose lines is a sentence, or a path that `read_documents` can read.
        heldout: documents on which to fit the weights, in place of a tenth of `documents`.
        seed: fixes the clusters. The other options are those of `statnlp.train`.
        """
        split_text_options(options)  # Refuses the other keywords of `train`.
        n_topics, seed = whole_number("n_topics", n_topics, 1), whole_number("seed", seed, 0, 2**32 - 1)
        estimator = as_estimator(smoothing)
        if not estimator._is_normalised:
            raise OptionError(f"{estimator.name} gives no probabilities to mix; choose another `smoothing`")
        texts, held = _listed(documents), None if heldout is None else _listed(heldout)
        texts = without_heldout(texts, held)
        general = train(
            texts, order, smoothing=estimator, prune=prune, threads=threads, progress=progress, **options
        )
        pruning = Pruning.from_option(prune, general.order)
        with Workspace(threads, progress) as workspace:
            trainer = TopicTrainer(
                general=general._data, estimator=estimator, pruning=pruning, workspace=workspace
            )
            return cls._of(trainer.train(texts, n_topics, seed, held))

    @classmethod
    def load(cls, path: PathLike, *, verify: bool = True) -> "TopicMixture":
        """Map a file that `save` wrote, checking it for damage if `verify`, as `statnlp.load` does."""
        container = Container.open(path, verify=verify)
        container.expect(TopicScorer.kind)
        return cls._of(read_model(container))

    @property
    def general(self) -> Model:
        """The plain model, of all the training documents."""
        return Model._of(self._scorer.components[0])

    @property
    def models(self) -> tuple[Model, ...]:
        """Each topic's own model, which knows only the words of its documents."""
        return tuple(map(Model._of, self._scorer.components[1:]))

    @property
    def priors(self) -> np.ndarray:
        """Each topic's share of the training documents."""
        return self._scorer.priors.copy()

    @property
    def weights(self) -> np.ndarray:
        """Each topic's own model's share in that topic's predictions."""
        return self._scorer.weights.copy()

    @property
    def telling_words(self) -> list[list[str]]:
        """The words that set each topic apart."""
        return [list(words) for words in self._scorer.top_words]

    def evaluate(self, documents: _DocumentSource, **options: Any) -> Evaluation:  # type: ignore[override]
        """As `Model.evaluate`, but a folder's files are documents. Each document starts at the priors."""
        return super().evaluate(as_texts(documents), **options)

    def score(self, document: Sentence, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of a document, each of whose lines is a sentence unless it is blank."""
        return (
            0.0 if isinstance(document, str) and not document.strip() else super().score(document, bos, eos)
        )

    def posterior(self, context: Sentence = "") -> np.ndarray:
        """Each topic's probability after the start of a document."""
        return self._scorer.posterior(self._text.history(context))

    def distribution(self, context: Sentence = "") -> np.ndarray:
        """The next word's probabilities, aligned with `vocabulary`, after the start of a document."""
        return super().distribution(context)

    def save(self, path: PathLike, *, format: str | None = None, **options: Any) -> None:
        """Write a "binary", "compact" or "hashed" file. An existing one stays until that is complete."""
        super().save(path, format=format or _format_for(path), **options)

    def __repr__(self) -> str:
        return f"<TopicMixture of {len(self._scorer.priors)} topics, order {self.order}>"

    @property
    def _scorer(self) -> TopicScorer:
        return cast(TopicScorer, self._data.scorer)

    @lazy
    def _text(self) -> TextScorer:
        return _DocumentScorer(self._data)


class _DocumentScorer(TextScorer):
    """Reads a context as the start of a document."""

    def history(self, context: Sentence) -> np.ndarray:
        if not isinstance(context, str):
            return super().history(context)
        start = max(context.rfind("\n"), context.rfind("\r")) + 1
        finished = encode_block(self, self.block_of(context[:start])).tokens
        return np.concatenate((finished, super().history(context[start:])))

    def history_of_ids(self, ids: np.ndarray) -> np.ndarray:
        return ids if len(ids) and ids[0] == BOS else np.insert(ids, 0, BOS)


def _format_for(path: PathLike) -> str | None:
    """Standard output, where other models go as ARPA, takes a topic mixture in the only form it has."""
    return "binary" if path in ("-", "/dev/stdout") else None


def _listed(documents: _DocumentSource) -> list[str]:
    texts = list(as_texts(documents))
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise OptionError(f"document {number} is {type(text).__name__}, but a document is a str")
    return texts
