"""Parquet as a corpus, and scored into Parquet or JSON Lines."""

import datetime
import io
import json
from pathlib import Path

import numpy as np
import pytest

import statnlp
from statnlp._text.corpus import as_source
from statnlp._text.files import Splitting
from statnlp.errors import InputError, StatNLPWarning

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

INPUTS = Path(__file__).parents[1] / "inputs"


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
    for name in ("logprob", "tokens", "perplexity"):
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


@pytest.mark.parametrize(("bad", "message"), [(b"\0", "NUL"), (b"\xff", "not valid UTF-8")])
def test_a_malformed_row_is_named_or_skipped(model, tmp_path, bad, message):
    path, out = tmp_path / "a.parquet", tmp_path / "out.parquet"
    pq.write_table(pa.table({"text": [b"w0", b"w1\nw2", b"w3", bad, b"w4"]}), path, row_group_size=2)
    with pytest.raises(InputError, match=f"a.parquet, row 4: .*{message}"):
        statnlp.score_files(model, path, out=out)
    assert not out.exists()
    with pytest.warns(StatNLPWarning, match="skipped 1 .*row 4"):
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
        (["a"], "body", "'body'"),
        (["a"], "id", "int16"),
        (["cut"], None, "cut short"),
        (["clash"], None, "`prefix`"),
        (["a", "fewer"], None, "differ"),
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


@pytest.fixture
def ferry():
    return statnlp.load(INPUTS / "model.arpa")


def as_json(model, path):
    stream = io.BytesIO()
    statnlp.score_files(model, path, out=stream)
    return [json.loads(line) for line in stream.getvalue().splitlines()]


def test_int96_times_keep_their_years_and_their_nanoseconds(ferry, tmp_path):
    path, out = tmp_path / "a.parquet", tmp_path / "out.parquet"
    statnlp.score_files(ferry, INPUTS / "int96.parquet", out=out)
    assert pq.read_table(out)["until"][0].as_py() == datetime.datetime(9999, 12, 31)
    assert as_json(ferry, INPUTS / "int96.parquet")[0]["until"] == "9999-12-31T00:00:00"
    fine = pa.table({"text": ["a"], "at": pa.array([[None, 10**18 + 1]], pa.list_(pa.timestamp("ns")))})
    pq.write_table(fine, path, use_deprecated_int96_timestamps=True, store_schema=False)
    statnlp.score_files(ferry, path, out=out)
    assert pq.read_table(out)["at"][0].values.cast(pa.int64()).to_pylist() == [None, 10**18 + 1]
    both = fine.append_column(
        "until", pq.read_table(INPUTS / "int96.parquet", coerce_int96_timestamp_unit="us")["until"][:1]
    )
    pq.write_table(both, path, use_deprecated_int96_timestamps=True, store_schema=False)
    with pytest.warns(StatNLPWarning, match="nanoseconds"):
        assert as_json(ferry, path)[0]["until"] == "9999-12-31T00:00:00"


def test_view_columns_are_filtered(ferry, tmp_path):
    statnlp.score_files(ferry, INPUTS / "view.parquet", out=tmp_path / "out.parquet", max_perplexity=10)
    table = pq.read_table(INPUTS / "view.parquet")
    assert (
        pq.read_table(tmp_path / "out.parquet").select(table.column_names).to_pylist()
        == table.to_pylist()[:1]
    )
    assert (
        statnlp.score_files(
            ferry, INPUTS / "view.parquet", out=tmp_path / "out.parquet", max_perplexity=0
        ).kept
        == 0
    )


def test_columns_that_python_cannot_hold_pass_through(ferry, tmp_path):
    far = pa.array([3_000_000, 0], pa.date32())
    columns = {
        "text": ["the bus", "the ferry"],
        "nano": pa.array([1, 1000], pa.timestamp("ns")),
        "far": far,
        "zoned": pa.array([2**60, None], pa.timestamp("us", "UTC")),
        "clock": pa.array([1, None], pa.time64("ns")),
        "bytes": pa.array([b"caf\xe9", b"a"]).view(pa.string()),
        "nested": pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 2, 2], far)], ["days"]),
        "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.timestamp("ns"))),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    statnlp.score_files(ferry, path, out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").select(list(columns)).equals(pq.read_table(path))
    first, second = as_json(ferry, path)
    assert [first[name] for name in list(columns)[1:]] == [
        "1970-01-01T00:00:00.000000001",
        "10183-09-21",
        f"{np.datetime64(2**60, 'us')}+00:00",
        "00:00:00.000000001",
        "caf\\xe9",
        {"days": ["10183-09-21", "1970-01-01"]},
        [["k", "1970-01-01T00:00:00.000000001"]],
    ]
    assert (second["nano"], second["zoned"], second["map"]) == ("1970-01-01T00:00:00.000001", None, None)
    assert statnlp.cluster.read_documents(path, id_field="far").names == ["10183-09-21", "1970-01-01"]
    assert len(statnlp.cluster.read_documents(INPUTS / "parquet_time.parquet", keep_columns=True).rows) == 4


def test_every_column_is_written_with_zstd(ferry, tmp_path):
    table = pa.table({"id": [1], "tags": [["a"]], "text": ["the bus"]})
    codecs = {"id": "none", "tags.list.item": "gzip", "text": "zstd"}
    pq.write_table(table, tmp_path / "a.parquet", compression=codecs, use_compliant_nested_type=False)
    statnlp.score_files(ferry, tmp_path / "a.parquet", out=tmp_path / "out.parquet")
    group = pq.read_metadata(tmp_path / "out.parquet").row_group(0)
    assert [group.column(at).compression for at in range(6)] == ["ZSTD"] * 6


def test_a_file_without_rows_keeps_its_columns(ferry, table, tmp_path):
    pq.write_table(table[:0], tmp_path / "a.parquet")
    statnlp.score_files(ferry, tmp_path / "a.parquet", out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").shape == (0, 8)


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False}, {"data_page_version": "2.0"}])
@pytest.mark.parametrize("repeated", [False, True])
def test_blocks_stay_small_where_rows_are_uneven(tmp_path, options, repeated):
    texts = ["a"] * 5000 + [f"{0 if repeated else at} " + "long " * 1000 for at in range(300)]
    pq.write_table(
        pa.table({"text": texts}),
        tmp_path / "a.parquet",
        write_batch_size=8,
        data_page_size=1 << 14,
        **options,
    )
    blocks = [block.data for block in as_source(tmp_path / "a.parquet").blocks(Splitting(1 << 16))]
    assert b"".join(blocks).decode().splitlines() == texts and max(map(len, blocks)) < 5 << 16


def test_pages_too_large_for_the_budget_are_refused(cli, tmp_path):
    pq.write_table(pa.table({"text": ["a " * 30_000_000]}), tmp_path / "a.parquet", compression="zstd")
    assert "Parquet pages of a.parquet" in cli("count", "a.parquet", "-S", "250M", status=1).stderr


@pytest.mark.parametrize("use_dictionary", [False, True])
@pytest.mark.parametrize(
    ("sound", "changed", "rows"),  # Counts in the footer's Thrift, where they are doubled.
    [(b"\x15\x00\x16\x0e", b"\x15\x00\x16\x00", "0 of its 7"), (b"\x16\x0e", b"\x16\x12", "7 of its 9")],
)
def test_a_column_that_ends_early_is_refused(tmp_path, use_dictionary, sound, changed, rows):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": 7 * ["a b"]}), path, compression="none", use_dictionary=use_dictionary)
    path.write_bytes(path.read_bytes().replace(sound, changed))
    with pytest.raises(InputError, match=f"damaged .{rows} rows"):
        statnlp.count(path, order=1)


def test_a_column_name_that_is_not_utf8_is_refused(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": ["a"], "label": ["b"]}), path, store_schema=False)
    path.write_bytes(path.read_bytes().replace(b"label", b"la\xc3el"))
    with pytest.raises(InputError, match=r"a\.parquet .*damaged"):
        statnlp.count(path, order=1)
