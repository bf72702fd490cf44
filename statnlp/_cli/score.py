"""The commands that apply a model: `score`, `evaluate`, `predict` and `generate`."""

import sys
from dataclasses import asdict, fields
from itertools import chain
from typing import Any

import click

from statnlp._cli import flags
from statnlp._cli.printing import (
    print_fields,
    print_json,
    print_table,
    safe_on_terminal,
    shows_progress,
    tell,
    tell_summary,
)
from statnlp._model import Model, load
from statnlp._score import score_files
from statnlp._scoring.evaluate import Evaluation
from statnlp._scoring.files import cutoffs_text
from statnlp._scoring.generate import DEFAULT_MAX_WORDS, Sampling
from statnlp._streaming.files import check_names
from statnlp._streaming.shards import is_folder
from statnlp._text.corpus import as_source
from statnlp._text.vocabulary import UNK
from statnlp.errors import _warn

_THRESHOLDS = ("min_perplexity", "max_perplexity", "max_difference", "keep")


@click.command("score")
@flags.model
@flags.texts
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
@flags.input_option(
    "--minus",
    type=flags.INPUT,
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
    type=flags.CommaList(float, "0.3,0.6"),
    metavar="Q,Q",
    help="Label head, middle and tail by these quantiles, such as 0.3,0.6, ranked as for --keep.",
)
@click.option(
    "--cutoffs",
    type=flags.CommaList(float, "250,600"),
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
@flags.tokenizing
@flags.only_reading
@flags.model_encoding
@flags.no_verify
@flags.threads
@flags.temp_dir
@flags.scheduler
@flags.quiet
@flags.as_json
def score_command(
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
    corpus, progress = flags.take_corpus(texts, options), shows_progress(quiet)
    source = as_source(corpus)
    if not is_folder(out):
        source.size()  # Refuses a missing text before a large model is read.
        check_names(source, [out, options["rejected"]], [model_path, minus])
    is_filtering = any(options[name] is not None for name in _THRESHOLDS)
    loading = flags.take_loading(options, model_encoding, progress)
    read = _load_for_ccnet if ccnet else load
    model, other = read(model_path, **loading), None if minus is None else read(minus, **loading)
    progress &= not (out == "-" and sys.stdout.isatty())  # The bar would run through the rows.
    with flags.connected(scheduler) as executor:
        summary = score_files(
            model,
            corpus,
            out=out,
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
        tell_summary(summary, is_filtering)


def _load_for_ccnet(path: str, **loading: Any) -> Model:
    from statnlp.compat import ccnet

    for name in ("lowercase", "unk", "fold"):
        if loading.pop(name):
            raise click.UsageError(f"--ccnet normalises the text by its own rules; leave out --{name}")
    return ccnet.load(path, **loading)


@click.command("evaluate")
@flags.model
@flags.texts
@flags.tokenizing
@flags.only_reading
@flags.model_encoding
@flags.no_verify
@flags.temp_dir
@flags.scheduler
@flags.threads
@flags.quiet
@flags.as_json
def evaluate_command(
    model_path: str, texts: tuple[str, ...], model_encoding: str, quiet: bool, as_json: bool, **options: Any
) -> None:
    """Measure a model's perplexity on text with one sentence a line. Lower is better.

    \b
    Example:
      statnlp evaluate model.slm test.txt
    """
    corpus, progress = flags.take_corpus(texts, options), shows_progress(quiet)
    as_source(corpus).size()  # Refuses a missing text before a large model is read.
    temp_dir, scheduler = options.pop("temp_dir"), options.pop("scheduler")
    model = load(model_path, encoding=model_encoding, progress=progress, **options)
    with flags.connected(scheduler) as executor:
        result = model.evaluate(
            corpus, threads=options["threads"], executor=executor, temp_dir=temp_dir, progress=progress
        )
    _print_evaluation(result, as_json)


def _print_evaluation(result: Evaluation, as_json: bool) -> None:
    if as_json:
        print_json(asdict(result))
        return
    print_fields(
        {
            "Sentences": f"{result.sentences:,}",
            "Tokens": f"{result.tokens:,}",
            "OOVs": f"{result.oovs:,} ({result.oovs / result.tokens:.2%})",
            **({"Zero probabilities": f"{result.zeros:,}"} if result.zeros else {}),
            "Log10 probability": f"{result.logprob:.4f}",
            "Cross-entropy": f"{result.cross_entropy:.4f} bits",
            "Perplexity": f"{result.perplexity:.4f}",
            "Perplexity excluding OOVs": f"{result.perplexity_excluding_oovs:.4f}",
        }
    )


@click.command("predict")
@flags.model
@click.argument("context", nargs=-1, metavar="CONTEXT")
@click.option(
    "--top", type=click.IntRange(min=1), default=10, show_default=True, metavar="N", help="Words to list."
)
@click.option("--prefix", metavar="TEXT", help="List only the words that start so, to complete one.")
@click.option("--markers/--no-markers", default=True, help="Whether </s> and <unk> may be listed.")
@flags.tokenizing
@flags.model_encoding
@flags.no_verify
@flags.threads
@flags.quiet
@flags.as_json
def predict_command(
    model_path: str,
    context: tuple[str, ...],
    top: int,
    prefix: str | None,
    markers: bool,
    model_encoding: str,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """List the likeliest words after CONTEXT. Start it with <s> for the start of a sentence.

    \b
    Example:
      statnlp predict model.slm "<s> the" --top 5
      statnlp predict model.slm "<s> the" --prefix kn
    """
    if not context and prefix is None:
        raise click.UsageError("Missing argument 'CONTEXT'.")
    model = load(model_path, encoding=model_encoding, progress=shows_progress(quiet), **options)
    predictions = model.predict(" ".join(context), top=top, prefix=prefix or "", markers=markers)
    words, ids = model._text.context_tokens(" ".join(context))
    if model.order > 1 and len(ids) and ids[-1] == UNK and words[-1] != b"<unk>":
        _warn(f"the model does not know {words[-1].decode(errors='replace')!r:.60}, so it counts as <unk>")
    if as_json:
        print_json([prediction._asdict() for prediction in predictions])
    else:
        print_table(((word, f"{probability:#.4g}") for word, probability in predictions), align="<<")


@click.command("generate", context_settings={"show_default": True})
@flags.model
@click.option("-n", "--count", type=click.IntRange(min=0), default=5, metavar="N", help="Sentences to draw.")
@click.option("--prompt", default="", metavar="WORDS", help="The start of every sentence.")
@click.option(
    "--temperature",
    default=1.0,
    metavar="T",
    help="Below 1 favours likely words, and above 1 unlikely ones; 0 always takes the likeliest.",
)
@click.option("--top-k", type=click.IntRange(min=1), metavar="K", help="Draw from the K likeliest words.")
@click.option(
    "--top-p", default=1.0, metavar="P", help="Draw from the fewest words that hold this share of the mass."
)
@click.option(
    "--max-words",
    type=click.IntRange(min=1),
    default=DEFAULT_MAX_WORDS,
    metavar="N",
    help="The most tokens to add to the prompt.",
)
@click.option("--allow-unk", is_flag=True, help="Let <unk> be drawn.")
@flags.seed
@flags.tokenizing
@flags.model_encoding
@flags.no_verify
@flags.threads
@flags.quiet
@flags.as_json
def generate_command(
    model_path: str, count: int, prompt: str, model_encoding: str, quiet: bool, as_json: bool, **options: Any
) -> None:
    """Sample sentences from a model, one a line.

    \b
    Example:
      statnlp generate model.slm --count 3 --prompt "the" --top-p 0.9 --seed 0
    """
    sampling = Sampling(**{field.name: options.pop(field.name) for field in fields(Sampling)})
    model = load(model_path, encoding=model_encoding, progress=shows_progress(quiet), **options)
    batches = model._generator.batches(count, prompt, sampling)
    if as_json:
        print_json(list(chain.from_iterable(batches)))
        return
    for batch in batches:
        print("\n".join(map(safe_on_terminal, batch)))
