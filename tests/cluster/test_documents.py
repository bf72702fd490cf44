import csv
import gzip
import io
import json
import random

import pytest

from statnlp.cluster import read_documents
from statnlp.errors import InputError, MissingFileError

TEXTS = ['red; "fox", 1', "two\nlines", "", "café\tau lait"]
LABELS = ["a", "b", "a", None]


def table(delimiter=",", header=("text", "label"), texts=TEXTS, labels=LABELS, **options):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, **options).writerows([header, *zip(texts, labels, strict=True)])
    return stream.getvalue()


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_documents(tmp_path / name, **options)


RECORDS = "\n\n".join(
    json.dumps({"text": text, "label": label}) for text, label in zip(TEXTS, LABELS, strict=True)
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", table(lineterminator="\n")),
        ("SHEET.CSV", "\ufeff" + table(";", ("Text ", " LABEL")) + ";\r\n\r\n"),
        ("quoted.csv", table(quoting=csv.QUOTE_ALL, lineterminator="\r")),
        ("titled.csv", "Export of March;\n\n" + table(";")),
        ("hinted.csv", "sep=;\r\n" + table(";")),
        ("tabs.csv", table("\t")),
        ("sheet.tsv", table("\t")),
        ("packed.csv.gz", gzip.compress(table().encode(), mtime=0)),
        ("array.json", json.dumps([json.loads(line) for line in RECORDS.split("\n\n")], indent=1)),
        ("nulls.jsonl", RECORDS.replace('""', "null")),
        ("records.jsonl", "\ufeff" + RECORDS.replace("\n", "\r\n")),
    ],
)
def test_every_spelling_of_a_table_reads_the_same(tmp_path, name, content):
    documents = read(tmp_path, name, content, label_field="label")
    assert (documents.texts, documents.labels) == (TEXTS, LABELS)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_whatever_a_csv_writer_writes_is_read(tmp_path, delimiter):
    generator = random.Random(0)
    for _ in range(300):
        texts = ["".join(generator.choices('a",;\t\n', k=generator.randrange(5))) for _ in range(2)]
        content = table(delimiter, texts=texts, labels=["x", "y"])
        assert read(tmp_path, "a.csv", content).texts == texts, content


def test_quotes_in_a_plain_tsv_are_text(tmp_path):
    texts = ['"Hello," she said', 'a 12" record', '"never closed', "the end"]
    content = "id\ttext\n" + "".join(f"{at}\t{text}\n" for at, text in enumerate(texts))
    documents = read(tmp_path, "a.tsv", content, id_field="id")
    assert (documents.texts, documents.names) == (texts, ["0", "1", "2", "3"])


def test_a_table_of_one_column(tmp_path):
    assert read(tmp_path, "a.csv", 'text\nred; fox\n"blue, sea"\n').texts == ["red; fox", "blue, sea"]
    assert read(tmp_path, "a.csv", "Text\r\nred, fox\r\nblue sea\r\n").texts == ["red, fox", "blue sea"]


def test_a_cell_may_be_long(tmp_path):
    assert read(tmp_path, "a.csv", "text\n" + "ab " * 100_000).texts == ["ab " * 100_000]


def test_every_line_is_a_document(tmp_path):
    documents = read(tmp_path, "a.txt", "one\r\n\nthree\u2028still\nfour".encode("utf-16"), encoding="utf-16")
    assert (documents.texts, documents.names) == (["one", "", "three\u2028still", "four"], list("1234"))


def test_json_labels_become_text(tmp_path):
    content = "".join(f'{{"body": "a", "y": {value}}}\n' for value in ["1", "1.0", "true", "NaN", '" "'])
    documents = read(tmp_path, "a.data", content + '{"body": "a"}', field="body", label_field="y")
    assert documents.labels == ["1", "1", "true", None, None, None]


def test_a_folder(tmp_path):
    for name in ["b/deep/2.txt", "a/1.txt", "loose.txt", "a/.DS_Store", ".git/config"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"in\n{name}")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    documents = read_documents(tmp_path, label_field="folder")
    assert documents.names == ["loose.txt", "a/1.txt", "b/deep/2.txt"]
    assert (documents.labels, documents.texts[1]) == ([None, "a", "b"], "in\na/1.txt")
    (tmp_path / "a/lost.txt").symlink_to("absent")
    with pytest.raises(FileNotFoundError, match=r"lost\.txt"):
        read_documents(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id;body\n1;a", "line 1: the header has no column 'text' .it has 'id', 'body'.*field"),
        ("a.csv", "text\na", "line 1: the header has no column 'label'.*label_field"),
        ("a.csv", "Text,TEXT,label\n", "2 columns are named 'text'"),
        ("a.csv", 'text,label\n"a\nb",x\nc,d,x\n', "line 4: the row has 3 cells"),
        ("a.csv", "label,text\nx,a\ny\n", "line 3: the row ends before the column 'text'"),
        ("a.csv", 'text,label\na,x\n"b,x\nc,x\n', "line 3: the row's quotes do not pair up"),
        ("a.tsv", 'text\tlabel\n"a\tx\nb"\tx\n', "line 2: .* one cell or several rows"),
        ("a.csv", b"text,label\ncaf\xe9,x\n", "line 2: .*encoding"),
        ("a.csv", "text,label\n", "no documents"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b"\n', "line 3: this is not a JSON record"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}\n', "line 2: the record has no field 'text'"),
        ("a.jsonl", '{"text": "a", "label": ["x"]}\n', "line 1: the field 'label' is"),
        ("a.jsonl", '{"text": "a", "tag": "x"}\n', "no record has the field 'label'"),
        ("a.json", '[\n{"text": "a"},\n{"text": }]', "record 2: this is not a JSON record"),
        ("a.json", '[{"text": "a"}, {}]', "record 2: the record has no field"),
        ("a.txt", "red fox\n", "no labels"),
    ],
)
def test_faults_are_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, name, content, label_field="label")
    assert name in str(caught.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(MissingFileError, match="absent"):
        read_documents(tmp_path / "absent.csv")


def test_records_are_told_by_their_start(tmp_path):
    (tmp_path / "posts.txt").write_text('{"text": "red"}\n{"text": "blue"}\n')
    assert read_documents(tmp_path / "posts.txt").texts == ["red", "blue"]
    assert read_documents(tmp_path, field="text").texts == ["red", "blue"]


@pytest.mark.parametrize("header", ["id,text,label", '"Text";"Label"', "label\ttext"])
def test_a_table_is_not_read_as_plain_text(tmp_path, header):
    (tmp_path / "posts.txt").write_text(f"{header}\n")
    with pytest.raises(InputError, match="starts like a table"):
        read_documents(tmp_path / "posts.txt")
