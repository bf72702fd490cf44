"""Input that is easily misread is read rightly, or refused with its cause."""

import bz2
import io
import pickle
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import statnlp
from statnlp import Corpus
from statnlp._text.corpus import as_source
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Projection, ReadOptions, Splitting
from statnlp._text.reader import file_format
from statnlp.cluster import read_documents
from statnlp.errors import InputError, OptionError

LINES = ["the bus left", "a man waited at the stop", "the man left"]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="module")
def model():
    return statnlp.train(LINES, smoothing="witten-bell")


def counted(text, **options):
    return pickle.dumps(statnlp.count(text, order=3, **options))


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", 'sentence\n"a b, c"\nd\n', ["a b, c", "d"]),
        ("a.csv", "a b\nc, d\ne\n", ["a b", "c, d", "e"]),
        ("a.tsv", "a, b\nc, d\n", ["a, b", "c, d"]),
        ("a.csv", "word\nthe\ntext\nends\n", ["the", "text", "ends"]),
        ("a.csv", "a b\nc d\ntext\n", ["a b", "c d", "text"]),
        ("a.csv", "Survey results\n\ntext\na b\n", ["a b"]),
        ("a.csv", "Author,Jane\nDate,2024-01-01\n\ntext,label\na b,x\n", ["a b"]),
        ("a.csv", "Report,March\nid,text,label\n1,a b,x\n", ["a b"]),
        ("a.csv", "今天天气很好。\n我们去公园。\n", ["今天天气很好。", "我们去公园。"]),
        ("a.csv", "Thanks!\na b\n", ["Thanks!", "a b"]),
        ("a.csv", "评论\na b\n", ["a b"]),
        ("a.csv", "review,\nthe wind,\n", ["the wind"]),
        ("a.csv", "the bus,,\nthe wind,,\n", ["the bus", "the wind"]),
        ("a.csv", "text\na\rb\rc\r", ["a b c"]),
        ("a.txt", "a\r" * 40 + "a\n", ["a"] * 41),
        ("a.csv", "Survey\nMarch\n\ntext\na b\n", ["a b"]),
        ("a.csv", "# Exported today\n# by hand\ntext\na b\n", ["a b"]),
        ("a.csv", "Survey, March\nid,text\n1,a\n", ["a"]),
        ("a.csv", "Survey;;\nExported:;today;\n;;\nid;Text;n\n1;a;2\n", ["a"]),
        ("a.csv", "sep=;\nid;text\n1;a\n", ["a"]),
        ("a.csv", "type,text\ntext,a\n", ["a"]),
        ("a.csv", 'text\na\n""\n\nb\n', ["a", "", "b"]),
        ("a.csv", 'id,text\n1,a\n,\n"",""\n', ["a", ""]),
        ("a.tsv", 'text\na\n""\nb\n', ["a", "", "b"]),
        ("a.csv", 'id,text\n1,a\rb\n"2",c\rd\n', ["a b", "c d"]),
        ("a.csv", 'id,text\r1,"a\nb"\r2,c\r', ["a\nb", "c"]),
        ("a.jsonl", '{"text":\r"a"}\n{"text": null}\n', ["a", ""]),
        ("part-0", '\ufeff\n{"id": 1, "text": "a"}\n', ["a"]),
        ("part-0", '[\n {\n "text": "a"}]', ["a"]),
        ("a.txt", "{curly} words\nText, and more\n", ["{curly} words", "Text, and more"]),
        ("a.txt", "Text, and more\n", ["Text, and more"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no spaces")
def test_models_and_documents_read_the_same(write, name, content, texts):
    assert read_documents(write(name, content)).texts == texts
    assert counted(write(name, content)) == counted(texts)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "id,review\n1,a b\n", "no column 'text'.*'review'"),
        ("a.csv", "Survey results\nid;review\n1;a b\n2;c\n", "no column 'text'.*'review'"),
        ("a.csv", "id,type,body\n1,text,a b\n", "no column 'text'.*'body'"),
        ("a.csv", "id,type,body,,,\n1,text,a b,,,\n2,text,c,,,\n", "no column 'text'.*'body'"),
        ("a.tsv", "type\tbody\ntext\ta b\t\nphoto\tc\t\n", "no column 'text'.*'body'"),
        ("a.csv", "type,body\ntext,a,b\nphoto,c\n", "no column 'text'.*'body'"),
        ("a.csv", "type,body\n\ntext,a\n\nphoto,c\n", "no column 'text'.*'body'"),
        ("a.csv", "id,type\n\n1,text\n2,photo\n", "no column 'text'.*'type'"),
        ("a.csv", "id,\n1,a b\n", "no column 'text'"),
        ("a.txt", "the 2\nthe bus 1\nbus 1\nbus left 1\n", "counts"),
        ("a.csv", ",type\n0,text\n", "no column 'text'"),
        ("a.csv", 'id,body\n1,"a\ntext\nb"\n', "no column 'text'.*'body'"),
        ("a.tsv", "id\tbody\n1\ta,text,b\n", "no column 'text'.*'body'"),
        ("a.tsv", "1\tphoto\ta b\n2\ttext\tc d\n", "no column 'text'"),
        ("a.txt", "# a note\n\n\\data\\\nngram 1=1\n\n\\1-grams:\n-1\ta\n\\end\\\n", "ARPA"),
        ("a.txt", "the\t2\nthe bus\t1\n", "counts"),
        ("a.txt", "     12 the\n      3 a bus\n      2 at\n      1 pier\n", "counts"),
        ("a.txt", '{"body": "a"}\n', "JSON.*`field`"),
        ("a.txt", "id,text\n1,a\n", "table"),
        ("a.txt", "__label__a b\n", "fastText"),
    ],
)
def test_other_things_are_not_prose_unless_one_says_so(write, model, name, content, cause):
    path = write(name, content)
    with ThreadPoolExecutor(1) as pool:
        for read in (counted, read_documents, model.evaluate, lambda path: counted(path, executor=pool)):
            with pytest.raises(InputError, match=f"{cause}.*format=.lines"):
                read(path)
    assert counted(Corpus(path, format="lines")) == counted(content.splitlines())


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("size", [1, 13, 300])
def test_a_lone_cr_is_a_space_wherever_the_file_is_cut(write, tune, ending, size):
    generator = random.Random(size)
    lines = [
        "".join(generator.choices(["a", "bc", " ", "\r"], k=generator.randrange(12))) for _ in range(200)
    ]
    path = write("a.txt", ending.join([*lines, ""]))
    expected = [line.split() for line in lines]

    def in_turn(function, jobs):
        return (function(*job) for job in jobs)

    for splitting in (Splitting(size), Splitting(size, run_ahead=in_turn)):
        text = b"".join(block.data for block in as_source(path).blocks(splitting))
        assert [line.decode().split() for line in text.splitlines()] == expected
    tune(worker_block_bytes=max(size, 100))
    with ThreadPoolExecutor(1) as pool:
        assert counted(path, executor=pool) == counted(expected)


def test_rows_keep_their_source(write):
    rows = ['1,"a"', '2,say "b"', '3,"c\r\nd"', "4,e\rf"]
    path = write("a.csv", "\r\n".join(['"id",text,n', *(row + ",5" for row in rows), "6,g", "7,h,8,,"]))
    (found,) = as_source(path).splits(Splitting(), Projection((), True), Diagnostics())
    assert (found.header_line, found.separator) == ('"id",text,n', ",")
    assert found.lines == [*(row + ",5" for row in rows), "6,g,", "7,h,8"]
    assert found.cells()["text"][3] == "e\rf"


@pytest.mark.filterwarnings("error::statnlp.StatNLPWarning")
@pytest.mark.parametrize("tokenizer", ["whitespace", "words", "chars"])
def test_markers_within_a_line_end_a_sentence(write, tokenizer):
    joined = f"<s> {LINES[0]} </s>  <s> {LINES[1]} </s>"
    path = write("a.txt", f"{joined}\n\n{LINES[2]} </s>\t<s> {LINES[0]}")
    assert counted(path, tokenizer=tokenizer) == counted([*LINES, LINES[0]], tokenizer=tokenizer)
    model = statnlp.train(LINES, smoothing="witten-bell", tokenizer=tokenizer)
    first, second, third = model.score_batch(LINES)
    expected = pytest.approx([first + second, model.score(""), third + first])
    assert model.score_batch(path).tolist() == expected
    assert model.score_batch(path.read_text().split("\n")).tolist() == expected
    assert model.score(joined) == pytest.approx(first + second)


def test_token_lists_are_spelled_as_text_is():
    options = {"lowercase": True, "fold": True, "unk": "UNK"}
    tokens = [["The", "BUS", "didn\u2019t", "UNK"]]
    assert counted(tokens, **options) == counted(["the bus didn't <unk>"], **options)
    model = statnlp.train(["the bus didn't"], smoothing="witten-bell", **options)
    assert model.evaluate(tokens).oovs == 1


def test_file_names_are_no_texts(write, model, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write("a.txt", "the bus left\n"), write("bus", "")
    for read in (model.evaluate, model.score_batch, statnlp.count, statnlp.cluster.Vectorizer().fit):
        with pytest.raises(OptionError, match="names a file"):
            read(["a.txt"])
    assert model.evaluate([Path("a.txt")]).tokens == 4
    assert len(model.score_batch(["bus"])) == 1 and len(model.score_batch(["a.txt", "the bus"])) == 2
    assert model.score(["a.txt"]) == model.score("a.txt")


def test_a_cache_takes_an_open_file_as_one_document(write):
    model = statnlp.train(
        LINES * 3, cache=True, smoothing="witten-bell", heldout=write("dev.txt", "a man\n" * 9)
    )
    path = write("a.txt", "\n".join(LINES * 3))
    with path.open() as file:
        assert model.evaluate(file) == model.evaluate(path) != model.evaluate(LINES * 3)
    joined = write("b.txt", "\n".join([" </s> <s> ".join(LINES)] * 3))
    assert model.evaluate(joined).logprob == pytest.approx(model.evaluate(path).logprob)


@pytest.mark.parametrize("value", ["1" * 5000, "[" * 5000 + "]" * 5000], ids=["number", "nesting"])
@pytest.mark.parametrize("layout", ["%s\n%s\n", "[%s, %s]"])
def test_records_too_much_for_python_can_be_skipped(write, value, layout):
    path = write("a.json", layout % (f'{{"text": "a", "x": {value}}}', '{"text": "b"}'))
    with pytest.raises(InputError, match="skip_malformed"):
        read_documents(path, keep_columns=True)
    with pytest.warns(statnlp.StatNLPWarning, match="skipped 1"):
        assert read_documents(path, keep_columns=True, skip_malformed=True).rows == [{"text": "b"}]


@pytest.mark.parametrize(
    "content", ['[{"text": "a"}] x', '[{"text": "a"}][{"text": "b"}]', '[{"text": "a"},']
)
def test_an_array_must_be_the_whole_file(write, content):
    with pytest.raises(InputError, match="not one JSON array"):
        read_documents(write("a.json", content), skip_malformed=True)


@pytest.mark.parametrize("names", [["sentence"], ["id", "Text"]])
def test_parquet_finds_its_text_as_csv_does(tmp_path, model, names):
    pq, pa = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    pq.write_table(pa.table(dict.fromkeys(names, LINES)), path := tmp_path / "a.parquet")
    assert counted(path) == counted(LINES)
    statnlp.score_files(model, path, out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["logprob"].to_pylist() == model.score_batch(LINES).tolist()


def test_parquet_data_sets(tmp_path):
    pq, pa = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    for folder in ("", "_temporary/0", "_delta_log", "lang=en"):
        (tmp_path / folder).mkdir(exist_ok=True, parents=True)
        table = pa.table({"text": [*LINES, None]})
        pq.write_table(table, tmp_path / folder / "a.parquet", write_page_checksum=True, **options)
    assert read_documents(tmp_path).texts == [*LINES, ""] * 2
    assert counted(tmp_path) == counted(LINES * 2)
    path = tmp_path / "a.parquet"
    path.write_bytes(path.read_bytes().replace(b"bus", b"bug"))
    with pytest.raises(InputError, match="damaged"):
        counted(path)


@pytest.mark.parametrize(
    "members",
    [
        {"[Content_Types].xml": "<Types/>", "xl/workbook.xml": "<workbook/>"},
        {"mimetype": "application/vnd.oasis.opendocument.spreadsheet"},
        None,
    ],
)
def test_a_workbook_is_called_one(write, members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in (members or {}).items():
            archive.writestr(name, content)
    path = write("a.csv", packed.getvalue() if members else bytes.fromhex("d0cf11e0a1b11ae1") + bytes(500))
    for read in (counted, read_documents):
        with pytest.raises(InputError, match=r"workbook.*CSV"):
            read(path)


def test_padding_after_bzip2_is_no_damage(write):
    packed = bz2.compress("\n".join(LINES).encode())
    assert counted(write("a.bz2", packed + bytes(509))) == counted(LINES)
    with pytest.raises(InputError, match="damaged"):
        counted(write("a.bz2", packed + bytes(3) + packed[:-5]))


def test_a_very_wide_table(write):
    names = [f"c{at}" for at in range(50_000)]
    path = write("a.csv", ",".join([*names, "text"]) + "\n" + (",".join(["1"] * len(names)) + ",a b\n") * 3)
    found = read_documents(path, keep_columns=True)
    assert found.texts == ["a b"] * 3 and list(found.rows[2]) == [*names, "text"]


def test_a_lone_text_below_a_phrase_is_ambiguous(write):
    path = write("a.csv", "please send a\ntext\nto me\n")
    with pytest.raises(InputError, match=r"line 2.*field.*header=False"):
        read_documents(path)
    assert read_documents(path, field="text").texts == ["to me"]
    assert read_documents(path, header=False).texts == ["please send a", "text", "to me"]


@pytest.mark.parametrize("format", ["lines", "tsv", "csv", "fasttext"])
def test_every_format_has_the_same_rule_for_a_lone_cr(write, format):
    options = {"format": format, "header": format not in ("csv", "tsv")}
    for content in ("a\rb\na\rc\n", "a b\ra c\r"):
        assert read_documents(write("a", content), **options).texts == ["a b", "a c"]
    with pytest.raises(InputError, match="line ends"):
        read_documents(write("a", "a\r" * 40 + "b\nc\n"), **options)


def test_an_open_file_is_refused_with_advice_that_can_be_followed(model):
    text = "Route 66\nApollo 11\nArea 51\nCatch 22\n"
    with pytest.raises(InputError, match=r"list\(file\)"):
        model.score_batch(io.StringIO(text))
    assert len(model.score_batch(list(io.StringIO(text)))) == 4


def test_json_is_known_before_it_is_read(write):
    record = b'{"text": "a"}\n'
    for content, format in ((record, "jsonl"), (bz2.compress(record), "jsonl"), ("a b\n", "lines")):
        assert file_format(write("part-0", content), ReadOptions()) == format


def test_strays_do_not_turn_a_shard_into_a_document(write, tmp_path):
    write("a.jsonl", '{"text": "a"}\n'), write("a.jsonl.statnlp", "{}")
    assert read_documents(tmp_path).texts == ["a"]
    write("download.log", "done\n" * 99), write("status", "ok")
    with pytest.raises(InputError, match=r"download\.log lies beside"):
        read_documents(tmp_path)


@pytest.mark.parametrize("kind", [set, iter])
def test_file_names_in_any_iterable_are_no_texts(write, kind):
    names = [str(write(name, "a b\n")) for name in ("a.txt", "b.txt")]
    for read in (statnlp.count, statnlp.cluster.Vectorizer().fit):
        with pytest.raises(OptionError, match="names a file"):
            read(kind(names))
    assert counted(iter([*names, "a b"])) == counted([*names, "a b"])


@pytest.mark.parametrize("kind", [list, iter])
def test_missing_values_are_blank(model, kind):
    texts, blank = ["the bus", None, "a man", float("nan")], ["the bus", "", "a man", ""]
    assert model.score_batch(kind(texts)).tolist() == model.score_batch(blank).tolist()
    vectorizer = statnlp.cluster.Vectorizer().fit(LINES)
    assert (vectorizer.transform(kind(texts)) != vectorizer.transform(blank)).nnz == 0


def test_a_lexicon_is_split_as_the_text_is(write):
    path = write("a.dic", "DIDN'T D IH D N T\nBOAT B OW T\n")
    counts = statnlp.count(["The boat didn\u2019t"], lexicon=path, tokenizer="words", lowercase=True)
    assert counts.vocabulary[3:] == ["'", "boat", "didn", "t"]


def test_a_misspelt_text_option_is_a_type_error():
    with pytest.raises(TypeError, match="lower_case"):
        statnlp.count(LINES, lower_case=True)
