"""The README and the manual run as written, and their links lead somewhere."""

import gzip
import importlib.util
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)

# A page's Python blocks share their names, and its shell blocks run between them. An `output` block is the
# standard output of the block before it, whatever the spacing; "..." stands for any text.
RUNNER = """
import contextlib, io, json, subprocess, sys
page, blocks = json.loads(sys.argv.pop())
names = {"__name__": "__main__"}
for language, code, line in blocks:
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            exec(compile("\\n" * line + code, page, "exec"), names)
        printed = stream.getvalue()
    elif language == "sh":
        done = subprocess.run(["sh", "-exc", code], stdout=subprocess.PIPE, errors="replace")
        if done.returncode:
            sys.exit(f"{page}, line {line}: the block failed")
        printed = done.stdout
    else:
        import doctest
        loosely = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        if not doctest.OutputChecker().check_output(code, printed, loosely):
            sys.exit(f"{page}, line {line}: the block above printed instead:\\n{printed}")
        continue
    print(printed, end="")
"""


class Block(NamedTuple):
    language: str
    code: str
    line: int = 0  # of the opening fence


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks_of(page):
    text = text_of(page)
    blocks = (
        Block(*match.groups(), text.count("\n", 0, match.start()) + 1) for match in FENCE.finditer(text)
    )
    return [block for block in blocks if block.language in ("sh", "python", "output")]


def speech_recipe():
    """The blocks of the last section of the KenLM page."""
    heading = text_of("docs/kenlm.md").splitlines().index("## Speech decoding")
    return [block for block in blocks_of("docs/kenlm.md") if block.line > heading]


@pytest.fixture
def run(corpus, sentences, tmp_path, shell_environment):
    """run(page, blocks) gives what the blocks print, in a folder with corpus.txt, dev.txt and test.txt."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for seed, name in enumerate(("dev.txt", "test.txt"), 1):
        (tmp_path / name).write_text("\n".join(sentences(100, seed=seed)) + "\n")

    def run(page, blocks):
        python = "".join(block.code for block in blocks if block.language == "python")
        for module in re.findall(r"^(?:import|from) (\w+)", python, re.M):
            if not importlib.util.find_spec(module):
                pytest.skip(f"{module} is not installed")
        result = subprocess.run(
            [sys.executable, "-u", "-c", RUNNER, json.dumps([str(ROOT / page), blocks])],
            cwd=tmp_path,
            env=shell_environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=900,
        )
        assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_examples_run_in_order(run, page):
    # The speech recipe has a test of its own, so that the rest of its page runs without pyctcdecode.
    run(page, [block for block in blocks_of(page) if block not in speech_recipe()])


@pytest.mark.parametrize(
    "failing", [Block("sh", "false\ntrue"), Block("python", "1 / 0"), Block("output", "no")]
)
def test_a_failing_block_fails_its_page(run, failing):
    with pytest.raises(AssertionError, match=r"README\.md\"?, line"):
        run("README.md", [Block("sh", "echo yes"), failing, Block("sh", "true")])


def test_speech_decoding_recipe_needs_no_kenlm(run):
    without_kenlm = Block("python", "import sys; sys.modules['kenlm'] = None\n")
    run("docs/kenlm.md", [without_kenlm, *speech_recipe()])


def test_our_side_of_the_migration_tables(run, tmp_path):
    cells = re.findall(r"\| `([^`]+)` \|$", text_of("docs/migrating.md"), re.M)
    commands = [cell for cell in cells if cell.startswith("statnlp ")]
    calls = [cell for cell in cells if cell not in commands]
    assert len(commands) > 25 and len(calls) > 20
    start = "import math, statnlp; sentences = [line.split() for line in open('corpus.txt')]"
    run("docs/migrating.md", [Block("sh", "\n".join(commands)), Block("python", "\n".join([start, *calls]))])
    assert (tmp_path / "lm.slm").exists()


def test_filtering_recipe_keeps_the_text_and_drops_the_noise(run, sentences, tmp_path):
    noise = [" ".join(f"w{(37 * line + 11 * word) % 200}" for word in range(8)) for line in range(100)]
    (tmp_path / "test.txt").write_text("\n".join([*noise[:50], *sentences()[:50], *noise[50:]]))
    run(
        "docs/filtering.md", [block for block in blocks_of("docs/filtering.md") if "best.jsonl" in block.code]
    )
    kept = gzip.decompress((tmp_path / "best.jsonl.gz").read_bytes()).splitlines()
    assert [json.loads(record)["id"] for record in kept] == list(range(50, 100, 5))


@pytest.mark.parametrize("page", PAGES)
def test_no_example_escapes_these_tests(page):
    text = text_of(page)
    assert {match[1] for match in FENCE.finditer(text)} <= {"sh", "python", "output", "text"}
    assert not re.search(r"^\s*```", FENCE.sub("", text), re.M), "a fence is indented or never closed"


def anchors_of(path):
    """The headings as GitHub spells them in links."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text_of(path)), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md", "benchmarks/README.md", "benchmarks/RESULTS.md"])
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", text_of(page)))
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", prose):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken
