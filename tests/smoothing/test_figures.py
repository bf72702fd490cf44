"""Published figures, and those of other implementations."""

import gzip
import math
import re
from collections import Counter

import numpy as np
import pytest

import statnlp
from statnlp.smoothing import GoodTuring
from statnlp.smoothing._good_turing import fit_line


@pytest.mark.parametrize("name", ["chinese-plurals.tsv", "prosody.tsv"])
def test_simple_good_turing_gives_the_tables_of_gale(name, data):
    path = data / "good-turing" / name
    r, n_r, r_star = np.loadtxt(path, skiprows=3).T
    stated = dict(re.findall(r"(\w+)=(-?[\d.]+\d)", path.read_text()))
    n = Counter(dict(zip(r.astype(int).tolist(), n_r.astype(int).tolist(), strict=True)))
    assert fit_line(n) == pytest.approx([float(stated["intercept"]), float(stated["slope"])], rel=1e-6)

    estimator = GoodTuring()
    parameters = estimator._from_tables([n], n.total() + 1)
    np.testing.assert_allclose(estimator._r_star(r, 1, parameters), r_star, rtol=1e-6)
    assert parameters["r_star"][0][0] / int(stated["N"]) == pytest.approx(float(stated["P0"]), rel=1e-6)


@pytest.mark.parametrize(("order", "prune", "perplexity"), [(3, None, 259.4), (5, (0, 0, 1), 252.5)])
def test_katz_on_wikitext(order, prune, perplexity, wikitext):
    model = statnlp.train(wikitext / "train.txt.gz", order, smoothing="katz", prune=prune)
    assert model.evaluate(wikitext / "test.txt.gz").perplexity == pytest.approx(perplexity, abs=0.1)


def test_tuned_kneser_ney_on_wikitext(wikitext, tmp_path):
    train, valid, test = (wikitext / f"{name}.txt.gz" for name in ("train", "valid", "test"))
    model = statnlp.train(train, 5, smoothing="tuned-kneser-ney", heldout=valid)
    ours = model.evaluate(test)
    assert ours.perplexity <= 221.5

    kenlm = pytest.importorskip("kenlm")
    path = tmp_path / "model.arpa"
    model.save(path)
    theirs = kenlm.Model(str(path))
    path.unlink()  # It is large, and pytest keeps its folders.
    lines = [line for line in gzip.decompress(test.read_bytes()).decode().split("\n") if line.strip()]
    scores = [math.fsum(token[0] for token in theirs.full_scores(line)) for line in lines]
    np.testing.assert_allclose(model.score_batch(lines), scores, rtol=1e-6)
    assert 10 ** (-math.fsum(scores) / ours.tokens) == pytest.approx(ours.perplexity, abs=1e-3)


@pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
@pytest.mark.parametrize(
    "smoothing", ["tuned-kneser-ney", "katz", "jelinek-mercer", "good-turing", "stupid-backoff"]
)
def test_kenlm_scores_the_arpa_file_the_same(smoothing, sentences, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    text = sentences(1200)
    model = statnlp.train(text[:1000], 5, smoothing=smoothing, out=tmp_path / "model.arpa")
    theirs = kenlm.Model(str(tmp_path / "model.arpa"))
    np.testing.assert_allclose(
        model.score_batch(text[1000:]), list(map(theirs.score, text[1000:])), rtol=1e-5
    )
