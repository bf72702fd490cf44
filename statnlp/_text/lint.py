"""Text that can be read, but probably not as its writer meant: refusals, and warnings."""

import json
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from statnlp._core.words import WordIndex
from statnlp._text.blocks import Block
from statnlp._text.tokenizer import APOSTROPHES, BUILT_IN, DOTTED_I, INVISIBLE, QUOTES, Tokenizer, folded
from statnlp._text.vocabulary import MARKERS, WordTable, find_word
from statnlp.errors import InputError

SAMPLE_BYTES = 1 << 14
_MOST_CANDIDATES = 1000
_CURLY_WORD = re.compile(f"^.*[{APOSTROPHES}{QUOTES}].*", re.MULTILINE)
_GLUED_MARKER = re.compile(r"^[ \t]*<s>\S+|(?<!\S)\S+</s>[ \t]*$", re.MULTILINE)
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_CELL = rb'(?! )[\w" -]*'
_OTHER_FORMATS = {  # how each starts: what it is, and how to read it
    rb"(?ms).*?^\\data\\\s+^ngram .*?^\\1-grams:": ("an ARPA model", "'statnlp convert' changes its format"),
    _JSON_START.pattern: ("JSON", "name the field that holds its text with `field`"),
    rb'(?i)(?=.*[,;\t])(%b[,;\t])*"?text"?([,;\t]%b)*[\r\n]' % (_CELL, _CELL): (
        "a table",
        'give `Corpus(format="csv")` or tsv',
    ),
    rb"__label__\S": ("fastText's format", 'give `Corpus(format="fasttext")`'),
}
# The least number of lines that shows each layout: SRILM's, and a word list's or `uniq -c`'s.
_COUNT_LINES = {re.compile(rb"[^\t]*\S\t\d+"): 2, re.compile(rb"\S+ \d+| +\d+ \S.*"): 4}
# Longer than words are, in Han and kana, and in Thai, Lao, Myanmar and Khmer.
UNSPACED = re.compile("[\u3040-\u30ff\u4e00-\u9fff]{5,}|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{13,}")


def is_json(start: bytes, may_be_malformed: bool) -> bool:
    """Whether a file that starts so is an array of records, or has a first record with the field "text"."""
    if not (opening := _JSON_START.match(start)):
        return False
    first, *later = start.lstrip().splitlines()
    if opening[1] or may_be_malformed or (not later and len(start) > SAMPLE_BYTES // 2):
        return True  # Whoever reads the records will say what is wrong with them.
    try:
        return "text" in json.loads(first.decode(errors="replace"), parse_int=str)
    except (ValueError, RecursionError):
        return False


def prose_blocks(blocks: Iterator[Block], name: str, remedy: str = "") -> Iterator[Block]:
    """The blocks, unless their start shows something other than text. A pause holds none of them back."""
    sample, held = b"", []
    for block in blocks:
        sample += block.data[: SAMPLE_BYTES - len(sample)]
        held.append(block)
        if len(sample) == SAMPLE_BYTES:
            break
        if block.pauses:
            _refuse_unless_prose(sample, name, remedy, may_go_on=True)
            yield from held
            held = []
    _refuse_unless_prose(sample, name, remedy)
    while held:
        yield held.pop(0)
    yield from blocks


def _refuse_unless_prose(sample: bytes, name: str, remedy: str, may_go_on: bool = False) -> None:
    start = sample.lstrip(b" \r\n")
    found = next((each for pattern, each in _OTHER_FORMATS.items() if re.match(pattern, start)), None)
    if found is None and not may_go_on and _are_counts(sample):
        found = "n-gram counts", "give them as `read_counts`"
    if found:
        remedy = remedy or f'{found[1]}; if each line is text, give `Corpus(format="lines")`'
        raise InputError(f"{name} starts like {found[0]}; {remedy}")


def _are_counts(sample: bytes) -> bool:
    lines = [line for line in sample.splitlines() if line.strip()]
    if len(sample) == SAMPLE_BYTES:
        lines = lines[:-1]  # It was cut.
    if not re.search(rb"[^\d\s]", sample):
        return False
    if any(
        len(lines) >= least and all(map(layout.fullmatch, lines)) for layout, least in _COUNT_LINES.items()
    ):
        return True
    # With a space before each count, the sign is that longer n-grams start with a unigram's word.
    rows = [line.split() for line in lines]
    if len(rows) < 4 or not all(len(row) > 1 and row[-1].isdigit() for row in rows):
        return False
    return not {row[0] for row in rows if len(row) == 2}.isdisjoint(row[0] for row in rows if len(row) > 2)


def lookalike_warning(
    words: bytes, tokenizer: Tokenizer, vocabulary: WordTable | None, index: WordIndex | None = None
) -> str | None:
    """What to say if one of these lines, a word each, will not match the word that it looks like.

    Without an `index`, the model's `vocabulary` must be sorted.
    """
    if tokenizer.name not in BUILT_IN:
        return None
    text = words.decode(errors="replace")

    def holds(word: str) -> bool:
        if index is not None:
            return find_word(index, word) >= 0
        return vocabulary is not None and _holds(vocabulary, word)

    warning = _lookalikes(text, tokenizer, holds)
    if warning and tokenizer.name == "whitespace" and vocabulary and _is_of_characters(vocabulary):
        # Single characters then stand for token ids, as NeMo's do.
        return _lookalikes(re.sub(r"(?m)^.\n", "", text), tokenizer, holds)
    return warning


def _lookalikes(text: str, tokenizer: Tokenizer, holds: Callable[[str], bool]) -> str | None:
    parts = []
    if tokenizer.name == "whitespace" and (causes := list(_unnormalised(text))):
        parts.append(f"{', and '.join(causes)}; the words tokenizer normalises such text")
    if not tokenizer.fold and (cause := next(_unfolded(text, tokenizer, holds), None)):
        parts.append(f"{cause}; `fold=True` in training and scoring makes such words one")
    return "; also, ".join(parts) or None


def _unnormalised(text: str) -> Iterator[str]:
    if space := re.search(r"[^\S\0-\x7f]", text):
        word = _word_at(text, space.start())
        yield f"the word {word!r} holds a Unicode space, {_named(space[0])}, which stays in it"
    if "\ufeff" in text and (marked := re.search("^\ufeff.+", text, re.MULTILINE)):
        yield f"the word {marked[0][:40]!r} starts with a BOM, which the codec utf-8-sig would drop"
    if not unicodedata.is_normalized("NFC", text):
        word = next(word for word in text.split("\n") if not unicodedata.is_normalized("NFC", word))
        yield f"the word {word[:40]!a} is not in Unicode NFC form, so it differs from its NFC spelling"


def _unfolded(text: str, tokenizer: Tokenizer, holds: Callable[[str], bool]) -> Iterator[str]:
    for mark in INVISIBLE:
        if mark in text:
            yield f"the word {_word_at(text, text.find(mark))!r} holds the invisible {_named(mark)}"
    if tokenizer.lowercase and DOTTED_I in text:
        yield f"the word {_word_at(text, text.find(DOTTED_I))!a} keeps the dot of a capital İ"
    if any(mark in text for mark in APOSTROPHES + QUOTES):
        for match in islice(_CURLY_WORD.finditer(text), _MOST_CANDIDATES):
            if holds(plain := folded(match[0])):
                yield f"the words {match[0][:40]!r} and {plain[:40]!r} differ only in the shape of a quote"


def _word_at(text: str, position: int) -> str:
    return text[text.rfind("\n", 0, position) + 1 : text.find("\n", position)][:40]


def _named(character: str) -> str:
    return f"U+{ord(character):04X} {unicodedata.name(character, 'a line break')}"


def _holds(vocabulary: WordTable, word: str) -> bool:
    """By bisection, since training has no memory to spare for an index."""
    at = bisect_left(range(len(vocabulary)), word.encode(), len(MARKERS), key=vocabulary.words.word)
    return at < len(vocabulary) and vocabulary.word(at) == word


def _is_of_characters(vocabulary: WordTable) -> bool:
    text, count = vocabulary.words.text[len(MARKERS.text) :], len(vocabulary) - len(MARKERS)
    # A byte that starts with the bits 10 continues a character. Each word is followed by a line feed.
    return len(text) <= 5 * count and np.count_nonzero(text >> 6 != 2) == 2 * count


def sample_warnings(sample: bytes, tokenizer: Tokenizer) -> dict[str, str]:
    """What the start of a training text seems to be other than words, by kind. Refuses what is sure."""
    lines = [line.decode(errors="replace") for line in sample[:SAMPLE_BYTES].splitlines() if line.strip()]
    if len(sample) > SAMPLE_BYTES and len(lines) > 1:
        lines.pop()  # It was cut.
    text, found = "\n".join(lines), {}
    if "s>" in text and 2 * len(glued := list(filter(None, map(_GLUED_MARKER.search, lines)))) > len(lines):
        raise InputError(
            f"a marker lacks its space in {glued[0][0].strip()[:40]!r}, and so in most lines; "
            "put a space there, or leave the markers out"
        )
    if warning := unspaced_warning(text, tokenizer.name):
        if tokenizer.name == "words":
            raise InputError(f'{warning}, or `tokenizer="whitespace"` if it is split already')
        found["spaces"] = warning
    return found


def unspaced_warning(sample: str, tokenizer: str) -> str | None:
    if tokenizer in ("words", "whitespace") and 2 * len("".join(UNSPACED.findall(sample))) > len(sample):
        return 'the text has no spaces between its words, so a phrase counts as one; give `tokenizer="chars"`'
    return None
