"""The stand-ins take SRILM's sloppiness, but not where it would drop input or destroy a file."""

import re
from pathlib import Path

import pytest

import statnlp


@pytest.fixture(autouse=True)
def files(srilm, write):
    write("text", ["a b c d e", "a b c d e", "b c"])
    write("more", ["c f"])
    srilm("ngram-count -text text -order 5 -wbdiscount -write counts -lm model")


@pytest.mark.parametrize(
    ("command", "extra", "warns"),
    [
        ("ngram-count -text text -lm - -unk", "'<unk>'", True),
        ("ngram-count -lm - -text text", "text", True),
        ("ngram-count -text text -lm -", "-memuse -debug 5 -float-counts -em-iters 3 -text text", False),
        ("ngram-count -text text -lm - -order 2", "-gt2min 7 -gt2min 1.0 -S 2G -T .", False),
        ("ngram-count -text text -write other -write -", "-order 1 -order 3", False),
        ("ngram -lm model -ppl text", "- stray", True),
        ("ngram -lm model -ppl text", "-lambda 0.3", True),
        ("ngram -lm model -ppl text", "-memuse -bayes 2 -cache-lambda 0.1 -seed 1 -lm model", False),
        ("ngram -lm model -write-lm -", "-debug 4 -vocab /dev/null -prune-history-lm model", False),
    ],
)
def test_what_cannot_change_the_result_is_taken(command, extra, warns, srilm):
    printed = srilm(f"{command} {extra}")
    assert printed.out == srilm(command).out != ""
    assert ("warning" in printed.err) == warns


@pytest.mark.parametrize("name", ["ngram", "ngram-count"])
def test_version(name, srilm):
    assert statnlp.__version__ in srilm(f"{name} -version").out


def test_repeated_texts_and_counts_are_joined(srilm):
    """SRILM reads only the last."""
    Path("both").write_text(Path("text").read_text() + Path("more").read_text())
    srilm("ngram-count -text more -write more.counts")
    wanted = srilm("ngram-count -text both")
    assert srilm("ngram-count -text text -text more") == wanted
    assert srilm("ngram-count -read counts -read more.counts") == wanted


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("ngram-count -text text more", "more would not be read"),
        ("ngram-count -text text -vocab text -vocab more", "one file"),
        ("ngram -lm model -ppl text more", "more would not be read"),
        ("ngram -lm model -ppl text -ppl more", "one file"),
        ("ngram -lm model -mix-lm model -mix-lm more", "one file"),
        ("ngram-count -read counts -write counts", "-order 5"),
        ("ngram-count -read counts -text more -write ./counts", "-order 5"),
        ("ngram-count -read counts -order 5 -kndiscount -write counts", "also an input"),
        ("ngram-count -read counts -kn counts", "also an input"),
        ("ngram-count -text text -gt counts -lm counts", "not a number|has no"),
        ("ngram -lm model -write-lm model", "-order 5"),
        ("ngram -lm model -prune 1e-9 -write-lm ./model", "-order 5"),
        ("ngram -lm binary -mix-lm model -write-lm model", "-order 5"),
        ("ngram -lm list -read-mix-lms -write-lm model", "-order 5"),
        ("change-lm-vocab -vocab text -lm model -write-lm model", "-order 5"),
        ("ngram -lm binary -write-bin-lm binary", "-order 5"),
        ("ngram -order 5 -lm model -write-bin-lm model", "another format"),
        ("ngram -order 5 -lm binary -write-lm binary", "another format"),
        ("ngram -lm binary -prune 0.1 -prune-history-lm model -write-lm model", "also an input"),
    ],
)
def test_where_srilm_drops_input_or_destroys_a_file(command, cause, srilm, write):
    write("list", ["model"])
    srilm("ngram -order 5 -lm model -write-bin-lm binary")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.search(cause, srilm(command, 1 if "-gt " in command else 2).err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_file_is_rewritten_in_place_at_the_order_that_is_named(srilm):
    for order in (5, 2):
        srilm(f"ngram -lm model -order {order} -write-lm model")
        srilm(f"ngram-count -read counts -order {order} -write counts")
        assert Path("model").read_text().count("-grams:") == order
        assert max(len(line.split()) for line in Path("counts").read_text().splitlines()) == order + 1


def test_tokens_are_read_as_given_and_a_rewritten_model_keeps_its_tokenizer(srilm, write):
    write("upper", ["A b"])
    srilm("train text --tokenizer words --lowercase --smoothing witten-bell --out p.arpa")
    srilm("convert p.arpa --out p.klm")
    srilm("ngram -lm p.arpa -write-bin-lm p.bin")
    for name in ("p.arpa", "p.klm", "p.bin"):
        assert "1 OOVs" in srilm(f"ngram -lm {name} -ppl upper").out
    for flags in ("p.arpa -tolower", "p.klm", "p.bin", "model -mix-lm p.arpa", "p.arpa -prune 1e-3"):
        srilm(f"ngram -lm {flags} -write-lm new")
        model = statnlp.load("new")
        assert model.logprob("A") == model.logprob("a") != model.logprob("zebra")


def test_counts_that_are_added_to_keep_their_tokenizer(srilm):
    srilm("count text --lowercase --format text --out c.txt")
    srilm("ngram-count -read c.txt -text more -write c.txt")
    srilm("train --read-counts c.txt --smoothing witten-bell --out m.slm")
    model = statnlp.load("m.slm")
    assert model.logprob("F") == model.logprob("f") != model.logprob("zebra")


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet", "t.xlsx", "t.arpa", "t.klm"])
def test_names_mean_nothing(name, srilm, write):
    write(name, ['{"text": "a"}', "x,y"])
    assert "x,y\t1" in srilm(f"ngram-count -text {name}").out
    assert "3 words" in srilm(f"ngram -lm model -ppl {name}").out
    srilm(f"ngram-count -text text -order 5 -write {name}")
    assert Path(name).read_bytes() == Path("counts").read_bytes()
    srilm(f"ngram -lm model -order 5 -write-lm {name}")
    assert Path(name).read_bytes() == Path("model").read_bytes()


def test_a_model_or_counts_may_be_text(srilm):
    assert "\\data\\\t1" in srilm("ngram-count -text model").out
    assert "sentences" in srilm("ngram -lm model -ppl counts").out


def test_flags_that_change_no_score_are_taken(srilm):
    plain = srilm("ngram -lm model -ppl text -debug 3")
    assert srilm("ngram -lm model -ppl text -debug 4 -cache 0").out == plain.out


@pytest.mark.parametrize("name", ["l.slm", "l.arpa", "l.klm"])
def test_uniform_filler_is_never_taken_for_an_estimate(name, srilm):
    srilm(f"train text --order 4 --smoothing laplace --out {name}")
    srilm(f"ngram -order 4 -lm {name} -ppl text")
    for flags in ("", "-order 4 -no-sos", "-order 4 -prune 0.1", "-order 4 -mix-lm model"):
        assert "placeholders" in srilm(f"ngram -lm {name} -ppl text {flags}", 2).err


@pytest.mark.parametrize(
    "data", ["a b".encode("utf-16"), "a b\nc\n".encode("utf-16"), b"a" * (2 << 20)], ids=len
)
@pytest.mark.parametrize("command", ["ngram -lm bad", "ngram -lm model -ppl bad", "ngram-count -text bad"])
def test_errors_advise_no_flag_that_is_lacking(command, data, srilm):
    Path("bad").write_bytes(data)
    assert not re.search(r" --[a-z]| -S|`", srilm(command, 1).err)
