"""Input that is easy to give by mistake is refused or warned of, never silently misread."""

import zipfile

import pytest

import statnlp
from statnlp import StatNLPError, StatNLPWarning

pytestmark = pytest.mark.filterwarnings("error::statnlp.StatNLPWarning")


@pytest.mark.parametrize(
    "content", ["a 10\nb 5\n", "a\t-1.5\r\n\r\nb\t-2e-3\r\n", "a AH\nb B AH\nab AH B\n"], ids=repr
)
def test_a_word_list_with_columns_is_refused(content, tmp_path):
    (tmp_path / "words").write_text(content)
    with pytest.raises(StatNLPError, match="several columns"):
        statnlp.count(["a b"], vocab=tmp_path / "words")


def test_running_text_serves_as_a_word_list(corpus):
    assert statnlp.count(corpus, vocab=corpus).vocabulary == statnlp.count(corpus).vocabulary


def test_a_json_word_list_is_refused(tmp_path):
    (tmp_path / "vocab.json").write_text('{"a": 0, "b": 1}')
    with pytest.raises(StatNLPError, match="JSON"):
        statnlp.count(["a b"], vocab=tmp_path / "vocab.json")


@pytest.mark.parametrize("limit", [{"vocab": ["A", "B"]}, {"min_count": 5}], ids=str)
def test_a_vocabulary_that_keeps_no_word_is_refused(limit):
    with pytest.raises(StatNLPError, match="no word"):
        statnlp.count(["a b"], **limit)


def test_a_model_is_not_taken_for_text(tmp_path):
    model = statnlp.train(["a b"], smoothing="witten-bell", out=tmp_path / "model")
    with pytest.raises(StatNLPError, match="n-gram model"):
        statnlp.count(tmp_path / "model")
    model.save(tmp_path / "model.arpa")
    with pytest.raises(StatNLPError, match="an ARPA model"):
        statnlp.count(tmp_path / "model.arpa")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ({"text": ["a b"]}, "give one of its columns"),
        ("the cat sat", "sentences go in a list"),
        ([[1, 2], [3]], "Corpus.from_ids"),
    ],
)
def test_a_wrong_kind_of_argument_gets_its_remedy(text, remedy):
    with pytest.raises(StatNLPError, match=remedy):
        statnlp.count(text)


def test_file_names_with_a_typo_are_refused(corpus):
    with pytest.raises(StatNLPError, match="names a file"):
        statnlp.count([str(corpus), "typo.txt"])


def test_a_bom_in_a_string_is_warned_of():
    with pytest.warns(StatNLPWarning, match="BOM"):
        statnlp.count(["\ufeffa b"])
    with pytest.warns(StatNLPWarning, match="BOM"):
        statnlp.train(["a b"], smoothing="witten-bell").score("\ufeffa b")


def test_a_zip_archive_is_named(corpus, tmp_path):
    with zipfile.ZipFile(tmp_path / "corpus.zip", "w") as archive:
        archive.write(corpus)
    with pytest.raises(StatNLPError, match="zip"):
        statnlp.count(tmp_path / "corpus.zip")


def test_a_budget_may_be_a_float():
    assert statnlp.count(["a b"], memory=64e9).tokens == 3
