"""What every kind of model owes its user, alone and within an exact mixture."""

import pickle

import numpy as np
import pytest

import statnlp
from statnlp.topics import TopicMixture

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

KINDS = {
    "plain": {},
    "compact": {"format": "compact"},
    "hashed": {"format": "hashed"},
    "probing": {"format": "kenlm"},
    "kenlm-trie": {"format": "kenlm-trie"},
    "classes": {"classes": 5},
    "cache": {"classes": 5, "cache": True, "format": "compact"},
    "hashed classes": {"classes": 5, "format": "hashed"},
    "topics": None,
}
PROBES = ["w0 w1 w0 w1 w45", "w3 unseen w2", "w7"]


@pytest.fixture(scope="module", params=KINDS)
def alone(request, sentences, tmp_path_factory):
    path, options = tmp_path_factory.mktemp("kind") / "model", KINDS[request.param]
    if options is None:
        TopicMixture.train(sentences(200, 40), 2).save(path)
    else:
        statnlp.train(sentences(200, 40), out=path, **options)
    return statnlp.load(path, verify=True)


@pytest.fixture(scope="module")
def other(sentences):
    return statnlp.train(sentences(200, 50, seed=1), 1)


@pytest.fixture(scope="module", params=["alone", "mixed"])
def model(request, alone, other):
    return alone if request.param == "alone" else statnlp.mix([alone, other], weights=(0.7, 0.3), exact=True)


def test_distributions_sum_to_one_and_agree_with_scores(model):
    words = list(model.vocabulary)
    for context in ("", "<s>", "<s> w0 w1 w0", "unseen w1"):
        row = model.distribution(context)
        assert row.sum() == pytest.approx(1, abs=1e-5)
        assert row == pytest.approx([10 ** model.logprob(word, context) for word in words], rel=1e-4)


def test_sentences_tokens_and_batches_agree(model):
    totals = [sum(token.logprob for token in model.score_tokens(probe)) for probe in PROBES]
    assert list(map(model.score, PROBES)) == pytest.approx(totals)
    assert model.score_batch(PROBES) == pytest.approx(totals)
    whole = model.evaluate(PROBES)
    assert whole.logprob + whole.oovs * model.unk_penalty == pytest.approx(sum(totals))
    assert len(model.generate(2, seed=0, max_words=5)) == 2


def test_copies_score_alike(model, tmp_path):
    copies = [pickle.loads(pickle.dumps(model))]
    for format in ("binary", "compact", "hashed"):
        model.save(tmp_path / format, format=format)
        copies.append(statnlp.load(tmp_path / format, verify=True))
    for copy in copies:
        assert sorted(copy.vocabulary) == sorted(model.vocabulary)
        np.testing.assert_allclose(copy.score_batch(PROBES), model.score_batch(PROBES), rtol=1e-5)


def test_mixing_in_unigrams_changes_no_matched_order(alone, other, sentences):
    mixed = statnlp.mix([alone, other], weights=(0.7, 0.3), exact=True)
    line = " ".join(sentences(10, 30, seed=2))
    assert [token.order for token in mixed.score_tokens(line)] == [
        token.order for token in alone.score_tokens(line)
    ]


@pytest.mark.parametrize(
    ("format", "encoding"), [("compact", b"compact-blocks"), ("hashed", b"hashed-lines")]
)
def test_the_binary_format_leaves_nothing_packed(model, format, encoding, tmp_path):
    model.save(tmp_path / "packed", format=format)
    statnlp.convert(tmp_path / "packed", out=tmp_path / "plain", format="binary")
    assert encoding in (tmp_path / "packed").read_bytes()
    assert encoding not in (tmp_path / "plain").read_bytes()
