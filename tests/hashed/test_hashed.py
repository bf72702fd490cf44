"""Hashed models against the plain trie, whose scores they must have to the bit."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from reference.hashed import read_hashed
from reference.modified_kneser_ney import estimate, largest_difference

import statnlp
from statnlp._core.hashed import SEGMENT_LINES, fill_lines
from statnlp._models.base import ModelData, SaveOptions
from statnlp._models.files import FORMATS
from statnlp._models.hashed import HashedScorer
from statnlp._models.trie import TrieScorer
from statnlp._runtime.container import Container, write_container
from statnlp._runtime.workspace import Workspace
from statnlp.compat import kenlm
from statnlp.errors import FormatError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

KEPT = Path(__file__).parents[1] / "formats" / "hashed-1" / "model.slm"
KEPT_TEXT = ["the cat sat", "the café is extraordinarily_long", " ".join(f"the w{n}" for n in range(40))]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.slm"


def steps(path, probes):
    """What a decoder sees: each word's score and order, and the length of the state after it."""
    model, state, seen = kenlm.Model(str(path)), kenlm.State(), []
    for probe in probes:
        model.BeginSentenceWrite(state)
        for word in [*probe.split(), "</s>"]:
            taken = model.BaseFullScore(state, word, state)
            seen.append((taken.log_prob, taken.ngram_length, len(state.__reduce__()[2])))
        seen.append(model.score(probe))
    return seen


def assert_same(plain_path, probes):
    """The hashed form scores and steps as the plain model does, and converts back to its very bytes."""
    plain, path = statnlp.load(plain_path), plain_path.with_name("hashed.slm")
    statnlp.convert(plain, out=path, format="hashed")
    model = statnlp.load(path)
    assert (model.ngram_counts, model.settings) == (plain.ngram_counts, plain.settings)
    tokens = plain._data.scorer.index.scan(" ".join(f"<s> {probe} </s>" for probe in probes).encode())[0]
    for some in (tokens, tokens[3:40], tokens[:0]):
        for ours, theirs in zip(model._data.scorer.score(some), plain._data.scorer.score(some), strict=True):
            assert ours.tobytes() == theirs.tobytes()
    some = [*probes[::10], " <s> ".join(probes)]
    assert steps(path, some) == steps(plain_path, some)
    statnlp.convert(path, out=path.with_name("back.slm"), format="binary")
    assert path.with_name("back.slm").read_bytes() == plain_path.read_bytes()
    return path


@pytest.mark.parametrize("seed", range(16))
def test_any_shape_of_model_is_the_plain_one(seed, sentences, path):
    generator = random.Random(seed)
    order = [1, 2, 32, 5][seed] if seed < 4 else generator.randint(2, 7)
    words = generator.choice([3, 40, 3000])
    text = sentences(generator.choice([5, 300, 3000]), words, seed)
    prune = sorted(generator.choices([0, 0, 1, 50], k=order)) if seed % 2 else None
    statnlp.train(text, order, prune=prune, out=path, smoothing="katz" if seed % 3 == 0 else "kneser-ney")
    assert_same(path, text[:600] + sentences(600, words + 5, seed + 100))


def test_every_string_of_four_letters_spreads_evenly(path):
    """Few tags and dense histories are the hardest case for the addressing."""
    text = [" ".join(letters) for letters in itertools.product("acgt", repeat=8)]
    model = statnlp.train(text, 8, smoothing="witten-bell", out=path)
    assert assert_same(path, text[::100]).stat().st_size < 15.5 * sum(model.ngram_counts)


def test_real_text_takes_at_most_15_5_bytes_an_ngram(wikitext, path):
    model = statnlp.train(wikitext / "train.txt.gz", 5, out=path, format="hashed")
    assert path.stat().st_size <= 15.5 * sum(model.ngram_counts)
    plain = statnlp.train(wikitext / "train.txt.gz", 5)
    assert model.evaluate(wikitext / "test.txt.gz") == plain.evaluate(wikitext / "test.txt.gz")


def test_the_bytes_do_not_depend_on_how_the_work_is_cut(path, tune):
    words = np.random.default_rng(0).integers(3000, size=(12_000, 20)).tolist()
    text = [" ".join(map(str, row)) for row in words]
    plain = statnlp.train(text, 3)

    def written(**resources):
        statnlp.convert(plain, out=path, format="hashed", **resources)
        return path.read_bytes()

    whole = written(threads=1)
    assert Container.open(path).sections["2.lines"].size > 2 * 64 * SEGMENT_LINES
    assert statnlp.load(path).evaluate(text) == plain.evaluate(text)
    tune(task_rows=9000, worker_rows=30_000, column_bytes=0, table_bytes=0, narrow_limit=1000)
    assert written(threads=5) == whole
    with ThreadPoolExecutor(2) as executor:
        statnlp.train(text, 3, out=path, format="hashed", executor=executor)
    assert path.read_bytes() == whole


def test_scoring_unpacks_nothing_and_other_work_agrees(sentences, path, monkeypatch):
    text = sentences()
    plain, model = statnlp.train(text), statnlp.train(text, out=path, format="hashed")
    with monkeypatch.context() as patch:
        patch.setattr(HashedScorer, "to_trie", None)
        assert model.evaluate(text) == plain.evaluate(text)
        assert model.score(text[0]) == plain.score(text[0])
        assert model.logprob("w1", "w0") == plain.logprob("w1", "w0")
    assert np.array_equal(model.distribution("w0 w1"), plain.distribution("w0 w1"))
    assert model.generate(seed=1) == plain.generate(seed=1)
    assert sum(statnlp.prune(path, size=1000, out=path).ngram_counts) == 1000
    assert b"hashed-lines" in path.read_bytes()  # A file that is rewritten in place keeps its format.


def test_the_kept_file_opens_and_is_as_documented(entries):
    model = statnlp.load(KEPT)
    assert largest_difference(entries(model), estimate(KEPT_TEXT, 3)) < 1e-5
    assert largest_difference(read_hashed(KEPT.read_bytes()), entries(model)) < 1e-6
    assert model.score_batch(KEPT_TEXT) == pytest.approx(statnlp.train(KEPT_TEXT, 3).score_batch(KEPT_TEXT))


def test_a_larger_file_is_as_documented(sentences, path, entries):
    model = statnlp.train(sentences(300, 30), 4, prune=(0, 0, 0, 1), out=path, format="hashed")
    assert largest_difference(read_hashed(path.read_bytes()), entries(model)) < 1e-6


@pytest.mark.parametrize(("sizes", "cause"), [((2**24 + 1, 5), "words"), ((9, 9, 2 * 10**9), "3-grams")])
def test_a_model_past_the_limits_is_refused_before_any_work(sizes, cause):
    with pytest.raises(OptionError, match=f"at most .* {cause}"):
        FORMATS["hashed"].expect(sizes, Workspace())

    class Huge(TrieScorer):
        ngram_counts = sizes

    with pytest.raises(OptionError, match=cause):
        FORMATS["hashed"].prepared(ModelData(Huge(None), None, {}), SaveOptions(), Workspace())


@pytest.mark.parametrize(("count", "fits"), [(75, True), (76, False)])
def test_a_home_takes_only_what_lies_within_reach(count, fits):
    entries = np.array([[0, 1 << 28 | word, 0, 0] for word in range(count)], np.uint32)
    assert (fill_lines(entries.ravel(), 0, 15, False) is not None) == fits


def test_damage_is_found_and_never_crashes(sentences, path):
    text, generator = sentences(200), random.Random(0)
    statnlp.train(text, 4, out=path, format="hashed")
    content = path.read_bytes()
    for _ in range(100):
        damaged, at = bytearray(content), generator.randrange(len(content) - 400)
        for place in range(at, at + generator.choice([1, 400])):
            damaged[place] ^= generator.randint(1, 255)
        path.unlink()
        path.write_bytes(damaged)
        with pytest.raises(FormatError):
            statnlp.load(path)
        with suppress(FormatError):
            model = statnlp.load(path, verify=False)
            model.score_batch(text)
            model.predict("w0")


@pytest.mark.parametrize("section", ["vocabulary.text", "vocabulary.slots", "2.lines", "3.lines"])
def test_unpacking_refuses_a_malformed_file_whose_checksums_hold(section, path):
    kept = Container.open(KEPT)
    arrays = {name: kept.array(name, part.dtype) for name, part in kept.sections.items()}
    with path.open("wb") as file:
        write_container(file, kept.kind, kept.settings, arrays | {section: arrays[section] + 1})
    with pytest.raises(FormatError, match="malformed"):
        statnlp.convert(path, out=path.with_name("plain.slm"), format="binary")


def test_the_commands_write_check_and_score_it(cli, corpus, path):
    cli("train", corpus, "--format", "hashed", "--out", path)
    shown = " ".join(cli("info", path, "--check").stdout.split())
    assert "Format hashed Bytes per ngram" in shown
    assert shown.endswith("Check passed")
    logprob = float(cli("score", path, "-", stdin="w0 w1\n").stdout.split()[0])
    assert logprob == pytest.approx(statnlp.train(corpus).score("w0 w1"), abs=1e-3)
