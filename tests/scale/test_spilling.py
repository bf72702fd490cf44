"""The same bytes however the work is cut and wherever its columns lie."""

import errno
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import statnlp
from statnlp._runtime.machine import memory_limits
from statnlp._runtime.spilling import Scratch
from statnlp.errors import FileError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


@pytest.mark.parametrize("mode", [{}, {"spill": True}, {"spill": True, "route": True}], ids=str)
def test_same_bytes_in_small_tasks(shape, shrink, trained, temp, mode):
    text, options = shape
    expected = trained(text, **options)
    shrink(701, **mode)
    assert trained(text, temp_dir=temp, **options) == expected


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_shards_may_be_cut_anywhere(shrink, trained, sentences, rows):
    text = sentences(12, 4, seed=rows) * 2
    expected = trained(text, order=4, prune=(0, 0, 2))
    shrink(rows, spill=True, route=True)
    assert trained(text, order=4, prune=(0, 0, 2)) == expected


@pytest.mark.parametrize("route", [False, True])
def test_64_bit_nodes_and_counts_give_the_same_model(corpus, shrink, trained, tune, tmp_path, route):
    expected = statnlp.train(corpus, 4, prune=(0, 0, 0, 1))
    arpa = trained(corpus, order=4, prune=(0, 0, 0, 1))[1]
    tune(narrow_limit=0)
    shrink(500, spill=route, route=route)
    wide, wide_arpa = trained(corpus, order=4, prune=(0, 0, 0, 1))
    assert b'"encoding": "uint64", "name": "3.offsets"' in wide
    assert wide_arpa == arpa
    model = statnlp.load(tmp_path / "trained.slm", verify=True)
    assert np.array_equal(model.score_batch(corpus), expected.score_batch(corpus))


def test_a_spilled_model_outlives_its_folder(corpus, shrink, temp, tmp_path):
    expected = statnlp.train(corpus, out=tmp_path / "expected.slm")
    shrink(500, spill=True, route=True)
    model, counts = statnlp.train(corpus, temp_dir=temp), statnlp.count(corpus, temp_dir=temp)
    assert not list(temp.iterdir())
    assert model.evaluate(corpus) == expected.evaluate(corpus) == statnlp.train(counts).evaluate(corpus)
    model.save(tmp_path / "spilled.slm")
    assert (tmp_path / "spilled.slm").read_bytes() == (tmp_path / "expected.slm").read_bytes()


@pytest.mark.parametrize("writes", [0, 20, 100])
@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), KeyboardInterrupt()])
def test_a_full_folder_or_ctrl_c_leaves_nothing(corpus, shrink, temp, monkeypatch, writes, failure):
    real, allowed = os.pwrite, iter(range(writes))

    def failing(*arguments):
        if next(allowed, None) is None:
            raise failure
        return real(*arguments)

    shrink(300, spill=True, route=True)
    monkeypatch.setattr(os, "pwrite", failing)
    with pytest.raises(FileError if isinstance(failure, OSError) else KeyboardInterrupt) as caught:
        statnlp.train(corpus, temp_dir=temp)
    if isinstance(failure, OSError):
        assert all(part in str(caught.value) for part in (str(temp), "No space left", "temp_dir"))


def test_a_missing_temporary_folder_is_refused_before_reading(tmp_path):
    def unread():
        raise AssertionError
        yield

    with pytest.raises(FileError, match=r"absent.*temp_dir"):
        statnlp.train(unread(), temp_dir=tmp_path / "absent")


def test_the_default_temporary_folder_is_never_one_in_memory(monkeypatch):
    if not re.search(
        r"^\S+ /dev/shm tmpfs ", Path("/proc/mounts").read_text() if sys.platform == "linux" else "", re.M
    ):
        pytest.skip("/dev/shm is not a tmpfs")
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    with Scratch(None) as scratch:
        assert not scratch.folder.startswith("/dev/shm")
    with Scratch("/dev/shm") as chosen:
        assert chosen.folder.startswith("/dev/shm")


def test_a_control_groups_shared_memory_counts_as_used(tmp_path):
    (tmp_path / "own").write_text("0::/\n")
    (tmp_path / "memory.max").write_text("2000\n")
    (tmp_path / "memory.stat").write_text("anon 20\nfile 900\nshmem 300\n")
    assert memory_limits(tmp_path, str(tmp_path / "own")) == [(2000, 320)]
