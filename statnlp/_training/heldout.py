"""Keeping held-out text out of training: its files are left out, and its sentences are refused."""

import io
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from statnlp._core.smoothing import hash_sentences
from statnlp._runtime.columns import chunks
from statnlp._runtime.input import PathLike, is_stream, open_input
from statnlp._runtime.workspace import Workspace
from statnlp._text.corpus import TextSource, as_source
from statnlp._trie.tokens import Tokens
from statnlp.errors import InputError, OptionError
from statnlp.smoothing._heldout import HASH_BASES, in_vocabulary

_START_BYTES, _PIECE_BYTES = 1 << 12, 1 << 20
_SHINGLE = 16  # So many sentences in a row do not repeat by chance, even in a text of stock phrases.
_LEAST_SENTENCES = 4
_SAMPLED_SHINGLES = 1 << 14
_CHUNK_BYTES = 1 << 19


def without_files(corpus: TextSource, heldout: Any) -> TextSource | None:
    """The corpus without the files of `heldout`, under any name, and their copies. None if none remains."""
    held = _files(heldout)
    if not corpus.paths or not held:
        return corpus
    if len({(each.reading.field or "text").casefold() for each in (corpus, as_source(heldout))}) > 1:
        return corpus  # Another column is another text.
    identities = set(map(_identity, held)) - {None}
    starts: dict[bytes, list[PathLike]] = {}
    for path in held:
        if not is_stream(path):
            starts.setdefault(_start(path), []).append(path)

    def is_held(path: PathLike) -> bool:
        if _identity(path) in identities:
            return True
        return not is_stream(path) and any(_is_copy(path, other) for other in starts.get(_start(path), ()))

    paths = [path for path in corpus.paths if not is_held(path)]
    return corpus.with_paths(paths) if paths else None


def nothing_remains(name: str) -> OptionError:
    return OptionError(
        f"all of the training text ({name}) is also held out, so none remains to train on; "
        "hold out other text, or none"
    )


def refuse_overlap(workspace: Workspace, training: Tokens, heldout: Tokens) -> None:
    """Refuse held-out text whose sentences mostly stand in the training text too, in the same order."""
    heldout = in_vocabulary(workspace, heldout, training.vocabulary)
    width = min(_SHINGLE, sum(map(len, _sentence_hashes(heldout))))
    if width < _LEAST_SENTENCES:
        return
    sample = np.empty(0, np.uint64)  # the lowest hashes
    times: np.ndarray = np.empty(0)  # how often each occurs
    for shingles in _shingles(heldout, width):
        sample, places = np.unique(np.append(sample, shingles), return_inverse=True)
        times = np.bincount(places, np.append(times, np.ones(len(shingles))))
        sample, times = sample[:_SAMPLED_SHINGLES], times[:_SAMPLED_SHINGLES]
    is_shared = np.zeros(len(sample), bool)
    for shingles in _shingles(training, width):
        shingles = shingles[shingles <= sample[-1]]
        places = sample.searchsorted(shingles)
        is_shared[places[sample[places] == shingles]] = True
    # Runs of boilerplate or of unknown words repeat, so it must be most both with and without the repeats.
    if (share := min(is_shared.mean(), times[is_shared].sum() / times.sum())) > 0.5:
        raise InputError(
            f"{share:.0%} of the held-out text is also in the training text, sentence after "
            "sentence; take it out of the training text, or hold out other text"
        )


def _shingles(tokens: Tokens, width: int) -> Iterator[np.ndarray]:
    """A hash of each run of `width` sentences."""
    hashes = np.empty(0, np.uint64)
    for more in _sentence_hashes(tokens):
        hashes = np.concatenate([hashes, more])
        shingles = np.zeros(max(0, len(hashes) - width + 1), np.uint64)
        for at in range(width):
            shingles *= np.uint64(HASH_BASES[1])
            shingles += hashes[at : at + len(shingles)]
        hashes = hashes[len(shingles) :]
        yield shingles


def _sentence_hashes(tokens: Tokens) -> Iterator[np.ndarray]:
    word_hashes, base, unfinished = tokens.vocabulary.words.hashes(), HASH_BASES[0], 0
    for ids in chunks(tokens.ids, _CHUNK_BYTES):
        hashes, lengths = hash_sentences(ids, word_hashes, base)
        hashes[0] = (unfinished * pow(base, int(lengths[0]), 2**64) + int(hashes[0])) % 2**64
        unfinished = int(hashes[-1])
        yield hashes[:-1]


def _files(text: Any) -> Sequence[PathLike]:
    if isinstance(text, io.IOBase):
        name = getattr(text, "name", None)
        return [name] if isinstance(name, str) and os.path.isfile(name) else []
    source = as_source(text, training=True)
    if source.paths:
        source.size()  # Refuses a missing file.
    return source.paths


def _identity(path: PathLike) -> tuple[int, int] | None:
    with suppress(OSError, ValueError, AttributeError):
        status = os.stat(sys.stdin.fileno() if path == "-" else path)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _start(path: PathLike) -> bytes:
    with open_input(path) as stream:
        return stream.read(_START_BYTES)


def _is_copy(path: PathLike, other: PathLike) -> bool:
    with open_input(path) as first, open_input(other) as second:
        while (piece := first.read(_PIECE_BYTES)) == second.read(_PIECE_BYTES):
            if not piece:
                return True
    return False
