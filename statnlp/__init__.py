"""Fast, exact n-gram language models and EM text clustering."""

from typing import TYPE_CHECKING, Any

from statnlp._runtime.lazy import imported as _imported
from statnlp._version import __version__
from statnlp.errors import StatNLPError, StatNLPWarning

if TYPE_CHECKING:
    from statnlp._counts import Counts, CountTable, count, count_table, word_classes
    from statnlp._edit import convert, mix, prune
    from statnlp._model import Model, load
    from statnlp._score import score_files
    from statnlp._scoring.choose import Choice
    from statnlp._scoring.evaluate import Evaluation
    from statnlp._scoring.files import ScoreSummary
    from statnlp._scoring.generate import Prediction
    from statnlp._scoring.scorer import TokenScore
    from statnlp._text.corpus import Corpus
    from statnlp._train import train
    from statnlp._training.joint import JointEstimate
    from statnlp._training.word_classes import WordClasses
    from statnlp.evaluation._compare import compare
    from statnlp.evaluation._comparison import ComparedModel, Comparison

__all__ = [
    "Choice",
    "ComparedModel",
    "Comparison",
    "Corpus",
    "CountTable",
    "Counts",
    "Evaluation",
    "JointEstimate",
    "Model",
    "Prediction",
    "ScoreSummary",
    "StatNLPError",
    "StatNLPWarning",
    "TokenScore",
    "WordClasses",
    "__version__",
    "compare",
    "convert",
    "count",
    "count_table",
    "load",
    "mix",
    "prune",
    "score_files",
    "train",
    "word_classes",
]

# Each name is imported on first use, so that a command loads only what it runs, and sets up NumPy first.
_HOMES = {
    "Choice": "_scoring.choose",
    "ComparedModel": "evaluation._comparison",
    "Comparison": "evaluation._comparison",
    "Corpus": "_text.corpus",
    "CountTable": "_counts",
    "Counts": "_counts",
    "Evaluation": "_scoring.evaluate",
    "JointEstimate": "_training.joint",
    "Model": "_model",
    "Prediction": "_scoring.generate",
    "ScoreSummary": "_scoring.files",
    "TokenScore": "_scoring.scorer",
    "WordClasses": "_training.word_classes",
    "compare": "evaluation._compare",
    "convert": "_edit",
    "count": "_counts",
    "count_table": "_counts",
    "load": "_model",
    "mix": "_edit",
    "prune": "_edit",
    "score_files": "_score",
    "train": "_train",
    "word_classes": "_counts",
}
_PACKAGES = ("classify", "cluster", "compat", "evaluation", "smoothing", "topics")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return _imported(f"statnlp.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'statnlp' has no attribute {name!r}")
    return globals().setdefault(name, getattr(_imported(f"statnlp.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
