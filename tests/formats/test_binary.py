"""The binary format: round trips, old files, and damage."""

import gzip
import json
import math
import random
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from reference.modified_kneser_ney import estimate, largest_difference

import statnlp
from statnlp.errors import FormatError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

V1 = Path(__file__).parent / "v1"
# What v1/model.slm and v1/ngrams.counts were made from. It has short and hashed words, and a search tier.
V1_TEXT = ["the cat sat", "the café is extraordinarily_long", " ".join(f"the w{n}" for n in range(20))]


def parse(content):
    """The header, and each section's position, by the layout in docs/file-layouts.md."""
    magic, version, size, checksum = struct.unpack_from("<12sIII", content)
    text, position, positions = content[24 : 24 + size], 24 + size, {}
    assert (magic, version, checksum) == (b"\x89statnlp\r\n\x1a\n", 3, zlib.crc32(text))
    header = json.loads(text)
    for section in header["sections"]:
        assert position % 64 == 0
        positions[section["name"]] = slice(position, position + section["size"])
        position += 64 * math.ceil(section["size"] / 64)
    assert position == len(content)
    return header, positions


def use(model, probes):
    model.score_batch(probes)
    for probe in probes[:5]:
        model.score(probe), model.score_tokens(probe), model.logprob("w1", probe)
    return list(model.vocabulary), model.vocabulary[-1]


@pytest.fixture(scope="module")
def content(sentences, tmp_path_factory):
    path = tmp_path_factory.mktemp("binary") / "model"
    statnlp.train([*sentences(200, 600), "a_word_of_many_bytes"], out=path)
    return path.read_bytes()


def test_the_layout_is_as_documented(content):
    header, positions = parse(content)
    assert header["kind"] == "n-gram model"
    for section in header["sections"]:
        assert int(section["crc32"], 16) == zlib.crc32(content[positions[section["name"]]])
    assert content[positions["vocabulary.text"]].startswith(b"<unk>\n<s>\n</s>\na_word_of_many_bytes\n")
    offsets = np.frombuffer(content[positions["3.offsets"]], "<u4")
    assert [len(offsets) - 1, offsets[-1]] == header["settings"]["ngram_counts"][1:]


@pytest.mark.parametrize("order", [1, 2, 5, 32])
@pytest.mark.parametrize("name", ["model.slm", "model.bin.gz", "model.zst", "no suffix é"])
def test_a_round_trip_changes_nothing(order, name, sentences, tmp_path):
    model, probes = statnlp.train(sentences(100), order), sentences(50, 300, 1)
    model.save(tmp_path / name)
    loaded = statnlp.load(tmp_path / name, verify=True)
    assert (loaded.ngram_counts, loaded.settings) == (model.ngram_counts, model.settings)
    assert loaded.score_batch(probes).tolist() == model.score_batch(probes).tolist()
    loaded.save(tmp_path / "again")
    statnlp.train(sentences(100), order, out=tmp_path / "direct")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "direct").read_bytes()


def test_format_goes_by_content_not_by_name(content, tmp_path):
    (tmp_path / "model.arpa").write_bytes(gzip.compress(content))
    assert statnlp.load(tmp_path / "model.arpa").settings["smoothing"] == "modified-kneser-ney"


def test_a_version_1_model_still_opens(entries):
    model = statnlp.load(V1 / "model.slm", verify=True)
    assert largest_difference(entries(model), estimate(V1_TEXT, 3)) < 1e-5
    assert [token.order for token in model.score_tokens("The CAFÉ is extraordinarily_long")] == [
        2,
        3,
        3,
        3,
        3,
    ]


def test_version_1_counts_still_open(entries):
    counts = statnlp.Counts.load(V1 / "ngrams.counts")
    assert (counts.sentences, counts.tokens) == (3, 50)
    assert largest_difference(entries(statnlp.train(counts)), estimate(V1_TEXT, 3)) < 1e-5


def test_a_cut_or_lengthened_file_is_refused(content, tmp_path):
    for size in [*range(1, 30), *range(30, len(content), 997), len(content) - 1, len(content) + 1]:
        (tmp_path / "cut").write_bytes((content + b"\0")[:size])
        with pytest.raises(FormatError, match=r"cut.*(ends early|too long)"):
            statnlp.load(tmp_path / "cut")


def test_a_newer_version_is_refused_with_the_remedy(content, tmp_path):
    (tmp_path / "new").write_bytes(content[:12] + b"\x63" + content[13:])
    with pytest.raises(FormatError, match=r"version 99.*upgrade"):
        statnlp.load(tmp_path / "new")


def test_files_of_the_wrong_kind_are_named():
    with pytest.raises(FormatError, match="n-gram counts"):
        statnlp.load(V1 / "ngrams.counts")
    with pytest.raises(FormatError, match="n-gram model"):
        statnlp.train(V1 / "model.slm")
    with pytest.raises(statnlp.StatNLPError, match="text"):
        statnlp.load(V1 / "model.slm").evaluate(V1 / "model.slm")


def test_damage_anywhere_never_crashes_and_is_caught_by_verifying(content, sentences, tmp_path):
    generator, probes = random.Random(0), [*sentences(100, 600), "a_word_of_many_bytes absent"]
    parts = [slice(0, 24), slice(24, 1000), *parse(content)[1].values()]
    for trial in range(20 * len(parts)):
        part, damaged = parts[trial % len(parts)], bytearray(content)
        start = generator.randrange(part.start, part.stop)
        size = min(generator.choice([1, 4, 64, 10**6]), part.stop - start)
        damaged[start : start + size] = generator.choice(
            [bytes(size), b"\xff" * size, generator.randbytes(size)]
        )
        if damaged == content:
            continue
        path = tmp_path / str(trial)
        path.write_bytes(damaged)
        with pytest.raises(statnlp.StatNLPError):
            statnlp.load(path)
        try:
            model = statnlp.load(path, verify=False)
        except statnlp.StatNLPError:
            continue
        use(model, probes)
        with suppress(FormatError):  # It is refused if its structure is unsound.
            model.save(tmp_path / "copy.arpa")


@pytest.mark.parametrize(
    "name", ["vocabulary.offsets", "vocabulary.slots", "2.offsets", "3.words", "2.tier1"]
)
def test_walking_a_model_checks_its_structure_as_well_as_the_checksums(name, content, tmp_path):
    header, positions = parse(content)
    (section,) = (section for section in header["sections"] if section["name"] == name)
    damaged = bytearray(content)
    damaged[positions[name]] = content[positions[name]][::-1]
    end = positions[header["sections"][0]["name"]].start
    text = content[24:end].replace(section["crc32"].encode(), b"%08x" % zlib.crc32(damaged[positions[name]]))
    damaged[20:end] = struct.pack("<I", zlib.crc32(text)) + text
    (tmp_path / "model").write_bytes(damaged)
    with pytest.raises(FormatError, match="malformed"):
        statnlp.convert(tmp_path / "model")
