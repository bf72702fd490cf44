"""Estimators: the ways to turn counts into probabilities."""

from statnlp.smoothing._absolute import Absolute, KneserNey
from statnlp.smoothing._base import Estimator
from statnlp.smoothing._deleted import Deleted, HeldOut
from statnlp.smoothing._good_turing import GoodTuring
from statnlp.smoothing._jelinek_mercer import JelinekMercer
from statnlp.smoothing._katz import Katz
from statnlp.smoothing._lidstone import Laplace, Lidstone
from statnlp.smoothing._modified_kneser_ney import ModifiedKneserNey
from statnlp.smoothing._reestimating import MLE
from statnlp.smoothing._stupid_backoff import StupidBackoff
from statnlp.smoothing._tuned_kneser_ney import ClassKneserNey, TunedKneserNey
from statnlp.smoothing._witten_bell import WittenBell

__all__ = [
    "MLE",
    "Absolute",
    "ClassKneserNey",
    "Deleted",
    "Estimator",
    "GoodTuring",
    "HeldOut",
    "JelinekMercer",
    "Katz",
    "KneserNey",
    "Laplace",
    "Lidstone",
    "ModifiedKneserNey",
    "StupidBackoff",
    "TunedKneserNey",
    "WittenBell",
]
