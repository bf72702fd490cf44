"""`train` with classes and caches, against the slow twins."""

import io
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from reference import classes_and_caches as reference

import statnlp
from statnlp._runtime.container import Container, write_container
from statnlp.errors import FormatError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore:the text is too small")
KEPT = Path(__file__).parents[1] / "formats" / "v1"
KEPT_TEXT = ["the cat sat", "a dog ran", "the dog sat on the mat", "a cat ran"]
KINDS = [{"classes": (3, 8)}, {"cache": True}, {"classes": (3, 8), "cache": True}]


@pytest.fixture(scope="module")
def heldout(sentences):
    return ["\n".join(sentences(60, 50, seed)) for seed in (1, 2)]


def twin(model, text, document):
    """The log probability of each token."""
    settings, words = model.settings, reference.KneserNey(text, model.order)
    others = [
        reference.ClassModel(text, statnlp.word_classes(text, k), model.order) for k in settings["classes"]
    ]
    if settings["cache"]:
        return np.log10(reference.cache_model(words, others, model._data.scorer.gate.tolist(), document))
    return np.log10(reference.class_mixture(words, others, settings["weights"], document))


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize(("order", "more"), [(2, []), (5, ["w1 <unk> w0", "<unk> <unk>"])])
def test_scores_are_those_of_the_slow_twin(sentences, heldout, options, order, more):
    text, lines = [*sentences(150, 40), *more], sentences(25, 50, seed=3)
    model, document = (
        statnlp.train(text, order, heldout=heldout, **options),
        "\n".join([*lines, "", *lines[:5]]),
    )
    expected, model = twin(model, text, document), model.with_unk_penalty(0)
    np.testing.assert_allclose([token.logprob for token in model.score_tokens(document)], expected, atol=5e-6)
    np.testing.assert_allclose(model.score_batch([document, document]), expected.sum(), atol=1e-3)


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize(
    "training",
    [{}, {"min_count": 9}, {"vocab": ["w0", "w1", "w2", "w3", "never", *(f"w{n}" for n in range(9))]}],
)
def test_every_distribution_sums_to_one_and_agrees_with_the_scores(sentences, heldout, options, training):
    model = statnlp.train(sentences(150, 40), 3, heldout=heldout, prune=(0, 0, 1), **options, **training)
    generator, words = random.Random(0), ["w0", "w0", "w1", "w2", "strange", "<s>", "</s>", "</s> <s>"]
    for size in (0, 1, 2, 3, 5, 20, 20, 60, 60, 200):
        context = " ".join(generator.choices(words, k=size))
        row = model.distribution(context)
        assert row.sum() == pytest.approx(1, abs=2e-6) and row[0] > 0 and row[1] == 0
        for word in ("<unk>", "</s>", "w0", "w3"):
            assert 10 ** model.logprob(word, context) == pytest.approx(
                row[model.vocabulary.index(word)], rel=1e-5
            )
    assert model.predict("w0", top=1)[0].probability == model.distribution("w0").max()
    assert model.generate(3, seed=1) == model.generate(3, seed=1) != model.generate(3, seed=2)


def test_fitted_class_weights_beat_their_neighbours(sentences, heldout):
    text = sentences(150, 40)
    model = statnlp.train(text, 2, classes=6, heldout=heldout)
    words, others = (
        reference.KneserNey(text, 2),
        [reference.ClassModel(text, statnlp.word_classes(text, 6), 2)],
    )
    shares = model.settings["weights"][0] + np.array([0, -0.01, 0.01])
    fits = [
        np.log(reference.class_mixture(words, others, (w, 1 - w), "\n".join(heldout))).sum() for w in shares
    ]
    assert np.argmax(fits) == 0


def test_the_part_set_aside_keeps_running_text_together(sentences):
    def text(seed):  # Each stretch has phrases of its own.
        return [line for at in range(40) for line in sentences(20, 300, 100 * seed + at) * 2]

    fitted = statnlp.train(text(0), cache=True, classes=5)
    shuffled = statnlp.train(random.Random(0).sample(text(0), 1600), cache=True, classes=5)
    assert sum(fitted.settings["weights"][-2:]) > 2 * sum(shuffled.settings["weights"][-2:])
    assert fitted.ngram_counts == statnlp.train(text(0), cache=True, classes=5, heldout=["w1"]).ngram_counts


@pytest.mark.filterwarnings("ignore:the text is too short")
@pytest.mark.parametrize("options", KINDS)
def test_the_file_depends_on_nothing_but_the_input(sentences, heldout, tune, tmp_path, options):
    def saved(source, **more):
        statnlp.train(source, 4, out=tmp_path / "model.slm", **options, **more)
        return (tmp_path / "model.slm").read_bytes()

    text = sentences(300, 40)
    with_heldout, without = saved(text, heldout=heldout, threads=1), saved(text, threads=1)
    assert saved(statnlp.count(text, 5), heldout=iter(heldout)) == with_heldout
    tune(task_rows=300, column_bytes=0, worker_rows=500)
    assert saved(text, threads=3) == without
    with ThreadPoolExecutor(2) as executor:
        assert saved(text, heldout=heldout, executor=executor, temp_dir=tmp_path) == with_heldout
        in_memory = statnlp.train(text, 4, executor=executor, temp_dir=tmp_path, **options)
    assert saved(text) == without
    scores = statnlp.load(tmp_path / "model.slm", verify=True).score_batch(heldout).tolist()
    assert scores == in_memory.score_batch(heldout).tolist()
    assert scores == pickle.loads(pickle.dumps(in_memory)).score_batch(heldout).tolist()


def test_heldout_text_serves_the_estimator_too(sentences, heldout):
    text, options = sentences(150, 40), {"smoothing": "jelinek-mercer"}
    model = statnlp.train(text, heldout=iter(heldout), cache=True, **options)
    assert (
        model.settings["parameters"] == statnlp.train(text, heldout=heldout, **options).settings["parameters"]
    )


def test_counts_alone_get_default_weights(sentences):
    with pytest.warns(statnlp.StatNLPWarning, match="defaults"):
        model = statnlp.train(statnlp.count(sentences(), 3), classes=(3, 8))
    assert model.settings["weights"] == [0.5, 0.25, 0.25]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": 5, "out": "model.arpa"}, "ARPA"),
        ({"cache": True, "out": "-"}, "ARPA"),
        ({"classes": 5, "order": 1}, "at least 2"),
        ({"classes": 5, "prune": 1}, "min_count"),
        ({"classes": "100,400"}, "takes numbers"),
        ({"classes": [2.5]}, "takes numbers"),
        ({"classes": 10**6}, "from 1 to 4,000"),
        ({"classes": range(1, 30)}, "at most 16"),
        ({"cache": "no"}, "True or False"),
    ],
)
def test_bad_options_are_refused_before_the_text_is_read(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OptionError, match=message):
        statnlp.train((pytest.fail("it was read") for _ in "x"), **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["classes.slm", "cache.slm"])
def test_kept_files_score_as_they_did(name, tmp_path):
    model, document = statnlp.load(KEPT / name, verify=True), "the dog ran\nthe dog ran off"
    expected = twin(model, KEPT_TEXT, document).sum()
    assert model.with_unk_penalty(0).score(document) == pytest.approx(expected, abs=1e-5)
    model.save(tmp_path / name)
    again, kept = (Container.open(folder / name) for folder in (tmp_path, KEPT))
    assert again.settings == kept.settings
    assert list(again.sections) == list(kept.sections)
    for section in kept.sections:  # A word table is filled again, from the likeliest word down.
        assert section.endswith(".slots") or again.sections[section] == kept.sections[section]
    for action in (lambda: model.save(tmp_path / "model.arpa"), lambda: statnlp.prune(model, size=5)):
        with pytest.raises(OptionError, match=r"classes.*cache"):
            action()


@pytest.mark.parametrize(
    ("section", "value"),
    [("gate", np.nan), ("model1.classes", 99), ("model1.emissions", -1), ("model1.vocabulary.text", 0)],
)
def test_a_malformed_file_is_refused(section, value, tmp_path):
    container, output = Container.open(KEPT / "cache.slm"), io.BytesIO()
    arrays = {name: container.array(name, part.dtype).copy() for name, part in container.sections.items()}
    arrays[section][-1] = value
    write_container(output, container.kind, container.settings, arrays)
    (tmp_path / "bad.slm").write_bytes(output.getvalue())
    with pytest.raises(FormatError, match="malformed"):
        statnlp.load(tmp_path / "bad.slm")


def with_lifetimes(path, of_ngrams, of_classes):
    container, output = Container.open(KEPT / "cache.slm"), io.BytesIO()
    arrays = {name: container.array(name, part.dtype) for name, part in container.sections.items()}
    container.settings["lifetime"] = of_ngrams
    for part in container.settings["models"][1:]:
        part["lifetime"] = of_classes
    write_container(output, container.kind, container.settings, arrays)
    path.write_bytes(output.getvalue())
    return statnlp.load(path)


def test_the_file_says_how_fast_caches_forget(tmp_path):
    def remembers(model):
        gap = " </s> <s> the cat sat" * 40
        first, second = (model.logprob("mat", f"<s> {word}{gap} on") for word in ("mat", "dog"))
        return first > second + 1e-3

    lifetimes = [(1000, 300), (1000, 2), (2, 300), (2, 2), (2, None)]
    models = [with_lifetimes(tmp_path / f"{at}.slm", *each) for at, each in enumerate(lifetimes)]
    assert list(map(remembers, models)) == [True, True, True, False, False]


@pytest.mark.parametrize("lifetimes", [(0, 300), (None, 300), (1000, 10**9), (1000, True), ("9", 300)])
def test_a_malformed_lifetime_is_refused(lifetimes, tmp_path):
    with pytest.raises(FormatError, match="malformed"):
        with_lifetimes(tmp_path / "bad.slm", *lifetimes)


def test_wikitext(wikitext):
    counts, test = statnlp.count(wikitext / "train.txt.gz", 5), wikitext / "test.txt.gz"
    options = {
        "classes": [statnlp.word_classes(counts, k) for k in (100, 400)],
        "heldout": wikitext / "valid.txt.gz",
    }
    assert statnlp.train(counts, **options).evaluate(test).perplexity <= 184
    assert statnlp.train(counts, cache=True, **options).evaluate(test).perplexity <= 112
