"""A first pass that ranks the documents, to find where the buckets and the kept share end."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from statnlp._parallel import map_in_order
from statnlp._tuning import tuning
from statnlp.errors import FileError, InputError, OptionError
from statnlp.scoring._documents import block_scores, shared_tokenizer
from statnlp.scoring._files import FileTasks, Job, Models
from statnlp.scoring._request import Request, tie_breakers
from statnlp.scoring._rows import tokenised
from statnlp.storage._streams import display_name, is_stream
from statnlp.text._pieces import file_pieces
from statnlp.text._reading import Notes, Wanted
from statnlp.text._records import as_rows

_SAMPLED_FILES = 32
_SAMPLED_BLOCKS = 256  # of each file, at most
_RANKED = np.dtype([("figure", "f8"), ("tie", "f8"), ("ticket", "u4")])


class Sample(NamedTuple):
    """The documents whose ticket is a multiple of `stride`, which is a power of two."""

    documents: np.ndarray
    stride: int = 1
    fault: Exception | None = None


def with_cutoffs(job: Job, tasks: FileTasks) -> Job:
    """The job, with the cut-offs for its `shares` and the last document of the share that it is to `keep`."""
    request, paths = job.request, job.corpus.paths
    if not request.needs_ranking:
        return job
    if stream := next(filter(is_stream, paths), None):
        option, instead = ("--keep", "a threshold") if request.keep else ("--buckets", "--cutoffs")
        raise OptionError(
            f"{option} reads the text twice, and {display_name(stream)} is a stream; "
            f"give {instead}, or save it as a file"
        )
    step = 1 if request.keep else -(-len(paths) // _SAMPLED_FILES)
    files = [(os.path.abspath(path), os.fspath(path), request) for path in paths[::step]]
    with closing(tasks.map(_ranked_file, files)) as results:
        found = (
            sample._replace(documents=np.asarray(sample.documents).view(_RANKED)) for _, sample in results
        )
        samples = [_merged(found)] if request.keep else list(found)
    documents = np.concatenate([each.documents for each in samples])
    if not len(documents):
        if fault := next(filter(None, (each.fault for each in samples)), None):
            raise fault
        if request.shares:
            raise InputError("--buckets found no documents")
        return job
    order = np.lexsort((documents["tie"], documents["figure"]))
    weights = np.repeat([each.stride for each in samples], [len(each.documents) for each in samples])
    totals = weights[order].cumsum()

    def last_of(share: float) -> tuple[float, ...]:
        return documents[order[totals.searchsorted(round(share * totals[-1], 6))]].item()[:2]

    cutoffs = tuple(last_of(share)[0] for share in request.shares) or request.cutoffs
    last_kept = last_of(request.keep) if request.keep else ()
    return job._replace(request=replace(request, cutoffs=cutoffs, last_kept=last_kept))


def _ranked_file(
    models: Models, threads: int, stopping: Event, path: str, name: str, request: Request
) -> Sample:
    """A file may be sorted, so all of it is read. For buckets alone, the longer it is, the less is scored."""
    model, minus = models
    cutting, stride = model.cutting() if request.keep else model.cutting(tuning().sample_block_bytes), 1

    def chosen() -> Iterator[tuple[Any, int]]:
        nonlocal stride
        pieces = file_pieces(path, name, request.reading, cutting, Wanted(), Notes(deferred=True))
        for number, piece in enumerate(model.running(pieces, minus)):
            if stopping.is_set():
                raise KeyboardInterrupt
            stride *= 1 + (number == stride * _SAMPLED_BLOCKS and not request.keep)
            if number % stride == 0:
                yield piece, number

    def ranked(piece: Any, number: int) -> Sample:
        rows = as_rows(piece, request.reading)
        lines, is_sound, _ = tokenised(rows, shared_tokenizer(model, minus), request)
        documents = np.empty(len(rows), _RANKED)
        documents["figure"] = request.ranking(block_scores(rows.block, model, minus, lines)[0])
        documents["tie"] = ties = tie_breakers(rows)
        documents["ticket"] = _scrambled(ties) if request.keep else number
        return Sample(documents[is_sound], stride)

    try:
        sample = _merged(map_in_order(ranked, chosen(), threads))
    except (InputError, FileError) as fault:  # It is reported when the file is scored.
        sample = Sample(np.empty(0, _RANKED), 1, fault)
    return sample._replace(documents=sample.documents.view(np.uint8))  # Workers send only plain arrays.


def _merged(samples: Iterable[Sample]) -> Sample:
    """One sample of them all, of bounded size, and the same in whatever order they come."""
    parts, size, stride, fault, most = [np.empty(0, _RANKED)], 0, 1, None, tuning().ranked_documents

    def thinned(documents: np.ndarray) -> np.ndarray:
        return documents[documents["ticket"] % stride == 0] if stride > 1 else documents

    for sample in samples:
        stride, fault = max(stride, sample.stride), fault or sample.fault
        parts.append(thinned(sample.documents))
        size += len(parts[-1])
        while size > most:
            parts = list(map(thinned, parts))
            if (size := sum(map(len, parts))) > most:
                stride *= 2
    return Sample(thinned(np.concatenate(parts)), stride, fault)


def _scrambled(values: np.ndarray) -> np.ndarray:
    """A hash of each float, so that no pattern among the lines can bias a sample."""
    bits = values.view(np.uint64)
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits >> np.uint64(32)
