"""`statnlp topics`."""

from dataclasses import asdict
from typing import Any

import click

from statnlp.cli import _documents, _options
from statnlp.cli._printing import print_json, print_table, shows_progress
from statnlp.cli._train import prune_option, smoothing_option
from statnlp.counts._sources import DEFAULT_ORDER
from statnlp.formats._destination import Destination
from statnlp.formats._format import Saving
from statnlp.scorers._topics import TopicScorer
from statnlp.storage._output import refuse_overwriting
from statnlp.storage._workspace import Workspace
from statnlp.text._documents import read_documents
from statnlp.text._reading import FORMATS as TEXT_FORMATS
from statnlp.topics._mixture import TopicMixture, format_for


@click.group("topics")
def command() -> None:
    """A language model that works out each document's topic as it reads.

    DOCUMENTS is a file of one document a line, JSON Lines, CSV, TSV, or a folder of files.

    \b
    Example:
      statnlp topics train posts.jsonl -k 20 --out posts.stm
      statnlp topics evaluate posts.stm new-posts.jsonl
    """


@command.command("train")
@_documents.documents
@click.option("--out", required=True, metavar="MODEL", help="The file to write.")
@click.option(
    "-k",
    "--n-topics",
    type=click.IntRange(min=1),
    default=10,
    metavar="K",
    help="The number of topics.  [default: 10]",
)
@_options.order
@smoothing_option
@prune_option
@_options.input_option(
    "--heldout", metavar="DOCUMENTS", help="Fit the weights on these, not on a tenth of the input."
)
@_options.vocabulary
@_options.tokenizing
@_options.reading
@click.option(
    "--format",
    type=click.Choice(["binary", "compact", *TEXT_FORMATS]),
    help="That of MODEL, which is binary by default; or the same as --text-format.",
)
@_documents.seed
@_options.threads
@_options.quiet
@_options.as_json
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
    _options.refuse_sharing_stdout(out, as_json)
    refuse_overwriting(out, [*paths, heldout, options["vocab"], options["lexicon"], options["tokenizer"]])
    if format in TEXT_FORMATS:
        options["text_format"], format = format, None
    reading = _options.take_reading(options)
    _options.open_word_lists(options, reading)
    saving = Saving(format or format_for(out))
    with Destination(out, saving, TopicScorer) as destination, Workspace() as workspace:
        mixture = TopicMixture.train(
            read_documents(*paths, **reading),
            order=DEFAULT_ORDER if order is None else order,
            heldout=None if heldout is None else read_documents(heldout, **reading),
            progress=shows_progress(quiet),
            **options,
        )
        destination.write(mixture._model._data, workspace)
    if as_json:
        print_json({name: getattr(mixture, name) for name in ("priors", "weights", "telling_words")})
    elif not quiet and out not in _options.STANDARD_OUTPUT:
        topics = enumerate(zip(mixture.priors, mixture.weights, mixture.telling_words, strict=True))
        rows = [
            (at, f"{prior:.1%}", f"{weight:.2f}", ", ".join(words)) for at, (prior, weight, words) in topics
        ]
        print_table(rows, ("Topic", "Documents", "Weight", "Words"), align=">>><")


@command.command("evaluate")
@_options.model
@_documents.documents
@_options.only_reading
@_options.no_verify
@_options.threads
@_options.quiet
@_options.as_json
def evaluate(model_path: str, paths: tuple[str, ...], quiet: bool, as_json: bool, **options: Any) -> None:
    """Measure the perplexity of a topic mixture on documents, beside that of its general model alone.

    \b
    Example:
      statnlp topics evaluate posts.stm new-posts.jsonl
    """
    mixture = TopicMixture.load(model_path, verify=options.pop("verify"))
    texts = read_documents(*paths, **_options.take_reading(options)).texts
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
