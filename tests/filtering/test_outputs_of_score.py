"""What `score` writes: under which names, with whose bytes, and how soon."""

import csv
import io
import json
import os
import pty
import random
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import statnlp
from statnlp.errors import OptionError, StatNLPWarning

COMMAND = [sys.executable, "-m", "statnlp", "score", "model.slm"]


@pytest.fixture
def model(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return statnlp.train(corpus, out="model.slm")


def scored(model, name, content, out, **options):
    Path(name).write_bytes(content.encode())
    statnlp.score_files(model, name, out=out, **options)
    return Path(out).read_bytes().decode()


@pytest.mark.parametrize("name", ["a.xlsx", "a.ODS", "a.xlsx.gz", "a.feather", "a.csv.zip", "a.parquet.gz"])
def test_a_name_that_would_lie_is_refused(model, corpus, name):
    for options in ({"out": name}, {"out": "a.txt", "rejected": name}):
        with pytest.raises(OptionError, match=r"cannot write|compresses"):
            statnlp.score_files(model, corpus, keep=0.5, **options)
    assert not Path(name).exists() and not Path("a.txt").exists()


@pytest.mark.parametrize("name", ["m.slm", "m.arpa", "m.arpa.gz", "m.slm.gz"])
def test_no_model_is_overwritten(model, corpus, name):
    saved = statnlp.train(corpus, out=name)
    os.link(name, "link")
    before, loaded = Path(name).read_bytes(), statnlp.load(name)
    for first, options in [
        (loaded, {"out": name}),
        (saved, {"out": name}),
        (loaded, {"out": "link", "unk_penalty": 1}),
        (model, {"minus": loaded, "out": "a", "rejected": name, "keep": 0.5}),
    ]:
        with pytest.raises(OptionError, match="also an input"):
            statnlp.score_files(first, corpus, **options)
    assert Path(name).read_bytes() == before


def test_the_penalty_is_paid_for_each_unknown_word(cli, model):
    def logprobs(penalty, *options):
        rows = cli("score", "model.slm", "-", "--json", "--unk-penalty", penalty, *options, stdin="w0 x y")
        return sum(json.loads(row)["logprob"] for row in rows.stdout.splitlines())

    expected = model.evaluate(["w0 x y"]).logprob
    assert [logprobs(0), logprobs(3), logprobs(3, "--tokens")] == pytest.approx(
        [expected, expected - 6, expected - 6], abs=1e-5
    )


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.tsv", ["id\ttext", '1\tw0 "w1" w2', '2\t5" nail']),
        ("a.csv", ['"id","text"', '"007","w0"', '2,"a ""b""\nc"', "=1+1,w1"]),
        ("a.tsv", ["text", 'w0 "w1" w2']),
        ("a.csv", ["w0 w1", '"w2, w3"']),
    ],
)
def test_rows_keep_their_bytes(model, name, lines):
    rest, separator = scored(model, name, "\r\n".join(lines), "out" + name), ",\t"[name == "a.tsv"]
    for line in lines:
        assert rest.startswith(line + separator)
        figures, rest = rest[len(line) :].split("\n", 1)
        assert figures.count(separator) == 3
    assert not rest


def test_one_column_gains_quotes_where_it_needs_them(model):
    rows = csv.reader(io.StringIO(scored(model, "a.csv", "text\nw0, w1\nw2\n", "b.csv")))
    assert [(row[0], len(row)) for row in rows] == [("text", 4), ("w0, w1", 4), ("w2", 4)]


@pytest.mark.parametrize("width", [3, 300])
def test_tables_of_any_width_change_their_format(model, width):
    generator, names = random.Random(width), ["text", *(f'c"{at}' for at in range(width))]
    rows = [["w0", *("".join(generator.choices('a,"\t\nÿ ', k=3)) for _ in range(width))] for _ in range(9)]
    csv.writer(content := io.StringIO()).writerows([names, *rows])
    table = scored(model, "a.csv", content.getvalue(), "b.tsv")
    assert [row[:-3] for row in csv.reader(io.StringIO(table), delimiter="\t")] == [names, *rows]
    records = scored(model, "a.csv", content.getvalue(), "b.jsonl")
    assert [list(json.loads(line).values())[:-3] for line in records.splitlines()] == rows
    back = scored(model, "c.jsonl", records, "d.csv", prefix="x")
    assert [row[:-6] for row in csv.reader(io.StringIO(back))] == [names, *rows]


@pytest.mark.parametrize("options", [{}, {"words": True}])
def test_headings_stay_text(model, options):
    table = scored(model, "a.jsonl", '{"text": "w0", "=1+1": 2, "@a": 3}', "a.csv", prefix="=", **options)
    headings = table.splitlines()[0].split(",")
    assert "'=1+1" in headings and not any(name.startswith(("=", "@")) for name in headings)


@pytest.mark.parametrize("options", [{}, {"words": True}, {"json": True, "words": True}])
def test_records_that_python_cannot_hold_are_skipped(model, options):
    values = ["1", "1" * 5000, "[" * 5000 + "]" * 5000, "1e999", '"\\ud800"', "[" * 150 + "]" * 150]
    content = "".join(f'{{"text": "w0 w1", "x": {value}}}\n' for value in values)
    with pytest.warns(StatNLPWarning, match="skipped 2"):
        assert scored(model, "a.jsonl", content, "a.csv", skip_malformed=True, **options).count("\n") >= 4


def test_parquet_is_readable_and_shows_spark_its_scores(model):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    stored = {b"org.apache.spark.sql.parquet.row.metadata": b"{}", b"mine": b"kept"}
    pq.write_table(pa.table({"text": ["w0"]}, metadata=stored), "a.parquet.gz")
    shutil.copy("a.parquet.gz", "b.gz")
    statnlp.score_files(model, statnlp.Corpus("a.parquet.gz", "b.gz"), out="out/")
    for name in ("out/a.parquet", "out/b.parquet"):
        assert set(pq.read_metadata(name).metadata) == {b"mine", b"ARROW:schema"}
        assert (
            pq.read_schema(name).metadata == {b"mine": b"kept"} and "perplexity" in pq.read_schema(name).names
        )


def test_rejected_lines_cannot_steer_a_terminal(model):
    Path("in.txt").write_text("\x1b[2J\n")
    screen, terminal = pty.openpty()
    arguments = ["in.txt", "--max-perplexity", "1", "--out", "a.txt", "--rejected", "-"]
    subprocess.run([*COMMAND, *arguments], stdout=terminal, check=True)
    shown = os.read(screen, 4096)
    os.close(screen), os.close(terminal)
    assert b"\\x1b[2J" in shown and b"\x1b" not in shown


@pytest.mark.parametrize(
    ("header", "line", "options"),
    [
        ("", "w0", ["--threads", "2"]),
        ("", '{"text": "w0"}', ["--words"]),
        ("text,id\n", "w0,1", ["--format", "csv", "--json"]),
    ],
)
def test_a_pipe_gets_each_answer_while_it_is_open(model, header, line, options):
    command = [*COMMAND, "-", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        run.stdin.write(header.encode())
        for _ in range(3):
            run.stdin.write(f"{line}\n".encode())
            assert select.select([run.stdout], [], [], 60)[0] and run.stdout.readline().endswith(b"\n")
        run.stdin.close()
        assert not run.stdout.read() and run.wait() == 0
