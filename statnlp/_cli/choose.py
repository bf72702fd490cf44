"""The command `choose`."""

import math
import sys
from typing import Any

import click

from statnlp._cli import flags
from statnlp._cli.printing import shows_progress, tell_summary
from statnlp._model import load, text_scorer
from statnlp._runtime.resources import Resources
from statnlp._scoring.candidates import RESTORABLE, ChooseOptions, ChooseTask
from statnlp._scoring.choose import checked_limits
from statnlp._scoring.word_map import read_map
from statnlp._streaming.files import check_names
from statnlp._streaming.shards import is_folder, stream
from statnlp._text.corpus import Corpus, as_source


def _parse_restore(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    names = {name.strip().lower() for value in values for name in value.split(",")}
    if unknown := sorted(names.difference(RESTORABLE)):
        raise click.BadParameter(f"{unknown[0]!r} cannot be restored; give case, accents or case,accents")
    return tuple(sorted(names))


@click.command("choose")
@flags.model
@flags.texts
@click.option(
    "--restore",
    multiple=True,
    callback=_parse_restore,
    metavar="WHAT",
    help="Restore case, accents or case,accents, from the model's own words.",
)
@click.option("--segment", is_flag=True, help="Put spaces between the words of text that has none.")
@flags.input_option(
    "--map",
    "map_path",
    type=flags.INPUT,
    metavar="FILE",
    help="Each line has a word and then its candidates, each perhaps followed by a log10 weight.",
)
@click.option(
    "--out",
    default="-",
    metavar="PATH",
    help="Write here, in the format that the suffix names. FOLDER/ gets an output for each file.",
)
@click.option(
    "--beam",
    default=math.inf,
    metavar="X",
    help="Drop partial readings that are this far below the best, in log10.  [default: drop none]",
)
@click.option("--unk-penalty", type=float, metavar="X", help="What an unknown word pays, as in 'score'.")
@click.option("--prefix", default="", metavar="TEXT", help="Goes before the name of the new field.")
@flags.tokenizing
@flags.only_reading
@flags.model_encoding
@flags.no_verify
@flags.threads
@flags.quiet
@flags.as_json
def choose_command(
    model_path: str,
    texts: tuple[str, ...],
    restore: tuple[str, ...],
    segment: bool,
    map_path: str | None,
    out: str,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Rewrite text with the candidates that a model finds likeliest. All else stays as it is.

    A line is replaced by its chosen text. A row of CSV, TSV, JSON Lines or Parquet keeps its columns and
    gains one named chosen.

    \b
    Example:
      statnlp choose model.slm transcript.txt --restore case,accents
      statnlp choose model.slm hashtags.csv --segment --out split.csv
      statnlp choose model.slm essay.txt --map homophones.txt
    """
    if not (restore or segment or map_path):
        raise click.UsageError("say where the candidates come from: --restore, --segment or --map")
    _, beam = checked_limits(1, options["beam"])
    how = {name: options[name] for name in ("encoding", "errors")}
    source, progress = as_source(flags.take_corpus(texts, options)), shows_progress(quiet)
    if not is_folder(out):
        source.size()  # Refuses a missing text before a large model is read.
        check_names(source, [out], [model_path, map_path])
    listed = read_map(as_source(Corpus(map_path, **how))) if map_path else {}
    model = load(model_path, **flags.take_loading(options, options["model_encoding"], progress))
    on_terminal = out == "-" and sys.stdout.isatty()
    task = ChooseTask(
        text_scorer("model", model, options["unk_penalty"]),
        ChooseOptions(restore=restore, segment=segment, map=listed, beam=beam),
        source.reading,
        prefix=options["prefix"],
        json=as_json,
        on_terminal=on_terminal,
    )
    resources = Resources(threads=options["threads"], progress=progress and not on_terminal)
    totals = stream(task, source, out, None, resources)
    if not quiet:
        tell_summary(totals, is_filtering=False)
