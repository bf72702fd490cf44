"""The usual recipe for adapting a general model to a domain, and the decoders that must load its result."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest

import statnlp
from statnlp.cluster import read_documents

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")


def command(folder, *arguments):
    run = subprocess.run([sys.executable, "-m", *arguments], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.fixture(scope="module", params=["generated", "wikitext"])
def adapted(request, tmp_path_factory, sentences):
    """A folder with general.arpa and adapted.arpa, and test sentences from the domain."""
    folder = tmp_path_factory.mktemp("adaptation")
    if request.param == "generated":
        general, domain = sentences(3000, 400), sentences(400, 450, seed=1)
    else:
        data = request.getfixturevalue("data")
        general, posts = data / "wikitext-2/valid.txt.gz", data / "20-newsgroups.jsonl.gz"
        posts = read_documents(posts, label_field="label")
        space = [text for text, label in zip(posts, posts.labels, strict=True) if label == "sci.space"]
        domain = [
            " ".join(words) for text in space[:150] for line in text.split("\n") if (words := line.split())
        ]
    cut = len(domain) * 4 // 5
    statnlp.train(general, 3, out=folder / "general.arpa")
    (folder / "domain.txt").write_text("\n".join(domain[:cut]), encoding="utf-8")
    for step in (
        "train domain.txt --order 4 --smoothing witten-bell --out domain.slm",
        "mix general.arpa domain.slm --weights 0.95,0.05 --out mixed.slm",
        "prune mixed.slm --threshold 3e-8 --out adapted.arpa",
    ):
        command(folder, "statnlp", *step.split())
    return folder, domain[cut:]


def test_it_sums_to_one(adapted):
    folder, test = adapted
    facts = json.loads(command(folder, "statnlp", "info", "adapted.arpa", "--check", "--json"))
    assert facts["order"] == 4 and facts["largest_sum_error"] < 1e-5
    assert sum(facts["ngram_counts"]) < sum(statnlp.load(folder / "mixed.slm").ngram_counts)
    contexts = [["<s>", *line.split()[:length]] for line in test[:20] for length in range(4)]
    sums = statnlp.load(folder / "adapted.arpa").distribution_batch(contexts).sum(axis=1, dtype=np.float64)
    assert sums == pytest.approx(1, abs=1e-5)


def test_it_predicts_the_domain_better(adapted):
    """On the words that the general model knows, since the two give <unk> different meanings."""
    folder, test = adapted
    general, model = statnlp.load(folder / "general.arpa"), statnlp.load(folder / "adapted.arpa")
    pairs = [
        pair
        for line in test
        for pair in zip(general.score_tokens(line), model.score_tokens(line), strict=True)
    ]
    assert sum(after.logprob - before.logprob for before, after in pairs if not before.oov) > 0
    if "w0" in general.vocabulary:  # WikiText's <unk> stands for one word in twenty, which flatters it.
        assert model.evaluate(test).perplexity < general.evaluate(test).perplexity


def test_kenlm_scores_it_as_we_do(adapted):
    kenlm = pytest.importorskip("kenlm")
    folder, test = adapted
    theirs, ours = kenlm.Model(str(folder / "adapted.arpa")), statnlp.load(folder / "adapted.arpa")
    ours = ours.with_unk_penalty(0)
    assert [theirs.score(line) for line in test] == pytest.approx(ours.score_batch(test), rel=1e-5)


def test_kaldilm_compiles_it(adapted):
    pytest.importorskip("kaldilm")
    folder, _ = adapted
    arcs = command(folder, "kaldilm", "--disambig-symbol=#0", "--max-order=4", "adapted.arpa").splitlines()
    # Every n-gram but <s> is an arc or a final weight, and back-off arcs put out the empty label, 0.
    ngrams = sum(statnlp.load(folder / "adapted.arpa").ngram_counts)
    assert sum(arc.split()[3:4] != ["0"] for arc in arcs if arc) == ngrams - 1


def test_pocketsphinx_scores_it_as_we_do(adapted):
    pocketsphinx = pytest.importorskip("pocketsphinx")
    folder, test = adapted
    theirs = pocketsphinx.NGramModel.readfile(str(folder / "adapted.arpa"))
    ours = statnlp.load(folder / "adapted.arpa")
    ngrams = [words for line in test if len(words := line.split()[:4]) == 4]
    known = [words for words in ngrams if all(word in ours.vocabulary for word in words)]
    assert theirs.size() == 4 and len(known) > 20
    for words in known:  # Its logarithms are whole numbers in base 1.0001.
        found = theirs.prob(words[::-1]) * math.log10(1.0001)
        assert found == pytest.approx(ours.logprob(words[-1], words[:-1]), abs=0.01)
