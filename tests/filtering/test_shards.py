"""`score` into a folder, what it rejects, and its buckets."""

import gzip
import io
import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import statnlp
from statnlp.errors import InputError, OptionError, StatNLPWarning


@pytest.fixture
def model(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return statnlp.train(corpus, out="model.slm")


@pytest.fixture
def shards(sentences, tmp_path):
    (tmp_path / "in").mkdir()
    paths = [tmp_path / "in" / f"part-{part}.jsonl.gz" for part in range(4)]
    for part, path in enumerate(paths):
        lines = (
            json.dumps({"id": [part, at], "text": text}) + "\n"
            for at, text in enumerate(sentences(100, seed=part))
        )
        path.write_bytes(gzip.compress("".join(lines).encode()))
    return paths


def records(*paths):
    return [json.loads(line) for path in paths for line in gzip.decompress(path.read_bytes()).splitlines()]


def outputs(folder):
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


@pytest.mark.parametrize("on_workers", [False, True])
def test_each_shard_gets_what_it_would_alone(model, shards, tmp_path, on_workers):
    with ThreadPoolExecutor(2) as pool:
        options = {"max_perplexity": 60, "executor": pool if on_workers else None, "threads": 3}
        summary = statnlp.score_files(model, "in", out="kept/", rejected="dropped/", **options)
    kept, dropped = outputs(tmp_path / "kept"), outputs(tmp_path / "dropped")
    assert [path.name for path in kept] == [path.name for path in dropped] == [path.name for path in shards]
    assert 0 < summary.kept == len(records(*kept)) < summary.documents == 400
    for shard, *sides in zip(shards, kept, dropped, strict=True):
        statnlp.score_files(model, shard, out="alone.jsonl.gz")
        alone = records(tmp_path / "alone.jsonl.gz")
        assert [records(side) for side in sides] == [
            [each for each in alone if (each["perplexity"] <= 60) == passes] for passes in (True, False)
        ]


def test_a_bad_shard_costs_only_itself_and_a_second_run_does_the_rest(cli, model, shards, tmp_path):
    whole = shards[2].read_bytes()
    shards[2].write_bytes(whole[:-50])
    shards[3].write_bytes(gzip.compress(b"{"))
    arguments = "score", "model.slm", "in", "--buckets", "0.3,0.6", "--out", "out/"
    errors = cli(*arguments, status=1).stderr.splitlines()
    assert (
        "part-2.jsonl.gz" in errors[0]
        and "part-3.jsonl.gz, line 1" in errors[1]
        and "2 of 4 shards" in errors[2]
    )
    before = {path: path.stat().st_mtime_ns for path in outputs(tmp_path / "out")}
    assert len(before) == 2 and len(records(*before)) == 200
    shards[2].write_bytes(whole), shards[3].write_bytes(whole)
    told = cli(*arguments).stderr
    assert "Skipped 2 shards" in told and re.search(r"--cutoffs [\d.,]+\d", errors[2])[0] in told
    assert len(records(*outputs(tmp_path / "out"))) == 400
    assert all(path.stat().st_mtime_ns == time for path, time in before.items())


def test_what_makes_a_shard_be_scored_again(model, shards, corpus, tmp_path):
    def reused(model, **options):
        return statnlp.score_files(model, "in", out="out/", **options).reused

    assert [reused(model), reused(statnlp.load("model.slm"), threads=1)] == [0, 4]
    (tmp_path / "out" / shards[0].name).unlink()
    (tmp_path / "out" / shards[1].name).write_bytes(b"")
    shards[2].write_bytes(shards[3].read_bytes())
    assert reused(model) == 1
    assert [reused(model, max_perplexity=limit) for limit in (50, 50.0, 51)] == [0, 4, 0]
    assert [reused(statnlp.train(corpus, order)) for order in (2, 2, 1)] == [0, 4, 0]
    model.save("model.arpa")
    assert [reused(statnlp.load("model.arpa", lowercase=case)) for case in (False, False, True)] == [0, 4, 0]
    shards[0].write_bytes(b"{")
    with pytest.raises(InputError, match="1 of 4 shards failed"):
        reused(model)
    assert len(outputs(tmp_path / "out")) == 3  # The old one is not among the new.


def test_skipped_records_are_counted_in_every_run(model, shards):
    shards[0].write_bytes(shards[0].read_bytes() + gzip.compress(b"{"))
    for reused in (0, 4):
        with pytest.warns(StatNLPWarning, match="skipped 1 .*in/part-0.jsonl.gz, line 101"):
            summary = statnlp.score_files(model, "in", out="out/", skip_malformed=True)
        assert summary == statnlp.ScoreSummary(400, 400, 1, reused)


def test_names_of_outputs(model, shards, corpus, tmp_path):
    for name in ("a/x.txt", "b/x.txt", "b/y.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("w1\n" if name.endswith("txt") else "text\nw1\n")
    for at, (options, names) in enumerate(
        [
            ({}, "a/x.tsv b/x.tsv b/y.csv"),
            ({"max_perplexity": 9}, "a/x.txt b/x.txt b/y.csv"),
            ({"json": True}, "a/x.jsonl b/x.jsonl b/y.jsonl"),
        ]
    ):
        statnlp.score_files(model, statnlp.Corpus("a/x.txt", "b/x.txt", "b/y.csv"), out=f"{at}/", **options)
        assert (
            sorted(str(path.relative_to(tmp_path / str(at))) for path in tmp_path.glob(f"{at}/[ab]/*"))
            == names.split()
        )
    for files, options, message in [
        ("in", {"out": "in/out/"}, "is within in"),
        (shards, {"out": "in"}, "also an input"),
        ("-", {"out": "out/"}, "a stream is none"),
        ("-", {"buckets": (0.3, 0.6)}, "`cutoffs`"),
        ("in", {"out": "out/", "rejected": "a.jsonl", "max_perplexity": 9}, "both be files"),
        ("in", {"out": "a.jsonl", "rejected": "./a.jsonl", "max_perplexity": 9}, "different names"),
        ("in", {"out": "a.jsonl", "rejected": "a.csv", "max_perplexity": 9}, "same suffix"),
        ("in", {"rejected": "a.jsonl"}, "what a threshold drops"),
        ("in", {"buckets": (30, 60)}, "from 0 to 1"),
    ]:
        with pytest.raises(OptionError, match=message):
            statnlp.score_files(model, files, **options)


def test_rejected_lines_complete_the_kept_ones(model, corpus):
    kept, dropped = io.BytesIO(), io.BytesIO()
    statnlp.score_files(model, corpus, out=kept, rejected=dropped, max_perplexity=10)
    assert kept.getvalue() and dropped.getvalue()
    assert sorted((kept.getvalue() + dropped.getvalue()).splitlines()) == sorted(
        corpus.read_bytes().splitlines()
    )


def test_buckets_are_numpys_quantiles_and_their_cutoffs_can_be_reused(model, shards, tmp_path):
    summary = statnlp.score_files(model, "in", out="out/", buckets=(0.3, 0.6))
    perplexities = model.score_documents(shards)["perplexity"]
    low, high = np.quantile(perplexities, (0.3, 0.6), method="inverted_cdf")
    assert summary.cutoffs == (low, high)
    found = records(*outputs(tmp_path / "out"))
    assert [each["bucket"] for each in found] == [
        "head" if p <= low else "middle" if p <= high else "tail" for p in perplexities
    ]
    with ThreadPoolExecutor(2) as pool:
        for options in ({"cutoffs": summary.cutoffs}, {"buckets": [0.3, 0.6], "executor": pool}):
            statnlp.score_files(model, "in", out="one.jsonl.gz", **options)
            assert records(tmp_path / "one.jsonl.gz") == found


def test_the_sample_is_fair_to_sorted_files_of_unlike_sizes(model, sentences, tune, tmp_path):
    tune(sample_block_bytes=200)
    texts = sentences(3000, seed=9)
    texts = [texts[at] for at in model.score_documents(texts)["perplexity"].argsort()]
    (
        (tmp_path / "a.txt").write_text("\n".join(texts[:200])),
        (tmp_path / "b.txt").write_text("\n".join(texts[200:])),
    )
    stream = io.BytesIO()
    statnlp.score_files(model, statnlp.Corpus("a.txt", "b.txt"), out=stream, buckets=(0.3, 0.6))
    sizes = Counter(row.split()[3] for row in stream.getvalue().decode().splitlines())
    assert sizes == pytest.approx({"head": 900, "middle": 900, "tail": 1200}, abs=120)
