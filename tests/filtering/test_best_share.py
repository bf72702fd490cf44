"""`--keep`, and buckets that go by the difference."""

import io
import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import statnlp
from statnlp.errors import OptionError

DIFFERENCE = "cross_entropy_difference"


@pytest.fixture
def model(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return statnlp.train(corpus, out="model.slm")


@pytest.fixture
def general(sentences):
    return statnlp.train(sentences(seed=5), order=2)


def written(model, files, **options):
    summary = statnlp.score_files(model, files, out=(stream := io.BytesIO()), **options)
    return stream.getvalue().decode().splitlines(), summary


@pytest.mark.parametrize("share", [0.001, 0.05, 0.3, 1])
@pytest.mark.parametrize("has_minus", [False, True])
def test_it_keeps_what_a_stable_sort_would(model, general, sentences, tune, share, has_minus):
    tune(worker_block_bytes=999)
    lines, minus = (sentences(150, seed=3) + [""] * 50) * 3, general if has_minus else None
    Path("pool.txt").write_text("\n".join(lines) + "\n")
    figures = model.score_documents(lines, minus=minus)[DIFFERENCE if has_minus else "perplexity"]
    best = np.sort(figures.argsort(kind="stable")[: math.ceil(share * 600)])
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            kept, summary = written(model, "pool.txt", minus=minus, keep=share, executor=executor)
            assert kept == [lines[at] for at in best] and summary.limit == figures[best].max()


def test_the_share_is_of_all_shards_together(model, sentences):
    texts = sentences(400, seed=4)
    texts = [texts[at] for at in model.score_documents(texts)["perplexity"].argsort()]
    Path("in").mkdir()
    for part in range(40):
        rows = (f"{at},{texts[at]}\n" for at in range(10 * part, 10 * part + 10))
        Path(f"in/{part:02}.csv").write_text("id,text\n" + "".join(rows))
    for reused in (0, 40):
        summary = statnlp.score_files(model, "in", out="out/", keep=0.25)
        assert (summary.kept, summary.reused) == (100, reused)
    kept = [
        row.split(",")[1] for path in Path("out").glob("*.csv") for row in path.read_text().splitlines()[1:]
    ]
    assert sorted(kept) == sorted(texts[:100])


def test_copies_of_one_file_do_not_overshoot(model):
    Path("in").mkdir()
    for part in range(10):
        Path(f"in/{part}.txt").write_text("w0\n")
    assert written(model, "in", keep=0.3)[0] == ["w0"] * 3


def test_a_large_pool_is_sampled_fairly(model, sentences, tune):
    tune(ranked_documents=2000)
    pairs = zip(["w0 w0"] * 5000, sentences(5000, seed=8), strict=True)  # Every second line is the same.
    Path("pool.txt").write_text("".join(f"{one}\n{other}\n" for one, other in pairs))
    assert written(model, "pool.txt", keep=0.2)[1].kept == pytest.approx(2000, abs=350)


def test_buckets_go_by_the_difference(model, general, corpus):
    figures = model.score_documents(corpus, minus=general)[DIFFERENCE]
    low, high = np.quantile(figures, (0.3, 0.6), method="inverted_cdf")
    expected = ["head" if bits <= low else "middle" if bits <= high else "tail" for bits in figures]
    assert low < 0
    for options in ({"buckets": (0.3, 0.6)}, {"cutoffs": (low, high)}):
        rows, _ = written(model, corpus, minus=general, json=True, **options)
        assert [json.loads(row)["bucket"] for row in rows] == expected


def test_the_command_prints_a_limit_that_keeps_the_same(cli, model, sentences):
    Path("pool.txt").write_text("\n".join(set(sentences(200, seed=3))))
    first = cli("score", "model.slm", "pool.txt", "--keep", 0.5)
    limit = first.stderr.splitlines()[0].split()[-2:]
    assert first.stdout and cli("score", "model.slm", "pool.txt", *limit).stdout == first.stdout


def test_an_empty_pool_and_wrong_options(model, corpus):
    Path("empty.txt").touch()
    assert written(model, "empty.txt", keep=0.5)[0] == []
    for keep in (0, 5, -0.1, math.nan, True, "0.1"):
        with pytest.raises(OptionError, match="share"):
            written(model, corpus, keep=keep)
    with pytest.raises(OptionError, match="stream"):
        written(model, "-", keep=0.5)
    with pytest.raises(OptionError, match="leave out"):
        written(model, corpus, keep=0.5, words=True)
