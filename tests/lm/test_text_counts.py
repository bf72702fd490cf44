"""Counts as text, against a Counter of the sentences and against models trained on the sentences."""

import gzip
import io
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import statnlp
from statnlp._runtime.workspace import Workspace
from statnlp._training.text_counts import write_text_counts
from statnlp.errors import InputError, StatNLPError, StatNLPWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*BOM")

# These sort before, between and after the markers, and one is a number, and one a BOM.
ODD = ["! <a <t = <unk> <sa", "7 <unk> \ufeff 7 !", "w0 ! w0 <t w0 <unk> w0 é w0"]


def lines_of(sentences, order):
    found = Counter()
    for sentence in sentences:
        words = [b"<s>", *sentence.encode().split(), b"</s>"]
        for size in range(1, order + 1):
            found.update(tuple(words[at : at + size]) for at in range(len(words) - size + 1))
    return [b"%b\t%d\n" % (b" ".join(ngram), count) for ngram, count in sorted(found.items())]


def words_in(line):
    return len(line.split()) - 1


@pytest.fixture
def text(sentences):
    return sentences(60, 30) + ODD


@pytest.fixture
def file(tmp_path):
    def write(lines, name="counts.txt"):
        (tmp_path / name).write_bytes(b"".join(lines))
        return tmp_path / name

    return write


@pytest.fixture
def saved(tmp_path):
    def save(result):
        result.save(tmp_path / "saved")
        return (tmp_path / "saved").read_bytes()

    return save


@pytest.mark.parametrize(("order", "rows"), [(1, 4), (2, 1), (4, 9), (4, 10**5)])
def test_lines_are_sorted_word_by_word(text, tmp_path, tune, order, rows):
    counts = statnlp.count(text, order)
    tune(task_rows=rows)
    counts.save(tmp_path / "c.txt", format="text")
    assert (tmp_path / "c.txt").read_bytes() == b"".join(lines_of(text, order))


def test_one_order_can_be_written(text):
    stream = io.BytesIO()
    with Workspace() as workspace:
        write_text_counts(stream, statnlp.count(text, 3)._data.trie, workspace, orders=[2])
    assert stream.getvalue() == b"".join(line for line in lines_of(text, 2) if words_in(line) == 2)


@pytest.mark.parametrize("order", [1, 2, 3, 5])
@pytest.mark.parametrize("sizes", [{}, {"task_rows": 40, "column_bytes": 0}])
def test_any_order_of_lines_gives_the_counts_of_the_text(text, file, saved, tune, order, sizes):
    expected = saved(statnlp.count(text, order))
    lines = lines_of(text[:30], order) + lines_of(text[30:], order)
    random.Random(order).shuffle(lines)
    tune(**sizes)
    assert saved(statnlp.count(read_counts=file(lines))) == expected
    lines.sort(key=words_in)
    files = [file(lines[:50]), file([gzip.compress(b"".join(lines[50:]))], "more.gz")]
    assert saved(statnlp.count(read_counts=files)) == expected


@pytest.mark.parametrize("options", [{}, {"order": 2}, {"min_count": 3}, {"prune": [0, 0, 1]}])
def test_models_are_those_of_the_text(text, file, saved, options):
    options = {"smoothing": "kneser-ney:discount=0.7"} | options
    expected = saved(statnlp.train(text, **options))
    assert saved(statnlp.train(read_counts=file(lines_of(text, 3)), **options)) == expected
    assert saved(statnlp.train(text[:9], read_counts=file(lines_of(text[9:], 3)), **options)) == expected


def test_workers_read_and_write(text, file, tmp_path, tune):
    tune(worker_rows=200)
    path, out = file(lines_of(text, 3)), tmp_path / "out.txt"
    with ThreadPoolExecutor(2) as pool:
        statnlp.count(read_counts=path, out=out, format="text", executor=pool, temp_dir=tmp_path)
    assert out.read_bytes() == path.read_bytes()


def test_listed_words_and_the_tokenizer_come_back(text, tmp_path, saved):
    how = {"tokenizer": "chars", "lowercase": True}
    counts = statnlp.count(text, 2, vocab=["w", "1", "z"], out=tmp_path / "c.txt", format="text", **how)
    assert saved(statnlp.count(read_counts=tmp_path / "c.txt", **how)) == saved(counts)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.replace(b"\n", b" \r").replace(b"\t", b"  ").rstrip(),
        lambda data: data.replace(b"\n", b".0\n"),
        lambda data: data.replace(b"<s>\t63\n", b"") + b"w0 w0 w0 w0 w0\t0\n",
        lambda data: data.replace(b"w", b"W").replace(b"s>", b"S>"),
    ],
)
def test_files_as_people_save_them(text, file, saved, change):
    path = file([change(b"".join(lines_of(text, 3)))], "counts.tsv")
    assert saved(statnlp.count(read_counts=path, lowercase=True)) == saved(
        statnlp.count(text, lowercase=True)
    )


def test_short_sentences_leave_high_orders_empty(file, saved):
    path = file(lines_of(["a b", "c"], 6))
    assert saved(statnlp.count(read_counts=path, order=6)) == saved(statnlp.count(["a b", "c"], 6))


def test_a_frequency_list_gives_a_unigram_model(file):
    with pytest.warns(StatNLPWarning, match="no </s>"):
        model = statnlp.train(read_counts=file([b"a 3\nb 5000000000\n"]), smoothing="mle")
    assert 10 ** model.logprob("a") == pytest.approx(3 / 5000000003, rel=1e-5)


def test_any_line_dropped_or_changed_is_refused(file):
    lines = lines_of(["a b a", "b a c a b"], 3)
    for at, line in enumerate(lines):
        for changed in [] if line.startswith(b"<s>\t") else [b"", line[:-1] + b"0\n"]:
            with pytest.raises(InputError, match="add up"):
                statnlp.train(read_counts=file([*lines[:at], changed, *lines[at + 1 :]]))


def test_cut_offs_name_the_order_that_is_whole(text, file, saved):
    path = file(line for line in lines_of(text, 3) if words_in(line) < 3 or not line.endswith(b"\t1\n"))
    with pytest.raises(InputError, match=r"3-grams.*add up.*order=2"):
        statnlp.train(read_counts=path)
    assert saved(statnlp.count(read_counts=path, order=2)) == saved(statnlp.count(text, 2))


@pytest.mark.parametrize("lacking", [1, 2, 3])
def test_a_missing_order_is_named(text, file, lacking):
    path = file(line for line in lines_of(text, 3) if words_in(line) != lacking)
    with pytest.raises(StatNLPError, match=f"no {lacking}-grams" if lacking < 3 else "up to order 2"):
        statnlp.train(read_counts=path, order=3)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (b"word\tcount", "whole number"),
        (b"a,3", "whole number"),
        (b"a 1.5", "whole number"),
        (b"a -1", "whole number"),
        (b"a %d" % 2**63, "whole number"),
        (b"12", "only a number"),
        (b"a " * 33 + b"1", "limit of 32"),
        (b"<s> <s> a 1", "<s> after a word"),
        (b"</s> a 1", "</s> before one"),
        (b"\xff 1", "not valid UTF-8"),
    ],
)
def test_a_bad_line_is_named(text, file, tune, line, problem):
    tune(task_rows=20)
    lines = lines_of(text, 2)
    with pytest.raises(InputError, match=f"counts.txt, line 101: .*{problem}"):
        statnlp.count(read_counts=file([*lines[:100], line + b"\n", *lines[100:]]))


def test_empty_and_huge_counts_are_refused(file):
    with pytest.raises(InputError, match="no counts"):
        statnlp.count(read_counts=file([]))
    with pytest.raises(InputError, match="limit"):
        statnlp.count(read_counts=file([b"a %d\n" % 2**62] * 4))


def test_commands(cli, corpus, tmp_path, saved):
    lines = cli("count", corpus, "--format", "text").stdout
    assert lines.encode() == b"".join(lines_of(corpus.read_text().splitlines(), 3))
    cli("train", "--read-counts", "-", "--out", "m.slm", stdin=lines)
    assert (tmp_path / "m.slm").read_bytes() == saved(statnlp.train(corpus))
    cli("count", corpus, "--out", "c.tsv")
    assert (tmp_path / "c.tsv").read_text() == lines
    assert "c.tsv" in cli("train", "--read-counts", "c.tsv", "--out", "c.tsv", status=2).stderr
