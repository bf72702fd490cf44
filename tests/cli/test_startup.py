"""Closed standard streams, an early Ctrl-C and huge numbers end a run without a traceback."""

import os
import signal
import subprocess
import sys

import pytest

import statnlp
from statnlp._cli.main import run

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


@pytest.mark.parametrize(
    ("closed", "line", "error"),
    [
        ([0], "train - --out model", "cannot read standard input"),
        ([1], "count corpus.txt", "cannot write standard output"),
        ([1], "train corpus.txt --out -", "cannot write standard output"),
        ([1], "--help", "cannot write standard output"),
        ([0, 1, 2], "train corpus.txt -o 9 --out model", ""),
    ],
)
def test_closed_streams(closed, line, error, cli, corpus, tmp_path):
    result = cli(*line.split(), status=int(bool(error)), preexec_fn=lambda: list(map(os.close, closed)))
    if error:
        assert error in result.stderr.splitlines()[-1]
    else:
        assert statnlp.load(tmp_path / "model", verify=True).order == 9


INTERRUPTED = """
import os, signal, sys, time
module, place = sys.argv.pop(1), sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)

class Interrupt:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def hook(event, arguments):
    if event == "import" and arguments[0] == module:
        Interrupt() if place == "finalizer" else signal.raise_signal(signal.SIGINT)

sys.addaudithook(hook)
from statnlp.__main__ import main
main()
"""


@pytest.mark.parametrize(
    ("module", "place"),
    [("click", "import"), ("numpy", "import"), ("datetime", "import"), ("numpy", "finalizer")],
)
def test_ctrl_c_while_the_program_loads(module, place, tmp_path):
    command = [sys.executable, "-c", INTERRUPTED, module, place, "train", "-", "--out", "model"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert (process.wait(60), process.stderr.read()) == (-signal.SIGINT, b"")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("train corpus.txt --out m --threads N --memory NT --prune 0,N --vocab-size N", 0),
        ("train corpus.txt --out m --order N", 2),
        ("compare corpus.txt --bootstrap N", 2),
        ("cluster corpus.txt -k 2 --top N", 0),
    ],
)
def test_huge_numbers(line, status, corpus, monkeypatch):
    monkeypatch.chdir(corpus.parent)
    assert run(line.replace("N", "9" * 400).split()) == status
