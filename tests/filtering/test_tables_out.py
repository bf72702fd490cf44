"""Tables through `score`: the columns come back as they were, and other programs read every row."""

import csv
import io
import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import statnlp
from statnlp.errors import InputError, OptionError

INPUTS = Path(__file__).parents[1] / "inputs"
FIGURES = ["logprob", "tokens", "perplexity"]
SEPARATORS = {"csv": ",", "tsv": "\t"}


@pytest.fixture(scope="module")
def model():
    return statnlp.load(INPUTS / "model.arpa")


@pytest.fixture
def rows():
    generator = random.Random(0)
    parts = [*"\"',;\t\n#\\=é ", "the ", "ferry ", "NA", "007"]
    return [
        [str(at), *("".join(generator.choices(parts, k=generator.randrange(6))) for _ in "ab")]
        for at in range(300)
    ]


def save(path, rows, separator=","):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return path


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=SEPARATORS[path.suffix[1:]]))


@pytest.mark.parametrize("suffix", SEPARATORS)
def test_columns_come_back_unchanged_in_pandas(model, rows, tmp_path, suffix):
    pandas = pytest.importorskip("pandas")
    path, out = save(tmp_path / "in.csv", [["id", "Text", "a note"], *rows], ";"), tmp_path / f"out.{suffix}"
    statnlp.score_files(model, path, out=out)
    table = pandas.read_csv(out, sep=SEPARATORS[suffix], dtype=str, keep_default_na=False)
    assert list(table) == ["id", "Text", "a note", *FIGURES] and table.values[:, :3].tolist() == rows
    expected = model.score_documents([row[1] for row in rows])[FIGURES].tolist()
    np.testing.assert_allclose(table[FIGURES].astype(float), expected, atol=1e-6)
    with ThreadPoolExecutor(2) as pool:
        statnlp.score_files(model, path, out=(remote := tmp_path / f"remote.{suffix}"), executor=pool)
    assert remote.read_bytes() == out.read_bytes()


@pytest.mark.parametrize("options", [{}, {"words": True}, {"tokens": True, "header": True}])
def test_r_reads_every_row(peer, model, rows, tmp_path, options):
    rscript, path = peer("Rscript"), save(tmp_path / "in.csv", [["id", "text", "note"], *rows])
    for suffix in SEPARATORS:
        statnlp.score_files(model, path, out=tmp_path / f"out.{suffix}", **options)
    script = 'for (t in list(read.csv("out.csv"), read.delim("out.tsv"))) cat(dim(t), "")'
    shown = subprocess.run([rscript, "-e", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    header, *body = read(tmp_path / "out.csv")
    assert shown.stdout.split() == [str(len(body)), str(len(header))] * 2


def test_quotes_swallow_no_token(cli, tmp_path):
    pandas = pytest.importorskip("pandas")
    cli("score", INPUTS / "model.arpa", INPUTS / "quotes.txt", "--tokens", "--header", "--out", "q.tsv")
    words = [
        word for line in (INPUTS / "quotes.txt").read_text().splitlines() for word in [*line.split(), "</s>"]
    ]
    assert pandas.read_csv(tmp_path / "q.tsv", sep="\t")["word"].tolist() == words


def test_which_outputs_have_a_header(model, tmp_path):
    def first_row(files, name, **options):
        statnlp.score_files(model, files, out=tmp_path / name, **options)
        return read(tmp_path / name)[0]

    text, bare = INPUTS / "text.txt", statnlp.Corpus(INPUTS / "no_header.tsv", header=False, field=2)
    assert first_row(text, "a.tsv")[1] == "6"
    assert first_row(text, "a.tsv", header=True) == first_row(text, "a.csv") == FIGURES
    assert first_row(bare, "a.tsv")[:2] == ["road", "the bus is late"]
    assert first_row(bare, "a.tsv", header=True) == ["1", "2", *FIGURES]
    assert first_row(save(tmp_path / "in.csv", [["a", "a", "", "text"]]), "a.csv") == [
        "a",
        "a",
        "",
        "text",
        *FIGURES,
    ]
    assert first_row(INPUTS / "items.csv", "a.csv", max_perplexity=0) == [
        "item",
        "condition",
        "text",
        *FIGURES,
    ]


def test_tables_and_records_become_each_other(model, tmp_path):
    stream = io.BytesIO()
    statnlp.score_files(model, INPUTS / "items.csv", out=stream, json=True)
    assert json.loads(stream.getvalue().splitlines()[2])["text"] == "The U.S. senator paid $3.50."
    (tmp_path / "a.jsonl").write_text('{"text": "=A1", "n": [1], "m": null}\n{"n": -2, "text": "b"}\n')
    statnlp.score_files(model, tmp_path / "a.jsonl", out=tmp_path / "a.csv")
    assert [row[:3] for row in read(tmp_path / "a.csv")] == [
        ["text", "n", "m"],
        ["'=A1", "[1]", ""],
        ["b", "-2", ""],
    ]


def test_several_tables_share_one_header(model, tmp_path):
    one, other = (
        save(tmp_path / "a.csv", [["id", "text"], [1, "a"]]),
        save(tmp_path / "b.csv", [["text", "id"], ["b", 2]]),
    )
    statnlp.score_files(model, [one, other], out=tmp_path / "out.csv")
    assert [row[:2] for row in read(tmp_path / "out.csv")] == [["id", "text"], ["1", "a"], ["2", "b"]]
    with pytest.raises(InputError, match="'item'"):
        statnlp.score_files(model, [one, INPUTS / "items.csv"], out=tmp_path / "out.csv")
    with pytest.raises(InputError, match=r"'logprob'.*`prefix`"):
        statnlp.score_files(model, tmp_path / "out.csv", out=io.BytesIO())
    with pytest.raises(OptionError, match="one output"):
        statnlp.score_files(model, [one, INPUTS / "text.txt"], out=io.BytesIO())


def test_a_table_without_the_column_is_refused(model, tmp_path):
    with pytest.raises(InputError, match="no column"):
        statnlp.score_files(model, save(tmp_path / "in.CSV", [["id", "body"], [1, "a"]]), out=io.BytesIO())
