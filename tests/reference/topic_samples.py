"""Documents drawn from a known mixture."""

import numpy as np
from scipy import sparse


def sample_counts(documents=200, words=60, topics=4, length=30, seed=0, sharpness=0.2):
    """A CSR matrix of counts, and each document's topic."""
    random = np.random.default_rng(seed)
    betas = random.dirichlet(np.full(words, sharpness), topics)
    labels = np.arange(documents) % topics
    counts = random.multinomial(random.integers(length // 2, 2 * length, documents), betas[labels])
    return sparse.csr_matrix(counts), labels


def sample_texts(**options):
    counts, labels = sample_counts(**options)
    texts = [" ".join(f"w{word}" for word in np.repeat(row.indices, row.data)) for row in counts]
    return texts, [f"topic{label}" for label in labels]
