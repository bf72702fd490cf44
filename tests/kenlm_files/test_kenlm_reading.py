"""KenLM's binary files score as in KenLM."""

import gzip
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import statnlp
from statnlp.compat import kenlm as stand_in
from statnlp.errors import FormatError, OptionError, StatNLPError

FLAGS = [
    "",
    "-v",
    "-p 1.01",
    "-p 3.7 -w mmap",
    "trie",
    "-q 8 trie",
    "-a 22 trie",
    "-a 255 -q 8 -v trie",
    "-q 3 -b 2 -a 2 trie",
    "-q 8 -b 7 -a 256 trie",
]


def assert_scores_as_kenlm(path, lines):
    kenlm = pytest.importorskip("kenlm")
    theirs, ours, stepper = (
        kenlm.Model(str(path)),
        statnlp.load(path).with_unk_penalty(0),
        stand_in.Model(path),
    )
    totals = []
    for line in lines:
        for markers in ((False, False), (True, True)):
            expected = list(theirs.full_scores(line, *markers))
            assert list(stepper.full_scores(line, *markers)) == expected
            assert [token[1:4] for token in ours.score_tokens(line, *markers)] == expected
            assert stepper.score(line, *markers) == theirs.score(line, *markers)
        totals.append(sum(score for score, _, _ in expected))
    assert ours.score_batch(lines) == pytest.approx(totals, rel=1e-12)
    assert [ours.score(line) for line in lines] == pytest.approx(totals, rel=1e-12)


@pytest.mark.parametrize("flags", FLAGS)
def test_scores_equal_kenlms(build, arpa, probes, flags):
    assert_scores_as_kenlm(build(arpa, flags), probes)


@pytest.mark.parametrize("seed", range(12))
def test_scores_equal_kenlms_where_suffixes_or_markers_are_missing(build, gappy_arpa, seed):
    markers = [("<unk>", "<s>", "</s>"), ("<s>", "</s>"), ("<UNK>", "</s>"), ("<unk>",)][seed % 4]
    generator = random.Random(seed)
    lines = [" ".join(generator.choices("abcdefz", k=30)) for _ in range(20)]
    for flags in ("-p 9", "trie", "-q 4 -a 9 trie"):
        assert_scores_as_kenlm(build(gappy_arpa(seed, markers), f"-s -u -7 {flags}"), lines)


def test_other_projects_files_score_as_in_kenlm(data):
    generator = random.Random(0)
    common = ["the", "a", "of", "and", "i", "to", "you", "is", "it", "we", "qqq"]
    paths = sorted((data / "kenlm").iterdir())
    assert paths
    for path in paths:
        model = statnlp.load(path)
        try:
            lines = model.generate(20, max_words=20, seed=0)
        except OptionError:
            lines = []
        assert_scores_as_kenlm(path, lines + [" ".join(generator.choices(common, k=9)) for _ in range(30)])


@pytest.mark.parametrize("flags", ["", "trie"])
def test_states_are_equal_where_kenlms_are(build, arpa, probes, flags):
    path, classes = build(arpa, flags), []
    for module in (pytest.importorskip("kenlm"), stand_in):
        model, seen, numbers = module.Model(str(path)), {}, []
        for line in probes[:-1]:
            model.BeginSentenceWrite(state := module.State())
            for word in line.split():
                model.BaseScore(state, word, state := module.State())
                numbers.append(seen.setdefault(state, len(seen)))
        classes.append(numbers)
    assert classes[0] == classes[1]


@pytest.fixture(params=["kenlm", "kenlm-trie"])
def path(request, tmp_path, model):
    model.save(tmp_path / "model", format=request.param)
    return tmp_path / "model"


def test_it_predicts_and_generates_as_the_model_does(path, model):
    loaded = statnlp.load(path, verify=True)
    assert sorted(loaded.vocabulary) == sorted(model.vocabulary)
    ids = [model.vocabulary.index(word) for word in loaded.vocabulary]
    for context in ("", "<s>", "<s> w0 w1", "w3 w1 w0 w0 w2", "w1 <s> zzz"):
        assert loaded.distribution(context) == pytest.approx(model.distribution(context)[ids], rel=1e-5)
    assert loaded.predict("w0", top=1)[0].word == model.predict("w0", top=1)[0].word
    assert loaded.generate(1, temperature=0, max_words=9) == model.generate(1, temperature=0, max_words=9)


def test_appended_data_and_compression_change_nothing(path, model, probes):
    expected = statnlp.load(path).score_batch(probes).tolist()
    for content in (path.read_bytes() + b"EIRT\0\0\n\xff", gzip.compress(path.read_bytes())):
        path.with_name("other").write_bytes(content)
        other = statnlp.load(path.with_name("other"))
        assert other.score_batch(probes).tolist() == expected
        assert len(other.vocabulary) == len(model.vocabulary)


def test_pickles_and_workers_need_the_file_no_longer(path, probes, tmp_path):
    loaded = statnlp.load(path)
    expected, small = loaded.score_batch(probes).tolist(), pickle.dumps(loaded)
    assert len(small) < 1000 and pickle.loads(small).score_batch(probes).tolist() == expected
    path.unlink()
    assert pickle.loads(pickle.dumps(loaded)).score_batch(probes).tolist() == expected
    with ThreadPoolExecutor(2) as executor:
        assert loaded.score_batch(probes, executor=executor, temp_dir=tmp_path).tolist() == expected


def test_an_exact_mixture_holds_the_file(path, model, sentences, probes, tmp_path):
    other = statnlp.train(sentences(100, 300, seed=2), 2, smoothing="witten-bell")
    mixed = statnlp.mix([path, other], weights=[0.7, 0.3], exact=True, out=tmp_path / "mixed.slm")
    expected = statnlp.mix([model, other], weights=[0.7, 0.3], exact=True)
    assert mixed.score_batch(probes) == pytest.approx(expected.score_batch(probes), rel=1e-6)


@pytest.mark.parametrize("name", ["probing", "trie", "quantised", "wordless", "exact-mixture.slm"])
def test_files_that_a_release_wrote_still_open(name):
    """All are of one trigram model. The mixture has its probing file and its trie."""
    folder, lines = Path(__file__).parents[1] / "formats" / "kenlm", ["red fox runs", "the cat sat on zzz"]
    model = statnlp.load(folder / (name if "." in name else f"{name}.klm"), verify=True)
    expected = statnlp.load(folder / "model.arpa").score_batch(lines)
    assert model.score_batch(lines) == pytest.approx(expected, rel=0.05 if name == "quantised" else 1e-6)


def test_a_cut_file_is_called_damaged(path):
    content = path.read_bytes()
    for size in (7, 50, 100, 130, 2000, len(content) // 2, len(content) - 1):
        path.with_name("cut").write_bytes(content[:size])
        with pytest.raises(FormatError, match=r"damaged.*ends early"):
            statnlp.load(path.with_name("cut"))


@pytest.mark.parametrize(
    ("start", "message"),
    [(b"incomplete\n", "build_binary did not finish it"), (b"format version 4\n", "has version 4")],
)
def test_unfinished_and_older_files_are_named(tmp_path, start, message):
    (tmp_path / "model").write_bytes(b"mmap lm http://kheafield.com/code " + start + bytes(200))
    with pytest.raises(FormatError, match=message):
        statnlp.load(tmp_path / "model")


def test_damage_gives_an_error_or_scores(path, probes):
    content, generator, scored = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(40):
        damaged = np.frombuffer(content, np.uint8).copy()
        if trial % 4:
            damaged[generator.integers(88, len(content) // 10 ** (trial % 3), 5)] = generator.integers(256)
        else:  # This leaves tables with no empty slot.
            damaged[4000 + trial : -1500] |= generator.integers(1, 256, dtype=np.uint8)
        path.with_name(str(trial)).write_bytes(damaged.tobytes())
        try:
            loaded = statnlp.load(path.with_name(str(trial)), verify=False)
            scored += len(loaded.score_batch(probes)) == len(probes)
            statnlp.convert(loaded, order=loaded.order)
        except StatNLPError:
            pass
    assert scored >= 10
