"""`compare`: training every candidate on the same splits of a text, and scoring it on the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from statnlp._core.counting import take, tally_into
from statnlp._core.trie import line_totals
from statnlp._core.words import Words
from statnlp._counts import unwrapped
from statnlp._models.base import ZERO, Scorer
from statnlp._runtime.terminal import Progress
from statnlp._runtime.threads import tuning
from statnlp._runtime.workspace import Workspace
from statnlp._scoring.scorer import BITS_PER_DIGIT
from statnlp._text.corpus import Text, as_source
from statnlp._text.tokenizer import TextOptions
from statnlp._text.vocabulary import BOS, EOS, UNK, WordTable, translation
from statnlp._training.pipeline import Fitter
from statnlp._training.sources import TrainingData, TrainingText, refuse_overlap
from statnlp._trie.tokens import Tokens, WordLimits, read_tokens
from statnlp._trie.trie import MAX_ORDER
from statnlp.errors import InputError, OptionError, whole_number
from statnlp.evaluation import _resampling as resampling
from statnlp.evaluation._comparison import ComparedModel, Comparison
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._pipeline import Pruning
from statnlp.smoothing._registry import ESTIMATORS, as_estimator

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MOST_RUNS = 10**9
_DEFAULT_FOLDS = 10


def compare(
    text: Text,
    orders: int | Iterable[int] = (2, 3),
    *,
    smoothing: str | Estimator | Iterable[str | Estimator] | None = None,
    test: Text | None = None,
    folds: int | None = None,
    bootstrap: int | None = None,
    heldout: Text | None = None,
    prune: int | Sequence[int] | None = None,
    confidence: float = 0.95,
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool = False,
    **options: Unpack[TextOptions],
) -> Comparison:
    """Rank estimators and orders by their perplexity on the unseen text's known words.

    smoothing: one estimator or several, as `train` takes them. The default is all.
    test, folds, bootstrap: a test text, the number of folds of cross-validation, or the number of runs of the
        .632 bootstrap. Give at most one; the default is 10 folds. Copies of a sentence stay together.
        A test or held-out file that is also among the training files is left out of training.
    confidence: the level of the intervals.
    seed: fixes the splits and the resampling.

    The other arguments are those of `train`, and apply to every model.
    """
    candidates = _candidates(smoothing, orders, prune)
    method, splits = _method(test, folds, bootstrap)
    statistics: dict[str, Any] = {"confidence": confidence, "seed": seed}
    resampling.interval([0], runs=2, **statistics)  # Refuses bad values before the work.
    stage = Progress(progress).stage("Comparing", splits * len(candidates))
    with Workspace(threads) as workspace, stage as advance:
        source = TrainingText.open(unwrapped(text), 1, options, workspace, heldout=heldout, test=test)
        if source.counts or source.corpus is None:
            raise InputError("compare splits sentences, which counts do not hold; give it the text")

        def read(other: Text) -> Tokens:
            return read_tokens(workspace, as_source(other, training=True), source.tokenizer, WordLimits())

        test_tokens = None if test is None else read(test)
        tested = None if test_tokens is None else Sentences(test_tokens)
        held = None if heldout is None else read(heldout)
        listed = WordLimits(source.limits.listed)  # The other limits depend on the split.
        whole = Sentences(read_tokens(workspace, source.corpus, source.tokenizer, listed))
        for other in filter(None, [test_tokens, held]):
            refuse_overlap(workspace, Tokens(whole.vocabulary, whole.ids), other)
        if tested is None:
            copies = whole.hashes()
            different = len(np.unique(copies))
            if different < 2:
                problem = "one sentence" if len(whole) < 2 else "only copies of one sentence"
                raise InputError(f"{source.corpus.name} has {problem}; put each on a line, or give `test`")
        if method == "folds":
            if splits > len(whole):
                raise OptionError(
                    f"`folds` must be from 2 to the number of sentences, {len(whole):,}, not {splits}"
                )
            splits = min(splits, different)
        trials, pool = Trials(workspace, whole, candidates, source.limits, held, advance), _Pool()
        if tested is not None:
            estimate = _on_test_set(trials, pool, tested, statistics)
        elif method == "folds":
            estimate = _by_folds(trials, pool, splits, copies, statistics)
        else:
            estimate = _by_bootstrap(trials, pool, splits, copies, statistics)
    rows = _ranked(candidates, estimate, pool, statistics)
    oov_rate = 1 - pool.known_tokens / pool.tokens
    return Comparison(method, splits, float(confidence), len(whole), pool.tokens, oov_rate, rows)


def _candidates(smoothing: Any, orders: Any, prune: Any) -> list[Candidate]:
    def listed(value: Any) -> list[Any]:
        return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]

    estimators = list(map(as_estimator, listed(ESTIMATORS if smoothing is None else smoothing)))
    distinct = [estimator for at, estimator in enumerate(estimators) if estimator not in estimators[:at]]
    orders = sorted({whole_number("orders", each, 1, MAX_ORDER) for each in listed(orders)})
    if not orders or not estimators:
        raise OptionError(f"compare needs an order, and an estimator from {', '.join(ESTIMATORS)}")
    thresholds = Pruning.from_option(prune, orders[-1]).thresholds
    return [
        Candidate(estimator, order, Pruning.from_option(thresholds[:order], order))
        for order in orders
        for estimator in distinct
    ]


def _method(test: Any, folds: Any, bootstrap: Any) -> tuple[str, int]:
    """Its name and its number of splits."""
    if sum(option is not None for option in (test, folds, bootstrap)) > 1:
        raise OptionError("give only one of `test`, `folds` and `bootstrap`")
    if test is not None:
        return "test", 1
    if bootstrap is not None:
        return "bootstrap", whole_number("bootstrap", bootstrap, 2, _MOST_RUNS)
    return "folds", _DEFAULT_FOLDS if folds is None else whole_number("folds", folds, 2)


@dataclass
class _Pool:
    """Each group of sentences' share of the estimates, so that one paired test serves every method.

    A column of `bits` sums to a candidate's cross-entropy, and `weights` to 1. The counts are of unseen text.
    """

    bits: Any = 0.0
    weights: Any = 0.0
    zeros: Any = 0
    tokens: int = 0
    known_tokens: int = 0

    def add(self, scores: Scores, share: float, is_unseen: bool = True) -> None:
        known = scores.known_tokens.sum()
        self.bits += scores.known_bits * (share / known)
        self.weights += scores.known_tokens * (share / known)
        if is_unseen:
            self.zeros += scores.zeros
            self.tokens, self.known_tokens = self.tokens + scores.tokens, self.known_tokens + int(known)


# Each of these three gives an estimate whose arrays have a row without OOVs; `mean` has one with them too.


def _on_test_set(trials: Trials, pool: _Pool, test: Sentences, statistics: dict[str, Any]) -> Any:
    (scores,) = trials.run(np.arange(len(trials.text)), (test, np.arange(len(test))))
    pool.add(scores, 1)
    known = resampling.interval(pool.bits, weights=pool.weights, **statistics)
    return resampling.Interval(scores.cross_entropies, [known.low], [known.high])


def _by_folds(trials: Trials, pool: _Pool, folds: int, copies: np.ndarray, statistics: dict[str, Any]) -> Any:
    # Training waits for the fold, so that each model can be dropped as soon as it has scored it.
    def score(training: np.ndarray, fold: np.ndarray) -> np.ndarray:
        (scores,) = trials.run(training, (trials.text, fold))
        pool.add(scores, 1 / folds)
        return scores.cross_entropies

    return resampling.cross_validate(
        np.asarray, score, np.arange(len(trials.text)), groups=copies, folds=folds, **statistics
    )


def _by_bootstrap(
    trials: Trials, pool: _Pool, runs: int, copies: np.ndarray, statistics: dict[str, Any]
) -> Any:
    numbers, share = np.arange(len(trials.text)), resampling.HELD_OUT_SHARE

    # Both parts are scored as each model is made, so that it is made once and need not be kept.
    def train(drawn: np.ndarray) -> tuple[np.ndarray, Scores, Scores]:
        unseen, seen = trials.run(drawn, (trials.text, np.setdiff1d(numbers, drawn)), (trials.text, drawn))
        pool.add(unseen, share / runs)
        pool.add(seen, (1 - share) / runs, is_unseen=False)
        return drawn, unseen, seen

    def score(run: tuple[np.ndarray, Scores, Scores], part: np.ndarray) -> np.ndarray:
        drawn, unseen, seen = run
        return (seen if np.array_equal(part, drawn) else unseen).cross_entropies

    return resampling.bootstrap(train, score, numbers, groups=copies, runs=runs, **statistics)


def _ranked(
    candidates: list[Candidate], estimate: Any, pool: _Pool, statistics: dict[str, Any]
) -> tuple[ComparedModel, ...]:
    is_ranked = [candidate.estimator._is_normalised for candidate in candidates]
    ranking = sorted(range(len(candidates)), key=lambda at: (not is_ranked[at], estimate.mean[0][at]))
    paired = resampling.paired_test(pool.bits, pool.bits[:, ranking[0]], weights=pool.weights, **statistics)

    def row(place: int, at: int) -> ComparedModel:
        def bits(name: str) -> float | None:
            return float(getattr(estimate, name)[0][at]) if hasattr(estimate, name) else None

        def perplexity(name: str) -> Any:
            return _perplexity(bits(name))

        def against_best(values: np.ndarray) -> float | None:
            return float(values[at]) if is_ranked[at] and place > 1 else None

        return ComparedModel(
            rank=place if is_ranked[at] else None,
            smoothing=str(candidates[at].estimator),
            order=candidates[at].order,
            perplexity_excluding_oovs=perplexity("mean"),
            low=max(perplexity("low"), 1.0),  # A wide interval can reach below what is possible.
            high=perplexity("high"),
            perplexity=_perplexity(estimate.mean[1][at]),
            cross_entropy_excluding_oovs=float(estimate.mean[0][at]),
            std=bits("std"),
            scores=tuple(estimate.scores[:, 0, at].tolist()) if hasattr(estimate, "scores") else (),
            zeros=int(pool.zeros[at]),
            difference=against_best(paired.difference),
            difference_low=against_best(paired.low),
            difference_high=against_best(paired.high),
            p_value=against_best(paired.p_value),
            held_out_perplexity=perplexity("held_out"),
            training_perplexity=perplexity("training"),
        )

    return tuple(row(place, at) for place, at in enumerate(ranking, 1))


def _perplexity(bits: float | None) -> Any:
    with np.errstate(over="ignore"):
        return None if bits is None else float(np.exp2(bits))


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

    def part(self, numbers: np.ndarray, vocabulary: WordTable) -> Part:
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
        fitter = Fitter(self.workspace, TrainingData(tokens, self.heldout), order)
        parts: list[Part] = []
        for number, candidate in enumerate(self.candidates):
            scorer = fitter.model(candidate.estimator, candidate.pruning).scorer
            if not parts:  # Pruning may shrink the vocabulary, alike for every candidate.
                parts = [text.part(numbers, scorer.vocabulary) for text, numbers in tests]
                results = [Scores(part, len(self.candidates)) for part in parts]
            for part, scores in zip(parts, results, strict=True):
                scores.record(number, part, part.score(scorer, self.workspace))
            del scorer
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
