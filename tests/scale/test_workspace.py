"""Claims on memory, and the ways to run tasks, on threads and on an executor."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

from statnlp._core.words import Words
from statnlp._runtime.machine import MIB, claim, resident_bytes
from statnlp._runtime.output import Output
from statnlp._runtime.resources import Resources
from statnlp._runtime.threads import map_in_order
from statnlp._runtime.workspace import Workspace
from statnlp._trie.tokens import estimated_union
from statnlp.errors import FileError, MemoryLimitError

GATE = threading.Event()


@pytest.fixture(params=["threads", "executor"])
def workspace(request, temp):
    GATE.clear()
    with ThreadPoolExecutor(2) as pool:
        resources = Resources(2, temp_dir=temp, executor=pool if request.param == "executor" else None)
        with resources.workspace(spills=False) as opened:
            yield opened


def test_claims_add_up_by_name_until_they_are_released():
    with Workspace(1, budget=resident_bytes() + 1024 * MIB) as workspace:
        for size in (500, 600, 100):
            workspace.claim("words", size * MIB)
        with pytest.raises(MemoryLimitError, match=r"a long line.*`memory`"):
            claim("line", 400 * MIB, "a long line")
        workspace.release("words")
        with claim("line", 600 * MIB):
            assert not workspace.could_hold(400 * MIB)
        assert workspace.could_hold(800 * MIB)
    claim("line", 2**50)  # There is no budget outside.


@pytest.mark.parametrize(("spills", "advises"), [(True, True), (False, False)])
def test_a_budget_is_advised_only_where_one_can_be_set(spills, advises):
    with pytest.raises(MemoryLimitError) as caught, Workspace(spills=spills):
        raise MemoryError
    assert ("`memory`" in str(caught.value)) == advises


def mixed_result(size):
    return {"array": np.arange(size), "text": b"x" * size}


def test_fetched_results_arrive_as_they_were_returned(workspace):
    for size, result in enumerate(workspace.map(mixed_result, zip(range(5)), fetch=True)):
        assert result["array"].tolist() == list(range(size)) and result["text"] == b"x" * size
    assert size == 4


def test_results_are_due_after_a_pause_before_more_is_read(workspace):
    results = []

    def jobs():
        for number in range(12):
            assert len(results) >= number - number % 3
            yield (number,)

    for result in workspace.map(abs, jobs(), flush_after=lambda number: number % 3 == 2):
        results.append(result)
    assert results == list(range(12))


def first_waits(number):
    return number or GATE.wait(60)


def test_a_slow_task_holds_back_no_other(workspace):
    results = workspace.map_unordered(first_waits, zip(range(20)))
    assert sorted(next(results) for _ in range(19)) == [(number, number) for number in range(1, 20)]
    GATE.set()
    assert list(results) == [(0, True)]


def endless_or_failing(fails):
    if fails and GATE.wait(60):
        raise FileError("the disk is full")
    for _ in map_in_order(abs, zip(count()), 1):
        GATE.set()


def test_an_error_does_not_wait_for_long_tasks(workspace):
    with pytest.raises(FileError, match="full"):
        list(workspace.map_unordered(endless_or_failing, [(False,), (True,)]))


@pytest.mark.parametrize("size", [10, 60_000])
def test_the_size_of_a_union_is_estimated(size):
    lists = [[f"w{n}\n" for n in range(start, start + size)] for start in (0, size // 2, 0)]
    words, text_size = estimated_union(
        Words(np.frombuffer("".join(each).encode(), np.uint8)) for each in lists
    )
    union = set().union(*lists)
    assert (words, text_size) == pytest.approx((len(union), sum(map(len, union))), rel=0.05)


def test_the_temporary_folder_goes_where_a_renamed_one_cannot_be_removed(temp, monkeypatch):
    rename = os.rename

    def losing_sight(old, new):
        rename(old, new + "-out-of-sight")

    monkeypatch.setattr(os, "rename", losing_sight)
    with Workspace(temp_dir=temp) as workspace:
        (temp / workspace.scratch.folder / "spilled").write_bytes(b"x")
    assert not list(temp.iterdir())


def test_an_output_goes_by_its_name(tmp_path):
    with Output(tmp_path / "draft", name="part.gz") as output:
        output.write(b"text")
    assert (tmp_path / "draft").read_bytes().startswith(b"\x1f\x8b")
    with pytest.raises(FileError, match=r"part\.gz") as caught, Output(tmp_path / "no/draft", name="part.gz"):
        pass
    assert (caught.value.errno, caught.value.filename) == (errno.ENOENT, str(tmp_path / "no/draft"))


def test_a_folder_is_tried_once(tmp_path, monkeypatch):
    rename, renames = os.rename, []
    monkeypatch.setattr(os, "rename", lambda *names: renames.append(rename(*names)))
    for name in "abc":
        with Output(tmp_path / name) as output:
            output.write(b"text")
    assert len(renames) == 1 and len(list(tmp_path.iterdir())) == 3
