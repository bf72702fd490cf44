"""`statnlp topics`."""

from dataclasses import asdict
from typing import Any

import click

from statnlp._cli import document_flags, flags
from statnlp._cli.printing import print_json, print_table, shows_progress
from statnlp._cli.train import prune_option, smoothing_option
from statnlp._models.base import SaveOptions
from statnlp._models.files import Destination, ModelOutput
from statnlp._models.mixture import TopicScorer
from statnlp._runtime.output import refuse_overwriting
from statnlp._runtime.workspace import Workspace
from statnlp._text.documents import read_documents
from statnlp._text.files import TEXT_FORMATS
from statnlp._training.sources import DEFAULT_ORDER
from statnlp.topics import TopicMixture, _format_for


@click.group("topics")
def topics_command() -> None:
    """A language model that works out each document's topic as it reads.

    DOCUMENTS is a file of one document a line, JSON Lines, CSV, TSV, or a folder of files.

    \b
    Example:
      statnlp topics train posts.jsonl -k 20 --out posts.stm
      statnlp topics evaluate posts.stm new-posts.jsonl
    """


@topics_command.command("train")
@document_flags.documents
@click.option("--out", required=True, metavar="MODEL", help="The file to write.")
@click.option(
    "-k",
    "--n-topics",
    type=click.IntRange(min=1),
    default=10,
    metavar="K",
    help="The number of topics.  [default: 10]",
)
@flags.order
@smoothing_option
@prune_option
@flags.input_option(
    "--heldout", metavar="DOCUMENTS", help="Fit the weights on these, not on a tenth of the input."
)
@flags.vocabulary
@flags.tokenizing
@flags.reading
@click.option(
    "--format",
    type=click.Choice(["binary", "compact", "hashed", *TEXT_FORMATS]),
    help="That of MODEL, which is binary by default; or the same as --text-format.",
)
@document_flags.seed
@flags.threads
@flags.quiet
@flags.as_json
def train(
    paths: tuple[str, ...],
    out: str,
    order: int | None,
    heldout: str | None,
    format: str | None,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Cluster documents, and train an n-gram model for each cluster beside the general one.

    \b
    Example:
      statnlp topics train posts.jsonl -k 20 --tokenizer words --out posts.stm
    """
    flags.refuse_sharing_stdout(out, as_json)
    refuse_overwriting(out, [*paths, heldout, options["vocab"], options["lexicon"], options["tokenizer"]])
    if format in TEXT_FORMATS:
        options["text_format"], format = format, None
    reading = flags.take_reading(options)
    flags.open_word_lists(options, reading)
    saving = SaveOptions(format=format or _format_for(out))
    with ModelOutput(out, saving, TopicScorer) as output, Workspace() as workspace:
        mixture = TopicMixture.train(
            read_documents(*paths, **reading),
            order=DEFAULT_ORDER if order is None else order,
            heldout=None if heldout is None else read_documents(heldout, **reading),
            progress=shows_progress(quiet),
            **options,
        )
        Destination(output).write(mixture._data, workspace)
    if as_json:
        print_json({name: getattr(mixture, name) for name in ("priors", "weights", "telling_words")})
    elif not quiet and out not in flags.STANDARD_OUTPUT:
        topics = enumerate(zip(mixture.priors, mixture.weights, mixture.telling_words, strict=True))
        rows = [
            (at, f"{prior:.1%}", f"{weight:.2f}", ", ".join(words)) for at, (prior, weight, words) in topics
        ]
        print_table(rows, ("Topic", "Documents", "Weight", "Words"), align=">>><")


@topics_command.command("evaluate")
@flags.model
@document_flags.documents
@flags.only_reading
@flags.no_verify
@flags.threads
@flags.quiet
@flags.as_json
def evaluate(model_path: str, paths: tuple[str, ...], quiet: bool, as_json: bool, **options: Any) -> None:
    """Measure the perplexity of a topic mixture on documents, beside that of its general model alone.

    \b
    Example:
      statnlp topics evaluate posts.stm new-posts.jsonl
    """
    mixture = TopicMixture.load(model_path, verify=options.pop("verify"))
    texts = read_documents(*paths, **flags.take_reading(options)).texts
    adapted, general = (
        model.evaluate(texts, progress=shows_progress(quiet), **options)
        for model in (mixture, mixture.general)
    )
    if as_json:
        print_json(asdict(adapted) | {"general": asdict(general)})
        return
    print(f"{len(texts):,} documents, {adapted.tokens:,} tokens, {adapted.oovs / adapted.tokens:.2%} OOVs")
    rows = [
        (name, f"{each.cross_entropy:.4f}", f"{each.perplexity:.4f}", f"{each.perplexity_excluding_oovs:.4f}")
        for name, each in (("Topic mixture", adapted), ("General model", general))
    ]
    print_table(rows, ("", "Bits a token", "Perplexity", "Excluding OOVs"))
