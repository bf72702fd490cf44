"""Scoring, subword tokenizers and token ids on a Dask cluster of worker processes on loopback."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import statnlp
from statnlp.errors import InputError, StatNLPError

distributed = pytest.importorskip("distributed")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_the_command_writes_the_same_file(cli, client, corpus, tmp_path, suffix):
    model = statnlp.train(corpus, out=tmp_path / "model.slm")
    records = [{"id": at, "text": line} for at, line in enumerate(corpus.read_text().splitlines())]
    paths = [tmp_path / f"{part}.{suffix}" for part in range(3)]
    for part, path in enumerate(paths):
        if suffix == "parquet":
            pq.write_table(pa.Table.from_pylist(records[part::3]), path)
        else:
            path.write_text("\n".join(map(json.dumps, records[part::3])))
    local, remote = tmp_path / f"local.{suffix}", tmp_path / f"remote.{suffix}"
    assert 0 < statnlp.score_files(model, paths, out=local, max_perplexity=10).kept < len(records)
    address = client.scheduler.address
    cli("score", "model.slm", *paths, "--max-perplexity", 10, "--out", remote, "--scheduler", address)
    assert local.read_bytes() == remote.read_bytes()
    np.testing.assert_array_equal(model.score_batch(paths, executor=client), model.score_batch(paths))


@pytest.mark.filterwarnings("ignore:.*discount")
def test_subwords_and_ids_train_the_same_model(client, tmp_path):
    pytest.importorskip("tokenizers")
    saved = statnlp.load(Path(__file__).parents[1] / "formats" / "v1" / "subword.slm")
    (tokenizer := tmp_path / "tokenizer.json").write_bytes(saved._data.tokenizer.content)
    ids = statnlp.Corpus.from_ids([4, 3, 1, 2, 3, 4], [0, 3, 6])
    for text in (["ab a", "b ab"], ids):
        model = statnlp.train(text, order=2, tokenizer=tokenizer, executor=client)
        assert model.settings == saved.settings
        assert model.score_batch(text, executor=client).tolist() == [saved.score("ab a"), saved.score("b ab")]


def test_workers_read_the_parquet_rows(client, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = statnlp.train(corpus)
    pq.write_table(pa.table({"text": corpus.read_text().splitlines()}), "in.parquet", row_group_size=50)
    pq.write_table(pa.table({"text": ["w0", "\0"]}), "nul.parquet")
    statnlp.score_files(model, "in.parquet", out="local.jsonl")
    monkeypatch.delattr(pq.ParquetFile, "iter_batches")  # in this process alone
    statnlp.score_files(model, "in.parquet", out="remote.jsonl", executor=client)
    assert Path("remote.jsonl").read_bytes() == Path("local.jsonl").read_bytes()
    with pytest.raises(InputError, match=r"^nul\.parquet, row 2"):
        statnlp.score_files(model, "nul.parquet", out="remote.jsonl", executor=client)


def test_workers_read_and_write_the_shards(client, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, options = statnlp.train(corpus), {"buckets": (0.3, 0.6)}
    Path("in").mkdir()
    for part in range(3):
        pq.write_table(pa.table({"text": corpus.read_text().splitlines()[part::3]}), f"in/{part}.parquet")
    Path("in/2.parquet").write_bytes(Path("in/2.parquet").read_bytes()[:-9])
    for out, executor in (("local/", None), ("remote/", client)):
        with pytest.raises(InputError, match=r"1 of 3 shards failed.*\n.*in/2\.parquet"):
            statnlp.score_files(model, "in", out=out, executor=executor, **options)
        monkeypatch.setattr(pq, "ParquetFile", None)  # in this process alone
    for name in ("0.parquet", "1.parquet"):
        assert Path("remote", name).read_bytes() == Path("local", name).read_bytes()


def test_killed_workers_get_the_advice_that_helps(client, corpus, monkeypatch):
    def killed(*_, **__):
        raise distributed.KilledWorker("task", SimpleNamespace(address="a worker"), 3)

    model = statnlp.train(corpus)
    monkeypatch.setattr(client, "submit", killed)
    with pytest.raises(StatNLPError, match="--memory-limit 0") as caught:
        statnlp.score_files(model, corpus, out=os.devnull, executor=client)
    assert "-S" not in str(caught.value)
