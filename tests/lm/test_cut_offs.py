"""Published counts: those with cut-offs, with other markers, or with lists that contradict each other."""

import itertools
import pickle
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import statnlp
from statnlp.errors import InputError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore:.*has no </s>", "ignore:.*no unigram")

WORDS = "abcdefg"
METHODS = [
    "stupid-backoff",
    "witten-bell",
    "witten-bell:backoff=true",
    "absolute:discount=0.7",
    "absolute:discount=0.7,backoff=true",
]


def sentences(seed):
    rng = random.Random(seed)
    return [rng.choices(WORDS, range(7, 0, -1), k=rng.randint(1, 6)) for _ in range(120)]


def counted(text, order):
    framed = [("<s>", *sentence, "</s>") for sentence in text]
    return Counter(
        s[at : at + n] for s in framed for n in range(1, order + 1) for at in range(len(s) - n + 1)
    )


def written(counts, path):
    lines = [f"{' '.join(ngram)}\t{count}\n" for ngram, count in counts.items()]
    random.Random(0).shuffle(lines)
    path.write_text("".join(lines))
    return path


def listed(counts):
    return {
        tuple(counts.vocabulary[word] for word in row): int(count)
        for order in range(1, counts.order + 1)
        for row, count in zip(*counts.ngrams(order), strict=True)
        if count
    }


def repaired(counts):
    counts = Counter(counts)
    for order in range(max(map(len, counts)), 1, -1):
        after, before = Counter(), Counter()
        for ngram, count in counts.items():
            if len(ngram) == order:
                after[ngram[:-1]] += count
                before[ngram[1:]] = max(before[ngram[1:]], count)
        counts = counts | after | before
    return counts | Counter({("<s>",): counts["</s>",]})


def twin(counts, method, vocabulary, history, word):
    """The probability, straight from the formulas."""
    seen = {w: counts[(*history, w)] for w in vocabulary if counts[(*history, w)]}
    total = counts[history] if history else sum(seen.values())

    def lower(w):
        return twin(counts, method, vocabulary, history[1:], w) if history else 1 / len(vocabulary)

    if not total:
        return lower(word)
    if method == "stupid-backoff":
        if not history:
            return (seen.get(word, 0) + 1) / (total + len(vocabulary))
        return seen[word] / total if word in seen else 0.4 * lower(word)
    if method.startswith("absolute"):
        own = {w: (count - 0.7) / total for w, count in seen.items()}
    else:
        own = {w: count / (total + len(seen)) for w, count in seen.items()}
    rest = 1 - sum(own.values())
    if "backoff=" not in method:
        return own.get(word, 0) + rest * lower(word)
    return own.get(word) or rest * lower(word) / (1 - sum(map(lower, seen)))


def published(kind, seed, order):
    whole, rng = counted(sentences(seed), order), random.Random(seed)
    if kind == "cut":
        return Counter({ngram: count for ngram, count in whole.items() if count >= 3})
    if kind == "no markers":
        return Counter({ngram: count for ngram, count in whole.items() if not {"<s>", "</s>"} & {*ngram}})
    return Counter({ngram: count * rng.randint(1, 3) for ngram, count in whole.items() if rng.random() < 0.6})


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("kind", "order"), [("cut", 2), ("cut", 4), ("no markers", 3), ("at odds", 4)])
def test_models_are_those_of_the_slow_twin(method, kind, order, tmp_path):
    counts = published(kind, order, order)
    model = statnlp.train(read_counts=written(counts, tmp_path / "c.txt"), smoothing=method)
    vocabulary, counts = [word for word in model.vocabulary if word != "<s>"], repaired(counts)
    histories = [h for n in range(order) for h in itertools.product(["<s>", "a", "b", "g"], repeat=n)]
    for history in (h for h in histories if "<s>" not in h[1:]):
        found = [10 ** model.logprob(word, list(history)) for word in vocabulary]
        assert found == pytest.approx(
            [twin(counts, method, vocabulary, history, w) for w in vocabulary], 1e-4
        )
        assert method == "stupid-backoff" or sum(found) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_counts_are_the_same_however_the_work_is_cut(seed, tune, tmp_path):
    counts = published("at odds", seed, 2 + seed)
    path = written(counts, tmp_path / "c.txt")
    model = statnlp.train(read_counts=path, smoothing="witten-bell", prune=(0, 2))
    assert model.distribution("a b").sum() == pytest.approx(1, abs=1e-5)
    tune(task_rows=16, column_bytes=0, table_bytes=0)
    assert listed(statnlp.count(read_counts=path, threads=2)) == repaired(counts)
    again = statnlp.train(read_counts=path, smoothing="witten-bell", prune=(0, 2))
    with ThreadPoolExecutor(2) as workers:
        options = {"executor": workers, "temp_dir": tmp_path}
        remote = statnlp.train(read_counts=path, smoothing="witten-bell", prune=(0, 2), **options)
    assert pickle.dumps(again) == pickle.dumps(model) == pickle.dumps(remote)


def test_they_are_saved_merged_and_limited(tmp_path):
    cut, text = published("cut", 0, 3), sentences(1)
    statnlp.count(read_counts=written(cut, tmp_path / "c.txt"), out=tmp_path / "c.counts")
    stored = statnlp.Counts.load(tmp_path / "c.counts")
    assert listed(statnlp.count(text, read_counts=tmp_path / "c.txt")) == cut + counted(text, 3)
    limited = Counter()
    for ngram, count in cut.items():
        limited[tuple("<unk>" if word in "defg" else word for word in ngram)] += count
    assert listed(statnlp.count(stored, vocab=["a", "b", "c"])) == limited
    expected = statnlp.train(read_counts=tmp_path / "c.txt", smoothing="absolute").score("a b c g a")
    for name, format in [("m.arpa", None), ("m.slm", "compact"), ("m.klm", None)]:
        statnlp.train(stored, smoothing="absolute", out=tmp_path / name, format=format)
        assert statnlp.load(tmp_path / name).score("a b c g a") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("options", [{}, {"smoothing": "katz"}, {"smoothing": "absolute", "classes": 2}])
def test_other_methods_refuse_them(options, tmp_path):
    path = written(published("cut", 0, 3), tmp_path / "c.txt")
    for source in (
        {"read_counts": path},
        {"text": pickle.loads(pickle.dumps(statnlp.count(read_counts=path)))},
    ):
        with pytest.raises(InputError, match=r"add up.*witten-bell"):
            statnlp.train(**source, **options)


def test_the_markers_of_web_1t(tmp_path):
    text = [*sentences(0), ["<unk>", "a"]]
    capitals = {tuple(w.upper() if "<" in w else w for w in k): c for k, c in counted(text, 3).items()}
    assert listed(statnlp.count(read_counts=written(capitals, tmp_path / "c.txt"))) == counted(text, 3)


def test_beside_the_usual_markers_capitals_are_words(tmp_path):
    counts = statnlp.count(["a <S> b </S> <UNK>"], out=tmp_path / "c.txt")
    assert listed(statnlp.count(read_counts=tmp_path / "c.txt")) == listed(counts)


def test_a_least_count(cli, tmp_path):
    (tmp_path / "text").write_text("".join(" ".join(each) + "\n" for each in sentences(0)))
    lines = cli("count", "text", "--least-count", 3).stdout.splitlines()
    assert sorted(lines) == sorted(f"{' '.join(k)}\t{c}" for k, c in published("cut", 0, 3).items())
    with pytest.raises(OptionError, match="least_count"):
        statnlp.count(sentences(0), least_count=3, out=tmp_path / "c.counts")
