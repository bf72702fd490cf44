"""Modified Kneser-Ney with dictionaries, and the plainest possible reading and scoring of ARPA files."""

import math
from collections import Counter, defaultdict
from pathlib import Path


def count_ngrams(sentences, order):
    counts = Counter()
    for sentence in sentences:
        tokens = ("<s>", *sentence.split(), "</s>")
        for n in range(1, order + 1):
            counts.update(tokens[at : at + n] for at in range(len(tokens) - n + 1))
    return counts


def discounts(adjusted_counts):
    t = Counter(adjusted_counts)
    if t[1] and t[2] and t[3]:
        y = t[1] / (t[1] + 2 * t[2])
        found = [k - (k + 1) * y * t[k + 1] / t[k] for k in (1, 2, 3)]
        if all(0 < discount <= k for k, discount in enumerate(found, 1)):
            return [0, *found]
    return [0, 0.5, 1, 1.5]


def estimate(sentences, order, prune=(0,), unseen_words=()):
    """{n-gram: (log10 probability, log10 back-off)}."""
    counts = count_ngrams(sentences, order)
    for word in ("<unk>", *unseen_words):
        counts[(word,)] += 0
    left_words = Counter(ngram[1:] for ngram in counts)
    adjusted = {g: c if len(g) == order or g[0] == "<s>" else left_words[g] for g, c in counts.items()}
    del adjusted[("<s>",)]

    def is_kept(ngram):
        threshold = prune[min(len(ngram), len(prune)) - 1]
        return not threshold or counts[ngram] > threshold or ngram in {("<unk>",), ("</s>",)}

    probability = {(): 1 / sum(len(ngram) == 1 and is_kept(ngram) for ngram in adjusted)}
    gamma = {}
    for n in range(1, order + 1):
        followers = defaultdict(dict)
        for ngram, a in adjusted.items():
            if len(ngram) == n:
                followers[ngram[:-1]][ngram] = a
        d = discounts(a for ngrams in followers.values() for a in ngrams.values())
        for history, ngrams in followers.items():
            total = sum(ngrams.values())
            gamma[history] = sum(d[min(a, 3)] if is_kept(g) else a for g, a in ngrams.items()) / total
            for ngram, a in ngrams.items():
                if is_kept(ngram):
                    probability[ngram] = (a - d[min(a, 3)]) / total + gamma[history] * probability[ngram[1:]]
    probability[("<s>",)] = 1
    return {g: (math.log10(p), math.log10(gamma.get(g, 1))) for g, p in probability.items() if g}


def read_arpa(path):
    """{n-gram: (log10 probability, log10 back-off)} from a file with tabs between its columns."""
    entries = {}
    for line in Path(path).read_bytes().decode().split("\n"):
        if "\t" in line:
            logprob, words, *backoff = line.split("\t")
            entries[tuple(words.split(" "))] = (float(logprob), float(*backoff))
    return entries


def token_scores(entries, order, sentence, bos=True, eos=True):
    """The log10 probability and the matched order of each token."""
    tokens = ["<s>"] * bos + [w if (w,) in entries else "<unk>" for w in sentence.split()] + ["</s>"] * eos
    scores = []
    for at in range(bos, len(tokens)):
        ngram, weight = tuple(tokens[max(0, at + 1 - order) : at + 1]), 0.0
        while ngram not in entries:
            weight += entries.get(ngram[:-1], (0, 0))[1]
            ngram = ngram[1:]
        scores.append((weight + entries[ngram][0], len(ngram)))
    return scores


def largest_difference(entries, others):
    assert entries.keys() == others.keys()
    return max(abs(a - b) for ngram in entries for a, b in zip(entries[ngram], others[ngram], strict=True))
