"""Users' text on a terminal, which must not be able to steer it."""

import codecs
import io
import re
from typing import Any

# Control characters, line separators, and the marks that reorder the rest of a line.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_UNSAFE_IN_LINES = re.compile(r"(?![\t\n]|\r\n)" + _UNSAFE.pattern)


def safe(text: str) -> str:
    """Text as one line in which control characters are shown as escapes."""
    return _UNSAFE.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    return ascii(match.group())[1:-1]


class Terminal(io.BufferedIOBase):
    """Passes UTF-8 on at once, with escapes for all control characters but tabs and line ends."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    @classmethod
    def around(cls, stream: Any) -> Any:
        """A binary stream, guarded if it is a terminal."""
        return cls(stream) if stream.isatty() else stream

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def write(self, data: Any) -> int:
        data = bytes(data)
        self._stream.write(_UNSAFE_IN_LINES.sub(_escape, self._decoder.decode(data)).encode())
        self._stream.flush()
        return len(data)
