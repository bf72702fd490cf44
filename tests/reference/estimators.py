"""Every estimator from its formula: dictionaries of counts, and sums over the whole vocabulary."""

import math
from collections import Counter
from functools import cache
from statistics import linear_regression


def count(sentences, order):
    counts = Counter()
    for sentence in sentences:
        tokens = ("<s>", *sentence.split(), "</s>")
        counts.update(
            tokens[max(0, end - n) : end]
            for end in range(2, len(tokens) + 1)
            for n in range(1, min(order, end) + 1)
        )
    return counts


def count_of_counts(counts, n):
    return Counter(r for ngram, r in counts.items() if len(ngram) == n and r)


class Text:
    def __init__(self, sentences, order, prune=(0,), words=()):
        self.order, self.c = order, count(sentences, order)
        self.prune = [*prune, *prune[-1:] * order]
        self.all_words = sorted({ngram[-1] for ngram in self.c} | {"<unk>", *words})
        self.words = [
            word
            for word in self.all_words
            if word[0] == "<" or self.c[(word,)] > self.prune[0] or not self.prune[0]
        ]
        left = Counter(ngram[1:] for ngram in self.c)
        self.a = Counter({g: r if len(g) == order or g[0] == "<s>" else left[g] for g, r in self.c.items()})

    def kept(self, ngram):
        return ngram[0] in self.words if len(ngram) == 1 else self.c[ngram] > self.prune[len(ngram) - 1]

    def after(self, history, counts=None):
        return {word: (counts or self.c)[(*history, word)] for word in self.all_words}

    def uniform(self):
        return dict.fromkeys(self.words, 1 / len(self.words))

    def n(self, order):
        table = count_of_counts(self.c, order)
        table[0] = len(self.all_words) ** order - table.total()
        return table


def reestimated(text, r_star):
    """`r_star(order, r)`. Each function here returns one from a history to the distribution after it."""

    def given(history):
        counts = text.after(history)
        kept = {word for word in text.words if text.kept((*history, word))}
        if not kept or not any(counts.values()):
            return text.uniform()
        masses = {word: r_star(len(history) + 1, r) for word, r in counts.items()}
        total = math.fsum(masses.values())
        left = math.fsum(mass for word, mass in masses.items() if word not in kept) / total
        if not history:
            return {word: masses[word] / total + left / len(kept) for word in kept}
        if len(kept) == len(text.words):
            return {word: masses[word] / total / (1 - left) for word in kept}
        return {
            w: masses[w] / total if w in kept else left / (len(text.words) - len(kept)) for w in text.words
        }

    return given


def simple_good_turing(n):
    """r* for each seen r, or None where the method does not apply."""
    counts = sorted(r for r in n if r)
    if len(counts) < 2 or not n[1]:
        return None
    around = [0, *counts, 2 * counts[-1] - counts[-2]]
    z = [2 * n[r] / (around[at + 2] - around[at]) for at, r in enumerate(counts)]
    slope, _ = linear_regression(list(map(math.log, counts)), list(map(math.log, z)))
    if slope >= -1:
        return None
    r_star, is_turing = {}, True
    for r in counts:
        turing, smoothed = (r + 1) * n[r + 1] / n[r], (r + 1) * ((r + 1) / r) ** slope
        variance = (r + 1) ** 2 * n[r + 1] / n[r] ** 2 * (1 + n[r + 1] / n[r])
        is_turing = is_turing and n[r + 1] > 0 and abs(turing - smoothed) > 1.65 * math.sqrt(variance)
        r_star[r] = turing if is_turing else smoothed
    scale = (sum(r * n[r] for r in counts) - n[1]) / sum(r_star[r] * n[r] for r in counts)
    return {r: scale * value for r, value in r_star.items()}


def good_turing(text, threshold=None):
    @cache
    def r_star(order, r):
        n = text.n(order)
        if not r:
            return (n[1] or 0.5) / max(1, n[0])
        if threshold:
            return (r + 1) * n[r + 1] / n[r] if r < threshold and n[r + 1] else r
        return (simple_good_turing(n) or {r: r})[r]

    return r_star


def _occurrences(counts, order):
    return sum(r for ngram, r in counts.items() if len(ngram) == order)


def _t(text, other, order, r):
    return sum(times for ngram, times in other.c.items() if len(ngram) == order and text.c[ngram] == r)


def _measured(r, t, n, min_ngrams):
    if not r:
        return (t or 0.5) / max(1, n)
    return t / n if t and n >= min_ngrams and r < 100 else r


def held_out(text, other, min_ngrams, growth=1):
    @cache
    def r_star(order, r):
        scale = _occurrences(text.c, order) / max(1, _occurrences(other.c, order)) * (1 if r else growth)
        return _measured(r, scale * _t(text, other, order, r), text.n(order)[r], min_ngrams)

    return r_star


def deleted(one, other, min_ngrams):
    @cache
    def r_star(order, r):
        t = (_t(one, other, order, r) + _t(other, one, order, r)) * (1 if r else 2)
        return _measured(r, t, one.n(order)[r] + other.n(order)[r], min_ngrams)

    return r_star


def katz(text, k=7):
    @cache
    def ratio(order, r):
        n = text.n(order)
        if not (1 <= r <= k and n[1] and n[1] != (k + 1) * n[k + 1]):
            return 1
        a = (k + 1) * n[k + 1] / n[1]
        d = round(((r + 1) * n[r + 1] / n[r] / r - a) / (1 - a), 13)
        return d if 0 < d <= 1 else 1

    @cache
    def given(history):
        counts = text.after(history)
        masses = {word: ratio(len(history) + 1, r) * r for word, r in counts.items()}
        total = sum(counts.values()) + (masses == counts)
        p = {word: masses[word] / total for word in text.words if text.kept((*history, word))}
        left = 1 - math.fsum(p.values())
        if not history:
            heirs = [word for word in p if not counts[word]] or p
            return {word: p[word] + (word in heirs) * left / len(heirs) for word in p}
        if len(p) == len(text.words):
            return {word: p[word] / (1 - left) for word in p}
        lower = {word: q for word, q in given(history[1:]).items() if word not in p}
        rest = math.fsum(lower.values())
        return p | {word: left * q / rest for word, q in lower.items()}

    return given


def stupid_backoff(text, alpha=0.4):
    @cache
    def given(history):
        counts = text.after(history)
        total = sum(counts.values())
        if not history:
            return {word: (counts[word] + 1) / (total + len(counts)) for word in text.words}
        weight = alpha if total and (history == ("<s>",) or text.kept(history)) else 1
        lower = given(history[1:])
        return {w: counts[w] / total if text.kept((*history, w)) else weight * lower[w] for w in lower}

    return given


def interpolated(text, discounted):
    """`discounted(history)` gives u(w|h) for a history that was seen. gamma is what the kept words leave."""

    @cache
    def given(history):
        lower = given(history[1:]) if history else text.uniform()
        if not any(text.after(history).values()):
            return lower
        u = {word: value for word, value in discounted(history).items() if text.kept((*history, word))}
        gamma = 1 - math.fsum(u.values())
        return {word: u.get(word, 0) + gamma * lower[word] for word in lower}

    return given


def backed_off(text, discounted):
    """As `interpolated`, but only the words without a u share what is left."""

    @cache
    def given(history):
        lower, after = given(history[1:]) if history else text.uniform(), text.after(history)
        if not any(after.values()):
            return lower
        u = {w: value for w, value in discounted(history).items() if after[w] and text.kept((*history, w))}
        left, rest = 1 - math.fsum(u.values()), math.fsum(p for word, p in lower.items() if word not in u)
        if rest:
            return {word: u.get(word, left * p / rest) for word, p in lower.items()}
        return {word: value / (1 - left) if history else value + left / len(u) for word, value in u.items()}

    return given


def witten_bell(text, form=interpolated):
    def discounted(history):
        counts = text.after(history)
        total = sum(r + (r > 0) for r in counts.values())
        return {word: r / total for word, r in counts.items()}

    return form(text, discounted)


def _with_discounts(text, counts, discounts_of, form):
    discounts = [[0, *discounts_of(count_of_counts(counts, n))] for n in range(1, text.order + 1)]

    def discounted(history):
        after = text.after(history, counts)
        total = sum(after.values())
        return {word: (r - discounts[len(history)][min(r, 3)]) / total for word, r in after.items()}

    return form(text, discounted)


def absolute(text, adjusted=False, discount=None, form=interpolated):
    def discounts(n):
        return [discount or (n[1] / (n[1] + 2 * n[2]) if n[1] and n[2] else 0.5)] * 3

    return _with_discounts(text, text.a if adjusted else text.c, discounts, form)


def modified_kneser_ney(text, form=interpolated):
    def discounts(t):
        found = [
            t[1] and t[k] and k - (k + 1) * t[1] / (t[1] + 2 * t[2]) * t[k + 1] / t[k] for k in (1, 2, 3)
        ]
        return found if all(0 < d <= k for k, d in enumerate(found, 1)) else [0.5, 1, 1.5]

    return _with_discounts(text, text.a, discounts, form)


def history_class(text, history, bounds):
    counts = [r for r in text.after(history).values() if r]
    return sum(bound < sum(counts) / len(counts) for bound in bounds[len(history)])


def jelinek_mercer(text, bounds, lambdas):
    def discounted(history):
        counts = text.after(history)
        weight = lambdas[len(history)][history_class(text, history, bounds)] / sum(counts.values())
        return {word: weight * r for word, r in counts.items()}

    return interpolated(text, discounted)


def events(text, sentences):
    """Each held-out token's history and word."""
    for sentence in sentences:
        tokens = ("<s>", *(w if w in text.all_words else "<unk>" for w in sentence.split()), "</s>")
        yield from ((tokens[max(0, at - text.order + 1) : at], tokens[at]) for at in range(1, len(tokens)))


def cross_entropy(text, given, sentences):
    logs = [math.log2(given(history)[word]) for history, word in events(text, sentences)]
    return -math.fsum(logs) / len(logs)


def em_step(text, sentences, bounds, lambdas):
    """Token by token: the posterior over the order that produced it, and then the normalised totals."""
    produced, reached, given = Counter(), Counter(), jelinek_mercer(text, bounds, lambdas)
    for history, word in events(text, sentences):
        p, weight, posterior = given(history)[word], 1, 1
        for shorter in (history[start:] for start in range(len(history) + 1)):
            if total := sum(text.after(shorter).values()):
                depth, at = key = len(shorter), history_class(text, shorter, bounds)
                share = weight * lambdas[depth][at] * text.c[(*shorter, word)] / total / p
                produced[key] += share
                reached[key] += posterior
                weight, posterior = weight * (1 - lambdas[depth][at]), posterior - share
    found = {key: min(0.999, max(0.001, produced[key] / reached[key])) for key in reached}
    return [[found.get((depth, at), old) for at, old in enumerate(row)] for depth, row in enumerate(lambdas)]


def tuned_shares(text, discounts, m, theta, w):
    def discounted(history):
        k, c, a = len(history), text.after(history), text.after(history, text.a)
        taken = {v: [0, *discounts[k]][sum(a[v] >= start for start in (1, 2, 3, 4, 6, 9, 16, 40))] for v in a}
        masses = {v: a[v] - taken[v] + m[k] * (c[v] - a[v]) for v in a}
        t = theta[k] + sum(a[v] + m[k] * (c[v] - a[v]) for v in a)
        features = [math.e, t, sum(r > 0 for r in c.values()), sum(c.values())]
        factor = math.prod(feature**power for feature, power in zip(features, w[k], strict=True))
        total = sum(masses.values()) + (sum(taken.values()) + theta[k]) * factor
        return {v: mass / total for v, mass in masses.items()}

    return discounted


def tuned_kneser_ney(text, **parameters):
    return interpolated(text, tuned_shares(text, **parameters))
