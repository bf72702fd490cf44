"""Workers read a text as threads do, although each sees only its own split."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import statnlp
from statnlp.errors import InputError


@pytest.fixture
def workers(tmp_path, tune):
    tune(task_rows=64, worker_rows=64)
    with ThreadPoolExecutor(2) as executor:
        yield {"executor": executor, "temp_dir": tmp_path}


def test_only_the_start_of_a_file_is_checked_for_spaces(workers, tmp_path):
    (path := tmp_path / "mixed.txt").write_text(
        "the boat left\n" * 3000 + "今天天气很好我们去公园\n" * 3000, "utf-8"
    )
    here, there = (statnlp.count(path, 1, tokenizer="words", **how) for how in ({}, workers))
    assert here.tokens == there.tokens == 3000 * 4 + 3000 * 2


def test_an_error_names_its_line(workers, tmp_path):
    (path := tmp_path / "text.txt").write_bytes(b"the boat left\n" * 3000 + b"\xff\n")
    with pytest.raises(InputError, match=r"line 3,?001"):
        statnlp.count(path, 1, **workers)


def test_a_plain_file_is_sound_beside_one_whose_records_are_all_skipped(workers, corpus, tmp_path):
    (bad := tmp_path / "bad.jsonl").write_text("{\n")
    with pytest.warns(statnlp.StatNLPWarning, match="skipped 1"):
        assert statnlp.count(statnlp.Corpus(corpus, bad, skip_malformed=True), 1, **workers).sentences == 500
