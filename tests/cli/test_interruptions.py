"""Signals, full disks and closed pipes end a run cleanly and leave an existing model whole."""

import os
import resource
import signal
import subprocess
import sys

import pytest

import statnlp
from statnlp.errors import FileError

pytestmark = pytest.mark.filterwarnings("ignore:.*fallback discounts")

OLD = b"the previous model"
PROGRAM = [sys.executable, "-m", "statnlp"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=repr)
def test_a_signal_leaves_the_old_model_and_no_litter(number, corpus, tmp_path):
    def heed_signals():  # The tests may be running in the background, or under nohup.
        for ignored in (signal.SIGINT, signal.SIGHUP):
            signal.signal(ignored, signal.SIG_DFL)

    (tmp_path / "model").write_bytes(OLD)
    command = [*PROGRAM, "train", "-", "--out", "model", "-S", "120M", "-T", "."]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=heed_signals, **pipes) as process:
        try:
            # The pipe is small, so the run is well under way when this returns; and it cannot have ended.
            process.stdin.write(corpus.read_bytes() * 1000)
            process.stdin.flush()
            process.send_signal(number)
            assert process.wait(60) == -number
            assert process.stderr.read() == b""
        finally:
            process.kill()
    assert (tmp_path / "model").read_bytes() == OLD
    assert number == signal.SIGKILL or sorted(os.listdir(tmp_path)) == ["corpus.txt", "model"]


@pytest.mark.parametrize("name", ["model.slm", "model.arpa", "model.arpa.gz"])
def test_a_write_that_fails_midway_leaves_the_old_model(name, cli, corpus, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    (tmp_path / name).write_bytes(OLD)
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = cli("train", corpus, "--out", name, status=1, preexec_fn=limit_files, env=env)
    assert f"cannot write {name}" in result.stderr
    assert (tmp_path / name).read_bytes() == OLD
    assert sorted(os.listdir(tmp_path)) == ["corpus.txt", name]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_is_named_with_the_remedy(corpus):
    with pytest.raises(FileError, match=r"No space left.*free some space"):
        statnlp.train(corpus, out="/dev/full")
    with open("/dev/full", "wb") as full:
        result = subprocess.run([*PROGRAM, "count", corpus], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "No space left" in result.stderr


@pytest.mark.parametrize("out", ["absent/model", ".", "corpus.txt/model", "x" * 300, "new/", ""], ids=len)
def test_an_unwritable_output_is_refused_before_the_text_is_read(out, corpus, monkeypatch):
    monkeypatch.chdir(corpus.parent)
    text = iter(["a b"])
    for write in (statnlp.train, statnlp.count):
        with pytest.raises(FileError, match="cannot write"):
            write(text, out=out)
    assert next(text) == "a b"


def test_replacing_a_model_keeps_its_link_and_permissions(corpus, tmp_path):
    (tmp_path / "model").write_bytes(OLD)
    (tmp_path / "model").chmod(0o640)
    (tmp_path / "link").symlink_to("model")
    statnlp.train(corpus, 2, out=tmp_path / "link")
    assert statnlp.load(tmp_path / "model").order == 2
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("arguments", [["convert", "model", "--out", "-"], ["info", "model"]], ids=str)
def test_a_closed_pipe_ends_the_run_silently(arguments, corpus, tmp_path):
    statnlp.train(corpus, out=tmp_path / "model")
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*PROGRAM, *arguments], cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
