"""The pages on other toolkits run as written."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run(corpus, sentences, tmp_path):
    """run("sh" or "python", code) gives what the code prints, in a folder with the three texts."""
    for seed, name in enumerate(("dev.txt", "test.txt"), 1):
        (tmp_path / name).write_text("\n".join(sentences(100, seed=seed)) + "\n")

    def run(language, code):
        shell = ["sh", "-ec", f'statnlp() {{ "$PYTHON" -m statnlp "$@"; }}\n{code}']
        command = shell if language == "sh" else [sys.executable, "-c", code]
        return subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | {"PYTHON": sys.executable}, text=True
        )

    return run


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.M | re.S)


def test_speech_decoding_recipe_needs_no_kenlm(run, corpus):
    if not importlib.util.find_spec("pyctcdecode"):
        pytest.skip("pyctcdecode is not installed")
    without_kenlm = {"sh": "", "python": "import sys; sys.modules['kenlm'] = None\n"}
    printed = "".join(
        run(language, without_kenlm[language] + code) for language, code in blocks("decoding.md")
    )
    assert printed.split() == corpus.read_text().splitlines()[0].split()[:8]


def test_kenlm_page(run):
    printed = "".join(run(*block) for block in blocks("kenlm.md"))
    assert printed.splitlines()[-1].startswith("</s> -")


def test_our_side_of_the_migration_tables(run, tmp_path):
    cells = re.findall(r"\| `([^`]+)` \|$", (DOCS / "migrating.md").read_text(encoding="utf-8"), re.M)
    commands = [cell for cell in cells if cell.startswith("statnlp ")]
    calls = [cell for cell in cells if cell not in commands]
    assert len(commands) > 25 and len(calls) > 20
    run("sh", "\n".join(commands))
    start = "import math, statnlp; sentences = [line.split() for line in open('corpus.txt')]"
    run("python", "\n".join([start, *calls]))
    assert (tmp_path / "lm.slm").exists()
