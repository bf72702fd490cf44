"""`statnlp score`."""

import csv
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._printing import safe, shows_progress, tell
from statnlp.errors import InputError
from statnlp.lm._filtering import score_files
from statnlp.lm._loading import load
from statnlp.lm._model import Model
from statnlp.scoring._files import ScoreSummary, check_names
from statnlp.scoring._shards import ShardError, cutoffs_text, is_folder
from statnlp.text._corpus import as_source
from statnlp.text._pieces import file_format
from statnlp.text._table_headers import allow_long_cells

_THRESHOLDS = ("min_perplexity", "max_perplexity", "max_difference", "keep")


@click.command("score")
@_options.model
@_options.texts
@click.option(
    "--out",
    default="-",
    metavar="PATH",
    help="Write here, in the format that the suffix names. FOLDER/ gets an output for each file, "
    "and a second run skips the finished ones.",
)
@click.option(
    "--tokens", is_flag=True, help="A row for each token: line, word, surprisal, order, oov, logprob."
)
@click.option("--words", is_flag=True, help="A row for each word as written, with its surprisal in bits.")
@click.option(
    "--group",
    multiple=True,
    metavar="COLUMN",
    help="For --words: consecutive rows that agree in this column are one sentence. It may repeat.",
)
@_options.input_option(
    "--minus",
    type=_options.INPUT,
    metavar="MODEL",
    help="Add the cross-entropy less this model's, in bits a token.",
)
@click.option(
    "--min-perplexity", type=float, metavar="P", help="Keep only documents of perplexity P or more."
)
@click.option(
    "--max-perplexity", type=float, metavar="P", help="Keep only documents of perplexity P or less."
)
@click.option(
    "--max-difference", type=float, metavar="BITS", help="Keep only documents up to this --minus difference."
)
@click.option(
    "--keep",
    type=float,
    metavar="SHARE",
    help="Keep only this best share, such as 0.05, by perplexity or by the --minus difference.",
)
@click.option("--rejected", metavar="PATH", help="Write what --keep and the thresholds drop here.")
@click.option(
    "--buckets",
    type=_options.CommaList(float, "0.3,0.6"),
    metavar="Q,Q",
    help="Label head, middle and tail by these quantiles, such as 0.3,0.6, ranked as for --keep.",
)
@click.option(
    "--cutoffs",
    type=_options.CommaList(float, "250,600"),
    metavar="P,P",
    help="Label head, middle and tail by these perplexities or differences, as --buckets prints them.",
)
@click.option(
    "--unk-penalty",
    type=float,
    metavar="X",
    help="What an unknown word pays on top of <unk>, in log10; 0 gives KenLM's scores.  "
    "[default: enough to make it as rare as the rarest word]",
)
@click.option("--prefix", default="", metavar="TEXT", help="Goes before the names of the new fields.")
@click.option("--header", is_flag=True, help="Name the columns of a table that would have no header.")
@click.option("--ccnet", is_flag=True, help="With a SentencePiece model: normalise and score as CCNet does.")
@_options.tokenizing
@_options.only_reading
@_options.model_encoding
@_options.no_verify
@_options.threads
@_options.temp_dir
@_options.scheduler
@_options.quiet
@_options.as_json
def command(
    model_path: str,
    texts: tuple[str, ...],
    out: str,
    minus: str | None,
    ccnet: bool,
    model_encoding: str,
    scheduler: str | None,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Score each line of a text, or each row of CSV, TSV, JSON Lines or Parquet, in order.

    A line gives a row of its log10 probability, tokens and perplexity; with a threshold, the lines that pass
    are written instead. A row keeps its columns and gains those three.

    \b
    Example:
      statnlp score model.slm test.txt
      statnlp score model.slm items.csv --words --out surprisal.csv
      statnlp score model.slm crawl.jsonl.gz --max-perplexity 500 --out clean.jsonl.gz
      statnlp score domain.slm pool.txt --minus general.slm --keep 0.05 --out best.txt
      statnlp score model.slm shards/ --buckets 0.3,0.6 --out scored/
    """
    corpus, progress = _options.take_corpus(texts, options), shows_progress(quiet)
    source = as_source(corpus)
    if not is_folder(out):
        source.size()  # Refuses a missing text before a large model is read.
        check_names(source, [out, options["rejected"]], [model_path, minus])
    is_filtering = any(options[name] is not None for name in _THRESHOLDS)
    loading = _options.take_loading(options, model_encoding, progress)
    read = _load_for_ccnet if ccnet else load
    model, other = read(model_path, **loading), None if minus is None else read(minus, **loading)
    target: Any = out
    if out == "-" and sys.stdout.isatty():
        is_lines = file_format(source.paths[0], source.reading) == "lines"
        is_table = not as_json and (options["tokens"] or (is_lines and not is_filtering))
        options["header"] |= is_table
        target, progress = _AlignedTable() if is_table else out, False
    with _options.connected(scheduler) as executor, _listing_bad_shards():
        summary = score_files(
            model,
            corpus,
            out=target,
            minus=other,
            json=as_json,
            executor=executor,
            progress=progress,
            **options,
        )
    if options["buckets"]:
        figures = "perplexities" if minus is None else "differences"
        tell(f"The head and the middle end at these {figures}: --cutoffs {cutoffs_text(summary.cutoffs)}")
    if not quiet:
        if summary.limit is not None:
            option = "--max-perplexity" if minus is None else "--max-difference"
            tell(f"The best share ends at {option} {summary.limit!r}")
        _tell_summary(summary, is_filtering)


@contextmanager
def _listing_bad_shards() -> Iterator[None]:
    try:
        yield
    except ShardError as error:
        summary, *faults = str(error).split("\n")
        for fault in faults:
            tell(f"statnlp: error: {fault.strip()}")
        raise InputError(summary) from None


def _tell_summary(summary: ScoreSummary, is_filtering: bool) -> None:
    if summary.reused:
        tell(f"Skipped {summary.reused:,} shard{'s' * (summary.reused > 1)} that an earlier run finished.")
    if is_filtering:
        share = summary.kept / max(1, summary.documents)
        tell(f"Kept {summary.kept:,} of {summary.documents:,} documents ({share:.1%}).")


def _load_for_ccnet(path: str, **loading: Any) -> Model:
    from statnlp.compat import ccnet

    for name in ("lowercase", "unk", "fold"):
        if loading.pop(name):
            raise click.UsageError(f"--ccnet normalises the text by its own rules; leave out --{name}")
    return ccnet.load(path, **loading)


class _AlignedTable:
    """Shows tab-separated rows in columns, for a terminal."""

    _WIDTH = 14

    def __init__(self) -> None:
        self._headings = {"surprisal": "bits", "cross_entropy_difference": "difference"}

    def write(self, data: bytes) -> None:
        if data.startswith(b"{"):  # The pipe turned out to hold JSON.
            print(data.decode(), end="")
            return
        allow_long_cells()
        for cells in csv.reader(io.StringIO(data.decode(), newline=""), delimiter="\t"):
            print(" ".join(safe(self._headings.get(cell, cell)).rjust(self._WIDTH) for cell in cells))
            self._headings = {}

    def flush(self) -> None:
        sys.stdout.flush()
