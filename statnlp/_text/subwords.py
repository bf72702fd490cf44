"""Subword tokenizers: SentencePiece models and tokenizer.json files, run by their own libraries."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np

from statnlp._core.words import Words
from statnlp._runtime.input import PathLike, display_name, open_input
from statnlp._runtime.lazy import lazy
from statnlp.errors import FormatError, InputError, OptionError

SENTENCEPIECE, TOKENIZER_JSON = "sentencepiece", "tokenizer.json"

_MOST_BYTES = 1 << 28
_BATCH = 512  # lines; the libraries' results take about a hundred bytes a token
_LONGEST_PIECE = 1000  # characters, of an unknown piece that a model might hold
_MARKERS = ("<unk>", "<s>", "</s>")
_MARKER = re.compile(r"(?<!\S)(<unk>|<s>|</s>)(?!\S)", re.ASCII)
_SPACES = " \t\v\f"
# No word of a model can hold these, so pieces are spelled with Unicode's pictures of them.
_PICTURES = {ord(character): 0x2400 + ord(character) for character in _SPACES + "\n\r\0"}


def _cell(piece: str) -> bytes:
    # Only a marker that stands alone in the text is one, whatever the library finds inside a word.
    # The tab tells scoring that this is an unknown piece, and not <unk> as written.
    return b"<unk>\t" if piece in _MARKERS else f"{piece} ".encode()


def _joined(first: Words, cells: list[bytes]) -> Words:
    ends = np.cumsum(list(map(len, cells)), dtype=np.uint64) + first.offsets[-1]
    return Words(b"".join([first.text.tobytes(), *cells]), np.concatenate([first.offsets, ends]))


class Subwords:
    """A loaded tokenizer. Its pieces' ids are followed by ids for the three markers and for a line's end."""

    def __init__(self, pieces: list[str | None], unknown: int | None) -> None:
        self.size, self._unknown = len(pieces), unknown
        self.names = [
            piece.translate(_PICTURES) if piece and at != unknown else "<unk>"
            for at, piece in enumerate(pieces)
        ]
        cells = [*map(_cell, self.names), *(f"{marker} ".encode() for marker in _MARKERS), b"\n"]
        self._cells = _joined(Words(b""), cells)

    def _encode(self, texts: list[str]) -> Sequence[Sequence[int]]:
        raise NotImplementedError

    def _spell(self, texts: list[str]) -> Sequence[Sequence[str]]:
        """As `_encode`, but each piece as the library spells it."""
        raise NotImplementedError

    def _decode(self, ids: list[int]) -> str:
        raise NotImplementedError

    @lazy
    def words(self) -> Words:
        """The word that each of the tokenizer's ids stands for."""
        return Words("\n".join([*self.names, ""]).encode())

    def rewrite(self, text: bytes, spells_unknown: bool = False) -> bytes:
        """Valid UTF-8 as lines of pieces."""
        lines = text.splitlines()
        batches = (lines[at : at + _BATCH] for at in range(0, len(lines), _BATCH))
        return b"".join(self._pieces(batch, spells_unknown).text.data for batch in batches)

    def _pieces(self, lines: list[bytes], spells_unknown: bool) -> Words:
        texts, closers = [], []  # Each run of text is followed by a marker or by the end of its line.
        for line in (line.decode() if line.strip() else "" for line in lines):
            runs = _MARKER.split(line) if "<" in line else [line]
            for at in range(0, len(runs) - 1, 2):
                texts.append(runs[at].rstrip(_SPACES))
                closers.append(_MARKERS.index(runs[at + 1]))
                runs[at + 2] = runs[at + 2].lstrip(_SPACES)
            texts.append(runs[-1])
            closers.append(len(_MARKERS))
        encoded = self._encode(texts)
        ends = np.cumsum(list(map(len, encoded)))
        ids = np.fromiter(chain.from_iterable(encoded), np.uint32, ends[-1])
        if ids.max(initial=0) >= self.size:
            raise FormatError("the tokenizer gives ids that its vocabulary lacks; build it again")
        cells = self._cells
        if spells_unknown and len(unknown := np.flatnonzero(ids == self._unknown)):
            cells = _joined(cells, self._unknown_cells(texts, encoded))
            ids[unknown] = np.arange(len(self._cells), len(cells))
        return cells.take(np.insert(ids, ends, np.add(closers, self.size)))

    def _unknown_cells(self, texts: list[str], encoded: Sequence[Sequence[int]]) -> list[bytes]:
        rows = [at for at, ids in enumerate(encoded) if self._unknown in ids]
        ids = chain.from_iterable(encoded[at] for at in rows)
        pieces = chain.from_iterable(self._spell([texts[at] for at in rows]))
        return [
            _cell(piece.translate(_PICTURES) if 0 < len(piece) <= _LONGEST_PIECE else "<unk>")
            for id, piece in zip(ids, pieces, strict=True)
            if id == self._unknown
        ]

    def restore(self, line: str) -> str:
        """Pieces with spaces between them as readable text, on one line. The markers stay as they are."""
        runs = _MARKER.split(line)
        runs[::2] = [self._decode(self._known_ids(run)).strip(" ") for run in runs[::2]]
        return re.sub(r"[\r\n]", " ", " ".join(filter(None, runs)))

    def _known_ids(self, pieces: str) -> list[int]:
        return [self._ids_by_name[name] for name in pieces.split(" ") if name in self._ids_by_name]

    @lazy
    def _ids_by_name(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}


class _SentencePiece(Subwords):
    def __init__(self, content: bytes) -> None:
        self._processor = _library("sentencepiece").SentencePieceProcessor(model_proto=content)
        pieces = self._processor.id_to_piece(list(range(self._processor.get_piece_size())))
        super().__init__(pieces, self._processor.unk_id())

    def _encode(self, texts: list[str]) -> Sequence[Sequence[int]]:
        return self._processor.encode(texts, num_threads=1)

    def _spell(self, texts: list[str]) -> Sequence[Sequence[str]]:
        return self._processor.encode(texts, out_type=str, num_threads=1)

    def _decode(self, ids: list[int]) -> str:
        return self._processor.decode(ids) if ids else ""


class _TokenizerJson(Subwords):
    def __init__(self, content: bytes) -> None:
        tokenizer = _library("tokenizers").Tokenizer.from_str(content.decode())
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # From 1.0 on.
        ids, model = self._tokenizer.get_vocab(), json.loads(content)["model"]
        size = max(ids.values()) + 1
        if size > len(content):
            raise ValueError(f"it has {len(ids):,} pieces, with ids up to {size - 1:,}")
        pieces = list(map({at: piece for piece, at in ids.items()}.get, range(size)))
        super().__init__(pieces, model.get("unk_id", ids.get(model.get("unk_token"))))

    def _encode(self, texts: list[str]) -> Sequence[Sequence[int]]:
        encode = getattr(self._tokenizer, "encode_batch_fast", self._tokenizer.encode_batch)
        try:
            return [encoding.ids for encoding in encode(texts, add_special_tokens=False)]
        except MemoryError:
            raise
        except Exception as error:  # The library raises plain Exception.
            raise InputError(
                f"the tokenizer cannot split this text ({_reason(error)}); give it an unknown token"
            ) from None

    def _spell(self, texts: list[str]) -> Sequence[Sequence[str]]:
        return [each.tokens for each in self._tokenizer.encode_batch(texts, add_special_tokens=False)]

    def _decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=False)


def read_subword_file(path: PathLike) -> tuple[str, bytes]:
    """A tokenizer's kind, told by its content, and the bytes to store."""
    with open_input(path) as stream:
        content = stream.read(_MOST_BYTES)
    if content.startswith(b"version https://git-lfs"):
        raise FormatError(f"{display_name(path)} is a Git LFS pointer, not a tokenizer; run: git lfs pull")
    try:
        settings = json.loads(content)
    except (ValueError, RecursionError):
        kind = SENTENCEPIECE
    else:
        kind, content = TOKENIZER_JSON, _repeatable(settings)
    return kind, content


def _repeatable(settings: Any) -> bytes:
    """A tokenizer.json in one layout, without the settings that cut, pad or randomise the text."""
    if isinstance(settings, dict) and isinstance(settings.get("model"), dict):
        settings |= {"truncation": None, "padding": None}
        if "dropout" in settings["model"]:
            settings["model"]["dropout"] = None
    return json.dumps(settings, separators=(",", ":")).encode()


@lru_cache(maxsize=4)
def essence(content: bytes) -> Any:
    """What a tokenizer.json says, whichever version of the library saved it, and however often."""
    load_subwords(TOKENIZER_JSON, content)
    text = _library("tokenizers").Tokenizer.from_str(content.decode()).to_str()
    # Each saving may change a score's last digit. The post-processor only adds special tokens.
    return json.loads(text, parse_float=np.float32) | {"post_processor": None}


def load_subwords(kind: str, content: bytes, name: str = "the stored tokenizer") -> Subwords:
    try:
        return _loaded(kind, content)
    except (OptionError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own.
        raise FormatError(
            f"{name} does not load as a SentencePiece model or a tokenizer.json ({_reason(error)}); "
            "give the .model or tokenizer.json file itself, and upgrade a library older than that file"
        ) from None


@lru_cache(maxsize=4)
def _loaded(kind: str, content: bytes) -> Subwords:
    if not content:
        raise ValueError("it is empty")
    return _SentencePiece(content) if kind == SENTENCEPIECE else _TokenizerJson(content)


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise OptionError(f"this tokenizer needs {name}; run: pip install 'statnlp[subword]'") from None


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:120]
