"""Rewriting text by a model's choice: the candidates for each word, and the task that writes the rows."""

import math
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain, pairwise, repeat
from operator import attrgetter
from typing import Any

import numpy as np

from statnlp._core.stepping import Phrase
from statnlp._core.text import split_words
from statnlp._runtime.terminal import safe
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.choose import Search
from statnlp._scoring.evaluate import Models
from statnlp._scoring.files import model_identity
from statnlp._scoring.scorer import TextScorer
from statnlp._scoring.word_map import WordMap
from statnlp._streaming.task import NewRows, Processed, RowTask
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Projection, ReadOptions, Splitting, named_format
from statnlp._text.tables.rows import Rows, as_rows
from statnlp._text.tables.writer import (
    Keeps,
    RowWriter,
    check_parquet_output,
    inert_value,
    lacks_header,
    verbatim,
)
from statnlp._text.tokenizer import DOTTED_I, composed, folded
from statnlp._text.vocabulary import BOS, EOS, NO_WORD, Vocabulary, find_word
from statnlp.errors import OptionError

Position = list[Any]

RESTORABLE = ("case", "accents")
_REMEMBERED_WORDS = 1 << 17
_LONGEST_PIECE = 100  # that is looked for among the model's words while segmenting
_PRIOR = 20  # how many pairs of letters the letters' own frequencies count for
_MARKERS = ("<s>", "</s>", "<unk>")
_RUN = re.compile(r"\s+|\S+")
_LETTER = re.compile(r".[\u0300-\u036f]*")
_NUMBER = re.compile(r"\d+(?:[.,:．٫٬]\d+)*")
_NO_ACCENTS = dict.fromkeys(range(0x300, 0x370)) | str.maketrans("łøđħı", "lodhi")
_CUT = "\0"  # marks the start of a word while segmenting, since no text holds one
_NEEDLESS_CUT = re.compile(r"(?<!\S)\0")
_TEXT_OF = attrgetter("text")


@dataclass(frozen=True, kw_only=True)
class ChooseOptions:
    """Where the candidates come from."""

    restore: tuple[str, ...] = ()
    segment: bool = False
    map: WordMap = field(default_factory=dict)
    beam: float = math.inf


class Rewriter:
    """Rewrites text with the candidates that the model finds best. All else in it stays as it is."""

    def __init__(self, model: TextScorer, options: ChooseOptions) -> None:
        tokenizer = self._tokenizer = model.tokenizer
        if tokenizer.name not in ("whitespace", "words"):
            raise OptionError(
                "choosing among words needs a model of words, and this one has characters or subwords; "
                'train it with `tokenizer="words"`'
            )
        if tokenizer.lowercase and "case" in options.restore:
            raise OptionError("this model has no capitals to restore; train it without lowercasing")
        self._search, self._index, self._options = Search(model), model.scorer.index, options
        self._map: WordMap = {}
        for word, candidates in options.map.items():
            self._map.setdefault(self._spelled(word), []).extend(candidates)
        self._forms: dict[str, list[str]] = {}  # the model's words, by their `_key`
        if options.restore or options.segment:
            for word in list(Vocabulary(model.scorer.vocabulary))[EOS + 1 :]:
                if word.isascii() or not re.search(r"[\ud800-\udfff]", word):
                    self._forms.setdefault(self._key(word), []).append(word)
        remembered = lru_cache(_REMEMBERED_WORDS)
        self._positions = remembered(self._positions_of_word)
        if options.segment:
            self._keys = sorted({*self._forms, *map(self._key, self._map)})
            words = " ".join(["", *self._keys, ""])
            self._letters, self._pairs = Counter(words), Counter(pairwise(words))
            self._letter_total = len(words)
            self._positions = self._positions_of_letters  # type: ignore[assignment]
            self._cached_piece, self._cached_spelling = remembered(self._piece), remembered(self._spelling)

    def rewritten(self, text: str) -> str:
        """Each line of the text is a sentence."""
        lattices = list(map(self._lattice, text.splitlines(keepends=True)))
        paths = self._search.choose(lattices, 1, self._options.beam)
        chosen = "".join(map(_TEXT_OF, chain.from_iterable(path.words for (path,) in paths)))
        return _NEEDLESS_CUT.sub("", chosen).replace(_CUT, " ") if self._options.segment else chosen

    def _lattice(self, line: str) -> list[Position]:
        runs = _RUN.findall(line)
        # Capitals tell nothing in a line that has only those.
        keeps_capitals = any(run != run.upper() and run not in _MARKERS for run in runs)
        return self._positions_of_all(runs, keeps_capitals)

    def _positions_of_all(self, runs: list[str], keeps_capitals: bool) -> list[Position]:
        return list(chain.from_iterable(map(self._positions, runs, repeat(keeps_capitals))))

    # Text that has spaces between its words.

    def _positions_of_word(self, run: str, keeps_capitals: bool) -> list[Position]:
        """Those of a run of spaces, or of all that lies between two such runs."""
        before, word, after = _without_punctuation(run)
        for find in (self._mapped, partial(self._restored, keeps_capitals=keeps_capitals)):
            if found := find(run):
                return [self._position(found)]
            if word != run and (found := find(word)):
                return [self._position(found, before, after)]
        parts = _words(run) if self._tokenizer.name == "words" else [run]
        if len(parts) > 1:
            return self._positions_of_all(parts, keeps_capitals)
        return [[Phrase(run, self._ids(run))]]

    def _position(self, found: list[tuple[str, str, float]], before: str = "", after: str = "") -> Position:
        return [
            (Phrase(before + text + after, self._ids(before + scored + after)), weight)
            for text, scored, weight in found
        ]

    def _mapped(self, written: str) -> list[tuple[str, str, float]]:
        """Each candidate as it would be written and as it is scored, and its weight."""
        spelled, found = self._spelled(written), []
        for word, weight in self._map.get(spelled, ()):
            text = word
            if self._tokenizer.lowercase and written not in self._options.map and written[:1].isupper():
                text = word.upper() if written[1:].isupper() else word[0].upper() + word[1:]
            is_same = self._spelled(word) == spelled and not (self._tokenizer.lowercase and text != written)
            found.append((written if is_same else text, word, weight))
        return found

    def _restored(self, written: str, keeps_capitals: bool) -> list[tuple[str, str, float]]:
        """As `_mapped`, from the model's words. An accent that is written stays."""
        forms: dict[str, list[str]] = {}
        plain = _LETTER.findall(composed(self._spelled(written)).lower())
        for form in self._forms.get(self._key(written), ()):
            pairs = zip(plain, _LETTER.findall(composed(form).lower()), strict=False)
            if all(ours == theirs or ours == _unaccented(ours) for ours, theirs in pairs):
                forms.setdefault(self._dressed(form, written, keeps_capitals), []).append(form)
        found = []
        for text in sorted(forms, key=written.__ne__):  # Among equally good candidates the first wins.
            spelled = self._spelled(text)
            found += [(text, form, 0.0) for form in ([spelled] if spelled in forms[text] else forms[text])]
        return found

    def _dressed(self, form: str, written: str, keeps_capitals: bool) -> str:
        """The model's word, with whatever is not being restored taken from the written one."""
        restore, letters = self._options.restore, _LETTER.findall(written)
        others, spelled = _LETTER.findall(form), self._spelled(written)
        if not restore or spelled == form:
            return written
        pairs = zip(_LETTER.findall(spelled), others, strict=False)
        loses_capital = keeps_capitals and any(
            theirs.islower() and not ours.islower() for ours, theirs in pairs
        )
        if len(letters) != len(others):  # The tokenizer dropped an invisible character.
            if "case" in restore:
                return written if loses_capital else form
            if written.islower():
                return form
            return form.upper() if written.isupper() else form.capitalize().replace(DOTTED_I, "i")
        if "case" not in restore or loses_capital:
            others = list(map(_in_case_of, letters, others))
        return "".join(
            letter if composed(other) in (composed(letter), folded(letter)) else other
            for letter, other in zip(letters, others, strict=True)
        )

    # Text without spaces. Each letter has two positions: before it, and before it within an unknown word.

    def _positions_of_letters(self, run: str, keeps_capitals: bool) -> list[Position]:
        if run.isspace() or run in _MARKERS:
            return self._positions_of_word(run, keeps_capitals)
        letters = _LETTER.findall(run)
        numbers = _NUMBER.finditer("".join(letter[0] for letter in letters))
        in_numbers = {at for number in numbers for at in range(number.start() + 1, number.end())}
        positions: list[Any] = []
        for start, (letter, following) in enumerate(pairwise([*letters, ""])):
            unknown, within, is_mark = self._cached_spelling(letter, following)
            starting: Position = []
            if not (start and is_mark) and start not in in_numbers:
                starting, piece = [unknown], ""
                for stop in range(start, len(letters)):
                    piece += letters[stop]
                    candidates, goes_on = self._cached_piece(piece, keeps_capitals)
                    starting += candidates
                    if not goes_on:
                        break
            positions += starting, within
        return positions

    def _piece(self, piece: str, keeps_capitals: bool) -> tuple[Position, bool]:
        """Its candidates, and whether a longer piece may have any."""
        span, key = 2 * len(_LETTER.findall(piece)), self._key(piece)
        found = self._mapped(piece) or self._restored(piece, keeps_capitals)
        following = bisect_left(self._keys, key + "\0")
        goes_on = following < len(self._keys) and self._keys[following].startswith(key)
        candidates = [(Phrase(_CUT + text, self._ids(word)), weight, span) for text, word, weight in found]
        return candidates, goes_on and len(piece) < _LONGEST_PIECE

    def _spelling(self, letter: str, following: str) -> tuple[Any, Position, bool]:
        """The candidates for an unknown word before and at this letter, and whether it is only a mark."""
        # By Good and Turing, unknown words are together as likely as all the rarest: about half the words.
        start = math.log10(len(self._keys) / 2 + 1) + self._letter_weight("", letter)
        within = [(Phrase(letter, []), self._letter_weight(letter, ""), 1)]
        if following:
            within.append((Phrase(letter, []), self._letter_weight(letter, following), 2))
        return (_UNKNOWN_WORD, start), within, unicodedata.category(letter[0]) in ("Mn", "Mc", "Me", "Cf")

    def _letter_weight(self, before: str, letter: str) -> float:
        """log10 P(letter | before) in the model's words. An empty string is a word's edge."""
        before, letter = (self._key(each)[:1] or " " for each in (before, letter))
        alone = (self._letters[letter] + 1) / (self._letter_total + 2)
        return math.log10((self._pairs[before, letter] + _PRIOR * alone) / (self._letters[before] + _PRIOR))

    # Spelling.

    def _spelled(self, word: str) -> str:
        """As the model's tokenizer spells it, but not split."""
        tokenizer = self._tokenizer
        word = folded(word) if tokenizer.fold and not word.isascii() else word
        if tokenizer.lowercase:
            word = word.lower().replace(DOTTED_I, "i") if tokenizer.fold else word.lower()
        return composed(word) if tokenizer.name == "words" else word

    def _key(self, word: str) -> str:
        """What a word has in common with its candidates."""
        word, restore = self._spelled(word), self._options.restore
        if restore:
            word = composed(word.lower().replace(DOTTED_I, "i"))
        return (_unaccented(word) if "accents" in restore else word).replace("ς", "σ")

    def _ids(self, text: str) -> list[int]:
        """A word that the model does not know with its punctuation is scored apart from that."""
        ids = []
        for token in self._tokenizer.rewrite(text.encode()).decode().split():
            parts = [token]
            if find_word(self._index, token) < 0:
                before, word, after = _without_punctuation(token)
                parts = [*before, *[word] * bool(word), *after]
            ids += [find_word(self._index, part) for part in parts]
        return [NO_WORD if id < 0 else id for id in ids if id not in (BOS, EOS)]


_UNKNOWN_WORD = Phrase(_CUT, [NO_WORD])


def _words(run: str) -> list[str]:
    """The pieces into which the `words` tokenizer cuts it."""
    parts = bytes(split_words(run.encode())).decode().split()
    return parts if "".join(parts) == run else [run]


def _without_punctuation(run: str) -> tuple[str, str, str]:
    """The punctuation before a word, the word, and the punctuation after it."""
    parts = [run] if run.isalnum() else _words(run)
    inner = [at for at, part in enumerate(parts) if any(map(str.isalnum, part))]
    if not inner:
        return "", run, ""
    first, last = inner[0], inner[-1] + 1
    return "".join(parts[:first]), "".join(parts[first:last]), "".join(parts[last:])


def _in_case_of(letter: str, other: str) -> str:
    """The other letter in the case of this one. The dot of İ is no accent in lower case."""
    if other.casefold() == letter.casefold():  # Changing case may respell ß and ς.
        return letter
    return other.upper() if letter.isupper() else other.lower().replace(DOTTED_I, "i")


def _unaccented(word: str) -> str:
    if word.isascii():
        return word
    # Letter by letter, since the library takes quadratic time over a long run of marks.
    return composed("".join([unicodedata.normalize("NFD", each) for each in word]).translate(_NO_ACCENTS))


_BLOCK_BYTES = 1 << 16


class ChooseTask(RowTask):
    """A plain line is replaced by its chosen text, and a row gains that as a column. It runs on threads."""

    stage = "Choosing"

    def __init__(
        self,
        model: TextScorer,
        options: ChooseOptions,
        reading: ReadOptions,
        *,
        prefix: str,
        json: bool,
        on_terminal: bool,
    ) -> None:
        if not prefix.isprintable():
            raise OptionError(f"`prefix` must be printable text, not {prefix!r}")
        self._model, self._options, self._reading = model, options, reading
        self._column, self._json, self._on_terminal = prefix + "chosen", json, on_terminal
        self._rewriter = Rewriter(model, options)

    @property
    def files(self) -> list[str]:
        return Models(self._model).files

    def identity(self) -> Any:
        return model_identity(self._model), self._options, self._reading, self._column, self._json

    def shared(self, workspace: Workspace) -> "ChooseTask":
        return self

    def output_format(self, input_format: str, out: str) -> str:
        named = named_format(out)
        check_parquet_output(out, input_format == "parquet", json=self._json)
        if self._json:
            return "jsonl"
        return named or {"parquet": "jsonl", "fasttext": "tsv"}.get(input_format, input_format)

    def shard_format(self, input_format: str) -> str:
        return "jsonl" if self._json else "tsv" if input_format == "fasttext" else input_format

    def splits(self, corpus: TextSource, diagnostics: Diagnostics, workspace: Workspace) -> Iterator[Any]:
        return corpus.splits(Splitting(_BLOCK_BYTES, prompt=True), Projection(whole_rows=True), diagnostics)

    def layout(
        self, first: Rows, corpus: TextSource, out: str, diagnostics: Diagnostics
    ) -> tuple[RowWriter, bool]:
        format = self.output_format(first.format, out)
        keeps: Keeps = "none" if format == "lines" else "all"
        writer = RowWriter.for_input(first, out, format=format, added=[self._column], keeps=keeps)
        return writer, not lacks_header(first)

    def process(self, split: Any, writer: RowWriter) -> Processed:
        rows = as_rows(split, self._reading, writer.added)
        texts = list(map(self._rewriter.rewritten, rows.texts()))
        cells: Any = list(map(inert_value, texts)) if writer.for_spreadsheet else texts
        if writer.format == "lines":
            cells = verbatim(list(map(safe, texts)) if self._on_terminal else texts)
        diagnostics = Diagnostics(deferred=True, records=rows.counts)
        outputs = [NewRows(np.arange(len(rows)), {self._column: cells})]
        return Processed(rows, outputs, diagnostics, Counter(kept=len(rows)))
