"""Training every candidate on one split of a text, and scoring it on the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from statnlp._core.routing import take, tally_into
from statnlp._core.scoring import line_totals
from statnlp._core.words import Words
from statnlp._tuning import tuning
from statnlp.ngram._limits import WordLimits
from statnlp.ngram._tokens import Tokens
from statnlp.scorers._scorer import ZERO, Scorer
from statnlp.scorers._trie import TrieScorer
from statnlp.scoring._text import BITS_PER_DIGIT
from statnlp.smoothing._estimator import Estimator
from statnlp.smoothing._fitting import Fitter
from statnlp.smoothing._pruning import Pruning
from statnlp.storage._workspace import Workspace
from statnlp.text._vocabulary import BOS, EOS, UNK, WordTable, translation


class Candidate(NamedTuple):
    estimator: Estimator
    order: int
    pruning: Pruning


class Sentences:
    """A tokenised text, from which sentences can be taken by number."""

    def __init__(self, tokens: Tokens) -> None:
        self.vocabulary, self.ids = tokens.vocabulary, np.asarray(tokens.ids)
        self._lengths = np.diff(np.flatnonzero(self.ids == BOS), append=len(self.ids))
        self.group_count = min(len(self), tuning().resampled_groups)

    def __len__(self) -> int:
        return len(self._lengths)

    def hashes(self) -> np.ndarray:
        """A number for each sentence, which its copies share."""
        offsets = np.append(0, self._lengths.cumsum()).astype(np.uint64) * np.uint64(self.ids.itemsize)
        return Words(self.ids.view(np.uint8), offsets).hashes()

    def select(self, numbers: np.ndarray) -> np.ndarray:
        """The ids of some sentences, whose numbers may repeat: first each one once, in the text's order."""
        times = np.bincount(numbers, minlength=len(self))
        return np.concatenate(
            [self.ids[np.repeat(times > seen, self._lengths)] for seen in range(times.max())]
        )

    def part(self, numbers: np.ndarray, vocabulary: WordTable) -> "Part":
        """Some sentences as a model with this vocabulary reads them."""
        numbers, times = np.unique(numbers, return_counts=True)
        ids = renumbered(self.select(numbers), self.vocabulary, vocabulary)
        bounds = np.concatenate(([0], self._lengths[numbers].cumsum()))
        return Part(ids, bounds, times, numbers * self.group_count // len(self), self.group_count)


def renumbered(ids: np.ndarray, old: WordTable, new: WordTable) -> np.ndarray:
    return take(translation(old, new)[0], ids)


@dataclass
class Part:
    """Sentences to score, each counted `times` and belonging to one of the text's groups."""

    ids: np.ndarray
    bounds: np.ndarray
    times: np.ndarray
    groups: np.ndarray
    group_count: int

    def by_group(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, values * self.times, self.group_count)

    def score(self, scorer: Scorer, workspace: Workspace) -> np.ndarray:
        """LINE_TOTALS for each sentence. A zero probability makes them infinite."""
        wanted = np.arange(0, len(self.ids), tuning().trial_tokens)
        cuts = np.unique([*self.bounds.searchsorted(wanted), len(self.times)])
        jobs = ((scorer, self.ids, self.bounds[first : last + 1]) for first, last in pairwise(cuts))
        return np.concatenate(list(workspace.map(_score, jobs)))


def _score(scorer: Scorer, ids: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    ids = ids[bounds[0] : bounds[-1]]
    logprobs = scorer.score(ids)[0]
    logprobs[logprobs <= ZERO] = -np.inf
    return line_totals(ids, logprobs, len(bounds) - 1)


class Scores:
    """How every candidate does on one part. Tokens that are not OOV are known."""

    def __init__(self, part: Part, candidates: int) -> None:
        unknown = np.add.reduceat(part.ids == UNK, part.bounds[:-1], dtype=np.int64)
        tokens = np.diff(part.bounds) - 1
        self.known_tokens = part.by_group(tokens - unknown)
        self.tokens = int(tokens @ part.times)
        self.known_bits = np.empty((part.group_count, candidates))
        self.bits, self.zeros = np.empty(candidates), np.empty(candidates, np.int64)

    def record(self, candidate: int, part: Part, lines: np.ndarray) -> None:
        known_bits, bits = (lines[name] * -BITS_PER_DIGIT for name in ("known_logprob", "logprob"))
        self.known_bits[:, candidate] = part.by_group(known_bits)
        self.bits[candidate], self.zeros[candidate] = (bits * part.times).sum(), lines["zeros"] @ part.times

    @property
    def cross_entropies(self) -> np.ndarray:
        """A row without OOVs and a row with them."""
        return np.array([self.known_bits.sum(axis=0) / self.known_tokens.sum(), self.bits / self.tokens])


@dataclass
class Trials:
    """Tries the candidates on splits of `text`. Each split is counted once; one model is held at a time."""

    workspace: Workspace
    text: Sentences
    candidates: Sequence[Candidate]
    limits: WordLimits
    heldout: Tokens | None
    advance: Callable[[float], None]

    def run(self, training: np.ndarray, *tests: tuple[Sentences, np.ndarray]) -> list[Scores]:
        """Train on the sentences with these numbers, and score each (text, numbers) pair."""
        tokens, order = self._training_tokens(training), max(each.order for each in self.candidates)
        fitter = Fitter(self.workspace, tokens, order, self.heldout)
        parts: list[Part] = []
        for number, candidate in enumerate(self.candidates):
            trie = fitter.model(*candidate).trie
            if not parts:  # Pruning may shrink the vocabulary, alike for every candidate.
                parts = [text.part(numbers, trie.vocabulary) for text, numbers in tests]
                results = [Scores(part, len(self.candidates)) for part in parts]
            scorer = TrieScorer(trie)
            for part, scores in zip(parts, results, strict=True):
                scores.record(number, part, part.score(scorer, self.workspace))
            del trie, scorer
            self.advance(1)
        return results

    def _training_tokens(self, numbers: np.ndarray) -> Tokens:
        """With the vocabulary that `train` would give these sentences: the rest must not leak into it."""
        ids, whole = self.text.select(numbers), self.text.vocabulary
        if self.limits.listed is not None:
            return Tokens(whole, ids)
        occurrences = np.zeros(len(whole), np.uint64)
        tally_into(occurrences, ids)
        words = np.flatnonzero(occurrences[EOS + 1 :] >= (self.limits.min_count or 1)) + EOS + 1
        if self.limits.vocab_size is not None:
            words = np.sort(words[np.argsort(~occurrences[words], kind="stable")[: self.limits.vocab_size]])
        vocabulary = WordTable(whole.words.take(np.concatenate(([UNK, BOS, EOS], words)).astype(np.uint32)))
        return Tokens(vocabulary, renumbered(ids, whole, vocabulary))
