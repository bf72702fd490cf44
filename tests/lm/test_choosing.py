"""`choose`, against trying every path."""

import math
import random

import numpy as np
import pytest

import statnlp
from statnlp._models.files import FORMATS
from statnlp.errors import InputError, OptionError
from statnlp.topics import TopicMixture

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

KINDS = {
    **{format: {"order": 4, "format": format} for format in FORMATS},
    "quantised": {"format": "compact", "bits": 4},
    "unigrams": {"order": 1},
    "filler": {"smoothing": "laplace"},
    "zeros": {"smoothing": "mle"},
    "katz": {"smoothing": "katz"},
    "pruned": {"order": 4, "prune": (0, 1, 1, 2)},
    "lowercase": {"lowercase": True, "unk": "w3"},
    "classes": {"classes": 4},
}


@pytest.fixture(scope="module", params=KINDS)
def alone(request, sentences, tmp_path_factory):
    path = tmp_path_factory.mktemp("kind") / "model"
    statnlp.train(sentences(200, 12), out=path, **KINDS[request.param])
    return statnlp.load(path)


@pytest.fixture(scope="module")
def plain(sentences):
    return statnlp.train(sentences(200, 12))


def random_lattice(generator):
    size = generator.randint(0, 5)
    words = ["w0", "w0", "w1", "w1", "w2", "w3", "W1", "w9", "w14", "unseen", "<unk>"]

    def candidate(room):
        word, weight = generator.choice(words), generator.uniform(-2, 0.5)
        return generator.choice([word, (word, weight), (word, weight, generator.randint(1, room))])

    return [[candidate(size - at) for _ in range(generator.randint(1, 3))] for at in range(size)]


def every_path(lattice):
    if not lattice:
        yield [], [], 0
    for given in lattice[0] if lattice else ():
        word, weight, span = (given, 0, 1) if isinstance(given, str) else (*given, 1)[:3]
        for words, spans, weights in every_path(lattice[span:]):
            yield [word, *words], [span, *spans], weight + weights


def check_against_every_path(model, tolerance):
    generator = random.Random(0)
    for _ in range(25):
        lattice = random_lattice(generator)
        paths = [(w, s, model.score(" ".join(w)) + weight) for w, s, weight in every_path(lattice)]
        best = sorted((score for *_, score in paths), reverse=True)
        for top in (1, 4, 10**30):
            found = model.choose(lattice, top=top)
            assert [each.score for each in found] == pytest.approx(best[:top], abs=1e-4)
        for words, spans, score in found:
            paths.remove((words, spans, pytest.approx(score, abs=tolerance)))


def test_the_best_paths_are_those_of_brute_force(alone):
    check_against_every_path(alone, 1e-4 if "class" in repr(alone) else 1e-9)


def test_and_so_they_are_in_an_exact_mixture(alone, sentences):
    reading = {name: alone.settings[name] for name in ("lowercase", "unk")}
    other = statnlp.train(sentences(100, 16, seed=1), 2, **reading)
    check_against_every_path(statnlp.mix([alone, other], weights=(0.7, 0.3), exact=True), 1e-4)


def test_unknown_words_pay_the_penalty_that_is_set(plain):
    for model in (plain.with_unk_penalty(0), plain.with_unk_penalty(-7)):
        check_against_every_path(model, 1e-9)


def test_equal_states_are_merged_even_among_ties(plain):
    found = plain.choose([["w0", "w1", "x", "y"], ["x", "y"]] * 10_000, top=5)
    assert len({tuple(each.words) for each in found}) == 5
    assert found[4].score == pytest.approx(plain.score(found[4].words))


def test_a_narrow_beam_is_greedy_and_avoids_dead_ends(plain):
    lattice = [[("w1", 5), ("w2", 0, 2), ("w3", -9, 2)], [], ["w0"]]
    assert [each.words for each in plain.choose(lattice, top=9, beam=0)] == [["w2", "w0"]]
    assert len(plain.choose(lattice, top=9)) == 2


def test_a_batch_is_the_same_on_any_threads(plain):
    generator = random.Random(1)
    lattices = [random_lattice(generator) for _ in range(1500)]
    expected = [plain.choose(lattice, top=2) for lattice in lattices]
    assert plain.choose_batch(iter(lattices), top=2, threads=3) == expected
    assert plain.choose_batch([]) == []
    with pytest.raises(InputError, match=r"lattice 1501: .*position 1 is empty"):
        plain.choose_batch([*lattices, [[]]])


def test_ids_and_other_sequences():
    model = statnlp.train(["1 2 3", "1 2 4", "2 3 1"], 2, smoothing="witten-bell")
    lattice = iter([(1,), np.array([4, 2]), [[3, np.float32(-1), np.int64(1)], (4, -math.inf)]])
    assert model.choose(lattice, top=1) == [([1, 2, 3], [1, 1, 1], model.score("1 2 3") - 1)]


@pytest.mark.parametrize(
    ("lattice", "cause"),
    [
        ([["w0"], [], ["w1"]], "position 2 is empty"),
        ([[("w0", -math.inf)]], "no path"),
        *(([["w0"], [("w0", 0, span)]], "position 2: a span") for span in (0, -1, 2, 1.0, True, 2**70)),
        *(([[("w0", weight)]], "weight") for weight in (math.nan, math.inf, "w1", None, 10**400)),
        *(([[word]], "one token") for word in ("", "w0 w1", "<s>", "</s>", None, b"w0", "\ud800", "a\0")),
        ([[("w0",)]], "a candidate is"),
        ([[7]], "token ids"),
        (["w0", "w1"], "list of candidates"),
        ([{"w0": -1}], "list of candidates"),
        ("w0 w1", "list of positions"),
    ],
)
def test_bad_lattices(plain, lattice, cause):
    with pytest.raises(InputError, match=cause):
        plain.choose(lattice)


@pytest.mark.parametrize(
    "option", [{"top": 0}, {"top": 1.5}, {"beam": -1}, {"beam": math.nan}, {"beam": "9"}]
)
def test_bad_options(plain, option):
    with pytest.raises(OptionError, match=next(iter(option))):
        plain.choose([["w0"]], **option)


def test_models_of_whole_documents_are_refused(plain, sentences):
    cached = statnlp.train(sentences(200, 12), cache=True)
    mixed = statnlp.mix([plain, cached], weights=(0.5, 0.5), exact=True)
    for model in (cached, mixed, TopicMixture.train(sentences(200, 12), 2)):
        with pytest.raises(OptionError, match="whole document"):
            model.choose([["w0"]])
