"""`statnlp lmplz` against the real one."""

import gzip
import os
import random
import subprocess

import pytest

from statnlp._cli.main import run

# lmplz miscounts the n-grams that end with the last new word, unless that word occurs once.
LAST_LINE = b"finis\n"
ODD_LINES = [
    b"\xef\xbb\xbfw1 w2",
    b"",
    b" \t ",
    b"w1\0w2\rw3\tw4  w0\r",
    b"\r",
    b"w1\vw2 \f w3\x1cw4 \v",
    b"caf\xe9 caf\xc3\xa9 w1\xc2\xa0w2 \xff\xfe \x85",
    b"<UNK> <S> <s>w1 \\data\\ " + b"long" * 5000,
]


def parsed(arpa):
    """The header's counts, and each n-gram's log probability and back-off weight."""
    header, *sections, end = arpa[arpa.index(b"\\data\\\n") :].split(b"\n\n")
    assert end == b"\\end\\\n"
    rows = [line.split(b"\t") for section in sections for line in section.split(b"\n")[1:]]
    return header, {words: [max(-99, float(n)) for n in (logprob, *rest)] for logprob, words, *rest in rows}


def assert_same_model(ours, theirs):
    (our_header, our_entries), (their_header, their_entries) = parsed(ours), parsed(theirs)
    assert our_header == their_header
    assert our_entries.keys() == their_entries.keys()
    pairs = (zip(our_entries[words], numbers, strict=True) for words, numbers in their_entries.items())
    assert max(abs(a - b) for pair in pairs for a, b in pair) < 5e-6


@pytest.fixture
def text(sentences):
    return "".join(f"{line}\n" for line in sentences(1500, 2000)).encode()


@pytest.fixture
def ours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def train(text, flags):
        (tmp_path / "text").write_bytes(text)
        assert run(["lmplz", "--text", "text", "--arpa", "model", *flags.split()]) == 0
        return (tmp_path / "model").read_bytes()

    return train


@pytest.fixture
def theirs(peer, tmp_path):
    def train(text, flags):
        command = [peer("lmplz"), *flags.split(), *([] if "-S" in flags else ["-S", "40M"])]
        return subprocess.run(command, input=text, capture_output=True, check=True, cwd=tmp_path).stdout

    return train


@pytest.mark.parametrize(
    "flags",
    [
        "-o 1",
        "-o 1 --prune 2",
        "-o2",
        "--order=3",
        "--order 5 --discount_fallback",
        "-o 4 --prune 0 0 1",
        "--prune 1 2 -o 3",
        "-o 3 --prune 0 1 9999",
        "-o 3 --limit_vocab_file words",
        "-o 1 --limit_vocab_file words",
        "-o 3 --limit_vocab_file nothing",
        "-o 4 --limit_vocab_file words --prune 1 1 2 --vocab_pad 500",
        "-o 3 --interpolate_unigrams 0",
        "-o 3 --interpolate_unigrams=false --prune 1 --limit_vocab_file words",
        "--interpolate_unigrams -o 2 --vocab_pad 100000",
        "-o 2 --vocab_pad 5",
        "--ord 2 --disc --skip --temp .",
        "-o 3 -S 40000 -T ./lm --minimum_block 4K --sort_block 1M",
        "-o 3 --block_count 3 --vocab_estimate 99 --renumber",
    ],
)
def test_flags(ours, theirs, text, tmp_path, flags):
    (tmp_path / "words").write_bytes(b"<s> other\0w1\r\n" + b" \n".join(b"w%d" % n for n in range(0, 900, 2)))
    (tmp_path / "nothing").write_bytes(b"\n")
    assert_same_model(ours(text + LAST_LINE, flags), theirs(text + LAST_LINE, flags))


@pytest.mark.parametrize("values", ["", "0.3", "0.4 1.7", "1 2 3", "0.1 0 2.5"])
@pytest.mark.parametrize("small", [b"a b c\na b\nb a c a\n" * 2 + LAST_LINE, b"\n"])
def test_fallback_discounts(ours, theirs, capsys, small, values):
    flags = f"--discount_fallback {values} -o 3"
    assert_same_model(ours(small, flags), theirs(small, flags))
    assert "fallback discounts" in capsys.readouterr().err


def test_small_text_needs_no_flag(ours, cases):
    model = ours((cases / "corpus_clean.txt").read_bytes(), "-o 3")
    assert_same_model(model, (cases / "corpus_clean.expected_o3.arpa").read_bytes())


@pytest.mark.parametrize("most_rows", [1 << 17, 16])
def test_odd_bytes_and_symbols_wherever_blocks_are_cut(ours, theirs, text, tmp_path, tune, most_rows):
    tune(task_rows=most_rows)
    lines = text.splitlines()[:300]
    lines += [
        *ODD_LINES * 3,
        b"<s> w1 <unk> w2 </s>",
        b"<unk>",
        b"</s> <s>",
        b" <unk>\r".join(lines),
        b" " * 2000,
    ]
    random.Random(0).shuffle(lines)
    odd = b"\n".join([ODD_LINES[0], *lines, LAST_LINE])
    (tmp_path / "words").write_bytes(b"\n".join(ODD_LINES))
    for flags in ("-o 3", "-o 2 --limit_vocab_file words"):
        flags += " --skip_symbols --discount_fallback"
        assert_same_model(ours(odd, flags), theirs(odd, flags))


def test_last_line_needs_no_ending(ours, text):
    assert ours(text[:-1], "-o 3") == ours(text + b" \r", "-o 3") == ours(text, "-o 3")
    assert ours(b"a b", "-o 2") == ours(b"a b\n", "-o 2")


def test_verbose_header(ours, theirs, text):
    mine, real = (train(text, "-o 2 --verbose_header").split(b"\n")[:4] for train in (ours, theirs))
    assert mine == [b"# Input file: text", *real[1:]]


def test_pipes_and_compression(cli, ours, text, tmp_path):
    (tmp_path / "words").write_bytes(b"w0 w1 w2")
    reader, writer = os.pipe()
    os.write(writer, b"w0 w1 w2")
    os.close(writer)
    flags = ("-o", 3, "-S", "20%", "--limit_vocab_file", f"/dev/fd/{reader}")
    piped = cli("lmplz", *flags, stdin=gzip.compress(text), binary=True, pass_fds=[reader])
    os.close(reader)
    assert (piped.stdout, piped.stderr) == (ours(text, "-o 3 --limit_vocab_file words"), b"")


def test_a_tiny_budget_is_raised(cli, ours, text):
    result = cli("lmplz", "-o", 3, "-S", "10M", stdin=text)
    assert "-S" in result.stderr
    assert result.stdout.encode() == ours(text, "-o 3")


@pytest.mark.parametrize(
    ("flags", "content", "status", "cause"),
    [
        ("-o 2", b"a\r b\n\nc <unk>\n", 1, "line 3: the special word <unk>"),
        ("-o 2", b"", 1, "holds no words"),
        pytest.param("-o 2", b"a\nb " + b"c" * (3 << 20), 1, "line 2: a word is longer", id="long word"),
        ("-o 2 --limit_vocab_file absent", b"a\n", 1, "absent"),
        ("-o 2 -T absent/lm", b"a\n", 1, "absent"),
        ("", b"a\n", 2, "--order"),
        ("-o 33", b"a\n", 2, "1 to 32"),
        ("-o 2 --prune 0 0 1", b"a\n", 2, "order is 2"),
        ("-o 2 --prune 1 0", b"a\n", 2, "must not fall"),
        ("-o 2 --discount_fallback 1.5", b"a\n", 2, "from 0 to 1"),
        ("-o 2 --vocab_pad 9 --interpolate_unigrams 0", b"a\n", 2, "--vocab_pad"),
        ("-o 2 -S much", b"a\n", 2, "not a size"),
        ("-o 2 --intermediate x", b"a\n", 2, "statnlp mix"),
        ("-o 2 --collapse_values", b"a\n", 2, "not supported"),
        ("-o 2 --arpa text", b"a\n", 2, "also an input"),
    ],
)
def test_faults_leave_the_old_model(tmp_path, monkeypatch, capsys, flags, content, status, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text").write_bytes(content)
    (tmp_path / "model").write_bytes(b"old")
    assert run(["lmplz", "--text", "text", "--arpa", "model", *flags.split()]) == status
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"text": content, "model": b"old"}


@pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
def test_every_file_of_a_folder_is_read(ours, tmp_path):
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/1").write_bytes(b"a b")
    (tmp_path / "texts/2").write_bytes(b"b c\n")
    assert ours(b"", "-o 2 --text texts") == ours(b"a b\nb c\n", "-o 2")


def test_a_stray_word_may_name_the_output(shell_environment, tmp_path):
    command = "echo a b | statnlp lmplz -o 2 out --discount_fallback > out"
    subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=shell_environment)
    assert "\ta b" in (tmp_path / "out").read_text()
