"""Modified Kneser-Ney against a slow reference, lmplz and published figures; and `train`'s options."""

import os
import random
import subprocess
import sys
from collections import Counter

import pytest
from reference.modified_kneser_ney import estimate, largest_difference, read_arpa

import statnlp
from statnlp.errors import InputError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore:.*fallback discounts")


@pytest.mark.parametrize("seed", range(60))
def test_random_corpora_match_the_reference(seed, sentences, entries):
    choose = random.Random(seed).choice
    text = sentences(choose([1, 2, 10, 100, 400]), choose([1, 2, 5, 30, 300]), seed)
    if seed % 3 == 0:
        text = [sentence.replace("w1 ", "<unk> ") for sentence in text]
    order = choose([1, 2, 3, 4, 5, 7])
    prune = choose([(0,), (0,), (0, 1), (0, 0, 1), (1,), (1, 2, 5), (0, 1000), (1000,)])[:order]
    model = statnlp.train(text, order, prune=prune)
    assert largest_difference(entries(model), estimate(text, order, prune)) < 1e-5


@pytest.mark.parametrize("order", range(1, 33))
def test_every_order_matches_the_reference(order, sentences, entries):
    pieces = sentences(24, 3 if order % 2 else 300, order)
    text = [" ".join(pieces[start : start + 8]) for start in (0, 1, 3, 8, 16)] + pieces[:3]
    model = statnlp.train(text, order)
    assert model.order == order
    assert model.ngram_counts[-1] > 0
    assert largest_difference(entries(model), estimate(text, order)) < 1e-5


def test_orders_longer_than_any_sentence_are_empty(entries):
    model = statnlp.train(["a", "a b"], 7)
    assert model.ngram_counts == (5, 4, 3, 1, 0, 0, 0)
    assert largest_difference(entries(model), estimate(["a", "a b"], 7)) < 1e-5


def test_long_ngrams_over_more_than_65536_words_match_the_reference(entries):
    words = [f"w{number}" for number in range(66_000)]
    text = [" ".join(words[start : start + 40]) for start in range(0, len(words), 40)]
    text += [" ".join(words[start : start + 12]) for start in range(0, 500, 3)]
    assert largest_difference(entries(statnlp.train(text, 6)), estimate(text, 6)) < 1e-5


@pytest.mark.parametrize(
    ("order", "prune"),
    [(1, [0]), (2, [0]), (3, [0]), (6, [0]), (3, [0, 1]), (5, [0, 0, 1]), (3, [1]), (4, [2, 2, 3, 5])],
)
def test_every_value_matches_lmplz(order, prune, peer, sentences, entries, tmp_path):
    # lmplz takes discounts from the raw counts of the n-grams that sort last; a new last word makes those 1.
    text = [*sentences(2000, 3000), "w0 w1 w2 w3 w4 last"]
    (tmp_path / "text").write_text("\n".join(text) + "\n")
    options = f"-o {order} -S 64M -T . --discount_fallback --text text --arpa lmplz.arpa --prune".split()
    subprocess.run([peer("lmplz"), *options, *map(str, prune)], cwd=tmp_path, check=True, capture_output=True)
    model = statnlp.train(text, order, prune=prune)
    assert largest_difference(entries(model), read_arpa(tmp_path / "lmplz.arpa")) < 1e-5


@pytest.mark.parametrize(
    ("order", "prune", "sizes", "perplexity"),
    [
        (3, None, (33_279, 619_591, 1_398_959), 230.886),
        (5, None, (33_279, 619_591, 1_398_959, 1_794_725, 1_914_265), 224.811),
        (5, (0, 0, 1), (33_279, 619_591, 201_431, 108_311, 52_179), 230.509),
    ],
)
def test_wikitext_gives_kenlms_figures(order, prune, sizes, perplexity, wikitext):
    model = statnlp.train(wikitext / "train.txt.gz", order, prune=prune)
    result = model.evaluate(wikitext / "test.txt.gz")
    assert model.ngram_counts == sizes
    assert result.tokens == 244_102
    assert result.perplexity == pytest.approx(perplexity, abs=0.005)


@pytest.mark.parametrize("options", [{}, {"prune": (0, 1)}, {"vocab_size": 5000}], ids=str)
def test_bytes_depend_on_neither_threads_nor_line_order(options, sentences, tmp_path):
    text = sentences(15_000, 20_000) * 6  # several blocks
    files = set()
    for threads in (1, 2, 7):
        statnlp.train(text, 4, threads=threads, out=tmp_path / "model", **options)
        files.add((tmp_path / "model").read_bytes())
        random.Random(threads).shuffle(text)
    assert len(files) == 1


def test_bytes_do_not_depend_on_the_vector_instructions(corpus, cli):
    results = set()
    for level in ("portable", "sse2", "avx2", "best"):
        env = os.environ | {"STATNLP_SIMD": level}
        model = cli("train", corpus, "--out", "-", "--format", "binary", binary=True, env=env).stdout
        results.add((model, cli("evaluate", "-", corpus, "--json", stdin=model, env=env).stdout))
    assert len(results) == 1


def keeping(words, text):
    return [" ".join(word if word in words else "<unk>" for word in line.split()) for line in text]


def test_a_fixed_vocabulary_maps_other_words_and_keeps_unseen_ones(sentences, entries, tmp_path):
    text, words = sentences(), ["w1", "w2", "w30", "never"]
    expected = estimate(keeping(words, text), 3, unseen_words=["never"])
    (tmp_path / "words").write_bytes(b"\xef\xbb\xbfw1\r\n\r\nw2 w30\r\n<s>\r\nw1\r\nnever")
    for vocab in (words, set(words), iter(words), tmp_path / "words"):
        assert largest_difference(entries(statnlp.train(text, vocab=vocab)), expected) < 1e-5


@pytest.mark.parametrize("min_count", [1, 2, 9])
def test_min_count_keeps_the_frequent_words(min_count, sentences, entries):
    text = sentences()
    words = {word for word, count in Counter(" ".join(text).split()).items() if count >= min_count}
    model = statnlp.train(text, min_count=min_count)
    assert largest_difference(entries(model), estimate(keeping(words, text), 3)) < 1e-5


@pytest.mark.parametrize("size", [1, 50, 120, 10**6])
def test_vocab_size_keeps_the_most_frequent_words_and_breaks_ties_by_spelling(size, sentences, entries):
    text = sentences()
    counts = Counter(" ".join(text).split())
    words = sorted(counts, key=lambda word: (-counts[word], word))[:size]
    model = statnlp.train(text, vocab_size=size)
    assert largest_difference(entries(model), estimate(keeping(words, text), 3)) < 1e-5


def test_the_vocabulary_is_the_markers_and_then_byte_order():
    words = [
        "é",
        "z",
        "A",
        "!",
        "ab",
        "a",
        "a" * 11,
        "a" * 12,
        "a" * 40 + "b",
        "a" * 40,
        "😀",
        "\uffff",
        "\x01",
    ]
    vocabulary = statnlp.train([words]).vocabulary
    assert list(vocabulary) == ["<unk>", "<s>", "</s>", *sorted(words, key=str.encode)]
    assert [vocabulary.index(word) for word in vocabulary] == list(range(len(vocabulary)))
    assert "absent" not in vocabulary
    with pytest.raises(ValueError, match="absent"):
        vocabulary.index("absent")


def test_too_little_text_warns_of_the_fallback_discounts():
    with pytest.warns(statnlp.StatNLPWarning, match="fallback") as caught:
        statnlp.train(["a b"])
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"order": order}, "1 to 32") for order in (0, 33, 2.5, "3", True)),
        ({"prune": (1, 0)}, "fall"),
        ({"prune": (0, 0, 1, 1)}, "the order is 3"),
        *(({"prune": prune}, "prune") for prune in (-1, "001", (), 0.5)),
        ({"min_count": 2, "vocab_size": 5}, "only one"),
        ({"vocab_size": 0}, "at least 1"),
        ({"smoothing": "magic"}, "modified-kneser-ney"),
        ({"tokenizer": "magic"}, "whitespace"),
        ({"unk": "two words"}, "one word"),
        ({"threads": 0}, "at least 1"),
        ({"format": "arpa"}, "out"),
    ],
    ids=str,
)
def test_bad_options_are_refused_before_the_text_is_read(options, message):
    text = iter(["a b"])
    with pytest.raises(OptionError, match=message):
        statnlp.train(text, **options)
    assert next(text) == "a b"


def test_an_empty_vocabulary_is_refused():
    with pytest.raises(InputError, match="no words"):
        statnlp.train(["a b"], vocab=[])


def test_the_library_prints_nothing_and_imports_little(corpus):
    script = (
        "import statnlp, sys; statnlp.train(sys.argv[1], 2).evaluate(sys.argv[1]);"
        "assert not {'scipy', 'sklearn', 'matplotlib', 'rich', 'xopen', 'dask', 'click'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-Wignore", "-c", script, corpus], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_every_public_name_exists():
    assert all(hasattr(statnlp, name) for name in dir(statnlp))
    assert set(statnlp._HOMES) < set(statnlp.__all__)


@pytest.mark.parametrize(
    "call",
    [
        lambda path, model: statnlp.train(str(path), out=path),
        lambda path, model: statnlp.train([path], out=path),
        lambda path, model: statnlp.train(statnlp.Corpus(path), out=str(path)),
        lambda path, model: statnlp.train(["a b"], smoothing="jelinek-mercer", heldout=path, out=path),
        lambda path, model: statnlp.count(path, out=path),
        lambda path, model: statnlp.mix([model, model], heldout=path, out=path),
        lambda path, model: statnlp.convert(model, vocab=path, out=path),
        lambda path, model: statnlp.score_files(model, path, out=path),
    ],
)
def test_out_may_not_replace_an_input_text(call, corpus):
    before = corpus.read_bytes()
    with pytest.raises(OptionError, match="also an input"):
        call(corpus, statnlp.train(corpus))
    assert corpus.read_bytes() == before
