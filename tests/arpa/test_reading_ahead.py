"""An uncompressed file is read by threads, and a compressed one is not. Both must come to the same."""

import gzip
import random
import threading

import pytest

import statnlp
from statnlp.errors import FormatError, InputError

pytestmark = pytest.mark.filterwarnings("ignore")
BOM = "\ufeff".encode()
SENTENCES = [
    " ".join(random.Random(seed).choices(["a", "b", "cé", "d" * 90], [9, 9, 9, 1], k=seed % 7 + 1))
    for seed in range(200)
]


def both(tmp_path, data):
    (tmp_path / "plain").write_bytes(data)
    (tmp_path / "packed").write_bytes(gzip.compress(data))
    return tmp_path / "plain", tmp_path / "packed"


def saved(model, tmp_path):
    model.save(tmp_path / "saved.arpa")
    return (tmp_path / "saved.arpa").read_bytes()


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("block_bytes", [61, 128, 400])
def test_arpa_blocks_may_end_anywhere(tmp_path, tune, ending, block_bytes):
    clean = saved(statnlp.train(SENTENCES), tmp_path)
    tune(arpa_block_bytes=block_bytes)
    for path in both(tmp_path, BOM + clean.rstrip().replace(b"\n", ending)):
        assert saved(statnlp.load(path, threads=3), tmp_path) == clean
    lines = clean.splitlines()
    lines[-9] = b"x" + lines[-9]
    for path in both(tmp_path, ending.join(lines)):
        with pytest.raises(FormatError, match=f"line {len(lines) - 8}:"):
            statnlp.convert(path, threads=3)
        assert not [thread for thread in threading.enumerate() if thread.name.startswith("statnlp")]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("rows", [2, 5, 1000])
def test_text_blocks_may_end_anywhere(tmp_path, tune, ending, rows):
    clean = saved(statnlp.train(SENTENCES), tmp_path)
    tune(task_rows=rows)
    text = BOM + ending.join(line.encode() for line in SENTENCES)
    for path in both(tmp_path, text):
        assert saved(statnlp.train(path, threads=3), tmp_path) == clean
    for path in both(tmp_path, b"a" + ending + ending + BOM + ending + text + b" \xff"):
        with pytest.raises(InputError, match=f"line {len(SENTENCES) + 3}:"):
            statnlp.train(path, threads=3)


def test_a_line_that_is_too_long_is_refused(tmp_path):
    path = tmp_path / "padded.arpa"
    path.write_bytes(saved(statnlp.train(SENTENCES), tmp_path)[:900] + bytes(40 << 20))
    with pytest.raises(FormatError, match="too long"):
        statnlp.convert(path)
