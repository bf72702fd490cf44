"""Under a cap on the address space, what cannot be done ends in one clear line, and leaves nothing behind."""

import json
import os
import struct
import subprocess
import sys
import zlib

import pytest

import statnlp

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS"),
    pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan needs the address space"),
    pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning"),
]

# The cap is set after the imports, whose size differs from machine to machine.
CAPPED = """
import resource, sys
from statnlp._cli import edit, info, main, score, train

pages = int(open("/proc/self/statm").read().split()[0])
cap = pages * resource.getpagesize() + (int(sys.argv.pop(1)) << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
main.main()
"""


@pytest.fixture
def refusal(tmp_path):
    """refusal(megabytes, command line): the error of a run that may grow by only so much."""

    def run(megabytes, line, stdin=subprocess.DEVNULL):
        before = sorted(os.listdir(tmp_path))
        command = [sys.executable, "-c", CAPPED, str(megabytes), *line.split()]
        result = subprocess.run(
            command, cwd=tmp_path, stdin=stdin, capture_output=True, text=True, timeout=60
        )
        assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
        assert sorted(os.listdir(tmp_path)) == before
        return result.stderr

    return run


def test_an_arpa_header_that_claims_too_much(refusal, tmp_path):
    for claim, words in ((10**15, "1,000,000,000,000,000"), (2 * 10**9, "2,000,000,000")):
        unigrams = "\\1-grams:\n-1\t<unk>\t0\n-99\t<s>\t0\n-1\t</s>\t0\n"
        text = f"\\data\\\nngram 1=3\nngram 2={claim}\n\n{unigrams}\n\\2-grams:\n-1\t<s> </s>\n\n\\end\\\n"
        (tmp_path / "model.arpa").write_text(text)
        assert words in refusal(300, "info model.arpa --threads 1")


@pytest.mark.parametrize("make", [statnlp.train, statnlp.count])
def test_a_binary_header_that_claims_too_much(make, refusal, corpus, tmp_path):
    make(corpus, 2, out=tmp_path / "file")
    content = (tmp_path / "file").read_bytes()
    (size,) = struct.unpack_from("<I", content, 16)
    header = json.loads(content[24 : 24 + size])
    header["settings"]["ngram_counts"][1] = 10**15
    text = json.dumps(header).encode()
    text += b" " * (-(24 + len(text)) % 64)
    start = content[:16] + struct.pack("<II", len(text), zlib.crc32(text))
    (tmp_path / "file").write_bytes(start + text + content[24 + size :])
    assert "file is damaged: its section" in refusal(100, "info file --check")


@pytest.mark.parametrize("line", ["train - --out new", "evaluate model -"])
def test_an_endless_word(line, refusal, corpus, tmp_path):
    statnlp.train(corpus, out=tmp_path / "model")
    endless = [sys.executable, "-c", "import os\nwhile True: os.write(1, b'a' * 65536)"]
    with subprocess.Popen(endless, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as writer:
        try:
            assert "line 1: a word is longer than the limit" in refusal(400, line, writer.stdout)
        finally:
            writer.kill()


@pytest.mark.parametrize("megabytes", [2, 8, 16, 32])
@pytest.mark.parametrize("threads", [1, 2])
def test_an_allocation_that_fails(megabytes, threads, refusal, tmp_path):
    (tmp_path / "text").write_text("".join(f"a{n} b{n} c{n} d{n}\n" for n in range(200_000)))
    error = refusal(megabytes, f"train text --order 5 --out model -S 10G --threads {threads}")
    assert "out of memory" in error
