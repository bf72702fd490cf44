"""Streaming files through a model into one output, to score and filter their documents."""

import copy
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain
from threading import Event
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from statnlp._runtime.input import PathLike, display_name, is_stream
from statnlp._runtime.output import Output, refuse_overwriting
from statnlp._runtime.resources import Resources
from statnlp._runtime.terminal import Progress
from statnlp._runtime.threads import map_in_order, submit, thread_count, tuning
from statnlp._scoring.evaluate import block_scores, shared_tokenizer
from statnlp._scoring.options import Request, tie_breakers
from statnlp._scoring.rows import (
    RowLayout,
    Written,
    kind_of,
    mixed_kinds,
    output_format,
    tokenised,
    write_piece,
)
from statnlp._scoring.scorer import TextScorer
from statnlp._scoring.words import grouped, warn_if_ungrouped
from statnlp._text.blocks import Block
from statnlp._text.corpus import TextSource, file_format, file_pieces
from statnlp._text.files import Diagnostics, Projection, content_suffix, named_format
from statnlp._text.tables.parquet_writer import check_joinable, parquet_writer
from statnlp._text.tables.rows import LineRows, Rows, as_rows
from statnlp._text.tables.writer import check_table_name
from statnlp.errors import FileError, InputError, OptionError

Target = PathLike | BinaryIO


@dataclass(frozen=True)
class ScoreSummary:
    """How many lines or documents `score_files` scored and kept, and how many malformed ones it skipped.

    The numbers include the `reused` shards, which an earlier run had finished. `cutoffs` are the buckets',
    and `limit` is the perplexity, or with `minus` the difference, at which the share to `keep` ends.
    """

    documents: int
    kept: int
    skipped: int
    reused: int = 0
    cutoffs: tuple[float, ...] = ()
    limit: float | None = None


class Models(NamedTuple):
    first: TextScorer
    minus: TextScorer | None

    @property
    def files(self) -> list[str]:
        """Those that the models and their tokenizers were read from."""
        paths: list[str | None] = []
        for model in (each.model for each in self if each):
            paths += [model.tokenizer.path, *((model.file.path, *model.file.sources) if model.file else ())]
        return list(filter(None, paths))


class Job(NamedTuple):
    """Files that go into one output. A second of the `targets` takes what the thresholds drop."""

    corpus: TextSource
    targets: list[Target]
    request: Request
    notes: Diagnostics

    @property
    def out_name(self) -> str:
        return _name(self.targets[0])


class FileTasks:
    """Runs tasks that each take one whole file, on threads or on workers, which get the models once."""

    def __init__(self, models: Models, resources: Resources, stack: ExitStack) -> None:
        self._models, self._resources, self._stack = models, resources, stack
        self._workspace: Any = None

    def map(
        self, task: Callable[..., Any], jobs: list[tuple[Any, ...]]
    ) -> Generator[tuple[int, Any], None, None]:
        """Yield each job's number with `task(models, threads, stopping, *job)`, in any order."""
        resources = self._resources
        if resources.executor is None or not jobs:
            yield from self._on_threads(task, jobs)
            return
        from statnlp._runtime.distributed import ClusterWorkspace
        from statnlp._scoring.evaluate import shared_model

        if self._workspace is None:
            workspace = ClusterWorkspace(resources.executor, False, None, resources.temp_dir)
            self._workspace = self._stack.enter_context(workspace)
            self._shared = [each and shared_model(each.model, workspace) for each in self._models]
        yield from enumerate(self._workspace.map(_on_worker, ((task, self._shared, job) for job in jobs)))

    def _on_threads(self, task: Callable[..., Any], jobs: list[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        threads, stopping = thread_count(self._resources.threads), Event()
        each = max(1, threads // max(1, len(jobs)))
        with ThreadPoolExecutor(threads, thread_name_prefix="statnlp") as pool:
            try:
                numbers = {
                    submit(pool, task, self._models, each, stopping, *job): at for at, job in enumerate(jobs)
                }
                for future in as_completed(numbers):
                    yield numbers.pop(future), future.result()
            finally:
                stopping.set()  # Neither Ctrl-C nor a full disk should wait for whole files.
                pool.shutdown(cancel_futures=True)


def _on_worker(task: Callable[..., Any], shared: list[Any], job: tuple[Any, ...]) -> Any:
    return task(Models(*(each and each.open() for each in shared)), 1, Event(), *job)


def write_scores(models: Models, job: Job, resources: Resources) -> ScoreSummary:
    notices = models.first.notices(job.corpus.name)
    with Progress(resources.progress).stage("Scoring", job.corpus.size()) as advance:

        def report(written: Written) -> None:
            notices.markers(written.misplaced)
            notices.unknown_words(written.non_ascii)
            advance(written.size)

        kept = run_job(models, job, resources, report)
    job.notes.finish()
    return summary_of(job, kept)


def summary_of(job: Job, kept: int, reused: int = 0) -> ScoreSummary:
    tally, request = job.notes.tally, job.request
    limit = request.last_kept[0] if request.last_kept else None
    return ScoreSummary(tally.sound, kept, tally.skipped, reused, request.cutoffs, limit)


def check_names(corpus: TextSource, targets: list[Any], model_files: list[Any]) -> None:
    """Refuse outputs that would replace an input, or whose names promise what cannot be written."""
    for name, option in zip(map(_name, targets), ("--out", "--rejected"), strict=False):
        refuse_overwriting(name, [*corpus.paths, *model_files], option)
        # Lines that are picked from page.html may go into another .html.
        is_like_input = content_suffix(name) in map(content_suffix, corpus.paths) and not named_format(name)
        if not is_like_input:
            check_table_name(name, option, parquet=True)


def check_job(job: Job) -> None:
    """Refuse, before any work, files and names that do not go together."""
    formats = {file_format(path, job.corpus.reading): path for path in job.corpus.paths}
    kinds = {kind_of(format): display_name(path) for format, path in formats.items()}
    if len(kinds) > 1:
        raise mixed_kinds(kinds)
    names = list(map(_name, job.targets))
    first, last = (output_format(next(iter(formats)), name, job.request) for name in (names[0], names[-1]))
    if first != last and (named_format(names[-1]) or first == "parquet"):
        raise OptionError("--rejected is written in the format of --out; give the two the same suffix")
    if len(names) > 1 and all(names) and os.path.realpath(names[0]) == os.path.realpath(names[1]):
        raise OptionError("--out and --rejected need different names")
    if first == "parquet":
        check_joinable(job.corpus.paths)


def run_job(models: Models, job: Job, resources: Resources, report: Callable[[Written], None]) -> int:
    """Write the outputs, whole or not at all. Returns the number of documents kept."""
    kept = 0
    with ExitStack() as stack:
        writers = [_writer(target, job, stack) for target in job.targets]
        if resources.executor is None:
            results = _written(models, job, writers, resources.threads)
        else:
            results = _written_remotely(models, job, writers, resources)
        for written in stack.enter_context(closing(results)):
            report(written)
            for write, content in zip(writers, written.contents, strict=True):
                write(content)
            job.notes.count(written.tally)
            kept += written.kept
        job.notes.refuse_if_none_sound()
    return kept


def _name(target: Target) -> str:
    return os.fspath(target) if isinstance(target, str | os.PathLike) else ""


def _writer(target: Target, job: Job, stack: ExitStack) -> Callable[[Any], Any]:
    output: Any = stack.enter_context(Output(target)) if isinstance(target, str | os.PathLike) else target
    if named_format(job.out_name) == "parquet":
        return stack.enter_context(parquet_writer(output, job.corpus.paths[0], job.corpus.reading.text_field))
    if not (any(map(is_stream, job.corpus.paths)) and hasattr(output, "flush")):
        return output.write

    def answer(content: bytes) -> None:
        """A pipe's writer may be waiting for this before it goes on."""
        output.write(content)
        output.flush()

    return answer


def _laid_out(
    pieces: Iterator[Any], models: Models, job: Job, writers: list[Any]
) -> tuple[Iterable[Any], RowLayout]:
    """The pieces, ready to be scored, and the layout that the first asks for. This writes any header."""
    request = job.request
    first: Rows = LineRows(Block(b"", job.corpus.name))
    taken = []
    for piece in pieces:
        first = as_rows(copy.copy(piece), request.reading)  # A reference stays unloaded.
        if len(first) or first.format != "jsonl":  # JSON shows its columns only in a record.
            taken.append(piece)
            break
        job.notes.count(first.tally)
    layout = RowLayout.of(first, job.out_name, request, len(job.corpus.paths) > 1)
    if layout.header and (taken or file_format(job.corpus.paths[0], request.reading) == "lines"):
        for write in writers:
            write(layout.header)
    pieces = chain(taken, pieces)
    if request.groups:
        runs = (as_rows(piece, request.reading, layout.added) for piece in pieces)
        return grouped(runs, request.groups, models.first, job.notes), layout
    if request.words:
        warn_if_ungrouped(first, job.notes)
    return models.first.running(pieces, models.minus), layout


def _written(
    models: Models, job: Job, writers: list[Any], threads: int | None
) -> Generator[Written, None, None]:
    cutting = replace(models.first.cutting(), prompt=True)
    found = job.corpus.pieces(cutting, job.request.wanted, job.notes)
    pieces, layout = _laid_out(found, models, job, writers)
    yield from map_in_order(write_piece, ((piece, *models, job.request, layout) for piece in pieces), threads)


def _written_remotely(
    models: Models, job: Job, writers: list[Any], resources: Resources
) -> Generator[Written, None, None]:
    from statnlp._runtime.distributed import ClusterWorkspace
    from statnlp._scoring.evaluate import shared_model
    from statnlp._text.splits import shared_pieces

    request = job.request
    with ClusterWorkspace(resources.executor, False, None, resources.temp_dir) as workspace:
        shared = [each and shared_model(each.model, workspace) for each in models]
        is_detailed = request.tokens or request.words
        size = tuning().worker_block_bytes // (16 if is_detailed else 1)
        cutting = replace(models.first.cutting(size), prompt=True)
        numbered = any(
            (is_detailed, request.keep, request.reading.skip_malformed, models.first.reach(models.minus))
        )
        found = shared_pieces(job.corpus, cutting, request.wanted, job.notes, workspace, numbered)
        pieces, layout = _laid_out(found, models, job, writers)
        for written in workspace.map(
            _write_on_worker, ((piece, shared, request, layout) for piece in pieces)
        ):
            if layout.format != "parquet":
                written = written._replace(contents=[np.asarray(each).tobytes() for each in written.contents])
            yield written


def _write_on_worker(piece: Any, shared: list[Any], request: Request, layout: RowLayout) -> Written:
    """Text comes back as an array, which travels through the temporary folder."""
    first, minus = (each and each.open() for each in shared)
    written = write_piece(piece, first, minus, request, layout)
    if layout.format == "parquet":
        return written
    return written._replace(contents=[np.frombuffer(each, np.uint8) for each in written.contents])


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
        pieces = file_pieces(path, name, request.reading, cutting, Projection(), Diagnostics(deferred=True))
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
