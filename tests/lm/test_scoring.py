"""Every way of scoring gives the reference's numbers, in any thread or process."""

import math
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from reference.modified_kneser_ney import token_scores

import statnlp
from statnlp.errors import FormatError, InputError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore:.*fallback discounts")


@pytest.fixture(scope="module")
def model(sentences):
    return statnlp.train(sentences(), 4)


@pytest.fixture(scope="module")
def probes(sentences):
    """Seen text, new text with unknown words, and lines longer than the kernels' windows."""
    return [*sentences()[:30], *sentences(60, 260, 1), "", " ".join(sentences()[:60]), " ".join(sentences())]


@pytest.mark.parametrize(
    ("order", "prune"), [(1, 0), (2, 0), (3, 0), (5, 0), (4, (0, 1, 2)), (3, 2), (32, 0)]
)
def test_scores_match_the_reference(order, prune, sentences, probes, entries):
    model = statnlp.train([*sentences(), probes[-2]], order, prune=prune)
    table = entries(model)
    for bos, eos in [(True, True), (True, False), (False, True), (False, False)]:
        for sentence in probes:
            expected, found = (
                token_scores(table, order, sentence, bos, eos),
                model.score_tokens(sentence, bos, eos),
            )
            assert [token.word for token in found] == sentence.split() + ["</s>"] * eos
            assert [token.order for token in found] == [matched for _, matched in expected]
            assert [token.oov for token in found] == [(token.word,) not in table for token in found]
            assert np.allclose(
                [token.logprob for token in found], [p for p, _ in expected], rtol=0, atol=1e-5
            )
            total = pytest.approx(sum(token.logprob for token in found), abs=1e-8)
            assert model.score(sentence, bos, eos) == total
            assert model.score(sentence.split(), bos, eos) == total


def test_words_are_found_among_thousands_of_followers(entries):
    text = [f"a w{number}" for number in range(0, 20_000, 2)] + [f"b w{number}" for number in range(20_000)]
    model = statnlp.train(text)
    table, probes = entries(model), [f"a w{number}" for number in range(20_001)]
    expected = [sum(logprob for logprob, _ in token_scores(table, 3, probe)) for probe in probes]
    assert np.allclose(model.score_batch(probes), expected, rtol=0, atol=1e-5)


def test_a_batch_has_the_score_of_each_item_or_line(model, probes, tmp_path):
    probes = probes * 30  # several blocks
    expected = [model.score(sentence) for sentence in probes]
    (tmp_path / "probes").write_text("\n".join(probes))
    mixed = [sentence.split() if at % 3 else sentence for at, sentence in enumerate(probes)]
    for batch in (probes, iter(probes), np.array(probes, object), mixed, tmp_path / "probes"):
        scores = model.score_batch(batch, threads=3)
        assert scores.dtype == np.float64
        assert scores.tolist() == expected
    assert model.score_batch([]).shape == (0,)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_an_item_of_several_lines_is_the_sum_of_its_sentences(model, ending):
    items = [f"w1 w2{ending}{ending}w3", "w1", f"w2{ending}", ending, ending * 3, "", f"{ending}w3"]
    first, blank = model.score("w1 w2") + model.score("w3"), model.score("")
    expected = [first, model.score("w1"), model.score("w2"), blank, blank, blank, model.score("w3")]
    assert model.score_batch(items).tolist() == pytest.approx(expected)
    assert [model.score(item) for item in items] == pytest.approx(expected)
    assert [sum(token.logprob for token in model.score_tokens(item)) for item in items] == pytest.approx(
        expected
    )


def test_score_batch_refuses_a_bare_string(model):
    with pytest.raises(OptionError, match="Path"):
        model.score_batch("w1 w2")


def test_a_missing_sentence_is_blank_only_in_a_batch(model):
    assert model.score_batch([None])[0] == model.score("")
    for score in (model.score, model.score_tokens):
        with pytest.raises(InputError):
            score(None)


@pytest.mark.parametrize("sentence", [5, b"w1", [1, 2], "w1\0w2", "w1 \ud800"], ids=ascii)
def test_what_is_not_text_is_refused(model, sentence):
    for score in (model.score, model.score_tokens, lambda item: model.score_batch([item])):
        with pytest.raises(InputError):
            score(sentence)


def test_logprob_takes_its_context_literally(model, sentences):
    words = max(sentences(), key=len).split()
    for bos in (True, False):
        for at, token in enumerate(model.score_tokens(words, bos=bos)):
            context = ["<s>"] * bos + words[:at]
            assert model.logprob(token.word, " ".join(context)) == token.logprob
            assert model.logprob(token.word, context) == token.logprob
    assert model.logprob("absent", "w0") == model.logprob("<unk>", "w0")
    assert model.logprob("<s>", "w0") == -math.inf
    with pytest.raises(InputError, match="one token"):
        model.logprob("w1 w2")


@pytest.mark.parametrize("context", ["", "<s>", "<s> w0", "w0 w1 w0", "absent", "w3 absent w0"])
def test_probabilities_sum_to_one(model, context):
    assert sum(10 ** model.logprob(word, context) for word in model.vocabulary) == pytest.approx(1, abs=1e-5)


def test_evaluation_follows_its_definitions(model, probes):
    tokens = [token for sentence in probes if sentence for token in model.score_tokens(sentence)]
    known = [token.logprob for token in tokens if not token.oov]
    total = sum(token.logprob for token in tokens)
    result = model.evaluate(probes)
    assert (result.sentences, result.tokens, result.zeros) == (len(probes) - 1, len(tokens), 0)
    assert result.oovs == len(tokens) - len(known) > 0
    assert result.logprob == pytest.approx(total)
    assert result.perplexity == pytest.approx(10 ** (-total / len(tokens)))
    assert result.cross_entropy == pytest.approx(math.log2(result.perplexity))
    assert result.perplexity_excluding_oovs == pytest.approx(10 ** (-sum(known) / len(known)))


def test_evaluation_does_not_depend_on_threads_or_on_the_texts_form(model, probes, tmp_path):
    (tmp_path / "probes").write_text("\n".join(probes * 50))
    assert model.evaluate(probes * 50, threads=1) == model.evaluate(tmp_path / "probes", threads=5)


def test_evaluating_no_words_is_refused(model):
    with pytest.raises(InputError, match="no words"):
        model.evaluate(["", " "])


def test_sixteen_threads_give_the_single_threaded_results(model, probes, tmp_path):
    def score(model):
        return (
            [model.score(sentence) for sentence in probes],
            model.score_batch(probes * 20, threads=2).tolist(),
            model.score_tokens(probes[-1]),
            model.evaluate(probes),
        )

    model.save(tmp_path / "model")
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(score, [statnlp.load(tmp_path / "model")] * 16))
    assert results == [score(model)] * 16


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_models_work_in_other_processes(method, model, probes, tmp_path):
    model.save(tmp_path / "model")
    expected = model.score_batch(probes * 30, threads=2).tolist()
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        for sent in (model, statnlp.load(tmp_path / "model")):
            assert pool.submit(sent.score_batch, probes * 30, threads=2).result(120).tolist() == expected


def test_a_pickle_keeps_the_tokenizer():
    model = statnlp.train(["Hello, world."], tokenizer="words", lowercase=True)
    copy = pickle.loads(pickle.dumps(model))
    assert copy.settings == model.settings
    assert copy.score("HELLO, world") == model.score("hello , world")


def test_a_mapped_model_pickles_as_its_path_and_notices_a_change(model, tmp_path):
    model.save(tmp_path / "model")
    mapped = statnlp.load(tmp_path / "model")
    pickled = pickle.dumps(mapped)
    assert len(pickled) < 1000
    assert pickle.loads(pickled).score("w1 w2") == model.score("w1 w2")

    statnlp.train(["other text"], out=tmp_path / "model")
    with pytest.raises(FormatError, match="has changed"):
        pickle.loads(pickled)
    assert mapped.score("w1 w2") == pickle.loads(pickle.dumps(mapped)).score("w1 w2") == model.score("w1 w2")
