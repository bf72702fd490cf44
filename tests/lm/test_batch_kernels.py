"""The trie's three ways to score a batch, against backing off by the definition."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import statnlp
from statnlp._core.trie import TrieView, index_by_frequency
from statnlp._models import trie as trie_layout
from statnlp._runtime.workspace import Workspace
from statnlp._trie.trie import branches, level_view

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


def tokens_of(model, lines):
    return model._data.scorer.index.scan(" ".join(f"<s> {line} </s>" for line in lines).encode())[0]


def backed_off(trie, tokens):
    """Each token's log probability and order, summed in double from the match up."""
    values = {}
    for order, level in enumerate(trie.levels, 1):
        rows = [tuple(row) for part in branches(trie.levels[:order], 10**6) for row in part.rows().tolist()]
        backoffs = level.backoff.tolist() or [0] * len(rows)
        values |= zip(rows, zip(level.logprob.tolist(), backoffs, strict=True), strict=True)
    context = ()
    for token in tokens.tolist():
        context = (token,) if token == 1 else (*context, token)[-trie.order :]
        order = max(n for n in range(1, len(context) + 1) if context[-n:] in values)
        total = values[context[-order:]][0]
        for n in range(order + 1, len(context) + 1):
            total += values.get(context[-n:-1], (0, 0))[1]
        yield total, order


@pytest.mark.parametrize("seed", range(10))
def test_every_kernel_gives_the_bits_of_the_definition(seed, sentences, tune):
    generator = random.Random(seed)
    order, words = [1, 2, 32][seed] if seed < 3 else generator.randint(3, 6), [5, 300, 20_000][seed % 3]
    text = sentences(generator.choice([3, 2000]), words, seed)
    if seed % 3 == 2:  # One history has enough words after it to need every tier.
        text += [f"w0 w{word}" for word in range(0, words, 3)]
    if seed % 4 == 3:
        tune(narrow_limit=20)
    model = statnlp.train(text, order, prune=[0, *[seed % 2] * (order - 1)], smoothing="kneser-ney")
    scorer, tokens = model._data.scorer, tokens_of(model, text[-900:] + sentences(900, words, seed + 50))
    expected = np.array(list(backed_off(scorer.trie, tokens)))
    for view in (scorer.view, scorer.view.with_bigram_index()):
        for count in (1, 128, 129, 4096, 4097, len(tokens)):
            scores, counts = np.column_stack(view.score(tokens[:count])), tokens[:count] != 1
            assert np.array_equal(scores[counts], expected[:count][counts])


def test_the_index_is_built_once_it_pays_but_not_under_a_budget(sentences):
    model = statnlp.train(sentences(6000, 3000))
    scorer, tokens = model._data.scorer, tokens_of(model, sentences(6000, 3000, seed=1))
    first = scorer.score(tokens[:5000])[0]
    assert scorer.index is scorer.vocabulary.index
    with Workspace(budget=2**40):
        scorer.score(tokens)
    assert scorer.index is scorer.vocabulary.index
    with ThreadPoolExecutor(8) as pool:
        assert all(np.array_equal(each[:5000], first) for each, _ in pool.map(scorer.score, [tokens] * 16))
    assert scorer.index is not scorer.vocabulary.index
    assert np.array_equal(tokens_of(model, sentences(6000, 3000, seed=1)), tokens)
    if not (child := os.fork()):
        os._exit(not np.array_equal(scorer.score(tokens)[0][:5000], first))
    assert os.waitpid(child, 0)[1] == 0


def test_a_worker_builds_no_index(sentences, tmp_path, monkeypatch):
    text, built = sentences(3000, 50), []
    model = statnlp.train(text, out=tmp_path / "model.slm")
    monkeypatch.setattr(trie_layout, "index_by_frequency", lambda *given: built.append(given))
    with ThreadPoolExecutor(1) as executor:
        on_workers = model.evaluate(text, executor=executor)
    assert not built
    monkeypatch.undo()
    assert model.evaluate(text) == on_workers
    assert model._data.scorer.index is not model._data.scorer.vocabulary.index


def test_a_saved_table_of_words_is_filled_from_the_likeliest_down(sentences, tmp_path):
    trie = statnlp.train(sentences(2000, 1000), out=tmp_path / "model.slm")._data.scorer.trie
    words, logprobs = trie.vocabulary.words, trie.levels[0].logprob
    stored = (trie.vocabulary.index.slots[1::2] >> np.uint64(32)).tolist()
    expected, hashes = [None] * len(stored), words.hashes().tolist()
    for word in sorted(range(len(words)), key=lambda word: (-logprobs[word], word)):
        at = hashes[word] * len(expected) >> 64
        while expected[at] is not None:
            at = (at + 1) % len(expected)
        expected[at] = word
    assert stored == [word or 0 for word in expected]
    assert np.array_equal(index_by_frequency(words, logprobs).find_all(words), np.arange(len(words)))


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_random_offsets_and_words_are_clamped(dtype):
    """The sanitizers watch this one: each array is on the heap, at its exact size."""
    generator = np.random.default_rng(0)
    for sizes in generator.choice([0, 1, 15, 17, 300, 5000], (40, 3)).tolist():
        levels, histories = [], 1
        for size in (40, *sizes):
            offsets = generator.integers(2 * size + 2, size=histories + 1).astype(dtype)
            offsets[generator.integers(len(offsets))] = np.iinfo(dtype).max
            words, values = generator.integers(41, size=size, dtype=np.uint32), np.full(size, -1, np.float32)
            levels.append((level_view(offsets, words), values, values.copy()))
            histories = size
        tokens = generator.integers(40, size=5000, dtype=np.uint32)
        for view in (TrieView(levels), TrieView(levels).with_bigram_index()):
            for count in (100, 5000):
                logprobs, orders = view.score(tokens[:count])
                assert set(logprobs) <= {-1, -2, -3, -4}
                assert set(orders) <= {1, 2, 3, 4}
