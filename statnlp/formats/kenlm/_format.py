"""KenLM's binary files as `Format`s."""

import os
from io import BufferedReader
from numbers import Integral
from typing import ClassVar

import numpy as np
from zlib_ng.zlib_ng import crc32

from statnlp.errors import OptionError
from statnlp.formats._format import Format, Loading, Saving
from statnlp.formats._metadata import Metadata, metadata_beside
from statnlp.formats.kenlm._file import KenlmFile
from statnlp.formats.kenlm._plan import MOST_BITS, SIGNATURE, TYPE_POSITION, Plan, Variant
from statnlp.formats.kenlm._probing_writer import ProbingWriter
from statnlp.formats.kenlm._scorer import KenlmScorer
from statnlp.formats.kenlm._trie_writer import TrieWriter
from statnlp.formats.kenlm._writer import Writer
from statnlp.scorers._scorer import ModelData, ModelFile
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike, display_name, map_file, starts_with
from statnlp.storage._workspace import Workspace


class Kenlm(Format):
    name = family = "kenlm"
    title = "a KenLM file"
    writes_in_pieces = False
    has_side_file = True
    is_trie: ClassVar[bool] = False
    writer: ClassVar[type[Writer]] = ProbingWriter

    def sniff(self, start: bytes) -> bool:
        """A cut file counts, so that it is called damaged."""
        is_kenlm = len(start) >= len(b"mmap lm") and SIGNATURE.startswith(start[: len(SIGNATURE)])
        return is_kenlm and (start[TYPE_POSITION : TYPE_POSITION + 1] >= b"\2") == self.is_trie

    def read(self, stream: BufferedReader, path: PathLike, loading: Loading) -> ModelData:
        data, file = self._mapped(path) or (np.frombuffer(stream.read(), np.uint8), ModelFile(self.name))
        opened = KenlmFile(data, display_name(path))
        if loading.verify and opened.plan.variant.has_words:
            opened.words_end()
        metadata = None if loading.tokens_as_given else metadata_beside(path, loading.tokenizer)
        metadata = metadata or Metadata(loading.tokenizer.chosen())
        return ModelData(KenlmScorer(opened), metadata.tokenizer, metadata.training, file)

    def expect(self, sizes: tuple[int, ...], workspace: Workspace) -> None:
        self.writer.expect(Plan(Variant(self.is_trie), sizes), workspace)

    def write(self, output: Output, model: ModelData, saving: Saving, workspace: Workspace) -> None:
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

    def check(self, saving: Saving) -> None:
        if saving.bits is not None and not (
            isinstance(saving.bits, Integral) and 2 <= saving.bits <= MOST_BITS
        ):
            raise OptionError(
                f"--bits (bits=) must be from 2 to {MOST_BITS} for {self.title}, not {saving.bits!r}"
            )
