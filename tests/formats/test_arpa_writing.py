"""ARPA files as every consumer wants them."""

import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from xopen import xopen

import statnlp
from statnlp._core.arpa import entry_text, word_cells
from statnlp._core.words import Words

pytestmark = pytest.mark.filterwarnings("ignore:.*fallback discounts")


@pytest.fixture(params=[(2, 0), (5, 0), (4, (0, 1, 2)), (3, 1)], ids=str)
def model(request, sentences, tmp_path):
    """A model, which is also saved as model.arpa."""
    order, prune = request.param
    text = [*sentences(), *["café " + "long" * 900 + " <unk> w1"] * 3]
    return statnlp.train(text, order, prune=prune, out=tmp_path / "model.arpa")


def test_the_file_has_the_strictest_layout(model, tmp_path):
    header, *sections, end = (tmp_path / "model.arpa").read_bytes().decode().split("\n\n")
    assert header.split("\n") == [
        "\\data\\",
        *(f"ngram {n}={size}" for n, size in enumerate(model.ngram_counts, 1)),
    ]
    assert end == "\\end\\\n"
    number, shorter = r"\d+(?:\.\d+)?(?:e[-+]\d+)?", {()}
    for order, (section, size) in enumerate(zip(sections, model.ngram_counts, strict=True), 1):
        title, *lines = section.split("\n")
        assert (title, len(lines)) == (f"\\{order}-grams:", size)
        pattern = rf"(?:0|-{number})\t(\S+(?: \S+){{{order - 1}}})" + rf"\t-?{number}" * (order < model.order)
        ngrams = [
            tuple(map(model.vocabulary.index, re.fullmatch(pattern, line)[1].split())) for line in lines
        ]
        assert ngrams == sorted(set(ngrams))
        assert all(ngram[1:] in shorter and ngram[:-1] in shorter for ngram in ngrams)
        shorter = set(ngrams)


def test_reading_the_file_back_gives_the_same_model(model, sentences, tmp_path):
    loaded, probes = statnlp.load(tmp_path / "model.arpa"), sentences(100, 300, 1)
    assert loaded.score_batch(probes).tolist() == model.score_batch(probes).tolist()
    loaded.save(tmp_path / "again.arpa")
    assert (tmp_path / "again.arpa").read_bytes() == (tmp_path / "model.arpa").read_bytes()


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_suffix_compresses(suffix, sentences, tmp_path):
    statnlp.train(sentences(), out=tmp_path / "plain.arpa").save(tmp_path / f"model.arpa.{suffix}")
    plain = (tmp_path / "plain.arpa").read_bytes()
    assert (tmp_path / f"model.arpa.{suffix}").stat().st_size < len(plain) / 2
    with xopen(tmp_path / f"model.arpa.{suffix}", "rb", threads=0) as file:
        assert file.read() == plain


def backoff_texts(values):
    words, values = Words(b"a\n"), np.asarray(values, np.float32)
    pieces = entry_text(words, word_cells(words), np.zeros((len(values), 1), np.uint32), values, values)
    return b"".join(piece.tobytes() for piece in pieces).decode().split()[2::3]


def test_numbers_read_back_to_the_same_float():
    generator = np.random.default_rng(0)
    tens = (10.0 ** np.arange(-44, 39)).astype(np.float32)
    edges = np.concatenate([tens, (2.0 ** np.arange(-149, 128)).astype(np.float32)])
    values = np.concatenate(
        [
            generator.integers(0, 0x7F800000, 50_000, np.uint32).view(np.float32),
            (10 ** generator.uniform(-5, 2.5, 100_000)).astype(np.float32),
            *(np.nextafter(edges, np.float32(side)) for side in (0, np.inf)),
            edges,
        ]
    )
    values = np.concatenate([values, -values])
    assert np.array_equal(np.array(list(map(float, backoff_texts(values))), np.float32), values)


def test_numbers_are_short_and_finite():
    assert backoff_texts([0, -0.0, -1, -0.25, -0.1, 12.5, -np.inf]) == "0 0 -1 -0.25 -0.1 12.5 -99".split()  # noqa: SIM905


def test_kenlm_gives_our_scores(model, sentences, tmp_path):
    theirs = pytest.importorskip("kenlm").Model(str(tmp_path / "model.arpa"))
    for sentence in [*sentences(50), *sentences(100, 300, 1), "café <unk> w1", ""]:
        logprobs, orders, oovs = zip(*theirs.full_scores(sentence), strict=True)
        _, our_logprobs, our_orders, our_oovs, _ = zip(*model.score_tokens(sentence), strict=True)
        assert our_logprobs == pytest.approx(logprobs, abs=1e-5)
        assert (our_orders, our_oovs) == (orders, oovs)


def test_kenlms_query_gives_both_perplexities(model, peer, sentences, tmp_path):
    probes = sentences(100, 300, 1)
    command = [peer("query"), "-v", "summary", tmp_path / "model.arpa"]
    report = subprocess.run(
        command, input="\n".join(probes) + "\n", text=True, capture_output=True, check=True
    )
    theirs, ours = re.findall(r"OOVs:\s+(\S+)", report.stdout), model.evaluate(probes)
    expected = [ours.perplexity, ours.perplexity_excluding_oovs, ours.oovs]
    assert list(map(float, theirs)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("prune", [0, (0, 1)], ids=str)
def test_irstlm_gives_our_perplexity(prune, peer, sentences, tmp_path):
    model, probes = (
        statnlp.train(sentences(), prune=prune, out=tmp_path / "model.arpa"),
        sentences(100, 20, 1),
    )
    (tmp_path / "probes").write_text("".join(f"<s> {probe} </s>\n" for probe in probes))
    command = [peer("irstlm"), "compile-lm", "model.arpa", "--eval=probes"]
    report = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True, check=True)
    perplexity = float(re.search(r" PP=(\S+)", report.stdout + report.stderr)[1])
    assert perplexity == pytest.approx(model.evaluate(probes).perplexity, abs=0.01)


@pytest.mark.skipif(not find_spec("kaldilm"), reason="kaldilm is not installed")
def test_kaldilm_compiles_the_file(model, tmp_path):
    # In a process of its own, since it aborts on a bad file.
    command = [sys.executable, "-m", "kaldilm", "--disambig-symbol=#0", "model.arpa"]
    report = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True, check=True)
    assert "[W]" not in report.stderr
    assert len(report.stdout.splitlines()) >= sum(model.ngram_counts) - 2
