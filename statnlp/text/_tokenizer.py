"""Tokenizers. Each rewrites text so that white space separates its tokens, and keeps its lines."""

import os
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from statnlp._core.splitting import split_characters, split_words
from statnlp.errors import OptionError

BUILT_IN = ("whitespace", "words", "chars")
SPACE = "\u2581"  # what the chars tokenizer makes of a space


@dataclass(frozen=True)
class Tokenizer:
    name: str = "whitespace"
    lowercase: bool = False
    unk: str = "<unk>"  # another spelling of the unknown word in the text

    @classmethod
    def from_options(
        cls, tokenizer: str | os.PathLike[str] | None = None, lowercase: bool = False, unk: str | None = None
    ) -> "Tokenizer":
        name = "whitespace" if tokenizer is None else tokenizer
        if name not in BUILT_IN:
            raise OptionError(f"unknown tokenizer {name!r}; choose from {', '.join(BUILT_IN)}")
        unk = "<unk>" if unk is None else unk
        if (
            not isinstance(unk, str)
            or not re.fullmatch(r"[^\s\0\ud800-\udfff]+", unk)
            or unk in ("<s>", "</s>")
        ):
            raise OptionError(f"unk must be one word other than <s> and </s>, not {unk!r}")
        return cls(str(name), bool(lowercase), unk)

    @property
    def settings(self) -> dict[str, Any]:
        """What a file stores, and `from_options` takes."""
        return {"tokenizer": self.name, "lowercase": self.lowercase, "unk": self.unk}

    @property
    def changes_text(self) -> bool:
        return self != Tokenizer()

    @property
    def cuts_within_lines(self) -> bool:
        """Whether a long line may be tokenised in pieces."""
        return self.name in BUILT_IN

    def describe(self) -> str:
        """The command-line options that choose this tokenizer."""
        options = [f"--tokenizer {self.name}"] if self.name != "whitespace" else []
        options += ["--lowercase"] if self.lowercase else []
        options += [f"--unk {self.unk}"] if self.unk != "<unk>" else []
        return " ".join(options) or "--tokenizer whitespace"

    def confirmed(
        self, owner: str, tokenizer: str | os.PathLike[str] | None, lowercase: bool | None, unk: str | None
    ) -> "Tokenizer":
        """This stored tokenizer, provided that no option that was given contradicts it."""
        asked = Tokenizer.from_options(tokenizer, self.lowercase, self.unk) if tokenizer is not None else self
        if asked != self or lowercase not in (None, self.lowercase) or unk not in (None, self.unk):
            raise OptionError(
                f"the tokenizer stored in {owner} is {self.describe()}; leave out options that differ"
            )
        return self

    def respell_unk(self, text: bytes) -> bytes:
        if self.unk == "<unk>":
            return text
        word = re.escape(self.unk.encode())
        # The word comes first in the pattern, so that the search can skip ahead to it.
        return re.sub(rb"%b(?<!\S%b)(?!\S)" % (word, word), b"<unk>", text)

    def rewrite(self, text: bytes, starts_line: bool = True) -> bytes:
        """Separate the tokens of valid UTF-8. `starts_line` is false if it was cut from within a line."""
        text = self.respell_unk(text)
        if self.lowercase:
            text = text.lower() if text.isascii() else text.decode().lower().encode()
        if self.name == "words":
            return split_words(
                text if text.isascii() else unicodedata.normalize("NFC", text.decode()).encode()
            )
        if self.name == "chars":
            return split_characters(text, starts_line)
        return text

    def restore(self, lines: str) -> list[str]:
        """Lines of tokens, each ending in a line feed, as readable text."""
        if self.name == "chars":
            lines = lines.replace(" ", "").replace(SPACE, " ")
        return lines.split("\n")[:-1]
