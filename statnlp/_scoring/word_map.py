"""Reading the file in which `choose --map` finds each word's candidates."""

import math
import re
from itertools import pairwise
from typing import Any

from statnlp._text.corpus import TextSource
from statnlp._text.files import Splitting
from statnlp._text.tables.rows import LineRows
from statnlp._text.word_lists import QUOTED, unquoted, without_comment
from statnlp.errors import InputError

WordMap = dict[str, list[tuple[str, float]]]  # each word's candidates, with their log10 weights

_FIELD = re.compile(rf'(?!"\s){QUOTED}(?!\S)|\S+')  # A quote that stands alone is a word.
_WEIGHT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-inf")
_DECIMAL_COMMA = re.compile(r"([-+]\d+|0),\d+")
_STRAY_QUOTE = re.compile(r'["“„].*\w')
_JOINED = re.compile(r"(?:[^\W\d]|\d(?![,:]\d))[^\w\s]*(?:[,;:|=，；：、]|->)|^[,;|]\w\w")
_SEPARATORS = (",", ";", ":", "|", "/", "=", "-", "->", "=>", "→")
_COLUMN_NAME = re.compile(
    r"(word|token|term|key|source|input|original|typo|error|misspelling|wrong|incorrect|from|old|before"
    r"|candidate|alternative|option|suggestion|replacement|value|target|output|correct(ion|ed)?|right|to|new"
    r"|after|spelling|weight|score|log|(log)?prob(ability)?)s?"
)


def read_map(source: TextSource) -> WordMap:
    """Each line has a word and then its candidates. A number after a candidate is that one's weight."""
    listed: dict[str, list[Any]] = {}
    for block in source.as_word_list().blocks(Splitting(1 << 20)):
        for number, line in enumerate(map(without_comment, LineRows(block).texts())):
            fields = _FIELD.findall(line)
            if not line.strip().strip("#") or set(fields) == {'""'}:
                continue
            try:
                if not listed:
                    _refuse_header(line)
                _refuse_other_syntax(line, fields)
                word, candidates = _entry(fields)
            except InputError as error:
                raise block.line_error(number, str(error)) from None
            listed.setdefault(word, []).extend(candidates)
    if not listed:
        raise InputError(f"the map in {source.name} is empty; list a word and its candidates on each line")
    weights = [weight for candidates in listed.values() for _, weight in candidates if weight is not None]
    are_probabilities = all(0 <= weight <= 1 for weight in weights) and any(weights)
    found: WordMap = {}
    for word, candidates in listed.items():
        found[word] = [(text, _log_weight(weight, are_probabilities)) for text, weight in candidates]
        if all(weight == -math.inf for _, weight in found[word]):
            raise InputError(f"the map in {source.name} gives {word!r:.60} only impossible candidates")
    return found


def _refuse_header(line: str) -> None:
    """Such a line as "wrong right" could be an entry too, so it is not skipped."""
    names = re.findall(r"[^\W\d_]+", line.lower())
    is_entry = len(names) < 2 or names[0] in names[1:] or re.search(r"[-+.]\d", line)
    if not is_entry and all(map(_COLUMN_NAME.fullmatch, names)):
        raise InputError(
            f'{line.strip()!r:.60} may be a header; if it is, put "# " before it, and if not, end it with +0'
        )


def _refuse_other_syntax(line: str, fields: list[str]) -> None:
    """Refuse what would be one entry here, and another to someone who had a different format in mind."""
    word = fields[0]
    for at, (field, following) in enumerate(pairwise([*fields, ""])):
        if unquoted(field) != field:
            continue
        if field.startswith("#") and (at, field) != (1, "#"):
            raise InputError(
                f"{field!r:.60} may start a comment or be a word; "
                'write a comment as "# text", and put a word that starts with # in double quotes'
            )
        if at > 1 and _DECIMAL_COMMA.fullmatch(field):
            raise InputError(f"write the weight {field:.30} with a point; if it is a candidate, quote it")
        stands_between = field in _SEPARATORS and _is_word(word) and _is_word(following)
        # As a separator, the mark in "comma , comma" would leave nothing to choose.
        if _JOINED.search(field) or (stands_between and fields[1:] != [field, word]):
            raise InputError(
                f"{field!r:.60} may be or hold a separator; put only spaces or tabs between a word and its "
                "candidates, and double quotes around one that has such a mark"
            )
        if _STRAY_QUOTE.match(field):
            raise InputError(f'{field!r:.60} has a stray quote; write "two words", and "" for a quote within')
    for cell in map(_FIELD.findall, line.strip().split("\t")) if "\t" in line.strip() else ():
        if len(cell) > 1 and all(map(_is_word, cell)) and word not in cell:
            raise InputError(
                f"{' '.join(cell)!r:.60} may be one candidate or several; "
                "put double quotes around one, or tabs between several"
            )


def _is_word(field: str) -> bool:
    return any(map(str.isalpha, field)) and not _WEIGHT.fullmatch(field)


def _entry(fields: list[str]) -> tuple[str, list[Any]]:
    """The word, and each candidate with its weight or None."""
    word, *texts = map(unquoted, fields)
    if len(word.split()) != 1:
        raise InputError(
            f"a line must start with one word, not {word!r:.60}; only a candidate may be several"
        )
    candidates: list[Any] = []
    for field, text in zip(fields[1:], texts, strict=True):
        # Quotes make a number a candidate, but a spreadsheet that quotes the word quotes the weights too.
        is_number = _WEIGHT.fullmatch(field if word == fields[0] else text)
        if is_number and candidates and candidates[-1][1] is None:
            follows_unweighted = len(candidates) > 1 and candidates[-2][1] is None
            if text[0] not in "+-" and (float(text) > 1 or (text.isdigit() and follows_unweighted)):
                raise InputError(
                    f"{text:.30} may be a weight or a candidate; write +{text:.30} for a weight, "
                    f"or else add the line: {word:.60} {text:.30}"
                )
            if float(text) == math.inf:
                raise InputError("a weight is too large; give its log10")
            candidates[-1][1] = float(text)
        elif text:
            candidates.append([text, None])
    if not candidates:
        raise InputError(f"{word!r:.60} has no candidates; put them after it, with spaces or tabs between")
    return word, candidates


def _log_weight(weight: float | None, is_probability: bool) -> float:
    if weight is None or not is_probability:
        return weight or 0.0
    return math.log10(weight) if weight else -math.inf
