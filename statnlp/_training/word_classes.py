"""Word classes: found by the exchange algorithm or read from a file."""

import codecs
import re
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.classes import Exchange, transposed
from statnlp._runtime.input import PathLike, display_name
from statnlp._runtime.output import Output
from statnlp._runtime.threads import map_unordered, ranges, stop_if_abandoned
from statnlp._runtime.workspace import Workspace
from statnlp._text.files import Splitting, file_blocks
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, Vocabulary, find_word
from statnlp._trie.trie import CountLevel, Trie
from statnlp.errors import InputError, MemoryLimitError, _warn, whole_number

MAX_CLASSES = 4000  # Four tables of k by k numbers then take half a gigabyte.
_PASSES = 10
_SETTLED = 0.002  # the share of words that may still move in the last pass
_WORDS_PER_STEP = 1024
_MOST_TOKENS = 10**18  # so that no sum of the kernel's passes an int64
_SPACES = " \t\v\f"  # Other white space may be part of a word.
_LAST_SEPARATOR = re.compile(r"([,;]) *[^\s,;]+[\s,;]*$", re.ASCII)
_QUOTED = re.compile('".+"')


class WordClasses(Mapping[str, int]):
    """Maps each word to its class, from 0 to `k` - 1. Class 0 has the commonest word, and so on.

    `perplexities` are those of the text under a class bigram model without smoothing: at the start, and
    after each pass over the words. They never rise.
    """

    perplexities: tuple[float, ...]
    _classes: dict[str, int]
    _members: list[list[str]]

    def __init__(self) -> None:
        raise TypeError("WordClasses come from statnlp.word_classes")

    @classmethod
    def _of(cls, trie: Trie[CountLevel], clustering: "Clustering") -> "WordClasses":
        self, words = object.__new__(cls), list(Vocabulary(trie.vocabulary))
        ranked, classes = by_frequency(clustering.classes, np.asarray(trie.levels[0].counts))
        self.perplexities = tuple(np.exp(np.negative(clustering.log_likelihoods)).tolist())
        self._classes = dict(zip(map(words.__getitem__, ranked.tolist()), classes.tolist(), strict=True))
        self._members = [[] for _ in range(classes.max() + 1)]
        for word, number in self._classes.items():
            self._members[number].append(word)
        return self

    @property
    def k(self) -> int:
        return len(self._members)

    def words(self, number: int) -> list[str]:
        """The words of a class, the commonest first."""
        return list(self._members[whole_number("number", number, 0, self.k - 1)])

    def save(self, path: PathLike) -> None:
        """Write a word, a tab and its class on each line, class by class."""
        with Output(path) as output:
            self._write(output)

    def _write(self, output: Any) -> None:
        for number, words in enumerate(self._members):
            output.write("".join(f"{word}\t{number}\n" for word in words).encode(errors="surrogateescape"))

    def __getitem__(self, word: str) -> int:
        return self._classes[word]

    def __iter__(self) -> Iterator[str]:
        return iter(self._classes)

    def __len__(self) -> int:
        return len(self._classes)

    def __repr__(self) -> str:
        return f"<WordClasses: {len(self):,} words in {self.k:,} classes>"


class Clustering(NamedTuple):
    classes: np.ndarray  # of each word; `k` for the markers of a sentence and for words that never occur
    k: int
    log_likelihoods: list[float]  # in nats a token, at the start and after each pass


class Bigrams:
    """A text's bigrams, listed by their first word and by their second."""

    def __init__(self, trie: Trie[CountLevel], sizes: Sequence[int], workspace: Workspace) -> None:
        """`sizes` are the numbers of classes that will be asked for."""
        level, self._sizes, self._workspace = trie.levels[1], sizes, workspace
        words, at_once = len(trie.vocabulary), sorted(sizes)[-workspace.threads :]
        size = 40 * len(level) + 64 * words + sum(32 * (min(k, words) + 16) ** 2 + 8 * words for k in at_once)
        name = f"{max(sizes):,} classes of {len(level):,} bigrams"
        try:
            workspace.claim(name, size)
        except MemoryLimitError:  # Columns may take three quarters of any budget.
            raise workspace.too_small(4 * size, name) from None
        weakref.finalize(self, workspace.release, name)
        if max(np.asarray(each.counts).sum(dtype=np.float64) for each in trie.levels[:2]) > _MOST_TOKENS:
            raise InputError(
                f"classes take counts that add up to at most {_MOST_TOKENS:.0e}; count the text again"
            )
        self.counts = np.asarray(trie.levels[0].counts).astype(np.int64)
        offsets, counts = (np.asarray(column).astype(np.int64) for column in (level.offsets, level.counts))
        self._after = offsets, np.asarray(level.words), counts
        self._before = transposed(*self._after)
        # Foreign counts may list a word less often than its bigrams, which the kernel must not meet.
        for offsets, _, counts in (self._after, self._before):
            sums = np.diff(np.append(0, counts.cumsum())[offsets])
            sums[EOS] += sums[BOS]
            np.maximum(self.counts, sums, out=self.counts)
        self.counts[[BOS, EOS]] = 0, self.counts[[BOS, EOS]].max()  # The boundary is one event.
        ranked = np.argsort(-self.counts, kind="stable")[: np.count_nonzero(self.counts)]
        self.ranked = ranked[ranked != EOS].astype(np.uint32)
        if not len(self.ranked):
            raise InputError("the counts hold no words; count a text with one sentence a line")

    def cluster(self, warns: bool = True) -> list[Clustering]:
        """A clustering for each number of classes, each on one thread. No class is left empty."""
        sizes, workspace = self._sizes, self._workspace
        words, lock = len(self.ranked), threading.Lock()
        if warns and max(sizes) > words:
            _warn(f"the text has only {words:,} distinct words, and as many classes, not {max(sizes):,}")
        with workspace.progress.stage("Clustering words", _PASSES * sum(sizes)) as advance:

            def clustering(asked: int) -> Clustering:
                def report(passes: float) -> None:
                    stop_if_abandoned()
                    with lock:
                        advance(passes * asked)

                k = min(asked, words)
                classes = np.full(len(self.counts), k, np.uint32)
                classes[self.ranked] = np.arange(words) % k
                return self.improve(classes, k, _PASSES, report)

            if workspace.threads == 1 or len(sizes) == 1:
                return list(map(clustering, sizes))
            found = dict(map_unordered(clustering, ((size,) for size in sizes), workspace.threads))
            return [found[number] for number in range(len(sizes))]

    def improve(
        self, classes: np.ndarray, k: int, passes: int, advance: Callable[[float], None]
    ) -> Clustering:
        """Go on from these classes, which are changed in place. `advance` is told of the passes done."""
        exchange = Exchange(self._after, self._before, self.counts, classes, k)
        seen = self.counts[self.counts > 0]
        emissions, tokens = float((seen * np.log(seen)).sum()), int(seen.sum())
        objectives = [exchange.objective()]
        for left in reversed(range(passes)):
            moved = 0
            for start, stop in ranges(len(self.ranked), _WORDS_PER_STEP):
                moved += exchange.visit(self.ranked[start:stop])
                advance((stop - start) / len(self.ranked))
            objectives.append(exchange.objective())
            if moved <= _SETTLED * len(self.ranked):
                advance(left)
                break
        return Clustering(classes, k, [(objective + emissions) / tokens for objective in objectives])


def read_classes(path: PathLike) -> dict[str, str]:
    """Each word's class, which may have any name. Spaces, commas or semicolons may stand for the tabs.

    The table reader cannot serve: a word may be a bare quote or a comma, and there need be no header.
    """
    source = display_name(path)
    blocks = file_blocks(path, Splitting(1 << 20, keeps_boms=True), "utf-8", "strict")
    text = b"".join(block.checked() for block in blocks).removeprefix(codecs.BOM_UTF8)
    lines = {number: line.decode() for number, line in enumerate(text.splitlines(), 1) if line.strip()}
    marks = Counter(map(_separator, lines.values()))
    separator = next((mark for mark, times in marks.items() if times > len(lines) / 2), " ")
    rows = {number: fields for number, line in lines.items() if (fields := _fields(line, separator))}
    numbered = [fields[-1].isdecimal() for fields in rows.values()]
    if len(rows) > 1 and (len(rows[min(rows)]) == 1 or (not numbered[0] and all(numbered[1:]))):
        del rows[min(rows)]  # a header, in which pandas leaves the words' column unnamed
    columns = _columns(list(rows.values()))
    classes: dict[str, str] = {}
    for number, fields in rows.items():
        if len(fields) != len(columns):
            problem = f"there must be {len(columns)} fields ({', '.join(columns)}), not {len(fields)}"
            raise InputError(f"{source}, line {number}: {problem}")
        word, name = fields[columns.index("word")], fields[columns.index("class")]
        if classes.setdefault(word, name) != name:
            remedy = "put the word first" if word.isdecimal() and not name.isdecimal() else "give it only one"
            raise InputError(f"{source}, line {number}: {word[:40]!r} has a second class; {remedy}")
    if not classes:
        raise InputError(f"{source} holds no classes; write a word, a tab and its class on each line")
    return classes


def _separator(line: str) -> str:
    if "\t" in line.strip(_SPACES):
        return "\t"
    match = _LAST_SEPARATOR.search(line[-200:])  # The last is the true one, since a word may hold others.
    return match[1] if match else " "


def _fields(line: str, separator: str) -> list[str]:
    if separator in ",;":
        cells = [
            _unquoted(cell.strip(_SPACES)) for cell in line.rstrip(_SPACES + separator).rsplit(separator, 1)
        ]
    else:
        cells = line.split("\t") if separator == "\t" == _separator(line) else re.split(f"[{_SPACES}]", line)
    fields = [cell.strip(_SPACES) for cell in cells if cell.strip(_SPACES)]
    return list(map(_unquoted, fields)) if all(map(_QUOTED.fullmatch, fields)) else fields


def _unquoted(field: str) -> str:
    """Without the quotes that a spreadsheet puts around a field."""
    return field[1:-1].replace('""', '"') if _QUOTED.fullmatch(field) else field


def _columns(rows: list[list[str]]) -> tuple[str, ...]:
    counted = [row for row in rows if len(row) == 3 and re.fullmatch(r"\d{1,18}", row[2])]
    if counted and 2 * len(counted) >= len(rows):
        if not any(row[0].strip("01") for row in counted):  # Brown clustering names a class by its bits.
            return "class", "word", "frequency"
        if all(re.fullmatch(r"\d{1,18}", row[1]) for row in counted):
            # ClusterCat's order, by class and then commonest first, tells its two numbers apart.
            keys = [(int(name), -int(frequency)) for _, name, frequency in counted]
            if keys == sorted(keys):
                return "word", "class", "frequency"
    return "word", "class"


def labels_of_words(
    classes: Mapping[str, Any], name: str, trie: Trie[CountLevel], tokenizer: Tokenizer
) -> np.ndarray:
    """A number for each word's class. The words that have none share one."""
    labels, numbers = np.zeros(len(trie.vocabulary), np.int64), dict[Any, int]()
    for word, label in classes.items():
        found = find_word(trie.vocabulary.index, "<unk>" if word == tokenizer.unk else word)
        if found < 0 and _unquoted(word) not in classes:  # Spreadsheets quote some words, even between tabs.
            found = find_word(trie.vocabulary.index, _unquoted(word))
        if found < 0 and tokenizer.lowercase and word.lower() not in classes:
            found = find_word(trie.vocabulary.index, word.lower())
        if found >= 0:
            labels[found] = numbers.setdefault(label, len(numbers) + 1)
    counts = np.asarray(trie.levels[0].counts)[EOS + 1 :]
    missing, total = int(counts[labels[EOS + 1 :] == 0].sum()), int(counts.sum())
    if missing == total:
        raise InputError(f"no word of the text has a class in {name}; put the word first, then its class")
    if missing > total / 10:
        _warn(
            f"{missing / total:.0%} of the text's words have no class in {name}, and share one; "
            "make the classes from this text, with the same tokenizer and vocabulary"
        )
    return labels


def by_frequency(labels: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The words that occur, commonest first, and their classes, numbered in the order of first appearance."""
    ranked = np.argsort(~counts, kind="stable")[: np.count_nonzero(counts)]
    ranked = ranked[(ranked != BOS) & (ranked != EOS)]
    _, firsts, classes = np.unique(labels[ranked], return_index=True, return_inverse=True)
    return ranked, firsts.argsort().argsort()[classes]
