"""The text files that statnlp writes and reads back: counts, and word classes."""

from pathlib import Path

import pytest

import statnlp

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

V1 = Path(__file__).parent / "v1"
TEXT = ["the cat sat", "the dog sat on the cat", "a", "café 7 <unk>"]  # what both files were made from


def test_text_counts_give_the_model_of_their_text(tmp_path):
    statnlp.train(read_counts=V1 / "counts.txt", out=tmp_path / "kept.slm")
    statnlp.train(TEXT, out=tmp_path / "direct.slm")
    assert (tmp_path / "kept.slm").read_bytes() == (tmp_path / "direct.slm").read_bytes()
    statnlp.count(TEXT, out=tmp_path / "counts.txt", format="text")
    assert (tmp_path / "counts.txt").read_bytes() == (V1 / "counts.txt").read_bytes()


def test_word_classes_give_the_model_of_their_mapping():
    mapping = dict(line.split("\t") for line in (V1 / "classes.tsv").read_text("utf-8").splitlines())
    kept, direct = (
        statnlp.train(TEXT, classes=[classes], heldout=["the cat sat on a dog"])
        for classes in (V1 / "classes.tsv", mapping)
    )
    assert kept.score("the dog sat on a café") == direct.score("the dog sat on a café")


def test_kept_counts_have_their_cut_offs_and_their_side_file():
    model = statnlp.train(V1.with_name("v3") / "cut_offs.counts", smoothing="stupid-backoff")
    assert 10 ** model.logprob("tea", "strong") == pytest.approx(2 / 8)
    assert statnlp.count(read_counts=V1.with_name("v3") / "counts.txt")["TEA,"] == 1
