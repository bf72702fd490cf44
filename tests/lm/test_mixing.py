"""`mix`, `prune`, `convert` and the check of sums, against the slow reference."""

import json
import math
import os
import random

import numpy as np
import pytest
from reference import backoff as reference

import statnlp
from statnlp.errors import InputError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


@pytest.fixture
def slow(tmp_path):
    def read(model):
        model.save(tmp_path / "slow.arpa")
        return reference.Backoff.from_arpa(tmp_path / "slow.arpa")

    return read


@pytest.fixture
def models(sentences):
    """models(3, 2): one of each order. Their words differ, and each has <unk> in its histories."""

    def make(*orders, seed=0, **options):
        generator, made = random.Random(seed), []
        for number, order in enumerate(orders):
            names = (f"only{number}", "<unk>", f"z{number}")
            renamed = {
                f"w{rank}": name for rank, name in zip(generator.sample(range(12), 3), names, strict=True)
            }
            text = [[renamed.get(w, w) for w in line.split()] for line in sentences(60, 25, seed + number)]
            made.append(statnlp.train(text, order, **options))
        return made

    return make


def assert_same(ours, expected):
    assert ours.probability.keys() == expected.probability.keys()
    for ngram, probability in expected.probability.items():
        if ngram != ("<s>",):
            assert ours.probability[ngram] == pytest.approx(probability, rel=2e-5), ngram
        assert ours.backoff[ngram] == pytest.approx(expected.backoff.get(ngram, 1), rel=2e-4), ngram


def assert_sums_to_one(model, tolerance=1e-5):
    for history in [(), *(ngram for ngram in model.probability if len(ngram) < model.order)]:
        assert model.total(history) == pytest.approx(1, abs=tolerance), history


@pytest.mark.parametrize("orders", [(3, 3), (1, 4), (4, 2), (2, 5, 3), (1, 1), (3,)])
def test_mix_matches_the_reference(models, slow, orders):
    parts = models(*orders, seed=sum(orders))
    weights = np.random.default_rng(0).dirichlet(np.ones(len(orders)))
    mixed = slow(statnlp.mix(parts, weights=weights))
    assert_same(mixed, reference.mix([slow(part) for part in parts], weights))
    assert_sums_to_one(mixed)


def test_mixed_ngrams_have_the_weighted_sum_of_the_models_scores(models, slow):
    first, second = models(3, 2)
    mixed = statnlp.mix([first, second], weights=(0.7, 0.3))
    for *history, word in slow(mixed).probability.keys() - {("<s>",)}:
        shares = [10 ** part.logprob(word, history) * (word in part.vocabulary) for part in (first, second)]
        assert 10 ** mixed.logprob(word, history) == pytest.approx(np.dot(shares, (0.7, 0.3)), rel=1e-5)


def test_a_model_of_weight_zero_is_left_out(models, slow):
    first, second = models(3, 4)
    assert_same(slow(statnlp.mix([first, second], weights=(1, 0))), slow(first))


def test_fitted_weights_beat_every_point_of_a_grid(models, sentences):
    parts, heldout = models(3, 2), [*sentences(40, 30, 0), *sentences(40, 25, 1), "only0 z1"]
    known = {word for part in parts for word in part.vocabulary}
    columns = [
        [
            0 if token.oov and token.word in known - {"<unk>"} else 10**token.logprob
            for line in heldout
            for token in part.with_unk_penalty(0).score_tokens(line)
        ]
        for part in parts
    ]
    weights = statnlp.mix(parts, heldout=iter(heldout)).settings["parameters"]["weights"]
    best = max(np.linspace(0.001, 0.999, 999), key=lambda w: np.log(np.dot((w, 1 - w), columns)).sum())
    assert weights == pytest.approx([best, 1 - best], abs=1e-3)
    assert 0.05 < best < 0.95


@pytest.mark.parametrize(("order", "threshold"), [(2, 1e-3), (3, 1e-3), (4, 3e-4), (4, 0), (3, 10), (1, 1)])
def test_prune_matches_the_reference(models, slow, order, threshold):
    (model,) = models(order, seed=order)
    pruned = statnlp.prune(model, threshold=threshold, method="stolcke")
    assert_same(slow(pruned), reference.prune(slow(model), threshold or -1))
    assert_sums_to_one(slow(pruned))
    assert (pruned.ngram_counts == model.ngram_counts) == (threshold == 0 or order == 1)


@pytest.mark.parametrize("judge_order", [1, 2, 5])
def test_another_model_can_judge_the_histories(models, slow, judge_order):
    model, judge = models(4, judge_order)
    pruned = statnlp.prune(model, threshold=3e-4, history_model=judge)
    assert_same(slow(pruned), reference.prune(slow(model), 3e-4, slow(judge)))
    assert pruned.ngram_counts != statnlp.prune(model, threshold=3e-4, method="stolcke").ngram_counts


def test_pruning_to_a_size_is_exact_and_keeps_prefixes_and_suffixes(models, slow):
    (model,) = models(4)
    words, total, smaller = len(model.vocabulary), sum(model.ngram_counts), set()
    for size in [*range(words, total, 37), total, 2 * total]:
        ngrams = slow(statnlp.prune(model, size=size, method="stolcke")).probability.keys()
        assert len(ngrams) == min(size, total)
        assert all(ngram[1:] in ngrams and ngram[:-1] in ngrams for ngram in ngrams if len(ngram) > 1)
        assert smaller <= ngrams
        smaller = ngrams


def test_wikitext_pruned_to_200000_ngrams(wikitext):
    pruned = statnlp.prune(statnlp.train(wikitext / "train.txt.gz", 3), size=200_000, method="stolcke")
    assert pruned.ngram_counts == (33_279, 136_543, 30_178)  # as OpenGrm's ngramshrink leaves
    assert pruned.evaluate(wikitext / "test.txt.gz").perplexity == pytest.approx(301.0, abs=0.05)


def test_convert_lowers_the_order(models, slow):
    (model,) = models(4)
    shorter = {ngram: value for ngram, value in slow(model).probability.items() if len(ngram) <= 2}
    assert_same(slow(statnlp.convert(model, order=2)), reference.normalised(shorter))


def test_convert_limits_the_vocabulary(models, slow):
    (model,) = models(3)
    limited = statnlp.convert(model, vocab=["w20", "w13", "w12", "w14", "only0", "absent"])
    assert list(limited.vocabulary) == ["<unk>", "<s>", "</s>", "only0", "w12", "w13", "w14", "w20"]
    whole, words = slow(model), set(limited.vocabulary)
    mass = sum(whole.given((), word) for word in words)
    kept = {n: p / mass if len(n) == 1 else p for n, p in whole.probability.items() if words.issuperset(n)}
    assert_same(slow(limited), reference.normalised(kept))
    likeliest = sorted(model.vocabulary[3:], key=lambda word: -model.logprob(word))[:5]
    assert statnlp.convert(model, vocab_size=5).vocabulary[3:] == sorted(likeliest)


def test_histories_that_leave_next_to_nothing_still_sum_to_one(slow):
    """Repetition drives probabilities so near 1 that 1 minus their sum is all rounding error."""
    model = statnlp.train(["a b c d e f g h"] * 30_000 + ["h a <unk>", "a a", "a c", "c"], 8)
    other = statnlp.train(["a a", "a b", "a <unk>", "a", "b"], 2)  # Every word follows "a".
    for result in (
        statnlp.mix([model, other], weights=(1 - 1e-9, 1e-9)),
        statnlp.mix([other, other], weights=(0.5, 0.5)),
        statnlp.prune(model, threshold=1e-9),
        statnlp.convert(model, vocab=["a", "b", "c"]),
    ):
        assert_sums_to_one(slow(result))
        assert np.isfinite(result.score_batch(["a b c d e f g a", "a b a", "a a a"])).all()


def test_files_do_not_depend_on_threads_or_batches(models, sentences, tmp_path, tune):
    parts, contents = models(4, 3), set()
    for rows, threads in [(1 << 15, 1), (7, 3), (1, 2)]:
        tune(task_rows=rows)
        mixed = statnlp.mix(parts, heldout=sentences(30), out=tmp_path / "mixed", threads=threads)
        statnlp.prune(mixed, size=300, history_model=parts[1], out=tmp_path / "pruned", threads=threads)
        contents.add((tmp_path / "mixed").read_bytes() + (tmp_path / "pruned").read_bytes())
    assert len(contents) == 1


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("mix", {}, "`weights`"),
        ("mix", {"weights": (0.5, 0.5), "heldout": ["a"]}, "`weights`"),
        ("mix", {"weights": (1,)}, "2 models"),
        ("mix", {"weights": (0.5, 0.6)}, "sum to 1.1"),
        ("mix", {"weights": (1.5, -0.5)}, "at least 0"),
        ("mix", {"weights": (math.nan, 1)}, "at least 0"),
        ("mix", {"heldout": ["", " "]}, "no words"),
        ("prune", {}, "threshold.*size"),
        ("prune", {"threshold": -1}, "at least 0"),
        ("prune", {"threshold": math.nan}, "at least 0"),
        ("prune", {"size": 5}, "unigrams"),
        ("prune", {"size": 99.5}, "whole number"),
        ("convert", {"order": 3}, "order.*1 to 2"),
        ("convert", {"vocab": ["ABSENT"]}, "listed"),
        ("convert", {"vocab": ["w1"], "vocab_size": 1}, "only one"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(models, tmp_path, function, options, message):
    parts = models(2, 2)
    with pytest.raises((OptionError, InputError), match=message):
        getattr(statnlp, function)(parts if function == "mix" else parts[0], out=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_tokenizers_must_agree_and_are_kept():
    plain, lower = statnlp.train(["A b"]), statnlp.train(["A b"], lowercase=True)
    with pytest.raises(InputError, match=r"model 2.*lowercase"):
        statnlp.mix([plain, lower], weights=(0.5, 0.5))
    result = statnlp.prune(statnlp.mix([lower, lower], heldout=["A B"]), threshold=0)
    assert result.score("A B") == pytest.approx(lower.score("a b"))


def test_the_commands_do_what_the_functions_do(models, cli, corpus, tmp_path):
    parts = models(3, 2)
    for name, part in zip("ab", parts, strict=True):
        part.save(tmp_path / name)
    (tmp_path / "words.txt").write_bytes(b"\xef\xbb\xbfw20\r\nw13\r\n\r\nw14")
    assert "Fitted weights: 0." in cli("mix", "a", "b", "--heldout", corpus, "--out", "model").stderr
    facts = json.loads(cli("prune", "model", "--size", 200, "--out", "model", "--json").stdout)
    assert sum(facts["ngram_counts"]) == 200
    cli("convert", "model", "-o", 2, "--vocab", "words.txt", "--out", "model")
    pruned = statnlp.prune(statnlp.mix(parts, heldout=corpus), size=200)
    statnlp.convert(pruned, order=2, vocab=["w20", "w13", "w14"], out=tmp_path / "expected")
    assert (tmp_path / "model").read_bytes() == (tmp_path / "expected").read_bytes()
    told = cli("prune", "a", "--threshold", "3e8", "--out", "c").stderr
    assert "drops nearly everything" in told and f"Kept {len(parts[0].vocabulary):,} of" in told
    assert "--weights" in cli("mix", "a", "b", "--out", "c", status=2).stderr
    assert "overwritten" in cli("mix", "a", "b", "--heldout", corpus, "--out", corpus, status=2).stderr
    assert "commas" in cli("mix", "a", "b", "--weights", 0.5, 0.5, "--out", "c", status=2).stderr


def test_heldout_words_that_only_look_known_get_a_warning(models):
    parts = models(2, 2)
    with pytest.warns(statnlp.StatNLPWarning, match="NO-BREAK SPACE"):
        statnlp.mix(parts, heldout=["w20\xa0w13"])


def test_64_bit_indexes_give_the_same_model(models, slow, tune):
    def made():
        parts = models(4, 3)
        mixed = statnlp.mix(parts, weights=(0.6, 0.4))
        return statnlp.convert(statnlp.prune(mixed, size=500, history_model=parts[1]), vocab_size=20)

    narrow = slow(made())
    tune(narrow_limit=40)
    wide = made()
    assert wide._data.scorer.trie.levels[1].offsets.dtype == np.uint64
    assert vars(slow(wide)) == vars(narrow)


def test_vector_instructions_change_no_byte(models, cli, tmp_path):
    for name, part in zip("ab", models(4, 3), strict=True):
        part.save(tmp_path / name)
    for level in ("portable", "avx2"):
        environment = os.environ | {"STATNLP_SIMD": level}
        cli("mix", "a", "b", "--weights", "0.6,0.4", "--out", level, env=environment)
        cli("prune", level, "--size", 500, "--out", level, env=environment)
    assert (tmp_path / "portable").read_bytes() == (tmp_path / "avx2").read_bytes()
