"""Calls on one sentence refuse what they could only answer wrongly."""

import numpy as np
import pytest

import statnlp
from statnlp.errors import InputError
from statnlp.smoothing._registry import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

TEXT = ["the bus left", "the bus came", "the bus came late", "a man waited"]


@pytest.fixture(params=["binary", "arpa", "compact", "hashed", "kenlm", "kenlm-trie", "mixture"])
def mle(request, tmp_path):
    if request.param == "mixture":
        return statnlp.mix([statnlp.train(TEXT, smoothing="mle")] * 2, weights=(0.5, 0.5), exact=True)
    statnlp.train(TEXT, smoothing="mle", out=tmp_path / "model", format=request.param)
    return statnlp.load(tmp_path / "model")


def test_a_short_context_never_gets_the_filler(mle):
    for call in (
        lambda: mle.logprob("bus"),
        lambda: mle.logprob("bus", ["the"]),
        lambda: mle.predict("the"),
        lambda: mle.distribution(),
        lambda: mle.distribution_batch(["the bus", "the"]),
        lambda: mle.distribution_batch([[0]], vocabulary=["the", "bus"]),
        lambda: mle.score("the bus left", bos=False),
        lambda: mle.score_tokens("the bus left", bos=False),
    ):
        with pytest.raises(InputError, match="order 3"):
            call()


def test_a_whole_context_gets_the_relative_frequency(mle):
    assert 10 ** mle.logprob("came", "the bus") == pytest.approx(2 / 3)
    assert mle.predict("<s>")[0] == ("the", pytest.approx(3 / 4))
    assert mle.score("<s> the bus left", bos=False) == pytest.approx(np.log10(1 / 4))
    assert set(mle.generate(20, seed=0)) <= set(TEXT)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_estimator_answers_from_its_counts_or_refuses(name, sentences):
    model = statnlp.train(sentences(300, 40), smoothing=name)
    try:
        assert model.logprob("w0") > model.logprob("w39") + 0.1
    except InputError as error:
        assert "context" in str(error)


def test_real_estimates_that_happen_to_be_equal_are_no_filler():
    model = statnlp.train(["a <unk> b"], 2, smoothing="witten-bell")
    assert 10 ** model.logprob("a") == pytest.approx(1 / 4)


@pytest.mark.parametrize("column", [list, tuple, np.array, iter])
@pytest.mark.parametrize("texts", [["the bus left", "a man waited"], ["the bus left", "yes", "it left"]])
def test_sentences_are_no_tokens(column, texts):
    model = statnlp.train(TEXT)
    for call in (
        model.score,
        model.score_tokens,
        model.predict,
        lambda tokens: model.logprob("bus", tokens),
        lambda tokens: model.generate(prompt=tokens),
        lambda tokens: model.score_batch([tokens]),
    ):
        with pytest.raises(InputError, match="score_batch"):
            call(column(texts))


def test_sentences_without_spaces_are_no_tokens():
    model = statnlp.train(["公交车走了", "他在等车"], tokenizer="chars")
    assert model.score(list("他走了吗")) == model.score("他走了吗")
    with pytest.raises(InputError, match="score_batch"):
        model.score(["他走了", "车走了"])


def test_tokens_heed_lowercase_and_never_name_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("the bus left\n")
    model = statnlp.train(TEXT, lowercase=True)
    assert model.score(["The", "Bus"]) == model.score("the bus")
    assert model.logprob("Bus", ["The"]) == model.logprob("bus", "the")
    assert model.distribution(["The"]).tolist() == model.distribution("the").tolist()
    assert model.score(["notes.txt"]) == model.score("unseen")


def test_a_cache_takes_an_open_file_as_one_document(sentences, tmp_path):
    model, path = statnlp.train(sentences(200, 40), cache=True), tmp_path / "text.txt"
    path.write_text("\n".join(sentences(20, 40, seed=1)))
    with path.open() as lines:
        assert model.score_batch(lines).tolist() == model.score_batch(path).tolist()
    assert model.score_batch(path).tolist() != model.score_batch(path.read_text().splitlines()).tolist()
