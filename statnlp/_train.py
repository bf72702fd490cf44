"""`train`, which checks its arguments and runs the pipeline."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from statnlp._counts import TextOrCounts, unwrapped
from statnlp._model import Model
from statnlp._models.base import SaveOptions
from statnlp._models.files import Destination, ModelOutput
from statnlp._runtime.input import PathLike
from statnlp._runtime.output import refuse_overwriting
from statnlp._runtime.resources import Resources
from statnlp._text.corpus import Text
from statnlp._text.tokenizer import TextOptions
from statnlp._training.class_models import Classes, ModelSpec, train_with_classes
from statnlp._training.pipeline import pipeline
from statnlp._training.sources import CountFiles, CountOptions, TrainingText, check_input
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._pipeline import Pruning

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
    **options: "Unpack[TextOptions]",
) -> Model:
    """Train an n-gram model on text or on counts.

    text: a path, a `Corpus`, an iterable of sentences, or counts (`Counts` or their files).
    order: 1 to 32. The default is 3, or that of the counts.
    read_counts: files of text counts, "w1 w2<TAB>count", which are added to `text` or stand in for it.
    smoothing: an estimator from `statnlp.smoothing`, or its name, as in "katz" or "lidstone:delta=0.1".
    prune: for each order, drop n-grams seen at most this often; the last value repeats.
    heldout: text on which to fit the estimator's parameters, and the weights of classes and caches, in place
        of a part of `text`. A file that is also in `text` is left out of training, and a copy
        of it within `text` is refused.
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
    spec = ModelSpec.of(smoothing, classes=classes, cache=cache)
    check_input(spec.estimator, has_text=not read_counts, has_heldout=heldout is not None)
    refuse_overwriting(out, spec.class_files)
    counting = CountOptions(read_counts, verify=verify, takes_cut_offs=spec.takes_cut_offs)
    resources = Resources(
        threads=threads, progress=progress, memory=memory, temp_dir=temp_dir, executor=executor
    )
    saving = SaveOptions(format=format, bits=bits, write_unk=write_unk)
    with ModelOutput(out, saving, spec.kind) as output, resources.workspace() as workspace:
        source = TrainingText.open(
            unwrapped(text), order, options, workspace, counting=counting, heldout=heldout, out=out
        )
        pruning, destination = Pruning.from_option(prune, source.order), Destination(output)
        if spec.classings or spec.cache:
            return Model._of(train_with_classes(source, spec, pruning, workspace, destination))
        return Model._of(pipeline(source, spec.estimator, pruning, workspace, destination))
