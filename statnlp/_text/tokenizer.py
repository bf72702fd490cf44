"""Tokenizers. Each rewrites text so that white space separates its tokens, and keeps its lines."""

import os
import re
import unicodedata
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypedDict

import numpy as np

from statnlp._core.text import split_characters, split_words
from statnlp._core.words import WordIndex, Words
from statnlp._runtime.container import Container
from statnlp._runtime.input import display_name
from statnlp._runtime.lazy import lazy
from statnlp._text.subwords import (
    SENTENCEPIECE,
    TOKENIZER_JSON,
    Subwords,
    essence,
    load_subwords,
    read_subword_file,
)
from statnlp._text.vocabulary import EOS, MARKERS, NO_WORD
from statnlp.errors import OptionError, true_or_false

if TYPE_CHECKING:
    from statnlp._text.word_lists import WordList

DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
INVISIBLE = DIRECTION_MARKS + "\u00ad"  # and the soft hyphen
APOSTROPHES = "\u2018\u2019\u201a\u201b\u02bc"
QUOTES = "\u201c\u201d\u201e\u201f"
DOTTED_I = "i\u0307"  # what Unicode makes of İ in lower case

# Stored models tokenise by this table, so it must never change.
_FOLDS = dict.fromkeys(INVISIBLE, "") | dict.fromkeys(APOSTROPHES, "'") | dict.fromkeys(QUOTES, '"')
_LONG_RUN = re.compile(r"[^\w\0-\x7f]{64,}")  # No combining mark is a letter or a digit.
BUILT_IN = ("whitespace", "words", "chars")
SPACE = "\u2581"  # what the chars tokenizer makes of a space
_SECTION = "tokenizer"


@dataclass(frozen=True, eq=False)
class Tokenizer:
    name: str = "whitespace"
    lowercase: bool = False
    unk: str = "<unk>"  # another spelling of the unknown word in the text
    content: bytes = field(default=b"", repr=False)  # a subword tokenizer's file
    path: str = ""  # where that was read, for messages
    fold: bool = False
    spells_unknown: bool = False  # An unknown piece is the text that it covers, and not <unk>.
    lacking: str = ""  # the digest of a subword tokenizer's file that was not found, in place of `content`

    joins_lines: ClassVar[bool] = False  # Each document comes to `rewrite` as one line.
    is_storable: ClassVar[bool] = True  # Its `settings` and `sections` are all that it does.

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tokenizer) or self._options != other._options:
            return False
        if self.lacking or other.lacking:
            return self.digest == other.digest
        return self.content == other.content or (
            self.name == TOKENIZER_JSON and essence(self.content) == essence(other.content)
        )

    def __hash__(self) -> int:
        return hash(self._options)

    @property
    def _options(self) -> tuple[Any, ...]:
        return self.name, self.lowercase, self.unk, self.fold

    @classmethod
    def from_options(
        cls,
        tokenizer: str | os.PathLike[str] | None = None,
        lowercase: bool | None = False,
        unk: str | None = None,
        fold: bool | None = False,
    ) -> "Tokenizer":
        lowercase, fold = true_or_false("lowercase", lowercase), true_or_false("fold", fold)
        name = "whitespace" if tokenizer is None else tokenizer
        if name not in BUILT_IN and not (isinstance(name, str | os.PathLike) and os.path.exists(name)):
            raise OptionError(
                f"unknown tokenizer {str(name)[:200]!r}; choose from {', '.join(BUILT_IN)}, "
                "or give the path of a SentencePiece model or a tokenizer.json"
            )
        unk = "<unk>" if unk is None else unk
        if (
            not isinstance(unk, str)
            or not re.fullmatch(r"[^\s\0\ud800-\udfff]+", unk)
            or unk in ("<s>", "</s>")
        ):
            raise OptionError(f"`unk` must be one word other than <s> and </s>, not {unk!r}")
        if name in BUILT_IN:
            return cls(str(name), lowercase, unk, fold=fold)
        kind, content = read_subword_file(name)
        load_subwords(kind, content, display_name(name))
        return cls(kind, lowercase, unk, content, os.fspath(name), fold)

    @classmethod
    def from_settings(cls, settings: Any, content: bytes = b"") -> "Tokenizer":
        """The tokenizer that has these `settings`. Raises ValueError if there is none."""
        try:
            plain = cls.from_options(None, settings["lowercase"], settings["unk"], "fold" in settings)
            found = replace(plain, name=settings["tokenizer"])
            if found.is_subword:
                lacking = "" if content else str(settings["tokenizer_sha256"])
                found = replace(found, content=content, lacking=lacking)
        except (OptionError, KeyError, TypeError):
            raise ValueError(settings) from None
        if not (found.is_subword or found.name in BUILT_IN) or found.settings != settings:
            raise ValueError(settings)
        return found

    @classmethod
    def stored(cls, container: Container, settings: Any, prefix: str = "") -> "Tokenizer":
        """The tokenizer whose `settings` and `sections` a file holds. It never opens another file."""
        section = prefix + _SECTION
        content = container.array(section, np.uint8).tobytes() if section in container.sections else b""
        try:
            return cls.from_settings(settings, content)
        except ValueError:
            raise container.damaged("its tokenizer does not match its settings") from None

    @property
    def is_subword(self) -> bool:
        return self.name in (SENTENCEPIECE, TOKENIZER_JSON)

    @property
    def settings(self) -> dict[str, Any]:
        """What a file stores in its header."""
        settings = {"tokenizer": self.name, "lowercase": self.lowercase, "unk": self.unk}
        settings |= {"fold": True} if self.fold else {}
        return settings | {"tokenizer_sha256": self.digest} if self.is_subword else settings

    @property
    def sections(self) -> dict[str, np.ndarray]:
        """What a file stores beside its header."""
        return {_SECTION: np.frombuffer(self.content, np.uint8)} if self.content else {}

    @property
    def pieces(self) -> Words | None:
        """The word that each of a subword tokenizer's ids stands for."""
        return self._subwords.words if self.is_subword else None

    @property
    def piece_names(self) -> list[str] | None:
        return self._subwords.names if self.is_subword else None

    def for_model(self, index: WordIndex, word_count: int) -> "Tokenizer":
        """A subword tokenizer for scoring. Another program's model may hold pieces that it lacks."""
        ids = np.unique(index.find_all(self._subwords.words))
        held = np.count_nonzero((ids > EOS) & (ids != NO_WORD))
        return replace(self, spells_unknown=bool(held < word_count - len(MARKERS)))

    @property
    def _subwords(self) -> Subwords:
        self.check_usable()
        return load_subwords(self.name, self.content)

    def check_usable(self) -> None:
        """Refuse to read raw text without the subword model."""
        if not self.content and self.is_subword:
            raise OptionError(
                f"the subword model that splits this model's text, {self._file_name}, is missing or has "
                'changed; name it with `tokenizer`, or give `tokenizer="whitespace"` for text '
                "that is split already"
            )

    @property
    def _file_name(self) -> str:
        return self.path or f"<its {self.name} file, {self.digest[:8]}>"

    @lazy
    def digest(self) -> str:
        from hashlib import sha256

        return sha256(self.content).hexdigest() if self.content else self.lacking

    @property
    def changes_text(self) -> bool:
        return self != Tokenizer()

    @property
    def cuts_within_lines(self) -> bool:
        """Whether a long line may be tokenised in pieces."""
        return self.name in BUILT_IN

    def describe(self, in_full: bool = False) -> str:
        """For a message, the arguments that choose this tokenizer. `in_full` names even the default one."""
        name = self._file_name if self.is_subword else self.name
        options = [f'`tokenizer="{name}"`'] if in_full or name != "whitespace" else []
        options += ["`lowercase=True`"] if self.lowercase else []
        options += [f"`fold={self.fold}`"] if self.fold or self.name == "words" else []
        options += [f'`unk="{self.unk}"`'] if self.unk != "<unk>" else []
        return " ".join(options) or '`tokenizer="whitespace"`'

    def respell_unk(self, text: bytes) -> bytes:
        if self.unk == "<unk>":
            return text
        word = re.escape(self.unk.encode())
        # The word comes first in the pattern, so that the search can skip ahead to it.
        return re.sub(rb"%b(?<!\S%b)(?!\S)" % (word, word), b"<unk>", text)

    def rewrite(self, text: bytes, starts_line: bool = True) -> bytes:
        """Separate the tokens of valid UTF-8. `starts_line` is false if it was cut from within a line."""
        text = self._normalised(text)
        if self.name == "words":
            return split_words(text)
        if self.name == "chars":
            return split_characters(text, starts_line)
        if not self.is_subword or (self.lacking and not text.strip()):
            return text
        return self._subwords.rewrite(text, self.spells_unknown)

    def _normalised(self, text: bytes) -> bytes:
        if self.fold and not text.isascii():
            text = folded(text.decode()).encode()
        text = self.respell_unk(text)
        if not (self.lowercase or self.name == "words"):
            return text
        if text.isascii():
            return text.lower() if self.lowercase else text
        decoded = text.decode()
        if self.lowercase:
            decoded = decoded.lower().replace(DOTTED_I, "i") if self.fold else decoded.lower()
        return (composed(decoded) if self.name == "words" else decoded).encode()

    def restore(self, lines: str) -> list[str]:
        """Lines of tokens, each ending in a line feed, as readable text."""
        if self.content:
            return list(map(self._subwords.restore, lines.split("\n")[:-1]))
        if self.name == "chars":
            lines = lines.replace(" ", "").replace(SPACE, " ")
        return lines.split("\n")[:-1]


class TokenizerOptions(NamedTuple):
    """The arguments that choose a tokenizer. Each is None where it was not given."""

    tokenizer: str | os.PathLike[str] | None = None
    lowercase: bool | None = None
    unk: str | None = None
    fold: bool | None = None

    def chosen(self) -> Tokenizer:
        """For an existing file that does not say how it reads text."""
        return Tokenizer.from_options(self.tokenizer, self.lowercase, self.unk, self.fold)

    def for_text(self) -> Tokenizer:
        """For a model or counts made from text alone, where `words` folds unless it is told not to."""
        return self._replace(fold=self.tokenizer == "words" if self.fold is None else self.fold).chosen()

    def over(self, noted: Tokenizer) -> Tokenizer:
        """The tokenizer of a comment or a side file, as the options change it.

        To name the same one keeps its settings. Any other replaces them, as `whitespace` always does.
        """
        if self.tokenizer is not None:
            named = Tokenizer.from_options(self.tokenizer, noted.lowercase, noted.unk, noted.fold)
            if named != noted or named.name == "whitespace":
                return self.chosen()
            noted = named
        given = self._replace(tokenizer=None).chosen()
        names = [name for name in ("lowercase", "unk", "fold") if getattr(self, name) is not None]
        return replace(noted, **{name: getattr(given, name) for name in names})

    def confirm(self, stored: Tokenizer, owner: str) -> Tokenizer:
        """The stored tokenizer, provided that no option that was given contradicts it."""
        named = stored
        if self.tokenizer is not None:
            named = Tokenizer.from_options(self.tokenizer, stored.lowercase, stored.unk, stored.fold)
        for option, agrees in {
            "`tokenizer`": named == stored,
            "`unk`": self.unk in (None, stored.unk),
            "`lowercase`": self.lowercase in (None, stored.lowercase),
            f"`fold={self.fold}`": self.fold in (None, stored.fold),
        }.items():
            if not agrees:
                raise OptionError(
                    f"the tokenizer stored in {owner} is {stored.describe()}; leave out {option}"
                )
        return named if stored.lacking else stored


class TokenizerKeywords(TypedDict, total=False):
    """The keywords of `TokenizerOptions`."""

    tokenizer: str | os.PathLike[str] | None
    lowercase: bool | None
    fold: bool | None
    unk: str | None


class TextOptions(TokenizerKeywords, total=False):
    """The keywords of every function that counts text: how to tokenise it, and which words to keep."""

    vocab: "WordList | None"
    lexicon: "WordList | None"
    min_count: int | None
    vocab_size: int | None


def split_text_options(options: TextOptions) -> tuple[TokenizerOptions, dict[str, Any]]:
    """The tokenizer's options, and the keywords that limit the vocabulary."""
    rest: dict[str, Any] = dict(options)
    if unknown := sorted(rest.keys() - TextOptions.__optional_keys__):
        is_for_corpus = unknown[0] in ("field", "encoding", "errors", "header", "skip_malformed")
        remedy = f"; give the text as Corpus(path, {unknown[0]}=...)" * is_for_corpus
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}{remedy}")
    return TokenizerOptions(**{name: rest.pop(name, None) for name in TokenizerOptions._fields}), rest


def folded(text: str) -> str:
    """The text without its invisible marks and curly quotes, in as many lines as it had."""
    if not any(character in text for character in _FOLDS):
        return text
    # Two lines would vanish with their marks: one between "\r" and "\n", and a last one without an end.
    text = text.replace("\r\n", "\n").replace("\r", "\n") + " " * (text[-1] in INVISIBLE)
    for character, plain in _FOLDS.items():  # Many times faster than `translate`.
        text = text.replace(character, plain)
    return text


def composed(text: str) -> str:
    """The text in NFC. The library alone takes quadratic time to put a long run of marks in order."""
    if unicodedata.is_normalized("NFC", text):
        return text
    return unicodedata.normalize("NFC", _LONG_RUN.sub(_in_canonical_order, text))


def _in_canonical_order(run: re.Match[str]) -> str:
    decomposed = "".join([unicodedata.normalize("NFD", character) for character in run[0]])
    groups = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join(["".join(sorted(group, key=unicodedata.combining)) for _, group in groups])
