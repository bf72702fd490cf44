"""`statnlp ngram-count`."""

import argparse
import math
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statnlp._core.counting import take
from statnlp._core.words import Words
from statnlp._models.metadata import Metadata, OutputWithSideFile, metadata_beside
from statnlp._runtime.output import Output, is_an_input, refuse_overwriting
from statnlp._runtime.workspace import Workspace
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import BOS, EOS, MARKERS, UNK, WordTable, merged_words, sorted_vocabulary
from statnlp._training.sources import check_order
from statnlp._training.text_counts import Orders, read_text_counts, write_text_counts
from statnlp._trie.counting import count_tokens, merge_counts
from statnlp._trie.statistics import Statistics
from statnlp._trie.tokens import CollectedWords, WordLimits, collect_words, read_tokens
from statnlp._trie.trie import CountLevel, Trie
from statnlp.compat._srilm.arpa import write_binary, write_listed_arpa
from statnlp.compat._srilm.inputs import (
    DEFAULT_ORDER,
    DIGITS,
    EDGES,
    ByteText,
    Spelling,
    SrilmParser,
    amount,
    read_vocabulary,
    refuse_dropping_orders,
    refuse_sharing,
    report_memory,
    resources,
    vocabulary_text,
)
from statnlp.compat._srilm.listed import Editor, with_only
from statnlp.compat._srilm.smoothing import (
    Kind,
    Method,
    estimated_constants,
    smooth_per_order,
    smoothed_counts,
)
from statnlp.compat._stand_in import Parser, StandIn, natural
from statnlp.errors import InputError, _warn

_KNESER_NEY = {"kneser-ney": ["discount1"], "modified-kneser-ney": ["discount1", "discount2", "discount3+"]}

_DROPPED = b"\0dropped"  # what -limit-vocab makes of an unlisted word, until its n-grams are dropped

_DESCRIPTION = """\
Stand in for SRILM's ngram-count: count n-grams, and estimate an ARPA model.

The default is Katz's method, and every method backs off unless -interpolate is given.
A flag marked [N] also takes a digit, as in -kndiscount3, for one order alone.

Example:
  statnlp ngram-count -text corpus.txt -order 3 -kndiscount -interpolate -lm model.arpa.gz"""
_FLAGS = {"order": "-order", "threads": "--threads", "memory": "-S", "temp_dir": "-T"}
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
    flag("-order", "The longest n-grams. Default: 3.", "N", natural)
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
    flag("-write-order", "Make -write give one order alone.", "N", natural, default=0)
    flag("-write-vocab", "Write the words here.", "FILE")
    flag("-sort", "Sort the model's n-grams by their bytes. Counts always are.")
    flag("-debug", "From 1, say how many n-grams are written.", "LEVEL", natural)
    parser.ignored(
        "-float-counts -maxent-convert-to-arpa", "-em-iters -em-delta -skip-init -maxent-alpha -maxent-sigma2"
    )
    parser.resource_flags(has_budget=True)
    return parser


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
        methods.append(_with_constants(method, file, n) if file and flags.lm is not None else method)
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
            output.write(_constants_text({n: methods[n - 1]._replace(constants=c) for n, c in found.items()}))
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
    if flags.order is None and is_an_input(flags.write, flags.read):
        refuse_dropping_orders(flags.write, ByteText([flags.write]).most_fields() - 1)
    return paths


def _output(name: str, path: str, counts: list[str]) -> Output:
    """Counts that are updated in place keep their side file, and any others lose a stale one."""
    if name in ("lm", "write_vocab"):
        return Output(path)
    output = OutputWithSideFile(path)
    if is_an_input(path, counts):
        output.metadata = metadata_beside(path) or Metadata()
    return output


def _counting(
    flags: argparse.Namespace, methods: list[Method], saves_constants: bool, writes_counts: bool
) -> "_CountOptions":
    markers = (not flags.no_sos, not flags.no_eos)
    # Kneser-Ney takes an order's counts from the one above.
    adjusts = flags.lm is not None and any(method.uses_adjusted for method in methods)
    return _CountOptions(
        text=ByteText(flags.text, flags.tolower, markers) if flags.text else None,
        counts=ByteText(flags.read, flags.tolower) if flags.read else None,
        vocabulary=None if flags.vocab is None else read_vocabulary(flags.vocab, flags.tolower),
        limits_counts=flags.limit_vocab,
        spelling=Spelling.of(flags),
        order=len(methods),
        takes_cut_offs=not writes_counts,
        needs_every_order=bool(adjusts or flags.text or saves_constants),
    )


class _CountOptions(NamedTuple):
    text: ByteText | None
    counts: ByteText | None
    vocabulary: Words | None
    limits_counts: bool  # whether the n-grams of `counts` that have an unlisted word are dropped
    spelling: Spelling
    order: int
    needs_every_order: bool  # Otherwise `counts` may stop short of `order`.
    takes_cut_offs: bool  # Reading such counts fills their gaps, so they are not fit to be written.

    def trie(self, workspace: Workspace) -> Trie[CountLevel]:
        unknown, tries = self.spelling.unknown, []
        if self.counts is not None:
            orders = Orders(self.order, needs_all=self.needs_every_order, takes_cut_offs=self.takes_cut_offs)
            trie = read_text_counts(workspace, self.counts, Tokenizer(), orders, self.counts.blocks)
            if self.vocabulary is not None or unknown != MARKERS.word(UNK):
                limits = self._limits(_DROPPED if self.limits_counts else unknown)
                trie = merge_counts(workspace, [trie], trie.order, limits)
            tries.append(trie)
        if self.text is not None:
            tokens = read_tokens(workspace, self.text, Tokenizer(), self._limits(unknown))
            tries.append(count_tokens(workspace, tokens, self.order, consume=True))
        trie = merge_counts(workspace, tries, self.order, WordLimits()) if tries[1:] else tries[0]
        return _without_placeholders(workspace, trie)

    def words(self, trie: Trie[CountLevel]) -> np.ndarray:
        """Which of the trie's tokens are words of the model."""
        is_word = np.ones(len(trie.vocabulary), bool)
        is_listed = self.vocabulary is not None and WordTable(self.vocabulary).index.find(b"<unk>") >= 0
        is_word[UNK] = is_listed or trie.levels[0].counts[UNK] > 0
        is_word[trie.vocabulary.index.find(self.spelling.unknown)] = self.spelling.is_open
        return is_word

    def _limits(self, replacement: bytes) -> WordLimits:
        return _Replacing(self.vocabulary, replacement=replacement, unknown=self.spelling.unknown)


@dataclass(frozen=True)
class _Replacing(WordLimits):
    """Unlisted words become `replacement`. If that is not <unk>, then <unk> is a word like any other."""

    replacement: bytes = b"<unk>"
    unknown: bytes = b"<unk>"

    def apply(self, sets: list[CollectedWords], workspace: Workspace) -> tuple[WordTable, list[np.ndarray]]:
        special = sets[0].words.add(Words(b"%b\n%b\n<s>\n</s>\n" % (self.replacement, self.unknown)))
        listed = None if self.listed is None else collect_words(workspace, sets[0].words, self.listed)
        words, ids = merged_words([each.words.release() for each in sets], workspace.threads)
        if listed is None:
            return WordTable(words), ids
        kept = words.text[words.offsets[:-1]] == 0  # EDGES and _DROPPED
        kept[ids[0][listed]] = kept[ids[0][special]] = True
        vocabulary, new_ids = sorted_vocabulary(words, kept)
        new_ids[~kept] = new_ids[ids[0][special[0]]]
        return vocabulary, [new_ids[each] for each in ids]


def _without_placeholders(workspace: Workspace, trie: Trie[CountLevel]) -> Trie[CountLevel]:
    words = trie.vocabulary.words
    allowed = words.text[words.offsets[:-1]] != 0
    if allowed.all():
        return trie
    trie.levels[0].counts = counts = np.array(trie.levels[0].counts)
    counts[[BOS, EOS]] -= take(counts, trie.vocabulary.index.find_all(EDGES))
    return with_only(workspace, trie, allowed)


def _counts(statistics: Statistics, methods: list[Method], sentences: int) -> Trie[CountLevel]:
    """The counts as they are smoothed: adjusted ones for Kneser-Ney."""
    columns = smoothed_counts(statistics, methods)
    levels = [
        CountLevel(level.offsets, level.words, c) for level, c in zip(statistics.levels, columns, strict=True)
    ]
    levels[0] = replace(levels[0], counts=(unigrams := np.array(columns[0])))
    unigrams[BOS] = sentences
    return Trie(statistics.vocabulary, levels)


def _constants_text(methods: Mapping[int, Method]) -> bytes:
    """A file for -gtN or -knN: each order's cut-off and constants, as lines of a name and a value.

    A file that serves several orders has a line `order N` above those of each. Without such lines, the same
    values serve every order.
    """
    lines = []
    for order, method in methods.items():
        constants = method.constants or ()
        lines += [f"order {order}"] * (len(methods) > 1) + [f"mincount {method.least_count}"]
        lines += [f"maxcount {len(constants)}"] * (method.kind == "katz")
        names = _KNESER_NEY.get(method.kind) or [f"discount {r + 1}" for r in range(len(constants))]
        lines += [f"{name} {value}" for name, value in zip(names, constants, strict=True)]
    return "".join(f"{line}\n" for line in lines).encode()


def _with_constants(method: Method, path: str, order: int) -> Method:
    """The method with the file's cut-off and constants."""
    text, values, applies = ByteText([path]), {}, True
    for number, (*name, value) in text.fields():
        if name == ["order"]:
            applies = value == str(order)
        elif applies:
            try:
                values[" ".join(name)] = float(value)
            except ValueError:
                raise InputError(f"{text.name}, line {number}: {value[:40]!r} is not a number") from None

    def take(name: str, most: float) -> float:
        if name not in values or not 0 <= values[name] <= most:
            raise InputError(
                f"{text.name} has no {name} from 0 to {most:g} for order {order}; "
                "to write such a file, run the same command without -lm"
            )
        return values[name]

    if method.kind == "katz":
        constants = [take(f"discount {r + 1}", 1) for r in range(int(take("maxcount", 1e6)))]
    else:
        constants = [take(name, count) for count, name in enumerate(_KNESER_NEY[method.kind], 1)]
    least = int(take("mincount", 1e18)) if "mincount" in values else method.least_count
    return method._replace(least_count=least, constants=constants)


command = StandIn("ngram-count", _parser, _run, _FLAGS)
