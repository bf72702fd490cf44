"""Other toolkits' spellings of the markers, in the files that are read and written."""

import itertools
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from reference.modified_kneser_ney import read_arpa

import statnlp
from statnlp.errors import FormatError, OptionError, StatNLPWarning

INPUTS = Path(__file__).parents[1] / "inputs"
UPPER = INPUTS / "unk_renamed.arpa"


def unknown_ngrams(path):
    return {ngram for ngram in read_arpa(path) if any("unk" in word.lower() for word in ngram)}


def probability(entries, ngram):
    if ngram in entries:
        return 10 ** entries[ngram][0]
    return 10 ** (entries.get(ngram[:-1], (0, 0))[1] or 0) * probability(entries, ngram[1:])


def through_binary(out):
    statnlp.convert(UPPER, out=out.with_suffix(".slm"))
    statnlp.convert(out.with_suffix(".slm"), out=out)


@pytest.mark.parametrize(
    "write",
    [
        lambda out: statnlp.convert(UPPER, out=out),
        lambda out: statnlp.convert(UPPER, normalise=True, out=out),
        lambda out: statnlp.prune(UPPER, threshold=1e-9, out=out),
        lambda out: statnlp.mix(
            [statnlp.train(["A B"], 1, smoothing="laplace"), UPPER], weights=[0.5, 0.5], out=out
        ),
        lambda out: pickle.loads(pickle.dumps(statnlp.load(UPPER))).save(out),
        through_binary,
    ],
)
def test_the_inputs_spelling_stays(write, tmp_path):
    write(tmp_path / "out.arpa")
    assert unknown_ngrams(tmp_path / "out.arpa") == {("<UNK>",), ("<UNK>", "LEAVES"), ("THE", "<UNK>")}


@pytest.mark.parametrize("word", ["<unk>", "[unknown-é]"])
def test_a_chosen_spelling_changes_nothing_else(word, tmp_path):
    statnlp.convert(UPPER, out=tmp_path / "kept.arpa")
    statnlp.convert(UPPER, out=tmp_path / "chosen.arpa", write_unk=word)
    expected = (tmp_path / "kept.arpa").read_bytes().replace(b"<UNK>", word.encode())
    assert (tmp_path / "chosen.arpa").read_bytes() == expected


def test_kaldi_skips_no_ngram(tmp_path):
    pytest.importorskip("kaldilm")
    words = ["<eps>", *(ngram[0] for ngram in read_arpa(UPPER) if len(ngram) == 1), "#0"]
    (tmp_path / "words.txt").write_text("".join(f"{word} {id}\n" for id, word in enumerate(words)))
    skipped = []
    for write_unk in (None, "<unk>"):
        statnlp.convert(UPPER, normalise=True, out=tmp_path / "out.arpa", write_unk=write_unk)
        command = ["-m", "kaldilm", "--read-symbol-table=words.txt", "--disambig-symbol=#0", "out.arpa"]
        result = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, check=True)
        skipped.append(result.stderr.count(b"skipped"))
    assert skipped == [0, 3]


@pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
@pytest.mark.parametrize("smoothing", ["modified-kneser-ney", "katz", "witten-bell", "mle", "laplace"])
@pytest.mark.parametrize(("order", "vocab_size"), [(1, 8), (3, 8), (3, None)])
def test_a_closed_vocabulary_sums_to_one(smoothing, order, vocab_size, sentences, tmp_path):
    out, text = tmp_path / "closed.arpa", sentences(60, 12)
    model = statnlp.train(text, order, smoothing=smoothing, vocab_size=vocab_size, out=out, write_unk="none")
    assert not unknown_ngrams(out)
    entries = read_arpa(out)
    words = [ngram[0] for ngram in entries if len(ngram) == 1]
    for history in itertools.product(set(words) - {"</s>"}, repeat=order - 1):
        total = sum(probability(entries, (*history, word)) for word in words if word != "<s>")
        assert total == pytest.approx(1, abs=1e-5), history
    again = statnlp.convert(out, out=tmp_path / "again.arpa", write_unk="none")
    assert again.ngram_counts == model.ngram_counts
    assert (tmp_path / "again.arpa").read_bytes() == out.read_bytes()


@pytest.mark.parametrize("word", ["", "a b", "<s>", 3, "THE"])
def test_a_bad_spelling_is_refused(word, tmp_path):
    with pytest.raises(OptionError, match=r"write.unk"):
        statnlp.convert(UPPER, out=tmp_path / "out.arpa", write_unk=word)
    assert not list(tmp_path.iterdir())


def test_an_inherited_spelling_gives_way_to_a_word(tmp_path):
    other = statnlp.train(["A <UNK>"], 1, smoothing="laplace")
    with pytest.warns(StatNLPWarning, match="ordinary"):
        statnlp.mix([UPPER, other], weights=[0.5, 0.5], out=tmp_path / "out.arpa")
    assert {("<unk>",), ("<UNK>",)} <= unknown_ngrams(tmp_path / "out.arpa")


def test_a_file_whose_unk_line_was_cut(tmp_path):
    with pytest.warns(StatNLPWarning, match="grep -v unk"):
        assert statnlp.load(INPUTS / "unk_line_cut.arpa").score("sil k aa sil") == pytest.approx(-1.85)
    text = (INPUTS / "unk_line_cut.arpa").read_text()
    for old, new in [("1=         6", "1=7"), ("\taa\t", "\t<unk>\t"), ("-0.9\t</s>", "-0.9\tt")]:
        (tmp_path / "short.arpa").write_text(text.replace(old, new))
        with pytest.raises(FormatError, match="but 5 are found"):
            statnlp.load(tmp_path / "short.arpa")


@pytest.mark.filterwarnings("ignore:.*has no <unk>")
@pytest.mark.parametrize(("start", "end"), [("!ENTER", "!EXIT"), ("<S>", "</S>")])
def test_other_sentence_markers(start, end, tmp_path):
    text = (INPUTS / "htk_markers.arpa").read_text().replace("!ENTER", start).replace("!EXIT", end)
    (tmp_path / "other.arpa").write_text(text)
    assert statnlp.load(tmp_path / "other.arpa").score("yes no") == pytest.approx(-0.65)
    (tmp_path / "both.arpa").write_text(text.replace("yes", "<s>").replace("no", "</s>"))
    assert {start, end} < set(statnlp.load(tmp_path / "both.arpa").vocabulary)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_sphinx_binary_is_named(encoding):
    with pytest.raises(FormatError, match=r"Sphinx"):
        statnlp.load(INPUTS / "sphinx_binary.lm.bin.gz", encoding=encoding)
