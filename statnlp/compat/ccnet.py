"""Perplexity by CCNet's rules, so that its published cut-offs carry over."""

import re
import unicodedata
from dataclasses import replace
from functools import lru_cache
from typing import Any

from statnlp._model import Model
from statnlp._models.base import LoadOptions
from statnlp._models.files import read_model_file
from statnlp._runtime.input import PathLike
from statnlp._text.subwords import SENTENCEPIECE
from statnlp._text.tokenizer import Tokenizer, TokenizerOptions
from statnlp.errors import OptionError

__all__ = ["load"]

_DIGIT = re.compile(r"\d")
# CCNet's ASCII for other punctuation, and the characters that become each.
_ASCII_FOR = {
    '"': "„“”«»「」《》",
    "'": "´’",
    ",": "，、",
    "-": "–━►",
    ":": "∶：",
    " - ": "—",
    ". ": "．",
    "...": "…",
    **dict(zip(".?!();~<>[]%", "。？！（）；～\u3008\u3009【】％", strict=True)),
    "": "".join(map(chr, [*range(0x20), *range(0x7F, 0xA0)])),
}
_PUNCTUATION = {ord(mark): plain for plain, marks in _ASCII_FOR.items() for mark in marks}


def load(
    path: PathLike,
    tokenizer: PathLike | None = None,
    *,
    encoding: str = "utf-8",
    threads: int | None = None,
    progress: bool = False,
    verify: bool = True,
) -> Model:
    """As `statnlp.load`, but the model normalises each document as CCNet does, and scores it as one sentence.

    tokenizer: the SentencePiece model, unless the file stores it.
    """
    data = read_model_file(
        path,
        LoadOptions(
            TokenizerOptions(tokenizer), encoding=encoding, threads=threads, progress=progress, verify=verify
        ),
    )
    data.tokenizer.check_usable()
    if data.tokenizer.name != SENTENCEPIECE:
        raise OptionError("CCNet's rules need a SentencePiece model; name its .model file with `tokenizer`")
    rules = _CCNetTokenizer(SENTENCEPIECE, content=data.tokenizer.content, path=data.tokenizer.path)
    return Model._of(replace(data, tokenizer=rules)).with_unk_penalty(0)


class _WithoutMarks(dict[int, str]):
    """For `str.translate`. Decomposing a whole text is quadratic in a run of marks; this is linear."""

    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFD", chr(code))
        return self.setdefault(code, "".join(part for part in parts if unicodedata.category(part) != "Mn"))


_WITHOUT_MARKS = _WithoutMarks()


def _normalised(document: str) -> str:
    return _DIGIT.sub("0", document.strip().lower().translate(_WITHOUT_MARKS)).translate(_PUNCTUATION)


class _CCNetTokenizer(Tokenizer):
    joins_lines = True
    is_storable = False

    @property
    def _options(self) -> tuple[Any, ...]:
        return *super()._options, "ccnet"

    def describe(self, in_full: bool = False) -> str:
        return f"{super().describe(in_full)} `ccnet`"

    def rewrite(self, text: bytes, starts_line: bool = True) -> bytes:
        # Unlike the plain subword tokenizer's, these rules know no markers: <s> is text like any other.
        documents = [_normalised(line.decode()) for line in text.splitlines()]
        pieces = _processor(self.content).encode(documents, out_type=str, num_threads=1)
        return "".join(" ".join(line) + "\n" for line in pieces).encode()


@lru_cache(maxsize=4)
def _processor(content: bytes) -> Any:
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_proto=content)
