"""Every task opens the very file that the run began with, or the run stops and says that it changed."""

import gzip
import os
import shutil
from concurrent.futures import Executor, Future
from itertools import count

import pytest

import statnlp

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


class Meddler(Executor):
    """Runs each task at once, and calls `meddle` before the task of that number."""

    def __init__(self, number=-1, meddle=None):
        self.number, self.meddle, self.tasks = number, meddle, 0

    def submit(self, function, *arguments):
        if self.tasks == self.number:
            self.meddle()
        self.tasks += 1
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


def rename_over(new, path):
    shutil.copy(new, f"{path}.new")
    old = os.stat(path)
    os.utime(f"{path}.new", ns=(old.st_atime_ns, old.st_mtime_ns))
    os.replace(f"{path}.new", path)


def outcomes(job, path, old, new, replace=rename_over):
    """What `job(executor)` does if `path` turns from `old` to `new` before task 0, 1, 2, 4, 8..."""
    shutil.copy(old, path)
    calm, seen = Meddler(), set()
    expected = job(calm)
    for number in (2**power // 2 for power in count()):
        if number >= calm.tasks:
            return seen
        shutil.copy(old, path)
        os.utime(path, (0, 0))
        try:
            seen.add("same" if job(Meddler(number, lambda: replace(new, path))) == expected else "wrong")
        except statnlp.StatNLPError as error:
            assert f"{path} has changed" in str(error)
            seen.add("stopped")


@pytest.fixture
def versions(tmp_path, sentences, tune):
    """Two texts of one size."""
    tune(worker_rows=400, worker_block_bytes=2000)
    text = "\n".join(sentences(300))
    (tmp_path / "old").write_text(text)
    (tmp_path / "new").write_text(text.replace("w1", "v1"))
    return tmp_path / "old", tmp_path / "new"


@pytest.mark.parametrize("job", ["evaluate", "score"])
def test_a_model(job, versions, tmp_path):
    models = [tmp_path / f"{text.name}.slm" for text in versions]
    for text, model in zip(versions, models, strict=True):
        statnlp.train(text, out=model)

    def run(executor):
        model = statnlp.load(tmp_path / "model")
        if job == "evaluate":
            return model.evaluate(versions[0], executor=executor)
        statnlp.score_files(model, versions[0], out=tmp_path / "scores.tsv", executor=executor)
        return (tmp_path / "scores.tsv").read_bytes()

    assert outcomes(run, tmp_path / "model", *models) == {"same", "stopped"}


@pytest.mark.parametrize("replace", [rename_over, shutil.copy])
@pytest.mark.parametrize("kind", ["text", "gzip", "counts", "merged counts"])
def test_training_input(kind, replace, versions, tmp_path):
    for path in versions:
        if kind == "gzip":
            path.write_bytes(gzip.compress(path.read_bytes()))
        elif kind != "text":
            statnlp.count(path.read_text().splitlines(), out=path)

    def run(executor):
        inputs = [tmp_path / "input", *versions[: kind == "merged counts"]]
        statnlp.train(inputs, out=tmp_path / "model", executor=executor)
        return (tmp_path / "model").read_bytes()

    assert outcomes(run, tmp_path / "input", *versions, replace) - {"same"} == {"stopped"}


def test_parquet_to_score(versions, tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    model = statnlp.train(versions[0])
    for path in versions:
        pq.write_table(pa.table({"text": path.read_text().splitlines()}), path)

    def run(executor):
        statnlp.score_files(model, tmp_path / "in.parquet", out=tmp_path / "out.jsonl", executor=executor)
        return (tmp_path / "out.jsonl").read_bytes()

    assert outcomes(run, tmp_path / "in.parquet", *versions) == {"same", "stopped"}
