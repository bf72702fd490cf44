"""The build_binary and query stand-ins, against KenLM's programs."""

import gzip
import io
import subprocess
import sys

import pytest

import statnlp
from statnlp._cli.main import run as run_statnlp


@pytest.fixture
def run(capfdbinary, monkeypatch):
    """run("query", path, stdin=b"...") gives the standard output and error of a command, in this process."""

    def call(*arguments, stdin=b"", status=0):
        capfdbinary.readouterr()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        assert run_statnlp(list(map(str, arguments))) == status
        return capfdbinary.readouterr()

    return call


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-s -v -p 1.2 -a 22 probing",
        "-T . -S 10M -w mmap trie",
        "-a 255 -q 8 -v trie",
        "-a 22 -q 8 -b 8 trie",
        "trie -q 8 -b 7 -a 256",
        "-a 3 -p 2 trie",
        "-q 1 -b 2 trie",
    ],
)
def test_build_binary_writes_kenlms_bytes(run, build, arpa, tmp_path, flags):
    out, err = run("build_binary", *flags.split(), arpa, tmp_path / "ours")
    assert (out, err) == (b"", b"SUCCESS\n")
    assert (tmp_path / "ours").read_bytes() == build(arpa, flags).read_bytes()


def test_rest_costs(run, peer, arpa, sentences, probes, tmp_path):
    lower = [tmp_path / f"{order}.arpa" for order in (1, 2, 3)]
    for order, path in enumerate(lower, 1):
        statnlp.train(sentences(), order, smoothing="witten-bell", out=path)
    flags = ["-r", " ".join(map(str, lower)), arpa]
    subprocess.run([peer("build_binary"), *flags, tmp_path / "theirs"], check=True, capture_output=True)
    run("build_binary", *flags, tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
    theirs, loaded = (
        pytest.importorskip("kenlm").Model(str(tmp_path / "theirs")),
        statnlp.load(tmp_path / "theirs"),
    )
    assert [token[1:4] for token in loaded.score_tokens(probes[-1])] == list(theirs.full_scores(probes[-1]))
    statnlp.convert(loaded, out=tmp_path / "back.arpa")
    assert (tmp_path / "back.arpa").read_bytes() == arpa.read_bytes()


@pytest.mark.parametrize(
    ("name", "flags"), [("no_unk", "-u -7.5"), ("positive_prob", "-i"), ("unsorted", "")]
)
@pytest.mark.parametrize("kind", ["probing", "trie"])
def test_foreign_files_score_as_build_binarys(run, build, cases, tmp_path, name, flags, kind):
    kenlm, arpa = pytest.importorskip("kenlm"), cases / f"{name}.arpa"
    run("build_binary", *flags.split(), kind, arpa, tmp_path / "ours")
    text = (cases / "probe.txt").read_text() + " zzz " + (cases / "probe.txt").read_text()
    ours, theirs = (kenlm.Model(str(path)) for path in (tmp_path / "ours", build(arpa, f"{flags} {kind}")))
    assert list(ours.full_scores(text)) == list(theirs.full_scores(text))


def test_build_binary_reads_a_compressed_pipe(cli, arpa, model, tmp_path):
    cli("build_binary", "/dev/stdin", "ours", stdin=gzip.compress(arpa.read_bytes()))
    model.save(tmp_path / "saved", format="kenlm")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "saved").read_bytes()


@pytest.mark.parametrize("counts", [(5, 9), (700, 2000, 3000), (10**5, 10**6, 10**7), (10**6, 10**9, 10**10)])
@pytest.mark.parametrize("flags", ["", "-p 1.25 -q 7 -b 5 -a 9"])
def test_size_estimates(run, peer, tmp_path, counts, flags):
    path = tmp_path / "header.arpa"
    path.write_text(
        "\\data\\\n" + "".join(f"ngram {n}={c}\n" for n, c in enumerate(counts, 1)) + "\n\\1-grams:\n"
    )
    theirs = subprocess.run([peer("build_binary"), *flags.split(), path], capture_output=True, check=True)
    assert run("build_binary", *flags.split(), path) == (theirs.stdout, theirs.stderr)


@pytest.mark.parametrize("flags", ["-q 8", "-b 8 trie", "-q 26 trie", "-p 1", "other", "-r one.arpa", "-x"])
def test_build_binary_fails_as_kenlms_does(run, arpa, tmp_path, flags):
    out, err = run("build_binary", *flags.split(), arpa, tmp_path / "ours", status=1)
    assert not out and err.startswith(b"statnlp: error: ") and err.endswith(b"\nERROR\n")
    assert not (tmp_path / "ours").exists()


@pytest.mark.parametrize(
    ("layout", "flags"),
    [
        (None, ""),
        ("", ""),
        ("-v -q 8 trie", ""),
        ("trie", "-n"),
        ("", "-v word"),
        ("", "-v sentence -v summary"),
        ("", "-v 0 -l lazy"),
        (None, "-n -b -v 1"),
    ],
)
def test_query_prints_what_kenlms_does(run, peer, build, arpa, probes, flags, layout):
    path = arpa if layout is None else build(arpa, layout)
    for text in (
        b"",
        "\n".join(probes).encode() + b"\nw0 <s> w1 </s> <unk>\r\na\0b\v\xff\n",
        b"w1 zz\nw2 zz w1\n ",
    ):
        theirs = subprocess.run([peer("query"), *flags.split(), path], input=text, capture_output=True)
        assert run("query", *flags.split(), path, stdin=text).out == theirs.stdout


def test_query_answers_each_line_as_it_comes(arpa, model):
    command = [sys.executable, "-m", "statnlp", "query", "-b", "-v", "sentence", arpa]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for line in ("w1", "w2 w0"):
            print(line, file=process.stdin, flush=True)
            assert float(process.stdout.readline().split()[1]) == pytest.approx(model.score(line))


def test_info_does_not_fail_a_sound_file_that_it_cannot_unpack(run, arpa, tmp_path):
    run("build_binary", "-v", arpa, tmp_path / "bare")
    wide = [" ".join(map(str, range(250_000)))]
    statnlp.train(wide, 2, smoothing="witten-bell", out=tmp_path / "wide", format="kenlm")
    for name, reason in (("bare", b"without its words"), ("wide", b"too many")):
        out, err = run("info", tmp_path / name, "--check")
        assert b"passed, but for the n-grams" in out
        assert reason in err
