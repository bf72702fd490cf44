"""`statnlp choose`."""

import csv
import gzip
import json
import random
import re
import unicodedata

import pytest
from click.testing import CliRunner

import statnlp
from statnlp._cli.choose import choose_command
from statnlp._scoring.word_map import read_map
from statnlp._text.corpus import as_source
from statnlp.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

TEXT = [
    "Bill paid the bill in Paris .",
    "We paid the bill at the café , in Łódź .",
    "Il est allé à Paris où il a été .",
    "Été ou hiver , il a un café .",
    "We don't go there , to their house .",
    "我们 喜欢 北京 。",
] * 3


@pytest.fixture
def choose(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, arguments, name="in.txt", **training):
        statnlp.train(TEXT, out="model.slm", smoothing="witten-bell", **training)
        (tmp_path / name).write_bytes(text.encode())
        result = CliRunner().invoke(choose_command, ["model.slm", name, *arguments.split()])
        return (
            result.stdout_bytes.decode() if result.exit_code == 0 else f"{result.exception} {result.output}"
        )

    return run


@pytest.mark.parametrize("training", [{}, {"tokenizer": "words"}, {"format": "kenlm"}, {"format": "compact"}])
@pytest.mark.parametrize(
    ("arguments", "text", "expected"),
    [
        ("--restore case", ' bill  paid\tthe BILL in "paris". ', ' Bill  paid\tthe BILL in "Paris". '),
        ("--restore case", "we paid The Bill in paris", "We paid The Bill in Paris"),
        ("--restore case", "WE PAID THE BILL\nwe paid THE BILL", "We paid the bill\nWe paid THE BILL"),
        ("--restore case", "<s> WE PAID THE BILL </s>", "<s> We paid the bill </s>"),
        ("--restore case,accents", "at the CAFE, in LOdz", "at the CAFÉ, in ŁÓdź"),
        ("--segment --restore case", "wePaidTHEbill\nWEPAIDTHEBILL", "We Paid THE bill\nWe paid the bill"),
        ("--restore accents", "il est ALLE a Paris ou il a ete!", "il est ALLÉ à Paris où il a été!"),
        ("--restore accents", "il à un Cafe\u0301", "il à un Cafe\u0301"),
        ("--restore case,accents", "<s> at the cafe, in lodz. </s>", "<s> at the café, in Łódź. </s>"),
        ("--restore case", "we don’t\xa0go\n\nxYz 🙂 <unk>", "We don’t\xa0go\n\nxYz 🙂 <unk>"),
        ("--segment", "Wepaidthebill  in1984.", "We paid the bill  in 1984 ."),
        ("--segment", "我们喜欢上海。\nqqqq", "我们 喜欢 上海 。\nqqqq"),
        ("--segment --restore case --restore accents", "wepaidatthecafe", "We paid at the café"),
    ],
)
def test_restoring_and_segmenting(choose, training, arguments, text, expected):
    assert choose(text, arguments, **training) == expected + "\n"


@pytest.mark.parametrize("training", [{}, {"tokenizer": "words"}, {"lowercase": True}])
def test_a_change_of_case_adds_no_mark_and_respells_no_letter(choose, training, monkeypatch):
    monkeypatch.setitem(globals(), "TEXT", ["İstanbul ılık bir şehir .", "İÇİN ΟΔΌΣ größe"])
    text, expected = "istanbul ilik SEHIR icin οδος GROẞE", "istanbul ılık ŞEHIR için οδός GRÖẞE"
    assert choose(text, "--restore accents", **training) == expected + "\n"
    if not training:
        assert choose("Istanbul", "--restore accents") == "İstanbul\n"


@pytest.mark.parametrize("number", ["3.50", "1,000", "1,000.50", "12:30"])
def test_a_number_is_not_cut_even_if_the_model_knows_its_parts(choose, number, monkeypatch):
    monkeypatch.setitem(globals(), "TEXT", ["We paid 3 . 50 , 1 , 000 . 50 , 12 : 30 ."] * 3)
    assert choose(f"Wepaid{number}\nWepaid3.", "--segment") == f"We paid {number}\nWe paid 3 .\n"


def test_a_model_in_lower_case_keeps_the_capitals_of_the_text(choose, tmp_path):
    assert choose("Ete ou HIVER", "--restore accents", lowercase=True) == "Été ou HIVER\n"
    assert choose("WePAIDtheBill", "--segment", lowercase=True) == "We PAID the Bill\n"
    (tmp_path / "map").write_text("there their there\n")
    assert choose("go THERE, to There house", "--map map", lowercase=True) == "go THERE, to Their house\n"


@pytest.mark.parametrize("training", [{}, {"tokenizer": "words"}, {"lowercase": True}])
def test_only_what_is_chosen_changes(choose, training):
    generator = random.Random(0)
    pieces = [
        *" \t\xa0\u2028\x0c\xad\u200e\u0301,’'\"=İß7🙂",
        "cafe",
        "ETE",
        "a",
        "the",
        "<s>",
        "</s>",
        "北京",
        "\n",
    ]
    text = "".join(generator.choices(pieces, k=3000)) + "\n"

    def bare(text):
        return re.sub("[\u0300-\u036f\xad\u200e]", "", unicodedata.normalize("NFD", text))

    assert bare(choose(text, "--restore accents", **training)) == bare(text)
    segmented = choose(text, "--segment", **training)
    assert segmented.replace(" ", "") == text.replace(" ", "")
    letters = iter(segmented)
    assert all(letter in letters for letter in text)


@pytest.mark.parametrize("tokenizer", ["whitespace", "words"])
@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("their their there\nthere their there\ndont don't\n", "We don't go there, to their house"),
        ("\ufefftheir\tthere\t-9\r\n\r\ntheir\ttheir\t-0.1\r\n", "We dont go their, to there house"),
        ("their there 1e-9 their 0.9\n", "We dont go their, to there house"),
        ("their their 0 there 0.5\nhouse 7 -1\n", "We dont go there, to there 7"),
    ],
)
def test_a_map(choose, tmp_path, tokenizer, listed, expected):
    (tmp_path / "map").write_bytes(listed.encode())
    assert choose("We dont go their, to there house", "--map map", tokenizer=tokenizer) == expected + "\n"


def test_a_candidate_of_several_words_is_scored_as_those(choose, tmp_path):
    (tmp_path / "map").write_text('thebill "bill the" "the bill" # a typo\n')
    assert choose("We paid thebill, in Paris", "--map map") == "We paid the bill, in Paris\n"


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("# typos\n#\nteh the # a typo", {"teh": [("the", 0)]}),
        ('alot\t"a lot" -1 "no # one" # it is "two"', {"alot": [("a lot", -1), ("no # one", 0)]}),
        ('"teh"\t"the"\t"-1"\t""\n""\t""', {"teh": [("the", -1)]}),
        ('to two "2" "to," "#2" """to"', {"to": [("two", 0), ("2", 0), ("to,", 0), ("#2", 0), ('"to', 0)]}),
        (", , ; :\n: ;", {",": [(",", 0), (";", 0), (":", 0)], ":": [(";", 0)]}),
        ('" “ " # quotes', {'"': [("“", 0), ('"', 0)]}),
        ("comma , comma\nhash #", {"comma": [(",", 0), ("comma", 0)], "hash": [("#", 0)]}),
        ("colon : -1 Colon", {"colon": [(":", -1), ("Colon", 0)]}),
        ("k 1,000 12:30 :)", {"k": [("1,000", 0), ("12:30", 0), (":)", 0)]}),
        ("its\tits it's", {"its": [("its", 0), ("it's", 0)]}),
        ("wrong right +0\nfrom to", {"wrong": [("right", 0)], "from": [("to", 0)]}),
    ],
)
def test_comments_quotes_and_punctuation_in_a_map(tmp_path, listed, expected):
    (tmp_path / "map").write_text(listed, "utf-8")
    assert read_map(as_source(tmp_path / "map")) == expected


@pytest.mark.parametrize(
    ("cause", "lines"),
    [
        ("separator", ["teh the, ten", "teh: the", "teh;the", "alot,a lot", '"teh","the"', "teh the:0.5"]),
        ("separator", ["teh : the", "teh the , ten", "teh -> the", "teh the 0.5, ten 0.5", "teh = the"]),
        ("header", ["word candidates", "Wrong\tRight", '"from"\t"to"', "word\tcandidate 1\tcandidate 2"]),
        ("comment", ["teh the #typo", "#typos here", "teh the #"]),
        ("stray quote", ['alot "a lot', "alot “a lot”"]),
        ("one word", ['"a lot" alot', '""\t"the"']),
        ("one candidate or several", ["alot\ta lot"]),
        ("point", ["teh the -0,5"]),
    ],
)
def test_a_map_that_could_be_misread_is_refused(tmp_path, cause, lines):
    for line in lines:
        (tmp_path / "map").write_text(f"# a map\n{line}\n", "utf-8")
        with pytest.raises(InputError, match=f"line 2: .*{cause}"):
            read_map(as_source(tmp_path / "map"))


def test_rows_gain_a_column(choose, tmp_path):
    table = 'id,text\n007,"in paris, ""x""\nbill paid"\n8,\n9,=we\n'
    assert choose(table, "--restore case --out out.csv", "in.csv") == ""
    with open("out.csv", newline="") as file:
        assert list(csv.reader(file)) == [
            ["id", "text", "chosen"],
            ["007", 'in paris, "x"\nbill paid', 'in Paris, "x"\nBill paid'],
            ["8", "", ""],
            ["9", "=we", "'=We"],
        ]
    printed = choose('{"a": {"b": "paris"}}\n{\n', "--restore case --field a.b --skip-malformed", "in.jsonl")
    assert json.loads(printed) == {"a": {"b": "paris"}, "chosen": "Paris"}
    assert json.loads(choose("paris", "--restore case --json")) == {"text": "paris", "chosen": "Paris"}
    assert choose("1\tparis\n", "--restore case --no-header --field 2", "in.tsv") == "1\tparis\tParis\n"
    assert choose("", "--restore case") == ""


def test_parquet(choose):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    pandas.DataFrame({"id": [1, 2], "text": ["paris", None]}).to_parquet("in.parquet")
    choose("", "--segment")
    CliRunner().invoke(choose_command, "model.slm in.parquet --restore case --out out.parquet")
    assert pandas.read_parquet("out.parquet")["chosen"].tolist() == ["Paris", ""]


def test_folders_and_long_files(choose, tmp_path):
    for restore, expected in [("case", "Paris ete\n"), ("accents", "paris été\n")]:
        choose("paris ete\n", f"--restore {restore} --out {restore}/")
        assert (tmp_path / restore / "in.txt").read_text("utf-8") == expected
    choose("paris\n" * 30_000, "--restore case --threads 3 --out out.txt.gz")
    assert gzip.decompress((tmp_path / "out.txt.gz").read_bytes()) == b"Paris\n" * 30_000


@pytest.mark.parametrize(
    ("arguments", "listed", "training", "cause"),
    [
        ("", "", {}, "--restore, --segment or --map"),
        ("--restore vowels", "", {}, "vowels"),
        ("--segment --beam -1", "", {}, "beam"),
        ("--restore case", "", {"lowercase": True}, "no capitals"),
        ("--segment", "", {"tokenizer": "chars"}, "model of words"),
        ("--map map", "", {}, "empty"),
        ("--map map", "a b\n\na,b,-1\n", {}, "line 3"),
        ("--map map", "to two 2\n", {}, "weight or a candidate"),
        ("--map map", "won won one 1\n", {}, "weight or a candidate"),
        ("--map map", "a b -inf\n", {}, "impossible"),
        ("--map map --out map", "a b\n", {}, "map"),
    ],
)
def test_refusals(choose, tmp_path, arguments, listed, training, cause):
    (tmp_path / "map").write_text(listed)
    assert cause in choose("a", arguments, **training)
    assert (tmp_path / "map").read_text() == listed
