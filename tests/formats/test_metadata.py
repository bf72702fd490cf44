"""A model keeps its tokenizer in every format, and a file's name chooses its format."""

import gzip
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import statnlp
from statnlp.errors import FormatError, InputError, OptionError

TEXT = ["The bus left.", "A man's dog waited, and the Bus came.", "The man left the bus!"] * 2
PROBE = "The Man\u2019s bus came."
V3 = Path(__file__).parent / "v3"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(**options):
    options = {"tokenizer": "words", "lowercase": True, "fold": True} | options
    return statnlp.train(TEXT, smoothing="witten-bell", **options)


def words(model):
    return [token.word for token in model.score_tokens(PROBE)][:-1]


@pytest.fixture
def pieces():
    sentencepiece = pytest.importorskip("sentencepiece")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT), model_prefix="sp", model_type="bpe", vocab_size=40, minloglevel=2
    )
    return {"tokenizer": "sp.model", "lowercase": False, "fold": False}


@pytest.mark.parametrize("name", ["m.arpa", "m.lm.gz", "m.klm", "m.slm"])
@pytest.mark.parametrize("options", [{}, {"tokenizer": "chars"}, {"tokenizer": "whitespace", "unk": "dog"}])
def test_every_format_keeps_the_tokenizer_through_every_transform(name, options):
    model = train(**options)
    model.save(name)
    statnlp.prune(name, threshold=0, out="pruned.klm")
    statnlp.mix([name, "pruned.klm"], weights=[0.5, 0.5], out="mixed.arpa")
    statnlp.convert("mixed.arpa", out="last.slm")
    for path in (name, "last.slm"):
        assert statnlp.load(path).score(PROBE) == pytest.approx(model.score(PROBE), abs=1e-4)


def test_the_default_tokenizer_leaves_no_trace():
    train(out="m.klm")
    for name in ("m.arpa", "m.klm"):
        statnlp.train(TEXT, smoothing="witten-bell", out=name)
    assert Path("m.arpa").read_text().startswith("\\data\\")
    assert sorted(os.listdir()) == ["m.arpa", "m.klm"]


@pytest.mark.parametrize("name", ["m.arpa", "m.klm"])
def test_options_override_what_is_noted(name):
    train(out=name)
    assert words(statnlp.load(name, tokenizer="whitespace")) == PROBE.split()
    assert words(statnlp.load(name, tokenizer="words")) == words(train())
    assert words(statnlp.load(name, lowercase=False))[:3] == ["The", "Man", "'"]
    assert "fold" not in statnlp.load(name, fold=False).settings


def test_words_does_not_fold_for_a_file_that_says_nothing():
    statnlp.train(TEXT, smoothing="witten-bell", out="m.arpa")
    plain = statnlp.load("m.arpa", tokenizer="words", lowercase=True)
    assert "fold" not in plain.settings
    with pytest.raises(InputError, match="fold"):
        statnlp.mix([plain, train()], weights=[0.5, 0.5])


@pytest.mark.parametrize("start, end", [(b"\xef\xbb\xbf", b"\r\n"), (b"Made last week\r", b"\r")])
def test_the_comment_survives_an_editor(start, end):
    train(out="m.arpa")
    Path("m.arpa").write_bytes(start + Path("m.arpa").read_bytes().replace(b"\n", end))
    assert words(statnlp.load("m.arpa")) == words(train())


def test_a_comment_that_is_not_understood_is_refused():
    train(out="m.arpa")
    Path("m.arpa").write_text(Path("m.arpa").read_text().replace("{", '{"stem": true, '))
    with pytest.raises(FormatError, match="upgrade"):
        statnlp.load("m.arpa")
    assert words(statnlp.load("m.arpa", tokenizer="whitespace")) == PROBE.split()


def test_a_side_file_of_other_content_is_refused():
    train(out="m.klm")
    statnlp.train(TEXT, smoothing="witten-bell", out="other.klm")
    shutil.copy("other.klm", "m.klm")
    with pytest.raises(FormatError, match=r"m\.klm\.statnlp"):
        statnlp.load("m.klm")
    assert words(statnlp.load("m.klm", tokenizer="whitespace")) == PROBE.split()


def test_a_side_file_is_found_through_a_link_and_after_compressing():
    train(out="m.klm")
    os.symlink("m.klm", "link")
    Path("m.klm.gz").write_bytes(gzip.compress(Path("m.klm").read_bytes()))
    assert words(statnlp.load("link")) == words(statnlp.load("m.klm.gz")) == words(train())


@pytest.mark.parametrize("name", ["m.arpa", "m.klm"])
def test_the_penalty_for_unknown_words_is_kept(name):
    model = statnlp.train(TEXT, smoothing="witten-bell").with_unk_penalty(-3)
    model.save(name)
    assert statnlp.load(name).score("zebra") == pytest.approx(model.score("zebra"))


@pytest.mark.parametrize("name", ["m.arpa", "m.klm"])
def test_a_subword_model_is_copied_to_a_folder_that_lacks_it(name, pieces):
    model = train(**pieces, out="m.slm")
    os.mkdir("made")
    os.remove("sp.model")
    statnlp.convert("m.slm", out=f"made/{name}")
    os.rename("made", "moved")
    assert statnlp.load(f"moved/{name}").score(PROBE) == pytest.approx(model.score(PROBE))


@pytest.mark.parametrize("name", ["m.arpa", "m.klm"])
def test_a_missing_subword_model_is_refused_only_for_raw_text(name, pieces):
    model = train(**pieces, out=name)
    os.rename("sp.model", "away.model")
    Path("sp.model").write_text("something else")
    statnlp.prune(name, threshold=0, out="pruned.slm")
    statnlp.mix([name, "pruned.slm"], weights=[0.5, 0.5], out="mixed.klm")
    statnlp.convert("mixed.klm", out="last.arpa")
    tokens = ["\u2581bus"]
    for path in (name, "pruned.slm", "last.arpa"):
        lacking = statnlp.load(path)
        for use in (lacking.score, lacking.predict, lambda text, of=lacking: of.evaluate([text])):
            with pytest.raises(OptionError, match="subword model"):
                use(PROBE)
        assert lacking.score(tokens) == pytest.approx(model.score(tokens), abs=1e-4)
        assert lacking.predict()
        with pytest.raises(OptionError, match="tokenizer"):
            lacking.generate(seed=0)
        found = statnlp.load(path, tokenizer="away.model")
        assert found.score(PROBE) == pytest.approx(model.score(PROBE), abs=1e-4)


def test_kenlm_skips_the_comment(peer):
    model = train(out="m.arpa")
    line = " ".join(words(model)) + "\n"
    result = subprocess.run([peer("query"), "m.arpa"], input=line, capture_output=True, text=True, check=True)
    total = float(result.stdout.partition("Total: ")[2].split()[0])
    assert total == pytest.approx(model.score(PROBE), abs=1e-4)


def test_kaldi_skips_the_comment():
    kaldilm = pytest.importorskip("kaldilm")
    train(out="m.arpa")
    Path("bare.arpa").write_text(Path("m.arpa").read_text().partition("\n")[2])
    assert kaldilm.arpa2fst("m.arpa") == kaldilm.arpa2fst("bare.arpa") != ""


def test_irstlm_skips_the_comment(peer):
    train(out="m.arpa")
    Path("bare.arpa").write_text(Path("m.arpa").read_text().partition("\n")[2])
    for name in ("m", "bare"):
        command = [peer("irstlm"), "compile-lm", "--text=yes", f"{name}.arpa", f"{name}.out"]
        subprocess.run(command, capture_output=True, check=True)
    assert "the bus" in Path("m.out").read_text() == Path("bare.out").read_text()


def test_pocketsphinx_skips_the_comment():
    pocketsphinx = pytest.importorskip("pocketsphinx")
    model = train(out="m.arpa")
    theirs = pocketsphinx.LogMath().log_to_log10(
        pocketsphinx.NGramModel.readfile("m.arpa").prob(["bus", "the"])
    )
    assert theirs == pytest.approx(model.logprob("bus", "the"), abs=1e-3)


@pytest.mark.parametrize("name", ["model.slm", "model.arpa", "model.klm"])
def test_version_3_files_still_open(name):
    assert statnlp.load(V3 / name).score(PROBE) == pytest.approx(train().score(PROBE))


def test_version_3_counts_still_open():
    assert statnlp.Counts.load(V3 / "ngrams.counts")["Man\u2019s"] == 2


@pytest.mark.parametrize(
    "start, names",
    [
        (b"\\data\\", ["m.lm", "m.LM.gz", "m.kn.gz", "m.arpa.txt"]),
        (b"mmap lm", ["m.klm", "m.binary", "m.arpa.bin", "m.kenlm"]),
        (b"\x89statnlp", ["m.slm", "m.bin", "lm.bin", "m.slm.gz", "film"]),
    ],
)
def test_the_name_chooses_the_format(start, names):
    model = statnlp.train(TEXT, smoothing="witten-bell")
    for name in names:
        model.save(name)
        content = Path(name).read_bytes()
        assert (gzip.decompress(content) if name.endswith(".gz") else content).startswith(start), name


@pytest.mark.parametrize("name", ["m.xlsx", "m.json.gz", "m.fst", "m.lm.bin", "m.klm.gz", "m.arpa.zip"])
def test_a_name_that_we_cannot_honour_is_refused_before_the_work(name):
    with pytest.raises(OptionError, match=r"cannot (write|read)"):
        statnlp.train("absent.txt", out=name)
    assert not os.listdir()


def test_format_wins_over_the_name():
    for name in ("m.xlsx", "m.klm"):
        train(out=name, format="arpa")
        assert "\\data\\" in Path(name).read_text()
