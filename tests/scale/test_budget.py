"""The memory budget, measured on real processes."""

import lzma
import re
import resource
import subprocess
import sys

import numpy as np
import pytest

import statnlp
from statnlp._runtime.machine import MIB, cpu_quota, memory_limits, parse_budget, resident_bytes
from statnlp._runtime.workspace import Workspace
from statnlp.errors import MemoryLimitError, OptionError

# The kernel's own record of the peak. A child's rusage would include the process that started it.
MEASURED = """
import atexit, re, sys
from statnlp._cli.main import main
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def measured(*arguments, stdin=None, **options):
    """The exit status, the peak, and standard error."""
    command = [sys.executable, "-c", MEASURED, *map(str, arguments)]
    result = subprocess.run(
        command, input=stdin, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options
    )
    return result.returncode, int(result.stderr.split()[-1]) * 1024, result.stderr.decode()


def peak_of(*arguments, **options):
    status, peak, errors = measured(*arguments, **options)
    assert status == 0, errors
    return peak


def refused_then_done(*arguments, budget=100, enough=None):
    """The refusal under `budget`, and the peak under `enough` or else what it names. Both are kept to."""
    status, peak, errors = measured(*arguments, "-S", f"{budget}M")
    assert status == 1 and peak <= max(budget, 80) * MIB, errors
    least = int(re.search(r"--memory\D*(\d+)M", errors)[1])
    assert budget < least <= (enough or least)
    peak = peak_of(*arguments, "-S", f"{enough or least}M")
    assert peak <= (enough or least) * MIB
    return errors, peak


def rule_of_thumb(words, word_bytes=250):
    return 100 + words * word_bytes // MIB


def write_text(path, tokens, words, line=20):
    ids = (np.random.default_rng(0).random(tokens) ** 4 * words).astype(int)
    text = np.full((tokens, 7), ord(" "), np.uint8)
    text[:, :6] = ids[:, None] // 10 ** np.arange(6) % 10 + ord("0")
    text[line - 1 :: line, 6] = ord("\n")
    path.write_bytes(text.tobytes())
    return path


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return write_text(tmp_path_factory.mktemp("large") / "large.txt", 3_000_000, 30_000)


@linux
@pytest.mark.parametrize("name", ["model.slm", "model.arpa"])
def test_a_pipe_trains_within_the_budget_to_the_same_bytes(large, tmp_path, temp, name):
    free, bounded = tmp_path / f"free-{name}", tmp_path / name
    assert peak_of("train", large, "-o", 5, "--out", free) > 200 * MIB
    options = "-o", 5, "--out", bounded, "-S", "110M", "-T", temp, "--threads", 8
    assert peak_of("train", "-", *options, stdin=large.read_bytes()) <= 110 * MIB
    assert bounded.read_bytes() == free.read_bytes()


@linux
def test_counting_merging_and_training_on_counts_keep_the_budget(large, tmp_path, temp):
    counts, options = tmp_path / "counts", ("-S", "110M", "-T", temp)
    assert peak_of("count", large, "-o", 4, "--out", counts, *options) <= 110 * MIB
    assert peak_of("train", counts, counts, "--prune", "0,2", "--out", tmp_path / "m", *options) <= 110 * MIB


@pytest.fixture(scope="module")
def models(large):
    """A folder with a large model, as `a.slm` and `a.arpa`, a smaller `b.slm`, and a `dev` text."""
    folder = large.parent
    statnlp.train(large, 4, smoothing="witten-bell", out=folder / "a.slm").save(folder / "a.arpa")
    other = write_text(folder / "b", 300_000, 40_000)
    statnlp.train(other, 3, smoothing="witten-bell", vocab_size=20_000, out=folder / "b.slm")
    write_text(folder / "dev", 20_000, 50_000)
    return folder


@linux
@pytest.mark.parametrize(
    "line",
    [
        "convert a.arpa",
        "convert a.slm --vocab-size 20000",
        "convert a.slm --format hashed",
        "mix a.slm b.slm --heldout dev",
        "prune a.slm --size 1000000 --history-model b.slm",
    ],
)
def test_transforms_keep_the_budget_and_the_bytes(line, models, tmp_path, temp):
    free, bounded = tmp_path / "free", tmp_path / "bounded"
    assert peak_of(*line.split(), "--out", free, cwd=models) > 160 * MIB
    assert peak_of(*line.split(), "--out", bounded, "-S", "120M", "-T", temp, cwd=models) <= 120 * MIB
    assert bounded.read_bytes() == free.read_bytes()


@linux
def test_mixing_many_models_keeps_the_budget(models, tmp_path):
    line = "mix", *["b.slm"] * 32, "--weights", ",".join([str(1 / 32)] * 32), "--out", tmp_path / "m"
    assert peak_of(*line, cwd=models) > 300 * MIB
    assert peak_of(*line, "-S", "170M", cwd=models) <= 170 * MIB


@linux
@pytest.mark.filterwarnings("ignore:.*no longer has its counts")
@pytest.mark.parametrize("format", ["compact", "hashed", "kenlm-trie"])
def test_a_model_that_must_be_whole_is_refused_or_keeps_the_budget(format, models, tmp_path):
    statnlp.convert(models / "a.slm", order=3, out=tmp_path / "whole", format=format)
    errors, *_ = refused_then_done("prune", tmp_path / "whole", "--size", 10**6, "--out", tmp_path / "m")
    assert "whole" in errors


@linux
def test_one_long_line_keeps_the_budget(tmp_path):
    text = write_text(tmp_path / "line.txt", 5_000_000, 1000, line=10**9)
    assert peak_of("train", text, "-o", 2, "--out", tmp_path / "m", "-S", "100M") <= 100 * MIB


@pytest.fixture(scope="module")
def wordy(tmp_path_factory):
    """A folder with `many` words, `others` that it lacks, the counts of those, and a `tiny` text."""
    folder = tmp_path_factory.mktemp("wordy")
    (folder / "many").write_text("".join(f"a{n} b{n}\n" for n in range(400_000)))
    (folder / "others").write_text("".join(f"c{n}\n" for n in range(300_000)))
    (folder / "tiny").write_text("a1 b1\n")
    statnlp.count(folder / "others", 2, out=folder / "counts")
    return folder


@linux
@pytest.mark.parametrize(
    ("line", "budget", "words"),
    [
        ("many --threads 16", 10, 800_000),
        ("many", 100, 800_000),
        ("tiny --vocab many", 90, 800_000),
        ("many others --vocab others", 90, 1_100_000),
        ("many --heldout others --smoothing jelinek-mercer", 90, 1_100_000),
        ("many counts", 100, 1_100_000),
    ],
)
def test_a_refusal_gives_a_rule_that_works(line, budget, words, wordy, monkeypatch):
    monkeypatch.chdir(wordy)
    arguments = "train", *line.split(), "-o", 2, "--out", "m"
    errors, peak = refused_then_done(*arguments, budget=budget, enough=rule_of_thumb(words))
    assert "100M" in errors and "250" in errors
    assert rule_of_thumb(words) * MIB < 2.5 * peak


def test_too_many_words_are_refused_without_reading_on():
    sentences = (f"a{n} b{n}" for n in range(10**7))
    with pytest.raises(MemoryLimitError, match="vocabulary"):
        statnlp.count(sentences, 1, memory=resident_bytes() + 50 * MIB, threads=1)
    assert next(sentences, None)


@linux
@pytest.mark.parametrize(("name", "word_bytes"), [("model.slm", 250), ("model.arpa", 400)])
def test_a_model_with_too_many_words(name, word_bytes, wordy, tmp_path):
    statnlp.train(wordy / "many", 2, smoothing="witten-bell", out=tmp_path / name)
    arguments = "convert", tmp_path / name, "--out", tmp_path / "m"
    errors, _ = refused_then_done(*arguments, enough=rule_of_thumb(800_000, word_bytes))
    assert " words" in errors


def test_columns_make_way_for_a_growing_vocabulary(temp):
    with Workspace(1, budget=resident_bytes() + 1024 * MIB, temp_dir=temp) as workspace:
        builder, piece = workspace.builder(np.uint32, 0), np.arange(4 * MIB, dtype=np.uint32)
        builder.append(piece)
        assert not list(temp.glob("*/*"))
        workspace.claim("vocabulary", 925 * MIB)
        assert list(temp.glob("*/*"))
        builder.append(piece)
        assert np.array_equal(builder.finish(), np.tile(piece, 2))


@linux
@pytest.mark.parametrize("format", ["zst", "xz"])
def test_a_long_compression_window(format, tmp_path):
    text = (b"a b" + b" " * 1020 + b"\n") * 70_000
    if format == "xz":
        filters = [{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 64 * MIB}]
        packed = lzma.compress(text, filters=filters)
    else:
        zstd = pytest.importorskip("backports.zstd")
        packed = zstd.compress(text, options={zstd.CompressionParameter.window_log: 26})
    (tmp_path / "text").write_bytes(packed)
    errors, *_ = refused_then_done("train", tmp_path / "text", "--out", tmp_path / "m", enough=200)
    assert "64M" in errors and "window" in errors


@linux
def test_one_long_gap_keeps_the_budget(tmp_path):
    peak = peak_of("train", "-", "--out", tmp_path / "m", "-S", "100M", stdin=b"a" + b" \t" * 50 * MIB + b"b")
    assert peak <= 100 * MIB
    assert statnlp.load(tmp_path / "m").ngram_counts == (5, 3, 2)


@linux
@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"a </s> <s> " * MIB, ()),
        (b'{"text": "%b"}\n' % (b"a " * 3 * MIB) * 3, ("--field", "text")),
        (b"ab" * 2 * MIB, ("--tokenizer", "chars")),
    ],
    ids=["markers", "records", "characters"],
)
def test_a_line_that_cannot_be_cut(content, options, tmp_path):
    (tmp_path / "text").write_bytes(content)
    errors, *_ = refused_then_done("count", tmp_path / "text", "-o", 1, *options, enough=250)
    assert "line 1 " in errors


@linux
@pytest.mark.parametrize(("files", "words"), [(1500, 20), (90, 40_000)])
def test_many_counts_files(files, words, tmp_path):
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    statnlp.count([f"a-rather-long-word-{n}" for n in range(words)], 2, out=tmp_path / "part")
    line = "count", *["part"] * files, "--out", "all", "-S", "110M"
    assert peak_of(*line, cwd=tmp_path, preexec_fn=few_descriptors) <= 110 * MIB
    assert statnlp.count(tmp_path / "all").sentences == files * words


@linux
@pytest.mark.parametrize("command", ["evaluate", "score"])
def test_scoring_streams(command, large, corpus, cli, tmp_path):
    cli("train", corpus, "--out", "m")
    once, four_times = (peak_of(command, tmp_path / "m", "-", stdin=large.read_bytes() * n) for n in (1, 4))
    assert four_times < once + 16 * MIB


@pytest.mark.parametrize(
    ("given", "size"),
    [("500M", 500 * MIB), ("4G", 4 << 30), ("1.5 gb", 3 << 29), ("2GiB", 2 << 30), (12345, 12345)],
)
def test_sizes(given, size):
    assert parse_budget(given) == size


def test_shares():
    assert parse_budget("50%") == pytest.approx(2 * parse_budget("25%"))


@pytest.mark.parametrize("given", ["", "500", "0M", "-1G", "150%", "lots", 0, 1.5])
def test_bad_sizes(given):
    with pytest.raises(OptionError, match="memory"):
        parse_budget(given)


def test_control_groups_of_both_versions(tmp_path):
    files = {
        "own": "4:memory:/job\n3:cpu:/job\n0::/slurm/step\n",
        "memory/job/memory.limit_in_bytes": "3000\n",
        "memory/job/memory.stat": "cache 900\ntotal_rss 30\n",
        "slurm/step/memory.max": "max\n",
        "slurm/memory.max": "2000\n",
        "cpu/job/cpu.cfs_quota_us": "-1\n",
        "cpu/job/cpu.cfs_period_us": "100000\n",
        "slurm/step/cpu.max": "max 100000\n",
        "slurm/cpu.max": "250000 100000\n",
        "old": "3:cpu,cpuacct:/docker/1\n",
        "cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
        "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        "slurm/memory.stat": "anon 20\nfile 900\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert memory_limits(tmp_path, str(tmp_path / "own")) == [(3000, 30), (2000, 20)]
    assert [cpu_quota(tmp_path, str(tmp_path / own)) for own in ("own", "old", "none")] == [3, 1, None]


@linux
@pytest.mark.parametrize("format", ["kenlm", "kenlm-trie"])
def test_a_kenlm_file_keeps_to_the_budget_or_is_refused_before_smoothing(large, tmp_path, format):
    arguments = ["train", large, "-o", 3, "--format", format, "--out", tmp_path / "model", "-S"]
    logged = "import logging; logging.basicConfig(); logging.getLogger('statnlp').setLevel(10)" + MEASURED
    command = [sys.executable, "-c", logged, *map(str, arguments), "120M"]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert "Counting" in errors and "Smoothing" not in errors and not list(tmp_path.iterdir())
    enough = re.search(r"KenLM.*--memory\D*(\d+M)", errors)[1]
    assert peak_of(*arguments, enough) <= parse_budget(enough)


@linux
@pytest.mark.parametrize("addition", [["--cache"], ["--classes", 20]], ids=str)
def test_long_heldout_text_stays_within_the_budget(addition, tmp_path):
    text, heldout = write_text(tmp_path / "text", 20_000, 500), write_text(tmp_path / "held", 3_000_000, 600)
    options = [*addition, "--heldout", heldout, "--out", tmp_path / "model"]
    assert peak_of("train", text, *options, "-S", "100M") <= 100 * MIB
