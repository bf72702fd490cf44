"""Warnings that name the cause of a useless model or figure."""

from pathlib import Path

import numpy as np
import pytest

import statnlp
from statnlp.errors import InputError, StatNLPWarning

pytestmark = pytest.mark.filterwarnings("error::statnlp.StatNLPWarning")
INPUTS = Path(__file__).parents[1] / "inputs"
TEXT = INPUTS / "text.txt"


@pytest.mark.parametrize("tokenizer", ["whitespace", "words"])
def test_text_that_is_not_sentences_of_words(tokenizer):
    for text in (INPUTS / "glued_markers.txt", ["the ferry leaves</s>"]):
        with pytest.raises(InputError, match="lacks its space"):
            statnlp.count(text, tokenizer=tokenizer)
    with pytest.raises(InputError, match="n-gram counts"):
        statnlp.count(INPUTS / "text_counts.txt", tokenizer=tokenizer)
    expect, kind = (pytest.raises, InputError) if tokenizer == "words" else (pytest.warns, StatNLPWarning)
    with expect(kind, match="no spaces.*chars"):
        statnlp.count(INPUTS / "unspaced.txt", tokenizer=tokenizer)


@pytest.mark.parametrize(
    "lines",
    [
        ["a <s>struck</s> word", "<s> a word </s>"],
        ["1 2", "3 4", "5 6", "7 8"],
        [f"it was in {year}" for year in range(1990, 2000)],
        ["今天 早上 的 渡船 没有 开"],
        ["วันนี้ เรือข้ามฟาก ออกเดินทาง ตอนเที่ยง"],
    ],
)
def test_ordinary_text_gets_no_warning(lines):
    assert statnlp.count(lines).sentences == len(lines)


def test_pruning_that_leaves_no_word():
    with pytest.warns(StatNLPWarning, match="pruning"):
        statnlp.train(TEXT, smoothing="witten-bell", prune=1111)


def test_a_text_of_mostly_unknown_words():
    with pytest.warns(StatNLPWarning, match="most tokens.*letter case.*tokenizer"):
        statnlp.load(INPUTS / "upper_model.arpa", lowercase=True).evaluate(TEXT)
    assert not statnlp.load(INPUTS / "upper_model.arpa").evaluate([TEXT.read_text().upper()]).oovs


def test_stop_words_in_another_encoding(cli):
    options = ["--encoding", "cp1256", "--stop-words", INPUTS / "stop_encoding.stop"]
    assert "stop words" in cli("cluster", INPUTS / "stop_encoding.txt", "-k", 2, *options).stderr


def test_a_column_of_sentences_points_to_score_batch():
    pandas = pytest.importorskip("pandas")
    model, lines = statnlp.train(TEXT, smoothing="witten-bell"), TEXT.read_text().splitlines()
    for column in (pandas.Series(lines), np.array(lines)):
        for score in (model.score, model.score_tokens):
            with pytest.raises(InputError, match="score_batch"):
                score(column)
    with pytest.raises(InputError, match="score_batch"):
        model.score(lines)
    with pytest.raises(InputError, match="score_batch"):
        statnlp.train(TEXT, smoothing="mle", tokenizer="chars").score(pandas.Series(["今天", "明天"]))
    assert model.score(pandas.Series(lines[0].split())) == model.score(lines[0])
