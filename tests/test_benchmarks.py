"""The benchmark runs and reports what it should on a tiny text. Nothing here asserts a speed."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
if not (ROOT / "benchmarks").is_dir():
    pytest.skip("the benchmarks come only with a checkout", allow_module_level=True)
sys.path.append(str(ROOT))

from benchmarks.results import Results  # noqa: E402


@pytest.fixture
def corpus(tmp_path):
    rng = random.Random(0)
    words, weights = [f"w{rank}" for rank in range(2000)], [1 / rank for rank in range(1, 2001)]
    lines = [" ".join(rng.choices(words, weights, k=rng.randint(1, 12))) for _ in range(1500)]
    path = tmp_path / "corpus.txt"
    path.write_text("\n".join([*lines, "last"]) + "\n")
    return path


def benchmark(folder, *arguments):
    options = [
        "--cache",
        folder / "cache",
        "--out",
        folder / "out",
        "--runs",
        "1",
        "--rounds",
        "1",
        "--pause",
        "0",
    ]
    command = [sys.executable, "-m", "benchmarks", *options, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_training_scoring_and_stages_run_and_are_reported_again(tmp_path, corpus):
    options = ["--text", corpus, "--without", "tongrams", "--kenlm-memory", "300M"]
    printed = benchmark(tmp_path, "training", "scoring", "stages", *options)

    rows = json.loads((tmp_path / "out/training.json").read_text())["runs"][0]
    tools = {row["tool"] for row in rows if row["work"] == "Text to ARPA"}
    assert tools == ({"statnlp", "KenLM lmplz"} if shutil.which("lmplz") else {"statnlp"})
    assert all(row["file_size"] > 0 and row["cost"]["peak_memory"] > 0 for row in rows)
    assert "score_batch on two threads" in printed
    assert len(Results.load(tmp_path / "out/stages.json").runs[0]) > 2  # More than the two floors.
    assert benchmark(tmp_path, "--runs", "0") == printed
    assert not list((tmp_path / "cache").glob("scratch-*"))
