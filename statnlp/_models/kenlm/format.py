"""KenLM's probing files and tries as `Format`s, written with the bytes that `build_binary` gives."""

import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from io import BufferedReader
from typing import ClassVar, TypeVar

import numpy as np
from zlib_ng.zlib_ng import crc32

from statnlp._core import kenlm as kernels
from statnlp._core.kenlm import Stretch, insert, mark, word_hashes
from statnlp._core.trie import spread
from statnlp._models.base import Format, LoadOptions, ModelData, ModelFile, SaveOptions
from statnlp._models.kenlm.layout import (
    MOST_BITS,
    QUANTISER_VERSION,
    SIGNATURE,
    TYPE_POSITION,
    HashTable,
    KenlmFile,
    Plan,
    Variant,
)
from statnlp._models.kenlm.model import KenlmScorer
from statnlp._models.metadata import Metadata, metadata_beside
from statnlp._runtime.columns import Column, chunks
from statnlp._runtime.input import PathLike, display_name, map_file, starts_with
from statnlp._runtime.output import Output
from statnlp._runtime.threads import map_in_order, ranges, thread_count
from statnlp._runtime.workspace import Workspace
from statnlp._trie.build import MAX_NGRAMS
from statnlp._trie.join import gather
from statnlp._trie.statistics import suffix_links
from statnlp._trie.trie import Branch, Level, ModelLevel, Trie, branches, initial_nodes
from statnlp.errors import MemoryLimitError, OptionError, _warn, whole_number

T = TypeVar("T")

USUAL_MAX_ORDER = 6
_BYTES_PER_WORD = 96  # of arrays as long as the vocabulary
_BYTES_PER_NGRAM = 20  # of the trie and its suffix links

_SIGN = np.uint32(1 << 31)
_LEAST_CLEARED_BYTES = 1 << 22  # to be worth a thread

_UNIGRAM = np.dtype([("logprob", "f4"), ("backoff", "f4"), ("pointer", "u8")])
_NO_CENTRES = np.empty(0, np.float32)


def check_order(order: int) -> None:
    if order < 2:
        raise OptionError("KenLM's files cannot hold a model of order 1; use order 2, or another format")


class Writer(ABC):
    """Writes the bytes that build_binary would make of the trie's ARPA file.

    Its tasks share arrays, so they run on this machine even where the workspace has workers.
    """

    def __init__(self, trie: Trie[ModelLevel], variant: Variant, workspace: Workspace) -> None:
        check_order(trie.order)
        self.trie, self.plan, self.workspace = trie, Plan(variant, trie.sizes), workspace
        self.threads = workspace.threads if workspace.is_local else thread_count(None)
        self.step = 8 * max(1, workspace.rows() // 8)  # Eight packed rows fill whole bytes.

    @staticmethod
    @abstractmethod
    def working_bytes(plan: Plan) -> int:
        """The size of `memory`: what one order needs at once."""

    @abstractmethod
    def write_body(self, hashes: np.ndarray, advance: Callable[[float], None]) -> np.ndarray | None:
        """Write the vocabulary and the n-grams. Returns the words in the file's order, if that differs."""

    @property
    def linked_orders(self) -> int:
        return self.trie.order

    def write(self, output: Output) -> None:
        trie, words = self.trie, self.trie.vocabulary.words
        if trie.order > USUAL_MAX_ORDER:
            _warn(
                f"{output.name} has order {trie.order}, and KenLM reads up to {USUAL_MAX_ORDER} "
                "unless it was compiled with a higher KENLM_MAX_ORDER"
            )
        self.output, self.memory = output, self._reserve()
        linked: list[Level] = list(trie.levels[: self.linked_orders])
        with self.workspace.progress.stage("Linking", sum(map(len, linked[2:]))) as advance:
            self.links: list[Column] = suffix_links(self.workspace, linked, advance)
        with self.workspace.progress.stage("Writing", sum(trie.sizes[1:])) as advance:
            output.write(self.plan.header)
            order = self.write_body(word_hashes(words), advance)
        del self.memory, self.links
        if self.plan.variant.has_words:
            for chunk in chunks((words if order is None else words.take(order)).text):
                output.write(chunk.tobytes().replace(b"\n", b"\0"))

    def stretch(self, depth: int, start: int, stop: int) -> Stretch:
        level, longer = self.trie.levels[depth], self.trie.levels[depth + 1 : depth + 2]
        bounds = np.asarray(longer[0].offsets[start : stop + 1]) if longer else None
        return Stretch(np.asarray(level.logprob[start:stop]), np.asarray(level.backoff[start:stop]), bounds)

    def in_pieces(self, work: Callable[[int, int], T], size: int) -> Iterator[T]:
        return map_in_order(work, ranges(size, self.step), self.threads)

    @classmethod
    def expect(cls, plan: Plan, workspace: Workspace) -> None:
        """Refuse a file that cannot be written, however little else is in memory."""
        check_order(len(plan.counts))
        if workspace.is_local and not workspace.could_hold(cls._needed_bytes(plan)):
            raise cls._too_large(plan, workspace)

    @classmethod
    def _needed_bytes(cls, plan: Plan) -> int:
        return cls.working_bytes(plan) + _BYTES_PER_WORD * plan.counts[0]

    @classmethod
    def _too_large(cls, plan: Plan, workspace: Workspace) -> MemoryLimitError:
        needed = cls._needed_bytes(plan)
        # Columns may take three quarters of a budget, but no more than they have to hold.
        held = min(_BYTES_PER_NGRAM * sum(plan.counts), 3 * needed)
        vocabulary = 2 * _BYTES_PER_WORD * plan.counts[0]
        return workspace.too_small(needed + held + vocabulary, "this model as a KenLM file")

    def _reserve(self) -> np.ndarray:
        size = self.working_bytes(self.plan)
        if not self.workspace.is_local:
            return np.zeros(size, np.uint8)
        if (memory := self.workspace.zeros(self._needed_bytes(self.plan), np.uint8)) is None:
            raise self._too_large(self.plan, self.workspace)
        return memory[:size]  # The rest stands for the smaller arrays, and is never touched.


class ProbingWriter(Writer):
    """`rest_costs` gives them to the rows of word ids of each order below the top, if the file has any."""

    def __init__(
        self,
        trie: Trie[ModelLevel],
        variant: Variant,
        workspace: Workspace,
        rest_costs: Sequence[Callable[[np.ndarray], np.ndarray]] = (),
    ) -> None:
        super().__init__(trie, variant, workspace)
        self.rest_costs = rest_costs

    @staticmethod
    def working_bytes(plan: Plan) -> int:
        largest = max(table.slots * table.stride for table in (plan.hashes, *plan.tables[1:]))
        return largest + max(plan.counts[:-1])

    @property
    def linked_orders(self) -> int:
        return 2 if self.trie.is_of_sentences else self.trie.order

    def write_body(self, hashes: np.ndarray, advance: Callable[[float], None]) -> None:
        self._write_vocabulary(hashes)
        self._write_unigrams()
        for depth in range(1, self.trie.order):
            self._write_table(depth, advance)

    def _write_vocabulary(self, hashes: np.ndarray) -> None:
        entries = np.column_stack(
            [hashes.view(np.uint32).reshape(-1, 2), np.arange(len(hashes), dtype=np.uint32)]
        )
        slots = self._empty(self.plan.hashes)
        insert(slots, self.plan.hashes.stride, entries[1:])  # <unk> is whatever is not found.
        self.output.write(struct.pack("<2I", 0, len(hashes)))
        self.output.write(slots.data)

    def _write_unigrams(self) -> None:
        size, is_suffix = self.trie.sizes[0], self._suffix_marks(0)
        logprob, backoff = self.stretch(0, 0, size).stored()
        logprob.view(np.uint32)[is_suffix.view(bool)] &= ~_SIGN
        rest = [cost(np.arange(size, dtype=np.uint32)[:, None]) for cost in self.rest_costs[:1]]
        self.output.write(np.column_stack([logprob, backoff, *rest]).ravel().view(np.uint8).data)
        self.output.write(bytes(self.plan.tables[0].stride))

    def _write_table(self, depth: int, advance: Callable[[float], None]) -> None:
        table, is_top = self.plan.tables[depth], depth + 1 == self.trie.order
        slots, is_suffix = self._empty(table), None if is_top else self._suffix_marks(depth)

        def entries(branch: Branch) -> np.ndarray:
            rows, stretch = branch.rows(), self.stretch(depth, branch.ngrams.start, branch.ngrams.stop)
            made = stretch.entries(rows, None if is_suffix is None else is_suffix[branch.ngrams])
            rest = [cost(rows).view(np.uint32) for cost in self.rest_costs[depth : depth + 1]]
            return np.column_stack([made, *rest]) if rest else made

        jobs = ((branch,) for branch in branches(self.trie.levels[: depth + 1], self.step))
        for made in map_in_order(entries, jobs, self.threads):
            insert(slots, table.stride, made)
            advance(len(made))
        for chunk in chunks(slots):
            self.output.write(chunk.data)

    def _empty(self, table: HashTable) -> np.ndarray:
        slots = self.memory[: table.slots * table.stride]
        pieces = np.array_split(slots, min(self.threads, len(slots) // _LEAST_CLEARED_BYTES + 1))
        list(map_in_order(lambda piece: piece.fill(0), zip(pieces), self.threads))
        return slots

    def _suffix_marks(self, depth: int) -> np.ndarray:
        """Whether each n-gram is the suffix of a longer one."""
        marks = self.memory[len(self.memory) - self.trie.sizes[depth] :]
        if depth + 1 >= self.linked_orders:
            marks[:], marks[initial_nodes(self.trie.levels)[depth]] = 1, 0
            return marks
        marks[:], links = 0, self.links[depth + 1]
        list(self.in_pieces(lambda start, stop: mark(marks, np.asarray(links[start:stop])), len(links)))
        return marks


class TrieWriter(Writer):
    """One counting sort for each order: by the row of an n-gram's suffix, and then by its first word."""

    @staticmethod
    def working_bytes(plan: Plan) -> int:
        if max(plan.counts) > MAX_NGRAMS:
            raise OptionError(f"a KenLM trie is limited to {MAX_NGRAMS:,} n-grams an order; prune the model")
        return 28 * (max(plan.counts) + 1)

    def write_body(self, hashes: np.ndarray, advance: Callable[[float], None]) -> np.ndarray:
        columns, room = self.memory.view(np.uint32), max(self.trie.sizes) + 1
        # A record is a first word, a probability, a back-off and a pointer. The rest go by our own nodes.
        self._records = columns[: 4 * room].reshape(-1, 4)
        self._rows, self._cursors, self._children = columns[4 * room :].reshape(3, -1)
        self._by_hash = np.append(0, hashes[1:].argsort() + 1).astype(np.uint32)
        self._new_ids = np.empty_like(self._by_hash)
        self._new_ids[self._by_hash] = np.arange(len(hashes), dtype=np.uint32)
        self.output.write(struct.pack("<Q", len(hashes) - 1) + hashes[self._by_hash[1:]].tobytes() + bytes(8))
        centres = self._write_quantiser()
        self._write_unigrams()
        firsts = np.arange(len(hashes) + 1, dtype=np.uint32)  # the first n-gram that starts with each word
        for depth, level in enumerate(self.trie.levels[1:], 1):
            firsts = np.asarray(gather(self.workspace, level.offsets, firsts)).astype(np.uint32, copy=False)
            self._sort(depth, firsts)
            self._write_rows(depth, *centres[depth - 1])
            advance(len(level))
        del self._records, self._rows, self._cursors, self._children
        return self._by_hash

    def _write_quantiser(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Returns the centres of the probabilities and back-offs of each order from 2 up."""
        bits, depths = self.plan.variant.bits, range(1, self.trie.order)
        if bits is None:
            return [(_NO_CENTRES, _NO_CENTRES) for _ in depths]
        centres = [self._centres(depth, *bits) for depth in depths]
        self.output.write(struct.pack("3B5x", QUANTISER_VERSION, *bits))
        for pair in centres:
            self.output.write(np.concatenate(pair).view(np.uint8).data)
        return centres

    def _centres(self, depth: int, logprob_bits: int, backoff_bits: int) -> tuple[np.ndarray, np.ndarray]:
        size, nonzero = self.trie.sizes[depth], 0
        logprobs, backoffs = self.memory[: 8 * size].view(np.float32).reshape(2, -1)
        for start, stop in ranges(size, self.step):
            logprobs[start:stop], piece = self.stretch(depth, start, stop).stored()
            piece = piece[piece != 0]
            backoffs[nonzero : nonzero + len(piece)] = piece
            nonzero += len(piece)

        def trained(values: np.ndarray, count: int) -> np.ndarray:
            values.sort()
            return kernels.centres(values, count)

        jobs = [(logprobs, 2**logprob_bits), (backoffs[:nonzero], 2**backoff_bits - 2)]
        for_logprobs, for_backoffs = map_in_order(trained, jobs, self.threads)
        is_top = depth + 1 == self.trie.order
        return for_logprobs, _NO_CENTRES if is_top else np.append(np.array([-0.0, 0.0], "f4"), for_backoffs)

    def _write_unigrams(self) -> None:
        size = self.trie.sizes[0]
        self._count_children(0)
        rows = np.zeros(size + 2, _UNIGRAM)
        rows["logprob"][:size], rows["backoff"][:size] = self.stretch(0, 0, size).stored()[:, self._by_hash]
        rows["pointer"][1 : size + 1] = self._children[self._by_hash].cumsum()
        self._cursors[:size] = rows["pointer"][self._new_ids]
        self.output.write(rows.view(np.uint8).data)

    def _count_children(self, depth: int) -> None:
        if depth + 1 < self.trie.order:
            self._children[: self.trie.sizes[depth]] = 0
            for chunk in chunks(self.links[depth + 1]):
                kernels.count_into(self._children, chunk)

    def _sort(self, depth: int, firsts: np.ndarray) -> None:
        """Put one order's records in place."""
        size, suffixes, is_top = self.trie.sizes[depth], self.links[depth], depth + 1 == self.trie.order
        rows = self._rows[:size]
        if not isinstance(suffixes, np.ndarray):
            suffixes.read_into(rows)
            suffixes = rows
        tasks = [
            (lambda: kernels.reversed_rows(self._by_hash, firsts, suffixes, self._cursors, rows),),
            (lambda: self._count_children(depth),),
        ]
        list(map_in_order(lambda task: task(), tasks, self.threads))

        def place(start: int, stop: int) -> None:
            low, high = firsts.searchsorted(np.array([start, stop - 1], np.uint32), "right")
            words = spread(self._new_ids[low - 1 : high], firsts[low - 1 : high + 1].clip(start, stop))
            children = None if is_top else self._children[start:stop]
            self.stretch(depth, start, stop).place(words, children, rows[start:stop], self._records)

        list(self.in_pieces(place, size))

    def _write_rows(self, depth: int, logprob_centres: np.ndarray, backoff_centres: np.ndarray) -> None:
        level, is_top = self.plan.levels[depth], depth + 1 == self.trie.order
        records = self._records[: level.size + 1]
        if not is_top:
            array = kernels.accumulate(records, level.pointer_array_size, level.bits[-1])
            if level.pointer_array:
                block = self.plan.levels[depth - 1].end
                start = bytes([0, self.plan.variant.array_bits or 0]).ljust(
                    level.pointer_array - block, b"\0"
                )
                self.output.write((start + array.tobytes()).ljust(level.position - block, b"\0"))

        def pack(start: int, stop: int) -> np.ndarray:
            if not is_top:
                nodes = slice(start, min(stop, level.size))
                kernels.fetch_pointers(records, self._rows[nodes], self._cursors[nodes])
            closes = stop > level.size
            return kernels.packed(records[start:stop], closes, level.bits, logprob_centres, backoff_centres)

        for piece in self.in_pieces(pack, len(records)):
            self.output.write(piece.data)
        self.output.write(bytes(8))


class Kenlm(Format):
    name = family = "kenlm"
    title = "a KenLM file"
    has_side_file = True
    is_trie: ClassVar[bool] = False
    writer: ClassVar[type[Writer]] = ProbingWriter

    def sniff(self, start: bytes) -> bool:
        """A cut file counts, so that it is called damaged."""
        is_kenlm = len(start) >= len(b"mmap lm") and SIGNATURE.startswith(start[: len(SIGNATURE)])
        return is_kenlm and (start[TYPE_POSITION : TYPE_POSITION + 1] >= b"\2") == self.is_trie

    def read(self, stream: BufferedReader, path: PathLike, loading: LoadOptions) -> ModelData:
        data, file = self._mapped(path) or (np.frombuffer(stream.read(), np.uint8), ModelFile(self.name))
        opened = KenlmFile(data, display_name(path))
        if loading.verify and opened.plan.variant.has_words:
            opened.words_end()
        metadata = None if loading.tokens_as_given else metadata_beside(path, loading.tokenizer)
        metadata = metadata or Metadata(loading.tokenizer.chosen())
        return ModelData(KenlmScorer(opened), metadata.tokenizer, metadata.training, file)

    def expect(self, sizes: tuple[int, ...], workspace: Workspace) -> None:
        self.writer.expect(Plan(Variant(self.is_trie), sizes), workspace)

    def write(self, output: Output, model: ModelData, saving: SaveOptions, workspace: Workspace) -> None:
        trie = model.scorer.as_backoff(f"saved as {self.title}").to_trie(workspace)
        variant = Variant(self.is_trie, bits=None if saving.bits is None else (int(saving.bits),) * 2)
        self.writer(trie, variant, workspace).write(output)

    def _mapped(self, path: PathLike) -> tuple[np.ndarray, ModelFile] | None:
        """None for a pipe or a compressed file."""
        if not starts_with(path, SIGNATURE):
            return None
        mapping, status = map_file(path, display_name(path))
        # The format has no checksum, and reading a whole file for one would take long.
        fingerprint = crc32(b"%d %d %b" % (status.st_size, status.st_mtime_ns, mapping[: 1 << 12]))
        return np.frombuffer(mapping, np.uint8), ModelFile(self.name, os.path.abspath(path), fingerprint)


class KenlmTrie(Kenlm):
    name = "kenlm-trie"
    title = "a KenLM trie"
    is_trie = True
    writer = TrieWriter
    options = ("bits",)

    def check(self, saving: SaveOptions) -> None:
        if saving.bits is not None:
            whole_number("bits", saving.bits, 2, MOST_BITS)
