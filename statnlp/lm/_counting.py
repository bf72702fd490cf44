"""`count`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

from statnlp.counts._data import CountData
from statnlp.counts._saving import CountsOutput
from statnlp.counts._sources import CountFiles, TrainingText
from statnlp.lm._counts import Counts
from statnlp.ngram._limits import WordList, WordOptions
from statnlp.storage._resources import Resources
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._corpus import Corpus, Text
from statnlp.text._tokenizer import TokenizerOptions

TextOrCounts = Text | Counts | Sequence[Counts | Corpus | os.PathLike[str]]


def count(
    text: TextOrCounts | None = None,
    order: int | None = None,
    *,
    read_counts: CountFiles | None = None,
    vocab: WordList | None = None,
    lexicon: WordList | None = None,
    min_count: int | None = None,
    vocab_size: int | None = None,
    tokenizer: PathLike | None = None,
    lowercase: bool | None = None,
    fold: bool | None = None,
    unk: str | None = None,
    verify: bool = True,
    out: PathLike | None = None,
    format: str | None = None,
    least_count: int | None = None,
    memory: int | str | None = None,
    temp_dir: PathLike | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = False,
) -> Counts:
    """Count n-grams once, to train many models on them. The arguments are those of `train`.

    Counts and counts files among the input are merged with each other and with any text. `format` and
    `least_count` are those of `Counts.save`.
    """
    output = CountsOutput.if_named(out, format, least_count)
    with ExitStack() as stack:
        stack.enter_context(output or nullcontext())
        workspace = stack.enter_context(Resources(threads, progress, memory, temp_dir, executor).workspace())
        reading, words = (
            TokenizerOptions(tokenizer, lowercase, unk, fold),
            WordOptions(vocab, min_count, vocab_size, lexicon),
        )
        source = TrainingText(unwrapped(text), order, reading, words, workspace, read_counts, verify)
        source.refuse_replacing(out, merges=True)
        source.add_text_counts(workspace, takes_cut_offs=True)
        source.refuse_losing_counts(out)
        counts = CountData(source.count(workspace), source.tokenizer)
        return write_counts_file(output, counts, workspace)


def unwrapped(text: TextOrCounts | None) -> Any:
    """The input of `train` or `count`, as `TrainingText` takes it."""
    items = [text] if isinstance(text, Counts) else text
    if isinstance(items, list | tuple) and items and isinstance(items[0], Counts | os.PathLike):
        return [item._data if isinstance(item, Counts) else item for item in items]
    return text


def write_counts_file(output: CountsOutput | None, counts: CountData, workspace: Workspace) -> Counts:
    """Write the counts if there is a file, and return them, needing the temporary folder no longer."""
    if output is not None:
        output.save(counts, workspace)
    return Counts._of(CountData(counts.trie.with_columns(workspace.outliving), counts.tokenizer))
