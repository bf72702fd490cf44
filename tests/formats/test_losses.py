"""Damaged files are refused, no input is overwritten with less, and filler is never taken for an estimate."""

import errno
import json
import mmap
import os
import pickle
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import statnlp
from statnlp._cli import info as _info
from statnlp._cli.main import run
from statnlp._runtime import container as _container
from statnlp.cluster import DocumentModel
from statnlp.errors import FormatError, OptionError
from statnlp.topics import TopicMixture

HERE = Path(__file__).parent
LOADERS = {
    ".slm": statnlp.load,
    ".counts": statnlp.Counts.load,
    ".sdm": DocumentModel.load,
    ".stm": TopicMixture.load,
}
CONTAINERS = [path for path in sorted(HERE.glob("*/*")) if path.suffix in LOADERS]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model(sentences):
    return statnlp.train(sentences(100), smoothing="witten-bell")


def damage_end(path):
    content = bytearray(Path(path).read_bytes())
    content[-70] ^= 1
    Path(path).write_bytes(content)


@pytest.mark.parametrize("path", CONTAINERS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_damaged_copy_is_refused(path):
    generator, content, load = random.Random(0), path.read_bytes(), LOADERS[path.suffix]
    load(path)
    for _ in range(100):
        damaged, start = bytearray(content), generator.randrange(16, len(content))  # after the version
        old = content[start : start + generator.choice([1, 8, 512])]
        flipped = bytes([old[0] ^ 1 << generator.randrange(8)]) + old[1:]
        new = generator.choice([flipped, bytes(len(old)), generator.randbytes(len(old)), old[::-1]])
        if new != old:
            damaged[start : start + len(old)] = new
            Path("copy").write_bytes(damaged)
            with pytest.raises(FormatError, match="damaged"):
                load("copy")


@pytest.mark.parametrize("threads", [1, 3])
def test_sections_are_summed_in_pieces(threads, model, tune):
    tune(checksum_bytes=100)
    model.save("m.slm")
    assert statnlp.load("m.slm", threads=threads).score("w1") == model.score("w1")
    damage_end("m.slm")
    with pytest.raises(FormatError, match="damaged"):
        statnlp.load("m.slm", threads=threads)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_checking_maps_no_pages(tmp_path):

    with open("large", "wb") as file:
        _container.write_container(file, "zeros", {}, {"zeros": np.zeros(1 << 25, np.uint8)})
    container = _container.Container.open("large")
    after = Path("/proc/self/smaps").read_text().partition(str(tmp_path / "large"))[2]
    assert 1024 * int(after.partition("Rss:")[2].split()[0]) < container.size / 4


def test_the_check_can_be_skipped_and_pickles_do_not_repeat_it(model):
    model.save("m.slm")
    damage_end("m.slm")
    assert pickle.loads(pickle.dumps(statnlp.load("m.slm", verify=False))).order == 3
    with pytest.raises(FormatError, match="damaged"):
        statnlp.convert("m.slm")
    assert statnlp.convert("m.slm", verify=False).order == 3


@pytest.mark.parametrize("name", ["model.slm", "ngrams.counts", "kmeans.sdm", "topics.stm"])
def test_info_reads_the_rest_only_to_check_it(name):
    Path(name).write_bytes((HERE / "v1" / name).read_bytes())
    sound = CliRunner().invoke(_info.info_command, [name, "--json"]).stdout
    damage_end(name)
    assert json.loads(CliRunner().invoke(_info.info_command, [name, "--json"]).stdout) == json.loads(sound)
    assert isinstance(CliRunner().invoke(_info.info_command, [name, "--check"]).exception, FormatError)


@pytest.mark.parametrize("format", ["kenlm", "kenlm-trie"])
def test_a_kenlm_file_that_is_cut_within_its_words_is_refused(format, model):
    model.save("m.klm", format=format)
    for _ in range(40):
        os.truncate("m.klm", os.path.getsize("m.klm") - 1)
        with pytest.raises(FormatError, match="ends early"):
            statnlp.load("m.klm")


def test_a_file_that_cannot_be_mapped_again_is_no_failure(model, monkeypatch):
    mapping = mmap.mmap

    class Unmappable(mapping):
        def __new__(cls, descriptor, *arguments, **options):
            if descriptor >= 0:
                raise OSError(errno.ENODEV, "No such device")
            return mapping(descriptor, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(mmap, "mmap", Unmappable)
        returned = statnlp.convert(model, out="m.slm")
    assert returned.score("w1 w2") == statnlp.load("m.slm").score("w1 w2") == model.score("w1 w2")


def test_an_input_is_overwritten_only_with_what_was_asked_for(model):
    model.save("a.slm"), model.save("b.slm"), model.save("decoder.bin", format="kenlm")
    Path("more.klm").write_bytes(Path("decoder.bin").read_bytes() + b"a trie of the lexicon")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    for loss in (
        lambda: statnlp.prune("a.slm", size=300, history_model="b.slm", out="b.slm"),
        lambda: statnlp.mix(["a.slm", statnlp.load("b.slm")], weights=[1, 0], out="b.slm"),
        lambda: statnlp.convert("more.klm", out="more.klm"),
    ):
        with pytest.raises(OptionError, match="overwritten"):
            loss()
    assert before == {name: Path(name).read_bytes() for name in os.listdir()}
    assert statnlp.convert("a.slm", order=2, out="a.slm").order == 2
    assert sum(statnlp.prune("decoder.bin", size=300, out="decoder.bin", format="kenlm").ngram_counts) == 300


@pytest.mark.parametrize("name", ["m.slm", "m.arpa", "m.klm"])
@pytest.mark.parametrize("smoothing", ["mle", "laplace"])
def test_filler_is_never_taken_for_an_estimate(name, smoothing, sentences):
    bigrams = statnlp.train(sentences(100), 2, smoothing=smoothing, out=name)
    unigrams = statnlp.train(sentences(100), 1, smoothing=smoothing)
    for misuse in (
        lambda: statnlp.convert(name, order=1),
        lambda: statnlp.prune(name, threshold=1e-4),
        lambda: statnlp.mix([name, unigrams], weights=[0.5, 0.5], out="mixed.arpa"),
    ):
        with pytest.raises(OptionError, match="mle or laplace"):
            misuse()
    mixed = statnlp.mix([name, unigrams], weights=[0.5, 0.5])
    assert mixed.distribution("w9") == pytest.approx(
        (bigrams.distribution("w9") + unigrams.distribution()) / 2, rel=1e-5
    )


@pytest.mark.parametrize("name", ["m.arpa", "m.klm"])
def test_files_say_whether_they_hold_filler(name, sentences):
    plain = statnlp.train(["turn on lights"], 2, smoothing="witten-bell")
    plain.save("closed.arpa", write_unk="none")
    assert 10 ** statnlp.convert("closed.arpa", out=name).logprob("on") == pytest.approx(1 / 4)
    even = statnlp.train(["turn <unk> lights"], 2, smoothing="witten-bell", out=name)
    assert statnlp.load(name).logprob("turn") == pytest.approx(even.logprob("turn"))
    statnlp.train(sentences(100), 2, smoothing="laplace", out="closed.arpa", write_unk="none")
    statnlp.convert("closed.arpa", out=name)
    with pytest.raises(OptionError, match="mle or laplace"):
        statnlp.convert(name, order=1)


@pytest.mark.parametrize("name", ["m.bin", "m.model", "m.lm", "m.klm", "m.lm.bin"])
@pytest.mark.parametrize("format", ["arpa", "binary", "compact", "hashed", "kenlm", "kenlm-trie"])
def test_the_name_of_a_replaced_file_does_not_change_its_format(name, format, model):
    model.save(name, format=format)
    assert run(["convert", name, "-o", "2", "--out", f"./{name}"]) == 0
    statnlp.mix([model, statnlp.load(name)], weights=[0.5, 0.5], out=name)
    statnlp.prune(name, size=300, out=name)
    replaced = statnlp.load(name)
    assert (replaced._data.file.format, sum(replaced.ngram_counts)) == (format, 300)
    statnlp.convert(name, format="hashed", out=name)
    assert statnlp.load(name)._data.file.format == "hashed"


def test_options_apply_to_the_format_that_is_kept(model):
    model.save("a.model", format="arpa")
    statnlp.convert("a.model", write_unk="<UNK>", out="a.model")
    assert "\t<UNK>" in Path("a.model").read_text()
    with pytest.raises(OptionError, match="ARPA"):
        statnlp.mix(["a.model", model], weights=[0.5, 0.5], exact=True, out="a.model")
    for old, new in [("compact", "compact"), ("kenlm", "kenlm-trie")]:
        model.save("m.bin", format=old)
        statnlp.convert("m.bin", bits=4, out="m.bin")
        data = statnlp.load("m.bin")._data
        assert (data.file.format, data.scorer.is_quantised) == (new, True)


@pytest.mark.parametrize(("name", "format"), [("m.slm", "compact"), ("m.klm", "kenlm-trie")])
def test_a_file_keeps_its_format_in_place(name, format, model):
    model.save(name, format=format)
    before = Path(name).read_bytes()
    statnlp.convert(name, out=name)
    assert Path(name).read_bytes() == before
    statnlp.prune(name, size=300, out=name)
    assert statnlp.load(name)._data.file.format == format
    model.save(name, format=format, bits=4)
    with pytest.raises(OptionError, match="quantised"):
        statnlp.prune(name, size=300, out=name)


@pytest.mark.parametrize(
    "command", ["prune m.arpa --threshold 1e-3 --out m.arpa", "ngram -lm m.arpa -tolower -write-lm m.arpa"]
)
def test_an_arpa_file_keeps_its_comments_in_place(command, sentences):
    statnlp.train(sentences(100), lowercase=True, out="m.arpa")
    licence = "# Copyright, and a Licence\n\n# of two lines\n"
    Path("m.arpa").write_text(licence + Path("m.arpa").read_text())
    for _ in range(2):
        assert run(command.split()) == 0
        text = Path("m.arpa").read_text()
        assert text.startswith(licence + "# statnlp: ") and text.count("#") == 3
