"""ARPA files as SRILM's programs load and write them."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from io import BufferedReader
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.arpa import entry_text, word_cells
from statnlp._core.words import Words
from statnlp._models.arpa.format import SPELLING
from statnlp._models.arpa.reader import OTHER_UNKS, ArpaReader
from statnlp._models.arpa.source import ArpaSource
from statnlp._models.base import ZERO, ArpaDialect, LoadOptions, ModelData
from statnlp._models.binary import read_model
from statnlp._models.files import format_of
from statnlp._models.metadata import PREFIX, Metadata, metadata_in
from statnlp._models.trie import MODEL, TrieScorer, trie_contents
from statnlp._runtime.columns import Column, chunks
from statnlp._runtime.container import Container, write_container
from statnlp._runtime.input import display_name, open_input
from statnlp._runtime.output import Output
from statnlp._runtime.threads import ranges
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import BOS, EOS, NO_WORD, UNK, WordTable
from statnlp._training.convert import refuse_filler
from statnlp._trie.trie import Branch, Level, Trie, branches
from statnlp._trie.walk import NO_BACKOFF
from statnlp.compat._srilm.inputs import Spelling
from statnlp.compat._srilm.listed import (
    ListedLevel,
    ListedTrie,
    all_but,
    listing,
    with_only,
    with_prefixes,
    with_swapped,
    with_words,
)
from statnlp.errors import FormatError, OptionError

NEAR_ZERO = -90  # A log probability below this is -99, or that with back-off weights added.

# Words are any bytes, and none stands for a marker. Kaldi's scripts shorten sections with `grep -v`.
_DIALECT = ArpaDialect(other_unks=(), missing_unk=-100, any_bytes=True, allows_short_sections=True)
_LISTED = "{}.listed"  # a binary file's section with a byte for each n-gram of an order


class Loaded(NamedTuple):
    trie: ListedTrie
    metadata: Metadata
    file_order: int
    writer: str | None  # the flag of ngram that writes such a file


class ModelLoader(NamedTuple):
    spelling: Spelling
    vocabulary: Words | None
    limits_words: bool  # whether the words outside `vocabulary` are dropped
    is_verbose: bool
    scores_text: bool
    rewrites: bool  # Otherwise no tokenizer is needed, and a damaged comment or a side file is passed over.
    uses_lower_orders: bool  # as estimates in their own right

    def load(self, path: str, order: int, workspace: Workspace) -> Loaded:
        loaded = self._read(path, order, workspace)
        trie = loaded.trie
        if order < trie.order:
            levels = [*trie.levels[: order - 1], replace(trie.levels[order - 1], backoff=NO_BACKOFF)]
            trie = Trie(trie.vocabulary, levels)
        if self.is_verbose:
            for n, level in enumerate(trie.levels, 1):
                print(f"reading {np.count_nonzero(level.listed)} {n}-grams", file=sys.stderr, flush=True)
        trie.levels[0].logprob = logprob = np.where(trie.levels[0].listed, trie.levels[0].logprob, -np.inf)
        logprob[BOS] = -np.inf  # KenLM writes 0.
        if self.vocabulary and self.limits_words:
            trie = self._limited(trie, self.vocabulary, workspace)
        return loaded._replace(trie=trie)

    def with_vocabulary(self, trie: ListedTrie, listed: bool, workspace: Workspace) -> ListedTrie:
        """The model with the vocabulary's other words too, at probability zero."""
        if not self.vocabulary:
            return trie
        ids = np.arange(len(self.vocabulary), dtype=np.uint32)
        if not self.spelling.is_open:
            ids = ids[ids != WordTable(self.vocabulary).index.find(self.spelling.unknown)]
        words = self.vocabulary.take(ids)
        trie = with_words(workspace, trie, words)
        if listed:
            trie.levels[0].listed = flags = np.array(trie.levels[0].listed)
            flags[trie.vocabulary.index.find_all(words)] = True
        return trie

    def _read(self, path: str, order: int, workspace: Workspace) -> Loaded:
        name, container = display_name(path), None
        with open_input(path) as stream:
            if (format := format_of(stream)).name == "arpa":
                return self._read_arpa(stream, path, order, workspace)
            if format.family == "binary":
                container = Container.from_stream(stream, path, verify=True, threads=workspace.threads)
                model = read_model(container)
            else:
                loading = LoadOptions(threads=workspace.threads, tokens_as_given=not self.rewrites)
                model = format.read(stream, path, loading)
        sections = container.sections if container else {}
        is_own = _LISTED.format(1) in sections
        has_tokenizer = container and not is_own and model.tokenizer.changes_text
        if self.spelling.lowercase or (has_tokenizer and self.scores_text):
            cause = "-tolower" if self.spelling.lowercase else "a model with a tokenizer"
            raise OptionError(f"{cause} needs an ARPA file here; 'statnlp convert' makes one from {name}")
        scorer = model.scorer.as_backoff("read by SRILM's commands")
        self._refuse_filler(model, order)
        plain = scorer.to_trie(workspace)
        listed = [
            container.array(section, np.uint8, length=size) > 0
            if container and (section := _LISTED.format(n)) in sections
            else all_but(size)
            for n, size in enumerate(plain.sizes, 1)
        ]
        trie = listing(plain, listed)
        if is_own and (unknown := str(model.training.get(SPELLING)).encode()) in OTHER_UNKS:
            trie = with_words(workspace, trie, Words(unknown + b"\n"))
            trie = with_swapped(workspace, trie, UNK, trie.vocabulary.index.find(unknown))
        return Loaded(trie, Metadata.of(model), trie.order, "-write-bin-lm" if is_own else None)

    def _read_arpa(self, stream: BufferedReader, path: str, order: int, workspace: Workspace) -> Loaded:
        """The file's own entries are the listed ones."""
        stream = io.BufferedReader(_LowerCase(stream)) if self.spelling.lowercase else stream
        with closing(ArpaSource(stream, display_name(path), "utf-8", workspace)) as source:
            line, metadata = source.metadata_line(), Metadata()
            with nullcontext() if self.rewrites else suppress(FormatError):
                metadata = metadata_in(line, path)
            trie, *_, fillers = ArpaReader(source, workspace, LoadOptions(dialect=_DIALECT)).read(metadata)
        self._refuse_filler(ModelData(TrieScorer(trie), metadata.tokenizer, metadata.training), order)
        listed = [all_but(size, fillers.get(n)) for n, size in enumerate(trie.sizes, 1)]
        return Loaded(listing(trie, listed), metadata, trie.order, "-write-lm")

    def _refuse_filler(self, model: ModelData, order: int) -> None:
        if self.uses_lower_orders or order < model.scorer.order:
            remedy = f"score whole sentences with it as it is, at -order {model.scorer.order}"
            refuse_filler(model, "changed, or asked about a shorter context", remedy)

    def _limited(self, trie: ListedTrie, words: Words, workspace: Workspace) -> ListedTrie:
        allowed, index = np.zeros(len(trie.vocabulary), bool), trie.vocabulary.index
        ids = index.find_all(words)
        allowed[ids[ids != NO_WORD]] = allowed[[BOS, EOS]] = True
        if self.spelling.is_open and (unknown := index.find(self.spelling.unknown)) >= 0:
            allowed[unknown] = True
        unigrams = trie.levels[0]
        if not allowed[UNK]:
            unigrams.listed, unigrams.backoff = unigrams.listed & allowed, np.array(unigrams.backoff)
            np.asarray(unigrams.logprob)[UNK], unigrams.backoff[: UNK + 1] = -np.inf, 0
        return with_only(workspace, trie, allowed)


class _LowerCase(io.RawIOBase):
    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self._in_preamble = stream, True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._in_preamble:  # Its comment may name a file.
            data = self._stream.readline(len(buffer))
            self._in_preamble = b"\\data\\" not in data.lower()
        else:
            data = self._stream.read(len(buffer))
        data = data if self._in_preamble and data.startswith(PREFIX) else data.lower()
        buffer[: len(data)] = data
        return len(data)


def write_binary(output: Output, trie: ListedTrie, metadata: Metadata, workspace: Workspace) -> list[int]:
    """A model file like any of statnlp's, which also says which n-grams are listed. Returns their numbers."""
    training, find, is_listed = metadata.training, trie.vocabulary.index.find, trie.levels[0].listed
    unknown = next((word for word in OTHER_UNKS if find(word) >= 0 and is_listed[find(word)]), None)
    if unknown and not is_listed[UNK]:  # So statnlp's own commands read it as they do ARPA.
        trie = with_swapped(workspace, trie, UNK, find(unknown))
        training = training | {SPELLING: unknown.decode()}
    trie = with_only(workspace, trie, np.asarray(trie.levels[0].listed) | (np.arange(trie.sizes[0]) <= EOS))
    listed = with_prefixes(workspace, trie.levels, [level.listed for level in trie.levels])[0]
    sizes = [sum(map(np.count_nonzero, chunks(flags))) for flags in listed]

    def mapped(column: Column, task: Any, dtype: Any) -> Column:
        return workspace.collect(task, ((chunk,) for chunk in chunks(column)), dtype, len(column))

    def finite(logs: Column) -> Column:
        has_zeros = any(chunk.min(initial=0) < ZERO for chunk in chunks(logs))
        return mapped(logs, lambda chunk: np.maximum(chunk, ZERO), np.float32) if has_zeros else logs

    levels = [
        replace(each, logprob=finite(each.logprob), backoff=finite(each.backoff)) for each in trie.levels
    ]
    scorer = TrieScorer(Trie(trie.vocabulary, list(levels)))
    settings, arrays = trie_contents(scorer, ModelData(scorer, metadata.tokenizer, training))
    for order, (flags, size) in enumerate(zip(listed, sizes, strict=True), 1):
        if order == 1 or size < len(flags):
            arrays[_LISTED.format(order)] = mapped(flags, lambda chunk: chunk.astype(np.uint8), np.uint8)
    write_container(output, MODEL, settings, arrays, workspace.threads)
    return sizes


def write_listed_arpa(output: Any, trie: ListedTrie, workspace: Workspace, sort: bool = False) -> list[int]:
    """Prefixes of listed n-grams are written too. Values have seven digits, and a weight of 1 is left out
    where no entry has that history. The unigrams are in the order of their bytes; with `sort`, all are.

    Returns the number of entries of each order.
    """
    words = trie.vocabulary.words
    listed, extended = with_prefixes(workspace, trie.levels, [level.listed for level in trie.levels])
    sizes = [sum(map(np.count_nonzero, chunks(flags))) for flags in listed]
    cells, ranks = word_cells(words), _ranks(words)
    output.write(b"\n\\data\\\n" + b"".join(b"ngram %d=%d\n" % pair for pair in enumerate(sizes, 1)))
    with workspace.progress.stage("Writing", sum(sizes)) as advance:
        for depth, level in enumerate(trie.levels):
            output.write(b"\n\\%d-grams:\n" % (depth + 1))
            levels, rows = trie.levels[: depth + 1], max(1, workspace.rows(56 + 16 * depth) // 2)
            if sort or not depth:
                runs = _Sorter(levels, ranks, rows).siblings(0, 0, len(words))
                groups = (list(branches(levels, rows, run)) for run in runs)
            else:
                groups = ([branch] for branch in branches(levels, rows))
            flags = listed[depth], extended[depth]
            jobs = (
                (words, cells, group, level, *flags, ranks if sort else None) for group in groups if group
            )
            for pieces, count in workspace.map(_entries, jobs):
                for piece in pieces:
                    output.write(piece.data)
                advance(count)
    output.write(b"\n\\end\\\n")
    return sizes


def _entries(
    words: Words,
    cells: np.ndarray,
    group: list[Branch],
    level: ListedLevel,
    listed: Column,
    extended: Column,
    ranks: np.ndarray | None,
) -> tuple[list[np.ndarray], int]:
    span = slice(group[0].ngrams.start, group[-1].ngrams.stop)
    rows = np.concatenate([branch.rows() for branch in group]) if group[1:] else group[0].rows()
    logprob, backoff, flags = (np.asarray(c[span]) for c in (level.logprob, level.backoff, listed))
    logprob, backoff = _with_exact_zeros(logprob), _with_exact_zeros(backoff)
    if len(backoff):
        backoff = np.where(np.asarray(extended[span]) | (backoff != 0), backoff, np.float32("nan"))
    if ranks is not None or not flags.all():
        chosen = np.flatnonzero(flags)
        if ranks is not None:
            chosen = chosen[np.lexsort(ranks[rows[chosen]].T[::-1])]
        rows, logprob = rows.take(chosen, axis=0), logprob.take(chosen)
        backoff = backoff.take(chosen) if len(backoff) else backoff
    return entry_text(words, cells, rows, logprob, backoff, brief=True), len(rows)


def _with_exact_zeros(logs: np.ndarray) -> np.ndarray:
    return np.where(logs < NEAR_ZERO, np.float32(-99), logs) if logs.min(initial=0) < NEAR_ZERO else logs


def _ranks(words: Words) -> np.ndarray:
    """Each word's place in the order of bytes, which only the markers' ids depart from."""
    ids = np.arange(len(words), dtype=np.uint32)
    words.sort(ids)
    return ids.argsort(kind="stable").astype(np.uint32)


class _Sorter:
    """Cuts the last of `levels` into runs of at most `rows` nodes. Sorted one by one, they sort the whole."""

    def __init__(self, levels: Sequence[Level], ranks: np.ndarray, rows: int) -> None:
        self._levels, self._ranks, self._rows = levels, ranks, rows

    def siblings(self, depth: int, first: int, last: int) -> Iterator[slice]:
        nodes = first + self._ranks[np.asarray(self._levels[depth].words[first:last])].argsort(kind="stable")
        for run in np.split(nodes, np.flatnonzero(np.diff(nodes) != 1) + 1):
            yield from self._in_order(depth, int(run[0]), int(run[-1]) + 1)

    def _in_order(self, depth: int, first: int, last: int) -> Iterator[slice]:
        start, stop = first, last
        for level in self._levels[depth + 1 :]:
            start, stop = int(level.offsets[start]), int(level.offsets[stop])
        if stop - start <= self._rows or depth + 1 == len(self._levels):
            yield from (slice(start + a, start + b) for a, b in ranges(stop - start, self._rows))
        elif last - first == 1:
            offsets = self._levels[depth + 1].offsets
            yield from self.siblings(depth + 1, int(offsets[first]), int(offsets[last]))
        else:
            yield from self._in_order(depth, first, (first + last) // 2)
            yield from self._in_order(depth, (first + last) // 2, last)
