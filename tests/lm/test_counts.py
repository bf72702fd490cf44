"""Looking into counts."""

import json
from itertools import product

import numpy as np
import pytest
from reference import estimators as reference

import statnlp
from statnlp.errors import InputError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

METHODS = ["mle", "laplace", "lidstone", "held-out", "deleted", "good-turing"]


@pytest.fixture(params=["in memory", "in a file"])
def counted(request, sentences, tmp_path):
    text = sentences(200, 30)
    counts = statnlp.count(text, 3, out=tmp_path / "text.counts")
    if request.param == "in a file":
        counts = statnlp.Counts.load(tmp_path / "text.counts")
    return counts, reference.count(text, 3)


def test_the_count_of_an_ngram(counted):
    counts, expected = counted
    words = ["<s>", "</s>", "<unk>", "w0", "w1", "w29", "new"]
    for ngram in [*expected, *product(words, repeat=2), *product(words, repeat=3)]:
        assert counts[ngram] == counts[" ".join(ngram)] == expected[ngram]
    assert counts["<s>"] == 200
    assert "w0" in counts
    assert "new" not in counts
    for ngram in ("", "w0 w0 w0 w0"):
        with pytest.raises(InputError, match="1 to 3"):
            counts[ngram]


def test_an_ngram_is_read_as_the_text_was():
    counts = statnlp.count(["Yes, yes, UNK !"], 2, tokenizer="words", lowercase=True, unk="UNK")
    assert (counts["YES,"], counts["<s> Yes"], counts[["yes", ","]], counts[", <unk>"]) == (2, 1, 2, 1)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_ngrams_as_arrays(counted, order):
    counts, expected = counted
    ids, times = counts.ngrams(order)
    found = {tuple(counts.vocabulary[at] for at in row): r for row, r in zip(ids, times, strict=True)}
    unpredicted = {("<s>",): 200, ("<unk>",): 0} if order == 1 else {}
    assert found == {ngram: r for ngram, r in expected.items() if len(ngram) == order} | unpredicted
    assert ids.tolist() == sorted(ids.tolist())
    batches = list(counts.ngram_batches(order, size=7))
    assert max(len(batch) for batch, _ in batches) == 7
    assert np.array_equal(np.vstack([batch for batch, _ in batches]), ids)
    assert list(counts.count_of_counts(order).items()) == sorted(
        reference.count_of_counts(expected, order).items()
    )


def test_an_order_that_was_not_counted(counted):
    for method in (counted[0].ngrams, counted[0].ngram_batches, counted[0].count_of_counts):
        with pytest.raises(OptionError, match="from 1 to 3"):
            method(4)


def test_an_order_without_ngrams():
    table = statnlp.count_table(["a"], 5)
    assert table.counts.ngrams()[0].shape == (0, 5)
    assert (table.r, table.n_r, table.counts.count_of_counts()) == ([0], [3**5], {})


@pytest.mark.parametrize("order", [1, 2])
def test_joint_probabilities_sum_to_one(order, sentences):
    text = sentences(200, 25)
    table = statnlp.count_table(text, order)
    words = [word for word in table.counts.vocabulary if word != "<s>"]
    # No n-gram starts with </s>: those that start with <s> take their places among the V^n.
    firsts = [word.replace("</s>", "<s>") for word in words]
    ngrams = list(product(*[firsts] * (order - 1), words))
    assert list(table.estimates) == METHODS
    for estimate in table.estimates.values():
        assert sum(map(estimate.probability, ngrams)) == pytest.approx(1)
        unseen = sum(estimate.probability(ngram) for ngram in ngrams if ngram not in table.counts)
        assert estimate.unseen_probability == pytest.approx(unseen)


def test_joint_probabilities_follow_their_formulas(counted):
    counts, expected = counted
    n, r = reference.count_of_counts(expected, 2), expected["w0", "w1"]
    total, bins = sum(r * n_r for r, n_r in n.items()), (len(counts.vocabulary) - 1) ** 2
    mu = total / (total + 0.5 * bins)
    assert counts.joint("mle", order=2).probability("w0 w1") == pytest.approx(r / total)
    assert counts.joint("laplace", order=2).probability("w0 new") == pytest.approx(1 / (total + bins))
    lidstone = counts.joint("lidstone:delta=0.5", order=2)
    assert lidstone.probability("w0 w1") == pytest.approx(mu * r / total + (1 - mu) / bins)
    turing = counts.joint("good-turing", order=2)
    assert turing.unseen_probability == pytest.approx(n[1] / total)
    assert turing.r_star(sorted(n)) == pytest.approx(list(reference.simple_good_turing(n).values()))


def test_what_has_no_joint_estimate(counted):
    for smoothing, message in [
        ("katz", "choose from mle"),
        ("deleted", "count_table"),
        ("held-out", "heldout"),
    ]:
        with pytest.raises(OptionError, match=message):
            counted[0].joint(smoothing)
    with pytest.raises(InputError, match="of order 3"):
        counted[0].joint("mle").probability("w0 w1")


def test_the_table_is_on_the_scale_of_the_text(corpus):
    table = statnlp.count_table(corpus, 2, rows=10**6)
    for column in table.r_star.values():
        assert np.dot(table.n_r, column) == pytest.approx(table.counts.tokens)


def test_the_table_on_the_command_line(cli, corpus):
    lines = cli(
        "count", "-", "-o", 2, "--table", "--rows", 4, "--out", "c.counts", stdin=corpus.read_text()
    ).stdout
    header, *rows = (line.replace(",", "").split() for line in lines.splitlines())
    table = statnlp.count_table(corpus, 2, rows=4)
    assert header == ["r", "N_r", *METHODS]
    np.testing.assert_allclose(
        np.array(rows, float).T, [table.r, table.n_r, *table.r_star.values()], rtol=1e-4
    )
    from_counts = json.loads(cli("count", "c.counts", "--table", "--rows", 4, "--json").stdout)
    assert from_counts["r_star"] == {name: table.r_star[name] for name in ("mle", "laplace", "good-turing")}
    assert "held-out" in cli("count", "c.counts", "--table", "--heldout", corpus).stdout
    assert "--table" in cli("count", corpus, "--heldout", corpus, status=2).stderr


def test_the_plot(cli, corpus, tmp_path):
    pytest.importorskip("matplotlib")
    cli("count", corpus, "-o", 2, "--plot", "n.svg")
    assert "Good-Turing fit: slope -" in (tmp_path / "n.svg").read_text()
    cli("count", "-", "-o", 5, "--plot", "empty.png", stdin="a")
    assert (tmp_path / "empty.png").read_bytes().startswith(b"\x89PNG")
    assert ".png" in cli("count", corpus, "--plot", "n.txt", status=2).stderr


def test_good_turing_keeps_the_counts_from_its_threshold_up(sentences):
    counts = statnlp.count(sentences(), 2)
    n, turing = counts.count_of_counts(2), counts.joint("good-turing:threshold=5")
    assert turing.r_star([1, 4, 5, 9]) == pytest.approx([2 * n[2] / n[1], 5 * n[5] / n[4], 5, 9])
    seen = sum(n_r * turing.probability_of_count(r) for r, n_r in n.items())
    assert seen + turing.unseen_probability == pytest.approx(1)
