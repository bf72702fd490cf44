"""What is read: any order of entries, gaps, numbers, layouts and sources."""

import bz2
import gzip
import lzma
import math
import os
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest
from reference import arpa_files

import statnlp
from statnlp.errors import StatNLPWarning

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*discount")


def trained_entries(tmp_path, text, order):
    statnlp.train(text, order=order).save(tmp_path / "trained.arpa")
    return arpa_files.entries_of((tmp_path / "trained.arpa").read_text())


def columns(model):
    return [
        np.asarray(column).tobytes()
        for level in model._data.scorer.trie.levels
        for column in (level.offsets, level.words, level.logprob, level.backoff)
    ]


@pytest.mark.parametrize("order", [1, 2, 5, 32])
def test_our_files_read_back_to_the_same_bits(tmp_path, sentences, order, blocks):
    model = statnlp.train(sentences(200), order=order)
    model.save(tmp_path / "model.arpa")
    loaded = statnlp.load(tmp_path / "model.arpa")
    assert loaded.vocabulary == model.vocabulary
    assert columns(loaded) == columns(model)
    assert "smoothing" not in loaded.settings


def test_neither_the_order_of_entries_nor_the_threads_matter(tmp_path, sentences, load_text, binary, blocks):
    entries = trained_entries(tmp_path, sentences(600, 400), 4)
    expected = binary(statnlp.load(tmp_path / "trained.arpa"))
    for threads in (1, 3):
        assert binary(load_text(arpa_files.lines_of(entries, 4, seed=threads), threads=threads)) == expected


@pytest.mark.parametrize("seed", range(12))
def test_gaps_are_filled_and_no_score_changes(load_text, binary, seed, blocks):
    generator = random.Random(seed)
    order, words = generator.randint(2, 7), [f"w{i}" for i in range(generator.choice([2, 5, 40]))]
    ngrams = [(word,) for word in ["<unk>", "<s>", "</s>", *words]]
    long = [tuple(generator.choices(words, k=order)) for _ in range(60)]
    kept = generator.choice([0.1, 0.6, 0.95])
    ngrams += [ngram for ngram in sorted(arpa_files.closure(long)) if generator.random() < kept]
    entries = {
        ngram: (-generator.randint(0, 99) / 16, generator.randint(-40, 9) / 16 * (len(ngram) < order))
        for ngram in ngrams
    }
    model = load_text(arpa_files.lines_of(entries, order, seed))
    binary(model)
    lengths = [len(ngram) for ngram in arpa_files.closure(entries)]
    assert model.ngram_counts == tuple(map(lengths.count, range(1, order + 1)))
    for ngram in [*arpa_files.closure(long), *(tuple(generator.choices(words, k=order)) for _ in range(200))]:
        assert model.logprob(ngram[-1], ngram[:-1]) == arpa_files.logprob(entries, ngram)


@pytest.mark.parametrize("gap", [None, 2, 3, 4])
def test_suffixes_in_lmplz_order_are_looked_up_only_if_one_is_absent(
    tmp_path, sentences, load_text, binary, caplog, gap, blocks
):
    entries = trained_entries(tmp_path, sentences(60), 5)
    size = len(entries)
    if gap:
        del entries[
            next(
                ngram for ngram in entries if len(ngram) == gap and ngram[-1] == "</s>" and ngram[0] != "<s>"
            )
        ]
    expected = binary(load_text(arpa_files.lines_of(entries, 5, seed=0)))
    caplog.set_level("DEBUG", "statnlp")
    model = load_text(arpa_files.lines_of(dict(sorted(entries.items(), key=lambda item: item[0][::-1])), 5))
    assert ("may lack suffixes" in caplog.text) == bool(gap and blocks != "spilled")
    assert sum(model.ngram_counts) == size
    assert binary(model) == expected


def test_a_model_without_some_suffixes_scores_as_in_kenlm(tmp_path, sentences, load_text):
    kenlm = pytest.importorskip("kenlm")
    entries, generator = trained_entries(tmp_path, sentences(), 4), random.Random(0)
    histories = {ngram[:-1] for ngram in entries}
    kept = {
        ngram: values
        for ngram, values in entries.items()
        if len(ngram) == 1 or ngram in histories or generator.random() < 0.7
    }
    assert len(arpa_files.closure(kept)) > len(kept)
    model = load_text(arpa_files.lines_of(kept, 4, seed=0))
    peer = kenlm.Model(str(tmp_path / "model.arpa"))
    text = sentences(100) + sentences(100, 250, seed=1)
    assert model.score_batch(text) == pytest.approx([peer.score(line) for line in text], abs=1e-4)


def test_lmplz_files_score_as_in_kenlm(tmp_path, corpus, sentences, peer):
    kenlm = pytest.importorskip("kenlm")
    path = tmp_path / "lmplz.arpa"
    options = ["-o", "4", "-S", "40M", "--discount_fallback", "--prune", "0", "0", "1"]
    subprocess.run(
        [peer("lmplz"), *options, "--text", corpus, "--arpa", path], check=True, capture_output=True
    )
    theirs, text = kenlm.Model(str(path)), sentences(100) + sentences(100, 250, seed=1)
    assert statnlp.load(path).score_batch(text) == pytest.approx(list(map(theirs.score, text)), abs=1e-4)


def test_numbers_are_rounded_as_python_rounds_them(load_text):
    generator = random.Random(0)
    spellings = ["-inf", "-INF", "-Infinity", "-99", "-0", "+0", "-.5", "-5.", "-1e-50", "-1e50", "-007.50"]
    spellings += ["-1E+2", "-0." + "0" * 400 + "1e400", "-" + "9" * 30, "-1e-99999999999999999999", "-1e-42"]
    for _ in range(3000):
        value = -generator.random() * 10 ** generator.randint(-6, 2)
        spellings.append(f"{value:.{generator.randint(0, 20)}{generator.choice('feg')}}")
    words = ["<unk>", "<s>", "</s>", *(f"w{at:05}" for at in range(len(spellings) - 3))]
    lines = [f"{number} {word} {number}" for number, word in zip(spellings, words, strict=True)]
    header = ["\\data\\", f"ngram 1={len(words)}", "ngram 2=0", "\\1-grams:"]
    level = load_text([*header, *lines, "\\end\\"])._data.scorer.trie.levels[0]
    with np.errstate(over="ignore"):
        expected = np.array(list(map(float, spellings)), np.float32) + np.float32(0)
    assert level.logprob.tobytes() == level.backoff.tobytes() == expected.tobytes()


def test_zero_keeps_its_spelling(load_text, base):
    model = load_text(base.replace("-0.6\tred\t", "-inf\tred\t").replace("-0.7\tfox", "-99\tfox"))
    assert (model.logprob("red"), model.logprob("fox")) == (-math.inf, -99)


LAYOUTS = {
    "CR": lambda text: text.replace("\n", "\r"),
    "CRLF and a BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR CR LF": lambda text: text.replace("\n", "\r\r\n"),
    "no last line end": str.rstrip,
    "padded": lambda text: text.replace("\n", " \t\n \t\n  ").replace("\t", " \t  "),
    "widely padded": lambda text: text.replace("\t", " " * 700).replace("\n", "\n" * 700),
    "IRSTLM's counts": lambda text: text.replace("ngram ", "ngram  ").replace("=", "=       "),
    "a preamble": lambda text: "mark: \\data\\\n\\data\\ comes next\n\\1-grams:\nngram 1=1\n\\end\\\n" + text,
    "blank lines after": lambda text: text + "\n \n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(load_text, binary, base, layout, blocks):
    assert binary(load_text(LAYOUTS[layout](base))) == binary(load_text(base))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "utf-8-sig", "cp1252"])
def test_encodings(load_text, binary, base, encoding, blocks):
    text = base.replace("red", "rosé")
    assert binary(load_text(text.encode(encoding), encoding=encoding)) == binary(load_text(text))


def test_a_preamble_need_not_be_utf8(load_text, base):
    assert load_text(b"caf\xe9\n" + base.encode()).order == 3


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed_files(load_text, binary, base, compress):
    assert binary(load_text(compress(base.encode()))) == binary(load_text(base))


@pytest.mark.parametrize("simd", ["portable", "sse2", "avx2"])
def test_a_pipe_with_each_kind_of_vector_code(tmp_path, sentences, load_text, binary, simd):
    entries = trained_entries(tmp_path, sentences(), 4)
    text = "\r\n".join(arpa_files.lines_of(entries, 4, seed=0))
    piped = subprocess.run(
        [sys.executable, "-c", "import statnlp; statnlp.load('-').save('-', format='binary')"],
        input=gzip.compress(text.encode()),
        env=os.environ | {"STATNLP_SIMD": simd},
        capture_output=True,
        check=True,
    )
    assert piped.stdout == binary(load_text(text))


@pytest.mark.parametrize(
    "word",
    ["\\end\\", "\\2-grams:", "-0.5", "a\vb\f", "a\u2028b\x85", "x" * 2**20, "<UNK>"],
    ids=lambda word: ascii(word[:12]),
)
def test_any_word(load_text, base, word):
    model = load_text(base.replace("fox", word))
    assert word in model.vocabulary
    assert model.ngram_counts == (6, 5, 2)


def test_another_spelling_stands_in_for_a_missing_unk(load_text, base):
    text = base.replace("-0.6\tred runs", "-0.6\tred <unk>")
    for spelling, options in [("<UNK>", {}), ("[UNK]", {"unk": "[UNK]"})]:
        model = load_text(text.replace("<unk>", spelling), **options)
        assert spelling not in model.vocabulary
        assert model.logprob("wolf", "red") == model.logprob(spelling, "red") == pytest.approx(-0.6)


def test_the_tokenizer_applies(load_text, base):
    model = load_text(base, tokenizer="words", lowercase=True)
    assert model.score("Red\u00a0FOX!") == load_text(base).score("red fox !")


def test_an_empty_order_may_lack_its_heading(load_text, base):
    model = load_text(base.replace("ngram 3=2", "ngram 3=2\nngram 4=0"))
    assert model.ngram_counts == (6, 5, 2, 0)
    assert model.score("red fox runs") == load_text(base).score("red fox runs")


def test_a_missing_start_marker_is_added(load_text):
    with pytest.warns(StatNLPWarning, match="has no <s>"):
        model = load_text(["\\data\\", "ngram 1=2", "\\1-grams:", "-1 <unk>", "-2 </s>", "\\end\\"])
    assert model.score("a") == -3


def test_rounding_above_zero_becomes_zero(load_text, base):
    with pytest.warns(StatNLPWarning, match="line 22: .*above 0"):
        model = load_text(base.replace("-0.1\t<s>", "9e-5\t<s>"))
    assert model.logprob("fox", "<s> red") == 0


def test_text_after_the_end_is_reported(load_text, base):
    with pytest.warns(StatNLPWarning, match="line 25: .*after"):
        assert load_text(base + base).ngram_counts == (6, 5, 2)


@pytest.mark.parametrize("seed", range(6))
def test_the_first_duplicate_wins_and_its_repeat_is_named(
    tmp_path, sentences, load_text, binary, seed, blocks
):
    generator = random.Random(seed)
    entries = trained_entries(tmp_path, sentences(60), 4)
    if seed % 2:
        entries = {ngram: entries[ngram] for ngram in entries if len(ngram) != 2 or generator.random() < 0.3}
    lines = arpa_files.lines_of(entries, 4, seed)
    expected = binary(load_text(lines))
    for order in range(1 + seed // 2, 5):
        first = lines.index(f"\\{order}-grams:") + 1
        for _ in range(20):
            last = lines.index("", first)
            original = generator.randrange(first, last)
            lines.insert(generator.randint(original + 1, last), "-77\t" + lines[original].split("\t")[1])
        lines[order] = f"ngram {order}={last + 1 - first}"
    repeats = [number for number, line in enumerate(lines, 1) if line.startswith("-77\t")]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = load_text(lines)
    assert len(caught) == 1
    assert f"line {repeats[0]}: " in str(caught[0].message)
    assert f" {len(repeats) - 1} more" in str(caught[0].message)
    assert binary(model) == expected
