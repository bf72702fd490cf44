"""Mixing and pruning from their definitions, with every sum taken over the whole vocabulary."""

import math


class Backoff:
    """`probability` and `backoff` map tuples of words to plain numbers."""

    def __init__(self, probability, backoff):
        self.probability, self.backoff = probability, backoff
        self.order = max(map(len, probability))
        self.words = {ngram[0] for ngram in probability if len(ngram) == 1}

    @classmethod
    def from_arpa(cls, path):
        probability, backoff = {}, {}
        for line in path.read_text(encoding="utf-8").splitlines():
            logprob, *rest = line.split("\t")
            if rest:
                ngram = tuple(rest[0].split(" "))
                probability[ngram] = 10 ** float(logprob)
                backoff[ngram] = 10 ** float(rest[1]) if rest[1:] else 1
        return cls(probability, backoff)

    def given(self, history, word):
        if word == "<s>" or word not in self.words:
            return 0
        history = tuple(earlier if earlier in self.words else "<unk>" for earlier in history)
        if (*history, word) in self.probability:
            return self.probability[(*history, word)]
        return self.backoff.get(history, 1) * self.given(history[1:], word)

    def total(self, history):
        return math.fsum(self.given(history, word) for word in self.words)

    def weight_for(self, history, followers):
        left = 1 - math.fsum(self.given(history, word) for word in followers)
        lower = math.fsum(self.given(history[1:], word) for word in self.words - followers)
        return left / lower if lower else 1

    def followers(self, history):
        return {word for word in self.words if (*history, word) in self.probability}


def normalised(probability):
    model = Backoff(probability, {})
    for history in sorted(probability, key=len):
        if followers := model.followers(history):
            model.backoff[history] = model.weight_for(history, followers)
    return model


def mix(models, weights):
    ngrams = set().union(*(model.probability for model in models))
    pairs = list(zip(models, weights, strict=True))
    return normalised(
        {n: sum(weight * model.given(n[:-1], n[-1]) for model, weight in pairs) for n in ngrams}
    )


def loss(model, ngram, judge):
    """The relative rise in perplexity from dropping one n-gram."""
    history, followers = ngram[:-1], model.followers(ngram[:-1]) - {ngram[-1]}
    weight = model.weight_for(history, followers)
    divergence = 0
    for word in model.words - followers - {"<s>"}:
        before = model.given(history, word)
        divergence += before * math.log(before / (weight * model.given(history[1:], word)))
    known = [word if word in judge.words else "<unk>" for word in history]
    likelihood = judge.given((), "</s>" if known[0] == "<s>" else known[0])
    likelihood *= math.prod(judge.given(known[:at], known[at]) for at in range(1, len(known)))
    return math.expm1(likelihood * divergence)


def prune(model, threshold, judge=None):
    kept = set()
    for ngram in sorted(model.probability, key=len, reverse=True):
        if len(ngram) == 1 or ngram in kept or loss(model, ngram, judge or model) >= threshold:
            kept |= {ngram, ngram[1:], ngram[:-1]}
    return normalised({ngram: model.probability[ngram] for ngram in kept if ngram})
