"""SRILM's estimation, mixing and pruning, slowly and by the formulas of docs/srilm.md.

A model is {n-gram: [log10 probability, log10 back-off weight or None]}, as its file has them.
"""

import gzip
import math
from collections import Counter, defaultdict


def read(path):
    data = path.read_bytes()
    model, order = {}, 0
    for line in (gzip.decompress(data) if path.suffix == ".gz" else data).decode("latin-1").split("\n"):
        if line.endswith("-grams:"):
            order = int(line[1:-7])
        elif order and "\t" in line:
            logprob, words, *backoff = line.split("\t")
            model[tuple(words.split(" "))] = [float(logprob), float(backoff[0]) if backoff else None]
    return model


def log(p):
    return math.log10(p) if p > 1e-13 else -99


def probability(model, ngram):
    if ngram in model:
        return 10 ** model[ngram][0]
    return weight(model, ngram[:-1]) * probability(model, ngram[1:]) if ngram[1:] else 0


def weight(model, history):
    return 10 ** (model.get(history, [0, 0])[1] or 0)


def by_history(ngrams, order):
    groups = defaultdict(list)
    for ngram in ngrams:
        if len(ngram) == order:
            groups[ngram[:-1]].append(ngram)
    return groups


def left(model, ngrams):
    x = 1 - math.fsum(probability(model, ngram) for ngram in ngrams)
    return x, 1 - math.fsum(probability(model, ngram[1:]) for ngram in ngrams)


def reweigh(model, order, nothing=1e-6):
    """The back-off weights for one order's n-grams, whose missing prefixes return."""
    for ngram, values in model.items():
        values[1] = None if len(ngram) == order - 1 else values[1]
    for history, ngrams in by_history(model, order).items():
        for prefix in (history[:n] for n in range(2, order)):
            model.setdefault(prefix, [log(probability(model, prefix)), None])
            model[prefix[:-1]][1] = model[prefix[:-1]][1] or 0
        x, y = left(model, ngrams)
        model[history][1] = log(x / y) if y > nothing else 0
        for ngram in ngrams if y <= nothing else ():
            model[ngram][0] -= math.log10(1 - x)


def share_leftover(model):
    words = [ngram for ngram in model if len(ngram) == 1 and ngram != ("<s>",)]
    if (rest := 1 - math.fsum(probability(model, word) for word in words)) > 3e-6:
        heirs = [word for word in words if model[word][0] == -99] or words
        for word in heirs:
            model[word][0] = log(probability(model, word) + rest / len(heirs))


def renormalised(model):
    share_leftover(model)
    for order in range(2, max(map(len, model)) + 2):
        reweigh(model, order)
    return model


def count(lines, order, vocabulary=None, unk="<unk>", sos=True, eos=True):
    counts = Counter()
    for words in filter(None, map(str.split, lines)):
        words = [w if vocabulary is None or w in (*vocabulary, "<s>", "</s>") else unk for w in words]
        words = ["<s>"] * (sos and words[0] != "<s>") + words + ["</s>"] * (eos and words[-1] != "</s>")
        for n in range(1, order + 1):
            counts.update(zip(*(words[at:] for at in range(n)), strict=False))
    return counts


def adjusted(counts, order):
    before = Counter(ngram[1:] for ngram in counts)
    return {g: c if len(g) == order or g[0] == "<s>" else before[g] for g, c in counts.items()}


def discounting(name, amount, n, size, least):
    """The mass of a count, what joins T given K, and whether T may grow by 1."""
    if name == "katz":
        k = amount if n[1] else 0
        while k and not n[k + 1]:
            k -= 1

        def ratio(r):
            a = (k + 1) * n[k + 1] / n[1] if r <= k else 1
            d = ((r + 1) * n[r + 1] / (r * n[r]) - a) / (1 - a) if a != 1 else 1
            return d if 1e-9 < d <= 1 else 1

        return lambda c: ratio(c) * c, lambda _: 0, n[1] and (k or least > 1)
    if name == "wbdiscount":
        return lambda c: c, lambda k: k, True
    if name == "cdiscount":
        return lambda c: max(c - amount, 0), lambda _: 0, amount or least > 1
    if name == "addsmooth":
        return lambda c: c + amount, lambda _: amount * size, amount or least > 1
    y = n[1] / (n[1] + 2 * n[2])
    d = [y] * 3 if name == "ukndiscount" else [k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3)]
    if not 0 < min(d) <= d[-1] < 3 or not n[2]:
        raise ArithmeticError("the discounts cannot be estimated")
    return lambda c: c - d[min(c, 3) - 1], lambda _: 0, True


def estimate(counts, methods, vocabulary=(), unk="<unk>", is_open=False, at_end=False):
    """`methods` has (name, amount, least count, whether to interpolate) for each order."""
    others = {"<s>"} if is_open else {"<s>", unk}
    words = {*vocabulary, *(g[0] for g in counts if len(g) == 1), unk, "</s>"} - others
    model = {(word,): [-99, None] for word in (*words, "<s>")}
    for order, (name, amount, least, interpolate) in enumerate(methods, 1):
        used = adjusted(counts, len(methods)) if name.endswith("kndiscount") else counts
        events = [g for g in counts if len(g) == order and g[-1] not in others]
        n = Counter((counts if at_end else used)[g] for g in events)
        mass, added, grows = discounting(name, amount, n, len(words) + (order == 1), least)
        interpolate = interpolate and name not in ("katz", "addsmooth")
        for history, seen in by_history((g for g in events if used[g]), order).items():
            if unk in history and not is_open:
                continue
            total = sum(used[g] for g in seen) + added(len(seen))
            gamma = 1 - math.fsum(mass(used[g]) for g in seen) / total if interpolate else 0
            kept = [g for g in seen if used[g] >= least and mass(used[g]) > 0]
            if grows and not interpolate and len(kept) < len(words):
                total += sum(mass(used[g]) for g in kept) > total - 1e-9
            for g in kept:
                lower = probability(model, g[1:]) if history else 1 / len(words)
                model[g] = [log(mass(used[g]) / total + gamma * lower), None]
        if order == 1:
            share_leftover(model)
        else:
            reweigh(model, order, 1e-11)
    return model


def mix(models, weights):
    union = {ngram for model in models for ngram in model}
    pairs = list(zip(weights, models, strict=True))
    return renormalised({g: [log(sum(w * probability(model, g) for w, model in pairs)), None] for g in union})


def prune(model, threshold, history_model=None, least_order=2):
    kept = {ngram: list(values) for ngram, values in model.items()}
    for order in range(max(map(len, model)), least_order - 1, -1):
        extended = by_history(kept, order + 1)
        for history, ngrams in by_history(model, order).items():
            runs = (("</s>",) if history[:n] == ("<s>",) else history[:n] for n in range(1, order))
            likelihood = math.prod(probability(history_model or model, run) for run in runs)
            x, y = left(model, ngrams)
            for ngram in ngrams:
                p, q = probability(model, ngram), probability(model, ngram[1:])
                new = (x + p) / (y + q)
                change = p * math.log10(q * new / p) + x * math.log10(new / weight(model, history))
                if 10 ** (-likelihood * change) - 1 < threshold and ngram not in extended:
                    del kept[ngram]
    return renormalised(kept)


def prune_lowprobs(model):
    kept = {ngram: list(values) for ngram, values in model.items() if len(ngram) == 1}
    for order in range(2, max(map(len, model)) + 1):
        for ngrams in by_history(model, order).values():
            x = 1 - math.fsum(probability(model, g) for g in ngrams)
            y = 1 - math.fsum(probability(kept, g[1:]) for g in ngrams)
            for g in ngrams:
                if probability(model, g) >= x / y * probability(kept, g[1:]) * (1 - 3e-6):
                    kept[g] = [model[g][0], None]
        reweigh(kept, order)
    return kept
