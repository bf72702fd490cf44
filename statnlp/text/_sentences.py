"""Cutting sentences in memory into blocks."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from statnlp._core.lines import pack_lines
from statnlp.errors import InputError
from statnlp.text._blocks import Block

_SEPARATOR = re.compile(r"[ \t-\r]")
_OTHER_SEPARATOR = re.compile(r"[\t-\r]")


def sentence_blocks(sentences: Iterable[Any], size: int, training: bool) -> Iterator[Block]:
    """Blocks of items that are each a str or a sequence of tokens."""
    first = 1
    for batch in [sentences] if type(sentences) is list else _batches(sentences, size):
        at = 0
        while at < len(batch):
            tokenized = not isinstance(batch[at], str)
            if tokenized:
                joined = _joined_tokens(batch, at, size, first, training)
                data, ends = pack_lines(joined, 0, 2**62)
            else:
                data, ends = pack_lines(batch, at, size)
            if not len(ends):
                raise InputError(f"sentence {first}: it holds half of a surrogate pair, which is not text")
            yield Block(data, "", first, item_bytes=ends, tokenized=tokenized)
            at, first = at + len(ends), first + len(ends)


def _batches(sentences: Iterable[Any], size: int) -> Iterator[list[Any]]:
    """Lists of about `size` characters, since one item may be a word or a book."""
    items, count = iter(sentences), 16
    while batch := [item if isinstance(item, str) else _listed(item) for item in islice(items, count)]:
        yield batch
        characters = sum(len(item) * (1 if isinstance(item, str) else 6) for item in batch if _is_sized(item))
        count = max(1, min(8 * count, size * len(batch) // (characters + len(batch))))


def _is_sized(item: Any) -> bool:
    return isinstance(item, str | list)


def _listed(item: Any) -> Any:
    # Copied, since a generator may refill one list for every sentence.
    return list(item) if isinstance(item, Iterable) and not isinstance(item, bytes | dict) else item


def _joined_tokens(batch: list[Any], start: int, size: int, first: int, training: bool) -> list[str]:
    lines: list[str] = []
    while size > 0 and start + len(lines) < len(batch):
        item = batch[start + len(lines)]
        if isinstance(item, str):
            break
        try:
            lines.append(join_tokens(item, training))
        except InputError as error:
            raise InputError(f"sentence {first + len(lines)}: {error}") from None
        size -= len(lines[-1]) + 1
    return lines


def join_tokens(tokens: Any, training: bool = False) -> str:
    """Tokens as one line. In scoring, a token that is empty or holds white space is unknown."""
    tokens = _listed(tokens)
    try:
        line = " ".join(tokens if isinstance(tokens, list) else None)  # type: ignore[arg-type]
    except TypeError:
        remedy = "; Corpus.from_ids takes token ids" if isinstance(tokens, list) else ""
        raise InputError(f"a sentence is a str or a sequence of str, not {tokens!r:.60}{remedy}") from None
    if not tokens or (
        line.count(" ") == len(tokens) - 1 and all(tokens) and not _OTHER_SEPARATOR.search(line)
    ):
        return line
    unsound = [token for token in tokens if not token or _SEPARATOR.search(token)]
    if training:
        raise InputError(
            f"the token {unsound[0]!r:.60} is empty or holds white space; split it or replace that"
        )
    if 2 * sum(len(token.split()) > 1 for token in unsound) >= len(tokens):
        raise InputError(
            "these are sentences, not the tokens of one; give score_batch a flat list of sentences"
        )
    # The tab tells scoring that this is an unknown token, and not <unk> as written.
    return " ".join("<unk>\t" if not token or _SEPARATOR.search(token) else token for token in tokens)
