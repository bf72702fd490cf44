"""`train`."""

from collections.abc import Sequence
from typing import Any

from statnlp.errors import _warn
from statnlp.formats._binary import ModelData
from statnlp.lm._counting import TextOrCounts, TrainingText, open_workspace
from statnlp.lm._destination import Destination
from statnlp.lm._model import Model
from statnlp.ngram._limits import WordLimits, WordList
from statnlp.ngram._tokens import read_tokens
from statnlp.smoothing._estimator import Estimator
from statnlp.smoothing._fitting import Fitter, check_input
from statnlp.smoothing._pruning import Pruning
from statnlp.smoothing._registry import as_estimator
from statnlp.storage._output import refuse_overwriting
from statnlp.storage._scratch import Scratch
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._corpus import Text, as_corpus, files_of


def train(
    text: TextOrCounts,
    order: int | None = None,
    *,
    smoothing: str | Estimator = "modified-kneser-ney",
    prune: int | Sequence[int] | None = None,
    heldout: Text | None = None,
    vocab: WordList | None = None,
    min_count: int | None = None,
    vocab_size: int | None = None,
    tokenizer: PathLike | None = None,
    lowercase: bool | None = None,
    unk: str | None = None,
    out: PathLike | None = None,
    format: str | None = None,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = False,
) -> Model:
    """Train an n-gram model on text or on counts.

    text: a path, a `Corpus`, an iterable of sentences, or counts (`Counts` or their files).
    order: 1 to 32. The default is 3, or that of the counts.
    smoothing: an estimator from `statnlp.smoothing`, or its name, as in "katz" or "lidstone:delta=0.1".
    prune: for each order, drop n-grams seen at most this often; the last value repeats.
    heldout: text on which to fit the estimator's parameters, in place of a tenth of the sentences.
    vocab, min_count, vocab_size: keep only the listed, frequent or most frequent words; others become <unk>.
    tokenizer, lowercase, unk: how to read the text. The model applies them when it scores.
    out, format: also save the model, as `Model.save` does. A bad path is refused before the work starts.
    memory: the most that the process may hold, such as "4G" or "50%". The rest spills into `temp_dir`.
    executor: a Dask `Client` or a `concurrent.futures.Executor` whose workers share `temp_dir` and the input.
    """
    estimator = as_estimator(smoothing)
    refuse_overwriting(out, files_of(text, heldout, vocab, tokenizer), "out")
    with Destination(out, format) as destination, Scratch(temp_dir) as scratch:
        source = TrainingText(text, order, tokenizer, lowercase, unk, vocab, min_count, vocab_size, scratch)
        pruning = Pruning.from_option(prune, source.order)
        heldout = used_heldout(estimator, source, heldout)
        with open_workspace(threads, progress, memory, temp_dir, executor) as workspace:
            fitter = open_fitter(workspace, source, heldout, once=True)
            trie, training = fitter.model(estimator, source.order, pruning)
            return destination.deliver(ModelData(trie, source.tokenizer, training), workspace)


def used_heldout(estimator: Estimator, source: TrainingText, heldout: Text | None) -> Text | None:
    """Refuse the lack of held-out text where it is needed, and warn of it where it is not."""
    check_input(estimator, not source.counts, heldout is not None)
    if heldout is None or estimator._uses_heldout:
        return heldout
    _warn(f"{estimator} fits nothing on held-out text, so heldout is not used")
    return None


def open_fitter(workspace: Workspace, source: TrainingText, heldout: Text | None, once: bool) -> Fitter:
    # Held-out text comes first: a fault in it shows at once, and the training words set the budget last.
    corpus = None if heldout is None else as_corpus(heldout, training=True)
    held = None if corpus is None else read_tokens(workspace, corpus, source.tokenizer, WordLimits())
    return Fitter(workspace, source.tokens(workspace) or source.count(workspace), source.order, held, once)
