"""`cluster --out` and `classify predict` give each document its row, whatever the shape of the input."""

import csv
import gzip
import json
import sys
from pathlib import Path

import pytest

import statnlp
from statnlp._cli.main import run
from statnlp.classify import DocumentModel, NaiveBayes

TEXTS = ["bread dough", "dough, bread", "rocket orbit", "orbit rocket"]
LABELS = ["food", "food", "space", "space"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("posts/food", "posts/space", "shards"):
        Path(folder).mkdir(parents=True)
    for at, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True)):
        Path(f"posts/{label}/{at}.txt").write_text(text)
        with gzip.open(f"shards/{label}.jsonl.gz", "at") as file:
            print(json.dumps({"id": at, "text": text}), file=file)
    Path("a.csv").write_text("id;text\n" + "".join(f"{at};{text}\n" for at, text in enumerate(TEXTS)))
    DocumentModel(NaiveBayes()).fit(TEXTS, LABELS).save("model.sdm")


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("folder", "first"), [("posts", "food/0.txt"), ("shards", "food.jsonl.gz:1")])
def test_cluster_writes_the_rows_of_a_folder(folder, first):
    assert run(["cluster", folder, "-k", "2", "--out", "out.csv", "--save", "out.sdm"]) == 0
    rows = table("out.csv")
    assert [row["text"] for row in rows] == TEXTS and rows[0]["document"] == first
    clusters = [int(row["cluster"]) for row in rows]
    assert clusters == DocumentModel.load("out.sdm").assign(TEXTS).labels
    assert clusters[0] == clusters[1] != clusters[2] == clusters[3]


@pytest.mark.parametrize("command", ["cluster -k 2", "classify predict model.sdm"])
@pytest.mark.parametrize("inputs", ["posts a.csv", "a.csv posts", "posts shards"])
def test_a_folder_of_documents_shares_a_table_with_other_files(command, inputs):
    assert run(f"{command} {inputs} --keep-columns --out out.csv".split()) == 0
    rows = table("out.csv")
    assert [row["text"] for row in rows] == TEXTS * 2
    assert [row["id"] for row in rows if row["id"]] == list("0123")


def test_an_unreadable_pipe_is_not_blamed_on_the_temporary_folder(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", None)
    assert run(["cluster", "-", "-k", "2", "--out", "out.csv"]) == 1
    error = capsys.readouterr().err
    assert "standard input" in error and "temporary" not in error


@pytest.mark.parametrize(
    "command", ["classify predict model.sdm a.csv --min-margin 0", "score a.slm a.csv --max-perplexity 1000"]
)
def test_filters_write_a_semicolon_table_with_commas(command):
    statnlp.train(TEXTS, smoothing="witten-bell").save("a.slm")
    assert run([*command.split(), "--out", "out.csv"]) == 0
    assert [(row["id"], row["text"]) for row in table("out.csv")] == list(zip("0123", TEXTS, strict=True))
