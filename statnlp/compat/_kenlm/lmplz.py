"""`statnlp lmplz`: the flags, the reading of text and the estimator of KenLM's lmplz."""

import argparse
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from statnlp._core.words import Words, WordSet, WordTooLong, count_line_ends, frame_sentences
from statnlp._models.arpa.format import write_arpa
from statnlp._runtime.columns import chunks
from statnlp._runtime.input import PathLike, display_name, open_input
from statnlp._runtime.machine import MIB, format_size, resident_bytes
from statnlp._runtime.output import Output, refuse_overwriting
from statnlp._runtime.workspace import Workspace
from statnlp._text.blocks import MAX_WORD_BYTES, Block, Encoded
from statnlp._text.corpus import TextSource
from statnlp._text.files import Splitting, whole_lines
from statnlp._text.tokenizer import Tokenizer
from statnlp._text.vocabulary import EOS, MARKERS, NO_WORD, UNK
from statnlp._training.pipeline import pipeline
from statnlp._training.sources import TrainingData, check_order
from statnlp._trie.statistics import Statistics, count_of_counts
from statnlp._trie.tokens import WordLimits, read_tokens
from statnlp.compat._kenlm.arguments import BoostParser, is_arpa_file, size, unsigned
from statnlp.compat._stand_in import Parser, StandIn
from statnlp.errors import InputError, _warn
from statnlp.smoothing._base import Estimator, Histories, Parameters
from statnlp.smoothing._modified_kneser_ney import ModifiedKneserNey, estimate_discounts
from statnlp.smoothing._pipeline import Pruning

_SPACES = bytes.maketrans(b"\0\r", b"  ")
_LONG_WORD = "a word is longer than the limit of 1 MiB; split or remove it"

_DESCRIPTION = """\
Stand in for KenLM's lmplz: text on standard input, ARPA on standard output.

Example:
  statnlp lmplz -o 5 --prune 0 0 1 -S 4G < corpus.txt > model.arpa"""
_FLAGS = {"order": "-o", "memory": "-S", "temp_dir": "-T", "prune": "--prune"}
_LEAST_ROOM = 96 * MIB  # lmplz's -S is for sorting alone, so scripts may give less than a process needs.
_ON, _OFF = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_TUNING = {
    "--minimum_block": size,
    "--sort_block": size,
    "--block_count": unsigned,
    "--vocab_estimate": unsigned,
}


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
    estimator = _LmplzKneserNey(
        _fallback(parser, flags.discount_fallback), flags.interpolate_unigrams, flags.vocab_pad
    )
    texts = list(dict.fromkeys(flags.text or "-"))
    lists = list(filter(None, flags.limit_vocab_file or ()))
    _check_strays(
        parser, flags.words, [sys.stdin if path == "-" else path for path in [*texts, *lists, flags.arpa]]
    )
    refuse_overwriting(flags.arpa, [*texts, *lists], "--arpa")
    if os.path.isfile(flags.arpa) and any(map(is_arpa_file, texts)) and not is_arpa_file(flags.arpa):
        parser.error(f"the text is a model and {flags.arpa} is not; --text and --arpa seem to be swapped")
    text, vocabulary = _RawLines(texts, flags.skip_symbols), _RawLines(lists) if lists else None
    with (
        Output(flags.arpa) as output,
        Workspace(
            None, sys.stderr.isatty(), _budget(flags.memory), _folder(flags.temp_prefix), spills=True
        ) as workspace,
    ):
        _write_model(
            output,
            workspace,
            text,
            vocabulary,
            estimator=estimator,
            thresholds=thresholds,
            verbose_header=flags.verbose_header,
        )


def _write_model(
    output: Output,
    workspace: Workspace,
    text: "_RawLines",
    vocabulary: "_RawLines | None",
    *,
    estimator: Estimator,
    thresholds: tuple[int, ...],
    verbose_header: bool,
) -> None:
    """`thresholds` has one entry an order. Words outside `vocabulary` are counted, then pruned."""
    allowed = None
    if vocabulary is not None:
        vocabulary.size()  # Refuses a missing file before the work.
    tokens = read_tokens(workspace, text, Tokenizer(), WordLimits())
    if vocabulary is not None:
        allowed = np.zeros(len(tokens.vocabulary), bool)
        for listed in vocabulary.words():
            ids = tokens.vocabulary.index.find_all(listed)
            allowed[ids[ids != NO_WORD]] = True
    # This comes first, as training consumes the tokens.
    word_count = sum(np.count_nonzero(ids > EOS) for ids in chunks(tokens.ids)) if verbose_header else 0
    model = pipeline(TrainingData(tokens), estimator, Pruning(thresholds, allowed), workspace)
    if verbose_header:
        name = " ".join(text.name.splitlines())
        header = f"# Input file: {name}\n# Token count: {word_count}\n# Smoothing: Modified Kneser-Ney\n"
        output.write(header.encode(errors="surrogateescape"))
    write_arpa(output, model.scorer.as_backoff("saved as ARPA").to_trie(workspace), workspace)


@dataclass(frozen=True)
class _LmplzKneserNey(ModifiedKneserNey):
    fallback: tuple[float, ...] = (0.5, 1.0, 1.5)
    interpolate_unigrams: bool = True  # If not, all that the unigrams' discounts free goes to <unk>.
    vocab_pad: int = 0  # The uniform distribution below the unigrams is over at least this many words.

    def _fit(self, statistics: Statistics) -> Parameters:
        tables = (count_of_counts(statistics.workspace, counts) for counts in statistics.adjusted())
        found = [estimate_discounts(table, allow_zero=True) for table in tables]
        fallback = "using the fallback discounts {:g}, {:g} and {:g}".format(*self.fallback)
        self._warn_of_fallback([discounts is None for discounts in found], "discounts", fallback)
        return {"discounts": [discounts or list(self.fallback) for discounts in found]}

    def _smooth(self, histories: Histories, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        if histories.order > 1:
            return super()._smooth(histories, parameters)
        lower = np.zeros_like(histories.lower)
        if self.interpolate_unigrams:
            lower[:] = 1 / max(self.vocab_pad, histories.word_count)
        else:
            lower[UNK] = 1
        return super()._smooth(replace(histories, lower=lower), parameters)


@dataclass
class _RawBlock(Block):
    skip_markers: bool = False

    def add_words(self, words: WordSet) -> tuple[np.ndarray, np.ndarray]:
        try:
            return words.scan(self.data, keep_vt_ff=True)
        except WordTooLong as error:
            raise self.error_at(error.args[0], _LONG_WORD) from None

    def encode(self, tokenizer: Tokenizer, words: WordSet) -> Encoded:
        ids, line_ends = self.add_words(words)
        if len(markers := np.flatnonzero(ids <= EOS)):
            if not self.skip_markers:
                raise self.line_error(
                    int(line_ends.searchsorted(markers[0], "right")),
                    f"the special word {MARKERS.word(ids[markers[0]]).decode()} is not allowed in the text; "
                    "pass --skip_symbols to drop such words, or use 'statnlp train', which counts <unk>",
                )
            ids, line_ends = np.delete(ids, markers), line_ends - markers.searchsorted(line_ends)
        tokens, _ = frame_sentences(ids, line_ends, True, self.starts_line, self.ends_line)
        return Encoded(tokens, 0)


class _RawLines(TextSource):
    """Files or folders. `skip_markers` takes <s>, </s> and <unk> for white space, not for errors."""

    warns_of_mistakes = False

    def __init__(self, paths: Sequence[PathLike], skip_markers: bool = False) -> None:
        super().__init__(list(paths))
        self._skip_markers = skip_markers

    def words(self) -> Iterator[Words]:
        """The distinct words of each block in turn."""
        for block in self.blocks(Splitting(1 << 18)):
            block.add_words(words := WordSet())
            yield words.release()

    def blocks(self, splitting: Splitting, training: bool = False) -> Iterator[_RawBlock]:
        for path in self.paths:
            yield from self._file_blocks(path, splitting.size)

    def _file_blocks(self, path: PathLike, size: int) -> Iterator[_RawBlock]:
        name, line, starts_line = display_name(path), 1, True

        def check(held: list[bytes]) -> None:
            if sum(map(len, held)) > MAX_WORD_BYTES:
                raise InputError(f"{name}, line {line}: {_LONG_WORD}")

        def block(data: bytes, ends_line: bool) -> _RawBlock:
            return _RawBlock(
                data,
                name,
                line,
                starts_line=starts_line,
                ends_line=ends_line,
                skip_markers=self._skip_markers,
            )

        with open_input(path) as stream:
            reads = (read.translate(_SPACES) for read in iter(partial(stream.read, size), b""))
            for data, ends_line in whole_lines(reads, check, _cut_point):
                if starts_line and b"\n" not in data and ends_line and not data.strip(b" \t"):
                    break  # blanks after the last line
                yield block(data + b"\n" * (ends_line and not data.endswith(b"\n")), ends_line)
                line, starts_line = line + count_line_ends(data), ends_line
        # lmplz leaves a last line without LF unfinished, and its model unsound. Here that line is a sentence.
        if not starts_line:
            yield block(b"\n", True)


def _cut_point(data: bytes) -> tuple[int, bool]:
    """After the last line, or else after the last word."""
    if cut := data.rfind(b"\n") + 1:
        return cut, True
    return max(data.rfind(b" "), data.rfind(b"\t")) + 1, False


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
        flags.discount_fallback = [*flags.discount_fallback, *values] if values else _LmplzKneserNey.fallback


def _check_strays(parser: Parser, words: list[str], named: list[Any]) -> None:
    """lmplz passes over the words that belong to no flag. That is harmless unless one names more text."""
    for word in words:
        if word in ("", "-"):
            continue
        if not os.path.isfile(word):
            _warn(f"{word!r} belongs to no flag, so it is ignored, as lmplz does")
        elif not any(_is_file_of(word, each) for each in [*named, sys.stdout]):
            parser.error(f"{word} would not be read; give the text with --text, or on standard input")


def _is_file_of(word: str, file: Any) -> bool:
    """`file` is a path or a standard stream."""
    with suppress(OSError):
        return os.path.samestat(os.stat(word), os.stat(file if isinstance(file, str) else file.fileno()))
    return False


def _fallback(parser: Parser, given: list[float]) -> tuple[float, ...]:
    if not given:
        return _LmplzKneserNey.fallback
    discounts = (*given, *given[-1:] * (3 - len(given)))
    if len(given) > 3 or not all(0 <= discount <= count for count, discount in enumerate(discounts, 1)):
        parser.error("--discount_fallback takes up to three discounts: from 0 to 1, to 2 and to 3")
    return discounts


def _budget(memory: int | None) -> int | None:
    least = resident_bytes() + _LEAST_ROOM
    if memory is not None and memory < least:
        _warn(f"-S counts the whole process, which needs {format_size(least)}; using that")
        return least
    return memory


def _folder(prefix: str | None) -> str | None:
    if prefix is None or os.path.isdir(prefix):
        return prefix
    return os.path.dirname(prefix) or os.curdir


command = StandIn("lmplz", _parser, _run, _FLAGS)
