"""`statnlp compute-best-mix`."""

import argparse
import re
import sys
from itertools import count

import numpy as np

from statnlp._core.mixing import expected_counts
from statnlp._text.files import Splitting
from statnlp.compat._srilm.inputs import ByteText, SrilmParser, amount
from statnlp.compat._stand_in import Parser, StandIn
from statnlp.errors import InputError

_DESCRIPTION = """\
Stand in for SRILM's compute-best-mix: find mixture weights by EM, from the output of ngram -debug 2 -ppl.

Example:
  statnlp compute-best-mix lambda='0.5 0.5' precision=0.001 general.ppl domain.ppl"""
# The log probability is the tenth field, or the ninth where -no-sos leaves a word without a context.
_TOKEN_LINE = re.compile(
    rb"^[ \t]*p\((?:[ \t]+\S+){7,8}[ \t]+(-?(?i:inf)|[-+\d][-+.\de]*)[ \t]+\]", re.MULTILINE
)
_LEAST_PRECISION = 1e-12  # Rounding may keep the weights moving by less for ever.


def _parser() -> SrilmParser:
    parser = SrilmParser("compute-best-mix", "[lambda='W W...'] [precision=P] FILE...", _DESCRIPTION)
    parser.takes_operands = True
    parser.add_argument("arguments", nargs="+", metavar="FILE", help="One for each model, on the same text.")
    return parser


def _run(parser: Parser, flags: argparse.Namespace) -> None:
    paths, settings = [], {}
    for argument in flags.arguments:
        if not (setting := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", argument, re.DOTALL)):
            paths.append(argument)
        elif setting[1] in ("lambda", "precision"):
            settings[setting[1]] = setting[2]
        else:
            parser.error(f"the setting {setting[1]}= is not supported")
    if not paths:
        parser.error("give a file for each model")
    try:
        precision = max(amount(settings.get("precision", "0.001")), _LEAST_PRECISION)
        given = [amount(weight) for weight in settings.get("lambda", "").split()]
    except argparse.ArgumentTypeError as error:
        parser.error(str(error))
    weights = np.array(given or [0.5, *[0.5 / max(1, len(paths) - 1)] * (len(paths) - 1)])
    if len(weights) != len(paths) or not weights.any():
        parser.error(f"lambda= needs {len(paths)} weights, one for each file, and one above 0")
    probabilities = _probabilities(paths, weights > 0)
    weights = _maximise(probabilities, weights / weights.sum(), precision)
    print(f"{len(probabilities)} non-oov words, best lambda {_shown(weights)}")
    sums = weights.cumsum()
    pairwise = np.divide(weights, sums, out=np.ones(len(sums)), where=sums > 0)
    print(f"pairwise cumulative lambda {_shown(pairwise)}")


def _maximise(probabilities: np.ndarray, weights: np.ndarray, precision: float) -> np.ndarray:
    for iteration in count(1):
        perplexity = 10 ** -np.log10((probabilities * weights).sum(axis=1)).mean()
        print(f"iteration {iteration}, lambda = {_shown(weights)}, ppl = {perplexity:g}", file=sys.stderr)
        former, weights = weights, expected_counts(probabilities, weights) / len(probabilities)
        if abs(weights - former).max() < precision:
            break
    return weights


def _probabilities(paths: list[str], is_used: np.ndarray) -> np.ndarray:
    """A row for each token that some model in use can predict, and a column for each model."""
    columns = [_logprobs(path) for path in paths]
    for path, column in zip(paths, columns, strict=True):
        if not len(column):
            raise InputError(f"{path} has no line for a word; make it with ngram -debug 2 -ppl")
        if len(column) != len(columns[0]):
            raise InputError(
                f"{paths[0]} has {len(columns[0]):,} tokens and {path} has {len(column):,}; "
                "score the same text with every model"
            )
    table = 10 ** np.stack(columns, axis=1)
    if not len(table := table[table[:, is_used].any(axis=1)]):
        raise InputError("every token has probability zero; score a text that the models have words of")
    return table


def _logprobs(path: str) -> np.ndarray:
    text, parts = ByteText([path]), [np.empty(0)]
    for block in text.blocks(Splitting()):
        try:
            parts.append(np.array(_TOKEN_LINE.findall(block.checked().replace(b"\r", b"\n")), float))
        except ValueError as error:
            raise InputError(f"{text.name} is damaged ({error}); make it again") from None
    return np.concatenate(parts)


def _shown(weights: np.ndarray) -> str:
    return f"({' '.join(f'{weight:g}' for weight in weights)})"


command = StandIn("compute-best-mix", _parser, _run)
