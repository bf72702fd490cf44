"""`Counts`, and what makes or reads them without a model: `count`, `count_table` and `word_classes`."""

import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from statnlp._models.trie import read_counts, write_counts
from statnlp._runtime.container import Container
from statnlp._runtime.input import PathLike
from statnlp._runtime.output import Output
from statnlp._runtime.plots import figure_or_file
from statnlp._runtime.resources import Resources
from statnlp._runtime.terminal import Table
from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import Corpus, Text
from statnlp._text.tokenizer import TextOptions
from statnlp._text.vocabulary import Vocabulary
from statnlp._training.counts import CountData, NGram, draw
from statnlp._training.joint import METHODS, JointEstimate, estimate_jointly
from statnlp._training.pipeline import Fitter
from statnlp._training.sources import CountFiles, CountOptions, TrainingText
from statnlp._training.text_counts import CountsOutput
from statnlp._training.word_classes import MAX_CLASSES, Bigrams, WordClasses
from statnlp._trie.counting import token_total
from statnlp._trie.trie import branches
from statnlp.errors import whole_number
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._reestimating import unseen_ngrams

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Counts:
    """N-gram counts, from `statnlp.count` or `Counts.load`. `train` takes them in place of text."""

    _data: CountData

    def __init__(self) -> None:
        raise TypeError("Counts come from statnlp.count or Counts.load")

    @classmethod
    def _of(cls, data: CountData) -> "Counts":
        counts = object.__new__(cls)
        counts._data = data
        return counts

    @classmethod
    def load(cls, path: PathLike, *, verify: bool = True) -> "Counts":
        """Open a counts file. `verify=False` skips its checksums."""
        return cls._of(CountData(*read_counts(Container.open(path, verify=verify)), os.path.abspath(path)))

    def save(self, path: PathLike, *, format: str | None = None, least_count: int | None = None) -> None:
        """Write "binary" counts, or "text": a line "w1 w2<TAB>count" for each n-gram.

        The default is text for a name in .txt or .tsv. Text leaves out n-grams rarer than `least_count`.
        """
        output = CountsOutput(path, format, least_count)
        with output, Workspace() as workspace:
            output.save(self._data, workspace)

    @property
    def order(self) -> int:
        return self._data.trie.order

    @property
    def ngram_counts(self) -> tuple[int, ...]:
        """The number of distinct n-grams of each order, from 1 up."""
        return self._data.trie.sizes

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self._data.trie.vocabulary)

    @property
    def sentences(self) -> int:
        return self._data.sentences

    @property
    def tokens(self) -> int:
        """The number of words, plus one `</s>` a sentence."""
        return token_total(self._data.trie) - self.sentences

    @property
    def settings(self) -> dict[str, Any]:
        """How the text was read."""
        return self._data.tokenizer.settings

    def __getitem__(self, ngram: NGram) -> int:
        """How often an n-gram occurs. It is text, such as "<s> the", or a sequence of tokens."""
        return self._data.count(self._data.ids(ngram))

    def __contains__(self, ngram: NGram) -> bool:
        return self[ngram] > 0

    __iter__ = None  # Otherwise Python would iterate by indexing with 0, 1, 2, ...

    def ngrams(self, order: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The n-grams of one order, by default the highest: a sorted row of word ids for each, and its count.

        The unigrams are the whole vocabulary, even words with a count of zero.
        """
        order = self._checked_order(order)
        size = self.ngram_counts[order - 1]
        ids, counts, start = np.empty((size, order), np.uint32), np.empty(size, np.int64), 0
        for batch in self.ngram_batches(order):
            stop = start + len(batch[1])
            ids[start:stop], counts[start:stop] = batch
            start = stop
        return ids, counts

    def ngram_batches(
        self, order: int | None = None, *, size: int = 1 << 16
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`ngrams`, at most `size` at a time."""
        levels = self._data.trie.levels[: self._checked_order(order)]
        size = whole_number("size", size, 1)
        counts = levels[-1].counts
        return (
            (branch.rows(), np.array(counts[branch.ngrams], np.int64)) for branch in branches(levels, size)
        )

    def count_of_counts(self, order: int | None = None) -> dict[int, int]:
        """N_r by rising r: how many n-grams occur r times. The unigram `<s>` is left out."""
        return self._data.count_of_counts(self._checked_order(order))

    def joint(
        self, smoothing: str | Estimator, *, order: int | None = None, heldout: Text | None = None
    ) -> JointEstimate:
        """The probabilities of whole n-grams under mle, laplace, lidstone, held-out or good-turing."""
        return estimate_jointly(self._data, smoothing, self._checked_order(order), heldout)

    def _checked_order(self, order: int | None) -> int:
        return self.order if order is None else whole_number("order", order, 1, self.order)

    def __repr__(self) -> str:
        return f"<Counts of order {self.order}, {sum(self.ngram_counts):,} n-grams>"

    def __reduce__(self) -> tuple[Any, ...]:
        stream = io.BytesIO()
        write_counts(stream, self._data.trie, self._data.tokenizer)
        return _from_bytes, (stream.getvalue(),)


TextOrCounts = Text | Counts | Sequence[Counts | Corpus | os.PathLike[str]]


def count(
    text: TextOrCounts | None = None,
    order: int | None = None,
    *,
    read_counts: CountFiles | None = None,
    verify: bool = True,
    out: PathLike | None = None,
    format: str | None = None,
    least_count: int | None = None,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = False,
    **options: "Unpack[TextOptions]",
) -> Counts:
    """Count n-grams once, to train many models on them. The arguments are those of `train`.

    Counts and counts files among the input are merged with each other and with any text. `format` and
    `least_count` are those of `Counts.save`.
    """
    output = CountsOutput.if_named(out, format, least_count)
    repairs = output is None or not output.is_text  # Lines of text would pass for counts that somebody gave.
    counting = CountOptions(read_counts, verify=verify, takes_cut_offs=True, repairs=repairs, merges=True)
    resources = Resources(
        threads=threads, progress=progress, memory=memory, temp_dir=temp_dir, executor=executor
    )
    with output or nullcontext(), resources.workspace() as workspace:
        source = TrainingText.open(unwrapped(text), order, options, workspace, counting=counting, out=out)
        return _delivered(output, CountData(source.count(workspace), source.tokenizer), workspace)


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
    verify: bool = True,
    out: PathLike | None = None,
    format: str | None = None,
    least_count: int | None = None,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = False,
    **options: "Unpack[TextOptions]",
) -> CountTable:
    """Count as `count` does, and re-estimate the counts of the highest order by every method.

    The `rows` are r = 0 and the lowest counts that occur. Given counts and not text, it leaves out deleted
    estimation and, without `heldout`, lidstone and held-out.
    """
    rows = whole_number("rows", rows, 1)
    output = CountsOutput.if_named(out, format, least_count)
    counting = CountOptions(read_counts, verify=verify, merges=True)
    resources = Resources(
        threads=threads, progress=progress, memory=memory, temp_dir=temp_dir, executor=executor
    )
    with output or nullcontext(), resources.workspace() as workspace:
        source = TrainingText.open(
            unwrapped(text), order, options, workspace, counting=counting, heldout=heldout, out=out
        )
        fitter, order = Fitter(workspace, source.read(workspace), source.order), source.order
        methods = [kind() for kind in METHODS.values()]
        fits = [(method, fitter.parameters(method, order)) for method in methods if fitter.can_fit(method)]
        counted = CountData(fitter.counts, source.tokenizer)
        seen, counts = counted.count_of_counts(order), _delivered(output, counted, workspace)
    estimates = {each.name: JointEstimate._of(counts._data, order, seen, each, fit) for each, fit in fits}
    n = {0: unseen_ngrams(Counter(seen), len(counts.vocabulary) - 1, order)} | seen
    r = list(n)[:rows]
    r_star = {name: estimate.r_star(r).tolist() for name, estimate in estimates.items()}
    return CountTable(order, r, [n[count] for count in r], r_star, estimates, counts)


def word_classes(
    text: TextOrCounts | None = None,
    k: int = 100,
    *,
    read_counts: CountFiles | None = None,
    verify: bool = True,
    out: PathLike | None = None,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = False,
    **options: "Unpack[TextOptions]",
) -> WordClasses:
    """Put words that have the same neighbours in the same class, by the exchange algorithm.

    k: the number of classes, from 1 to 4,000.
    out: also save the classes, as `WordClasses.save` does.

    The other arguments are those of `train`. The result depends only on the text's bigram counts.
    """
    k = whole_number("k", k, 1, MAX_CLASSES)
    counting = CountOptions(read_counts, verify=verify)
    resources = Resources(
        threads=threads, progress=progress, memory=memory, temp_dir=temp_dir, executor=executor
    )
    with nullcontext() if out is None else Output(out) as output, resources.workspace() as workspace:
        source = TrainingText.open(unwrapped(text), 2, options, workspace, counting=counting, out=out)
        trie = source.count(workspace)
        classes = WordClasses._of(trie, *Bigrams(trie, [k], workspace).cluster())
        if output is not None:
            classes._write(output)
        return classes


def unwrapped(text: TextOrCounts | None) -> Any:
    """The input of `train` or `count`, as `TrainingText` takes it."""
    items = [text] if isinstance(text, Counts) else text
    if isinstance(items, list | tuple) and items and isinstance(items[0], Counts | os.PathLike):
        return [item._data if isinstance(item, Counts) else item for item in items]
    return text


def _delivered(output: CountsOutput | None, counts: CountData, workspace: Workspace) -> Counts:
    """Write the counts if there is a file, and return them, needing the temporary folder no longer."""
    if output is not None:
        output.save(counts, workspace)
    return Counts._of(CountData(counts.trie.with_columns(workspace.detach), counts.tokenizer))


def _from_bytes(content: bytes) -> Counts:
    return Counts._of(CountData(*read_counts(Container(content, "the pickled counts"))))
