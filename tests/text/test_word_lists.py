"""`lexicon`, and what `vocab` says when it is given one."""

from pathlib import Path

import pytest

import statnlp
from statnlp.errors import InputError, OptionError

pytestmark = pytest.mark.filterwarnings("error::statnlp.StatNLPWarning")
INPUTS = Path(__file__).parents[1] / "inputs"
TEXT = INPUTS / "text.txt"


def test_a_lexicon_gives_its_first_column(cli, tmp_path):
    cli("train", TEXT, "--lexicon", INPUTS / "lexicon.dic", "--out", "model")
    assert statnlp.load(tmp_path / "model").vocabulary[3:] == ["at", "bus", "ferry", "leaves", "the"]


def test_a_symbol_table_loses_its_symbols():
    listed = statnlp.count(TEXT, lexicon=INPUTS / "fst_symbols.txt").vocabulary
    assert set((INPUTS / "fst_symbols.txt").read_text().split()) - set(listed) == {"<eps>", "#0"}


@pytest.mark.parametrize("name", ["lexicon.dic", "fst_symbols.txt"])
def test_vocab_names_lexicon(name):
    with pytest.raises(InputError, match="`lexicon`"):
        statnlp.count(TEXT, vocab=INPUTS / name)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", [" ", "\t", "  "])
def test_a_lexicon_however_it_was_saved(end, separator, tmp_path):
    rows = [
        "THE DH AH",
        ";;; a comment",
        "THE(2) DH IY",
        "",
        " BUS(1) B",
        "<eps> 0",
        "#12 9",
        "#HASH H",
        "(2) T",
    ]
    (tmp_path / "words").write_text("\ufeff" + end.join(rows).replace(" ", separator), "utf-8", newline="")
    counts = statnlp.count(TEXT, lexicon=tmp_path / "words", lowercase=True)
    assert counts.vocabulary[3:] == ["#hash", "(2)", "bus", "the"]


@pytest.mark.parametrize("separator", [",", ";", "|"])
def test_another_separator_is_named(separator, tmp_path):
    (tmp_path / "words").write_text(f"the{separator}DH AH\nbus{separator}B AH S\nat{separator}AE T\n")
    with pytest.raises(statnlp.StatNLPError, match="put a space or a tab"):
        statnlp.count(TEXT, lexicon=tmp_path / "words")


def test_convert_takes_a_lexicon_and_only_one_limit():
    model = statnlp.train(TEXT, smoothing="witten-bell")
    assert statnlp.convert(model, lexicon={"bus": "B AH S"}).vocabulary[3:] == ["bus"]
    with pytest.raises(OptionError, match=r"only one.*lexicon"):
        statnlp.count(TEXT, lexicon=["bus"], vocab=["bus"])
