"""`count_table`: every re-estimating method's r*, side by side."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from statnlp._checks import whole_number
from statnlp.errors import OptionError
from statnlp.formats._binary import write_counts
from statnlp.lm._counting import TextOrCounts, TrainingText, open_workspace
from statnlp.lm._counts import Counts
from statnlp.lm._joint import JointEstimate
from statnlp.lm._training import open_fitter, used_heldout
from statnlp.ngram._limits import WordList
from statnlp.smoothing._estimator import Estimator
from statnlp.smoothing._reestimating import Reestimating, unseen_ngrams
from statnlp.smoothing._registry import ESTIMATORS, as_estimator
from statnlp.storage._output import Output
from statnlp.storage._scratch import Scratch
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._corpus import Text

_METHODS = {name: kind for name, kind in ESTIMATORS.items() if issubclass(kind, Reestimating)}


@dataclass(frozen=True)
class CountTable:
    """Row by row: a count r, the number of n-grams that have it, and its r* by each method's name."""

    order: int
    r: list[int]
    n_r: list[int]
    r_star: dict[str, list[float]]
    estimates: dict[str, JointEstimate] = field(repr=False, compare=False)
    counts: Counts = field(repr=False, compare=False)


def count_table(
    text: TextOrCounts,
    order: int | None = None,
    *,
    rows: int = 10,
    heldout: Text | None = None,
    vocab: WordList | None = None,
    min_count: int | None = None,
    vocab_size: int | None = None,
    tokenizer: PathLike | None = None,
    lowercase: bool | None = None,
    unk: str | None = None,
    out: PathLike | None = None,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = False,
) -> CountTable:
    """Count as `count` does, and re-estimate the counts of the highest order by every method.

    The `rows` are r = 0 and the lowest counts that occur. Given counts and not text, it leaves out deleted
    estimation and, without `heldout`, lidstone and held-out.
    """
    rows = whole_number("rows", rows, 1)
    with ExitStack() as stack:
        output = None if out is None else stack.enter_context(Output(out))
        scratch = stack.enter_context(Scratch(temp_dir))
        source = TrainingText(text, order, tokenizer, lowercase, unk, vocab, min_count, vocab_size, scratch)
        workspace = stack.enter_context(open_workspace(threads, progress, memory, temp_dir, executor))
        fitter, order = open_fitter(workspace, source, heldout, once=False), source.order
        methods = [kind() for kind in _METHODS.values()]
        fits = [(method, fitter.parameters(method, order)) for method in methods if fitter.can_fit(method)]
        seen = Counts._of(fitter.counts(), source.tokenizer).count_of_counts()
        if output is not None:
            with workspace.progress.stage("Writing"):
                write_counts(output, fitter.counts(), source.tokenizer)
        counts = Counts._of(fitter.counts().with_columns(workspace.outliving), source.tokenizer)
    estimates = {method.name: JointEstimate._of(counts, order, seen, method, fit) for method, fit in fits}
    n = {0: unseen_ngrams(Counter(seen), len(counts.vocabulary) - 1, order)} | seen
    r = list(n)[:rows]
    r_star = {name: estimate.r_star(r).tolist() for name, estimate in estimates.items()}
    return CountTable(order, r, [n[count] for count in r], r_star, estimates, counts)


def estimate_jointly(
    counts: Counts, smoothing: str | Estimator, order: int, heldout: Text | None
) -> JointEstimate:
    estimator = as_estimator(smoothing)
    if not isinstance(estimator, Reestimating):
        raise OptionError(f"{estimator.name} gives no joint probabilities; choose from {', '.join(_METHODS)}")
    if estimator._uses_halves:
        raise OptionError(f"{estimator.name} must split the text; use count_table(text).estimates instead")
    source = TrainingText(counts, order)
    with Workspace() as workspace:
        fitter = open_fitter(workspace, source, used_heldout(estimator, source, heldout), once=False)
        parameters = fitter.parameters(estimator, order)
    return JointEstimate._of(counts, order, counts.count_of_counts(order), estimator, parameters)
