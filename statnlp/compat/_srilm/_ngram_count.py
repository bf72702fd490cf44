"""`statnlp ngram-count`."""

import argparse
import math
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from statnlp.compat._srilm._constants import constants_text, with_constants
from statnlp.compat._srilm._counting import Counting
from statnlp.compat._srilm._flags import (
    DEFAULT_ORDER,
    DIGITS,
    SrilmParser,
    amount,
    is_input,
    refuse_dropping_orders,
    refuse_sharing,
    report_memory,
    resources,
    stand_in,
)
from statnlp.compat._srilm._loading import write_binary
from statnlp.compat._srilm._text import ByteText, Spelling, read_vocabulary, vocabulary_text
from statnlp.compat._stand_in import Parser, whole_number
from statnlp.counts._sources import check_order
from statnlp.counts._text_writer import write_text_counts
from statnlp.errors import _warn
from statnlp.formats._metadata import Metadata, OutputWithSideFile, metadata_beside
from statnlp.formats.arpa._listed_writer import write_listed_arpa
from statnlp.ngram._listing import with_only
from statnlp.ngram._statistics import Statistics
from statnlp.ngram._trie import CountLevel, Trie
from statnlp.smoothing._per_order import Kind, Method, estimated_constants, smooth_per_order, smoothed_counts
from statnlp.storage._output import Output, refuse_overwriting
from statnlp.text._vocabulary import BOS
from statnlp.transforms._listed import Editor

_DESCRIPTION = """\
Stand in for SRILM's ngram-count: count n-grams, and estimate an ARPA model.

The default is Katz's method, and every method backs off unless -interpolate is given.
A flag marked [N] also takes a digit, as in -kndiscount3, for one order alone.

Example:
  statnlp ngram-count -text corpus.txt -order 3 -kndiscount -interpolate -lm model.arpa.gz"""
_METHODS: dict[str, tuple[Kind, str, str]] = {
    "kndiscount": ("modified-kneser-ney", "", "Modified Kneser-Ney."),
    "ukndiscount": ("kneser-ney", "", "Kneser-Ney with one discount."),
    "wbdiscount": ("witten-bell", "", "Witten-Bell."),
    "cdiscount": ("absolute", "D", "Take D from each count."),
    "addsmooth": ("additive", "D", "Add D to each count."),
}


def _parser() -> SrilmParser:
    parser = SrilmParser("ngram-count", "[-text FILE] [-read FILE] [-lm FILE] [FLAGS]", _DESCRIPTION)
    flag, numbered = parser.flag, parser.numbered
    parser.input("-text", "Count this text, with one sentence a line. It may be repeated.", True, default=[])
    parser.input("-read", "Add these text counts. It may be repeated.", True, default=[])
    flag("-order", "The longest n-grams. Default: 3.", "N", whole_number)
    parser.input("-vocab", "The words, one a line. Others become the unknown word.")
    flag("-limit-vocab", "Drop the n-grams of -read that have a word outside -vocab.")
    parser.word_flags()
    flag("-lm", "Estimate a model, and write it here.", "FILE")
    flag("-write-binary-lm", "Write it as a binary file of statnlp, which ngram reads.")
    for name, (_, metavar, text) in _METHODS.items():
        flag(f"-{name}", f"{text} [N]", metavar, amount)
        numbered(f"-{name}{{}}", metavar, amount)
    flag("-interpolate", "Interpolate with the order below. [N]")
    numbered("-interpolate{}")
    flag("-kn-modify-counts-at-end", "Estimate Kneser-Ney's discounts from the raw counts.")
    for bound, text in (
        ("min", "the least count kept at order N, with any method. Default: 1, 1, then 2."),
        ("max", "the largest count that Katz discounts at order N. Default: 1, then 7."),
    ):
        flag(f"-gt{bound}", f"For orders above 9. Below, -gtN{bound} is {text}", "COUNT", amount)
        numbered(f"-gt{{}}{bound}", "COUNT", amount)
    for name, owner in (("gt", "Katz"), ("kn", "Kneser-Ney")):
        flag(f"-{name}", f"Write {owner}'s constants here; with -lm, read them. [N]", "FILE")
        numbered(f"-{name}{{}}", "FILE")
    parser.pruning_flags()
    flag("-write", "Write the counts here. [N]", "FILE")
    numbered("-write{}", "FILE")
    flag("-write-order", "Make -write give one order alone.", "N", whole_number, default=0)
    flag("-write-vocab", "Write the words here.", "FILE")
    flag("-sort", "Sort the model's n-grams by their bytes. Counts always are.")
    flag("-debug", "From 1, say how many n-grams are written.", "LEVEL", whole_number)
    parser.ignored(
        "-float-counts -maxent-convert-to-arpa", "-em-iters -em-delta -skip-init -maxent-alpha -maxent-sigma2"
    )
    parser.resource_flags(has_budget=True)
    return parser


def _method(parser: Parser, flags: argparse.Namespace, order: int) -> tuple[Method, str | None]:
    """An order's method, and the file of its constants."""
    given, digit = vars(flags), str(order) if order in DIGITS else ""
    least, threshold = given[f"gt{digit}min"], given[f"gt{digit}max"]
    least = (1 if order < 3 else 2) if least is None else math.ceil(least)
    for suffix in (digit, ""):
        values = {name: given[name + suffix] for name in (*_METHODS, "kn", "gt")}
        named = [name for name, value in values.items() if value is not None and value is not False]
        if "kn" in named and named[0].endswith("kndiscount"):
            named.remove("kn")
        if named[1:]:
            parser.error(f"-{named[0]}{suffix} and -{named[1]}{suffix} are two methods; give one")
        if named:
            break
    if named in ([], ["gt"]):
        threshold = (1 if order == 1 else 7) if threshold is None else threshold
        return Method("katz", threshold, least), given[f"gt{digit}"] or flags.gt
    name = named[0] if named != ["kn"] else "ukndiscount" if flags.ukndiscount else "kndiscount"
    kind, interpolate = _METHODS[name][0], flags.interpolate or given[f"interpolate{digit}"]
    method = Method(kind, float(values[name]), least, interpolate, flags.kn_modify_counts_at_end)
    return method, (given[f"kn{digit}"] or flags.kn) if method.uses_adjusted else None


def _run(parser: Parser, flags: argparse.Namespace) -> None:
    order = check_order(DEFAULT_ORDER if flags.order is None else flags.order)
    if not (flags.text or flags.read):
        parser.error("give -text or -read")
    if flags.limit_vocab and flags.read and flags.vocab is None:
        parser.error("-limit-vocab needs -vocab")
    if order in DIGITS and (flags.gtmin, flags.gtmax) != (None, None):
        _warn("-gtmin and -gtmax apply only above order 9; name the order, as in -gt3min")
    methods, files = [], defaultdict(list)  # for each file of constants, its orders
    for n in range(1, order + 1):
        method, file = _method(parser, flags, n)
        methods.append(with_constants(method, file, n) if file and flags.lm is not None else method)
        if file:
            files[file].append(n)
    paths = _output_paths(parser, flags, methods, list(files))
    counting = _counting(
        flags,
        methods,
        saves_constants=bool(files) and flags.lm is None,
        writes_counts=bool(paths.keys() - {"lm", "write_vocab"}),
    )
    with ExitStack() as stack:
        outputs = {name: stack.enter_context(_output(name, path, flags.read)) for name, path in paths.items()}
        to_save = {} if flags.lm is not None else {file: stack.enter_context(Output(file)) for file in files}
        workspace = stack.enter_context(resources(flags).workspace())
        trie = counting.trie(workspace)
        report_memory(flags)
        if trie.order < order and flags.lm is not None:
            _warn(f"the counts go up to order {trie.order}, so the model does too")
        methods = methods[: trie.order]
        is_word, statistics = counting.words(trie), Statistics(workspace, trie)
        sentences = trie.levels[0].counts[BOS]
        del trie
        for file, output in to_save.items():
            found = {n: estimated_constants(statistics, methods, is_word, n) for n in files[file]}
            output.write(constants_text({n: methods[n - 1]._replace(constants=c) for n, c in found.items()}))
        if words := outputs.pop("write_vocab", None):
            words.write(vocabulary_text(statistics.vocabulary.words, is_word, counting.spelling.unknown))
        model_output = outputs.pop("lm", None)
        for name, output in outputs.items():
            only = int(name.removeprefix("write") or flags.write_order)
            counts = _counts(statistics, methods, sentences)
            write_text_counts(output, counts, workspace, [only] if only else None, with_unseen=False)
        if model_output:
            model = smooth_per_order(statistics, methods, is_word)
            if flags.prune:
                editor = Editor(with_only(workspace, model, is_word), workspace)
                editor.prune(flags.prune, flags.minprune)
                model = editor.trie
            if flags.write_binary_lm:
                sizes = write_binary(model_output, model, Metadata(), workspace)
            else:
                sizes = write_listed_arpa(model_output, model, workspace, flags.sort)
            for n, size in enumerate(sizes if flags.debug else [], 1):
                print(f"writing {size} {n}-grams", file=sys.stderr)


def _output_paths(
    parser: Parser, flags: argparse.Namespace, methods: list[Method], constants: list[str]
) -> dict[str, str]:
    """The files to write, by flag, but for those of `constants`. None may replace an input with less."""
    names = ("lm", "write_vocab", "write", *(f"write{n}" for n in DIGITS))
    paths = {name: path for name in names if (path := vars(flags)[name]) is not None}
    paths = paths or ({} if constants else {"write": "-"})
    read, saved = (constants, []) if "lm" in paths else ([], constants)
    others = [*flags.text, flags.vocab, *read]
    refuse_sharing(parser, [*others, *flags.read], [*paths.values(), *saved])
    for path in saved:
        refuse_overwriting(path, [*others, *flags.read], "file for the constants")
    # Counts may be added to in their own file, but Kneser-Ney's adjusted ones cannot be added to again.
    may_update = not (flags.write_order or any(method.uses_adjusted for method in methods))
    for name, path in paths.items():
        inputs = others if name == "write" and may_update else [*others, *flags.read]
        refuse_overwriting(path, inputs, "-" + name.replace("_", "-"))
    if flags.order is None and is_input(flags.write, flags.read):
        refuse_dropping_orders(flags.write, ByteText([flags.write]).most_fields() - 1)
    return paths


def _output(name: str, path: str, counts: list[str]) -> Output:
    """Counts that are updated in place keep their side file, and any others lose a stale one."""
    if name in ("lm", "write_vocab"):
        return Output(path)
    output = OutputWithSideFile(path)
    if is_input(path, counts):
        output.metadata = metadata_beside(path) or Metadata()
    return output


def _counting(
    flags: argparse.Namespace, methods: list[Method], saves_constants: bool, writes_counts: bool
) -> Counting:
    markers = (not flags.no_sos, not flags.no_eos)
    # Kneser-Ney takes an order's counts from the one above.
    adjusts = flags.lm is not None and any(method.uses_adjusted for method in methods)
    return Counting(
        ByteText(flags.text, flags.tolower, markers) if flags.text else None,
        ByteText(flags.read, flags.tolower) if flags.read else None,
        None if flags.vocab is None else read_vocabulary(flags.vocab, flags.tolower),
        flags.limit_vocab,
        Spelling.of(flags),
        len(methods),
        takes_cut_offs=not writes_counts,
        needs_every_order=bool(adjusts or flags.text or saves_constants),
    )


def _counts(statistics: Statistics, methods: list[Method], sentences: int) -> Trie[CountLevel]:
    """The counts as they are smoothed: adjusted ones for Kneser-Ney."""
    columns = smoothed_counts(statistics, methods)
    levels = [
        CountLevel(level.offsets, level.words, c) for level, c in zip(statistics.levels, columns, strict=True)
    ]
    levels[0] = replace(levels[0], counts=(unigrams := np.array(columns[0])))
    unigrams[BOS] = sentences
    return Trie(statistics.vocabulary, levels)


command = stand_in("ngram-count", _parser, _run)
