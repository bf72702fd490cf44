"""`mix(exact=True)` against the weighted sum of its models' own scores."""

import math
import pickle
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import statnlp
from statnlp._runtime.container import Container
from statnlp.errors import FormatError, OptionError
from statnlp.smoothing import JelinekMercer
from statnlp.topics import TopicMixture

pytestmark = pytest.mark.filterwarnings("ignore:the text is too small")
ABC = ["a b", "a c", "c c c c"]
WEIGHTS = (0.5, 0.3, 0.2)


@pytest.fixture(scope="module")
def models(sentences, tmp_path_factory):
    """They differ in order, words and kind."""
    path = tmp_path_factory.mktemp("models") / "topics.stm"
    TopicMixture.train(sentences(200, 40, seed=3), 2, order=2).save(path)
    katz = statnlp.train(sentences(100, 90, seed=1), 2, smoothing="katz")
    return [statnlp.train(sentences(300, 60), 4), katz, statnlp.load(path)]


@pytest.fixture(scope="module")
def mixture(models):
    return statnlp.mix(models, weights=WEIGHTS, exact=True)


def weighted_sum(models, weights, document):
    known = set().union(*(model.vocabulary for model in models))
    columns = [
        [
            0 if token.oov and token.word in known else 10**token.logprob
            for token in model.with_unk_penalty(0).score_tokens(document)
        ]
        for model in models
    ]
    return np.log10(np.array(weights) @ columns)


def test_the_textbook_model():
    parts = [statnlp.train(ABC, order, smoothing="mle") for order in (2, 1)]
    fixed = statnlp.train(statnlp.count(ABC, 2), smoothing="jelinek-mercer:lambdas=1,0.5")
    for model in (statnlp.mix(parts, weights=(0.5, 0.5), exact=True), fixed):
        assert 10 ** model.logprob("c", "b") == pytest.approx(5 / 22)
        assert model.distribution("b")[0] == 0 and model.evaluate(["b unseen"]).zeros == 1
    assert 10 ** statnlp.mix(parts, weights=(0.5, 0.5)).logprob("c", "b") == pytest.approx(5 / 22)


def test_ordinary_models_mix_without_a_warning(models):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert statnlp.mix(models[:2], weights=(0.5, 0.5)).order == 4


def test_fixed_lambdas_follow_their_formula(sentences):
    text = sentences(50, 10)
    model = statnlp.train(text, 2, smoothing=JelinekMercer(lambdas=0.7))
    pairs = Counter(
        pair for line in text for pair in zip(["<s>", *line.split()], [*line.split(), "</s>"], strict=True)
    )
    unigram = 0.7 * sum(n for (_, w), n in pairs.items() if w == "w1") / pairs.total()
    unigram += 0.3 / (len(model.vocabulary) - 1)
    bigram = 0.7 * pairs["w0", "w1"] / sum(n for (v, _), n in pairs.items() if v == "w0")
    assert 10 ** model.logprob("w1", "w0") == pytest.approx(bigram + 0.3 * unigram)
    assert str(JelinekMercer(lambdas=[1, 0.5])) == "jelinek-mercer:lambdas=1.0,0.5"
    for bad in (0, 1.5, "x", ()):
        with pytest.raises(OptionError, match="above 0"):
            JelinekMercer(lambdas=bad)


def test_every_token_gets_the_weighted_sum(models, mixture, sentences):
    lines = sentences(30, 120, seed=7)
    documents = ["\n".join(lines[at : at + 3]) for at in range(0, 30, 3)]
    expected = [weighted_sum(models, WEIGHTS, document) for document in documents]
    whole = mixture.with_unk_penalty(0)
    for document, logprobs in zip(documents, expected, strict=True):
        assert [token.logprob for token in whole.score_tokens(document)] == pytest.approx(logprobs, abs=1e-5)
    assert whole.score_batch(documents) == pytest.approx([each.sum() for each in expected], abs=1e-4)
    nested = statnlp.mix(
        [statnlp.mix(models[:2], weights=(0.625, 0.375), exact=True), models[2]],
        weights=(0.8, 0.2),
        exact=True,
    )
    assert nested.score_batch(documents) == pytest.approx(mixture.score_batch(documents))


@pytest.mark.parametrize("context", ["", "<s>", "<s> w0 w1 </s> <s> w2", "w70 unseen"])
def test_distributions_sum_to_one_and_agree_with_logprob(mixture, models, context):
    for model in (mixture, models[2]):
        row = model.distribution(context)
        assert row.sum() == pytest.approx(1, abs=1e-5)
        assert row == pytest.approx(
            [10 ** model.logprob(word, context) for word in model.vocabulary], rel=1e-5
        )


@pytest.mark.parametrize("options", [{}, {"top_k": 3}, {"top_p": 0.5, "temperature": 0.5}])
def test_words_are_drawn_from_the_distribution(mixture, options):
    row = mixture.distribution("<s>") ** (1 / options.get("temperature", 1))
    row[0] = 0
    ranked = np.argsort(-row, kind="stable")[: options.get("top_k")]
    ranked = ranked[np.cumsum(row[ranked]) - row[ranked] < options.get("top_p", 1) * row[ranked].sum()]
    drawn = Counter(mixture.generate(600, max_words=1, seed=0, **options))
    assert set(drawn) <= {mixture.vocabulary[at].replace("</s>", "") for at in ranked}
    share = row[ranked[0]] / row[ranked].sum()
    assert abs(drawn[mixture.vocabulary[ranked[0]]] - 600 * share) <= 4 * math.sqrt(600 * share * (1 - share))


def test_fitted_weights_beat_their_neighbours(models, sentences):
    heldout = sentences(60, 80, seed=9)
    fitted = statnlp.mix(models, heldout=heldout, exact=True)
    weights = np.array(fitted.settings["parameters"]["weights"])
    for corner in np.eye(3):
        nearby = statnlp.mix(models, weights=0.9 * weights + 0.1 * corner, exact=True)
        assert fitted.evaluate(heldout).logprob > nearby.evaluate(heldout).logprob


def test_one_file_pickles_and_workers_hold_it_whole(mixture, sentences, tmp_path):
    text, path = sentences(20, seed=5), tmp_path / "mixed.slm"
    mixture.save(path)
    for other in (statnlp.load(path, verify=True), pickle.loads(pickle.dumps(mixture))):
        assert other.evaluate(text) == mixture.evaluate(text) and other.settings == mixture.settings
    with ThreadPoolExecutor(2) as executor:
        assert mixture.evaluate(text, executor=executor) == mixture.evaluate(text)
    content = bytearray(path.read_bytes())
    content[-200] ^= 1
    path.with_name("damaged.slm").write_bytes(content)
    with pytest.raises(FormatError, match="damaged"):
        statnlp.load(path.with_name("damaged.slm"), verify=True)


def test_a_model_with_damaged_words_is_refused_before_they_are_read(tmp_path):
    model, path = statnlp.train(ABC), tmp_path / "damaged.slm"
    model.save(path)
    content = bytearray(path.read_bytes())
    content[Container.open(path).sections["vocabulary.offsets"].position + 4 * 8 + 5] = 0x7F
    path.write_bytes(content)
    with pytest.raises(FormatError, match="damaged"):
        statnlp.mix([path, statnlp.train(["x y"])], weights=(0.5, 0.5), exact=True).score("a b")


def test_what_a_mixture_cannot_do_is_one_line_with_a_remedy(mixture, models, tmp_path):
    out = tmp_path / "m.arpa"
    for model, remedy in [(mixture, "exact"), (models[2], "train")]:
        for attempt in [
            lambda model: model.save(out),
            lambda model: statnlp.convert(model, out=out),
            lambda model: statnlp.convert(model, order=1),
            lambda model: statnlp.prune(model, threshold=1e-8),
        ]:
            with pytest.raises(OptionError, match=f"mixture.*{remedy}"):
                attempt(model)
        with pytest.raises(OptionError, match=r"merged.*exact"):
            statnlp.mix([model, models[0]], weights=(0.5, 0.5))
    with pytest.raises(OptionError, match="ARPA"):
        statnlp.mix(["absent.slm"], weights=[1], exact=True, out=out)
    assert not list(tmp_path.iterdir())


def test_a_topic_mixture_is_a_model_with_the_same_scores(models, sentences, tmp_path, cli):
    models[2].save(tmp_path / "t.stm")
    topics, lines = TopicMixture.load(tmp_path / "t.stm"), sentences(6, 50, seed=8)
    documents = ["\n\n".join(lines[:3]), *lines[3:]]
    assert models[2].score_batch(documents) == pytest.approx(list(map(topics.score, documents)))
    assert models[2].score(documents[0]) == pytest.approx(topics.score(documents[0]))
    rows = cli("score", "t.stm", "-", stdin="\n".join(lines)).stdout.splitlines()
    assert [float(row.split()[0]) for row in rows] == pytest.approx(list(map(topics.score, lines)), abs=1e-4)


def test_the_kept_file_opens_whole():
    model = statnlp.load(Path(__file__).parents[1] / "formats/v1/exact-mixture.slm", verify=True)
    assert 10 ** model.logprob("c", "b") == pytest.approx(5 / 22)


def test_info_shows_fixed_lambdas_without_empty_bounds(cli, tmp_path):
    statnlp.train(ABC, smoothing=JelinekMercer(lambdas=(1, 0.5)), out=tmp_path / "m.slm")
    shown = cli("info", "m.slm").stdout
    assert "1 / 0.5 / 0.5" in shown
    assert "Bounds" not in shown
