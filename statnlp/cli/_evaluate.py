"""`statnlp evaluate`."""

from dataclasses import asdict
from typing import Any

import click

from statnlp.cli import _options
from statnlp.cli._printing import print_fields, print_json, shows_progress
from statnlp.lm._loading import load
from statnlp.scoring._evaluating import Evaluation
from statnlp.text._corpus import as_source


@click.command("evaluate")
@_options.model
@_options.texts
@_options.tokenizing
@_options.only_reading
@_options.model_encoding
@_options.no_verify
@_options.temp_dir
@_options.scheduler
@_options.threads
@_options.quiet
@_options.as_json
def command(
    model_path: str, texts: tuple[str, ...], model_encoding: str, quiet: bool, as_json: bool, **options: Any
) -> None:
    """Measure a model's perplexity on text with one sentence a line. Lower is better.

    \b
    Example:
      statnlp evaluate model.slm test.txt
    """
    corpus, progress = _options.take_corpus(texts, options), shows_progress(quiet)
    as_source(corpus).size()  # Refuses a missing text before a large model is read.
    temp_dir, scheduler = options.pop("temp_dir"), options.pop("scheduler")
    model = load(model_path, encoding=model_encoding, progress=progress, **options)
    with _options.connected(scheduler) as executor:
        result = model.evaluate(
            corpus, threads=options["threads"], executor=executor, temp_dir=temp_dir, progress=progress
        )
    print_evaluation(result, as_json)


def print_evaluation(result: Evaluation, as_json: bool) -> None:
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
