"""KenLM's binary files as `Format`s."""

import os
from io import BufferedReader
from typing import ClassVar

import numpy as np
from zlib_ng.zlib_ng import crc32

from statnlp._models.base import Format, LoadOptions, ModelData, ModelFile, SaveOptions
from statnlp._models.kenlm.layout import MOST_BITS, SIGNATURE, TYPE_POSITION, KenlmFile, Plan, Variant
from statnlp._models.kenlm.model import KenlmScorer
from statnlp._models.kenlm.writer import ProbingWriter, TrieWriter, Writer
from statnlp._models.metadata import Metadata, metadata_beside
from statnlp._runtime.input import PathLike, display_name, map_file, starts_with
from statnlp._runtime.output import Output
from statnlp._runtime.workspace import Workspace
from statnlp.errors import whole_number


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
