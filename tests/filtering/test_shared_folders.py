"""A folder of outputs loses nothing to other inputs, to other runs, or to runs that end badly."""

import errno
import fcntl
import json
import os
import resource
import signal
from concurrent.futures import Executor, Future
from pathlib import Path

import pytest

import statnlp
from statnlp.errors import FileError, InputError, OptionError


@pytest.fixture
def model(corpus, sentences, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["jan/a", "jan/b", "feb/a", "mar/c"]):
        Path(name).parent.mkdir(exist_ok=True)
        lines = (json.dumps({"text": text, "of": name}) + "\n" for text in sentences(60, seed=seed))
        Path(f"{name}.jsonl").write_text("".join(lines))
    return statnlp.train(corpus, out="model.slm")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def leftovers(folder):
    return [path for path in Path(folder, ".statnlp").iterdir() if path.name != "shards"]


class Inline(Executor):
    """Runs each task at once. In place of the first that scores a shard, it calls `meddle(task)`."""

    def __init__(self, meddle):
        self.meddle = meddle

    def submit(self, function, *arguments):
        future, task = Future(), lambda: function(*arguments)
        if self.meddle and b"_write_shard" in arguments[-1]:
            meddle, self.meddle = self.meddle, None
            future.set_result(meddle(task))
        else:
            future.set_result(task())
        return future


@pytest.fixture(params=["locks", "no locks"])
def has_locks(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    if request.param == "no locks":
        monkeypatch.setattr(fcntl, "flock", refuse)
    return request.param == "locks"


@pytest.mark.parametrize("side", ["out", "rejected"])
def test_only_an_inputs_own_output_is_replaced(model, side):
    statnlp.score_files(model, "jan", out="out/", rejected="rejected/", keep=0.5)
    before, folders = contents(side), {"out": "x/", "rejected": "y/"} | {side: f"{side}/"}
    with pytest.raises(OptionError, match=rf"delete .*{side}/a\.jsonl$"):
        statnlp.score_files(model, "feb", keep=0.5, **folders)
    for name in ("b", "c"):  # one in place of an output, and one that never had a receipt
        Path(side, f"{name}.jsonl").write_text("mine")
    with pytest.raises(OptionError, match=rf"delete .*{side}/b\.jsonl, .*{side}/c\.jsonl$"):
        statnlp.score_files(model, statnlp.Corpus("jan", "mar"), keep=0.9, **folders)
    assert contents(side) == before | {"b.jsonl": b"mine", "c.jsonl": b"mine"}
    assert not contents("x" if side == "rejected" else "y")
    Path(side, "a.jsonl").unlink()
    assert statnlp.score_files(model, "feb", keep=0.5, **folders).kept == 30


def test_another_file_of_the_same_size_and_time_is_not_skipped(model):
    statnlp.score_files(model, "jan/a.jsonl", out="out/")
    Path("feb/a.jsonl").write_bytes(Path("jan/a.jsonl").read_bytes().replace(b"jan", b"feb"))
    os.utime("feb/a.jsonl", ns=(0, os.stat("jan/a.jsonl").st_mtime_ns))
    with pytest.raises(OptionError, match="delete"):
        statnlp.score_files(model, "feb", out="out/")
    os.replace("feb/a.jsonl", "jan/a.jsonl")
    assert statnlp.score_files(model, "jan/a.jsonl", out="out/").reused == 0
    assert b"feb" in contents("out")["a.jsonl"]


def test_a_receipt_that_names_no_input_vouches_for_nothing(model):
    statnlp.score_files(model, "feb", out="out/")
    Path("out/.statnlp/shards/a.jsonl.json").write_text('{"settings": "0", "files": [[1, 2], [3, 4]]}')
    with pytest.raises(OptionError, match="delete"):
        statnlp.score_files(model, "feb", out="out/")


def test_swapped_folders_and_another_penalty_are_scored_again(model):
    def reused(out="a/", rejected="b/", **options):
        return statnlp.score_files(model, "jan", out=out, rejected=rejected, keep=0.3, **options).reused

    assert [reused(), reused(), reused("b/", "a/")] == [0, 2, 0]
    assert [reused(unk_penalty=penalty) for penalty in (1, 1, 2)] == [0, 2, 0]


def test_cutoffs_are_reused_only_for_the_same_inputs(model):
    def cutoffs(files, out):
        return statnlp.score_files(model, files, out=out, buckets=(0.3, 0.6)).cutoffs

    assert cutoffs("jan/a.jsonl", "out/") != cutoffs("jan", "out/") == cutoffs("jan", "one.jsonl")
    before = cutoffs("jan", "out/")
    os.replace("feb/a.jsonl", "jan/a.jsonl")
    assert before != cutoffs("jan", "out/") == cutoffs("jan", "one.jsonl")


def test_one_run_holds_an_output_and_others_may_share_the_folder(model, has_locks):
    def meddle(task):
        result = task()
        assert statnlp.score_files(model, "mar", out="out/").documents == 60
        if has_locks:
            with pytest.raises(OptionError, match=r"another run.*a\.jsonl"):
                statnlp.score_files(model, "feb", out="out/", prefix="later_")
        else:
            statnlp.score_files(model, "feb", out="out/", prefix="later_")
        return result

    if has_locks:
        statnlp.score_files(model, "feb", out="out/", executor=Inline(meddle))
    else:
        with pytest.raises(OptionError, match="taken over"):
            statnlp.score_files(model, "feb", out="out/", executor=Inline(meddle))
    assert (b"later_" in contents("out")["a.jsonl"]) != has_locks and not leftovers("out")
    assert statnlp.score_files(model, "feb", out="out/", prefix="" if has_locks else "later_").reused == 1


def test_a_task_of_a_run_that_has_ended_publishes_nothing(model):
    abandoned = []

    def interrupt(task):
        abandoned.append(task)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        statnlp.score_files(model, "feb", out="out/", executor=Inline(interrupt))
    statnlp.score_files(model, "feb", out="out/", prefix="later_")
    before = contents("out")
    with pytest.raises(statnlp.StatNLPError):
        abandoned[0]()
    assert contents("out") == before and not leftovers("out")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_run_leaves_no_lock_even_if_its_worker_lives(model, has_locks):
    waiting, release = os.pipe()
    started, starting = os.pipe()

    def die(task):
        task()
        if not os.fork():
            os.close(release), os.write(starting, b"1"), os.read(waiting, 1), os._exit(0)
        os.read(started, 1)
        os.kill(os.getpid(), signal.SIGKILL)

    if not (child := os.fork()):
        try:
            statnlp.score_files(model, "jan", out="out/", executor=Inline(die), temp_dir=".")
        finally:
            os._exit(1)
    try:
        assert os.waitpid(child, 0)[1] == signal.SIGKILL and leftovers("out") and not contents("out")
        assert statnlp.score_files(model, "jan", out="out/").documents == 120 and not leftovers("out")
    finally:
        for descriptor in (waiting, release, started, starting):
            os.close(descriptor)


def test_a_full_disk_stops_the_run_and_keeps_the_earlier_outputs(model):
    statnlp.score_files(model, "jan", out="out/")
    before, limits = contents("out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(FileError, match=r"^cannot write \S*out/a\.jsonl"):
            statnlp.score_files(model, "jan", out="out/", prefix="x", threads=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents("out") == before and not leftovers("out")


def test_a_shard_stays_private_even_after_a_failure(model):
    statnlp.score_files(model, "feb", out="out/")
    os.chmod("out/a.jsonl", 0o600)
    statnlp.score_files(model, "feb", out="out/", prefix="x")
    Path("feb/a.jsonl").write_text("{")
    with pytest.raises(InputError, match="1 of 1 shards"):
        statnlp.score_files(model, "feb", out="out/")
    assert list(contents("out")) == [".a.jsonl.old"]
    Path("feb/a.jsonl").write_text('{"text": "w0"}')
    statnlp.score_files(model, "feb", out="out/")
    assert list(contents("out")) == ["a.jsonl"] and os.stat("out/a.jsonl").st_mode & 0o777 == 0o600
