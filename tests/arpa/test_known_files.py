"""Files whose results are stated: the cases, and what other toolkits wrote."""

import csv
import math
import warnings
from pathlib import Path

import pytest

import statnlp
from statnlp.errors import FormatError, StatNLPWarning

ROWS = [
    line.split("\t") for line in (Path(__file__).parents[1] / "cases" / "cases.tsv").read_text().splitlines()
]
MODELS = [row for row in ROWS if row[1:2] == ["model"]]
MESSAGES = {
    "no_unk.arpa": "no <unk>",
    "top_order_backoff.arpa": "line 23: .*top order",
    "duplicate_eos.arpa": "line 10: .*duplicate",
    "duplicate_bigram.arpa": "line 20: .*duplicate",
    "no_end_marker.arpa": r"\\end\\ is missing",
    "no_eos.arpa": "no </s>",
    "positive_prob.arpa": "line 22: .*above 0",
    "nan_prob.arpa": "line 22: .*NaN",
    "decimal_comma.arpa": "line 7: .*decimal comma",
    "count_too_high.arpa": "line 21: .*declares 6 2-grams, but 5 are found",
    "word_not_in_unigrams.arpa": "line 17: the word 'jumps'",
    "truncated.arpa": "line 22: .*ends early",
    "lfs_pointer.arpa": "LFS",
    "empty.arpa": "empty",
    "latin1_word.arpa": "line 11: .*encoding",
}


@pytest.mark.parametrize("row", MODELS, ids=[row[0] for row in MODELS])
def test_cases(cases, row):
    name, _, result, probe, logprob = row[:5]
    if result == "refused":
        with pytest.raises(FormatError, match=f"{name}.*{MESSAGES[name]}"):
            statnlp.load(cases / name)
        return
    if result == "warns":
        with pytest.warns(StatNLPWarning, match=f"{name}.*{MESSAGES[name]}") as caught:
            model = statnlp.load(cases / name)
        assert len(caught) == 1
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            model = statnlp.load(cases / name)
    if probe:
        assert model.evaluate(cases / probe).logprob == pytest.approx(float(logprob), abs=5e-5)
    else:
        assert model.logprob("</s>") == -100


def test_a_named_encoding_is_used(cases):
    model = statnlp.load(cases / "latin1_word.arpa", encoding="latin-1")
    assert any("é" in word for word in model.vocabulary)


@pytest.mark.filterwarnings("ignore:.*has no <unk>")
def test_other_toolkits_files_give_their_stated_scores(data, binary):
    models = {path.name: statnlp.load(path) for path in (data / "arpa").glob("*.arpa")}
    assert len(models) >= 10
    for model in models.values():
        binary(model)
    with open(data / "arpa" / "expected.tsv", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert rows
    for row in rows:
        model, expected = models[row["file"]], float(row["expected"])
        if row["unit"] == "log10":
            assert model.logprob(row["words"], row["context"]) == pytest.approx(expected, rel=1e-5), row
        elif row["unit"] == "log base 1.0001":
            found = model.logprob(row["words"], row["context"]) / math.log10(1.0001)
            # pocketsphinx truncates its scores to whole numbers.
            slack = 1 if row["tolerance"] == "exact" else float(row["tolerance"])
            assert found == pytest.approx(expected, abs=slack), row
        else:
            found = -model.score(row["words"].removesuffix(" </s>")) * math.log(10)
            assert found == pytest.approx(expected, rel=1e-5), row
