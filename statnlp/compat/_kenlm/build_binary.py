"""`statnlp build_binary`."""

import argparse
import re
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import click
import numpy as np

from statnlp._models.base import ArpaDialect, BackoffScorer, LoadOptions, ModelData
from statnlp._models.files import read_model_file
from statnlp._models.kenlm.format import ProbingWriter, TrieWriter, check_order
from statnlp._models.kenlm.layout import MOST_BITS, Plan, Variant
from statnlp._models.metadata import Metadata, OutputWithSideFile
from statnlp._runtime.container import is_container
from statnlp._runtime.input import open_input
from statnlp._runtime.output import refuse_overwriting
from statnlp._runtime.workspace import Workspace
from statnlp._text.vocabulary import NO_WORD, UNK
from statnlp._trie.trie import ModelLevel, Trie
from statnlp.compat._kenlm import KENLM_DIALECT
from statnlp.compat._kenlm.arguments import GetoptParser, is_arpa_file, size
from statnlp.compat._stand_in import Parser, StandIn
from statnlp.errors import FormatError, OptionError, StatNLPError

_DESCRIPTION = """\
Stand in for KenLM's build_binary. Without OUT, print the size of each type of file.

Example:
  statnlp build_binary -a 22 -q 8 trie model.arpa model.klm"""
_MOST_MULTIPLIER = 1000


class _BuildBinary(StandIn):
    """Scripts look for the last line of standard error, and for the status 1."""

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except (StatNLPError, click.UsageError) as error:
            click.echo(f"statnlp: error: {self.with_flags(str(error))}\nERROR", err=True)
            ctx.exit(1)


def _strtoul(text: str) -> int:
    if not re.fullmatch(r"(\s*[+-]?[0-9]+)?", text):
        raise ValueError(f"{text!r} is not a whole number")
    number = int(text or 0)
    return (-1 if abs(number) >> 64 else number) % 2**64


def _bits(text: str) -> int:
    return _strtoul(text) % 256  # KenLM keeps one byte.


def _strtod(text: str) -> float:
    if "_" in text or text != text.rstrip():  # Python's float would take these.
        raise ValueError(f"{text!r} is not a number")
    with np.errstate(over="ignore"):
        return float(np.float32(float.fromhex(text) if "x" in text.lower() else float(text or 0)))


def _parser() -> Parser:
    parser = GetoptParser("build_binary", "[OPTIONS] [probing|trie] IN [OUT]", _DESCRIPTION)
    add = parser.add_argument
    add("-p", type=_strtod, default=1.5, metavar="X", help="Probing slots for each n-gram. Default: 1.5.")
    add("-r", action="append", metavar="MODELS", help="Add rest costs from a model of each lower order.")
    add("-q", type=_bits, metavar="BITS", help="Quantise a trie's probabilities.")
    add("-b", type=_bits, metavar="BITS", help="Quantise its back-offs to other than -q's bits.")
    add(
        "-a", type=_bits, metavar="BITS", help="Move up to this many bits of a trie's pointers into an array."
    )
    add("-u", type=_strtod, metavar="LOG", help="The log probability of a missing <unk>.")
    add("-i", action="store_true", help="Read log probabilities above 0 as 0.")
    add("-v", action="store_true", help="Leave the words out.")
    ignored = parser.add_argument_group("accepted and ignored")
    ignored.add_argument("-s", action="store_true")
    ignored.add_argument("-S", type=size, metavar="SIZE")
    ignored.add_argument("-m", type=_strtoul, metavar="MEGABYTES")
    ignored.add_argument("-T", "-t", metavar="PREFIX")
    ignored.add_argument("-w", choices=("mmap", "after"))
    return parser


def _run(parser: Parser, flags: argparse.Namespace) -> None:
    words = flags.words
    if not 1 <= len(words) <= 3 or (len(words) == 3 and words[0] not in ("probing", "trie")):
        parser.error("give [probing|trie] IN OUT, or IN alone for the sizes")
    if flags.b is not None and flags.q is None:
        parser.error("-b needs -q")
    bits = None if flags.q is None else (flags.q, flags.q if flags.b is None else flags.b)
    variant = Variant(
        is_trie=len(words) == 3 and words[0] == "trie",
        has_words=not flags.v,
        multiplier=flags.p,
        has_rest=bool(flags.r),
        bits=bits,
        array_bits=flags.a,
    )
    if len(words) == 1:
        _print_sizes(_counts(words[0]), variant)
        return
    _check_variant(parser, variant)
    if len(set(filter(None, flags.r or ()))) > 1:
        parser.error("-r is given more than once; name all the models in one, between quotes")
    source, target = words[-2:]
    lower = flags.r[-1].split() if flags.r else []
    refuse_overwriting(target, [source, *lower], "OUT")
    if is_arpa_file(target) or _is_statnlp_file(target):
        parser.error(f"{target} holds a model of another format; the output comes last, so swap or remove it")
    # Of two entries for </s>, KenLM's probing files use the first. Its tries use either, by chance.
    dialect = KENLM_DIALECT._replace(
        clips_logprobs=flags.i, missing_unk=flags.u, takes_copied_eos=not variant.is_trie
    )
    output = OutputWithSideFile(target, compress=False)
    with output, Workspace(None, sys.stderr.isatty()) as workspace:
        model, scorer = _read(source, dialect)
        trie = scorer.to_trie(workspace)
        if scorer.lacks_unk and not (flags.u or 0) <= 0:
            parser.error("-u takes a log probability, which is at most 0")
        output.metadata = Metadata.of(model)
        if variant.is_trie:
            TrieWriter(trie, variant, workspace).write(output)
        else:
            rest_costs = _rest_costs(lower, trie, dialect) if flags.r else []
            ProbingWriter(trie, variant, workspace, rest_costs).write(output)
    click.echo("SUCCESS", err=True)


def _check_variant(parser: Parser, variant: Variant) -> None:
    if variant.bits and not variant.is_trie:
        parser.error("only a trie can be quantised; put trie before the files")
    if variant.has_rest and variant.is_trie:
        parser.error("only a probing file can hold rest costs; leave out -r")
    if not all(1 <= bits <= MOST_BITS for bits in variant.bits or ()):
        parser.error(f"-q and -b take 1 to {MOST_BITS} bits")
    if not 1 < variant.multiplier <= _MOST_MULTIPLIER:
        parser.error(f"-p must be above 1, and at most {_MOST_MULTIPLIER}")


def _is_statnlp_file(path: str) -> bool:
    with suppress(StatNLPError):
        return is_container(path)
    return False


def _read(path: str, dialect: ArpaDialect) -> tuple[ModelData, BackoffScorer]:
    loading = LoadOptions(progress=sys.stderr.isatty(), dialect=dialect)
    model = read_model_file(path, loading)
    return model, model.scorer.as_backoff("saved as a KenLM file")


def _rest_costs(paths: list[str], trie: Trie[ModelLevel], dialect: ArpaDialect) -> list[Any]:
    if len(paths) != trie.order - 1:
        raise OptionError(f"-r needs a model for each order below {trie.order}, and was given {len(paths)}")

    def costs(scorer: BackoffScorer, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        # A model of the rows' order looks no further back than the start of a row.
        return scorer.score(ids[rows].ravel())[0].reshape(rows.shape)[:, -1].astype(np.float32)

    functions = []
    for order, path in enumerate(paths, 1):
        scorer = _read(path, dialect)[1]
        if scorer.order != order:
            raise OptionError(f"-r needs a model of order {order} where {path} has order {scorer.order}")
        ids = scorer.index.find_all(trie.vocabulary.words)
        ids[ids == NO_WORD] = UNK
        functions.append(partial(costs, scorer, ids))
    return functions


def _counts(path: str) -> tuple[int, ...]:
    with open_input(path) as stream:
        header = stream.read(1 << 20).partition(b"\\data\\")[2].partition(b"\\")[0]
    counts = tuple(map(int, re.findall(rb"ngram\s*\d+\s*=\s*(\d{1,18})", header)))
    if not counts:
        raise FormatError(f"{path} has no ARPA header, which the sizes are worked out from")
    check_order(len(counts))
    return counts


def _print_sizes(counts: tuple[int, ...], given: Variant) -> None:
    if not 0 <= given.multiplier < np.inf:
        raise OptionError("-p must be a finite number above 0")
    bits, array_bits = given.bits or (8, 8), 22 if given.array_bits is None else given.array_bits
    probing, trie = Variant(multiplier=given.multiplier), Variant(is_trie=True)
    p, q, a = f"-p {given.multiplier:g}", "-q {} -b {}".format(*bits), f"-a {array_bits}"
    variants = {
        f"assuming {p}": probing,
        f"assuming -r models {p}": replace(probing, has_rest=True),
        "without quantization": trie,
        f"assuming {q} quantization ": replace(trie, bits=bits),
        f"assuming {a} array pointer compression": replace(trie, array_bits=array_bits),
        f"assuming {a} {q} array pointer compression and quantization": replace(
            trie, bits=bits, array_bits=array_bits
        ),
    }
    sizes = [Plan(variant, counts).end - len(Plan(variant, counts).header) for variant in variants.values()]
    power = sum(min(sizes) >= 10 * 1024**each for each in (1, 2, 3))
    sizes = [each >> 10 * power for each in sizes]
    width = max(2, len(str(max(sizes))))
    lines = ["Memory estimate for binary LM:", f"type    {('B', 'kB', 'MB', 'GB')[power]:>{width}}"]
    for (note, variant), each in zip(variants.items(), sizes, strict=True):
        lines.append(f"{'trie' if variant.is_trie else 'probing':8}{each:{width}} {note}")
    click.echo("\n".join(lines), err=True)


command = _BuildBinary("build_binary", _parser, _run)
