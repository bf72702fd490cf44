from dataclasses import replace

import pytest

import statnlp
from statnlp._models.base import LoadOptions
from statnlp._models.files import read_model_file
from statnlp._runtime.threads import tuned
from statnlp._runtime.workspace import Workspace
from statnlp._text.tokenizer import TokenizerOptions


@pytest.fixture
def load_text(tmp_path):
    """load_text(text) loads model.arpa, which it makes from bytes, a str or a list of lines."""

    def load(text, **options):
        text = "".join(f"{line}\n" for line in text) if isinstance(text, list) else text
        path = tmp_path / "model.arpa"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return statnlp.load(path, **options)

    return load


@pytest.fixture
def binary(tmp_path):
    """binary(model) is the bytes of its binary file, which must pass every check."""

    def save(model):
        path = tmp_path / "saved.slm"
        model.save(path)
        statnlp.load(path, verify=True)
        return path.read_bytes()

    return save


@pytest.fixture
def base(cases):
    return (cases / "base.arpa").read_text()


@pytest.fixture(params=["many blocks", "one block", "spilled"])
def blocks(request, tune, monkeypatch):
    """Runs a test with the real sizes, with tiny blocks and buckets, and as if no model fitted in memory."""

    def load_spilling(path, threads=None, encoding="utf-8", verify=True, **tokenizing):
        with tuned(task_rows=97, column_bytes=0, table_bytes=0), Workspace(threads) as workspace:
            loading = LoadOptions(
                TokenizerOptions(**tokenizing), encoding, verify=verify, workspace=workspace
            )
            model = read_model_file(path, loading)
            return statnlp.Model._of(replace(model, scorer=model.scorer.detached(workspace)))

    if request.param != "one block":
        tune(arpa_block_bytes=211, bucket_ngrams=16, anchor_ngrams=20)
    if request.param == "spilled":
        monkeypatch.setattr(statnlp, "load", load_spilling)
    return request.param
