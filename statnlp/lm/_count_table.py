"""`count_table`: every re-estimating method's r*, side by side."""

from collections import Counter
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from typing import Any

from statnlp._checks import whole_number
from statnlp._table import Table
from statnlp.counts._data import CountData
from statnlp.counts._joint import METHODS, JointEstimate
from statnlp.counts._plot import draw
from statnlp.counts._saving import CountsOutput
from statnlp.counts._sources import CountFiles, TrainingText
from statnlp.lm._counting import TextOrCounts, unwrapped, write_counts_file
from statnlp.lm._counts import Counts
from statnlp.ngram._limits import WordList, WordOptions
from statnlp.smoothing._reestimating import unseen_ngrams
from statnlp.storage._plots import figure_or_file
from statnlp.storage._resources import Resources
from statnlp.storage._streams import PathLike
from statnlp.text._corpus import Text
from statnlp.text._tokenizer import TokenizerOptions


@dataclass(frozen=True)
class CountTable:
    """Row by row: a count r, the number of n-grams that have it, and its r* by each method's name."""

    order: int
    r: list[int]
    n_r: list[int]
    r_star: dict[str, list[float]]
    estimates: dict[str, JointEstimate] = field(repr=False, compare=False)
    counts: Counts = field(repr=False, compare=False)

    def plot(self, path: PathLike | None = None) -> Any:
        """Draw N_r against r, with the Good-Turing fit.

        Saves a .png, .svg or .pdf file or, without a path, returns the Matplotlib figure.
        """
        return figure_or_file(lambda: draw(self.counts.count_of_counts(self.order), self.order), path)

    def __str__(self) -> str:
        return str(self._table())

    def _repr_html_(self) -> str:
        return self._table().html(f"The r* of {self.order}-grams seen r times, by each method")

    def _table(self) -> Table:
        sizes = [f"{n_r:,}" if n_r < 10**12 else f"{n_r:.4g}" for n_r in self.n_r]
        columns = [[f"{r_star:.5g}" for r_star in column] for column in self.r_star.values()]
        return Table(zip(self.r, sizes, *columns, strict=True), ["r", "N_r", *self.r_star], ">")


def count_table(
    text: TextOrCounts | None = None,
    order: int | None = None,
    *,
    read_counts: CountFiles | None = None,
    rows: int = 10,
    heldout: Text | None = None,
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
    least_count: int | None = None,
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
    output = CountsOutput.if_named(out, format, least_count)
    with ExitStack() as stack:
        stack.enter_context(output or nullcontext())
        workspace = stack.enter_context(Resources(threads, progress, memory, temp_dir, executor).workspace())
        reading, words = (
            TokenizerOptions(tokenizer, lowercase, unk, fold),
            WordOptions(vocab, min_count, vocab_size, lexicon),
        )
        source = TrainingText(unwrapped(text), order, reading, words, workspace, read_counts, verify)
        source.refuse_replacing(out, heldout, merges=True)
        source.leave_out(heldout)
        source.add_text_counts(workspace)
        source.refuse_losing_counts(out)
        fitter, order = source.fitter(workspace, heldout, once=False), source.order
        methods = [kind() for kind in METHODS.values()]
        fits = [(method, fitter.parameters(method, order)) for method in methods if fitter.can_fit(method)]
        counted = CountData(fitter.counts(), source.tokenizer)
        seen, counts = counted.count_of_counts(order), write_counts_file(output, counted, workspace)
    estimates = {each.name: JointEstimate._of(counts._data, order, seen, each, fit) for each, fit in fits}
    n = {0: unseen_ngrams(Counter(seen), len(counts.vocabulary) - 1, order)} | seen
    r = list(n)[:rows]
    r_star = {name: estimate.r_star(r).tolist() for name, estimate in estimates.items()}
    return CountTable(order, r, [n[count] for count in r], r_star, estimates, counts)
