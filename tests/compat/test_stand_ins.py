"""`filter`, and the folder of stand-ins under the tools' own names."""

import gzip
import os
import subprocess
import sys

import pytest

import statnlp
from statnlp._cli.main import run

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
WORDS = "w0 w1\nw2\tw3 w5 absent -1\n"


@pytest.fixture
def arpa(corpus, tmp_path):
    statnlp.train([*corpus.read_text().splitlines(), "w1 <noise> w2"], 3, out=tmp_path / "m.arpa")
    return tmp_path / "m.arpa"


def filled_lines(path):
    return [line for line in path.read_text().splitlines() if line]


def test_filter_copies_the_lines_whose_words_are_listed(cli, arpa, tmp_path):
    allowed = {*WORDS.split(), "<s>", "</s>", "<unk>", "<noise>"}
    expected = [
        line for line in filled_lines(arpa) if "\t" in line and {*line.split("\t")[1].split()} <= allowed
    ]
    cli("filter", "single", "threads:2", "model:m.arpa", "a.arpa", stdin=WORDS)
    assert [line for line in filled_lines(tmp_path / "a.arpa") if "\t" in line] == expected
    assert sum(statnlp.load(tmp_path / "a.arpa").ngram_counts) == len(expected)

    (tmp_path / "words.txt").write_bytes(b"\xef\xbb\xbf" + WORDS.replace("\n", "\r\n").encode())
    saved_on_windows = gzip.compress(arpa.read_bytes().replace(b"\n", b"\r\n"))
    cli("filter", "single", "vocab:words.txt", "b.arpa", stdin=saved_on_windows)
    assert (tmp_path / "b.arpa").read_bytes() == (tmp_path / "a.arpa").read_bytes()


def test_filter_union_keeps_what_any_one_line_allows(arpa, sentences, tmp_path, monkeypatch):
    lists = [{*line.split(), "<s>", "</s>", "<unk>", "<noise>"} for line in sentences(400, seed=3)]
    (tmp_path / "lists").write_text("\n".join(map(" ".join, lists)))
    with open(arpa) as model:
        monkeypatch.setattr(sys, "stdin", model)
        assert run(["filter", "union", f"vocab:{tmp_path / 'lists'}", str(tmp_path / "out")]) == 0
    entries = {line: {*line.split("\t")[1].split()} for line in filled_lines(arpa) if "\t" in line}
    expected = [line for line, words in entries.items() if any(words <= each for each in lists)]
    assert [line for line in filled_lines(tmp_path / "out") if "\t" in line] == expected


def test_filter_refuses_other_modes_and_a_cut_file(cli, arpa, tmp_path):
    assert "not supported" in cli("filter", "union", "phrase", "model:m.arpa", "o", status=2).stderr
    arpa.write_text("\n".join(arpa.read_text().splitlines()[:-9]))
    assert "header" in cli("filter", "single", "model:m.arpa", "o", stdin=WORDS, status=1).stderr
    assert not (tmp_path / "o").exists()


def test_a_script_runs_unchanged_from_the_folder(cli, corpus, tmp_path):
    settings = cli("stand-ins", "my tools").stdout
    (tmp_path / "argparse.py").write_text("raise SystemExit('imported from the recipe folder')")
    script = f"""{settings}
        lmplz -o 3 "" --prune=0 0 1 --discount_fallback < corpus.txt > lm.arpa
        rm argparse.py
        "$0" -c 'import importlib.metadata as m, kenlm; print(m.version("kenlm"), kenlm.Model.__module__)'
    """
    printed = subprocess.check_output(["sh", "-ec", script, sys.executable], cwd=tmp_path, text=True)
    assert printed.split() == ["0.3.0", "statnlp.compat.kenlm"]
    expected = statnlp.train(corpus, 3, prune=(0, 0, 1)).ngram_counts
    assert statnlp.load(tmp_path / "lm.arpa").ngram_counts == expected
    cli("stand-ins", "my tools")  # Its own files are no obstacle.


def test_nothing_is_written_where_someone_elses_file_is_in_the_way(cli, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/filter").write_text("mine")
    assert "in the way" in cli("stand-ins", "bin", status=2).stderr
    assert os.listdir(tmp_path / "bin") == ["filter"] and (tmp_path / "bin/filter").read_text() == "mine"
