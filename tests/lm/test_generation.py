import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import sampling as reference
from scipy.stats import chisquare

import statnlp
from statnlp.errors import OptionError

SENTENCES = ["the cat sat", "the cat ran", "the dog sat on the mat", "a dog ran", "the <unk> sat"] * 3

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


@pytest.fixture(scope="module")
def small():
    return statnlp.train(SENTENCES)


def zipf_sentences():
    random = np.random.default_rng(0)
    return [" ".join(f"w{id % 150}" for id in random.zipf(1.3, random.integers(1, 9))) for _ in range(2000)]


def load_table(tmp_path, table, order):
    (tmp_path / "table.arpa").write_text(reference.arpa_text(table, order))
    return statnlp.load(tmp_path / "table.arpa")


def assert_drawn_from(drawn, expected):
    """A chi-square test, with the rare outcomes pooled."""
    counts = Counter(drawn)
    assert {word for word in counts if not expected.get(word)} == set()
    cells = np.array(sorted((share * len(drawn), counts[word]) for word, share in expected.items()))
    pooled = max(np.count_nonzero(cells[:, 0] < 5), np.searchsorted(cells[:, 0].cumsum(), 5) + 1)
    cells = np.vstack([cells[:pooled].sum(axis=0), cells[pooled:]])
    assert len(cells) == 1 or chisquare(cells[:, 1], cells[:, 0]).pvalue > 1e-4


def next_words(model, prompt, count, **options):
    sentences = model.generate(count, prompt=prompt, max_words=1, seed=1, **options)
    return [sentence[len(prompt) :].strip() or "</s>" for sentence in sentences]


@pytest.mark.parametrize("order", [1, 2, 4])
def test_distribution_of_any_backoff_table(tmp_path, order):
    table = reference.random_table(order, order, 20, zeros=0.05)
    model = load_table(tmp_path, table, order)
    words = list(model.vocabulary)
    contexts = [[], ["w001", "<s>"], *map(list, list(table)[:: len(table) // 60 + 1])]
    contexts += np.random.default_rng(0).choice(words, (20, 6)).tolist()
    expected = [
        [10 ** reference.logprob(table, order, history, word) for word in words] for history in contexts
    ]
    np.testing.assert_allclose(model.distribution_batch(contexts), expected, rtol=1e-12)
    np.testing.assert_allclose(
        [model.distribution(" ".join(history)) for history in contexts], expected, rtol=1e-12
    )


@pytest.mark.parametrize("prune", [None, (0, 1, 2)])
@pytest.mark.parametrize(
    "context", ["", "<s>", "<s> w1", "w1 w1 w2", "w1 unseen", "w1 </s>", "w1 <s> w2", "w2\nw1", "é"]
)
def test_distribution_sums_to_one_and_agrees_with_logprob(prune, context):
    model = statnlp.train(zipf_sentences(), 4, prune=prune)
    row = model.distribution(context)
    assert row.sum() == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(
        row, [10 ** model.logprob(word, context) for word in model.vocabulary], rtol=1e-12
    )


def test_models_from_other_toolkits(data):
    paths = [path for path in sorted((data / "arpa").iterdir()) if path.suffix != ".tsv"]
    assert paths
    for path in paths:
        model = statnlp.load(path)
        words = model.vocabulary[:: len(model.vocabulary) // 200 + 1]
        for sentence in model.generate(3, max_words=2, seed=0):
            context = f"<s> {sentence}"
            row = model.distribution(context)
            expected = [10 ** model.logprob(word, context) for word in words]
            np.testing.assert_allclose(row[list(map(model.vocabulary.index, words))], expected, atol=1e-90)
        row[model.vocabulary.index("<unk>")] = 0
        expected = dict(zip(model.vocabulary, row / row.sum(), strict=True))
        assert_drawn_from(next_words(model, sentence, 5000), expected)


@pytest.mark.parametrize("smoothing", ["mle", "good-turing", "katz", "stupid-backoff"])
def test_sampling_under_other_estimators(smoothing):
    model = statnlp.train(zipf_sentences(), smoothing=smoothing)
    for prompt in ["", "w1 w2", "unseen w1"]:
        row = model.distribution(f"<s> {prompt}")
        expected = dict(zip(model.vocabulary, row / row.sum(), strict=True))
        assert_drawn_from(next_words(model, prompt, 20_000, allow_unk=True), expected)


def test_batches(small):
    assert small.distribution_batch([]).shape == (0, len(small.vocabulary))
    rows = small.distribution_batch(iter(["the", ["the"], ""]))
    np.testing.assert_array_equal(rows, [small.distribution(context) for context in ("the", "the", "")])
    with pytest.raises(OptionError, match="use distribution"):
        small.distribution_batch("the cat")


@pytest.mark.parametrize("top", [1, 3, 10, 10**30])
def test_predict_ranks_the_possible_words(tmp_path, top):
    model = load_table(tmp_path, reference.random_table(0, 2, 60, spread=0.1, zeros=0.1), 2)
    for context in model.vocabulary:
        pairs = zip(model.vocabulary, model.distribution(context), strict=True)
        assert (
            model.predict(context, top=top)
            == sorted((pair for pair in pairs if pair[1]), key=lambda p: -p[1])[:top]
        )


def test_sampled_frequencies_follow_distribution():
    model = statnlp.train([*zipf_sentences(), "w1 <unk>"], 4, prune=(0, 0, 1))
    for prompt in ["", "w1", "w1 w1 w2", "unseen"]:
        row = model.distribution(f"<s> {prompt}")
        expected = dict(zip(model.vocabulary, row / row.sum(), strict=True))
        assert_drawn_from(next_words(model, prompt, 50_000, allow_unk=True), expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"allow_unk": True},
        {"temperature": 0},
        {"temperature": 0.002},
        {"temperature": 0.5},
        {"temperature": 30},
        {"top_k": 5},
        {"top_k": 30, "allow_unk": True},
        {"top_p": 0.81},
        {"top_p": 1e-9},
        {"top_k": 12, "top_p": 0.7, "temperature": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("spread", [0.3, 3])
def test_sampling_from_any_backoff_table(tmp_path, spread, options):
    table = reference.random_table(5, 3, 40, spread, zeros=0.05)
    model = load_table(tmp_path, table, 3)
    bigrams = [ngram for ngram in table if len(ngram) == 2 and not set(ngram) & {"<s>", "</s>"}]
    for prompt in [(), ("w003",), *bigrams[:: len(bigrams) // 6]]:
        logprobs = {word: reference.logprob(table, 3, ("<s>", *prompt), word) for word in model.vocabulary}
        expected = reference.sampling_distribution(logprobs, **options)
        assert_drawn_from(next_words(model, " ".join(prompt), 5000, **options), expected)


def test_whole_sentences_follow_their_scores(small):
    drawn = small.generate(40_000, max_words=4, allow_unk=True, seed=0)
    shares = {text: 10 ** small.score(text, eos=len(text.split()) < 4) for text in set(drawn[:2000])}
    later = [text if text in shares else "other" for text in drawn[2000:]]
    assert_drawn_from(later, shares | {"other": 1 - sum(shares.values())})


def test_a_history_that_rejects_nearly_every_proposal(tmp_path):
    table = {(word,): (-30, 0) for word in [*reference.MARKERS, "rare"]}
    table |= {("common",): (0, 0), ("<s>",): (0, 29.5), ("<s>", "common"): (-0.5, 0)}
    drawn = next_words(load_table(tmp_path, table, 2), "", 3000)
    assert_drawn_from(drawn, dict.fromkeys(["common", "rare", "</s>"], 1 / 3))


def test_a_sentence_ends_at_the_limit_or_where_no_word_is_possible(tmp_path):
    table = {("<unk>",): (-1, 0), ("<s>",): (0, 0), ("</s>",): (-99, 0), ("a",): (-1, 0), ("b",): (-99, -99)}
    model = load_table(tmp_path, table | {("b", "<unk>"): (0, 0)}, 2)
    assert model.generate(1, prompt="a", max_words=3) == ["a a a a"]
    assert model.generate(1, prompt="b") == ["b"]
    assert model.generate(1, prompt="b", max_words=1, allow_unk=True) == ["b <unk>"]


def test_the_seed_alone_fixes_the_sentences(tmp_path):
    model = statnlp.train(zipf_sentences(), out=tmp_path / "model.slm")
    expected = model.generate(10_000, seed=3)
    assert model.generate(20, seed=3) == expected[:20] != model.generate(20, seed=4)
    assert model.generate(20) != model.generate(20)
    model.generate(50, temperature=0.5)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: model.generate(10_000, seed=3), range(4))) == [expected] * 4
    call = (
        "generate(200, seed=3) + model.generate(200, seed=3, top_p=0.9) + model.distribution('w1').tolist()"
    )
    script = f"import statnlp, sys; model = statnlp.load(sys.argv[1]); print(model.{call})"
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script, tmp_path / "model.slm"], env=os.environ | {"STATNLP_SIMD": level}
        )
        for level in ("portable", "best")
    }
    assert len(outputs) == 1


def test_prompts(small):
    assert small.generate(0) == []
    assert small.generate(1, prompt="a zebra on", temperature=0) == ["a zebra on the mat"]
    for prompt in ["<s> the", ["the"], "  the\n"]:
        assert small.generate(9, prompt=prompt, seed=0) == small.generate(9, prompt="the", seed=0)
    assert not any("<" in sentence for sentence in small.generate(2000, seed=0))


def test_a_character_model_writes_words():
    model = statnlp.train(["Ab cd"] * 9, 4, tokenizer="chars", lowercase=True)
    for prompt in ["", "A", "ab ", "<s> "]:
        assert model.generate(1, prompt=prompt, temperature=0) == ["ab cd"]
    assert [model.predict(context, top=1)[0].word for context in ("ab", "ab ")] == ["\u2581", "c"]


@pytest.mark.parametrize(
    "options",
    [
        {"count": -1},
        {"count": "the"},
        {"temperature": -1},
        {"temperature": float("nan")},
        {"top_k": 0},
        {"top_p": 0},
        {"top_p": 90},
        {"max_words": 0},
        {"seed": -1},
        {"prompt": "the </s> cat"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(small, options):
    with pytest.raises(OptionError, match=next(iter(options))):
        small.generate(**options)


def test_a_damaged_file_neither_crashes_nor_hangs(tmp_path):
    statnlp.train(zipf_sentences()[:300], out=tmp_path / "model.slm")
    sound, random, used = np.fromfile(tmp_path / "model.slm", np.uint8), np.random.default_rng(0), 0
    for attempt in range(40):
        damaged = sound.copy()
        damaged[random.integers(len(sound) // 4, len(sound) * 3 // 4, 300)] = random.integers(256, size=300)
        damaged.tofile(tmp_path / f"{attempt}.slm")
        try:
            model = statnlp.load(tmp_path / f"{attempt}.slm", verify=False)
        except statnlp.StatNLPError:
            continue
        for options in ({}, {"top_k": 3}, {"top_p": 0.5}):
            model.generate(50, max_words=20, seed=0, **options)
        used += len(model.distribution("w1 w2")) == len(model.vocabulary)
    assert used


def test_commands(cli, small, tmp_path):
    small.save(tmp_path / "model.slm")
    options = {"prompt": "the", "temperature": 2, "top_k": 4, "top_p": 0.9, "max_words": 3, "seed": 7}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected = small.generate(30, allow_unk=True, **options)
    assert cli("generate", "model.slm", "--count", 30, "--allow-unk", *flags).stdout.splitlines() == expected
    assert json.loads(cli("generate", "model.slm", "--seed", 0, "--json").stdout) == small.generate(seed=0)
    assert "--top-p" in cli("generate", "model.slm", "--top-p", 90, status=2).stderr
    assert "does not know 'The'" in cli("predict", "model.slm", "The").stderr
    best = small.predict("<s> the", top=2)
    assert json.loads(cli("predict", "model.slm", "<s> the", "--top", 2, "--json").stdout) == [
        {"word": word, "probability": probability} for word, probability in best
    ]
    assert cli("predict", "model.slm", "<s>", "the").stdout.split()[:2] == [
        "cat",
        f"{best[0].probability:.4f}",
    ]
