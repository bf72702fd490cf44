"""A pytest plugin that leaves out the tests which cannot work under the sanitizers, or add nothing there."""

import sys
from pathlib import Path

TESTS = Path(__file__).parent
LEFT_OUT = [
    # The sanitizer's own memory breaks budgets and caps.
    "scale/test_budget.py",
    "scale/test_memory_cap.py",
    # These are slow there, and reach no native code that the rest do not.
    "test_*.py",
    "checks",
    "cli",
    "cluster/test_commands.py",
    "cluster/test_input_shapes.py",
    "cluster/test_labelling_files.py",
    "cluster/test_scikit_learn.py",
    "cluster/test_summaries.py",
    "filtering/test_parquet.py",
    "filtering/test_scheduler.py",
    "filtering/test_shared_folders.py",
]
# Other projects' compiled code is not ours to check. A module that cannot be imported makes its tests skip.
HIDDEN_MODULES = ["kenlm", "kaldilm", "pocketsphinx", "sentencepiece", "tokenizers", "distributed"]
sys.modules.update(dict.fromkeys(HIDDEN_MODULES))


def pytest_ignore_collect(collection_path):
    return any(collection_path in TESTS.glob(pattern) for pattern in LEFT_OUT) or None


def pytest_collection_modifyitems(items):
    # A peer would inherit the preloaded sanitizer, and the command is slow to start under it.
    items[:] = [item for item in items if {"peer", "cli"}.isdisjoint(item.fixturenames)]
