"""Parquet as a corpus, and scored into Parquet or JSON Lines."""

import datetime
import json

import numpy as np
import pytest

import statnlp
from statnlp.errors import InputError, StatNLPWarning

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


@pytest.fixture
def model(corpus, tmp_path):
    return statnlp.train(corpus, out=tmp_path / "model.slm")


@pytest.fixture
def table(sentences):
    lines = sentences(600, seed=3)
    columns = {
        "id": pa.array(range(600), pa.int16()),
        "text": ["\n".join(lines[at : at + at % 3]) for at in range(600)],
        "seen": [datetime.datetime(2020, 1, 1 + at % 28) for at in range(600)],
        "tags": [{"weights": [0.5, float("nan")][: at % 3]} for at in range(600)],
        "kind": pa.array(["a", "b"] * 300).dictionary_encode(),
    }
    return pa.table(columns, metadata={"origin": "test"})


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), "dictionary"])
def test_a_column_is_a_corpus(table, tmp_path, kind):
    column = table["text"].dictionary_encode() if kind == "dictionary" else table["text"].cast(kind)
    pq.write_table(pa.table({"body": column}), tmp_path / "part-0", row_group_size=250)
    corpus, texts = statnlp.Corpus(tmp_path / "part-0", field="body"), table["text"].to_pylist()
    model = statnlp.train(corpus, out=tmp_path / "a.slm")
    statnlp.train(texts, out=tmp_path / "b.slm")
    assert (tmp_path / "a.slm").read_bytes() == (tmp_path / "b.slm").read_bytes()
    np.testing.assert_array_equal(model.score_batch(corpus), model.score_batch(texts))


def test_filtering_keeps_order_columns_types_and_compression(cli, model, table, tmp_path):
    pq.write_table(table[:400], tmp_path / "a.parquet", row_group_size=150, compression="zstd")
    pq.write_table(table[400:], tmp_path / "b.parquet")
    scores = model.score_documents(table["text"].to_pylist())
    limit = np.median(scores["perplexity"])
    cli("score", "model.slm", "a.parquet", "b.parquet", "--max-perplexity", limit, "--out", "out.parquet")
    kept, written = scores["perplexity"] <= limit, pq.read_table(tmp_path / "out.parquet")
    assert written.column_names == [*table.column_names, "logprob", "tokens", "perplexity"]
    assert written.schema.types[:5] == pq.read_schema(tmp_path / "a.parquet").types
    assert repr(written.select(range(5)).to_pylist()) == repr(table.filter(kept).to_pylist())
    assert written.schema.metadata[b"origin"] == b"test"
    for name in scores.dtype.names:
        np.testing.assert_array_equal(written[name], scores[name][kept])
    assert pq.read_metadata(tmp_path / "out.parquet").row_group(0).column(0).compression == "ZSTD"
    cli("score", "model.slm", "a.parquet", "--max-perplexity", 0, "--out", "none.parquet")
    assert pq.read_table(tmp_path / "none.parquet").shape == (0, 8)


def test_any_other_output_is_json_lines(cli, model, table, tmp_path):
    pq.write_table(table, tmp_path / "a.parquet")
    record = json.loads(cli("score", "model.slm", "a.parquet").stdout.splitlines()[2])
    assert (record["id"], record["seen"], record["tags"]) == (
        2,
        "2020-01-03T00:00:00",
        {"weights": [0.5, None]},
    )
    assert record["logprob"] == model.score(record["text"])


@pytest.mark.parametrize(
    ("bad", "message"), [(None, "is null"), (b"\0", "NUL"), (b"\xff", "not valid UTF-8")]
)
def test_a_malformed_row_is_named_or_skipped(model, tmp_path, bad, message):
    path, out = tmp_path / "a.parquet", tmp_path / "out.parquet"
    pq.write_table(pa.table({"text": [b"w0", b"w1\nw2", b"w3", bad, b"w4"]}), path, row_group_size=2)
    with pytest.raises(InputError, match=f"a.parquet, row 4: .*{message}"):
        statnlp.score_files(model, path, out=out)
    assert not out.exists()
    with pytest.warns(StatNLPWarning, match="skipped 1 malformed record, the first at .*row 4"):
        assert statnlp.score_files(model, path, out=out, skip_malformed=True) == statnlp.ScoreSummary(4, 4, 1)
        statnlp.score_files(model, path, out=tmp_path / "tokens.txt", skip_malformed=True, tokens=True)
    assert pq.read_table(out)["tokens"].to_pylist() == [2, 4, 2, 2]
    assert "".join(row[0] for row in (tmp_path / "tokens.txt").read_text().splitlines()) == "1122223355"


def test_faults_of_the_file_name_their_cause(cli, model, table, tmp_path):
    pq.write_table(table, tmp_path / "a.parquet")
    pq.write_table(table.drop_columns("id"), tmp_path / "fewer.parquet")
    pq.write_table(table.rename_columns(["tokens", *table.column_names[1:]]), tmp_path / "clash.parquet")
    content = (tmp_path / "a.parquet").read_bytes()
    (tmp_path / "cut.parquet").write_bytes(content[:-100])
    for names, field, message in [
        (["a"], "body", "no single column 'body'"),
        (["a"], "id", "is int16, not text"),
        (["cut"], None, "cut short"),
        (["clash"], None, "--prefix"),
        (["a", "fewer"], None, "differ in their columns"),
    ]:
        corpus = statnlp.Corpus(*(tmp_path / f"{name}.parquet" for name in names), field=field)
        with pytest.raises(InputError, match=message):
            statnlp.score_files(model, corpus, out=tmp_path / "out.parquet")
    assert "is Parquet" in cli("score", "model.slm", "-", stdin=content, status=1).stderr


def test_documents_to_cluster(table, tmp_path):
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=250)
    documents = statnlp.cluster.read_documents(tmp_path / "a.parquet", label_field="kind", id_field="id")
    assert documents.texts == table["text"].to_pylist() and documents.labels == ["a", "b"] * 300
    assert documents.names[-1] == "599"
