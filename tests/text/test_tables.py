"""The one reader: tables, records and folders as the text of any command."""

import csv
import gzip
import io
import json
import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import statnlp
from statnlp import Corpus
from statnlp._core.text import read_records
from statnlp._text.corpus import as_source
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Projection, Splitting
from statnlp._text.tables.rows import as_rows
from statnlp.cluster import read_documents
from statnlp.errors import InputError, OptionError, StatNLPWarning

INPUTS = Path(__file__).parents[1] / "inputs"
LINES = (INPUTS / "text.txt").read_text().splitlines()


def counted(text, **options):
    """The bytes of the counts, which differ if the text does."""
    return pickle.dumps(statnlp.count(text, order=3, **options))


def streamed(corpus, size):
    """Every whole row and its line, read in splits of `size` bytes."""
    source = as_source(corpus)
    runs = [
        as_rows(split, source.reading)
        for split in source.splits(Splitting(size), Projection((), True), Diagnostics())
    ]
    return [row for rows in runs for row in zip(rows.numbers.tolist(), rows.records(), strict=True)]


def written(path, content):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("table_as_text.csv", {}),
        ("nested.jsonl", {"field": "doc.text"}),
        ("fasttext.txt", {"format": "fasttext"}),
    ],
)
def test_the_text_column_alone_is_counted(name, options):
    corpus = Corpus(INPUTS / name, **options)
    texts = read_documents(INPUTS / name, **options).texts
    assert texts == (
        LINES
        if name != "fasttext.txt"
        else read_documents(INPUTS / "no_header.tsv", header=False, field=2).texts
    )
    assert counted(corpus) == counted(texts)


@pytest.mark.parametrize(
    "arguments",
    [
        ["no_header.tsv", "--no-header", "--label-field", "1", "--field", "2"],
        ["fasttext.txt", "--format", "fasttext"],
    ],
)
def test_labelled_lines_train_a_classifier(cli, arguments):
    shown = cli("classify", "train", INPUTS / arguments[0], *arguments[1:], "--out", "m.sdm").stdout
    assert [line.split()[:2] for line in shown.splitlines()[1:3]] == [["boat", "2"], ["road", "2"]]


def test_the_options_of_a_command_that_writes_a_model(cli):
    table = "".join(f"{at};{line}\n" for at, line in enumerate(LINES)) + "4\n"
    options = ["--text-format", "csv", "--no-header", "--field", "2", "--skip-malformed", "--json"]
    result = cli("count", "-", *options, stdin=table)
    assert json.loads(result.stdout)["tokens"] == 25 and "skipped 1 malformed record" in result.stderr


def test_a_null_record_is_blank():
    assert counted(INPUTS / "null_record.jsonl") == counted(LINES)
    assert read_documents(INPUTS / "null_record.jsonl").texts[2] == ""


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("size", [1, 50, 1 << 20])
def test_rows_do_not_depend_on_where_the_file_is_cut(tmp_path, separator, size):
    generator, stream = random.Random(size), io.StringIO()
    rows = [
        [str(at), *("".join(generator.choices('aé ",;\t\r\n', k=generator.randrange(6))) for _ in "ab")]
        for at in range(400)
    ]
    csv.writer(stream, delimiter=separator).writerows([["id", "text", "note"], *rows])
    found = streamed(written(tmp_path / "a.csv", stream.getvalue()), size)
    assert [list(record.values()) for _, record in found] == rows
    lines = stream.getvalue().encode().split(b"\n")
    assert all(lines[number - 1].startswith(record["id"].encode()) for number, record in found)


def test_spaces_after_separators(tmp_path):
    for content in ('id, text\n1, "a, b"\n', 'id,text\n1, "a, b"\n'):
        assert read_documents(written(tmp_path / "a.csv", content)).texts == ["a, b"]


def test_other_rows_tell_what_the_quotes_of_a_tsv_mean(tmp_path):
    start = 'id\ttext\n1\t"a\n2\tb"\n'
    assert read_documents(written(tmp_path / "a.tsv", start + '3\t"c" d\n')).texts == ['"a', 'b"', '"c" d']
    assert read_documents(written(tmp_path / "a.tsv", start + '3\t"c\nd"\n')).texts == ["a\n2\tb", "c\nd"]


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_is_streamed(tmp_path, size, indent):
    records = [{"n": 10**at, "text": 'é😀 "],\n' * at, "more": [None, {"a": True}]} for at in range(30)]
    path = written(tmp_path / "a.json", "\ufeff" + json.dumps(records, indent=indent, ensure_ascii=False))
    assert streamed(path, size) == list(enumerate(records, 1))
    with pytest.raises(InputError, match="not one JSON array"):
        streamed(written(path, path.read_bytes()[:-1]), size)


def test_nested_fields_are_those_that_python_finds():
    def value(depth):
        if depth == 3 or generator.random() < 0.3:
            return generator.choice(['"x"', '"y"', "null", "1", "[]", "{}"])
        keys = generator.choices(["a", "b", "a.b", "c"], [4, 4, 1, 1], k=generator.randint(1, 3))
        return "{" + ", ".join(f'"{key}": {value(depth + 1)}' for key in keys) + "}"

    def expected(record):
        inner = record.get("a", 0)
        nested = inner.get("b", 0) if isinstance(inner, dict) else inner and 0
        text = record.get("a.b", nested)
        return "" if text is None else text

    generator = random.Random(0)
    lines = [line for _ in range(5000) if (line := value(0)).startswith("{")]
    texts = {at: text for at, line in enumerate(lines) if isinstance(text := expected(json.loads(line)), str)}
    found = read_records("\n".join(lines).encode(), b"a.b", [], False)
    assert len(texts) > 100 and found.places["line"].tolist() == list(texts)
    assert found.documents.decode().splitlines() == list(texts.values())


def test_nested_labels_and_whole_rows(tmp_path):
    records = [{"doc": {"text": "a", "by": {"name": "x"}}, "n": 1}, {"doc": {"text": None}}]
    path = written(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records)))
    found = read_documents(path, field="doc.text", label_field="doc.by.name", keep_columns=True)
    assert (found.texts, found.labels, found.rows) == (["a", ""], ["x", None], records)


@pytest.mark.parametrize(
    "bad",
    [b"9,a,b", b"9", b'9,"never closed', b"9,caf\xe9", b"9,a\0", b"9," + b"x" * (2**20 + 1)],
    ids=range(6),
)
def test_a_malformed_row_costs_only_itself(tmp_path, bad):
    rows = [b"%d,%b" % (at, line.encode()) for at, line in enumerate(LINES)]
    path = written(tmp_path / "a.csv", b"\n".join([b"id,text", *rows[:2], bad, *rows[2:]]))
    with pytest.raises(InputError, match=r"a\.csv, line 4"):
        counted(path)
    with ThreadPoolExecutor(1) as pool:
        for executor in (None, pool):
            with pytest.warns(StatNLPWarning, match=r"skipped 1 .*a\.csv, line 4"):
                assert counted(Corpus(path, skip_malformed=True), executor=executor) == counted(LINES)


def test_a_table_without_the_column_is_refused_unless_it_has_only_one(tmp_path):
    path = written(tmp_path / "a.csv", "\n".join(LINES * 2000))
    assert counted(path) == counted(LINES * 2000)
    with pytest.raises(InputError, match="no column 'body'"):
        counted(Corpus(path, field="body"))
    with warnings.catch_warnings(action="error"):
        assert counted(Corpus(path, format="lines")) == counted(LINES * 2000)
        assert (
            "text" in statnlp.count(LINES, vocab=written(tmp_path / "words.csv", "text\nferry\n")).vocabulary
        )


def test_columns_by_number(tmp_path):
    path = written(tmp_path / "a.csv", "x;a, b\ny;c\nz;d, e\n")
    assert read_documents(path, header=False, field=2, label_field=1).texts == ["a, b", "c", "d, e"]
    for field in (None, 3, "body"):
        with pytest.raises(OptionError, match="number, from 1 to 2"):
            counted(Corpus(path, header=False, field=field))
    with pytest.raises(InputError, match="header=False"):
        counted(Corpus(path, field=2))


def test_several_fasttext_labels_are_no_class(tmp_path):
    path = written(tmp_path / "a.txt", "__label__a __label__b one\ntwo\n")
    assert read_documents(path, format="fasttext").texts == ["one", "two"]
    with pytest.raises(InputError, match=r"line 1.*2 labels"):
        read_documents(path, format="fasttext", label_field="label")


def test_a_folder_of_shards(tmp_path):
    folder = tmp_path / "shards"
    written(folder / "a.csv", f"text\n{LINES[0]}\n")
    written(folder / "b.jsonl.gz", gzip.compress(json.dumps({"text": LINES[1]}).encode()))
    written(folder / "more/c.json", json.dumps([{"text": line} for line in LINES[2:]]))
    for name in ("README.md", "_SUCCESS", "MD5SUMS", "a.csv.sha256", "_temporary/0/a.csv", ".a.csv.crc"):
        written(folder / name, "not text")
    with warnings.catch_warnings(action="error"), ThreadPoolExecutor(1) as pool:
        assert counted(folder) == counted(folder, executor=pool) == counted(LINES)
        documents = read_documents(folder)
    assert (documents.texts, documents.names[1:3]) == (LINES, ["b.jsonl.gz:1", "more/c.json:1"])
    written(folder / "notes.txt", "more words")
    for read in (counted, read_documents):
        with pytest.raises(InputError, match=r"notes\.txt lies beside"):
            read(folder)


def test_a_table_among_documents_is_a_document(tmp_path):
    for name in ("a/1.txt", "a/2", "b/3.json"):
        written(tmp_path / name, "red fox")
    assert read_documents(tmp_path, label_field="label").labels == ["a", "a", "b"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_a_bom_is_dropped_at_the_start_of_any_line(tmp_path, name):
    text = "\ufeffa b\n\ufeffb a\r\n\ufeffa"
    if name == "a.parquet":
        pq, pa = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
        pq.write_table(pa.table({"text": [text, text]}), tmp_path / name)
    else:
        rows = f'text\n"{text}"\n"{text}"' if name == "a.csv" else (json.dumps({"text": text}) + "\n") * 2
        written(tmp_path / name, rows)
    plain = written(tmp_path / "a.txt", f"{text}\n{text}")
    assert counted(tmp_path / name) == counted(plain) == counted(["a b", "b a", "a"] * 2)
    assert read_documents(tmp_path / name).texts == ["a b\nb a\r\na"] * 2


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_workers_tell_json_lines_by_their_start(tmp_path, pack):
    path = written(tmp_path / "a.txt", pack(b'{"text": "a b"}\n'))
    model, out = statnlp.load(INPUTS / "model.arpa"), io.BytesIO()
    with ThreadPoolExecutor(1) as pool:
        assert counted(path, executor=pool) == counted(["a b"])
        statnlp.score_files(model, path, out=out, executor=pool)
    assert json.loads(out.getvalue())["tokens"] == 3


def test_a_table_whose_name_does_not_say_so(tmp_path):
    with pytest.raises(InputError, match=r"format=.csv"):
        counted(Corpus(written(tmp_path / "export", "id,body\n1,a\n"), field="body"))
