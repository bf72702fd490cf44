"""Counts that come through a pipe, compressed, or from a file that changes."""

import gzip
import json
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import statnlp

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


@pytest.fixture
def counted(corpus, tmp_path):
    statnlp.count(corpus, 4, out=tmp_path / "counts")
    return (tmp_path / "counts").read_bytes()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_piped_counts_give_the_same_model(pack, counted, corpus, cli, tmp_path):
    statnlp.train(corpus, 4, out=tmp_path / "expected")
    cli("train", "-", "--out", "model", "-T", ".", stdin=pack(counted))
    assert (tmp_path / "model").read_bytes() == (tmp_path / "expected").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["corpus.txt", "counts", "expected", "model"]


def test_info_describes_piped_counts(counted, cli):
    facts = json.loads(cli("info", "-", "--check", "--json", stdin=counted).stdout)
    assert (facts["kind"], facts["order"], facts["sentences"]) == ("n-gram counts", 4, 500)


def test_cut_counts_are_named_as_they_were_given(counted, cli):
    assert "damaged" in cli("count", "-", stdin=counted[:-100], status=1).stderr


def test_pipes_that_are_filled_in_turn_are_read_in_turn(counted, corpus, tmp_path):
    contents = [counted, corpus.read_bytes() * 20, corpus.read_bytes()]
    pipes = [tmp_path / f"pipe{number}" for number in range(3)]
    for pipe in pipes:
        os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as writer:
        for pipe, content in zip(pipes, contents, strict=True):
            writer.submit(pipe.write_bytes, content)
        assert statnlp.count(pipes).sentences == 22 * 500


def test_workers_read_compressed_counts(counted, corpus, tmp_path):
    (tmp_path / "counts.gz").write_bytes(gzip.compress(counted))
    with ProcessPoolExecutor(1) as executor:
        model = statnlp.train(tmp_path / "counts.gz", executor=executor, temp_dir=tmp_path)
    assert model.evaluate(corpus) == statnlp.train(corpus, 4).evaluate(corpus)


@pytest.mark.parametrize("change", [os.remove, lambda path: statnlp.count(["other words"], out=path)])
def test_loaded_counts_outlast_their_file(change, counted, tmp_path):
    counts = statnlp.Counts.load(tmp_path / "counts")
    change(tmp_path / "counts")
    statnlp.count(counts, out=tmp_path / "again").save(tmp_path / "saved")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "saved").read_bytes() == counted
