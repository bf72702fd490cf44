"""Reading the words that `vocab` and `lexicon` list, and the comments and quotes of other lists."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from statnlp._core.words import Words, WordSet
from statnlp._runtime.input import PathLike
from statnlp._text.corpus import Corpus, as_source
from statnlp._text.files import Splitting, content_suffix
from statnlp._text.ids import id_words, is_id, plain_items
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import MARKERS
from statnlp.errors import InputError

WordList = PathLike | Corpus | Iterable[str] | Iterable[int]

QUOTED = r'"(?:[^"]|"")*"'  # as a spreadsheet quotes a cell

_QUOTED = re.compile(QUOTED)
# In "# 0.01", the mark may be a word.
_QUOTED_OR_COMMENT = re.compile(rf'(?<![^\s,;|])(?!"\s){QUOTED}|(?<!\S)(#+)\s+(?=\S)(?![-+.,\de%]+\s*$)')
_NUMBER = re.compile(rb"-?\.?\d[\d.]*(e[-+]?\d+)?")
_AS_LEXICON = "give it as `lexicon`, which keeps only the words of the first column"
_FST_SYMBOL = rb"(?:<eps>|#\d+)(?!\S)"  # OpenFst's empty label, and Kaldi's disambiguation symbols
# A line's first word, without the (2) of a second pronunciation. CMUdict's comments start with ;;;.
_HEADWORD = re.compile(rb"(?<![^\r\n])[ \t]*(?!%b|;;;)(\S+?)(?:\(\d+\))?(?!\S)" % _FST_SYMBOL)


def read_word_list(vocab: WordList, tokenizer: Tokenizer, is_lexicon: bool = False) -> Iterator[Words]:
    """The words of a file or an iterable, some at a time. In a lexicon, each line has one word."""
    corpus = as_source(
        vocab if isinstance(vocab, str | os.PathLike | Corpus) else _items(vocab, tokenizer)
    ).as_word_list()
    if corpus.paths and corpus.reading.field is None and content_suffix(corpus.paths[0]) == ".json":
        raise InputError(
            f"the vocabulary in {corpus.name} is JSON; list one word a line, as jq -r 'keys[]' does"
        )
    splitter = "whitespace" if tokenizer.is_subword else tokenizer.name  # Its pieces are tokens already.
    spelling = Tokenizer(splitter, lowercase=tokenizer.lowercase, unk=tokenizer.unk, fold=tokenizer.fold)
    has_words = False
    name = corpus.name if corpus.paths else "the list"
    for number, block in enumerate(
        corpus.blocks(Splitting(1 << 17, within_lines=not is_lexicon, plain_words=splitter == "whitespace"))
    ):
        if is_lexicon:
            headwords = _HEADWORD.findall(block.lines(replace(spelling, name="whitespace")).text)
            if number == 0 and (separator := _other_separator(headwords)):
                raise InputError(
                    f"the lexicon in {name} has {separator!r} between its columns; put a space or a tab there"
                )
            text = (Tokenizer() if block.tokenized else spelling).rewrite(b"\n".join([*headwords, b""]))
        elif (
            number == 0 and block.field is None and not block.tokenized and (sign := _table_sign(block.data))
        ):
            raise InputError(f"the vocabulary in {name} {sign}")
        else:
            text = block.lines(spelling).text
        words = WordSet()
        words.add(MARKERS)
        block.word_ids(words, text)
        has_words |= len(words) > len(MARKERS)
        yield words.release()
    if not has_words:
        raise InputError(f"the vocabulary in {name} holds no words; list one word a line")


def without_comment(line: str) -> str:
    """A comment starts with # and a space, outside double quotes."""
    starts = (match.start() for match in _QUOTED_OR_COMMENT.finditer(line) if match[1])
    return line[: next(starts, None)] if "#" in line else line


def unquoted(field: str) -> str:
    return field[1:-1].replace('""', '"').strip() if _QUOTED.fullmatch(field) else field


def _items(vocab: Iterable[Any], tokenizer: Tokenizer) -> Iterator[Any]:
    """Ids become lists of tokens, whose spelling nothing changes."""
    for item in plain_items(vocab) if hasattr(vocab, "tolist") else vocab:
        yield id_words([item], tokenizer.piece_names) if is_id(item) else item


def _other_separator(headwords: list[bytes]) -> str | None:
    shared = (mark for mark in b",;|" if all(mark in word for word in headwords))
    return next(map(chr, shared), None) if len(headwords) > 1 else None


def _table_sign(text: bytes) -> str | None:
    """What shows that these lines are a table, and what to do. Running text is a valid list too."""
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith(b";;;")]
    rows = [line.split() for line in lines]
    if rows and rows[0][0] == b"<eps>":
        return f"is a symbol table, with <eps>; {_AS_LEXICON}"
    # A title and a header may come first, and a block may end anywhere.
    body = slice(2 if len(rows) > 4 else 1 if len(rows) > 2 else 0, -1 if len(rows) > 1000 else None)
    lines, rows = lines[body], rows[body]
    if len(rows) < 2:
        return None
    if all(map(_has_cells, rows)) and not all(re.fullmatch(rb"[\d,.]+", line) for line in lines):
        return "has several columns; save only the column of words"
    if sum(len(row) < 2 for row in rows) > len(rows) / 20:  # A few of a table's words may be blank.
        return None
    rows = [row for row in rows if len(row) > 1]
    firsts, rest = {row[0] for row in rows}, {field for row in rows for field in row[1:]}
    if all(map(_NUMBER.fullmatch, firsts)) and len(set(map(len, rows))) == 1:
        return "has several columns, and numbers in the first; save only the column of words"
    differ_in_case = b"".join(rest).isupper() and b"".join(firsts).islower()
    is_spelt_out = all(map(_is_phone, rest)) and (differ_in_case or not all(map(_is_phone, firsts)))
    is_numbered = len(set(map(len, rows))) == 1 and all(_NUMBER.fullmatch(row[-1]) for row in rows)
    if is_numbered or is_spelt_out or len(rest) < len(firsts) or all(b"\t" in line for line in lines):
        return f"has several columns; {_AS_LEXICON}"
    return None


def _has_cells(fields: list[bytes]) -> bool:
    """Whether a line, split at white space, is like "a,b" or "a, b"."""
    if len(fields) == 1:
        return any(mark in fields[0][1:-1] for mark in b",;|")
    return len(fields) == 2 and fields[0][1:].endswith((b",", b";", b"|"))


def _is_phone(field: bytes) -> bool:
    return len(field.rstrip(b"012").decode(errors="replace")) <= 2
