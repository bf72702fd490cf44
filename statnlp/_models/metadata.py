"""What ARPA, KenLM files and text counts have no place for. It is one line: a comment, or a side file.

The line names any subword model, which lies in the same folder, and has its digest.
"""

import json
import os
import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from zlib_ng.zlib_ng import crc32

from statnlp._models.base import FILLER, UNK_PENALTY, UNK_SHARE, ModelData
from statnlp._runtime.container import MAGIC
from statnlp._runtime.input import (
    COMPRESSED_SUFFIXES,
    PathLike,
    display_name,
    is_stream,
    open_input,
    starts_with,
)
from statnlp._runtime.output import Output
from statnlp._text.subwords import SENTENCEPIECE, read_subword_file
from statnlp._text.tokenizer import Tokenizer, TokenizerOptions
from statnlp.errors import FormatError, OptionError, StatNLPError

PREFIX = b"# statnlp: "
SIDE_SUFFIX = ".statnlp"
# A side file has the checksum of its file's start, where the words are, so that opening stays quick.
_TIED_BYTES = 1 << 22
_LONGEST_LINE = 1 << 16
_NAME_THE_TOKENIZER = "say how to read text with `tokenizer`"
_TRAINING_KEYS = {UNK_PENALTY, UNK_SHARE, FILLER}
_LINE = re.compile(rb"(?<![^\r\n])%b[^\r\n]*" % re.escape(PREFIX))


@dataclass(frozen=True)
class Metadata:
    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    training: dict[str, Any] = field(default_factory=dict)  # what scores need of `ModelData.training`

    @classmethod
    def of(cls, model: ModelData) -> "Metadata":
        training = {key: model.training[key] for key in _TRAINING_KEYS & model.training.keys()}
        if model.filler_order or (model.scorer.order > 1 and model.looks_like_filler):
            training[FILLER] = bool(model.filler_order)
        return cls(model.tokenizer, training)

    @property
    def is_default(self) -> bool:
        return not (self.tokenizer.changes_text or self.training)

    def line(self, path: str, **more: str) -> bytes:
        """For the file at `path`, if it needs one. A subword model that its folder lacks is copied there."""
        if self.is_default:
            return b""
        fields = self.tokenizer.settings | self.training | more
        if self.tokenizer.is_subword:
            fields["file"] = _placed_beside(path, self.tokenizer)
        return PREFIX + json.dumps(fields, sort_keys=True).encode() + b"\n"


class OutputWithSideFile(Output):
    """It leaves a side file with its `metadata`, or removes one that would be stale.

    The metadata may be set at any time before the block ends.
    """

    metadata = Metadata()
    _checksum = _summed = 0

    @property
    def has_folder(self) -> bool:
        """False for a pipe or a device, beside which nothing can be written."""
        return self._target is not None

    def write(self, data: Any) -> int:
        if self._summed < _TIED_BYTES and (view := memoryview(data)).nbytes:
            start = view.cast("B")[: _TIED_BYTES - self._summed]
            self._checksum, self._summed = crc32(start, self._checksum), self._summed + len(start)
        return super().write(data)

    def _commit(self) -> None:
        if self._target is None:
            return super()._commit()
        side = self._target + SIDE_SUFFIX
        with ExitStack() as stack:  # Both are written before either replaces anything.
            if line := self.metadata.line(self.path, crc32=f"{self._checksum:08x}"):
                if os.path.exists(side) and not _is_ours(side):
                    raise OptionError(f"{side} is in the way of the side file of {self.name}; move it")
                stack.enter_context(Output(side)).write(line)
            super()._commit()
        if not line and _is_ours(side):
            with suppress(OSError):  # If it stays, loading refuses it.
                os.unlink(side)


def line_in(text: bytes) -> bytes:
    """The line of metadata among these, or nothing."""
    return found[0] + b"\n" if (found := _LINE.search(text)) else b""


def metadata_in(line: bytes, path: PathLike, options: TokenizerOptions = TokenizerOptions()) -> Metadata:
    """What the line of the file at `path` says, as `options` change it. An empty line says nothing."""
    if not line:
        return Metadata(options.chosen())
    try:
        fields = _fields(line)
        name, _ = os.path.basename(fields.pop("file", "")), fields.pop("crc32", None)
        training = {key: fields.pop(key) for key in _TRAINING_KEYS & fields.keys()}
        tokenizer = Tokenizer.from_settings(fields)
    except (ValueError, TypeError):
        if options.tokenizer is not None:
            return Metadata(options.chosen())
        raise FormatError(
            f"the '{PREFIX.decode().strip()}' line of {display_name(path)} is damaged, or comes from a later "
            f"release; upgrade statnlp, or {_NAME_THE_TOKENIZER}"
        ) from None
    if tokenizer.is_subword:
        tokenizer = replace(tokenizer, path=name)
        for folder in (os.path.dirname(path), os.path.dirname(os.path.realpath(path)), ""):
            if content := _content_at(place := os.path.join(folder, name), tokenizer):
                tokenizer = replace(tokenizer, content=content, path=place, lacking="")
                break
    return Metadata(options.over(tokenizer), training)


def metadata_beside(path: PathLike, options: TokenizerOptions = TokenizerOptions()) -> Metadata | None:
    """What a file's side file says, as `options` change it; None if it has none.

    A side file that was written for other content is refused, unless `options` name a tokenizer.
    """
    if is_stream(path):
        return None
    real = os.path.realpath(path)
    own, (stem, suffix) = [os.fspath(path), real], os.path.splitext(real)
    # The file may have been compressed or unpacked since.
    former = (
        [stem] if suffix.lower() in COMPRESSED_SUFFIXES else [real + each for each in COMPRESSED_SUFFIXES]
    )
    stale = None
    for name in own + former:
        if _is_ours(side := name + SIDE_SUFFIX):
            with open_input(side) as stream:
                line = stream.readline(_LONGEST_LINE)
            if _is_tied(line, path):
                return metadata_in(line, path, options)
            stale = stale or (side if name in own else None)
    if stale and options.tokenizer is None:
        raise FormatError(
            f"{os.fspath(path)} does not match {stale}, which has its tokenizer, so one of them has changed; "
            f"delete that side file, or {_NAME_THE_TOKENIZER}"
        )
    return None


def is_side_file(path: PathLike) -> bool:
    """Whether this is a side file, or a copy of a subword model."""
    return bool(re.fullmatch(r".+\.statnlp|tokenizer-[0-9a-f]{12}\.(model|json)", os.path.basename(path)))


def _is_ours(side: str) -> bool:
    """A damaged side file counts, but not a binary model that happens to have its name."""
    return os.path.isfile(side) and not starts_with(side, MAGIC)


def _is_tied(line: bytes, path: PathLike) -> bool:
    with open_input(path) as stream:
        return b'"crc32": "%08x"' % crc32(stream.read(_TIED_BYTES)) in line


def _fields(line: bytes) -> dict[str, Any]:
    with suppress(RecursionError):
        if isinstance(fields := json.loads(line.partition(PREFIX)[2]), dict):
            return fields
    raise ValueError(line)


def _placed_beside(path: str, tokenizer: Tokenizer) -> str:
    """The name of the subword model in the folder of `path`."""
    name, folder = os.path.basename(tokenizer.path), os.path.dirname(os.path.realpath(path))
    copy = f"tokenizer-{tokenizer.digest[:12]}.{'model' if tokenizer.name == SENTENCEPIECE else 'json'}"
    if tokenizer.lacking or is_stream(path) or path.startswith(("/dev/std", "/dev/fd/")):
        return name or copy
    for each in (name, copy):
        if _content_at(os.path.join(folder, each), tokenizer):
            return each
    with Output(os.path.join(folder, copy)) as output:
        output.write(tokenizer.content)
    return copy


def _content_at(path: str, tokenizer: Tokenizer) -> bytes:
    """The subword model at `path` if it is this tokenizer's, and otherwise nothing."""
    with suppress(StatNLPError):
        if os.path.isfile(path):
            content = read_subword_file(path)[1]
            return content if replace(tokenizer, content=content).digest == tokenizer.digest else b""
    return b""
