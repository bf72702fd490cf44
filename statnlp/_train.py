"""`train`."""

from collections.abc import Sequence
from typing import Any

from statnlp._counts import TextOrCounts, unwrapped
from statnlp._model import Model
from statnlp._models.base import ModelData, SaveOptions
from statnlp._models.files import Destination
from statnlp._runtime.input import PathLike
from statnlp._runtime.output import refuse_overwriting
from statnlp._runtime.resources import Resources
from statnlp._text.corpus import Text, files_of
from statnlp._text.tokenizer import TokenizerOptions
from statnlp._training.class_models import Additions, Classes, Recipe
from statnlp._training.convert import trained_for
from statnlp._training.sources import CountFiles, TrainingText
from statnlp._trie.tokens import WordList, WordOptions
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._pipeline import Pruning
from statnlp.smoothing._registry import as_estimator


def train(
    text: TextOrCounts | None = None,
    order: int | None = None,
    *,
    read_counts: CountFiles | None = None,
    smoothing: str | Estimator = "modified-kneser-ney",
    prune: int | Sequence[int] | None = None,
    heldout: Text | None = None,
    classes: Classes | None = None,
    cache: bool = False,
    vocab: WordList | None = None,
    lexicon: WordList | None = None,
    min_count: int | None = None,
    vocab_size: int | None = None,
    tokenizer: PathLike | None = None,
    lowercase: bool | None = None,
    fold: bool | None = None,
    unk: str | None = None,
    verify: bool = True,
    out: PathLike | None = None,
    format: str | None = None,
    bits: int | None = None,
    write_unk: str | None = None,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = False,
) -> Model:
    """Train an n-gram model on text or on counts.

    text: a path, a `Corpus`, an iterable of sentences, or counts (`Counts` or their files).
    order: 1 to 32. The default is 3, or that of the counts.
    read_counts: files of text counts, "w1 w2<TAB>count", which are added to `text` or stand in for it.
    smoothing: an estimator from `statnlp.smoothing`, or its name, as in "katz" or "lidstone:delta=0.1".
    prune: for each order, drop n-grams seen at most this often; the last value repeats.
    heldout: text on which to fit the estimator's parameters, and the weights of classes and caches, in place
        of a part of `text`. A file that is also in `text` is left out of training.
    classes: add a class n-gram model for each of these: a number of classes, as in (100, 400), a file of
        words and their classes, or a mapping such as `word_classes` returns.
    cache: add caches of the words and n-grams that a document has used so far.
    vocab, min_count, vocab_size: keep only the listed, frequent or most frequent words; others become <unk>.
    lexicon: as `vocab`, but from the first column of a pronunciation dictionary or a symbol table.
    tokenizer, lowercase, fold, unk: how to read the text. The model applies them when it scores.
        On text alone, "words" folds unless `fold` is False.
    verify: False reads binary counts without checking their checksums.
    out, format, bits, write_unk: also save the model, as `Model.save` does. A bad path is refused at once.
    memory: the most that the process may hold, such as "4G" or "50%". The rest spills into `temp_dir`.
    executor: a Dask `Client` or a `concurrent.futures.Executor` whose workers share `temp_dir` and the input.
    """
    estimator = as_estimator(smoothing)
    additions = Additions(classes, cache)
    refuse_overwriting(out, files_of(text, heldout, vocab, lexicon, tokenizer, *additions.files), "out")
    saving = SaveOptions(format, bits, write_unk)
    resources = Resources(threads, progress, memory, temp_dir, executor)
    with (
        Destination(out, saving, additions.kind) as destination,
        resources.workspace(additions.later_stage or destination.later_stage) as workspace,
    ):
        reading, words = (
            TokenizerOptions(tokenizer, lowercase, unk, fold),
            WordOptions(vocab, min_count, vocab_size, lexicon),
        )
        source = TrainingText(unwrapped(text), order, reading, words, workspace, read_counts, verify)
        source.refuse_replacing(out)
        source.leave_out(heldout)
        heldout = heldout if additions else source.used_heldout(estimator, heldout)
        source.add_text_counts(workspace, estimator._takes_cut_offs and not additions.classings)
        pruning = Pruning.from_option(prune, source.order)
        if additions:
            model = Recipe(source, estimator, pruning, additions, workspace, destination).train(heldout)
        else:
            fitter = source.fitter(workspace, heldout, once=True)
            scorer, training = trained_for(destination, fitter, estimator, pruning, workspace)
            model = ModelData(scorer, source.tokenizer, training)
        return Model._of(destination.deliver(model, workspace))
