"""Naming estimators and their parameters, and what is said when that goes wrong."""

import json
import pickle

import pytest

import statnlp
from statnlp.errors import OptionError
from statnlp.smoothing import GoodTuring, HeldOut, Katz, KneserNey, Lidstone, WittenBell
from statnlp.smoothing._registry import ESTIMATORS, as_estimator


@pytest.mark.parametrize(
    ("written", "estimator"),
    [
        ("lidstone:delta=1e-2", Lidstone(0.01)),
        ("Good_Turing: threshold = 5,", GoodTuring(threshold=5)),
        ("held-out:min-ngrams=3", HeldOut(min_ngrams=3)),
        ("kneser-ney:discount=1", KneserNey(discount=1.0)),
        ("katz:", Katz()),
        ("witten-bell", WittenBell()),
    ],
)
def test_names_with_parameters(written, estimator):
    assert as_estimator(written) == estimator == as_estimator(str(estimator))
    assert pickle.loads(pickle.dumps(estimator)) == estimator


@pytest.mark.parametrize(
    ("smoothing", "message"),
    [
        ("kneser", ", ".join(ESTIMATORS)),
        (None, "choose from mle"),
        (Katz, r"such as Katz\(\)"),
        ("katz:k=5", "takes threshold=VALUE"),
        ("lidstone:0.5", "takes delta=VALUE"),
        ("katz:threshold=5,threshold=6", "once"),
        ("laplace:delta=2", "no parameters"),
        ("katz:threshold=2.5", "threshold.*1 to 1,000"),
        ("lidstone:delta=0", "delta"),
        ("lidstone:delta=nan", "delta"),
        ("absolute:discount=half", "discount.*'half'"),
    ],
)
def test_a_bad_estimator_is_refused_with_what_is_valid(smoothing, message):
    with pytest.raises(OptionError, match=message):
        statnlp.train("absent.txt", smoothing=smoothing)


@pytest.mark.parametrize("smoothing", ["lidstone", "held-out", "jelinek-mercer", "tuned-kneser-ney"])
def test_counts_need_heldout_text(smoothing, corpus):
    with pytest.raises(OptionError, match="`heldout`"):
        statnlp.train(statnlp.count(corpus), smoothing=smoothing)


def test_deleted_refuses_counts(corpus):
    with pytest.raises(OptionError, match="halves"):
        statnlp.train(statnlp.count(corpus), smoothing="deleted", heldout=corpus)


def test_unused_heldout_text_is_warned_of(corpus):
    with pytest.warns(statnlp.StatNLPWarning, match=r"lidstone:delta=1.0.*heldout"):
        statnlp.train(corpus, smoothing=Lidstone(1), heldout=["a b"])


@pytest.mark.parametrize(
    "smoothing", sorted(set(ESTIMATORS) - {"mle", "laplace", "stupid-backoff", "witten-bell"})
)
def test_a_fallback_is_warned_of(smoothing):
    with pytest.warns(statnlp.StatNLPWarning, match="too small|too few"):
        statnlp.train(["a b"] * 9, smoothing=smoothing)


def test_heldout_text_is_read_as_the_training_text_is(cli, sentences, tmp_path):
    text = [sentence.replace("w", "é") for sentence in sentences(300)]
    (tmp_path / "train.txt").write_text("\n".join(text[:250]), encoding="utf-16")
    (tmp_path / "dev.txt").write_text("\r\n\r\n".join(text[250:]).upper(), encoding="utf-16")
    options = ["--smoothing", "lidstone", "--heldout", "dev.txt", "--lowercase", "--encoding", "utf-16"]
    cli("train", "train.txt", "--out", "model.slm", *options)
    shown = json.loads(cli("info", "model.slm", "--json").stdout)["settings"]["parameters"]
    assert shown == statnlp.train(text[:250], smoothing="lidstone", heldout=text[250:]).settings["parameters"]
    assert "overwritten" in cli("train", "train.txt", "--out", "dev.txt", *options, status=2).stderr
