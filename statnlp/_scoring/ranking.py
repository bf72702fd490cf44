"""The first pass of `keep` and `buckets`: ranking a sample of the documents, to find where a share ends."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from statnlp._runtime.input import display_name, is_stream
from statnlp._runtime.threads import tuning
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.evaluate import Models
from statnlp._scoring.options import ScoreOptions
from statnlp._scoring.rows import tokenised
from statnlp._streaming.shards import threads_for_each
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Projection
from statnlp._text.tables.rows import as_rows
from statnlp.errors import FileError, InputError, OptionError

_SAMPLED_FILES = 32
_SAMPLED_BLOCKS = 256  # of each file, at most
_RANKED = np.dtype([("figure", "f8"), ("tie", "f8"), ("ticket", "u4")])


class _Ranked(NamedTuple):
    """The documents whose ticket is a multiple of `stride`, which is a power of two."""

    documents: np.ndarray
    stride: int = 1
    error: Exception | None = None


def with_file_ranks(options: ScoreOptions, corpus: TextSource) -> ScoreOptions:
    """The files are ranked by their real paths, so that `keep` breaks ties alike however they were named."""
    paths = sorted(corpus.paths, key=os.path.realpath) if options.filters.keep else []
    return replace(options, file_ranks={display_name(path): at / len(paths) for at, path in enumerate(paths)})


def for_one_file(options: ScoreOptions, name: str) -> ScoreOptions:
    """What a task on that file needs of the options."""
    return replace(options, file_ranks={name: options.file_ranks.get(name, 0.0)})


def with_cutoffs(
    options: ScoreOptions, corpus: TextSource, models: Any, workspace: Workspace
) -> ScoreOptions:
    """The options, with the buckets' cut-offs and the last document to keep. `models` must be `shared`."""
    filters, paths = options.filters, corpus.paths
    if stream := next(filter(is_stream, paths), None):
        option, instead = ("`keep`", "a threshold") if filters.keep else ("`buckets`", "`cutoffs`")
        raise OptionError(
            f"{option} reads the text twice, and {display_name(stream)} is a stream; "
            f"give {instead}, or save it as a file"
        )
    names = [os.fspath(path) for path in paths[:: 1 if filters.keep else -(-len(paths) // _SAMPLED_FILES)]]
    threads = threads_for_each(len(names), workspace)
    jobs = ((os.path.abspath(name), name, models, for_one_file(options, name), threads) for name in names)
    found = (sample for _, sample in workspace.map_unordered(_ranked_file, jobs))
    samples = [_merged(found)] if filters.keep else list(found)
    documents = np.concatenate([each.documents for each in samples])
    if not len(documents):
        if error := next(filter(None, (each.error for each in samples)), None):
            raise error
        if filters.buckets:
            raise InputError("`buckets` found no documents")
        return options
    order = np.lexsort((documents["tie"], documents["figure"]))
    weights = np.repeat([each.stride for each in samples], [len(each.documents) for each in samples])
    totals = weights[order].cumsum()

    def last_of(share: float) -> tuple[float, ...]:
        return documents[order[totals.searchsorted(round(share * totals[-1], 6))]].item()[:2]

    cutoffs = tuple(last_of(share)[0] for share in filters.buckets)
    last_kept = last_of(filters.keep) if filters.keep else ()
    return replace(options, found_cutoffs=cutoffs, last_kept=last_kept)


def _ranked_file(path: str, name: str, models: Models, options: ScoreOptions, threads: int) -> _Ranked:
    """A file may be sorted, so all of it is read. For buckets alone, the longer it is, the less is scored."""
    filters, model, stride = options.filters, models.first, 1
    splitting = model.splitting() if filters.keep else model.splitting(tuning().sample_block_bytes)

    def chosen() -> Iterator[tuple[Any, int]]:
        nonlocal stride
        splits = TextSource([path], options.reading, name).splits(
            splitting, Projection(), Diagnostics(deferred=True)
        )
        for number, split in enumerate(models.with_overlaps(splits)):
            stride *= 1 + (number == stride * _SAMPLED_BLOCKS and not filters.keep)
            if number % stride == 0:
                yield split, number

    def ranked(split: Any, number: int) -> _Ranked:
        rows = as_rows(split, options.reading)
        lines, is_sound, _ = tokenised(rows, models.tokenizer, options)
        documents = np.empty(len(rows), _RANKED)
        documents["figure"] = options.ranking(models.scores(rows.block, lines)[0])
        documents["tie"] = ties = options.tie_breakers(rows)
        documents["ticket"] = _scrambled(ties) if filters.keep else number
        return _Ranked(documents[is_sound], stride)

    try:
        with Workspace(threads=threads) as workspace:
            return _merged(workspace.map(ranked, chosen()))
    except (InputError, FileError) as error:  # It is reported when the file is scored.
        return _Ranked(np.empty(0, _RANKED), 1, error)


def _merged(samples: Iterable[_Ranked]) -> _Ranked:
    """One sample of them all, of bounded size, and the same in whatever order they come."""
    parts, size, stride, error, most = [np.empty(0, _RANKED)], 0, 1, None, tuning().ranked_documents

    def thinned(documents: np.ndarray) -> np.ndarray:
        return documents[documents["ticket"] % stride == 0] if stride > 1 else documents

    for sample in samples:
        stride, error = max(stride, sample.stride), error or sample.error
        parts.append(thinned(sample.documents))
        size += len(parts[-1])
        while size > most:
            parts = list(map(thinned, parts))
            if (size := sum(map(len, parts))) > most:
                stride *= 2
    return _Ranked(thinned(np.concatenate(parts)), stride, error)


def _scrambled(values: np.ndarray) -> np.ndarray:
    """A hash of each float, so that no pattern among the lines can bias a sample."""
    bits = values.view(np.uint64)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits >> np.uint64(32)
