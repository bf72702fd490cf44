"""Options that several commands share, and how they become the Python API's arguments."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import click

from statnlp._models.files import FORMATS
from statnlp._text.corpus import Corpus
from statnlp._text.files import TEXT_FORMATS
from statnlp._text.tokenizer import TokenizerOptions
from statnlp.errors import FileError, OptionError

Decorator = Callable[[Any], Any]

STANDARD_OUTPUT = ("-", "/dev/stdout")


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, listed in --help in this order."""

    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


class CommaList(click.ParamType):
    """Values with commas between them, such as 0,0,1, as a tuple."""

    name = "list"

    def __init__(self, kind: Callable[[str], Any], example: str) -> None:
        self._kind, self._example = kind, example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return tuple(map(self._kind, value.split(","))) if isinstance(value, str) else value
        except ValueError:
            self.fail(
                f"{value!r} is not a list of numbers with commas between them, such as {self._example}",
                param,
                ctx,
            )


class _InputPath(click.ParamType):
    """A file to read. Only one option may be standard input, since a second would find it empty."""

    name = "path"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if value in ("-", "/dev/stdin"):
            name = param.opts[-1] if isinstance(param, click.Option) else param.metavar.strip("[].")
            if (first := ctx.meta.setdefault("statnlp.stdin", name)) != name:
                ctx.fail(f"{first} and {name} cannot both be standard input; give a file for one")
        return value


INPUT = _InputPath()


def input_option(*names: str, **how: Any) -> Decorator:
    """An option that names one file or column to read. A second is refused, since one would be lost."""

    def only_one(_: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(set(values)) > 1:
            raise click.UsageError(
                f"{option.opts[-1]} takes one value, but was given {values[0]!r} and {values[-1]!r}; "
                "leave one out, or join them first"
            )
        return values[0] if values else default

    default = how.pop("default", None)
    return click.option(*names, multiple=True, callback=only_one, **how)


def _parse_order(_: click.Context, __: click.Parameter, value: str | None) -> int | None:
    try:
        return None if value is None else int(value)
    except ValueError:
        raise click.BadParameter(
            f"{value!r} is not a number; -o is the order, and --out names the output"
        ) from None


texts = click.argument("texts", type=INPUT, metavar="TEXT...", nargs=-1, required=True)
model = click.argument("model_path", type=INPUT, metavar="MODEL")
order = click.option(
    "-o", "--order", metavar="N", callback=_parse_order, help="The longest n-grams, 1 to 32.  [default: 3]"
)
order_limit = click.option("-o", "--order", metavar="N", callback=_parse_order, help="Drop longer n-grams.")
threads = click.option(
    "--threads", type=click.IntRange(min=1), metavar="N", help="Threads to use.  [default: one a CPU]"
)
seed = click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Makes the random choices repeatable."
)
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress and no summary; warnings stay.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

encoding = click.option(
    "--encoding",
    default="utf-8",
    show_default=True,
    metavar="CODEC",
    help="That of the text, and of any held-out text or word list.",
)
errors = click.option(
    "--errors",
    type=click.Choice(["strict", "replace"]),
    default="strict",
    show_default=True,
    help="Refuse or replace bytes that cannot be decoded.",
)
field = input_option(
    "--field",
    metavar="NAME",
    help="The column or JSON field with the text; a.b is b within a.  [default: text]",
)
rows = together(
    click.option(
        "--no-header", is_flag=True, help="CSV or TSV has no header, so its columns go by number, from 1."
    ),
    click.option(
        "--skip-malformed", is_flag=True, help="Leave out records that cannot be read, and count them."
    ),
)


def text_format(*other_names: str) -> Decorator:
    return click.option(
        *other_names,
        "--text-format",
        "text_format",
        type=click.Choice(TEXT_FORMATS),
        help="Overrides what the text's name implies.",
    )


reading = together(encoding, errors, field, text_format(), rows)  # The arguments of `Corpus`.
# For commands that write no model, where --format can mean nothing else.
only_reading = together(encoding, errors, field, text_format("--format"), rows)

tokenizing = together(
    click.option(
        "--tokenizer",
        metavar="NAME",
        help="whitespace (the default), words, chars, or a SentencePiece or tokenizer.json file. "
        "The model remembers it.",
    ),
    click.option("--lowercase", is_flag=True, default=None, help="Put the text in lower case."),
    click.option(
        "--fold/--no-fold",
        default=None,
        help="Drop invisible marks, and straighten quotes and apostrophes.  "
        "[default: when training on text with --tokenizer words]",
    ),
    click.option("--unk", metavar="WORD", help="Another spelling of <unk> in the text."),
)

no_verify = click.option(
    "--no-verify",
    "verify",
    is_flag=True,
    callback=lambda _context, _option, given: not given,
    help="Open a binary file at once, without checking it for damage.",
)
model_encoding = click.option(
    "--model-encoding", default="utf-8", show_default=True, metavar="CODEC", help="An ARPA model's encoding."
)
# For commands that read no text, where --encoding can mean nothing else.
only_model_encoding = click.option(
    "--encoding",
    "--model-encoding",
    default="utf-8",
    show_default=True,
    metavar="CODEC",
    help="The encoding of an ARPA MODEL.",
)

heldout = input_option(
    "--heldout",
    type=INPUT,
    metavar="TEXT",
    help="Fit parameters on this text, in place of a tenth of the sentences.",
)

lexicon = input_option(
    "--lexicon",
    type=INPUT,
    metavar="FILE",
    help="As --vocab, from the first column of a lexicon or a symbol table.",
)
vocabulary = together(
    input_option(
        "--vocab", type=INPUT, metavar="FILE", help="Keep only the words in this file; others become <unk>."
    ),
    lexicon,
    click.option(
        "--min-count", type=click.IntRange(min=1), metavar="N", help="Keep only words seen N times or more."
    ),
    click.option(
        "--vocab-size", type=click.IntRange(min=1), metavar="N", help="Keep only the N most frequent words."
    ),
)

temp_dir = click.option(
    "-T", "--temp-dir", metavar="DIR", help="Where work that does not fit in memory goes."
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
budget = together(
    click.option(
        "-S",
        "--memory",
        metavar="SIZE",
        help="The most memory to use, such as 500M, 4G or 50%.  [default: 80% of what is available]",
    ),
    temp_dir,
)
resources = together(budget, scheduler)


def take_reading(options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Corpus` and `read_documents`. Takes the `reading` options out of `options`."""
    how = {name: options.pop(name) for name in ("encoding", "errors", "field", "skip_malformed")}
    return how | {"format": options.pop("text_format"), "header": not options.pop("no_header")}


def take_corpus(paths: Sequence[str], options: dict[str, Any]) -> Corpus:
    """The files as a `Corpus`. Takes the `reading` options out of `options`, and opens its other texts."""
    how = take_reading(options)
    open_word_lists(options, how)
    for name in ("heldout", "test"):
        if options.get(name) is not None:
            options[name] = Corpus(options[name], **how)
    return Corpus(*paths, **how)


def open_word_lists(options: dict[str, Any], how: dict[str, Any]) -> None:
    """Turn the paths of --vocab and --lexicon into corpora with the encoding in `how`."""
    for name in ("vocab", "lexicon"):
        if options.get(name) is not None:
            options[name] = Corpus(options[name], encoding=how["encoding"], errors=how["errors"])


def take_tokenizing(options: dict[str, Any]) -> TokenizerOptions:
    """Takes the `tokenizing` options out of `options`."""
    return TokenizerOptions(**{name: options.pop(name) for name in TokenizerOptions._fields})


def take_loading(options: dict[str, Any], encoding: str, progress: bool) -> dict[str, Any]:
    """The arguments of `load`. Takes the `tokenizing` options and `no_verify` out of `options`."""
    loading = {name: options.pop(name) for name in ("tokenizer", "lowercase", "fold", "unk")}
    loading["verify"] = options.pop("verify", True)
    return loading | {"encoding": encoding, "threads": options["threads"], "progress": progress}


def refuse_sharing_stdout(out: str | None, prints: bool, flag: str = "--json", option: str = "--out") -> None:
    """Refuse standard output as the file of `option` if `flag` `prints` there."""
    if prints and out in STANDARD_OUTPUT:
        raise click.UsageError(f"{flag} and {option} - would both write to standard output; leave one out")


@contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A Dask client for --scheduler, to pass as `executor`; None without that option."""
    if scheduler is None:
        yield None
        return
    try:
        from dask.distributed import Client
    except ImportError:
        raise OptionError("--scheduler needs Dask; run: pip install 'dask[distributed]'") from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except ValueError as error:
        raise OptionError(f"--scheduler takes an address such as tcp://HOST:8786 ({error})") from None
    except OSError as error:
        raise FileError(
            f"cannot reach a Dask scheduler at {scheduler} ({error}); start one with 'dask scheduler'"
        ) from None
    logging.disable()  # Dask would bury the one line of a failure under its tracebacks, until the very exit.
    try:
        yield client
        logging.disable(logging.NOTSET)
    finally:
        with suppress(Exception):  # A scheduler that has gone cannot be told.
            client.close(timeout=2)


texts_or_counts = together(
    click.argument("texts", type=INPUT, metavar="[TEXT]...", nargs=-1),
    click.option(
        "--read-counts",
        type=INPUT,
        multiple=True,
        metavar="FILE",
        help="Add text counts: an n-gram and its count on each line. Repeat it for more files.",
    ),
    no_verify,
)


def take_input(texts: Sequence[str], options: dict[str, Any]) -> Corpus | None:
    """As `take_corpus`, but TEXT may be missing. Also opens --read-counts."""
    counts = options["read_counts"]
    if not texts and not counts:
        raise click.UsageError("Missing argument 'TEXT...'; give text, a counts file or --read-counts")
    how = {name: options[name] for name in ("encoding", "errors")}
    options["read_counts"] = Corpus(*counts, **how) if counts else None
    corpus = take_corpus(texts or counts, options)
    return corpus if texts else None


model_out = together(
    click.option(
        "--out",
        required=True,
        metavar="MODEL",
        help="The file to write: ARPA for -, .arpa or .lm, KenLM's for .klm or .binary, or else binary.",
    ),
    click.option("--format", type=click.Choice(sorted(FORMATS)), help="Overrides what --out implies."),
    click.option(
        "--bits", type=int, metavar="N", help="Quantise each value to N bits, where the format can."
    ),
    click.option(
        "--write-unk", metavar="WORD", help="Spell the unknown word so in ARPA; none leaves it out."
    ),
)
lacking_words = input_option(
    "--vocab", type=INPUT, metavar="FILE", help="The words of a KenLM file built without them."
)
