"""Surprisal by word, against the scores of each sentence's prefixes."""

import csv
import io
import json
import math
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import statnlp
from statnlp.errors import InputError, OptionError

INPUTS = Path(__file__).parents[1] / "inputs"
TEXTS = [
    "The U.S. senator paid $3.50.",
    "The horse, that  wasn't well-known, fell.",
    "",
    "café\u00a0crème zzz 日本",
    "The",
]

pytestmark = pytest.mark.filterwarnings("ignore:.*(discount|space|look)")


def reference(model, text):
    """A word's surprisal is what it adds to that of the words before it."""
    words = [word.decode() for word in text.encode().split()]
    prefixes = [model.score_tokens(" ".join(words[:end]), eos=False) for end in range(len(words) + 1)]
    pieces = [tokens[len(before) :] for before, tokens in zip(prefixes, prefixes[1:], strict=False)]  # noqa: RUF007
    return [
        {
            "position": at,
            "word": word,
            "surprisal": pytest.approx(sum(token.surprisal for token in own), abs=1e-5),
            "oov": any(token.oov for token in own),
        }
        for at, (word, own) in enumerate(zip(words, pieces, strict=True), 1)
    ]


def output_rows(model, files, **options):
    stream = io.BytesIO()
    statnlp.score_files(model, files, out=stream, words=True, **options)
    return list(csv.DictReader(io.StringIO(stream.getvalue().decode(), newline="")))


@pytest.fixture
def tokenizer(request, tmp_path):
    if request.param == "sentencepiece":
        pytest.importorskip("sentencepiece")
        return INPUTS / "rare_piece.model"
    if request.param.startswith("spaces"):  # Its pieces hold the spaces, as those of GPT-2 do.
        tokenizers = pytest.importorskip("tokenizers")
        merges = [("h", "e"), (" ", "p"), *[("he", " ")] * (request.param != "spaces")]
        pieces = ["[UNK]", *sorted(set("".join(TEXTS))), *map("".join, merges)]
        vocabulary = {piece: at for at, piece in enumerate(pieces)}
        made = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges, unk_token="[UNK]"))
        (tmp_path / "tokenizer.json").write_text(made.to_str(), encoding="utf-8")
        return tmp_path / "tokenizer.json"
    return request.param


@pytest.mark.parametrize(
    "tokenizer", ["whitespace", "words", "chars", "sentencepiece", "spaces"], indirect=True
)
def test_a_word_has_the_sum_of_its_pieces(tokenizer):
    model = statnlp.train(
        [*TEXTS[:2], "The horse paid."], tokenizer=tokenizer, lowercase=tokenizer == "words"
    )
    texts = [text.replace("  ", " ") for text in TEXTS]
    expected = [{"line": line, **row} for line, text in enumerate(texts, 1) for row in reference(model, text)]
    assert model.score_words(texts) == expected
    assert model.score_words(texts[0]) == reference(model, texts[0])
    for text in (f" {TEXTS[1]}\t ", f"<s> {TEXTS[0]}", f"{TEXTS[0]}\r\n\n{TEXTS[1]} </s>"):
        rows = model.score_words(text)
        assert [(row["position"], row["word"]) for row in rows] == list(enumerate(text.split(), 1))
        tokens = model.score_tokens(text)
        bits = sum(token.surprisal for token in tokens if token.word != "</s>") + tokens[
            -1
        ].surprisal * text.endswith("</s>")
        assert sum(row["surprisal"] for row in rows) == pytest.approx(bits)


@pytest.mark.parametrize("tokenizer", ["spaces that end pieces"], indirect=True)
def test_tokens_that_span_words_are_refused(tokenizer):
    with pytest.raises(InputError, match=r"sentence 2: .*across"):
        statnlp.train(TEXTS, tokenizer=tokenizer).score_words(["The", TEXTS[0]])


def test_surprisal_is_kenlms():
    kenlm, path = pytest.importorskip("kenlm"), INPUTS / "model.arpa"
    text = "the bus leaves at sea"
    expected = [
        (-logprob / math.log10(2), oov)
        for logprob, _, oov in kenlm.Model(str(path)).full_scores(text, eos=False)
    ]
    found = [(pytest.approx(row["surprisal"]), row["oov"]) for row in statnlp.load(path).score_words(text)]
    assert found == expected


def test_the_command_keeps_the_other_columns(cli, tmp_path):
    pandas = pytest.importorskip("pandas")
    model = statnlp.load(INPUTS / "model.arpa", tokenizer="words")
    cli(
        "score",
        INPUTS / "model.arpa",
        INPUTS / "items.csv",
        "--tokenizer",
        "words",
        "--words",
        "--out",
        "w.csv",
    )
    table, items = pandas.read_csv(tmp_path / "w.csv"), pandas.read_csv(INPUTS / "items.csv")
    assert table.shape == (18, 6) and list(table) == [
        "item",
        "condition",
        "position",
        "word",
        "surprisal",
        "oov",
    ]
    pandas.testing.assert_frame_equal(table, pandas.DataFrame(model.score_words(items)), atol=1e-6)
    assert list(pandas.DataFrame(model.score_words(INPUTS / "items.csv"))) == list(table)
    cli(
        "score",
        INPUTS / "model.arpa",
        INPUTS / "reading_times.csv",
        *["--words", "--field", "word", "--group", "item", "--out", "w.csv"],
    )
    table, words = pandas.read_csv(tmp_path / "w.csv"), pandas.read_csv(INPUTS / "reading_times.csv")
    expected = reference(statnlp.load(INPUTS / "model.arpa"), " ".join(words["word"]))
    assert table[list(words)].equals(words) and table["surprisal"].tolist() == [
        row["surprisal"] for row in expected
    ]


def test_groups_span_pieces(sentences, tune, tmp_path):
    tune(worker_block_bytes=16 * 2000)
    model, texts, generator = statnlp.train(sentences()), sentences(60, seed=1), random.Random(0)
    texts.append(" ".join(texts))
    rows = [[who, item, word] for who in "ab" for item, text in enumerate(texts) for word in text.split()]
    for row in generator.sample(rows, 20):
        row[2] = generator.choice(["", "w1 w2"])  # a blank zone, and one of two words
    with open(path := tmp_path / "in.csv", "w", newline="") as file:
        csv.writer(file).writerows([["who", "item", "text"], *rows])
    expected, before = [], {}
    for who, item, text in rows:
        context = before.setdefault((who, item), ["<s>"])
        expected.append(0.0)
        for word in text.split():
            expected[-1] -= model.logprob(word, context[-2:]) / math.log10(2)
            context.append(word)
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            found = output_rows(model, path, group=["who", "item"], executor=executor)
            assert [float(row["surprisal"]) for row in found] == pytest.approx(expected, abs=1e-5)
            assert int(found[-1]["position"]) == len(texts[-1].split())
    with pytest.raises(InputError, match="item '0' comes back"):
        output_rows(model, path, group="item")


def test_one_word_a_row_without_a_group_is_refused(tmp_path):
    model = statnlp.train(TEXTS, smoothing="witten-bell")
    (path := tmp_path / "in.csv").write_text("item,text\n1,The\n1,senator\n")
    table = {"item": [1, 1], "text": ["The", "senator"]}
    for score in (lambda: output_rows(model, path), lambda: model.score_words(table)):
        with pytest.raises(InputError, match="`group`"):
            score()
    alone = model.score_words(table, group="text")[-1]
    assert alone["surprisal"] == pytest.approx(reference(model, "senator")[0]["surprisal"])
    output_rows(model, path, group="item")
    model.score_words(table, group="item")
    model.score_words({"text": ["The senator", "paid"]})


def test_records_lose_only_their_text(tmp_path):
    model, record = statnlp.load(INPUTS / "model.arpa"), {"id": 7, "doc": {"text": "the bus", "lang": "en"}}
    expected = [{"id": 7, "doc": {"lang": "en"}, **row} for row in reference(model, "the bus")]
    (tmp_path / "a.jsonl").write_text(json.dumps(record))
    corpus = statnlp.Corpus(tmp_path / "a.jsonl", field="doc.text")
    statnlp.score_files(model, corpus, words=True, out=tmp_path / "out.jsonl")
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == expected
    assert model.score_words(corpus) == expected
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "a.parquet")
    corpus = statnlp.Corpus(tmp_path / "a.parquet", field="doc.text")
    statnlp.score_files(model, corpus, words=True, out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == expected


def test_plain_lines_are_numbered_and_stay_text(tmp_path):
    (tmp_path / "a.txt").write_text('\n=SUM(A1) "-5\n')
    statnlp.score_files(
        statnlp.load(INPUTS / "model.arpa"), tmp_path / "a.txt", words=True, out=tmp_path / "a.csv"
    )
    rows = [row[:3] for row in csv.reader((tmp_path / "a.csv").read_text().splitlines())]
    assert rows == [["line", "position", "word"], ["2", "1", "'=SUM(A1)"], ["2", "2", '"-5']]


def test_mistakes_are_named():
    model = statnlp.load(INPUTS / "model.arpa")
    assert model.score_words("") == model.score_words([]) == []
    for text, options, message in [
        ({"text": ["a"], "position": [1]}, {}, "'position' already.*prefix"),
        ({"word": ["a"]}, {}, "no column 'text'"),
        ({"text": ["a", math.nan]}, {}, "row 2: .*keep_default_na"),
        (INPUTS / "text.txt", {"group": "item"}, "no columns"),
        (INPUTS / "items.csv", {"group": "sentence"}, "'sentence'.*`group`"),
        ([["a", "b"]], {}, "score_tokens"),
    ]:
        with pytest.raises((InputError, OptionError), match=message):
            model.score_words(text, **options)


@pytest.mark.parametrize("blank", ["", " ", None, math.nan])
def test_a_blank_group_is_refused(blank):
    table = {"item": ["1", "1 ", blank], "text": ["the", "bus", "waits"]}
    with pytest.raises(InputError, match=r"row 3.*blank"):
        statnlp.load(INPUTS / "model.arpa").score_words(table, group="item")


def test_an_open_file_gives_the_rows_of_its_lines():
    model, lines = statnlp.train(["a b", "b c"], smoothing="witten-bell"), ["a b", "", "c"]
    assert model.score_words(io.StringIO("\n".join(lines))) == model.score_words(lines)
