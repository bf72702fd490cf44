"""The row writer as the commands on documents use it, and cases at the edges of scoring files."""

import csv
import json
import pickle
from pathlib import Path

import pytest

import statnlp
from statnlp.classify import DocumentModel, NaiveBayes
from statnlp.errors import InputError


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return statnlp.train(["the boat left", "the wind fell"], smoothing="witten-bell")


def written(name, content, out):
    Path(name).write_text(content)
    classifier = DocumentModel(NaiveBayes()).fit(["boat", "wind"], ["=A1", "b"])
    with pytest.warns(statnlp.StatNLPWarning, match="no word is known"):
        classifier.label_files(name, out=out, keep_columns=True)
    return Path(out).read_text()


def test_labels_and_numbers_follow_the_inputs_own_bytes(model):
    table = written("a.csv", 'id,text\n"01","the boat"\n2,=B1\n', "out.csv")
    assert table.splitlines() == [
        "id,text,class,confidence,margin",
        '"01","the boat",\'=A1,0.666667,0.693147',
        "2,=B1,,0.500000,0.000000",
    ]
    array = written("a.jsonl", '{"text": "a\\nboat", "n": 1.50}\n{"text": "c"}\n', "out.json")
    assert "1.50" in array and json.loads(array) == [
        {"text": "a\nboat", "n": 1.5, "class": "=A1", "confidence": 0.666667, "margin": 0.693147},
        {"text": "c", "class": None, "confidence": 0.5, "margin": 0},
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
