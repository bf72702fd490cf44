"""ARPA as a `Format`, and its writer."""

import re
from contextlib import nullcontext
from dataclasses import replace
from io import BufferedReader
from typing import Any

import numpy as np

from statnlp._core.arpa import entry_text, word_cells
from statnlp._core.words import Words
from statnlp._models.arpa.reader import read_arpa
from statnlp._models.base import ZERO, Format, LoadOptions, ModelData, ModelFile, SaveOptions
from statnlp._models.metadata import Metadata
from statnlp._models.trie import TrieScorer
from statnlp._runtime.columns import Column, chunks
from statnlp._runtime.input import PathLike
from statnlp._runtime.output import Output
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import EOS, UNK, WordTable, find_word
from statnlp._trie.trie import Branch, ModelLevel, Trie, branches, has_unknown_ngrams, widest_history
from statnlp._trie.walk import row_bytes, subset, without_words
from statnlp.errors import InputError, OptionError, _warn

CLOSED = "none"
SPELLING = "unk_spelling"  # Where `ModelData.training` keeps an ARPA file's spelling other than <unk>.


class Arpa(Format):
    name = family = "arpa"
    title = "an ARPA file"
    is_mapped = False
    options = ("write_unk",)

    def check(self, saving: SaveOptions) -> None:
        if saving.write_unk is not None:
            _check_spelling(saving.write_unk)

    def sniff(self, start: bytes) -> bool:
        return True

    def read(self, stream: BufferedReader, path: PathLike, loading: LoadOptions) -> ModelData:
        loading.tokenizer.chosen()  # Refuses bad options before any wait on a pipe.
        given = loading.workspace
        with nullcontext(given) if given else Workspace(loading.threads, loading.progress) as workspace:
            trie, unk, metadata, _ = read_arpa(stream, path, loading, workspace)
        scorer = TrieScorer(trie)
        scorer.lacks_unk = unk is None
        training = {} if unk in (None, "<unk>") else {SPELLING: unk}
        return ModelData(scorer, metadata.tokenizer, metadata.training | training, ModelFile(self.name))

    def prepared(self, model: ModelData, saving: SaveOptions, workspace: Workspace) -> ModelData:
        if saving.write_unk != CLOSED:
            return model
        trie = self._trie(model, workspace)
        smaller = _closed(trie, workspace)
        training = model.training if smaller is trie else model.training | {"normalised": True}
        return ModelData(TrieScorer(smaller), model.tokenizer, training)

    def write(self, output: Output, model: ModelData, saving: SaveOptions, workspace: Workspace) -> None:
        trie = self._trie(model, workspace)
        unk = _spelling(saving.write_unk, model.training.get(SPELLING), trie.vocabulary)
        output.write(Metadata.of(model).line(output.path))
        write_arpa(output, trie, workspace, unk)

    def _trie(self, model: ModelData, workspace: Workspace) -> Trie[ModelLevel]:
        return model.scorer.as_backoff(f"saved as {self.title}").to_trie(workspace)


def write_arpa(output: Any, trie: Trie[ModelLevel], workspace: Workspace, unk: str | None = "<unk>") -> None:
    """`unk` spells the unknown word. None leaves out its 1-gram, and then no other n-gram may hold it."""
    words, sizes = trie.vocabulary.words, (trie.sizes[0] - (unk is None), *trie.sizes[1:])
    if unk not in (None, "<unk>"):
        words = Words(str(unk).encode() + words.text[len("<unk>") :].tobytes())
    spellings = [workspace.share(array) for array in (words.text, words.offsets, word_cells(words))]
    output.write(b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % pair for pair in enumerate(sizes, 1)))
    with workspace.progress.stage("Writing", sum(trie.sizes)) as advance:
        for order, level in enumerate(trie.levels, 1):
            output.write(b"\n\\%d-grams:\n" % order)
            rows = max(1, workspace.rows(32 + 8 * order) // 2)
            skipped = trie.sizes[order - 1] - sizes[order - 1]
            jobs = (
                (
                    *spellings,
                    branch,
                    level.logprob[branch.ngrams],
                    level.backoff[branch.ngrams],
                    skipped if branch.ngrams.start == 0 else 0,
                )
                for branch in branches(trie.levels[:order], rows)
            )
            for pieces, count in workspace.map(_entries, jobs):
                for piece in pieces:
                    for chunk in chunks(piece):
                        output.write(chunk)
                advance(count)
    output.write(b"\n\\end\\\n")


def _entries(
    text: Column,
    offsets: Column,
    cells: Column,
    branch: Branch,
    logprob: Column,
    backoff: Column,
    skipped: int,
) -> tuple[list[np.ndarray], int]:
    words = Words(np.asarray(text), np.asarray(offsets))
    columns = (np.asarray(column)[skipped:] for column in (branch.rows(), logprob, backoff))
    return entry_text(words, np.asarray(cells), *columns), len(logprob)


def _closed(trie: Trie[ModelLevel], workspace: Workspace) -> Trie[ModelLevel]:
    """A normalised model in which the unknown word has probability zero and is in no longer n-gram."""
    logprob = np.array(trie.levels[0].logprob)
    if logprob[UNK] <= ZERO and not has_unknown_ngrams(trie):
        return trie
    if logprob[EOS:].max() <= ZERO:
        raise InputError("only the unknown word has any probability in this model, so it cannot be left out")
    if not workspace.is_local:
        with Workspace(workspace.threads) as local:
            return _closed(trie.with_columns(workspace.detach), local)
    logprob[UNK] = -np.inf  # Not ZERO, which a large enough back-off weight would lift.
    trie = Trie(trie.vocabulary, [replace(trie.levels[0], logprob=logprob), *trie.levels[1:]])
    kept = without_words(trie, np.arange(len(logprob)) != UNK, trie.order, workspace)
    kept[0] = np.ones(len(logprob), bool)  # Every vocabulary starts with the markers.
    with workspace.claim(
        "walking", row_bytes(0) * widest_history(trie), '`write_unk="none"` with this model'
    ):
        result = subset(trie, kept, workspace)
    np.asarray(result.levels[0].logprob)[UNK] = ZERO
    return result


def _check_spelling(word: object) -> None:
    if not _is_spelling(word):
        raise OptionError(
            f"`write_unk` must be {CLOSED}, or one word other than <s> and </s>, not {word!r:.60}"
        )


def _is_spelling(word: object) -> bool:
    is_word = isinstance(word, str) and re.fullmatch(r"[^\s\0\ud800-\udfff]{1,1000}", word)
    return bool(is_word) and word not in ("<s>", "</s>")


def _spelling(chosen: str | None, inherited: object, vocabulary: WordTable) -> str | None:
    """How to write the unknown word, or None to leave it out."""
    if chosen == CLOSED:
        return None
    word = chosen or (str(inherited) if _is_spelling(inherited) else "<unk>")
    if word == "<unk>" or find_word(vocabulary.index, word) < 0:
        return word
    clash = f"{word} is an ordinary word of this model"
    if chosen:
        raise OptionError(f"{clash}; choose another `write_unk`, or train with `unk={word!r}`")
    _warn(f"{clash} too, so the unknown word is written as <unk>")
    return "<unk>"
