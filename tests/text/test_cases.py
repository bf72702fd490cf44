"""The corpus and text rows of cases/cases.tsv."""

import csv
import re
import warnings
from pathlib import Path

import pytest
from reference.modified_kneser_ney import largest_difference, read_arpa

import statnlp
from statnlp.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*fallback discounts")

_TABLE = (Path(__file__).parents[1] / "cases/cases.tsv").read_text(encoding="utf-8").splitlines()
_ROWS = csv.DictReader((line for line in _TABLE if line[0] != "#"), delimiter="\t", quoting=csv.QUOTE_NONE)
CORPORA = {row["file"]: row for row in _ROWS if row["kind"] == "corpus"}
MESSAGES = {
    "corpus_nbsp.txt": "NO-BREAK SPACE",
    "corpus_utf16.txt": "line 1: .*encoding",
    "corpus_latin1.txt": r"line \d: .*encoding.*errors",
    "corpus_nul.txt": r"line \d: .*NUL.*encoding.*errors",
    "corpus_empty.txt": "no words",
    "corpus_only_newlines.txt": "no words",
}


@pytest.fixture
def is_clean_model(cases, entries):
    expected = read_arpa(cases / "corpus_clean.expected_o3.arpa")
    return lambda model: largest_difference(entries(model), expected) < 1e-5


@pytest.mark.parametrize("name", [name for name, row in CORPORA.items() if row["result"] != "refused"])
def test_corpus_trains(name, cases, is_clean_model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = statnlp.train(cases / name)
    messages = [str(warning.message) for warning in caught if "fallback" not in str(warning.message)]
    assert len(messages) == (CORPORA[name]["result"] == "warns")
    assert all(name in message and re.search(MESSAGES[name], message) for message in messages)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert model.evaluate(cases / name).logprob == pytest.approx(
            float(CORPORA[name]["logprob"]), abs=1e-4
        )
    if "corpus_clean" in CORPORA[name]["note"]:
        assert is_clean_model(model)


@pytest.mark.parametrize("name", [name for name, row in CORPORA.items() if row["result"] == "refused"])
def test_corpus_is_refused(name, cases):
    with pytest.raises(InputError, match=f"{name}.*{MESSAGES[name]}"):
        statnlp.train(cases / name)


def test_refused_corpora_train_with_the_option_that_the_error_names(cases, is_clean_model):
    assert is_clean_model(statnlp.train(statnlp.Corpus(cases / "corpus_utf16.txt", encoding="utf-16")))
    for name, options in [
        ("corpus_latin1.txt", {"encoding": "latin-1"}),
        ("corpus_nul.txt", {"errors": "replace"}),
    ]:
        words = (cases / name).read_bytes().decode("latin-1").replace("\0", " ").split()
        assert set(statnlp.train(statnlp.Corpus(cases / name, **options)).vocabulary[3:]) == set(words)


def test_upper_case_unk_stays_an_ordinary_word_through_arpa(cases, tmp_path):
    statnlp.train(cases / "corpus_upper_unk.txt", out=tmp_path / "model.arpa")
    model = statnlp.load(tmp_path / "model.arpa")
    assert "<UNK>" in model.vocabulary
    result = model.evaluate(cases / "corpus_upper_unk.txt")
    assert (result.oovs, result.logprob) == (0, pytest.approx(-2.9981, abs=1e-4))


def test_the_last_line_is_scored_without_an_ending(cases):
    result = statnlp.load(cases / "base.arpa").evaluate(cases / "probe_no_final_newline.txt")
    assert (result.tokens, result.logprob) == (7, pytest.approx(-3.77, abs=1e-4))


def test_a_long_line_is_summed_in_float64(cases, tmp_path):
    model, line = statnlp.load(cases / "base.arpa"), "runs " * 200_000
    (tmp_path / "line").write_text(line)
    scores = [model.score(line), model.score_batch([line])[0], model.evaluate(tmp_path / "line").logprob]
    assert scores == pytest.approx([-180000.75] * 3, abs=0.01)
