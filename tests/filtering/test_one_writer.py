"""The row writer as the commands on documents use it, and cases at the edges of scoring files."""

import csv
import json
import pickle
from pathlib import Path

import pytest

import statnlp
from statnlp._runtime.output import Output
from statnlp._text.corpus import as_source
from statnlp._text.diagnostics import Diagnostics
from statnlp._text.files import Projection, Splitting
from statnlp._text.tables.rows import as_rows
from statnlp._text.tables.writer import write_rows
from statnlp.errors import InputError


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return statnlp.train(["the boat left", "the wind fell"], smoothing="witten-bell")


def written(name, content, out, added):
    Path(name).write_text(content)
    source = as_source(name)
    splits = source.splits(Splitting(), Projection(whole_rows=True), Diagnostics())
    with Output(out) as output:
        write_rows(output, added, [as_rows(split, source.reading) for split in splits])
    return Path(out).read_text()


def test_labels_and_numbers_follow_the_inputs_own_bytes(model):
    added = {"class": ["=A1", None], "margin": [0.5, None]}
    table = written("a.csv", 'id,text\n"01","the boat"\n2,=B1\n', "out.csv", added)
    assert table == 'id,text,class,margin\n"01","the boat",\'=A1,0.5\n2,=B1,,\n'
    array = written("a.jsonl", '{"text": "a\\nb", "n": 1.50}\n{"text": "c"}\n', "out.json", added)
    assert "1.50" in array and json.loads(array) == [
        {"text": "a\nb", "n": 1.5, "class": "=A1", "margin": 0.5},
        {"text": "c", "class": None, "margin": None},
    ]


@pytest.mark.parametrize("name", ["\t=1+1", "\r=1+1", " @A1", "\uff1dA1"])
def test_a_heading_that_hides_its_formula_stays_text(model, name):
    Path("a.jsonl").write_text(json.dumps({"text": "the", name: 1}))
    statnlp.score_files(model, "a.jsonl", out="out.csv")
    with open("out.csv", newline="") as file:
        assert next(csv.reader(file))[1] == "'" + name


def test_ties_do_not_depend_on_how_the_files_were_named(model):
    Path("in").mkdir()
    for name in "abcdef":
        Path(f"in/{name}.txt").write_text(f"the {name}x\n")
    for number, folder in enumerate(["in", Path("in").absolute(), "in/../in"]):
        statnlp.score_files(model, folder, keep=0.5, out="best.txt")
        assert Path("best.txt").read_text() == "the ax\nthe bx\nthe cx\n"
        statnlp.score_files(model, folder, keep=0.5, out=f"out{number}/")
        assert [bool(Path(f"out{number}/{name}.txt").read_text()) for name in "cd"] == [True, False]


def test_the_error_of_failed_shards_survives_pickling(model):
    Path("a.jsonl").write_text("{\n")
    with pytest.raises(InputError, match=r"a\.jsonl") as caught:
        statnlp.score_files(model, "a.jsonl", out="out/")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_tokens_that_the_tokenizer_would_split_are_still_tokens():
    model = statnlp.train(["a b"], tokenizer="words", smoothing="witten-bell")
    assert model.logprob("a", ["I'm", "U.S.", "e-mail"]) == model.logprob("a", ["x", "y", "z"])


def test_a_table_of_token_scores_has_their_surprisal(model):
    table = pytest.importorskip("pandas").DataFrame(model.score_tokens("the wind"))
    assert (2 ** -table["surprisal"]).tolist() == pytest.approx((10 ** table["logprob"]).tolist())


@pytest.mark.parametrize(("tokenizer", "stop"), [("whitespace", " ."), ("whitespace", ""), ("words", "")])
def test_a_story_restarts_after_a_stop_that_the_model_never_saw(tokenizer, stop):
    texts = [text + stop for text in ["They won", "The end", "They saw Mr Smith", "Mr Smith won"] * 3]
    model = statnlp.train([*texts, "x", "y z"], tokenizer=tokenizer, smoothing="witten-bell")
    rows = model.score_words({"text": ["They", "won.", "The"], "story": [1] * 3}, group="story")
    assert rows[-1]["surprisal"] == pytest.approx(model.score_words("The")[0]["surprisal"])
