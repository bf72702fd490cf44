"""Slow, obvious versions of the clustering methods, on lists of lists."""

import math

import numpy as np


def m_step(counts, posteriors, alpha):
    priors, betas = [], []
    for c in range(len(posteriors[0])):
        priors.append(sum(row[c] for row in posteriors) / len(counts))
        words = [
            alpha + sum(document[j] * row[c] for document, row in zip(counts, posteriors, strict=True))
            for j in range(len(counts[0]))
        ]
        betas.append([count / sum(words) for count in words])
    return priors, betas


def e_step(counts, priors, betas, length_cap=math.inf):
    """The posteriors, tempered for documents longer than `length_cap`, and the log-likelihood."""
    posteriors, likelihood = [], 0.0
    for document in counts:
        scores = [
            math.log(prior) + sum(count * math.log(p) for count, p in zip(document, beta, strict=True))
            for prior, beta in zip(priors, betas, strict=True)
        ]
        best = max(scores)
        likelihood += best + math.log(sum(math.exp(score - best) for score in scores))
        factor = length_cap / sum(document) if sum(document) > length_cap else 1
        weights = [math.exp((score - best) * factor) for score in scores]
        posteriors.append([weight / sum(weights) for weight in weights])
    return posteriors, likelihood


def search(counts, posteriors, alpha, length_caps):
    """The posteriors after a step for each cap, and the held-out log-likelihood of each pass."""
    rows = [[1 + math.log(count) if count else 0 for count in row] for row in counts]
    folds = np.array_split(np.random.default_rng(0).permutation(len(rows)), 8)
    posteriors, likelihoods, equal = list(posteriors), [], [1 / len(posteriors[0])] * len(posteriors[0])
    for step, length_cap in enumerate(length_caps):
        fold = folds[step % 8]
        others = [at for at in range(len(rows)) if at not in fold]
        betas = m_step([rows[at] for at in others], [posteriors[at] for at in others], alpha)[1]
        found, likelihood = e_step([rows[at] for at in fold], equal, betas, length_cap)
        for at, posterior in zip(fold, found, strict=True):
            posteriors[at] = posterior
        likelihoods.append(likelihood)
    return posteriors, [sum(likelihoods[at : at + 8]) for at in range(0, len(likelihoods), 8)]


def guessed_labels(counts, labels, passes):
    """Each document's posterior. Each fold of the unlabelled ones is scored by counts of all the others."""
    size, known = len(counts), [label for label in labels if label is not None]
    least, most = (1, size) if size < 100 else (2, size / 2)
    kept = [j for j in range(len(counts[0])) if least <= sum(row[j] > 0 for row in counts) <= most]
    rows = [[1 + math.log(row[j]) if row[j] else 0 for j in kept] for row in counts]
    classes = sorted(set(known))
    priors = [known.count(name) / len(known) for name in classes]
    alpha = min(0.1, 0.1 * sum(map(sum, rows)) / (len(classes) * len(kept)))
    posteriors = [priors if label is None else [label == name for name in classes] for label in labels]
    blanks = np.random.default_rng(0).permutation([at for at in range(size) if labels[at] is None])
    steps = np.array_split(blanks, 8) * passes
    for step, fold in enumerate(steps, 1):
        others = [at for at in range(size) if at not in fold]
        betas = m_step([rows[at] for at in others], [posteriors[at] for at in others], alpha)[1]
        for at in fold:
            posteriors[at] = e_step([rows[at]], priors, betas, 10 * 4 ** (step / len(steps)))[0][0]
    return posteriors


def objective(likelihood, betas, alpha):
    return likelihood + alpha * sum(math.log(p) for beta in betas for p in beta)


def unit(row):
    return [value / math.hypot(*row) for value in row]


def spherical_k_means(rows, centres):
    """The labels and centres at which Lloyd's algorithm settles."""
    rows, labels = [unit(row) for row in rows], None
    while True:
        centres = [unit(centre) for centre in centres]
        nearest = [min(range(len(centres)), key=lambda c: math.dist(row, centres[c])) for row in rows]
        if nearest == labels:
            return labels, centres
        labels = nearest
        groups = [[row for row, at in zip(rows, labels, strict=True) if at == c] for c in range(len(centres))]
        centres = [[sum(column) for column in zip(*group, strict=True)] for group in groups]
