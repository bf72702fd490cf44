"""Giving each file an output of its own, so that a run can fail in part and be taken up again."""

import io
import json
import os
from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from statnlp._runtime.input import COMPRESSED_SUFFIXES, is_stream
from statnlp._runtime.output import Output
from statnlp._runtime.resources import Resources
from statnlp._runtime.spilling import new_path
from statnlp._runtime.workspace import Workspace
from statnlp._streaming.files import Job, Totals, check_job, open_writers, write_file, write_splits
from statnlp._streaming.receipts import OutputFolder, check_lease, digest, input_version
from statnlp._streaming.task import RowTask
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics, RecordCounts
from statnlp._text.files import ReadOptions, named_format
from statnlp._text.reader import file_format
from statnlp.errors import FileError, InputError, OptionError, _ShardError

_LISTED_FILES = 20


class _Shard(NamedTuple):
    given: str  # the input's name in messages
    path: str  # absolute, for workers
    source: str  # the same without links: what a receipt calls the input
    version: list[int] | None
    name: str  # of the output, within its folder
    rank: float  # among the inputs, where that breaks ties


class _Outcome(NamedTuple):
    diagnostics: Diagnostics
    tally: Counter[str]
    drafts: tuple[str, ...] = ()  # one for each folder
    error: str | None = None


def is_folder(target: Any) -> bool:
    return isinstance(target, str | os.PathLike) and (
        os.fspath(target).endswith(os.sep) or (target != "-" and os.path.isdir(target))
    )


def stream(task: RowTask, corpus: TextSource, out: Any, rejected: Any, resources: Resources) -> Totals:
    """Run a task over files, into one output or into a folder. `rejected` may be None."""
    if rejected is not None and is_folder(out) != is_folder(rejected):
        raise OptionError("`out` and `rejected` must both be files, or both be folders that end in /")
    if any(isinstance(target, io.TextIOBase) for target in (out, rejected)):
        raise OptionError("an output is written as bytes; give a path, or a stream opened in binary mode")
    job = Job(corpus, [out] if rejected is None else [out, rejected], task)
    with resources.workspace(spills=False) as workspace:
        return (_write_shards if is_folder(out) else write_file)(job, workspace)


def threads_for_each(files: int, workspace: Workspace) -> int:
    """How many threads a task on one of so many files may use."""
    return max(1, workspace.threads // max(1, files)) if workspace.is_local else 1


def _write_shards(job: Job, workspace: Workspace) -> Totals:
    """`job.targets` are folders. Raises, once all else is done, if some shards could not be done."""
    shards = {shard.name: shard for shard in _planned(job)}
    identity = digest(job.task.identity())
    with ExitStack() as stack:
        folders = [
            stack.enter_context(OutputFolder(path, list(shards), job.task.stage)) for path in job.names
        ]
        _refuse_replacing(shards.values(), folders)
        task = job.task.shared(workspace)
        basis = digest(identity, sorted(shard.source for shard in shards.values()))
        findings = _earlier_findings(shards.values(), folders[0], basis) or task.survey(job.corpus, workspace)
        task, settings = task.knowing(findings), digest(identity, json.dumps(findings))
        run = {"settings": settings, "basis": basis, "findings": findings}

        outcomes = {name: each for name in shards if (each := _finished(shards[name], folders, settings))}
        waiting = [shard for name, shard in shards.items() if name not in outcomes]
        for shard in waiting:
            for folder in folders:
                folder.prepare(shard.name)
        advance = stack.enter_context(workspace.progress.stage(f"{task.stage} shards", len(waiting)))
        places, threads = (
            [(each.path, each.drafts) for each in folders],
            threads_for_each(len(waiting), workspace),
        )
        jobs = ((shard, task.for_file(shard.given), job.corpus.reading, places, threads) for shard in waiting)
        # The tasks end before the folders are given up.
        for at, outcome in stack.enter_context(closing(workspace.map_unordered(_write_shard, jobs))):
            _publish(waiting[at], outcome, folders, run)
            outcomes[waiting[at].name] = outcome
            advance(1)
    diagnostics = Diagnostics()
    for name in shards:
        diagnostics.merge(outcomes[name].diagnostics)
    diagnostics.finish()
    if failures := [error.replace("\n", " ") for name in shards if (error := outcomes[name].error)]:
        how = f" with {found}" if (found := task.findings_text()) else ""
        done = f"{len(shards) - len(failures):,} finished in {job.names[0]}{how}"
        failed = f"{len(failures):,} of {len(shards):,} shards failed"
        raise _ShardError(f"{failed}, and {done}; run again once they are mended", *failures)
    sound, skipped, _ = diagnostics.records
    tally = sum((each.tally for each in outcomes.values()), Counter[str]())
    return Totals(task, sound, skipped, tally, reused=len(shards) - len(waiting))


def _write_shard(
    shard: _Shard, task: RowTask, reading: ReadOptions, places: list[tuple[str, str]], threads: int
) -> _Outcome:
    """`places` has each folder with that of its drafts. An error in the input is returned, not raised."""
    diagnostics, tally = Diagnostics(deferred=True), Counter[str]()
    drafts = tuple(new_path(folder) for _, folder in places)
    try:
        corpus = TextSource([shard.path], reading, shard.given)
        job = Job(corpus, [os.path.join(folder, shard.name) for folder, _ in places], task)
        check_job(job)
        with ExitStack() as stack:
            outputs = [
                stack.enter_context(Output(draft, name=name))
                for draft, name in zip(drafts, job.names, strict=True)
            ]
            writers = open_writers(outputs, job, stack)
            workspace = stack.enter_context(Workspace(threads=threads))
            for step in write_splits(job, writers, workspace):
                check_lease(places[0][1])
                diagnostics.merge(step.diagnostics)
                tally += step.tally
            diagnostics.refuse_if_none_sound()
    except (InputError, FileError, OptionError) as error:
        for _, folder in places:
            check_lease(folder)
        if isinstance(error, FileError) and error.filename in drafts:  # A full disk would fail every shard.
            raise
        problem = str(error) if shard.given in str(error) else f"{shard.given}: {error}"
        return _Outcome(Diagnostics(), Counter(), error=problem)
    return _Outcome(diagnostics, tally, drafts)


def _planned(job: Job) -> list[_Shard]:
    """Refuses outputs that would clash with one another or with an input."""
    corpus, folders = job.corpus, job.names
    if any(map(is_stream, corpus.paths)):
        raise OptionError("a folder gets an output for each file, and a stream is none; name a file as `out`")
    if len(set(map(os.path.realpath, folders))) < len(folders):
        raise OptionError("`out` and `rejected` need different folders")
    for source in set(corpus.folders.values()):
        for folder in folders:
            if Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(source)):
                raise OptionError(
                    f"{folder} is within {source}, so its files would be read too; choose another"
                )
    inputs = {os.path.realpath(path) for path in (*corpus.paths, *job.task.files)}
    shards: dict[str, _Shard] = {}
    for path, name in zip([os.fspath(path) for path in corpus.paths], _relative_names(corpus), strict=True):
        name = _output_name(name, file_format(path, corpus.reading), job.task)
        if name in shards:
            raise OptionError(
                f"{shards[name].given} and {path} would both be written to {name}; leave one out"
            )
        for target in (os.path.join(folder, name) for folder in folders):
            if os.path.realpath(target) in inputs:
                raise OptionError(
                    f"{target} is also an input, and would be overwritten; choose another folder"
                )
        shards[name] = _Shard(
            given=path,
            path=os.path.abspath(path),
            source=os.path.realpath(path),
            version=input_version(path),
            name=name,
            rank=job.task.rank_of(path),
        )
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


def _output_name(name: str, format: str, task: RowTask) -> str:
    """The input's name, with another suffix if the output has another format."""
    written = task.shard_format(format)
    stem, packing = os.path.splitext(name) if name.lower().endswith(COMPRESSED_SUFFIXES) else (name, "")
    packing *= written != "parquet"  # It compresses its own columns.
    if written == (named_format(name) or ("lines" if format == "lines" else None)):
        return stem + packing
    if named_format(stem) or stem.lower().endswith(".txt"):
        stem = os.path.splitext(stem)[0]
    return f"{stem}.{'txt' if written == 'lines' else written}{packing}"


def _refuse_replacing(shards: Collection[_Shard], folders: list[OutputFolder]) -> None:
    found = [
        folder.target(shard.name)
        for folder in folders
        for shard in shards
        if folder.is_in_the_way(shard.name, shard.source)
    ]
    if found:
        more = f" and {len(found) - _LISTED_FILES:,} more" * (len(found) > _LISTED_FILES)
        raise OptionError(
            "files would be overwritten that no receipt shows this command to have made from these inputs; "
            f"choose another folder, or delete {', '.join(found[:_LISTED_FILES])}{more}"
        )


def _earlier_findings(shards: Collection[_Shard], folder: OutputFolder, basis: str) -> Any:
    """What a first pass found in a run on the same files, unless one that it finished has changed since.

    With new findings, a mended shard would have all the others done again.
    """
    found = set()
    for shard in shards:
        if (receipt := folder.receipt(shard.name)).get("basis") == basis:
            if receipt["version"] != shard.version or not receipt.get("findings"):
                return None
            found.add(json.dumps(receipt["findings"]))
    return json.loads(found.pop()) if len(found) == 1 else None


def _origin(shard: _Shard, side: int) -> dict[str, Any]:
    return {"input": shard.source, "version": shard.version, "rank": shard.rank, "rejected": bool(side)}


def _finished(shard: _Shard, folders: list[OutputFolder], settings: str) -> _Outcome | None:
    """What came of the shard, if its outputs are already what this run would write."""
    for side, folder in enumerate(folders):
        if not (receipt := folder.vouches_for(shard.name, _origin(shard, side) | {"settings": settings})):
            return None
    records = RecordCounts(
        receipt["documents"], receipt["skipped"], receipt["error"] and InputError(receipt["error"])
    )
    return _Outcome(Diagnostics(records=records), Counter(receipt["tally"]))


def _publish(shard: _Shard, outcome: _Outcome, folders: list[OutputFolder], run: dict[str, Any]) -> None:
    sound, skipped, error = outcome.diagnostics.records
    result = {"documents": sound, "tally": outcome.tally, "skipped": skipped, "error": error and str(error)}
    for side, folder in enumerate(folders):
        if outcome.error:
            folder.withdraw(shard.name, shard.source)
        else:
            folder.publish(shard.name, outcome.drafts[side], _origin(shard, side) | run | result)
