"""Adding words to a finished model, or making them likelier, by mixing it with a model of those words."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from statnlp._core.mixing import exp10
from statnlp._core.smoothing import log10
from statnlp._core.words import Words
from statnlp._runtime.input import PathLike, display_name
from statnlp._runtime.workspace import Workspace
from statnlp._text.blocks import ENCODING_REMEDY
from statnlp._text.files import Splitting, content_suffix, file_blocks
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, MARKERS, WordTable, translation
from statnlp._text.word_lists import unquoted, without_comment
from statnlp._training.mix import mixed_trie
from statnlp._trie.tokens import model_bytes
from statnlp._trie.trie import ModelLevel, Trie, unigram_shape
from statnlp._trie.walk import NO_BACKOFF
from statnlp.errors import InputError, OptionError, _warn

AddedWords = PathLike | Mapping[str, float | None] | Iterable[str | tuple[str, float | None]]
_Entry = tuple[str, Any, str]  # a word, its probability or None, and where it was given

_DEFAULTS_SHARE = 0.05  # the most that the words without a probability get together
_LISTED_WORD_BYTES, _MIXING_WORD_BYTES = 400, 140
_SEPARATORS = " \t,;|"
_LONGEST_LINE = 1000
_NUMBERED = re.compile(r'(.+?)([ \t,;|]+)"?([-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d+)?)( ?%)?"?', re.I)
_BLANK_WORD = re.compile(r'\s*([,;|]|""(?!"))|\s+"?(\d*[.,]\d+|[\d.,]+(e-\d+| ?%))"?[\s,;|]*$', re.I)
_SEVERAL_FIELDS = re.compile(r"\s|\D[,;|].|.[,;|]\D|\w[:=](0?[.,]\d|\de-)")
_INNER_PROBABILITY = re.compile(r"\s(0?\.\d+|[\d.]+e-\d+)(?!\S)")
_HEADER = re.compile(
    r'(.*[\t,;|] *|\W*(word|term|token|name)s? +)"?(p|probs?|probabilit(y|ies)|weights?)"?', re.I
)
_COLUMN_NAME = re.compile(r"(new.?)?((key)?word|term|token|name|vocab(ulary)?)s?(.?list)?", re.I)


def read_added_words(
    given: AddedWords, tokenizer: Tokenizer, workspace: Workspace
) -> dict[bytes, float | None]:
    """Each token of the listed words, with the highest probability that it was given."""
    is_file = isinstance(given, str | os.PathLike)
    tokens: dict[bytes, float | None] = {}
    entries = _file_entries(given, workspace) if is_file else _entries(given)  # type: ignore[arg-type]
    for word, probability, place in entries:
        if probability is not None and not (isinstance(probability, Real) and 0 < float(probability) < 1):
            raise InputError(
                f"{place}: the probability of {word[:40]!r} must be above 0 and below 1, such as 0.0001, "
                f"not {probability!r}; if that number is a word, give it a line of its own"
            )
        for token in tokenizer.rewrite(word.encode(errors="replace") + b"\n").split():
            if token in (b"<s>", b"</s>"):
                raise InputError(f"{place}: {token.decode()} marks sentences, and cannot be added as a word")
            tokens[token] = max(tokens.get(token) or 0, float(probability or 0)) or None
    if not tokens:
        name = display_name(given) if is_file else "`add_words`"  # type: ignore[arg-type]
        raise InputError(f"{name} holds no words; list one word a line, each with an optional probability")
    return tokens


def _entries(given: Any) -> Iterator[_Entry]:
    if not isinstance(given, Iterable) or isinstance(given, bytes):
        raise OptionError(f"`add_words` takes a path, a list of words or a mapping, not {given!r}")
    for item in given.items() if hasattr(given, "items") and not _is_column(given) else given:
        word, probability = item if isinstance(item, tuple | list) and len(item) == 2 else (item, None)
        if not isinstance(word, str):
            raise OptionError(f"`add_words` takes words, each with an optional probability, not {item!r}")
        if _INNER_PROBABILITY.search(word.strip()):
            raise OptionError(f"`add_words` takes a word and its probability as a pair, not as {word[:60]!r}")
        yield word, probability, "`add_words`"


def _is_column(given: Any) -> bool:
    """Whether it is a pandas Series of words, whose `items` would be numbered."""
    return hasattr(given, "tolist") and all(isinstance(item, str) for item in given)


def _file_entries(path: PathLike, workspace: Workspace) -> Iterator[_Entry]:
    name, lines = display_name(path), list[bytes]()
    if content_suffix(path) in (".json", ".jsonl"):
        raise InputError(f"{name} is JSON; list one word a line, each with an optional probability")
    try:
        for block in file_blocks(path, Splitting(1 << 17)):
            lines += block.checked().splitlines()
            workspace.claim("the added words", _LISTED_WORD_BYTES * len(lines))
    except InputError as error:  # No option names the list's encoding.
        error.args = (str(error).replace(ENCODING_REMEDY, "save it as UTF-8"),)
        raise
    texts = [without_comment(line.decode()) for line in lines]
    rows = [(number, row) for number, text in enumerate(texts, 1) if (row := _trimmed(text))]
    if rows and re.fullmatch("sep=.?", rows[0][1]):  # A CSV file may name its separator for Excel.
        del rows[0]
    may_be_titled = len(rows) > 1 and rows[1][0] > rows[0][0] + 1
    is_titled = may_be_titled and _HEADER.fullmatch(rows[1][1][:200])
    skipped = 2 if is_titled else int(bool(rows and _HEADER.fullmatch(rows[0][1][:200])))
    for number, row in rows[: 1 + may_be_titled]:
        if not skipped and len(rows) > 1 and _COLUMN_NAME.fullmatch(unquoted(row)):
            raise InputError(
                f"{name}, line {number}: {row!r} may be a header or a word; "
                'put "# " before a header, or move a word further down'
            )
    for number, _ in rows[skipped:]:
        yield _line_entry(texts[number - 1], f"{name}, line {number}")


def _line_entry(line: str, place: str) -> _Entry:
    row = _trimmed(line)
    if _HEADER.fullmatch(row[:200]):
        raise InputError(f"{place}: a header must come first, or after a title and a blank line")
    if _BLANK_WORD.match(line[:_LONGEST_LINE]):
        raise InputError(
            f"{place}: the word in {line[:60]!r} is blank; start each line with one word, "
            "in double quotes if it starts with a separator"
        )
    word, probability, separator = row, None, line.lstrip()[len(row) :]
    if len(row) <= _LONGEST_LINE and (match := _NUMBERED.fullmatch(row)):
        word, separator, number, percent = match.groups()
        probability = float(number.replace(",", ".")) / (100 if percent else 1)
        if not separator.strip(" ") and re.match(r"[1-9]\d*,", number) and unquoted(word) == word:
            raise InputError(
                f"{place}: the word in {row[:60]!r} may end at the comma; put it in double quotes"
            )
    if unquoted(word) != word:
        return unquoted(word), probability, place
    if word.startswith("#"):
        raise InputError(
            f"{place}: {row[:60]!r} may be a comment or a word; "
            'write a comment as "# text", and put a word that starts with # in double quotes'
        )
    # A spreadsheet does not quote a cell for its spaces.
    is_cell = separator.strip(" ") and '"' not in word and not _INNER_PROBABILITY.search(f" {word}")
    if len(row) > _LONGEST_LINE or _SEVERAL_FIELDS.search(word.replace(" ", "_") if is_cell else word):
        raise InputError(
            f"{place}: write one word and at most a probability, not {row[:60]!r}; "
            "leave out any pronunciation, and put a name of several words in double quotes"
        )
    return word, probability, place


def _trimmed(line: str) -> str:
    """Without the separators of empty cells at its end."""
    return line.strip().rstrip(_SEPARATORS)


def with_words(
    trie: Trie[ModelLevel], wanted: dict[bytes, float | None], workspace: Workspace
) -> Trie[ModelLevel]:
    """The normalised model `trie`, mixed with as much of each word as gives it the wanted probability."""
    listed = sorted(wanted.keys() - {b"<unk>"})
    words = WordTable(Words(MARKERS.text.tobytes() + b"".join(word + b"\n" for word in listed)))
    size = _MIXING_WORD_BYTES * len(trie.vocabulary) + model_bytes(len(words), len(words.words.text))
    workspace.claim("adding words", size)
    ids, is_new = translation(words, trie.vocabulary)
    present = np.where(is_new, 0, exp10(np.asarray(trie.levels[0].logprob)[ids]))
    targets = np.array([wanted.get(word, 0) for word in (b"<unk>", b"<s>", b"</s>", *listed)], float)
    present[[BOS, EOS]] = 0
    is_default, targets = np.isnan(targets), np.nan_to_num(targets)
    average = 1 / (len(trie.vocabulary) + is_new.sum())
    gains = is_default * min(average, _DEFAULTS_SHARE / max(1, is_default.sum()))

    # All words give up the share `taken`, which may bring more of the listed ones below their targets.
    taken, is_raised = math.fsum(gains), np.zeros(len(words), bool)
    while ((is_low := targets > (1 - taken) * present) & ~is_raised).any():
        is_raised |= is_low
        total, before = math.fsum(targets * is_raised + gains), math.fsum(present[is_raised])
        if total >= 1:
            raise InputError(f"the probabilities of the added words sum to {total:.3g}; keep them below 1")
        taken = (total - before) / (1 - before)
    if len(high := np.flatnonzero((targets > 0) & ~is_raised)):
        _warn(
            f"{len(high):,} of the words, such as {words.word(int(high[0]))!r}, are already likelier than "
            "was asked, and were not lowered"
        )
    if not taken:
        return trie
    shares = np.where(is_raised, targets - (1 - taken) * present, gains) / taken
    logprob = np.where(shares > 0, log10(shares.clip(1e-300)), np.float32(-np.inf))
    added = Trie(words, [ModelLevel(*unigram_shape(len(words)), logprob, NO_BACKOFF)])
    return mixed_trie([trie, added], np.array([1 - taken, taken]), workspace)
