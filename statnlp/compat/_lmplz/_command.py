"""`statnlp lmplz`."""

import argparse
import os
import re
import sys
from contextlib import suppress
from typing import Any

from statnlp.compat._kenlm_tool import BoostParser, KenlmTool, is_arpa_file, size, unsigned
from statnlp.compat._lmplz._estimator import LmplzKneserNey
from statnlp.compat._lmplz._raw_lines import RawLines
from statnlp.compat._lmplz._training import write_lmplz_model
from statnlp.compat._stand_in import Parser
from statnlp.counts._sources import check_order
from statnlp.errors import _warn
from statnlp.smoothing._pruning import Pruning
from statnlp.storage._memory import MIB, format_size, parse_budget, resident_bytes
from statnlp.storage._output import Output, refuse_overwriting
from statnlp.storage._workspace import Workspace

_DESCRIPTION = """\
Stand in for KenLM's lmplz: text on standard input, ARPA on standard output.

Example:
  statnlp lmplz -o 5 --prune 0 0 1 -S 4G < corpus.txt > model.arpa"""
_LEAST_ROOM = 96 * MIB  # lmplz's -S is for sorting alone, so scripts may give less than a process needs.
_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_TUNING = {
    "--minimum_block": size,
    "--sort_block": size,
    "--block_count": unsigned,
    "--vocab_estimate": unsigned,
}


def _switch(text: str) -> bool:
    if text.lower() not in _ON + _OFF:
        raise ValueError(f"{text!r} is neither 0 nor 1")
    return text.lower() in _ON


def _discount(text: str) -> float:
    if re.search(r"[\s_]", text):  # Python's float would take these.
        raise ValueError(f"{text!r} is not a number")
    return float(text)


class _Discounts(argparse.Action):
    """Values add to the earlier ones, and the bare flag stands for the default three."""

    def __call__(
        self, parser: object, flags: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        flags.discount_fallback = [*flags.discount_fallback, *values] if values else LmplzKneserNey.fallback


def _parser() -> Parser:
    parser = BoostParser("lmplz", "-o N [OPTIONS] < TEXT > ARPA", _DESCRIPTION)
    add = parser.add_argument
    add("-o", "--order", type=unsigned, required=True, metavar="N", help="The longest n-grams, 1 to 32.")
    add("-S", "--memory", type=size, metavar="SIZE", help="The most memory to use, such as 4G or 50%%.")
    add("-T", "--temp_prefix", metavar="PREFIX", help="The temporary folder, or a name within it.")
    add("--text", action="append", metavar="FILE", help="Read this file in place of standard input.")
    add("--arpa", default="-", metavar="FILE", help="Write this file in place of standard output.")
    add(
        "--prune",
        type=unsigned,
        nargs="+",
        action="extend",
        metavar="COUNT",
        help="For each order, drop n-grams seen at most this often. The last value repeats.",
    )
    add("--limit_vocab_file", action="append", metavar="FILE", help="Drop n-grams with a word not in it.")
    add(
        "--discount_fallback",
        type=_discount,
        nargs="*",
        action=_Discounts,
        default=(),
        metavar="D",
        help="Discounts for counts of 1, 2 and more, where they cannot be estimated. Default: 0.5 1 1.5.",
    )
    add("--skip_symbols", action="store_true", help="Drop <s>, </s> and <unk> from the text.")
    add(
        "--interpolate_unigrams",
        type=_switch,
        nargs="?",
        const=True,
        default=True,
        metavar="0|1",
        help="With 0, <unk> gets all that the unigrams' discounts free. Default: 1.",
    )
    add("--vocab_pad", type=unsigned, default=0, metavar="N", help="Smooth as for N words or more.")
    add("--verbose_header", action="store_true", help="Start the file with comments on the input.")
    ignored = parser.add_argument_group("accepted and ignored")
    for flag, kind in _TUNING.items():
        ignored.add_argument(flag, type=kind, metavar="N")
    ignored.add_argument("--renumber", action="store_true")
    add("--intermediate", help=argparse.SUPPRESS)
    add("--collapse_values", action="store_true", help=argparse.SUPPRESS)
    return parser


def _run(parser: Parser, flags: argparse.Namespace) -> None:
    if flags.intermediate is not None:
        parser.error(
            "--intermediate writes KenLM's own format; write ARPA, and interpolate with 'statnlp mix'"
        )
    if flags.collapse_values:
        parser.error("--collapse_values is not supported; leave it out, and whole sentences score the same")
    if flags.vocab_pad and not flags.interpolate_unigrams:
        parser.error("--vocab_pad needs --interpolate_unigrams to be on")
    thresholds = Pruning.from_option(flags.prune, check_order(flags.order)).thresholds
    estimator = LmplzKneserNey(
        _fallback(parser, flags.discount_fallback), flags.interpolate_unigrams, flags.vocab_pad
    )
    texts = list(dict.fromkeys(flags.text or "-"))
    lists = list(filter(None, flags.limit_vocab_file or ()))
    _check_strays(parser, flags.words, [*texts, *lists, flags.arpa])
    refuse_overwriting(flags.arpa, [*texts, *lists], "--arpa")
    if os.path.isfile(flags.arpa) and any(map(is_arpa_file, texts)) and not is_arpa_file(flags.arpa):
        parser.error(f"the text is a model and {flags.arpa} is not; --text and --arpa seem to be swapped")
    text, vocabulary = RawLines(texts, flags.skip_symbols), RawLines(lists) if lists else None
    with (
        Output(flags.arpa) as output,
        Workspace(None, sys.stderr.isatty(), _budget(flags.memory), _folder(flags.temp_prefix)) as workspace,
    ):
        write_lmplz_model(output, workspace, text, estimator, thresholds, vocabulary, flags.verbose_header)


def _check_strays(parser: Parser, words: list[str], named: list[str]) -> None:
    """lmplz passes over the words that belong to no flag. That is harmless unless one names more text."""
    for word in words:
        if word in ("", "-"):
            continue
        if not os.path.isfile(word):
            _warn(f"{word!r} belongs to no flag, so it is ignored, as lmplz does")
        elif not any(_is_file_of(word, path) for path in named):
            parser.error(f"{word} would not be read; give the text with --text, or on standard input")


def _is_file_of(word: str, path: str) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(word), os.stat(sys.stdin.fileno() if path == "-" else path))
    return False


def _fallback(parser: Parser, given: list[float]) -> tuple[float, ...]:
    if not given:
        return LmplzKneserNey.fallback
    discounts = (*given, *given[-1:] * (3 - len(given)))
    if len(given) > 3 or not all(0 <= discount <= count for count, discount in enumerate(discounts, 1)):
        parser.error("--discount_fallback takes up to three discounts: from 0 to 1, to 2 and to 3")
    return discounts


def _budget(memory: int | None) -> int:
    least = resident_bytes() + _LEAST_ROOM
    if memory is not None and memory < least:
        _warn(f"-S counts the whole process, which needs {format_size(least)}; using that")
        return least
    return parse_budget(memory)


def _folder(prefix: str | None) -> str | None:
    if prefix is None or os.path.isdir(prefix):
        return prefix
    return os.path.dirname(prefix) or os.curdir


command = KenlmTool("lmplz", _parser, _run)
