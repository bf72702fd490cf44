"""ARPA models as dictionaries from n-grams, which are tuples of words, to (log probability, back-off)."""

import random


def entries_of(text):
    """The entries of a tidy ARPA file."""
    entries, order = {}, 0
    for line in text.split("\n"):
        fields = line.replace("\t", " ").split(" ")
        if line.endswith("-grams:") and line.startswith("\\"):
            order = int(line[1:-7])
        elif order and len(fields) > order:
            backoff = float(fields[order + 1]) if len(fields) > order + 1 else 0.0
            entries.setdefault(tuple(fields[1 : order + 1]), (float(fields[0]), backoff))
    return entries


def lines_of(entries, order, seed=None):
    """The lines of an ARPA file. With a seed, each section is shuffled."""
    sections = [[ngram for ngram in entries if len(ngram) == n] for n in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {n}={len(section)}" for n, section in enumerate(sections, 1))]
    for n, section in enumerate(sections, 1):
        if seed is not None:
            random.Random(seed).shuffle(section)
        lines += ["", f"\\{n}-grams:"]
        for ngram in section:
            logprob, backoff = entries[ngram]
            lines.append(f"{logprob!r}\t{' '.join(ngram)}" + (f"\t{backoff!r}" if n < order else ""))
    return [*lines, "", "\\end\\"]


def logprob(entries, ngram):
    """The log probability of the last word after the others, by the definition of backing off."""
    if ngram in entries:
        return entries[ngram][0]
    return entries.get(ngram[:-1], (0, 0))[1] + logprob(entries, ngram[1:])


def closure(ngrams):
    """Every run of words within the n-grams."""
    return {ngram[a:b] for ngram in ngrams for b in range(len(ngram) + 1) for a in range(b)}
