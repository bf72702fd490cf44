"""Pruning by expected counts, and to a file's size."""

import random
from collections import Counter

import pytest
from reference import expected_counts as reference
from reference.backoff import Backoff

import statnlp
from statnlp.errors import OptionError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

KINDS = {
    "bigrams": {"order": 2},
    "order 4": {"order": 4},
    "order 6": {"order": 6, "smoothing": "witten-bell"},
    "katz": {"order": 3, "smoothing": "katz"},
    "cut-offs": {"order": 4, "prune": (0, 0, 1)},
    "characters": {"order": 5, "tokenizer": "chars"},
    "stupid": {"order": 3, "smoothing": "stupid-backoff"},
}


@pytest.fixture
def slow(tmp_path):
    def read(model):
        model.save(tmp_path / "slow.arpa")
        return Backoff.from_arpa(tmp_path / "slow.arpa")

    return read


def size_at(model, share):
    return model.ngram_counts[0] + int(share * sum(model.ngram_counts[1:]))


@pytest.mark.parametrize("share", [0, 0.1, 0.4])
@pytest.mark.parametrize("kind", KINDS)
def test_it_matches_the_reference_and_keeps_its_promises(sentences, slow, kind, share):
    model = statnlp.train(sentences(80, 25), **KINDS[kind])
    size = size_at(model, share)
    ours = slow(statnlp.prune(model, size=size))
    expected = reference.prune(slow(statnlp.convert(model, normalise=True)), size)
    ngrams = ours.probability.keys()
    assert (len(ngrams), ours.words) == (size, expected.words)
    assert all(ngram[1:] in ngrams and ngram[:-1] in ngrams for ngram in ngrams if len(ngram) > 1)
    assert [ours.total(history) for history in [(), *ngrams]] == pytest.approx([1] * (size + 1), abs=1e-5)
    assert ngrams == expected.probability.keys()
    for ngram in ngrams - {("<s>",)}:
        assert ours.probability[ngram] == pytest.approx(expected.probability[ngram], rel=1e-3), ngram


def test_the_reference_counts_what_the_model_would_write(sentences, slow):
    model = slow(statnlp.train(sentences(40, 4), 3, smoothing="witten-bell"))
    words, generator, seen = sorted(model.words), random.Random(0), Counter()
    history, tokens = ("<s>",), 20_000
    for _ in range(tokens):
        (word,) = generator.choices(words, [model.given(history, word) for word in words])
        seen.update((*history[start:], word) for start in range(len(history) + 1))
        history = ("<s>",) if word == "</s>" else (history[-1], word)
    for ngram, share in reference.count(model)[1].items():
        assert seen[ngram] / tokens == pytest.approx(share, abs=4 * (share / tokens) ** 0.5 + 1e-4), ngram


def test_a_threshold_keeps_as_many_as_have_that_loss(sentences, slow):
    model = statnlp.train(sentences(80, 25), 3)
    whole = slow(model)
    losses = reference.losses(whole.probability | {("<s>",): 0}, *reference.count(whole))
    size = len(whole.words) + sum(loss >= 1e-3 for loss in losses.values())
    assert len(whole.words) < size < len(whole.probability)
    by_size = statnlp.prune(model, size=size)
    assert slow(statnlp.prune(model, threshold=1e-3)).probability == slow(by_size).probability
    assert 1e-3 <= by_size.settings["prune_threshold"] < 1.1e-3


@pytest.mark.parametrize("target", [{"threshold": 0}, {"size": 10**6}, {"file_size": "1G"}], ids=str)
def test_a_model_that_loses_nothing_stays_as_it_is(sentences, slow, tmp_path, target):
    model = statnlp.train(sentences(80, 25), 3)
    same = statnlp.prune(model, out=tmp_path / "same.slm", **target)
    assert slow(same).probability == slow(model).probability


@pytest.mark.parametrize(("size", "most"), [(50_000, 390), (400_000, 251.5)])
def test_wikitext(wikitext, size, most):
    pruned = statnlp.prune(statnlp.train(wikitext / "train.txt.gz", 4), size=size)
    assert sum(pruned.ngram_counts) == size
    assert pruned.evaluate(wikitext / "test.txt.gz").perplexity <= most


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(
            (name, {})
            for name in ("m.arpa", "m.arpa.gz", "m.arpa.zst", "m.arpa.xz", "m.slm", "m.slm.gz", "m.klm")
        ),
        ("m.klm", {"bits": 6}),
        ("m.slm", {"format": "compact"}),
        ("m.slm", {"format": "compact", "bits": 4}),
        ("m.arpa", {"method": "stolcke", "write_unk": "none"}),
    ],
    ids=str,
)
def test_a_file_size_is_nearly_filled(sentences, tmp_path, name, options):
    model, out = statnlp.train(sentences(700, 200), 4, lowercase=True), tmp_path / name
    statnlp.prune(model, threshold=0, out=out, **options)
    for limit in (out.stat().st_size - 1, out.stat().st_size // 2):
        pruned = statnlp.prune(model, file_size=limit, out=out, **options)
        assert 0.95 * limit <= out.stat().st_size <= limit
        assert statnlp.load(out).ngram_counts[1:] == pruned.ngram_counts[1:]


def test_a_file_size_on_the_command_line_counts_the_comments_that_stay(cli, sentences, tmp_path):
    statnlp.train(sentences(500, 100), 3, out=(path := tmp_path / "m.arpa"))
    path.write_bytes(b"# a licence\n" * 400 + path.read_bytes())
    cli("prune", path, "--file-size", "20k", "--out", path)
    assert 0.95 * 20_480 <= path.stat().st_size <= 20_480
    assert path.read_bytes().startswith(b"# a licence")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"file_size": "100b"}, "words alone"),
        *(({"file_size": size}, "file_size.*unit") for size in ("50%", "5", 0, True, "big", 1.5)),
        ({"file_size": "5M", "size": 100}, "one of"),
        ({"file_size": "5M", "out": None}, "`out`"),
        ({"size": 100, "method": "best"}, "method"),
        ({"size": 100, "method": "expected-counts", "history_model": "other.arpa"}, "history_model"),
    ],
    ids=str,
)
def test_bad_options_are_refused(sentences, tmp_path, options, cause):
    with pytest.raises(OptionError, match=cause):
        statnlp.prune(statnlp.train(sentences(50), 2), **{"out": tmp_path / "m.arpa"} | options)
    assert not (tmp_path / "m.arpa").exists()
