"""Compact models against the plain trie, which has the same n-grams."""

import gzip
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from reference.compact import read_compact, sections_of
from reference.modified_kneser_ney import estimate, largest_difference

import statnlp
from statnlp._core.stepping import Stepper
from statnlp._models.compact import CompactScorer
from statnlp._runtime.container import Container, write_container
from statnlp.compat import kenlm
from statnlp.errors import FormatError, OptionError, StatNLPWarning
from statnlp.smoothing._registry import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

KEPT = Path(__file__).parents[1] / "formats" / "compact-1"
# What the kept files were made from. Its bigrams fill two blocks.
KEPT_TEXT = ["the cat sat", "the café is extraordinarily_long", " ".join(f"the w{n}" for n in range(40))]
INTERPOLATED = {
    "absolute", "jelinek-mercer", "kneser-ney", "modified-kneser-ney", "tuned-kneser-ney", "witten-bell",
}  # fmt: skip


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.slm"


def form_of(path):
    return sections_of(path.read_bytes())[0]["values"]


def steps(path, probes):
    """What a decoder sees: each word's score and order, and the length of the state after it."""
    model, state, seen = kenlm.Model(str(path)), kenlm.State(), []
    for probe in probes:
        model.BeginSentenceWrite(state)
        for word in [*probe.split(), "</s>"]:
            taken = model.BaseFullScore(state, word, state)
            seen.append((taken.log_prob, taken.ngram_length, len(state.__reduce__()[2])))
    return np.array(seen)


def assert_alike(model, plain, probes, tolerance):
    assert (model.ngram_counts, model.settings) == (plain.ngram_counts, plain.settings)
    tokens = plain._data.scorer.index.scan(" ".join(f"<s> {probe} </s>" for probe in probes).encode())[0]
    for length in (len(tokens), 40):
        some = tokens[:length]
        for ours, theirs in zip(model._data.scorer.score(some), plain._data.scorer.score(some), strict=True):
            np.testing.assert_allclose(ours[some != 1], theirs[some != 1], rtol=0, atol=tolerance)
    np.testing.assert_allclose(model.score_batch(probes), plain.score_batch(probes), rtol=tolerance)


@pytest.mark.parametrize("seed", range(16))
def test_any_shape_of_model_scores_as_the_plain_one(seed, sentences, path, tmp_path):
    generator = random.Random(seed)
    order = [1, 2, 32, 5][seed] if seed < 4 else generator.randint(2, 7)
    words = generator.choice([3, 40, 3000])
    text = sentences(generator.choice([5, 300, 3000]), words, seed)
    prune = sorted(generator.choices([0, 0, 1, 2], k=order)) if seed % 2 else None
    probes = text[:600] + sentences(600, words + 5, seed + 100)
    plain = statnlp.train(text, order, prune=prune, out=tmp_path / "plain.slm")
    expected = steps(tmp_path / "plain.slm", probes[::10])

    assert_alike(statnlp.train(text, order, prune=prune, out=path, format="compact"), plain, probes, 1e-5)
    np.testing.assert_allclose(steps(path, probes[::10]), expected, rtol=0, atol=1e-5)
    assert_alike(statnlp.convert(path, out=tmp_path / "unpacked.slm"), plain, probes, 1e-5)

    assert_alike(statnlp.convert(plain, out=path, format="compact"), plain, probes, 0)
    assert steps(path, probes[::10]).tolist() == expected.tolist()
    statnlp.convert(path, out=tmp_path / "unpacked.slm")
    assert (tmp_path / "unpacked.slm").read_bytes() == (tmp_path / "plain.slm").read_bytes()


@pytest.mark.parametrize("prune", [None, (0, 0, 1)])
@pytest.mark.parametrize("smoothing", ESTIMATORS)
def test_every_estimator_is_exact_and_interpolated_ones_store_parts(smoothing, prune, sentences, path):
    text, options = sentences(300), {"smoothing": smoothing, "prune": prune}
    model = statnlp.train(text, out=path, format="compact", **options)
    assert_alike(model, statnlp.train(text, **options), sentences(50, 210, 1), 1e-5)
    assert form_of(path) == ("parts" if smoothing in INTERPOLATED else "logs")


def test_files_of_other_toolkits_stay_exact(cases, path, entries):
    for name in ("minus_inf_prob", "positive_backoff", "missing_context", "no_unk", "unigram_only"):
        plain = statnlp.load(cases / f"{name}.arpa")
        assert entries(statnlp.convert(plain, out=path, format="compact")) == entries(plain)


def test_rare_and_long_words_are_found(path):
    words = [f"{'prefix' * (n % 60)}é{n}" for n in range(20_000)] + ["x" * 300, "x" * 301, "x" * 70_000]
    model, plain = statnlp.train(words, 2, out=path, format="compact"), statnlp.train(words, 2)
    probes = words + [word[:-1] for word in words] + [f"{word}y" for word in words[::7]]
    assert model.evaluate(probes).oovs == plain.evaluate(probes).oovs > 0
    np.testing.assert_allclose(model.score_batch(probes), plain.score_batch(probes), rtol=1e-6)
    assert model.vocabulary == plain.vocabulary


@pytest.mark.parametrize("bits", [2, 8, 16])
def test_quantising_leaves_few_values_and_the_unigrams(bits, sentences, path, entries):
    plain, probes = statnlp.train(sentences(3000, 500)), sentences(300, 500, 1)
    model = statnlp.convert(plain, out=path, format="compact", bits=bits)
    exact, quantised = entries(plain), entries(model)
    assert quantised.keys() == exact.keys()
    assert all(quantised[ngram] == exact[ngram] for ngram in exact if len(ngram) == 1)
    for order, column in [(2, 0), (2, 1), (3, 0)]:
        assert len({values[column] for ngram, values in quantised.items() if len(ngram) == order}) <= 2**bits
    tolerance = {2: 0.2, 8: 0.005, 16: 0}[bits]
    assert model.evaluate(probes).perplexity == pytest.approx(plain.evaluate(probes).perplexity, tolerance)


@pytest.mark.parametrize("bits", [1, 17, 8.0, "8"])
def test_bad_bits_are_refused_before_the_work(bits, path):
    with pytest.raises(OptionError, match="from 2 to 16"):
        statnlp.train(path.with_name("absent.txt"), out=path, format="compact", bits=bits)


@pytest.mark.parametrize("options", [{}, {"prune": (0, 1)}, {"smoothing": "katz"}, {"bits": 4}])
def test_the_bytes_do_not_depend_on_how_the_work_is_cut(options, corpus, path, tune):
    def written(**resources):
        statnlp.train(corpus, 4, out=path, format="compact", **options, **resources)
        return path.read_bytes()

    whole = written()
    tune(task_rows=500, worker_rows=700, column_bytes=0, table_bytes=0)
    assert written() == whole
    with ThreadPoolExecutor(2) as executor:
        assert written(executor=executor) == whole


def test_dask_writes_the_same_bytes_and_scores_them(corpus, path):
    distributed = pytest.importorskip("distributed")
    model = statnlp.train(corpus, 4, out=path, format="compact")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local)
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        statnlp.train(corpus, 4, out=path.with_name("dask.slm"), format="compact", executor=client)
        assert model.evaluate(corpus, executor=client) == model.evaluate(corpus)
    assert path.with_name("dask.slm").read_bytes() == path.read_bytes()


def test_wide_indexes_change_no_score(sentences, path, tune):
    text, plain = sentences(), statnlp.train(sentences(), 4)
    tune(narrow_limit=50)
    model = statnlp.train(text, 4, out=path, format="compact")
    assert Container.open(path).sections["2.positions"].dtype == np.uint64
    assert_alike(model, plain, text, 1e-5)
    assert_alike(statnlp.convert(model, out=path.with_name("plain.slm")), plain, text, 1e-5)


def test_an_order_may_have_more_than_2_to_the_32_ngrams(sentences, path):
    """The bigrams are moved behind 2^32 others, whose pages are never touched."""
    text = sentences()
    scorer = statnlp.train(text, 2, out=path, format="compact")._data.scorer
    (unigrams, bigrams), blocks = scorer.model.orders, scorer.model.blocks.copy()
    blocks[unigrams.positions + 13] += 1  # the fifth byte of each block's first child

    def moved(column, skipped):
        longer = np.zeros(skipped + len(column), column.dtype)
        longer[skipped:] = column
        return longer

    tiers = [moved(tier, 2**26 // 16**level) for level, tier in enumerate(bigrams.tiers)]
    huge = bigrams._replace(size=2**32 + bigrams.size, positions=moved(bigrams.positions, 2**26), tiers=tiers)
    tokens = scorer.index.scan(" ".join(text).encode())[0]
    scores = CompactScorer(replace(scorer.model, blocks=blocks, orders=[unigrams, huge])).score(tokens)
    assert np.array_equal(scores, scorer.score(tokens))
    assert (scores[1] == 2).mean() > 0.5


def test_scoring_unpacks_nothing_and_other_work_agrees(sentences, path, monkeypatch):
    text = sentences()
    plain, model = statnlp.train(text), statnlp.train(text, out=path, format="compact")
    with monkeypatch.context() as patch:
        for name in ("to_trie", "vocabulary"):
            patch.setattr(CompactScorer, name, None)
        assert model.evaluate(text).perplexity == pytest.approx(plain.evaluate(text).perplexity)
        assert model.score(text[0]) == pytest.approx(kenlm.Model(str(path)).score(text[0]))
        assert model.logprob("w1", "w0") == pytest.approx(plain.logprob("w1", "w0"))
        assert [token.order for token in model.score_tokens(text[0])][1:] == [3] * len(text[0].split())
    np.testing.assert_allclose(model.distribution("w0 w1"), plain.distribution("w0 w1"), rtol=1e-5)
    assert model.generate(seed=1) == plain.generate(seed=1)
    pruned = statnlp.prune(model, size=1000, out=path.with_name("pruned.slm"), format="compact")
    assert sum(pruned.ngram_counts) == 1000


def test_a_mixture_is_saved_with_its_models_packed(sentences, path):
    models = [statnlp.train(sentences(seed=seed)) for seed in (0, 1)]
    plain = statnlp.mix(models, weights=[0.3, 0.7], exact=True, out=path)
    size = path.stat().st_size
    packed = statnlp.mix(models, weights=[0.3, 0.7], exact=True, out=path, format="compact")
    assert packed.score_batch(sentences(20)).tolist() == plain.score_batch(sentences(20)).tolist()
    assert path.stat().st_size < 0.6 * size


def test_a_model_with_classes_and_caches_stores_its_word_model_as_parts(sentences, path):
    options = {"classes": 10, "cache": True, "heldout": sentences(100, seed=1)}
    model = statnlp.train(sentences(), out=path, format="compact", **options)
    assert sections_of(path.read_bytes())[0]["models"][0]["values"] == "parts"
    expected = statnlp.train(sentences(), **options).evaluate(sentences(50, seed=2)).perplexity
    assert model.evaluate(sentences(50, seed=2)).perplexity == pytest.approx(expected, 1e-3)


def test_compressing_and_pickling_keep_the_layout(corpus, path):
    model = statnlp.train(corpus, lowercase=True, out=path, format="compact")
    packed = statnlp.train(corpus, lowercase=True, out=f"{path}.gz", format="compact")
    assert gzip.decompress(Path(f"{path}.gz").read_bytes()) == path.read_bytes()
    for each in (model, packed):
        assert pickle.loads(pickle.dumps(each)).score("W1 W0") == model.score("w1 w0")
    assert len(pickle.dumps(packed)) < path.stat().st_size + 200


def test_converting_says_when_training_would_be_smaller(corpus, cases, path, recwarn):
    with pytest.warns(StatNLPWarning, match="training"):
        statnlp.convert(statnlp.train(corpus), out=path, format="compact")
    with pytest.warns(StatNLPWarning, match="Kneser-Ney"):
        statnlp.convert(cases / "base.arpa", out=path, format="compact")
    with pytest.warns(StatNLPWarning, match="bits"):
        statnlp.train(corpus, out=path, format="compact", bits=8)
    with pytest.warns(StatNLPWarning, match="training"):
        statnlp.convert(statnlp.train(corpus, classes=3), out=path, format="compact")
    with pytest.warns(StatNLPWarning, match="smallest form"):
        statnlp.convert(statnlp.train(corpus, out=path, format="compact"), out=path, format="compact", bits=8)
    for model in (statnlp.train(corpus, smoothing="katz"), statnlp.train(corpus, out=path, format="compact")):
        recwarn.clear()
        statnlp.convert(model, out=path, format="compact")
        assert not recwarn.list


@pytest.mark.parametrize(("name", "tolerance"), [("parts", 1e-5), ("logs", 1e-5), ("2-bits", 0.5)])
def test_the_kept_files_open_and_are_as_documented(name, tolerance, entries):
    kept = KEPT / f"{name}.slm"
    model = statnlp.load(kept, verify=True)
    assert largest_difference(entries(model), estimate(KEPT_TEXT, 3)) < tolerance
    assert largest_difference(read_compact(kept.read_bytes()), entries(model)) < 1e-6
    assert_alike(model, statnlp.convert(model, order=3), [*KEPT_TEXT, "the w39 cat dog"], 1e-5)


def test_a_larger_file_is_as_documented(sentences, path, entries):
    model = statnlp.train(sentences(1000, 400), 4, prune=(0, 0, 0, 1), out=path, format="compact")
    assert largest_difference(read_compact(path.read_bytes()), entries(model)) < 1e-6


def test_damage_is_found_and_never_crashes(sentences, path):
    text, generator = sentences(200), random.Random(0)
    statnlp.train(text, 4, out=path, format="compact")
    content = path.read_bytes()
    for _ in range(100):
        damaged, at = bytearray(content), generator.randrange(len(content) - 40)
        for place in range(at, at + generator.choice([1, 40])):
            damaged[place] ^= generator.randint(1, 255)
        path.unlink()
        path.write_bytes(damaged)
        with pytest.raises(FormatError):
            statnlp.load(path)
        with suppress(FormatError):
            model = statnlp.load(path, verify=False)
            stepper, state = Stepper(model._data.scorer.view, model._data.scorer.index, False), kenlm.State()
            (
                model.score_batch(text),
                [stepper.BaseFullScore(state, word, state) for word in " ".join(text[:5]).split()],
            )


@pytest.mark.parametrize("section", ["vocabulary.text", "2.positions", "2.tier0", "blocks"])
def test_unpacking_refuses_a_malformed_file_whose_checksums_hold(section, path):
    kept = Container.open(KEPT / "parts.slm")
    arrays = {name: kept.array(name, part.dtype) for name, part in kept.sections.items()}
    with path.open("wb") as file:
        write_container(file, kept.kind, kept.settings, arrays | {section: arrays[section] + 1})
    with pytest.raises(FormatError, match="malformed"):
        statnlp.load(path).predict("the")


def test_info_names_the_forms_within_a_mixture(cli, corpus, path):
    def shown():
        return " ".join(cli("info", path).stdout.split())

    model = statnlp.train(corpus, classes=3, out=path, format="compact")
    assert "Format compact Values parts of each probability; exact float32 Bytes" in shown()
    assert f"Bytes per ngram {path.stat().st_size / sum(model.ngram_counts):.4g}" in shown()
    rounded = statnlp.convert(model, out=path, format="compact", bits=4)
    assert "Format compact Values quantised to 4 bits Bytes" in shown()
    path.unlink()
    statnlp.mix([rounded, statnlp.train(corpus)], weights=(0.5, 0.5), exact=True, out=path)
    assert "Format binary Values quantised to 4 bits; plain Bytes" in shown()
    hashed = statnlp.train(corpus, out=path.with_name("hashed.slm"), format="hashed")
    for other, forms in ((rounded, "hashed; quantised to 4 bits"), (statnlp.train(corpus), "hashed; plain")):
        path.unlink()
        statnlp.mix([hashed, other], weights=(0.5, 0.5), exact=True, out=path)
        assert f"Values {forms} Bytes" in shown()


def test_info_names_the_form_and_the_size(cli, corpus, path):
    model = statnlp.train(corpus, out=path, format="compact")
    shown = " ".join(cli("info", path, "--check").stdout.split())
    assert "Format compact Values parts of each probability" in shown
    assert f"Bytes per ngram {path.stat().st_size / sum(model.ngram_counts):.4g}" in shown
    assert shown.endswith("Check passed")
