"""Replacing a file keeps its owner, spares the inputs, and never throws finished work away."""

import errno
import json
import os
import pty
import re
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import statnlp
from statnlp._cli.main import run
from statnlp.errors import FileError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make files of other users")


@pytest.fixture
def common():
    """A folder that every user can reach, with the file `model` of user 1234 and group 4321."""
    statnlp.train(["a b"])  # Imports all that is needed, which another user may be unable to read.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "model")
        path.write_text("old")
        os.chown(path, 1234, 4321)
        path.chmod(0o666)
        yield path


@contextmanager
def as_user(user, groups=()):
    before = os.getgroups()
    os.setgroups(groups)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setgroups(before)


@as_root
def test_the_owner_and_group_stay(common):
    statnlp.train(["a b"], out=common)
    assert (common.stat().st_uid, common.stat().st_gid) == (1234, 4321)
    with as_user(999, [4321]), pytest.warns(statnlp.StatNLPWarning, match="1234:4321 to 999:4321"):
        statnlp.train(["a b"], out=common)
    assert (common.stat().st_gid, common.stat().st_mode & 0o777) == (4321, 0o666)


@as_root
def test_anothers_file_in_a_sticky_folder_is_refused_first(common):
    common.parent.chmod(0o1777)
    text = iter(["a b"])
    with as_user(999), pytest.raises(FileError, match="sticky folder"):
        statnlp.train(text, out=common)
    assert (next(text), os.listdir(common.parent)) == ("a b", ["model"])


def test_a_mounted_file_is_refused_first(tmp_path):
    for name in ("source", "my model"):
        (tmp_path / name).write_text("old")
    # The mount lives and dies with a namespace of its own.
    within = ["unshare", "--mount", "sh", "-c", 'mount --bind source "my model" && exec "$@"', "sh"]
    if (
        sys.platform != "linux"
        or subprocess.run([*within, "true"], cwd=tmp_path, capture_output=True).returncode
    ):
        pytest.skip("this user cannot mount files")
    command = [*within, sys.executable, "-m", "statnlp", "train", "absent", "--out", "my model"]
    assert (
        "my model: it is mounted"
        in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    )


def test_a_result_that_cannot_take_its_name_is_kept(tmp_path):
    def text():
        (tmp_path / "model").mkdir()
        yield "a b"

    with pytest.raises(FileError, match="cannot replace") as caught:
        statnlp.train(text(), 2, out=tmp_path / "model")
    assert statnlp.load(re.search("kept as (.*)", str(caught.value))[1], verify=True).order == 2


@pytest.mark.parametrize(
    "line",
    [
        "train - --out in.txt",
        "count - --out in.txt",
        "train docs/a/1 --heldout - --out in.txt",
        "score model - --out in.txt",
        "cluster docs -k 2 --out docs/a/1",
        "cluster docs -k 2 --save in.txt",
        "classify train docs --out docs/a/1",
        "topics train docs -k 2 --out docs/a/1",
    ],
)
def test_no_input_is_overwritten(line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    os.makedirs("docs/a")
    texts = [Path("in.txt"), Path("docs/a/1")]
    for path in texts:
        path.write_text("a b\n")
    os.symlink("..", "docs/a/loop")
    os.symlink("../../in.txt", "docs/a/2")
    statnlp.train(["a b"], out="model")
    with open("in.txt") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert run(line.split()) == 2
    assert "is also an input" in capsys.readouterr().err
    assert [path.read_text() for path in texts] == ["a b\n"] * 2


def save(path):
    statnlp.train(["a b"], out=path)


def acl(user):
    """Linux's form of: the owner and `user` may read and write, and the file's group may not."""
    entries = [(0x01, 6, -1), (0x02, 6, user), (0x04, 0, -1), (0x10, 6, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def set_acl(path, kind, user):
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", acl(user))
    except (AttributeError, OSError):
        pytest.skip("this file system has no ACLs")


def refusing(code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    return refuse


def test_the_acl_stays_and_the_folder_adds_none(tmp_path):
    listed, plain = tmp_path / "listed", tmp_path / "plain"
    listed.touch()
    plain.touch(0o640)
    set_acl(listed, "access", 1234)
    set_acl(tmp_path, "default", 999)
    save(listed)
    save(plain)
    assert os.getxattr(listed, "system.posix_acl_access") == acl(1234)
    assert "system.posix_acl_access" not in os.listxattr(plain)


def test_a_file_whose_acl_cannot_be_copied_is_its_owners_alone(tmp_path, monkeypatch):
    (path := tmp_path / "model").touch()
    set_acl(path, "access", 1234)
    monkeypatch.setattr(os, "setxattr", refusing(errno.EPERM))
    save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@as_root
@pytest.mark.parametrize(("before", "after"), [(0o660, 0o600), (0o664, 0o644), (0o604, 0o600)])
def test_another_group_does_not_get_the_old_groups_rights(common, before, after):
    os.chown(common, 999, 4321)
    common.chmod(before)
    with as_user(999), pytest.warns(statnlp.StatNLPWarning, match="chown"):
        save(common)
    assert common.stat().st_mode & 0o777 == after


def test_the_draft_of_a_private_file_is_private(tmp_path):
    def text():
        modes.extend(path.stat().st_mode & 0o777 for path in tmp_path.iterdir())
        yield "a b"

    modes = []
    (tmp_path / "model").touch(0o600)
    statnlp.train(text(), out=tmp_path / "model")
    assert modes == [0o600, 0o600]


def test_a_file_system_that_refuses_chmod_gets_its_file(tmp_path, monkeypatch):
    (path := tmp_path / "model").touch(0o600)
    for name in ("chmod", "chown"):
        monkeypatch.setattr(os, name, refusing(errno.EPERM))
    save(path)
    assert (statnlp.load(path).order, path.stat().st_mode & 0o777) == (3, 0o600)


@pytest.mark.parametrize("format", ["binary", "compact", "arpa", "kenlm", "kenlm-trie"])
def test_a_mount_that_takes_only_sequential_writes_gets_the_same_file(format, corpus, tmp_path, monkeypatch):
    def appending(descriptor, data, position):
        if position != os.fstat(descriptor).st_size:
            raise OSError(errno.ESPIPE, "Illegal seek")
        return pwrite(descriptor, data, position)

    pwrite = os.pwrite
    statnlp.train(corpus, out=tmp_path / "disk", format=format)
    (tmp_path / "mount").mkdir()
    monkeypatch.setattr(os, "pwrite", appending)
    statnlp.train(corpus, out=tmp_path / "mount/model", format=format)
    assert (tmp_path / "mount/model").read_bytes() == (tmp_path / "disk").read_bytes()
    assert sorted(os.listdir(tmp_path)) == ["corpus.txt", "disk", "mount"]
    assert os.listdir(tmp_path / "mount") == ["model"]


def test_a_mount_that_cannot_rename_is_refused_first(tmp_path, monkeypatch):
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, refusing(errno.ENOSYS))
    text = iter(["a b"])
    with pytest.raises(FileError, match="renamed"):
        statnlp.train(text, out=tmp_path / "model")
    assert (next(text), os.listdir(tmp_path)) == ("a b", [])


@pytest.mark.parametrize(
    "line",
    [
        "count in.txt --format text",
        "count in.txt --format text --out /dev/stdout",
        "classes in.txt -k 2",
        "train in.txt --out -",
        "score model in.txt --max-perplexity 1 --rejected - --out kept.txt",
        "query model",
        "ngram-count -text in.txt -write -",
    ],
)
def test_a_terminal_gets_control_characters_as_escapes(line, tmp_path):
    (text := tmp_path / "in.txt").write_text("red \x1b[31m and \x9b1m \u202e text\n", encoding="utf-8")
    statnlp.train(text, out=tmp_path / "model")
    screen, terminal = pty.openpty()
    with text.open() as stdin:
        command = [sys.executable, "-m", "statnlp", *line.split()]
        subprocess.run(command, cwd=tmp_path, stdin=stdin, stdout=terminal, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", 0) as stream:  # Linux ends it with an error.
        while piece := stream.read(4096):
            shown += piece
    assert rb"\x1b[31m" in shown
    assert not re.search("[\x1b\x9b\u202e]", shown.decode())


def test_a_repeated_option_that_names_input_is_refused(corpus, capsys):
    assert run(["count", str(corpus), "--vocab", str(corpus), "--vocab", "other.txt"]) == 2
    assert "other.txt" in capsys.readouterr().err
    assert run(["count", str(corpus), "-o", "9", "-o", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["order"] == 1
