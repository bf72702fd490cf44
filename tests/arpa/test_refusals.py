"""What is refused, and that the message names the right line."""

import gzip
import random
import warnings

import pytest

import statnlp
from statnlp.errors import FormatError, OptionError, StatNLPError

CHANGES = [
    ("ngram 2=5", "ngram 2=4", "line 21: .*declares 4 2-grams, but 5"),
    ("ngram 1=6", "ngram 1=0", "line 14: .*declares 0 1-grams, but 6"),
    ("ngram 3=2", "ngram 3=4000000000", "line 25: .*declares 4,000,000,000 3-grams, but 2"),
    ("ngram 1=6", "ngram 1=4000000000", "line 14: .*declares 4,000,000,000 1-grams, but 6"),
    ("ngram 2=5", f"ngram 2={10**15}", "line 3: .*1,000,000,000,000,000 2-grams, and the limit"),
    ("ngram 2=5", "ngram 2=" + "9" * 5000, "line 3: .*'ngram 2=COUNT'"),
    ("ngram 2=5", "ngram 2=-5", "line 3: .*'ngram 2=COUNT'"),
    ("ngram 2=5\n", "", "line 3: 'ngram 3=2' stands where 'ngram 2=COUNT'"),
    ("ngram 3=2\n", "", r"line 20: '\\3-grams:' stands where .*\\end\\"),
    ("ngram 1=6\nngram 2=5\nngram 3=2\n", "", "line 3: no counts"),
    ("ngram 3=2\n", "".join(f"ngram {n}=2\n" for n in range(3, 34)), "line 34: .*limit of 32"),
    ("\\2-grams:", "\\3-grams:", r"line 14: .*call for '\\2-grams:'"),
    ("\\2-grams:\n", "", "line 14: .*1-gram entry"),
    ("\\data\\", "data", r"lacks the \\data\\ line"),
    ("red runs\t0", "red", "line 17: .*2-gram entry"),
    ("red runs\t0", "red runs fox", "line 17: .*2-gram entry"),
    ("red runs\t0", "red " * 5000, "line 17: .*2-gram entry"),
    ("red runs\t0", "red runs\t-NaN", "line 17: .*NaN"),
    ("red runs\t0", "red runs\tinf", "line 17: .*too large"),
    ("red runs\t0", "red runs\t1e39", "line 17: .*too large"),
    ("red runs\t0", "red runs\t-0,5", "line 17: .*decimal comma"),
    ("red runs\t0", "red r\x1b[2J", r"line 17: the word 'r\\x1b\[2J' is not among"),
    ("red runs\t0", "red \0", "line 17: a NUL"),
    ("\tfox\t", "\tf\0x\t", "line 11: a NUL"),
    ("\tfox\t", f"\t{'x' * (2**20 + 1)}\t", "line 11: .*1 MiB"),
    ("red runs\t0", f"red {'x' * (2**20 + 1)}", "line 17: .*1 MiB"),
    ("-0.7\t</s>", "-0.7\tend", "line 19: the word '</s>' is not among"),
    ("-0.1\t<s>", "0.00011\t<s>", "line 22: .*above 0"),
    ("-0.1\t<s>", "inf\t<s>", "line 22: .*above 0"),
]


@pytest.mark.parametrize(("old", "new", "message"), CHANGES, ids=[change[2] for change in CHANGES])
def test_faults(load_text, base, old, new, message):
    with pytest.raises(FormatError, match=message) as caught:
        load_text(base.replace(old, new))
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    "number",
    [
        "-",
        ".",
        "-.",
        "-1e",
        "-1e+",
        "--1",
        "-1.2.3",
        "-1.5x",
        "-0x1",
        "-1:5",
        "-1.:",
        "-1./",
        "e5",
        "-1_0",
        "−1",
        "-in",
    ],
)
def test_malformed_numbers(load_text, base, number):
    with pytest.raises(FormatError, match=r"line 17: .*2-gram entry"):
        load_text(base.replace("-0.6\tred runs", f"{number}\tred runs"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \r\n\n", "empty"),
        (b"\xef\xbb\xbf", "empty"),
        (gzip.compress(b"", mtime=0), "empty"),
        (b"the cat sat\n", "not a model"),
        (b"iARPA\n\n\\data\\\nngram 1=1\n", "IRSTLM.*compile-lm"),
        ("\\data\\\n".encode("utf-16"), "UTF-16.*encoding"),
        ("\\data\\\n".encode("utf-16-le"), "UTF-16.*encoding"),
        (b"\\data\\\nngram 1=0\n\\1-grams:\n\\end\\\n", "no 1-grams"),
    ],
)
def test_other_files_are_named(load_text, content, message):
    with pytest.raises(FormatError, match=message):
        load_text(content)


def test_an_endless_line_is_refused(load_text):
    with pytest.raises(FormatError, match=r"line 4: .*too long"):
        load_text(b"\\data\\\nngram 1=1\n\\1-grams:\n-1 " + b"x" * (36 << 20))


def test_a_cut_anywhere_is_noticed(load_text, base):
    complete = base.index("red fox runs") + len("red fox runs")
    for size in range(len("\\data\\"), len(base.rstrip())):
        if complete <= size <= base.index("\\end\\"):
            with pytest.warns(UserWarning, match="is missing"):
                load_text(base[:size])
        else:
            line = len(base[:size].splitlines())
            with pytest.raises(FormatError, match=f"line {line}: .*ends early"):
                load_text(base[:size])


def test_a_damaged_checksum_after_the_end_is_noticed(load_text, base, blocks):
    packed = bytearray(gzip.compress((base + "\n" * 100_000).encode()))
    packed[-6] ^= 1
    with pytest.raises(StatNLPError, match="damaged"):
        load_text(bytes(packed))


def test_undecodable_text_names_its_line(load_text, base, blocks):
    with pytest.raises(FormatError, match=r"line 17: .*ascii.*encoding"):
        load_text(base.replace("red runs", "red rüns"), encoding="ascii")


def test_an_unknown_encoding_is_refused(load_text, base):
    with pytest.raises(OptionError, match="unknown encoding"):
        load_text(base, encoding="utf-9")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n\n"])
def test_the_first_fault_is_named_wherever_it_lies(tmp_path, sentences, load_text, ending, blocks):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        statnlp.train(sentences(100), order=3).save(tmp_path / "sound.arpa")
    sound, generator = (tmp_path / "sound.arpa").read_text().splitlines(), random.Random(0)
    entries = [at for at, line in enumerate(sound) if "\t" in line]
    for _ in range(25):
        lines, first = list(sound), generator.randrange(len(entries))
        for at in entries[first : first + 40 : 13]:
            logprob, words = lines[at].split("\t")[:2]
            faults = [f"nan\t{words}", f"{logprob}\t{words} 0 0", logprob, f"{logprob}\t{words}\t1,5"]
            lines[at] = generator.choice(faults + [f"{logprob}\t?{words}"] * 3 * (" " in words))
        line = entries[first] * (2 if ending == "\n\n" else 1) + 1
        with pytest.raises(FormatError, match=f"line {line}: "):
            load_text(ending.join(lines), threads=generator.randint(1, 3))
