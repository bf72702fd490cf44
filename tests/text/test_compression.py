"""Compressed files give all of their text, or an error."""

import bz2
import gzip
import lzma
import random
import subprocess

import pytest
from xopen import xopen

import statnlp
from statnlp._runtime.input import open_input
from statnlp.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

FIRST, SECOND = b"the cat sat\non the mat\n", b"the dog sat\nby the door\n"
SKIPPABLE = b"\x50\x2a\x4d\x18\x04\0\0\0size"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "file").write_bytes(content)
        with open_input(tmp_path / "file") as stream:
            return stream.read()

    return read


@pytest.fixture(params=["gz", "bz2", "xz", "zst"])
def compress(request):
    if request.param != "zst":
        return {"gz": gzip, "bz2": bz2, "xz": lzma}[request.param].compress
    zstd = pytest.importorskip("backports.zstd")
    return lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: True})


def test_every_stream_is_read(compress, read):
    large = random.Random(0).randbytes(300_000)
    parts = [b"", FIRST, b"", large, SECOND]
    assert read(b"".join(map(compress, parts))) == b"".join(parts)


def test_no_damage_to_a_later_stream_goes_unnoticed(compress, read):
    first, second = compress(FIRST), compress(SECOND)
    for at in range(len(second)):
        try:
            text = read(first + second[:at] + bytes([second[at] ^ 4]) + second[at + 1 :])
        except InputError as error:
            assert "cut short or damaged" in str(error)
        else:
            assert text == FIRST + SECOND  # The bit was in a time stamp, or the like.
        with pytest.raises(InputError, match="damaged"):
            read(first + second[: max(at, 1)])


@pytest.mark.parametrize("zeros", [4, 1 << 18])
def test_xz_padding(read, zeros):
    assert read(lzma.compress(FIRST) + bytes(zeros) + lzma.compress(SECOND) + bytes(zeros)) == FIRST + SECOND
    with pytest.raises(InputError, match="padding"):
        read(lzma.compress(FIRST) + bytes(zeros + 1) + lzma.compress(SECOND))


def test_skippable_zstd_frames(read):
    zstd = pytest.importorskip("backports.zstd")
    assert read(SKIPPABLE + zstd.compress(FIRST) + SKIPPABLE + zstd.compress(SECOND)) == FIRST + SECOND


def test_pzstd(peer, corpus, tmp_path):
    subprocess.run([peer("pzstd"), "-q", corpus, "-o", tmp_path / "packed"], check=True)
    assert statnlp.count(tmp_path / "packed").sentences == 500


@pytest.mark.parametrize("name", ["model.arpa.zst", "model.slm.zst"])
def test_our_zstd_files_notice_a_flipped_bit(name, corpus, read, tmp_path):
    statnlp.train(corpus, out=tmp_path / name)
    packed, generator = (tmp_path / name).read_bytes(), random.Random(0)
    with xopen(tmp_path / name, "rb", threads=0) as file:
        plain = file.read()
    for at in generator.sample(range(4, len(packed)), 200):
        try:
            text = read(packed[:at] + bytes([packed[at] ^ 1 << generator.randrange(8)]) + packed[at + 1 :])
        except InputError:
            continue
        assert text == plain
