"""`mix`, `prune` and `convert` give the same bytes however the work is cut and wherever its columns lie."""

import gzip

import numpy as np
import pytest

import statnlp
from statnlp._runtime.container import Container
from statnlp.errors import FormatError, MemoryLimitError

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")

MODELS = {
    "general": (0, {"order": 4}),
    "domain": (1, {"order": 3}),
    "closed": (2, {"order": 4, "vocab_size": 25}),  # It has <unk> in its longer n-grams.
    "katz": (3, {"order": 5, "smoothing": "katz", "prune": (0, 0, 1)}),
    "tied": (4, {"order": 3, "smoothing": "witten-bell"}),
    "unigrams": (5, {"order": 1}),
}
JOBS = {
    "mix two": lambda m, **how: statnlp.mix([m["general"], m["domain"]], weights=(0.7, 0.3), **how),
    "mix all": lambda m, **how: statnlp.mix([m[name] for name in MODELS], weights=[1 / 6] * 6, **how),
    "mix ARPA": lambda m, **how: statnlp.mix([m["arpa"], m["closed"]], weights=(0.5, 0.5), **how),
    "mix gzip": lambda m, **how: statnlp.mix([m["gzip"], m["katz"]], weights=(0.5, 0.5), **how),
    "held out": lambda m, **how: statnlp.mix([m[name] for name in MODELS], heldout=m["text"], **how),
    "exact": lambda m, **how: statnlp.mix([m["arpa"], m["closed"]], heldout=m["text"], exact=True, **how),
    "threshold": lambda m, **how: statnlp.prune(m["general"], threshold=1e-4, **how),
    "size": lambda m, **how: statnlp.prune(m["katz"], size=900, **how),
    "tied size": lambda m, **how: statnlp.prune(m["tied"], size=1500, **how),
    "only words": lambda m, **how: statnlp.prune(m["general"], threshold=0.9, **how),
    "stolcke": lambda m, **how: statnlp.prune(m["tied"], size=1500, method="stolcke", **how),
    "histories": lambda m, **how: statnlp.prune(m["general"], size=3000, history_model=m["closed"], **how),
    "copy": lambda m, **how: statnlp.convert(m["general"], **how),
    "fewer words": lambda m, **how: statnlp.convert(m["katz"], order=4, vocab_size=30, **how),
    "normalise": lambda m, **how: statnlp.convert(
        statnlp.train(m["text"], 3, smoothing="mle"), normalise=True, **how
    ),
}


@pytest.fixture
def models(tmp_path, sentences):
    paths = {name: tmp_path / f"{name}.slm" for name in MODELS}
    for name, (seed, options) in MODELS.items():
        statnlp.train(sentences(300, 60 + 40 * seed, seed=seed), out=paths[name], **options)
    paths |= {"arpa": tmp_path / "general.arpa", "gzip": tmp_path / "general.slm.gz"}
    statnlp.convert(paths["general"], out=paths["arpa"])
    paths["gzip"].write_bytes(gzip.compress(paths["general"].read_bytes()))
    return paths | {"text": sentences(80, 400, seed=9)}


@pytest.mark.parametrize("job", JOBS)
def test_same_bytes_when_spilled_and_routed(job, models, shrink, temp, tmp_path):
    out = tmp_path / "out.slm"
    scores = JOBS[job](models, out=out).score_batch(models["text"])
    expected = out.read_bytes()
    shrink(401, spill=True)
    JOBS[job](models, out=out, temp_dir=temp)
    assert out.read_bytes() == expected
    shrink(401, route=True)
    unsaved = JOBS[job](models, temp_dir=temp)  # It must outlive the temporary folder.
    assert np.array_equal(unsaved.score_batch(models["text"]), scores)
    unsaved.save(out)
    assert out.read_bytes() == expected


@pytest.mark.parametrize("job", ["mix all", "histories", "size"])
def test_64_bit_nodes_give_the_same_model(job, models, shrink, tune, tmp_path):
    out = tmp_path / "out.arpa"
    JOBS[job](models, out=out)
    expected = out.read_bytes()
    tune(narrow_limit=0)
    shrink(401, spill=True, route=True)
    JOBS[job](models, out=out)
    assert out.read_bytes() == expected


@pytest.mark.parametrize(
    "saving", [{"format": "arpa", "write_unk": "none"}, {"format": "compact", "bits": 8}], ids=str
)
def test_other_formats_from_a_file_that_is_not_mapped(saving, models, shrink, tmp_path):
    out = tmp_path / "out"
    statnlp.convert(models["closed"], out=out, **saving)
    expected = out.read_bytes()
    shrink(401, spill=True, route=True)
    statnlp.convert(statnlp.load(models["closed"]), out=out, **saving)
    assert out.read_bytes() == expected


def test_a_damaged_file_is_refused_though_it_is_not_mapped(models, shrink):
    data = bytearray(models["general"].read_bytes())
    data[Container.open(models["general"]).sections["3.logprob"].position] ^= 1
    models["general"].write_bytes(data)
    shrink(401, spill=True)
    with pytest.raises(FormatError, match=r"general\.slm is damaged"):
        JOBS["threshold"](models)


def test_a_budget_refuses_a_binary_model_that_cannot_be_mapped(models):
    with pytest.raises(MemoryLimitError, match=r"general\.slm\.gz.*compressed"):
        statnlp.convert(models["gzip"], memory="90%")
