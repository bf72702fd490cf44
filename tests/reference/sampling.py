"""Next-word distributions from a table of n-grams, the slow and obvious way."""

import itertools
import math

import numpy as np

MARKERS = ["<unk>", "<s>", "</s>"]


def random_table(seed, order, word_count, spread=1.0, zeros=0.0):
    """{n-gram: (logprob, backoff)} with every prefix and suffix. It is far from normalised."""
    random = np.random.default_rng(seed)
    words = MARKERS + [f"w{i:03}" for i in range(word_count)]

    def entry():
        logprob = -99 if random.random() < zeros else -abs(random.normal(1, spread))
        backoff = -99 if random.random() < zeros else random.normal(0, spread)
        return round(logprob * 64) / 64, round(backoff * 64) / 64  # exact in float32, and with ties

    table = {(word,): entry() for word in words}
    for length in range(1, order):
        for history in [ngram for ngram in table if len(ngram) == length and ngram[-1] != "</s>"]:
            share = random.choice([0, 0.1, 0.5, 1])
            for word in words:
                if word != "<s>" and (*history[1:], word) in table and random.random() < share:
                    table[(*history, word)] = entry()
    return table


def arpa_text(table, order):
    sections = [[ngram for ngram in table if len(ngram) == length] for length in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {length}={len(part)}" for length, part in enumerate(sections, 1))]
    for length, part in enumerate(sections, 1):
        lines += ["", f"\\{length}-grams:"]
        for ngram in part:
            logprob, backoff = table[ngram]
            lines.append(f"{logprob}\t{' '.join(ngram)}" + (f"\t{backoff}" if length < order else ""))
    return "\n".join([*lines, "", "\\end\\", ""])


def logprob(table, order, history, word):
    """-inf for what is impossible."""
    history = tuple(history[max(0, len(history) - order + 1) :])
    if word == "<s>":
        return -math.inf
    if (*history, word) in table:
        return _stored(table[(*history, word)][0])
    return _stored(table.get(history, (0, 0))[1]) + logprob(table, order, history[1:], word)


def _stored(value):
    return -math.inf if value <= -99 else value


def sampling_distribution(logprobs, temperature=1.0, top_k=None, top_p=1.0, allow_unk=False):
    """What `generate` draws from, given {word: log probability} in the vocabulary's order."""
    possible = [word for word, log in logprobs.items() if log > -math.inf and (allow_unk or word != "<unk>")]
    ranked = sorted(possible, key=lambda word: -logprobs[word])[: top_k if temperature else 1]
    weights = [10 ** ((logprobs[word] - logprobs[ranked[0]]) / (temperature or 1)) for word in ranked]
    if top_p < 1:
        above = itertools.accumulate(weights, initial=0)
        weights = [
            weight for weight, mass in zip(weights, above, strict=False) if mass < top_p * sum(weights)
        ]
    return {word: weight / sum(weights) for word, weight in zip(ranked, weights, strict=False)} or {
        "</s>": 1.0
    }
