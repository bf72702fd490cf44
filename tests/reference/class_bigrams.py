"""Class Kneser-Ney from its formulas: dictionaries, and sums over the whole vocabulary."""

import math
from collections import Counter
from functools import cache

from .estimators import interpolated, tuned_shares


def class_ratio(text, classes, p):
    """rho(v, w) for one set of classes."""
    of = dict.fromkeys(text.all_words) | classes | {"<s>": "<s>", "</s>": "</s>"}
    share = Counter()
    for word in p:
        share[of[word]] += p[word]
    m = Counter((of[g[0]], of[g[1]]) for g in text.c if len(g) == 2 and text.c[g] and share[of[g[1]]])

    @cache
    def ratio(c, d):
        row = [m[c, each] for each in share if m[c, each]]
        return (max(m[c, d] - 0.75, 0) / share[d] + 0.75 * len(row)) / sum(row) if row else 1

    return lambda v, w: ratio(of[v], of[w])


def class_kneser_ney(text, parameters, cluster):
    """`cluster(k)` gives each word's class. The result maps a history to the distribution after it."""
    shares = tuned_shares(text, **parameters)
    p = interpolated(text, shares)(())
    many = min(max(sum(r for g, r in text.c.items() if len(g) == 1) // 450, 4), 400)
    ratios = [class_ratio(text, cluster(k), p) for k in (many, many // 4)]

    def backed_off(listed):
        left, rest = 1 - math.fsum(listed.values()), math.fsum(p[w] for w in p if w not in listed)
        return {w: listed[w] if w in listed else p[w] * left / rest for w in p}

    def bigrams(v, u, gamma):
        t = {w: u.get(w, 0) + gamma * p[w] * (0.05 + 0.95 * sum(r(v, w) for r in ratios) / 2) for w in p}
        q, count = backed_off({w: t[w] for w in u}), sum(text.after((v,)).values())

        def is_useful(w):
            gain = count * (t[w] * math.log(t[w] / q[w]) - t[w] + q[w])
            return not text.prune[1] and text.c[(w,)] and count * p[w] >= 0.002 and gain >= 0.03

        return backed_off({w: t[w] for w in p if w in u or is_useful(w)})

    @cache
    def given(history):
        lower = given(history[1:]) if history else p
        if not history or not any(text.after(history).values()):
            return lower
        u = {word: value for word, value in shares(history).items() if text.kept((*history, word))}
        gamma = 1 - math.fsum(u.values())
        if len(history) == 1:
            return bigrams(history[0], u, gamma)
        return {word: u.get(word, 0) + gamma * lower[word] for word in lower}

    return given
