"""Other projects' programs, unchanged, on the files that statnlp writes."""

import importlib.util
import json
import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import statnlp
from statnlp._cli.main import run
from statnlp.compat import ccnet

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
ODDITIES = [
    *"„“”«»「」《》´’，、–━►∶：—．…。？！（）；～〈〉\u2329【】％１\t\x07\x85\n\r\xa0Σİß",
    *["\r\n", " <s> ", " <unk> ", "3.14", "1,000,000", "٣٫٥", "7\n8", "Café", "e\u0301", "한국", " W1 "],
]
# Its two files are put where datatrove looks before it downloads, so that nothing is fetched.
DATATROVE = """
import json, os, shutil, sys
from huggingface_hub import cached_assets_path, hf_hub_url
from fsspec.core import strip_protocol
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.stats.perplexity_stats import CCNetPerplexityStats
from datatrove.pipeline.writers import JsonlWriter
from datatrove.utils.perplexity import MODEL_REPO

if __name__ == "__main__":
    for name in ("en.arpa.bin", "en.sp.model"):
        cached = strip_protocol(hf_hub_url(MODEL_REPO, "test/" + name)).replace("/", "_")
        copy = shutil.copy(name, cached_assets_path("datatrove", "default", "default") / cached)
        open(f"{copy}.completed", "w").close()
    stats = CCNetPerplexityStats(sys.argv[1] + "-stats", "test", "en", groups_to_compute=["summary"])
    steps = [JsonlReader("shards"), stats, JsonlWriter(sys.argv[1], compression=None)]
    LocalPipelineExecutor(steps, tasks=2, workers=2, logging_dir=sys.argv[1] + "-logs").run()
    import kenlm
    print(kenlm.Model.__module__)
"""


def need(*modules):
    for module in modules:
        if not importlib.util.find_spec(module):
            pytest.skip(f"{module} is not installed")


@pytest.fixture
def documents(sentences, tmp_path):
    """Odd documents, in a folder with en.sp.model and its KenLM file, en.arpa.bin."""
    sentencepiece = pytest.importorskip("sentencepiece")
    text = [f"{line} cafes, <unknown> (0) - 'x'... \"y\"?" for line in sentences(400)]
    with open(tmp_path / "en.sp.model", "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(text), model_writer=file, vocab_size=45, minloglevel=2
        )
    statnlp.train(text, 3, tokenizer=tmp_path / "en.sp.model", out=tmp_path / "en.arpa.bin", format="kenlm")
    generator = random.Random(0)
    return ["x" + "".join(generator.choices([*ODDITIES, "w", " ", " cafe"], k=12)) for _ in range(80)]


def test_datatrove_gives_the_same_perplexities_on_two_workers_without_kenlm(cli, documents, tmp_path):
    need("datatrove", "kenlm")
    (tmp_path / "shards").mkdir()
    for shard in range(2):
        records = [json.dumps({"id": str(at), "text": documents[at]}) for at in range(shard, 80, 2)]
        (tmp_path / f"shards/{shard}.jsonl").write_text("\n".join(records))
    (tmp_path / "pipeline.py").write_text(DATATROVE)
    cli("stand-ins", "tools")

    path = os.pathsep.join([str(tmp_path / "tools"), os.environ["PYTHONPATH"]])
    settings = os.environ | {"PYTHONPATH": path, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    module = subprocess.check_output([sys.executable, "pipeline.py", "out"], cwd=tmp_path, env=settings)
    records = [json.loads(line) for file in tmp_path.glob("out/*") for line in file.read_bytes().splitlines()]
    expected = {record["id"]: record["metadata"]["ccnet_perplexity_test_en"] for record in records}
    assert module == b"statnlp.compat.kenlm\n" and len(expected) == 80
    import kenlm
    from datatrove.utils.perplexity import KenlmModel, SentencePiece
    from sentencepiece import SentencePieceProcessor

    real = KenlmModel("test", "en")
    real._model, real._tokenizer = kenlm.Model(str(tmp_path / "en.arpa.bin")), SentencePiece("test", "en")
    real._tokenizer._model = SentencePieceProcessor(str(tmp_path / "en.sp.model"))
    assert expected == {str(at): real.get_perplexity(text) for at, text in enumerate(documents)}


@pytest.mark.parametrize(
    ("text", "normalised"),  # worked out by hand from the steps of cc_net's text_normalizer.normalize
    [
        ("In 2019, 3.14 or 1,000", "in 0000, 0.00 or 0,000"),
        ("٣٫٥ １２", "0٫0 00"),
        (" Café\u0301 “W1”—w… ", 'cafe "w0" - w...'),
        ("w\nw\r\nw\tw\x07 <s>", "wwww <s>"),
    ],
)
def test_ccnet_scores_as_ccnet_does(documents, tmp_path, text, normalised):
    from sentencepiece import SentencePieceProcessor

    pieces = SentencePieceProcessor(str(tmp_path / "en.sp.model")).encode_as_pieces(normalised)
    logprob = pytest.importorskip("kenlm").Model(str(tmp_path / "en.arpa.bin")).score(" ".join(pieces))
    (tmp_path / "in.jsonl").write_text(json.dumps({"text": text}))
    model, records, subwords, out = (
        str(tmp_path / name) for name in ("en.arpa.bin", "in.jsonl", "en.sp.model", "out.jsonl")
    )
    assert run(["score", model, records, "--tokenizer", subwords, "--ccnet", "--out", out]) == 0
    found = json.loads((tmp_path / "out.jsonl").read_text())["perplexity"]
    assert found == pytest.approx(10 ** (-logprob / (len(pieces) + 1)), rel=1e-4)


def test_ccnets_rules_reach_lists_pickles_and_workers(documents, tmp_path):
    model = ccnet.load(tmp_path / "en.arpa.bin", tmp_path / "en.sp.model")
    assert model.score("Café 12.5，\nW") == model.score("cafe 00.0,w")
    expected = [model.score(document) for document in documents]
    with ThreadPoolExecutor(2) as executor:
        assert model.score_batch(documents, executor=executor) == pytest.approx(expected)
    with pytest.warns(statnlp.StatNLPWarning, match="ccnet"):
        model.save(tmp_path / "plain.slm")
    (tmp_path / "en.arpa.bin").unlink()
    assert pickle.loads(pickle.dumps(model)).score_batch(documents) == pytest.approx(expected)
    with pytest.raises(statnlp.errors.OptionError, match="SentencePiece"):
        statnlp.train(["a"], out=tmp_path / "words.slm")
        ccnet.load(tmp_path / "words.slm")


@pytest.mark.parametrize("format, bits", [("kenlm", None), ("kenlm-trie", None), ("kenlm-trie", 12)])
def test_flashlight_decodes_from_our_files_as_from_arpa(sentences, tmp_path, format, bits):
    need("flashlight", "kenlm")
    from flashlight.lib.text import decoder, dictionary
    from flashlight.lib.text.decoder.kenlm import KenLM

    text = sentences(500, 20)
    model = statnlp.train(text, 3, out=tmp_path / "m.arpa")
    model.save(tmp_path / "m.bin", format=format, bits=bits)
    tokens = dictionary.Dictionary(["|", "-", *model.vocabulary[3:]])
    spoken = [tokens.get_index(token) for word in max(text, key=len).split() for token in (word, "-")]
    noise = np.random.default_rng(0).normal(size=(len(spoken), tokens.index_size()))
    emissions = (3 * np.eye(tokens.index_size())[spoken] + noise).astype(np.float32)

    def best(path, weight):
        options = decoder.LexiconFreeDecoderOptions(50, 30, 25, weight, 0, False, decoder.CriterionType.CTC)
        search = decoder.LexiconFreeDecoder(options, KenLM(str(path), tokens), 0, 1, [])
        found = search.decode(emissions.ctypes.data, *emissions.shape)[0]
        return found.tokens, pytest.approx(found.score, abs=0.01)

    assert best(tmp_path / "m.bin", 1) == best(tmp_path / "m.arpa", 1) != best(tmp_path / "m.arpa", 0)
