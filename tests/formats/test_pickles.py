"""A pickle passes a model between processes of one release."""

import pickle
from pathlib import Path

import statnlp

KEPT = Path(__file__).parent / "v1"


def test_a_mapped_model_is_pickled_as_its_path():
    model = statnlp.load(KEPT / "model.slm")
    assert b"model.slm" in pickle.dumps(model)
    assert pickle.loads(pickle.dumps(model)).score("The cat sat") == model.score("The cat sat")
