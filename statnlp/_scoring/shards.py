"""Scoring each file into an output of its own, so that a run can fail in part and be taken up again."""

import os
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from statnlp._runtime.input import COMPRESSED_SUFFIXES, is_stream
from statnlp._runtime.output import Output
from statnlp._runtime.spilling import new_path
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.evaluate import Models
from statnlp._scoring.files import Job, ScoreSummary, check_job, opened, write_splits
from statnlp._scoring.options import ScoreOptions
from statnlp._scoring.ranking import for_one_file, threads_for_each, with_cutoffs, with_file_ranks
from statnlp._scoring.receipts import OutputFolder, check_claim, digest, input_version, model_identity
from statnlp._text.corpus import TextSource
from statnlp._text.diagnostics import Diagnostics, RecordCounts
from statnlp._text.files import named_format
from statnlp._text.reader import file_format
from statnlp.errors import FileError, InputError, OptionError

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
    drafts: tuple[str, ...] = ()  # one for each folder
    kept: int = 0
    error: str | None = None


class ShardError(InputError):
    """Some shards could not be scored. `failures` has the error of each."""

    def __init__(self, summary: str, *failures: str) -> None:
        super().__init__(summary, *failures)
        self.summary, self.failures = summary, failures

    def __str__(self) -> str:
        return "\n  ".join(self.args)


def is_folder(target: Any) -> bool:
    return isinstance(target, str | os.PathLike) and (
        os.fspath(target).endswith(os.sep) or (target != "-" and os.path.isdir(target))
    )


def write_shards(models: Models, job: Job, workspace: Workspace) -> ScoreSummary:
    """`job.targets` are folders. Raises, once all else is done, if some shards could not be scored."""
    job = job._replace(options=with_file_ranks(job.options, job.corpus))
    shards = {shard.name: shard for shard in _planned(job, models.files)}
    identities = list(map(model_identity, models.scorers))
    with ExitStack() as stack:
        folders = [stack.enter_context(OutputFolder(path, list(shards))) for path in job.names]
        _refuse_replacing(shards.values(), folders)
        shared = models.shared(workspace)
        basis = digest(identities, job.options, sorted(shard.source for shard in shards.values()))
        options = _with_earlier_cutoffs(job.options, shards.values(), folders[0], basis)
        options = options or with_cutoffs(job.options, job.corpus, shared, workspace)
        settings = digest(identities, options)
        run = {"settings": settings, "basis": basis, "cutoffs": [options.found_cutoffs, options.last_kept]}

        outcomes = {name: each for name in shards if (each := _finished(shards[name], folders, settings))}
        waiting = [shard for name, shard in shards.items() if name not in outcomes]
        for shard in waiting:
            for folder in folders:
                folder.prepare(shard.name)
        advance = stack.enter_context(workspace.progress.stage("Scoring shards", len(waiting)))
        places, threads = (
            [(each.path, each.drafts) for each in folders],
            threads_for_each(len(waiting), workspace),
        )
        jobs = ((shard, shared, for_one_file(options, shard.given), places, threads) for shard in waiting)
        # The tasks end before the folders are given up.
        for at, outcome in stack.enter_context(closing(workspace.map_unordered(_score_shard, jobs))):
            _publish(waiting[at], outcome, folders, run)
            outcomes[waiting[at].name] = outcome
            advance(1)
    diagnostics = Diagnostics()
    for name in shards:
        diagnostics.merge(outcomes[name].diagnostics)
    diagnostics.finish()
    if failures := [error.replace("\n", " ") for name in shards if (error := outcomes[name].error)]:
        cutoffs = f" with `cutoffs={cutoffs_text(options.cutoffs)}`" * bool(options.found_cutoffs)
        done = f"{len(shards) - len(failures):,} finished in {job.names[0]}{cutoffs}"
        failed = f"{len(failures):,} of {len(shards):,} shards failed"
        raise ShardError(f"{failed}, and {done}; run again once they are mended", *failures)
    kept = sum(each.kept for each in outcomes.values())
    return job._replace(options=options).summary(diagnostics, kept, reused=len(shards) - len(waiting))


def _score_shard(
    shard: _Shard, models: Models, options: ScoreOptions, places: list[tuple[str, str]], threads: int
) -> _Outcome:
    """`places` has each folder with that of its drafts. An error in the input is returned, not raised."""
    diagnostics, kept = Diagnostics(deferred=True), 0
    drafts = tuple(new_path(folder) for _, folder in places)
    try:
        corpus = TextSource([shard.path], options.reading, shard.given)
        job = Job(corpus, [os.path.join(folder, shard.name) for folder, _ in places], options)
        check_job(job)
        with ExitStack() as stack:
            outputs = [
                stack.enter_context(Output(draft, name=name))
                for draft, name in zip(drafts, job.names, strict=True)
            ]
            writers = [stack.enter_context(opened(output, job)) for output in outputs]
            workspace = stack.enter_context(Workspace(threads=threads))
            for step in write_splits(job, writers, models, models, workspace):
                check_claim(places[0][1])
                diagnostics.merge(step.diagnostics)
                kept += step.kept
            diagnostics.refuse_if_none_sound()
    except (InputError, FileError, OptionError) as error:
        for _, folder in places:
            check_claim(folder)
        if isinstance(error, FileError) and error.filename in drafts:  # A full disk would fail every shard.
            raise
        problem = str(error) if shard.given in str(error) else f"{shard.given}: {error}"
        return _Outcome(Diagnostics(), error=problem)
    return _Outcome(diagnostics, drafts, kept)


def cutoffs_text(cutoffs: tuple[float, ...]) -> str:
    return ",".join(map(repr, cutoffs))


def _planned(job: Job, model_files: list[str]) -> list[_Shard]:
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
    inputs = {os.path.realpath(path) for path in (*corpus.paths, *model_files)}
    shards: dict[str, _Shard] = {}
    for path, name in zip([os.fspath(path) for path in corpus.paths], _relative_names(corpus), strict=True):
        name = _output_name(name, file_format(path, corpus.reading), job.options)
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
            rank=job.options.file_ranks.get(path, 0.0),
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


def _output_name(name: str, format: str, options: ScoreOptions) -> str:
    """The input's name, with another suffix if the output has another format."""
    written = (
        "jsonl" if options.rows.json else "tsv" if options.rows.tokens or format == "fasttext" else format
    )
    if written == "lines" and not options.filters.drops_documents:
        written = "tsv"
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
            "files would be overwritten that no receipt shows to be these inputs' outputs; "
            f"choose another folder, or delete {', '.join(found[:_LISTED_FILES])}{more}"
        )


def _with_earlier_cutoffs(
    options: ScoreOptions, shards: Collection[_Shard], folder: OutputFolder, basis: str
) -> ScoreOptions | None:
    """The cut-offs of a run on the same files, provided that none of those that it finished has changed.

    With new ones, a mended shard would have all the others scored again.
    """
    found = set()
    for shard in shards if options.filters.needs_ranking else ():
        if (receipt := folder.receipt(shard.name)).get("basis") == basis:
            if receipt["version"] != shard.version:
                return None
            found.add(tuple(map(tuple, receipt["cutoffs"])))
    if len(found) != 1:
        return None
    cutoffs, last_kept = found.pop()
    return replace(options, found_cutoffs=cutoffs, last_kept=last_kept)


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
    return _Outcome(Diagnostics(records=records), kept=receipt["kept"])


def _publish(shard: _Shard, outcome: _Outcome, folders: list[OutputFolder], run: dict[str, Any]) -> None:
    sound, skipped, error = outcome.diagnostics.records
    result = {"documents": sound, "kept": outcome.kept, "skipped": skipped, "error": error and str(error)}
    for side, folder in enumerate(folders):
        if outcome.error:
            folder.withdraw(shard.name, shard.source)
        else:
            folder.publish(shard.name, outcome.drafts[side], _origin(shard, side) | run | result)
