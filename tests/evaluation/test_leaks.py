"""No text is on both sides of a comparison."""

import numpy as np
import pytest

import statnlp
from statnlp.errors import OptionError
from statnlp.evaluation import bootstrap, cross_validate

HOW = {"orders": 3, "smoothing": "witten-bell"}


@pytest.mark.parametrize("how", [{"folds": 5}, {"bootstrap": 4}])
def test_repeating_a_text_does_not_flatter_it(sentences, how):
    text = list(dict.fromkeys(sentences()))
    shouted = [f" {line.upper()}" for line in text]
    once, twice = (statnlp.compare(each, lowercase=True, **HOW, **how) for each in (text, text + shouted))
    assert twice.oov_rate == once.oov_rate
    name = "perplexity_excluding_oovs" if "folds" in how else "held_out_perplexity"
    assert getattr(twice.best, name) > 0.9 * getattr(once.best, name)


def test_there_are_no_more_folds_than_different_sentences():
    assert statnlp.compare(["a b", "b a", "a a"] * 4, **HOW).splits == 3


@pytest.mark.parametrize("resample", [cross_validate, bootstrap])
def test_a_group_is_never_split(resample):
    groups = np.random.default_rng(0).integers(30, size=100)

    def shared(training, part, _):
        return np.isin(groups[part], groups[training]).mean()

    result = resample(lambda part, _: part, shared, np.arange(100), labels=groups % 3, groups=groups)
    assert not getattr(result, "held_out_scores", result.scores).any()


@pytest.mark.parametrize("role", ["test", "heldout"])
def test_a_test_or_held_out_file_is_left_out_of_training(corpus, sentences, tmp_path, role):
    other = tmp_path / "other.txt"
    other.write_text("\n".join(sentences(80, seed=1)))
    how = {"orders": 2, "smoothing": "jelinek-mercer", role: other}
    assert statnlp.compare([corpus, other], **how).models == statnlp.compare(corpus, **how).models
    with pytest.raises(OptionError):
        statnlp.compare(other, **how)


def test_the_words_tokenizer_folds_as_in_training():
    how = {"tokenizer": "words", "test": ["it\u2019s late"], **HOW}
    assert statnlp.compare(["it's late"], **how).oov_rate == 0
    assert statnlp.compare(["it's late"], fold=False, **how).oov_rate > 0
