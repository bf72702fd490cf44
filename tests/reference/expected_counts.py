"""Pruning by expected counts, on dictionaries, in the letters of statnlp/_training/expected_counts.py."""

import math
from collections import defaultdict

from reference.backoff import normalised


def by_suffix(pairs):
    sums = defaultdict(float)
    for ngram, value in pairs:
        sums[ngram[1:]] += value
    return sums


def by_history(pairs):
    sums = defaultdict(float)
    for ngram, value in pairs:
        sums[ngram[:-1]] += value
    return sums


def count(model):
    """N and E."""
    p = {ngram: model.given(ngram[:-1], ngram[-1]) for ngram in model.probability}
    histories = [ngram for ngram in p if len(ngram) < model.order]

    def expect(N):
        F, E = dict(N), {}
        for g in sorted(histories, key=len, reverse=True):
            F[g[1:]] += F[g] * model.backoff.get(g, 1) - N[g]
        longer = defaultdict(float)
        for x in sorted(p, key=len, reverse=True):
            E[x] = F[x[:-1]] * p[x] + longer[x]
            longer[x[1:]] += E[x] - F[x[:-1]] * model.backoff.get(x[:-1], 1) * p.get(x[1:], 0)
        return E

    passes = [dict.fromkeys(histories, 0) | {(): 1}]
    for _ in range(2 * model.order + 4):
        E = expect(passes[-1])
        passes.append(
            {g: 0 if g[-1] == "</s>" else E[g] for g in histories} | {(): 1, ("<s>",): E[("</s>",)]}
        )
    N = {g: sum(each[g] for each in passes[-4:]) / 4 for g in passes[0]}
    return N, expect(N)


def leftovers(q, N, E):
    """C, B and S, over the n-grams of q."""
    longer, seen = by_suffix((x, E[x]) for x in q), by_history((x, E[x]) for x in q)
    lower = by_history((x, q[x[1:]]) for x in q if len(x) > 1)
    C = {x: max(E[x] - longer[x], 0) for x in q}
    B = {g: max(N[g] - seen[g], 1e-9 * N[g] + 1e-30) for g in q if g in N} | {(): 0}
    return C, B, {g: max(1 - lower[g], 1e-9) for g in B}


def losses(q, N, E):
    """Each is raised to those of the n-grams that need it."""
    (C, B, S), loss = leftovers(q, N, E), defaultdict(float)
    for x in sorted((x for x in q if len(x) > 1), key=len, reverse=True):
        a, b, c, d = max(E[x], 1e-30), B[x[:-1]], max(C[x[1:]], 1e-30), q[x[1:]] / S[x[:-1]]
        linear = c + (b - c) * d
        root = math.sqrt(linear**2 + 4 * c * d * (a + c))
        r = 2 * (a + c) / (linear + root) if linear > 0 else (root - linear) / (2 * c * d)
        t = (a + b) / (1 + d * r)
        own = a * math.log(a / (t * d * r)) + b * math.log(b / t) + c * (r - 1 - math.log(r))
        loss[x] = max(loss[x], own)
        for needed in (x[1:], x[:-1]):
            loss[needed] = max(loss[needed], loss[x])
    return {x: value for x, value in loss.items() if len(x) > 1}


def refit(q, N, E):
    C, B, S = leftovers(q, N, E)
    R = {g: B[g] / S[g] for g in B}
    longer, taken = by_suffix((g, R[g] - N[g]) for g in R if g), by_suffix((x, R[x[:-1]]) for x in q)
    L = {g: N[g] + longer[g] for g in R}
    y = {}
    for x in q:
        if prior := 1e-6 * N[x[:-1]]:
            y[x] = (C[x] + prior * q[x]) / (max(L[x[:-1]] - taken[x], 0) + prior)
    total = by_history(y.items())
    return q | {x: y[x] / (total[x[:-1]] + B[x[:-1]] / L[x[:-1]]) for x in y}


def prune(model, size):
    N, E = count(model)
    q = {ngram: model.given(ngram[:-1], ngram[-1]) for ngram in model.probability}
    longer = len(q) - len(model.words)
    wanted = (size - len(model.words)) / longer
    for share in [*(each for each in (wanted**0.5, wanted**0.8) if 0 < each <= 0.4), wanted]:
        loss = losses(q, N, E)
        ranked = sorted((x for x in q if x in loss), key=lambda x: -loss[x])  # Ties keep the file's order.
        dropped = set(ranked[round(longer * share) :])
        q = {x: value for x, value in q.items() if x not in dropped}
        q = refit(refit(q, N, E), N, E)
    return normalised(q)
