"""Fixtures that any test may use."""

import os
import random
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from unittest import mock

import pytest
from reference.modified_kneser_ney import read_arpa

import statnlp
from statnlp._runtime.threads import tuned

# Child processes must import the same statnlp as the tests, wherever they run.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(statnlp.__file__).parents[1]), os.environ.get("PYTHONPATH")])
)


@pytest.fixture(scope="module", autouse=True)
def restored_environment():
    """A Dask cluster leaves MALLOC_TRIM_THRESHOLD_ set, which would lower the peaks of later processes."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture
def tune():
    """tune(task_rows=7) sets sizes of statnlp/_tuning.py for the rest of the test."""
    with ExitStack() as stack:
        yield lambda **sizes: stack.enter_context(tuned(**sizes))


@pytest.fixture(scope="session")
def cases():
    """The folder of small odd and faulty inputs that cases.tsv describes."""
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def data():
    """The folder of public data: wikitext-2/, arpa/, good-turing/ and 20-newsgroups.jsonl.gz."""
    if not os.environ.get("STATNLP_TEST_DATA"):
        pytest.skip("STATNLP_TEST_DATA is not set")
    return Path(os.environ["STATNLP_TEST_DATA"])


@pytest.fixture(scope="session")
def wikitext(data):
    """The folder of train.txt.gz, valid.txt.gz and test.txt.gz."""
    return data / "wikitext-2"


@pytest.fixture(scope="session")
def peer():
    """peer("lmplz") is the path of another toolkit's program. For a module, use pytest.importorskip."""
    return lambda name: shutil.which(name) or pytest.skip(f"{name} is not on PATH")


@pytest.fixture(scope="session")
def sentences():
    """sentences(count, words, seed): random text with Zipf's law and repeated phrases, as a list of str."""

    def make(count=500, words=200, seed=0):
        generator = random.Random(seed)
        vocabulary = [f"w{rank}" for rank in range(words)]
        weights = list(accumulate(1 / (rank + 1) for rank in range(words)))
        phrases = [
            generator.choices(vocabulary, cum_weights=weights, k=generator.randint(1, 4))
            for _ in range(4 * count)
        ]
        popularity = [(rank + 1) ** -0.7 for rank in range(len(phrases))]
        picks = iter(generator.choices(phrases, popularity, k=4 * count))
        return [
            " ".join(word for _ in range(generator.randint(1, 4)) for word in next(picks))
            for _ in range(count)
        ]

    return make


@pytest.fixture
def corpus(tmp_path, sentences):
    """The file corpus.txt, of 500 random sentences."""
    path = tmp_path / "corpus.txt"
    path.write_text("".join(f"{sentence}\n" for sentence in sentences()), encoding="utf-8")
    return path


@pytest.fixture
def entries(tmp_path):
    """entries(model) is {n-gram: (log10 probability, log10 back-off)}, as its ARPA file has them."""

    def read(model):
        model.save(tmp_path / "entries.arpa")
        return read_arpa(tmp_path / "entries.arpa")

    return read


@pytest.fixture
def cli(tmp_path):
    """cli("info", path) runs statnlp in tmp_path, checks its exit status, and returns the finished process.

    Its stdout and stderr are str, or bytes if `binary`. A traceback always fails the test.
    """

    def run(*arguments, stdin="", status=0, binary=False, **options):
        result = subprocess.run(
            [sys.executable, "-m", "statnlp", *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            **{"cwd": tmp_path, "timeout": 300} | options,
        )
        errors = result.stderr.decode(errors="replace")
        assert "Traceback" not in errors, errors
        assert result.returncode == status, errors
        if not binary:
            result.stdout, result.stderr = result.stdout.decode(), errors
        return result

    return run


@pytest.fixture(scope="session")
def shell_environment(tmp_path_factory):
    """An environment in which a shell's `python` and `statnlp` are the ones under test."""
    programs = tmp_path_factory.mktemp("programs")
    for name, arguments in {"python": "", "statnlp": "-m statnlp"}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        (programs / name).chmod(0o755)
    return os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "PYTHONUTF8": "1"}
