"""`statnlp query`."""

import argparse
import codecs
import sys
from collections.abc import Iterator
from io import BufferedReader

import numpy as np

from statnlp._core.stepping import Query
from statnlp._models.base import LoadOptions
from statnlp._models.files import read_model_file
from statnlp._models.kenlm.model import KenlmScorer
from statnlp._runtime.input import open_input
from statnlp._text.blocks import MAX_WORD_BYTES
from statnlp._text.tokenizer import Tokenizer
from statnlp.compat._kenlm import KENLM_DIALECT
from statnlp.compat._kenlm.arguments import GetoptParser
from statnlp.compat._stand_in import Parser, StandIn
from statnlp.errors import InputError

_DESCRIPTION = """\
Stand in for KenLM's query: score each line of standard input with a KenLM, ARPA or statnlp file.

Example:
  statnlp query -v summary model.klm < test.txt"""
_PARTS = ("summary", "sentence", "word")
_SPACES = bytes.maketrans(b"\0\r", b"  ")


def _parser() -> Parser:
    parser = GetoptParser("query", "[OPTIONS] MODEL < TEXT", _DESCRIPTION)
    add = parser.add_argument
    add("-n", action="store_true", help="Add neither <s> nor </s>.")
    add("-b", action="store_true", help="Accepted: each line is answered as it comes in any case.")
    add(
        "-v",
        choices=(*_PARTS, "0", "1", "2"),
        action="append",
        metavar="LEVEL",
        help="Print only this: word, sentence or summary. It may be repeated.",
    )
    add("-l", choices=("lazy", "populate", "read", "parallel"), help="Accepted and ignored.")
    return parser


def _run(parser: Parser, flags: argparse.Namespace) -> None:
    if len(flags.words) != 1 or flags.words == ["-"]:
        parser.error("name one model file, and give the text on standard input")
    shown: tuple[str, ...] = ()
    for level in flags.v or ["2"]:
        shown = _PARTS[: int(level) + 1] if level.isdigit() else (*shown, level)
    loading = LoadOptions(progress=sys.stderr.isatty(), tokens_as_given=True, dialect=KENLM_DIALECT)
    model = read_model_file(flags.words[0], loading)
    scorer = model.scorer.as_backoff("scored from KenLM's states")
    ids = np.arange(scorer.view.word_count, dtype=np.uint32)
    if isinstance(scorer, KenlmScorer):
        ids = scorer.file.file_ids()
        ids[ids >= scorer.file.id_count] = 0
    query = Query(scorer.view, scorer.index, ids, not flags.n, "word" in shown, "sentence" in shown)
    tokenizer = model.tokenizer
    tokenizer.check_usable()
    if tokenizer.content:
        tokenizer = tokenizer.for_model(scorer.index, scorer.view.word_count)
    with open_input("-", by_line=True) as stream:
        for piece in _tokenised(stream, tokenizer) if tokenizer.changes_text else _pieces(stream):
            sys.stdout.buffer.write(query.feed(piece))
            sys.stdout.buffer.flush()
    if query.line_tokens:  # KenLM counts the words of a last line that has no line feed, but drops its score.
        sys.stdout.buffer.write(query.feed(b"\n"))
    if "summary" in shown:
        known = _perplexity(query.total - query.oov_total, query.tokens - query.oovs)
        sys.stdout.write(
            f"Perplexity including OOVs:\t{_perplexity(query.total, query.tokens)}\n"
            f"Perplexity excluding OOVs:\t{known}\nOOVs:\t{query.oovs}\nTokens:\t{query.tokens}\n"
        )


def _pieces(stream: BufferedReader) -> Iterator[bytes]:
    """The text as it comes, with no word cut."""
    rest = b""
    while read := stream.read1(1 << 18):
        text = rest + read
        cut = max(map(text.rfind, b" \t\n\v\f\r")) + 1
        rest = text[cut:]
        if len(rest) > MAX_WORD_BYTES:
            raise InputError("standard input: a word is longer than the limit of 1 MiB; split or remove it")
        yield text[:cut]
    yield rest


def _tokenised(stream: BufferedReader, tokenizer: Tokenizer) -> Iterator[bytes]:
    line, bom = 1, codecs.BOM_UTF8
    while text := stream.read1(1 << 18):
        text += b"" if text.endswith(b"\n") else stream.readline()
        text, bom = text.removeprefix(bom).translate(_SPACES), b""
        try:
            text.decode()
        except UnicodeDecodeError as error:
            line += text.count(b"\n", 0, error.start)
            raise InputError(
                f"standard input, line {line}: the model's tokenizer needs UTF-8; convert the text"
            ) from None
        line += text.count(b"\n")
        yield tokenizer.rewrite(text)


def _perplexity(logprob: float, tokens: int) -> str:
    with np.errstate(all="ignore"):
        value = 10 ** (-np.float64(logprob) / tokens)
    if np.isnan(value):
        return "NaN"
    if value < 1e21:
        return np.format_float_positional(value, trim="-")
    return repr(float(value)).replace("e+", "e")


command = StandIn("query", _parser, _run)
