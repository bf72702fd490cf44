"""pyctcdecode, unchanged, through statnlp and through KenLM. Each decodes in a process of its own."""

import importlib.util
import json
import subprocess
import sys

import pytest

import statnlp

DECODE = """
import json, multiprocessing, os, sys, tempfile
import numpy as np

module, path, unigrams, *sentences = sys.argv[1:]
if module != "kenlm":
    from statnlp.compat import kenlm
    kenlm.install()
import pyctcdecode
assert pyctcdecode.decoder.kenlm.__name__ == module

labels = ["", " ", *"w0123456789"]
decoder = pyctcdecode.build_ctcdecoder(labels, path, unigrams.split() or None)
random, batch = np.random.default_rng(0), []
for sentence in sentences:
    spoken = [index for letter in sentence for index in (labels.index(letter), 0)]
    batch.append(4 * np.eye(len(labels))[spoken] + random.normal(size=(len(spoken), len(labels))))
beams = [
    [(text, *frames_and_scores) for text, _state, *frames_and_scores in decoder.decode_beams(logits, 20)]
    for logits in batch
]
with tempfile.TemporaryDirectory() as folder:
    decoder.save_to_dir(folder)
    reloaded = pyctcdecode.BeamSearchDecoderCTC.load_from_dir(folder)
with multiprocessing.get_context("fork").Pool(2) as pool:
    texts = reloaded.decode_batch(pool, batch, 20)
alone = [pyctcdecode.build_ctcdecoder(labels).decode(logits, 20) for logits in batch]
print(json.dumps({"beams": beams, "texts": texts, "without a model": alone}))
"""


def decode(*arguments):
    return json.loads(subprocess.check_output([sys.executable, "-c", DECODE, *map(str, arguments)]))


@pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
def test_same_beams_and_scores(sentences, tmp_path):
    for module in ("kenlm", "pyctcdecode"):
        if not importlib.util.find_spec(module):
            pytest.skip(f"{module} is not installed")
    text = sentences(2000)
    model = statnlp.train(text[4:], 4, prune=(0, 0, 1), out=tmp_path / "m.arpa")
    model.save(tmp_path / "m.bin")
    expected = decode("kenlm", tmp_path / "m.arpa", "", *text[:4])
    assert all(len(beams) > 1 for beams in expected["beams"])
    assert expected["texts"] != expected["without a model"]
    assert decode("statnlp.compat.kenlm", tmp_path / "m.arpa", "", *text[:4]) == expected
    assert (
        decode("statnlp.compat.kenlm", tmp_path / "m.bin", " ".join(model.vocabulary), *text[:4]) == expected
    )
