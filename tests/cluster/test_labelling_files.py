"""`classify predict` and `DocumentModel.label_files` as streams, checked against `assign`."""

import csv
import gzip
import io
import json
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from reference.topic_samples import sample_texts

import statnlp
from statnlp._cli.main import run
from statnlp.classify import DocumentModel, NaiveBayes, read_documents
from statnlp.cluster import KMeans, MultinomialMixture
from statnlp.errors import InputError, OptionError, StatNLPWarning

pytestmark = pytest.mark.filterwarnings("ignore:no word is known")

KNOWN, LABELS = sample_texts(words=300, length=20)
TEXTS = [*KNOWN, "", '=zzz, "yyy"']
RECORDS = [{"id": at, "text": text} for at, text in enumerate(TEXTS)]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("a.txt").write_text("".join(f"{text}\n" for text in TEXTS))
    Path("in/a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in RECORDS))
    with gzip.open("in/b.csv.gz", "wt", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(TEXTS)])
    (model := DocumentModel(NaiveBayes()).fit(KNOWN, LABELS)).save("model.sdm")
    return model


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def table(path, **options):
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", newline="") as file:
        return list(csv.DictReader(file, **options))


def test_shards_keep_their_formats_and_finished_ones_are_skipped(model):
    expected = model.assign(TEXTS)
    with pytest.warns(StatNLPWarning, match="4 of 404"):
        first = model.label_files("in", out="out/")
    found = records("out/a.jsonl")
    assert [{"id": row["id"], "text": row["text"]} for row in found] == RECORDS
    assert [row["class"] for row in found] == expected.labels
    np.testing.assert_allclose([row["margin"] for row in found], expected.margins, atol=1e-6)
    np.testing.assert_allclose([row["confidence"] for row in found], expected.confidences, atol=1e-6)
    rows = table("out/b.csv.gz")
    assert [(row["text"], row["class"] or None) for row in rows] == [
        *zip(TEXTS, expected.labels, strict=True)
    ]
    assert first.sizes == {label: 2 * expected.labels.count(label) for label in set(LABELS)}
    Path("out/a.jsonl").unlink()
    again = DocumentModel.load("model.sdm").label_files("in", out="out/")
    assert (again.reused, again.sizes, again.unknown) == (1, first.sizes, 4)
    assert model.label_files("in", out="out/", keep="topic1").reused == 0
    other = DocumentModel(NaiveBayes(alpha=2)).fit(KNOWN, LABELS)
    assert other.label_files("in", out="out/", keep="topic1").reused == 0


def test_labelling_does_not_replace_the_shards_that_score_filtered(model, capsys):
    Path("crawl").mkdir()
    Path("crawl/a.jsonl").write_text('{"text": "a b"}\n{"text": "c d e"}\n')
    statnlp.train(["a b"], 2, smoothing="witten-bell", out="lm.slm")
    assert run(["score", "lm.slm", "crawl", "--keep", "0.5", "--out", "clean/"]) == 0
    filtered = Path("clean/a.jsonl").read_bytes()
    assert run(["classify", "predict", "model.sdm", "crawl", "--out", "clean/"]) != 0
    assert "clean/a.jsonl" in capsys.readouterr().err and Path("clean/a.jsonl").read_bytes() == filtered


def test_a_bad_shard_fails_alone(model, capsys):
    Path("in/c.jsonl").write_text('{"text": "a"}\n{\n')
    line = ["classify", "predict", "model.sdm", "in", "--out", "out/"]
    assert run(line) == 1
    assert "c.jsonl, line 2" in capsys.readouterr().err
    assert len(records("out/a.jsonl")) == len(TEXTS) and not Path("out/c.jsonl").exists()
    Path("in/c.jsonl").write_text("")
    assert run(line) == 0
    assert "Skipped 2 shards" in capsys.readouterr().err


def test_a_filter_parts_lines_and_records(model, capsys):
    found = model.assign(TEXTS)
    least = float(np.median(found.margins.round(6)))
    pairs = zip(found.labels, found.margins.round(6), strict=True)
    passes = [label in ("topic0", "topic2") and margin >= least for label, margin in pairs]
    line = f"classify predict model.sdm --keep TOPIC0 --keep topic2 --min-margin {least}".split()
    assert run([*line, "a.txt", "--rejected", "rest.txt"]) == 0
    printed = capsys.readouterr()
    assert printed.out.splitlines() == [text for text, kept in zip(TEXTS, passes, strict=True) if kept]
    assert len(Path("rest.txt").read_text().splitlines()) == passes.count(False)
    assert f"Kept {sum(passes)} of 202" in printed.err
    assert run([*line, "in", "--out", "kept/", "--rejected", "rest/"]) == 0
    assert [row["id"] for row in records("kept/a.jsonl")] == np.flatnonzero(passes).tolist()
    assert len(table("rest/b.csv.gz")) == passes.count(False)
    assert model.label_files("a.txt", out=io.BytesIO(), min_margin=0).kept == len(KNOWN)


@pytest.mark.parametrize("kind", [MultinomialMixture, KMeans])
def test_parquet_keeps_its_types(model, kind):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.Table.from_pylist(RECORDS), "a.parquet")
    pq.write_table(pa.Table.from_pylist(RECORDS).slice(0, 0), "empty.parquet")
    clusters = DocumentModel(kind(4, n_init=1, random_state=0)).fit(KNOWN)
    labels = clusters.assign(TEXTS).labels
    clusters.label_files([Path("a.parquet"), Path("empty.parquet")], out="out/")
    assert pq.read_table("out")["cluster"].to_pylist() == labels
    clusters.label_files("a.parquet", out="one.parquet", keep=0, rejected="rest.parquet")
    assert pq.read_table("one.parquet")["id"].to_pylist() == [at for at, it in enumerate(labels) if it == 0]
    assert len(pq.read_table("rest.parquet")) == len(labels) - labels.count(0)


def test_workers_write_the_same_bytes(model):
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        for name, how in {"local": {}, "remote": {"executor": executor}}.items():
            model.label_files("in", out=f"{name}/", **how)
            model.label_files("in", out=f"{name}.csv", **how)
    for name in ("/a.jsonl", "/b.csv.gz", ".csv"):
        assert Path(f"local{name}").read_bytes() == Path(f"remote{name}").read_bytes()
    assert [row["document"] for row in table("local.csv")] == read_documents("in").names


def test_a_folder_of_documents_is_named_as_it_is_read(model):
    for at in range(6):
        Path("posts", LABELS[at]).mkdir(parents=True, exist_ok=True)
        Path("posts", LABELS[at], f"{at}.txt").write_text(TEXTS[at].replace(" ", "\n"))
    model.label_files("posts", out="out.json", label_field="folder")
    found, expected = json.loads(Path("out.json").read_text()), read_documents("posts", label_field="folder")
    assert [row["document"] for row in found] == expected.names
    assert [row["class"] for row in found] == [row["label"] for row in found] == expected.labels
    paths = [Path("posts"), Path("a.txt")]
    model.label_files(paths, out="out.csv")
    assert [row["document"] for row in table("out.csv")] == read_documents(*paths).names


def test_a_folder_of_documents_is_never_cut_into_lines_unasked(model, capsys):
    Path("posts").mkdir()
    Path("posts/a.txt").write_text("\n".join(KNOWN[:3]))
    assert model.label_files("posts", out="out.csv").documents == 1
    for more in ({}, {"keep": "topic0"}, {"id_field": "id"}):
        with pytest.raises(OptionError, match="one document"):
            model.label_files("posts", out="out/", **more)
    with pytest.raises(InputError, match="no labels or ids"):
        model.label_files("posts", out="out.txt", keep="topic0", id_field="id")
    line = ["classify", "predict", "model.sdm", "posts", "--out", "out/"]
    assert run(line) == 2 and not Path("out").exists()
    error = capsys.readouterr().err
    assert "format lines" in error and "a file as --out" in error
    assert run([*line, "--format", "lines"]) == 0
    assert [row["text"] for row in table("out/a.tsv", delimiter="\t")] == KNOWN[:3]


def test_commas_part_the_labels_to_keep_unless_one_has_that_name(model):
    texts, labels = ["aa", "bb", "cc", "dd"], ["a", "b", "a,b", "d"]
    Path("few.txt").write_text("\n".join(texts))
    model = DocumentModel(NaiveBayes()).fit(texts, labels)
    for keep, kept in (("A,b", b"cc\n"), ("b, a", b"aa\nbb\n"), (["a,d", "a,b"], b"aa\ncc\ndd\n")):
        model.label_files("few.txt", out=(out := io.BytesIO()), keep=keep)
        assert out.getvalue() == kept
    with pytest.raises(OptionError, match="no class 'x'"):
        model.label_files("few.txt", keep="a,x")


def test_a_filter_keeps_the_format_with_keep_columns_too(model):
    def written(path, **options):
        model.label_files(path, out=(out := io.BytesIO()), **options)
        return out.getvalue()

    Path("a.tsv").write_text("id\ttext\n" + "".join(f"{at}\t{text}\n" for at, text in enumerate(KNOWN)))
    for path, start in (("in/a.jsonl", b'{"id": 0, '), ("a.tsv", b"id\ttext\tclass")):
        kept = written(path, min_margin=0, keep_columns=True)
        assert kept.startswith(start) and kept == written(path, min_margin=0)
        assert written(path, keep_columns=True).startswith(b"id,text,class")
    assert written("a.txt", min_margin=0, keep_columns=True).startswith(b"text,class")


def test_a_json_shard_stays_an_array_or_lines(model):
    Path("json").mkdir()
    Path("json/a.json").write_text("\n" + json.dumps(RECORDS, indent=1), "utf-8-sig")
    Path("json/b.json.gz").write_bytes(gzip.compress(b"[]"))
    Path("json/c.json").write_bytes(Path("in/a.jsonl").read_bytes())
    model.label_files("json", out="out/", keep="topic0", rejected="rest/")
    for folder in ("out", "rest"):
        assert json.loads(Path(folder, "a.json").read_text()) == records(f"{folder}/c.json") != []
        assert json.loads(gzip.decompress(Path(folder, "b.json.gz").read_bytes())) == []


def test_a_table_has_the_columns_of_every_file(model):
    Path("late.jsonl").write_text('{"text": "a", "class": 1}\n')
    with pytest.warns(StatNLPWarning, match="predicted_class"):
        model.label_files([Path("in/b.csv.gz"), Path("late.jsonl")], out="out.csv", keep_columns=True)
    assert [*table("out.csv")[-1].items()][:3] == [("id", ""), ("text", "a"), ("class", "1")]


def test_a_word_above_the_limit_is_malformed(model):
    Path("long.jsonl").write_text("".join(json.dumps({"text": each}) + "\n" for each in ("a", "b" * 2**21)))
    with pytest.raises(InputError, match="line 2"):
        model.label_files("long.jsonl", out="out.csv")
    with pytest.warns(StatNLPWarning, match="1 malformed"):
        assert model.label_files("long.jsonl", out="out.csv", skip_malformed=True).kept == 1


def test_memory_does_not_grow_with_the_input(model):
    peaks = []
    for megabytes in (3, 9):
        line = " ".join(KNOWN[:20]) + "\n"
        Path("large.txt").write_text(line * (megabytes * 2**20 // len(line)))
        tracemalloc.start()
        model.label_files("large.txt", out="out.csv", threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 3 * 2**20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": "sport"}, "no class 'sport'"),
        ({"keep": []}, "no label"),
        ({"min_margin": float("nan")}, "min_margin"),
        ({"rejected": "rest.txt"}, "filter"),
        ({"out": "model.sdm"}, "also an input"),
        ({"out": "a.txt"}, "also an input"),
        ({"out": "a.parquet"}, "only from Parquet"),
        ({"label_field": "label"}, "no labels"),
    ],
)
def test_mistakes_are_refused(model, options, cause):
    with pytest.raises((OptionError, InputError), match=cause):
        DocumentModel.load("model.sdm").label_files("a.txt", **{"out": "out.csv"} | options)
    assert not Path("out.csv").exists()
