"""Fast, exact n-gram language models and EM text clustering."""

from statnlp._version import __version__
from statnlp.errors import StatNLPError, StatNLPWarning
from statnlp.lm._counting import count
from statnlp.lm._counts import Counts
from statnlp.lm._loading import load
from statnlp.lm._model import Model
from statnlp.lm._scoring import Evaluation, TokenScore
from statnlp.lm._training import train
from statnlp.text._corpus import Corpus

__all__ = [
    "Corpus",
    "Counts",
    "Evaluation",
    "Model",
    "StatNLPError",
    "StatNLPWarning",
    "TokenScore",
    "__version__",
    "count",
    "load",
    "train",
]
