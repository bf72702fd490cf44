"""Counts files in place of text."""

import pickle
from collections import Counter

import numpy as np
import pytest

import statnlp
from statnlp.errors import FormatError, InputError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


@pytest.fixture
def parts(tmp_path, sentences):
    texts = [sentences(200, words, seed) for seed, words in enumerate((50, 300, 120))]
    paths = [tmp_path / f"{number}.counts" for number in range(3)]
    for text, path in zip(texts, paths, strict=True):
        statnlp.count(text, 4, out=path)
    return [line for text in texts for line in text], paths


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"order": 2}, {"order": 1}, {"prune": (0, 1)}, {"min_count": 3}], ids=str
)
def test_merged_counts_give_the_model_of_all_the_text(parts, trained, shrink, options, small):
    text, paths = parts
    expected = trained(text, **{"order": 4} | options)
    if small:
        shrink(211, spill=True, route=True)
    assert trained(paths, **options) == expected


def test_merging_gives_the_bytes_of_counting_everything(parts, tmp_path):
    text, paths = parts
    (tmp_path / "new.txt").write_text("\n".join(text[400:]))
    statnlp.count(text, 4, out=tmp_path / "whole")
    statnlp.count([paths[0], statnlp.Counts.load(paths[1]), tmp_path / "new.txt"], out=tmp_path / "merged")
    assert (tmp_path / "merged").read_bytes() == (tmp_path / "whole").read_bytes()


def test_counts_survive_compression_and_pickling(corpus, trained, tmp_path):
    counts = statnlp.count(corpus, tokenizer="chars", out=tmp_path / "counts.gz")
    expected = trained(corpus, tokenizer="chars")
    assert trained(tmp_path / "counts.gz") == trained(pickle.loads(pickle.dumps(counts))) == expected


def test_counts_pass_32_bits(tmp_path, sentences, shrink):
    text, path = sentences(30, 10), tmp_path / "doubled"
    statnlp.count(text, 2, out=path)
    for _ in range(33):
        statnlp.count([path, path], out=path)
    counts = statnlp.Counts.load(path)
    assert counts.sentences == 30 << 33
    assert counts.tokens == sum(len(line.split()) + 1 for line in text) << 33
    # Against such counts the discounts vanish, which leaves relative frequencies.
    starts = Counter(line.split()[0] for line in text)
    shrink(7, spill=True, route=True)
    model = statnlp.train(path)
    for word, count in starts.items():
        assert model.logprob(word, "<s>") == pytest.approx(np.log10(count / 30), abs=1e-6)
    with pytest.raises(InputError, match=r"2\^63"):
        for _ in range(30):
            statnlp.count([path, path], out=path)


def test_counts_that_do_not_fit_the_request(parts, corpus, tmp_path):
    paths = parts[1]
    with pytest.raises(OptionError, match="order 4"):
        statnlp.train(paths, 5)
    with pytest.raises(OptionError, match="tokenizer"):
        statnlp.train(paths, tokenizer="chars")
    with pytest.raises(OptionError, match="merged"):
        statnlp.train([paths[0], statnlp.count(corpus, lowercase=True)])
    statnlp.train(corpus, out=tmp_path / "model")
    with pytest.raises(FormatError, match="n-gram model"):
        statnlp.train(tmp_path / "model")
    content = bytearray(paths[0].read_bytes())
    content[len(content) // 2] ^= 1
    paths[0].write_bytes(content)
    with pytest.raises(FormatError, match="damaged"):
        statnlp.train(paths)
