"""Checks that an installed statnlp, without extras, does the main job as a command and as a library."""

import math
import platform
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
from reference.modified_kneser_ney import largest_difference, read_arpa, token_scores

import statnlp
from statnlp.cluster import DocumentModel, MultinomialMixture

CASES = Path(__file__).resolve().parent / "cases"


def command(*arguments):
    program = Path(sysconfig.get_path("scripts"), "statnlp")
    return subprocess.check_output([program, *arguments], text=True)


def check_language_model(folder):
    corpus, probe = CASES / "corpus_clean.txt", CASES / "probe.txt"
    expected = read_arpa(CASES / "corpus_clean.expected_o3.arpa")
    sentences = probe.read_text(encoding="utf-8").splitlines()
    scores = [score for sentence in sentences for score, _ in token_scores(expected, 3, sentence)]
    perplexity = 10 ** -np.mean(scores)

    command("train", corpus, "--order", "3", "--out", folder / "model.slm")
    assert f"{perplexity:.2f}"[:-1] in command("evaluate", folder / "model.slm", probe)

    for name in ("model.arpa", "model.arpa.gz", "model.arpa.zst"):
        statnlp.load(folder / "model.slm").save(folder / name)
        assert math.isclose(statnlp.load(folder / name).evaluate(probe).perplexity, perplexity, rel_tol=1e-5)
    assert largest_difference(read_arpa(folder / "model.arpa"), expected) < 1e-5


def check_ids_and_choosing():
    model = statnlp.train(["1 2 3", "1 2 4", "2 3 1"], 2, smoothing="witten-bell")
    assert model.score([1, 2, 3]) == model.score("1 2 3")
    assert model.choose([[1], [4, 2], [3]])[0].words == [1, 2, 3]


def check_clustering():
    documents = ["cat dog pet " * 5, "stock bond bank " * 5] * 10
    model = DocumentModel(MultinomialMixture(2, random_state=0)).fit(documents)
    assert list(model.predict(documents)) in ([0, 1] * 10, [1, 0] * 10)


if __name__ == "__main__":
    assert Path(statnlp.__file__).is_relative_to(sysconfig.get_path("platlib")), (
        "this is not an installed copy"
    )
    with tempfile.TemporaryDirectory() as folder:
        check_language_model(Path(folder))
    check_ids_and_choosing()
    check_clustering()
    print(f"The main job runs on Python {platform.python_version()} with NumPy {np.__version__}.")
