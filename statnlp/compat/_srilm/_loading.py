"""Model files: cut down to an order and a vocabulary as ngram loads them, and its binary ones."""

import io
import sys
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from statnlp._core.words import Words
from statnlp.compat._srilm._text import Spelling
from statnlp.errors import OptionError
from statnlp.formats._format import Loading
from statnlp.formats._metadata import PREFIX, Metadata, metadata_in
from statnlp.formats._registry import format_of
from statnlp.formats.arpa._reader import _OTHER_UNKS, read_listed_arpa
from statnlp.formats.arpa._unknown import SPELLING
from statnlp.formats.binary._models import read_model
from statnlp.formats.binary._tries import MODEL, trie_contents
from statnlp.ngram._listing import (
    ListedTrie,
    all_but,
    listing,
    with_only,
    with_prefixes,
    with_swapped,
    with_words,
)
from statnlp.ngram._trie import Trie
from statnlp.ngram._walk import NO_BACKOFF
from statnlp.scorers._scorer import ZERO, ModelData
from statnlp.scorers._trie import TrieScorer
from statnlp.storage._columns import Column, chunks
from statnlp.storage._container import Container, write_container
from statnlp.storage._output import Output
from statnlp.storage._streams import display_name, open_input
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import BOS, EOS, NO_WORD, UNK, WordTable
from statnlp.transforms._converting import refuse_filler

_LISTED = "{}.listed"  # a binary file's section with a byte for each n-gram of an order


class Loaded(NamedTuple):
    trie: ListedTrie
    metadata: Metadata
    file_order: int
    writer: str | None  # the flag of ngram that writes such a file


class ReadOptions(NamedTuple):
    spelling: Spelling
    vocabulary: Words | None
    limits_words: bool  # whether the words outside `vocabulary` are dropped
    is_verbose: bool
    scores_text: bool
    rewrites: bool  # Otherwise comments and side files are passed over.
    uses_lower_orders: bool  # as estimates in their own right

    def load(self, path: str, order: int, workspace: Workspace) -> Loaded:
        loaded = self._read(path, order, workspace)
        trie = loaded.trie
        if order < trie.order:
            levels = [*trie.levels[: order - 1], replace(trie.levels[order - 1], backoff=NO_BACKOFF)]
            trie = Trie(trie.vocabulary, levels)
        if self.is_verbose:
            for n, level in enumerate(trie.levels, 1):
                print(f"reading {np.count_nonzero(level.listed)} {n}-grams", file=sys.stderr, flush=True)
        trie.levels[0].logprob = logprob = np.where(trie.levels[0].listed, trie.levels[0].logprob, -np.inf)
        logprob[BOS] = -np.inf  # KenLM writes 0.
        if self.vocabulary and self.limits_words:
            trie = self._limited(trie, self.vocabulary, workspace)
        return loaded._replace(trie=trie)

    def with_vocabulary(self, trie: ListedTrie, listed: bool, workspace: Workspace) -> ListedTrie:
        """The model with the vocabulary's other words too, at probability zero."""
        if not self.vocabulary:
            return trie
        ids = np.arange(len(self.vocabulary), dtype=np.uint32)
        if not self.spelling.is_open:
            ids = ids[ids != WordTable(self.vocabulary).index.find(self.spelling.unknown)]
        words = self.vocabulary.take(ids)
        trie = with_words(workspace, trie, words)
        if listed:
            trie.levels[0].listed = flags = np.array(trie.levels[0].listed)
            flags[trie.vocabulary.index.find_all(words)] = True
        return trie

    def _read(self, path: str, order: int, workspace: Workspace) -> Loaded:
        name, container = display_name(path), None
        with open_input(path) as stream:
            if (format := format_of(stream)).name == "arpa":
                text: Any = io.BufferedReader(_LowerCase(stream)) if self.spelling.lowercase else stream
                trie, comment = read_listed_arpa(text, name, workspace)
                return Loaded(trie, metadata_in(comment * self.rewrites, path), trie.order, "-write-lm")
            if format.family == "binary":
                (container := Container.from_stream(stream, path)).verify(threads=workspace.threads)
                model = read_model(container)
            else:
                loading = Loading(threads=workspace.threads, tokens_as_given=not self.rewrites)
                model = format.read(stream, path, loading)
        sections = container.sections if container else {}
        is_own = _LISTED.format(1) in sections
        has_tokenizer = container and not is_own and model.tokenizer.changes_text
        if self.spelling.lowercase or (has_tokenizer and self.scores_text):
            cause = "-tolower" if self.spelling.lowercase else "a model with a tokenizer"
            raise OptionError(f"{cause} needs an ARPA file here; 'statnlp convert' makes one from {name}")
        scorer = model.scorer.as_backoff("read by SRILM's commands")
        if self.uses_lower_orders or order < scorer.order:
            remedy = f"score whole sentences with it as it is, at -order {scorer.order}"
            refuse_filler(model, "changed, or asked about a shorter context", remedy)
        plain = scorer.to_trie(workspace)
        listed = [
            container.array(section, np.uint8, length=size) > 0
            if container and (section := _LISTED.format(n)) in sections
            else all_but(size)
            for n, size in enumerate(plain.sizes, 1)
        ]
        trie = listing(plain, listed)
        if is_own and (unknown := str(model.training.get(SPELLING)).encode()) in _OTHER_UNKS:
            trie = with_words(workspace, trie, Words(unknown + b"\n"))
            trie = with_swapped(workspace, trie, UNK, trie.vocabulary.index.find(unknown))
        return Loaded(trie, Metadata.of(model), trie.order, "-write-bin-lm" if is_own else None)

    def _limited(self, trie: ListedTrie, words: Words, workspace: Workspace) -> ListedTrie:
        allowed, index = np.zeros(len(trie.vocabulary), bool), trie.vocabulary.index
        ids = index.find_all(words)
        allowed[ids[ids != NO_WORD]] = allowed[[BOS, EOS]] = True
        if self.spelling.is_open and (unknown := index.find(self.spelling.unknown)) >= 0:
            allowed[unknown] = True
        unigrams = trie.levels[0]
        if not allowed[UNK]:
            unigrams.listed, unigrams.backoff = unigrams.listed & allowed, np.array(unigrams.backoff)
            np.asarray(unigrams.logprob)[UNK], unigrams.backoff[: UNK + 1] = -np.inf, 0
        return with_only(workspace, trie, allowed)


def write_binary(output: Output, trie: ListedTrie, metadata: Metadata, workspace: Workspace) -> list[int]:
    """A model file like any of statnlp's, which also says which n-grams are listed. Returns their numbers."""
    training, find, is_listed = metadata.training, trie.vocabulary.index.find, trie.levels[0].listed
    unknown = next((word for word in _OTHER_UNKS if find(word) >= 0 and is_listed[find(word)]), None)
    if unknown and not is_listed[UNK]:  # So statnlp's own commands read it as they do ARPA.
        trie = with_swapped(workspace, trie, UNK, find(unknown))
        training = training | {SPELLING: unknown.decode()}
    trie = with_only(workspace, trie, np.asarray(trie.levels[0].listed) | (np.arange(trie.sizes[0]) <= EOS))
    listed = with_prefixes(workspace, trie.levels, [level.listed for level in trie.levels])[0]
    sizes = [sum(map(np.count_nonzero, chunks(flags))) for flags in listed]

    def mapped(column: Column, task: Any, dtype: Any) -> Column:
        return workspace.collect(task, ((chunk,) for chunk in chunks(column)), dtype, len(column))

    def finite(logs: Column) -> Column:
        has_zeros = any(chunk.min(initial=0) < ZERO for chunk in chunks(logs))
        return mapped(logs, lambda chunk: np.maximum(chunk, ZERO), np.float32) if has_zeros else logs

    levels = [
        replace(each, logprob=finite(each.logprob), backoff=finite(each.backoff)) for each in trie.levels
    ]
    scorer = TrieScorer(Trie(trie.vocabulary, list(levels)))
    settings, arrays = trie_contents(scorer, ModelData(scorer, metadata.tokenizer, training))
    for order, (flags, size) in enumerate(zip(listed, sizes, strict=True), 1):
        if order == 1 or size < len(flags):
            arrays[_LISTED.format(order)] = mapped(flags, lambda chunk: chunk.astype(np.uint8), np.uint8)
    write_container(output, MODEL, settings, arrays, workspace.threads)
    return sizes


class _LowerCase(io.RawIOBase):
    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream, self._in_preamble = stream, True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._in_preamble:  # Its comment may name a file.
            data = self._stream.readline(len(buffer))
            self._in_preamble = b"\\data\\" not in data.lower()
        else:
            data = self._stream.read(len(buffer))
        data = data if self._in_preamble and data.startswith(PREFIX) else data.lower()
        buffer[: len(data)] = data
        return len(data)
