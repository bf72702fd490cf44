"""Scoring each file into an output of its own, so that a run can fail in part and be taken up again."""

import os
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from statnlp._runtime.input import COMPRESSED_SUFFIXES, is_stream
from statnlp._runtime.resources import Resources
from statnlp._runtime.spilling import new_path
from statnlp._runtime.terminal import Progress
from statnlp._scoring.files import (
    FileTasks,
    Job,
    Models,
    ScoreSummary,
    check_job,
    run_job,
    summary_of,
    with_cutoffs,
)
from statnlp._scoring.options import Request
from statnlp._scoring.receipts import (
    OutputFolder,
    check_claim,
    digest,
    input_version,
    model_identity,
    settings_digest,
)
from statnlp._scoring.rows import Written
from statnlp._text.corpus import TextSource, file_format
from statnlp._text.files import Diagnostics, RecordCounts, named_format
from statnlp.errors import FileError, InputError, OptionError

_UNKNOWN_BYTES = 1 << 16  # of a shard's unknown words, for the warnings about them
_LISTED_FILES = 20


class Shard(NamedTuple):
    given: str  # the input's name in messages
    path: str  # absolute, for workers
    source: str  # the same without links: what a receipt calls the input
    version: list[int] | None
    name: str  # of the output, within its folder


class Outcome(NamedTuple):
    notes: Diagnostics
    drafts: tuple[str, ...] = ()  # one for each folder
    kept: int = 0
    misplaced: int = 0
    non_ascii: bytes = b""
    fault: str | None = None


class ShardError(InputError):
    """Its message is a summary, and then a line for each shard that failed."""


def is_folder(target: Any) -> bool:
    return isinstance(target, str | os.PathLike) and (
        os.fspath(target).endswith(os.sep) or (target != "-" and os.path.isdir(target))
    )


def write_shards(models: Models, job: Job, resources: Resources) -> ScoreSummary:
    """`job.targets` are folders. Raises, once all else is done, if some shards could not be scored."""
    paths = list(map(str, job.targets))
    shards, notes = _planned(job, paths, models.files), job.notes
    notices, identities = (
        models.first.notices(job.corpus.name),
        [each and model_identity(each) for each in models],
    )
    with ExitStack() as stack:
        names = [shard.name for shard in shards]
        folders = [stack.enter_context(OutputFolder(path, names)) for path in paths]
        _refuse_replacing(shards, folders)
        tasks = FileTasks(models, resources, stack)
        basis = digest(settings_digest(identities, job.request), sorted(shard.source for shard in shards))
        job = _with_earlier_cutoffs(job, shards, folders[0], basis) or with_cutoffs(job, tasks)
        request, settings = job.request, settings_digest(identities, job.request)
        run = {"settings": settings, "basis": basis, "cutoffs": [request.cutoffs, request.last_kept]}

        outcomes = {shard.name: each for shard in shards if (each := _finished(shard, folders, settings))}
        waiting = [shard for shard in shards if shard.name not in outcomes]
        for shard in waiting:
            for folder in folders:
                folder.prepare(shard.name)
        advance = stack.enter_context(Progress(resources.progress).stage("Scoring shards", len(waiting)))
        places = [(folder.path, folder.drafts) for folder in folders]
        results = tasks.map(_score_shard, [(shard, request, places) for shard in waiting])
        for at, outcome in stack.enter_context(closing(results)):
            _publish(waiting[at], outcome, folders, run)
            notices.markers(outcome.misplaced)
            notices.unknown_words(outcome.non_ascii)
            outcomes[waiting[at].name] = outcome._replace(non_ascii=b"")
            advance(1)
    for name in names:
        notes.take_over(outcomes[name].notes)
    notes.finish()
    if faults := [fault.replace("\n", " ") for name in names if (fault := outcomes[name].fault)]:
        cutoffs = f" with --cutoffs {cutoffs_text(request.cutoffs)}" * bool(request.shares)
        done = f"{len(shards) - len(faults):,} finished in {job.out_name}{cutoffs}"
        summary = (
            f"{len(faults):,} of {len(shards):,} shards failed, and {done}; run again once they are mended"
        )
        raise ShardError("\n  ".join([summary, *faults]))
    return summary_of(job, sum(each.kept for each in outcomes.values()), len(shards) - len(waiting))


def cutoffs_text(cutoffs: tuple[float, ...]) -> str:
    return ",".join(map(repr, cutoffs))


def _planned(job: Job, folders: list[str], model_files: list[str]) -> list[Shard]:
    """Refuses outputs that would clash with one another or with an input."""
    corpus = job.corpus
    if any(map(is_stream, corpus.paths)):
        raise OptionError("a folder gets an output for each file, and a stream is none; name a file as --out")
    if len(set(map(os.path.realpath, folders))) < len(folders):
        raise OptionError("--out and --rejected need different folders")
    for source in set(corpus.folders.values()):
        for folder in folders:
            if Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(source)):
                raise OptionError(
                    f"{folder} is within {source}, so its files would be read too; choose another"
                )
    inputs = {os.path.realpath(path) for path in (*corpus.paths, *model_files)}
    shards: dict[str, Shard] = {}
    for path, name in zip([os.fspath(path) for path in corpus.paths], _relative_names(corpus), strict=True):
        name = _output_name(name, file_format(path, corpus.reading), job.request)
        if name in shards:
            raise OptionError(
                f"{shards[name].given} and {path} would both be written to {name}; leave one out"
            )
        for target in (os.path.join(folder, name) for folder in folders):
            if os.path.realpath(target) in inputs:
                raise OptionError(
                    f"{target} is also an input, and would be overwritten; choose another folder"
                )
        shards[name] = Shard(path, os.path.abspath(path), os.path.realpath(path), input_version(path), name)
    return list(shards.values())


def _relative_names(corpus: TextSource) -> list[str]:
    """Each file's path within its folder or, if two of those are equal, within the one that holds all."""
    names = [
        os.path.relpath(path, corpus.folders.get(path, os.path.dirname(path) or ".")) for path in corpus.paths
    ]
    if len(set(names)) == len(names):
        return names
    common = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in corpus.paths])
    return [os.path.relpath(path, common) for path in corpus.paths]


def _output_name(name: str, format: str, request: Request) -> str:
    """The input's name, with another suffix if the output has another format."""
    written = "jsonl" if request.as_json else "tsv" if request.tokens or format == "fasttext" else format
    if written == "lines" and not request.filters:
        written = "tsv"
    stem, packing = os.path.splitext(name) if name.lower().endswith(COMPRESSED_SUFFIXES) else (name, "")
    packing *= written != "parquet"  # It compresses its own columns.
    if written == (named_format(name) or ("lines" if format == "lines" else None)):
        return stem + packing
    if named_format(stem) or stem.lower().endswith(".txt"):
        stem = os.path.splitext(stem)[0]
    return f"{stem}.{'txt' if written == 'lines' else written}{packing}"


def _refuse_replacing(shards: list[Shard], folders: list[OutputFolder]) -> None:
    found = [
        folder.target(shard.name)
        for folder in folders
        for shard in shards
        if folder.is_in_the_way(shard.name, shard.source)
    ]
    if found:
        more = f" and {len(found) - _LISTED_FILES:,} more" * (len(found) > _LISTED_FILES)
        raise OptionError(
            "files would be overwritten that no receipt shows to be these inputs' outputs; "
            f"choose another folder, or delete {', '.join(found[:_LISTED_FILES])}{more}"
        )


def _with_earlier_cutoffs(job: Job, shards: list[Shard], folder: OutputFolder, basis: str) -> Job | None:
    """The cut-offs of a run on the same files, provided that none of those that it finished has changed.

    With new ones, a mended shard would have all the others scored again.
    """
    found = set()
    for shard in shards if job.request.needs_ranking else ():
        if (receipt := folder.receipt(shard.name)).get("basis") == basis:
            if receipt["version"] != shard.version:
                return None
            found.add(tuple(map(tuple, receipt["cutoffs"])))
    if len(found) != 1:
        return None
    cutoffs, last_kept = found.pop()
    return job._replace(request=replace(job.request, cutoffs=cutoffs, last_kept=last_kept))


def _origin(shard: Shard, side: int) -> dict[str, Any]:
    return {"input": shard.source, "version": shard.version, "rejected": bool(side)}


def _finished(shard: Shard, folders: list[OutputFolder], settings: str) -> Outcome | None:
    """What came of the shard, if its outputs are already what this run would write."""
    for side, folder in enumerate(folders):
        if not (receipt := folder.vouches_for(shard.name, _origin(shard, side) | {"settings": settings})):
            return None
    tally = RecordCounts(
        receipt["documents"], receipt["skipped"], receipt["fault"] and InputError(receipt["fault"])
    )
    return Outcome(Diagnostics(tally=tally), kept=receipt["kept"])


def _publish(shard: Shard, outcome: Outcome, folders: list[OutputFolder], run: dict[str, Any]) -> None:
    sound, skipped, fault = outcome.notes.tally
    result = {"documents": sound, "kept": outcome.kept, "skipped": skipped, "fault": fault and str(fault)}
    for side, folder in enumerate(folders):
        if outcome.fault:
            folder.withdraw(shard.name, shard.source)
        else:
            folder.publish(shard.name, outcome.drafts[side], _origin(shard, side) | run | result)


def _score_shard(
    models: Models,
    threads: int,
    stopping: Event,
    shard: Shard,
    request: Request,
    places: list[tuple[str, str]],
) -> Outcome:
    """`places` has each folder with that of its drafts. A fault of the input is returned, not raised."""
    notes, misplaced, unknown = Diagnostics(deferred=True), 0, bytearray()
    # A draft ends as its output does, since the suffixes choose the format.
    drafts = tuple(new_path(folder) + os.path.basename(shard.name)[-20:] for _, folder in places)
    targets = [os.path.join(folder, shard.name) for folder, _ in places]

    def report(written: Written) -> None:
        nonlocal misplaced
        if stopping.is_set():
            raise KeyboardInterrupt
        check_claim(places[0][1])
        misplaced += written.misplaced
        unknown.extend(written.non_ascii if len(unknown) < _UNKNOWN_BYTES else b"")

    try:
        job = Job(TextSource([shard.path], request.reading, shard.given), list(targets), request, notes)
        check_job(job)
        kept = run_job(models, job._replace(targets=list(drafts)), Resources(threads), report)
    except (InputError, FileError, OptionError) as error:
        problem = str(error)
        for (_, folder), draft, target in zip(places, drafts, targets, strict=True):
            check_claim(folder)
            if isinstance(error, FileError) and draft in problem:  # A full disk would fail every shard.
                raise FileError(error.errno, problem.replace(draft, target)) from None
        return Outcome(
            Diagnostics(), fault=problem if shard.given in problem else f"{shard.given}: {problem}"
        )
    return Outcome(notes, drafts, kept, misplaced, bytes(unknown))
