"""Whole jobs that are easy to get wrong, as shell commands with their right results.

Each row of a folder's checks.tsv has a name, a command, and patterns for standard output and standard error.
The command runs in that folder, and writes into $T.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

CHECKS = [
    pytest.param(table.parent, *cells, id=f"{table.parent.name}/{name}")
    for table in sorted(Path(__file__).parent.glob("*/checks.tsv"))
    for name, *cells in (row.split("\t") for row in table.read_text(encoding="utf-8").splitlines()[1:])
]


@pytest.mark.parametrize(("folder", "command", "output", "errors"), CHECKS)
def test_check(folder, command, output, errors, shell_environment, tmp_path):
    if "parquet" in command:
        pytest.importorskip("pyarrow")
    if "set_acl" in command and not hasattr(os, "setxattr"):
        pytest.skip("this system has no POSIX ACLs")
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=shell_environment | {"T": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert re.search(output, done.stdout), done.stderr
    assert re.search(errors, done.stderr)
