"""Text counts: lines of an n-gram's words and its count, in any order.

If each order adds up to the one below, as the counts of a text do, only the longest n-grams and those that
end a sentence are sorted, since the others are their prefixes. Sums of randomly hashed counts show whether
they add up, without a look-up. Other counts have cut-offs, and every n-gram is sorted.
"""

import os
import re
import secrets
from bisect import bisect
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.counting import Records, take
from statnlp._core.text import BadLine, count_text, parse_counts
from statnlp._core.words import Words, WordSet
from statnlp._models.metadata import Metadata, OutputWithSideFile
from statnlp._models.trie import write_counts
from statnlp._runtime.columns import Column, chunks, index_dtype
from statnlp._runtime.container import refuse_foreign_name
from statnlp._runtime.input import PathLike, display_name, is_stream
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.blocks import Block
from statnlp._text.corpus import TextSource
from statnlp._text.files import Splitting, content_suffix, file_blocks
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, MARKERS, UNK, sorted_vocabulary
from statnlp._training.counts import CountData
from statnlp._trie.counting import (
    PAD,
    PackedRecords,
    RecordSource,
    check_token_total,
    count_records,
    padded,
    records_with_suffixes,
    shard_rows,
    without_padding,
)
from statnlp._trie.tokens import claim_vocabulary, collect_words
from statnlp._trie.trie import MAX_ORDER, CountLevel, Trie, local_offsets
from statnlp.errors import InputError, OptionError, _warn, whole_number

_BYTES_PER_TEXT_BYTE = 12  # what parsing holds
_LAYOUT = "each line needs an n-gram's words, a tab or a space, and then its count"
_PROBLEMS = {
    "count": f"does not end in a whole number below 2^63; {_LAYOUT}, with no header",
    "no words": f"has only a number; {_LAYOUT}",
    "too long": f"has more than the limit of {MAX_ORDER} words; {_LAYOUT}",
    "marker": "has <s> after a word, or </s> before one; count each sentence alone, with one of each",
}
_MARKER = re.compile(rb"<(?<!\S<)/?s>(?!\S)")
_CAPITAL_MARKER = re.compile(rb"<(?<!\S<)(/?)S>(?!\S)")
CUT_OFF_REMEDY = "as `smoothing`, only witten-bell, absolute and stupid-backoff take them, without `classes`"
FORMATS = ("binary", "text")


class Orders(NamedTuple):
    """Which orders to read."""

    highest: int | None  # by default, the files' own
    needs_all: bool = True  # whether files that stop short of `highest` are refused
    takes_cut_offs: bool = False
    repairs: bool = True  # whether a count that is below those of its extensions is raised, or else refused


class _Sums(NamedTuple):
    """Those of the n-grams of one length; see `CountSums` in text_counts.hpp."""

    total: int = 0
    continued: int = 0
    preceded: int = 0
    prefixes: int = 0
    suffixes: int = 0


class _Leaves(NamedTuple):
    """A block's n-grams, padded as `gather_leaves` in text_counts.hpp says."""

    words: Column  # the text of `Words`
    rows: Column  # positions in `words`, with one for each item of `sums` in a row
    counts: Column
    sums: list[list[int]]
    size: int  # in bytes


def read_text_counts(
    workspace: Workspace,
    files: TextSource,
    tokenizer: Tokenizer,
    orders: Orders,
    cut: Callable[[Splitting], Iterable[Block]] | None = None,
) -> Trie[CountLevel]:
    """The sum of the files' counts.

    The words are tokens already, so `tokenizer` only respells them. `cut` gives the files' blocks, where they
    are not read in the usual way.
    """
    words, sums = WordSet(), [_Sums()] * MAX_ORDER
    words.add(MARKERS)
    size = files.size()
    builders = [workspace.builder(dtype, (size or 0) // 8) for dtype in (np.uint32, np.uint64, np.uint32)]
    places = []  # each block's width, and its part of the rows, the counts and the word ids
    splitting = Splitting(32 * workspace.rows(32 * _BYTES_PER_TEXT_BYTE), plain_words=True, keeps_boms=True)
    spelling = Tokenizer(unk=tokenizer.unk) if tokenizer.is_subword else replace(tokenizer, name="whitespace")
    key = secrets.randbits(64)  # No result depends on it.
    decoding = files.reading.encoding, files.reading.errors
    usual = (block for path in files.paths for block in file_blocks(path, splitting, *decoding))
    markers = _Markers(files)
    jobs = (
        (block, spelling, orders, key) for block in map(markers.respelled, cut(splitting) if cut else usual)
    )
    with workspace.progress.stage("Reading counts", size) as advance:
        for leaves in workspace.map(_parse, jobs):
            word_ids = collect_words(workspace, words, Words(np.asarray(leaves.words)))
            pieces = list(zip(builders, (leaves.rows, leaves.counts, word_ids), strict=True))
            places.append((len(leaves.sums), [slice(len(to), len(to) + len(new)) for to, new in pieces]))
            for builder, piece in pieces:
                builder.append(piece)
            for depth, more in enumerate(leaves.sums):
                sums[depth] = _Sums(*map(sum, zip(sums[depth], more, strict=True)))
            advance(leaves.size)
    order, has_cut_offs = _order_and_cut_offs(sums, orders, files.name)
    check_token_total(sum(each.total for each in sums) if has_cut_offs else sums[0].total)
    kept = None
    if any(markers.are_capitals.values()):
        unknown = words.add(Words(b"<UNK>\n"))
        kept = np.arange(len(words)) != unknown
    vocabulary, new_ids = sorted_vocabulary(words.release(), kept)
    claim_vocabulary(workspace, vocabulary)
    packing = Records(order, len(vocabulary), True)
    rows, counts, ids = (builder.finish() for builder in builders)
    pack = _pack_all if has_cut_offs else _pack_leaves
    longest = max(width for width, _ in places)
    packing_jobs = (
        (rows[at[0]], counts[at[1]], workspace.share(take(new_ids, np.asarray(ids[at[2]]))), packing, longest)
        for _, at in places
        if at[1].start < at[1].stop
    )
    most_records = len(counts) * (order - 1 if has_cut_offs else 1)
    records = workspace.collect(pack, packing_jobs, np.uint64, most_records * packing.limbs)
    step = shard_rows(workspace, len(records) // packing.limbs, packing, order)
    sources: list[RecordSource] = [
        PackedRecords(records[start:stop], packing.limbs)
        for start, stop in ranges(len(records), step * packing.limbs)
    ]
    rows = counts = ids = records = np.empty(0)  # Their memory goes to the sort.
    dtype = index_dtype(2 * sums[0].total)  # with as many <s> as there may be
    trie = count_records(
        workspace, sources, packing, step, vocabulary, order, np.dtype(np.uint64) if has_cut_offs else dtype
    )
    if has_cut_offs:
        _check_unigrams(trie, files.name)
        trie = without_padding(workspace, trie)
        if not orders.repairs:
            _refuse_raised(trie, sums, files.name)
    unigrams = np.asarray(trie.levels[0].counts)
    unigrams[BOS] = max(unigrams[BOS], unigrams[EOS])
    if not unigrams[EOS]:
        dropped = "" if unigrams[BOS] else ", and any count of <s> is left out"
        _warn(f"{files.name} has no </s>, so it says nothing of how often a sentence ends{dropped}")
    return trie


class _Markers:
    """<S> and </S> are a file's markers, unless it has the usual ones anywhere: then they are words."""

    def __init__(self, files: TextSource) -> None:
        self._files = {display_name(path): path for path in files.paths if not is_stream(path)}
        self._decoding = files.reading.encoding, files.reading.errors
        self.are_capitals: dict[str, bool] = {}  # for each file that has shown a marker

    def respelled(self, block: Block) -> Block:
        name = block.source
        if name not in self.are_capitals:
            if _MARKER.search(block.data):
                self.are_capitals[name] = False
            elif _CAPITAL_MARKER.search(block.data):
                self.are_capitals[name] = not self._has_usual(name)
        if not self.are_capitals.get(name):
            return block
        if name not in self._files and _MARKER.search(block.data):  # A pipe could not be searched ahead.
            raise InputError(f"{name} has both <S> and <s> for a marker; save it as a file first")
        return replace(block, data=_CAPITAL_MARKER.sub(rb"<\1s>", block.data))

    def _has_usual(self, name: str) -> bool:
        blocks = (
            file_blocks(self._files[name], Splitting(1 << 20), *self._decoding) if name in self._files else ()
        )
        return any(_MARKER.search(block.data) for block in blocks)


def _check_unigrams(padded_trie: Trie[CountLevel], name: str) -> None:
    """Cut-offs leave each word of an n-gram its own count, and a file that is cut short does not."""
    bigrams, start = padded_trie.levels[1], 0
    offsets, is_lacking = np.asarray(bigrams.offsets), np.ones(bigrams.histories, bool)
    is_used = np.diff(offsets) > 0
    for words in chunks(bigrams.words):
        is_lacking[offsets.searchsorted(start + np.flatnonzero(words == PAD), "right") - 1] = False
        is_used[words], start = True, start + len(words)
    lacking = int(np.count_nonzero((is_lacking & is_used)[EOS + 1 :]))
    problem = f"in {name}, {lacking:,} of {len(is_used) - len(MARKERS):,} words have n-grams but no unigram"
    if lacking > max(10, len(is_used) // 10):
        raise InputError(f"{problem}, as if the counts were cut short; give all of them")
    if lacking:
        _warn(f"{problem}, so their counts are taken from those")


def _refuse_raised(trie: Trie[CountLevel], sums: list[_Sums], name: str) -> None:
    for order, (level, given) in enumerate(zip(trie.levels, sums, strict=False), 1):
        total = sum(int(counts.sum()) for counts in chunks(level.counts))
        if total - (int(level.counts[BOS]) if order == 1 else 0) > given.total:
            raise InputError(
                f"some {order}-grams in {name} are missing or rarer than their extensions, so the lines "
                "would have counts that nobody gave; save binary counts, in which those are raised"
            )


def _parse(block: Block, spelling: Tokenizer, orders: Orders, key: int) -> _Leaves:
    tokens, text = WordSet(len(block.data) // 128), block.lines(spelling).text
    tokens.add(MARKERS)
    ids, line_ends = block.word_ids(tokens, text)
    try:
        words, rows, counts, sums = parse_counts(
            tokens.words(), ids, line_ends, orders.highest or MAX_ORDER, key, orders.takes_cut_offs
        )
    except BadLine as error:
        kind, line = error.args
        shown = text.splitlines()[line][:200].decode(errors="replace").strip()
        raise block.line_error(line, f"{shown[:60]!r} {_PROBLEMS[kind]}") from None
    return _Leaves(words.text, rows, counts, sums, len(block.data))


def _order_and_cut_offs(sums: list[_Sums], orders: Orders, name: str) -> tuple[int, bool]:
    """The order of the result, and whether some order up to it fails to add up to the one below."""
    wanted = orders.highest
    highest = max((order for order, each in enumerate(sums, 1) if each.total), default=0)
    if not highest:
        raise InputError(f"{name} holds no counts{f' up to order {wanted}' if wanted else ''}; {_LAYOUT}")
    top, has_cut_offs = wanted if wanted and orders.needs_all else highest, False
    too_high = OptionError(
        f"the counts go up to order {highest}, not {wanted}; use `order={highest}`, or count the text again"
    )
    for order in range(1, top):
        shorter, longer = sums[order - 1 : order + 1]
        if (shorter.continued, shorter.preceded) == (longer.prefixes, longer.suffixes):
            continue
        if order == highest:
            raise too_high
        if not (shorter.total and longer.total):
            lacking = order + bool(shorter.total)
            raise InputError(f"{name} has no {lacking}-grams; give the counts of every order from 1 up")
        if not orders.takes_cut_offs:
            raise InputError(
                f"the {order + 1}-grams in {name} do not add up to its {order}-grams, as when rare ones are "
                f"cut off or <s> and </s> are left out; {CUT_OFF_REMEDY}; or use `order={order}`"
            )
        has_cut_offs = True
    if has_cut_offs and top > highest:
        raise too_high
    return top, has_cut_offs


def _pack_leaves(rows: Column, counts: Column, new_ids: Column, packing: Records, longest: int) -> np.ndarray:
    ngrams = take(np.asarray(new_ids), np.asarray(rows)).reshape(len(counts), -1)
    kept = ngrams[:, -1] != PAD if ngrams.shape[1] == longest else ngrams[:, -1] == EOS
    kept = slice(None) if kept.all() else kept
    return packing.from_rows(ngrams[kept], np.asarray(counts)[kept])


def _pack_all(rows: Column, counts: Column, new_ids: Column, packing: Records, longest: int) -> np.ndarray:
    ngrams = take(np.asarray(new_ids), np.asarray(rows)).reshape(len(counts), -1)
    return records_with_suffixes(packing, padded(ngrams, longest), np.asarray(counts))


def write_text_counts(
    output: Any,
    trie: Trie[CountLevel],
    workspace: Workspace,
    orders: Container[int] | None = None,
    with_unseen: bool = True,
    least_count: int = 1,
) -> None:
    """Write the n-grams of `orders`, by default all, to an `Output` or a binary stream.

    `with_unseen` also lists the words whose count is 0, so that reading gives the same vocabulary.
    """
    words = trie.vocabulary.words
    written = [orders is None or order in orders for order in range(1, trie.order + 1)]
    levels = trie.with_columns(workspace.share).levels
    splitter = _ForestSplitter(levels, words, workspace.rows(48 * trie.order))
    spellings = [workspace.share(array) for array in (words.text, words.offsets)]
    jobs = (
        (*spellings, splitter.marker_places, forest, written[forest.depth :], with_unseen, least_count)
        for forest in splitter.forests(b"", 0, 0, len(words))
    )
    with workspace.progress.stage("Writing", sum(trie.sizes)) as advance:
        for text, size in workspace.map(_lines, jobs):
            for chunk in chunks(text):
                output.write(chunk.data)
            advance(size)


class _Forest(NamedTuple):
    """Some siblings and their extensions, which are consecutive nodes on each level."""

    history: bytes
    depth: int
    slices: list[tuple[Column, Column, Column]]  # words, counts, and the offsets of their children


class _ForestSplitter:
    """Cuts a trie into forests of at most `rows` n-grams, in the order of their lines."""

    def __init__(self, levels: Sequence[CountLevel], words: Words, rows: int) -> None:
        self._levels, self._words, self._rows = levels, words, rows
        ids = range(len(words))
        places = [bisect(ids, words.word(id), len(MARKERS), key=words.word) for id in (UNK, BOS, EOS)]
        self.marker_places = np.array(places, np.uint32)

    def forests(self, history: bytes, depth: int, first: int, last: int) -> Iterator[_Forest]:
        """Those of the siblings from `first` up to `last`."""
        level, slices = self._levels[depth], self._slices(depth, first, last)
        if sum(len(words) for words, _, _ in slices) <= self._rows:
            yield _Forest(history, depth, slices)
        elif last - first == 1:
            yield _Forest(history, depth, slices[:1])
            history += self._words.word(level.words[first]) + b" "
            yield from self.forests(history, depth + 1, *np.asarray(slices[0][2]).tolist())
        else:
            for start, stop in self._parts(level.words[first:last]):
                if start < stop:
                    yield from self.forests(history, depth, first + start, first + stop)

    def _parts(self, siblings: Column) -> list[tuple[int, int]]:
        """Two halves or, if there are markers, each of them and the runs around it, in byte order."""
        if siblings[0] > EOS:
            return [(0, len(siblings) // 2), (len(siblings) // 2, len(siblings))]
        ids = np.asarray(siblings)
        parts, start = [], int(ids.searchsorted(EOS + 1))
        for marker in reversed(range(start)):
            stop = int(ids.searchsorted(self.marker_places[ids[marker]]))
            parts += [(start, stop), (marker, marker + 1)]
            start = stop
        return [*parts, (start, len(ids))]

    def _slices(self, depth: int, first: int, last: int) -> list[tuple[Column, Column, Column]]:
        slices = []
        for level, longer in zip(self._levels[depth:], [*self._levels[depth + 1 :], None], strict=True):
            children = np.zeros(1, np.uint32) if longer is None else longer.offsets[first : last + 1]
            slices.append((level.words[first:last], level.counts[first:last], children))
            first, last = int(children[0]), int(children[-1])
        return slices


def _lines(
    text: Column,
    offsets: Column,
    marker_places: Column,
    forest: _Forest,
    written: list[bool],
    unseen: bool,
    least_count: int,
) -> tuple[np.ndarray, int]:
    slices = [
        (np.asarray(words), np.asarray(counts), local_offsets(children), is_written)
        for (words, counts, children), is_written in zip(forest.slices, written, strict=False)
    ]
    words = Words(np.asarray(text), np.asarray(offsets))
    unseen = unseen and not forest.depth and least_count == 1
    lines = count_text(words, np.asarray(marker_places), forest.history, slices, unseen, least_count)
    return lines, sum(len(each[0]) for each in slices)


class CountsOutput(OutputWithSideFile):
    """A file of counts. Without a `format`, its name chooses one."""

    def __init__(self, path: PathLike, format: str | None = None, least_count: int | None = None) -> None:
        if format not in (None, *FORMATS):
            raise OptionError(f"the `format` of counts must be binary or text, not {format!r}")
        self.is_text = format == "text" or (format is None and content_suffix(path) in (".txt", ".tsv"))
        if format is None and not self.is_text:
            refuse_foreign_name(path, "counts", "end the name in .counts, or in .txt or .tsv for text")
        if least_count is not None and not self.is_text:
            raise OptionError(
                f"`least_count` applies to text, but {os.fspath(path)} would be binary; "
                'end its name in .txt, or give `format="text"`'
            )
        self._least_count = 1 if least_count is None else whole_number("least_count", least_count, 1)
        super().__init__(path)

    @classmethod
    def if_named(
        cls, out: PathLike | None, format: str | None, least_count: int | None
    ) -> "CountsOutput | None":
        if out is None and (format, least_count) != (None, None):
            option = "least_count" if format is None else "format"
            raise OptionError(f"`{option}` applies to a saved file; give `out` too")
        return None if out is None else cls(out, format, least_count)

    def save(self, counts: CountData, workspace: Workspace) -> None:
        if self.is_text:
            self.metadata = Metadata(counts.tokenizer)
            write_text_counts(self, counts.trie, workspace, least_count=min(self._least_count, 2**63))
        else:
            with workspace.progress.stage("Writing"):
                write_counts(self, counts.trie, counts.tokenizer)
