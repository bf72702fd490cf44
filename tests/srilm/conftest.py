"""Running SRILM's stand-ins in this process, and comparing models."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from reference import srilm as reference

from statnlp._cli.main import run


@pytest.fixture
def srilm(tmp_path, monkeypatch, capfdbinary):
    """srilm("ngram -lm ...") runs a command in tmp_path, and returns its `out` and `err` as str."""
    monkeypatch.chdir(tmp_path)

    def call(command, status=0):
        found = run(shlex.split(command))
        printed = capfdbinary.readouterr()
        assert found == status, printed.err
        return type(printed)(*(text.decode("latin-1") for text in printed))

    return call


@pytest.fixture
def write(tmp_path):
    return lambda name, lines: (tmp_path / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")


@pytest.fixture
def assert_same():
    """A file has a model's n-grams and back-off fields, with each value within 1e-5."""

    def check(path, wanted, tolerance=1e-5):
        found = reference.read(Path(path))
        assert found.keys() == wanted.keys()
        values = (np.array([model[ngram] for ngram in wanted], float) for model in (found, wanted))
        np.testing.assert_allclose(*values, atol=tolerance, rtol=0)

    return check
