"""Tagging, restoring case, segmenting, shallow parsing and word senses, on corpora from NLTK_DATA."""

import importlib
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate, chain, pairwise
from math import log10
from pathlib import Path
from typing import Any

import numpy as np

import statnlp
from statnlp.classify import NaiveBayes
from statnlp.cluster import DocumentModel, Vectorizer
from statnlp.compat import kenlm

from .bench import STATNLP, Bench
from .measure import timed
from .results import OURS, Row, check_agreement

BRINGS_OWN_TEXT = True
PYTHON_SEARCH = "a Python search over statnlp's BaseScore"
KENLM_SEARCH = "the same over the kenlm module's"
_RARE, _SUFFIX_LETTERS, _LEAST_WORDS, _N_BEST = 3, 4, 8, 20

Tagged = list[list[tuple[str, str]]]
Sentences = list[list[str]]


def run(bench: Bench) -> Iterator[Row]:
    for name, work in {"brown": _brown, "conll2000": _chunking, "senseval": _senses}.items():
        if (folder := Path(os.environ.get("NLTK_DATA", ""), "corpora", name)).is_dir():
            yield from work(bench, folder)
        else:
            print(f"Skipping {name}: NLTK_DATA does not hold corpora/{name}, unpacked.", file=sys.stderr)


def _brown(bench: Bench, folder: Path) -> Iterator[Row]:
    """Every tenth file, from the first, is the test text."""
    train: Tagged = []
    test: Tagged = []
    for number, path in enumerate(sorted(folder.glob("c[a-r][0-9][0-9]"))):
        for line in filter(None, map(str.split, path.read_text(encoding="utf-8").splitlines())):
            (train if number % 10 else test).append([pair.rpartition("/")[::2] for pair in line])
    candidates = _emissions(train)
    lattices = [list(map(candidates, words)) for words in _column(test, 0)]
    note = partial(_accuracy, _column(test, 1))
    yield from _searches(bench, "Tagging Brown", _column(train, 1), lattices, note)
    yield from _case(bench, _column(train, 0), _column(test, 0))
    yield _segmenting(bench, _column(train, 0), _column(test, 0))


def _emissions(train: Tagged) -> Callable[[str], list[tuple[str, float, int]]]:
    """A word's tags, with log10 P(word | tag). An unknown word has those of rare words that look like it."""

    def looks(word: str) -> list[Any]:
        shape = word[0].isupper(), word[0].isdigit(), "-" in word
        return [(shape, word[-size:]) for size in range(_SUFFIX_LETTERS, 0, -1)] + [shape, ()]

    pairs, totals = Counter(chain(*train)), Counter(chain(*_column(train, 1)))
    counts, tags = Counter(chain(*_column(train, 0))), defaultdict[Any, Counter[str]](Counter)
    for (word, tag), count in pairs.items():
        for key in [word, *looks(word)] if counts[word] <= _RARE else [word]:
            tags[key][tag] += count

    @cache
    def candidates(word: str) -> list[tuple[str, float, int]]:
        alike = (tags[key] for key in looks(word) if tags[key].total() >= _LEAST_WORDS)
        found = tags.get(word) or tags.get(word.lower()) or next(alike, totals)
        return [(tag, log10(count / totals[tag]), 1) for tag, count in found.most_common(20)]

    return candidates


def _case(bench: Bench, train: Sentences, test: Sentences) -> Iterator[Row]:
    forms = defaultdict(list)
    for word in sorted(set(chain(*train))):
        forms[word.lower()].append((word, 0.0, 1))
    lowered = [[word.lower() for word in words] for words in test]
    lattices = [[forms.get(word) or [(word, 0.0, 1)] for word in words] for words in lowered]
    note, work = partial(_accuracy, test), "Restoring the case of Brown"
    yield from _searches(bench, work, train, lattices, note)
    yield _command(bench, work, train, list(map(" ".join, lowered)), ["--restore", "case"], note)

    lists = [
        [path.words for path in paths]
        for paths in statnlp.train(train, 1).choose_batch(lattices, top=_N_BEST)
    ]
    model = statnlp.train(train, 3)
    cost, best = timed(lambda: [max(paths, key=model.score) for paths in lists])
    figures = f"{note(best)}; before it, {note([paths[0] for paths in lists])}"
    yield Row(
        f"Rescoring a unigram model's {_N_BEST} best cases with trigrams", OURS, cost, note=figures, threads=1
    )


def _segmenting(bench: Bench, train: Sentences, test: Sentences) -> Row:
    """In lower case, since capitals would give many boundaries away."""

    def spans(words: list[str]) -> set[Any]:
        return set(pairwise(accumulate(map(len, words), initial=0)))

    train, test = ([[word.lower() for word in words] for words in part] for part in (train, test))
    note = partial(_f1, spans, test)
    return _command(bench, "Segmenting Brown", train, list(map("".join, test)), ["--segment"], note)


def _chunking(bench: Bench, folder: Path) -> Iterator[Row]:
    """A tag is a part of speech with its label. The parts of speech are given."""

    def read(name: str) -> Tagged:
        sentences = (folder / name).read_text(encoding="utf-8").strip().split("\n\n")
        rows = ([line.split() for line in sentence.splitlines()] for sentence in sentences)
        return [[(part, f"{part}/{label}") for _, part, label in each] for each in rows]

    def chunks(tags: list[str]) -> set[Any]:
        found: list[tuple[int, int, str]] = []
        for at, (place, _, kind) in enumerate(tag.rpartition("/")[2].partition("-") for tag in tags):
            if place != "O":
                goes_on = place == "I" and found and found[-1][1:] == (at, kind)
                found.append((found.pop()[0] if goes_on else at, at + 1, kind))
        return set(found)

    train, test = read("train.txt"), read("test.txt")
    lattices = list(map(list, map(partial(map, _emissions(train)), _column(test, 0))))
    note = partial(_f1, chunks, _column(test, 1))
    yield from _searches(bench, "Shallow parsing of CoNLL-2000", _column(train, 1), lattices, note)


def _senses(bench: Bench, folder: Path) -> Iterator[Row]:
    """Every tenth example is a test."""
    for word in ("hard", "interest", "line", "serve"):
        content = (folder / f"{word}.pos").read_text(encoding="latin-1")
        found = re.findall(r'senseid="(.*?)".*?<context>(.*?)</context>', content, re.S)
        senses = np.array([sense for sense, _ in found])
        texts = np.array([" ".join(re.sub("<.*?>", " ", text).split()) for _, text in found], object)
        is_test, model = np.arange(len(found)) % 10 == 9, DocumentModel(NaiveBayes(), Vectorizer())
        cost, _ = timed(partial(model.fit, texts[~is_test].tolist(), senses[~is_test].tolist()))
        right = np.mean(np.array(model.predict(texts[is_test].tolist())) == senses[is_test])
        commonest = np.mean(senses[is_test] == Counter(senses[~is_test]).most_common(1)[0][0])
        note = f"{right:.1%} right; the commonest sense, {commonest:.1%}"
        yield Row(f"The senses of {word!r} in Senseval", OURS, cost, note=note, threads=1)


def _searches(
    bench: Bench, work: str, train: Sentences, lattices: list[Any], note: Callable[[Sentences], str]
) -> Iterator[Row]:
    path = bench.scratch / "choosing.slm"
    model = statnlp.train(train, 3, out=path).with_unk_penalty(0)  # BaseScore charges none.
    stepper = kenlm.Model(str(path))
    jobs: dict[str, Callable[[], list[Any]]] = {
        OURS: lambda: [model.choose(lattice)[0] for lattice in lattices],
        PYTHON_SEARCH: lambda: [_python_search(stepper, kenlm.State, lattice) for lattice in lattices],
    }
    if bench.has("KenLM", module="kenlm"):
        model.save(theirs := path.with_suffix(".klm"))
        module = importlib.import_module("kenlm")
        peer = module.Model(str(theirs))
        jobs[KENLM_SEARCH] = lambda: [_python_search(peer, module.State, lattice) for lattice in lattices]
    costs, found = bench.in_turns(jobs)
    check_agreement(work, [sum(best[-1] for best in paths) for paths in found.values()])
    for tool, cost in costs.items():
        figure, size = note([best[0] for best in found[tool]]), sum(map(len, lattices))
        yield Row(work, tool, cost, note=figure, threads=1, per=(size, "word"))


def _python_search(model: Any, new_state: type, lattice: list[Any]) -> tuple[list[str], float]:
    """The same exact search, as one would write it for KenLM's module."""
    start, step = new_state(), model.BaseScore
    model.BeginSentenceWrite(start)
    columns: list[dict[Any, Any]] = [{start: (0.0, None)}, *({} for _ in range(len(lattice) + 1))]
    for at, candidates in enumerate([*lattice, [("</s>", 0.0, 1)]]):
        for state, (score, path) in columns[at].items():
            for word, weight, span in candidates:
                after, column = new_state(), columns[at + span]
                total = score + weight + step(state, word, after)
                if (rival := column.get(after)) is None or total > rival[0]:
                    column[after] = total, (word, path)
    score, path = max(columns[-1].values(), key=lambda end: end[0])
    words = []
    while path := path[1]:
        words.append(path[0])
    return words[::-1], score


def _command(
    bench: Bench, work: str, train: Sentences, lines: list[str], options: list[str], note: Callable[..., str]
) -> Row:
    model, text, out = (bench.scratch / name for name in ("choosing.slm", "unchosen.txt", "chosen.txt"))
    statnlp.train(train, 3, out=model)
    text.write_text("\n".join(lines) + "\n", encoding="utf-8")
    cost = bench.time([*STATNLP, "choose", model, text, *options, "--threads", "1", "--out", out], out=out)
    chosen = list(map(str.split, out.read_text(encoding="utf-8").splitlines()))
    return Row(f"{work}, from file to file", OURS, cost, note=note(chosen), threads=1)


def _column(tagged: Tagged, column: int) -> Sentences:
    return [[pair[column] for pair in sentence] for sentence in tagged]


def _accuracy(right: Sentences, found: Sentences) -> str:
    matches = [ours == theirs for ours, theirs in zip(chain(*right), chain(*found), strict=True)]
    return f"{sum(matches) / len(matches):.1%} right"


def _f1(parts: Callable[[list[str]], set[Any]], right: Sentences, found: Sequence[list[str]]) -> str:
    pairs = list(zip(map(parts, right), map(parts, found), strict=True))
    shared, total = sum(len(a & b) for a, b in pairs), sum(len(a) + len(b) for a, b in pairs)
    return f"F1 {2 * shared / total:.3f}"
