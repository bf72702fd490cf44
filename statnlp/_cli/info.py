"""`statnlp info`."""

import json
from dataclasses import asdict
from typing import Any

import click
import numpy as np

from statnlp._cli import flags
from statnlp._cli.printing import print_fields, print_json, shows_progress
from statnlp._counts import Counts
from statnlp._model import Model
from statnlp._models.base import BackoffScorer, LoadOptions, Scorer
from statnlp._models.binary import ENCODINGS, read_model
from statnlp._models.compact import CompactScorer
from statnlp._models.files import format_of
from statnlp._models.hashed import HashedScorer
from statnlp._models.kenlm.model import KenlmScorer
from statnlp._models.trie import COUNTS, PackedScorer, describe_counts, read_counts
from statnlp._runtime.container import Container
from statnlp._runtime.input import open_input
from statnlp._runtime.workspace import Workspace
from statnlp._text.files import check_encoding
from statnlp._training.convert import sum_errors
from statnlp.errors import FormatError, _warn

_ESTIMATORS = {"em": "MultinomialMixture", "kmeans": "KMeans", "naive-bayes": "NaiveBayes"}


@click.command("info")
@flags.model
@click.option(
    "--check",
    is_flag=True,
    help="Fail if the file is damaged, and report how far a model's histories are from summing to 1.",
)
@flags.only_model_encoding
@flags.threads
@flags.quiet
@flags.as_json
def info_command(model_path: str, check: bool, quiet: bool, as_json: bool, **options: Any) -> None:
    """Describe a model or a counts file: its size, how it reads text and how it was made.

    \b
    Example:
      statnlp info model.slm --check
    """
    threads, progress, container = options["threads"], shows_progress(quiet), None
    check_encoding(options["encoding"])
    with open_input(model_path) as stream:
        if (format := format_of(stream)).family == "binary":  # which may hold other things than a model
            container = Container.from_stream(stream, model_path, verify=check, threads=threads)
        else:
            data = format.read(stream, model_path, LoadOptions(progress=progress, verify=check, **options))
    if container is None or container.kind in ENCODINGS:
        model = Model._of(data if container is None else read_model(container))
        facts = _model_facts(model, container)
        if check:
            facts |= _checked_facts(model._data.scorer, threads, progress)
    elif container.kind == COUNTS:
        facts = describe_counts(container)
        if check:
            read_counts(container)
    elif container.kind == "document model":
        facts = {"kind": container.kind} | _document_model_facts(container, check)
    else:
        facts = {"kind": container.kind}
    if check:
        facts.setdefault("check", "passed")
    print_facts(facts, as_json)


def _model_facts(model: Model, container: Container | None) -> dict[str, Any]:
    scorer, file = model._data.scorer, model._data.file
    described = {name: getattr(model, name) for name in ("order", "ngram_counts", "settings")}
    format = file and file.format
    stored = {} if container is None else _size_facts(scorer, container.size, format)
    return {"kind": scorer.kind, "format": format} | stored | scorer.facts() | described


def _size_facts(scorer: Scorer, file_bytes: int, format: str | None) -> dict[str, Any]:
    models = scorer.backoff_models
    if not any(isinstance(each, PackedScorer) for each in models):
        return {}
    forms = dict.fromkeys(map(_form, models))
    ngrams = sum(sum(each.ngram_counts) for each in models)
    values = {} if list(forms) == [format] else {"values": "; ".join(forms)}
    return values | {"bytes_per_ngram": file_bytes / ngrams}


def _form(model: BackoffScorer) -> str:
    if isinstance(model, CompactScorer):
        return model.form
    return (
        "hashed"
        if isinstance(model, HashedScorer)
        else "kenlm"
        if isinstance(model, KenlmScorer)
        else "plain"
    )


def _checked_facts(scorer: Scorer, threads: int | None, progress: bool) -> dict[str, Any]:
    scorer.check()
    if not isinstance(scorer, BackoffScorer):
        return {}
    if not scorer.lists_ngrams:
        reason = "are too many to unpack" if scorer.has_words else "cannot be unpacked without its words"
        _warn(f"this file has no checksum, and its n-grams {reason}, so they were not checked")
        return {"check": "passed, but for the n-grams"}
    with Workspace(threads, progress) as workspace:
        return asdict(sum_errors(scorer.to_trie(workspace), workspace))


def _document_model_facts(container: Container, check: bool) -> dict[str, Any]:
    settings = container.settings
    if check:
        from statnlp.cluster._document_model import read

        read(container, None)
    try:
        facts: dict[str, Any] = {"estimator": _ESTIMATORS[settings["method"]]}
        if settings["classes"]:
            facts["classes"] = settings["classes"]
        else:
            facts["n_clusters"] = len(container.array("weights", np.float64))
        facts["words"] = len(container.array("idf", np.float64))
        facts["ngram_range"] = settings["vectorizer"].get("ngram_range", [1, 1])
        return facts | {"settings": settings["tokenizer"]}
    except (KeyError, TypeError, AttributeError):
        raise FormatError(
            f"{container.name} has settings that this statnlp does not know; upgrade statnlp"
        ) from None


def counts_facts(counts: Counts) -> dict[str, Any]:
    names = ("order", "sentences", "tokens", "ngram_counts", "settings")
    return {"kind": COUNTS} | {name: getattr(counts, name) for name in names}


def print_facts(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        print_fields({name.replace("_", " ").capitalize(): _shown(value) for name, value in _flat(facts)})


def _flat(facts: dict[str, Any]) -> list[tuple[str, Any]]:
    rows: list[tuple[str, Any]] = []
    for name, value in facts.items():
        if name == "ngram_counts":
            rows += [(f"{order}-grams", size) for order, size in enumerate(value, 1)]
        elif name == "worst_history":
            rows.append((name, value or "the empty one"))
        elif name != "bounds" or any(value):  # Fixed lambdas have none.
            rows += _flat(value) if isinstance(value, dict) else [(name, value)]
    return rows


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    if isinstance(value, list | tuple):
        is_nested = any(isinstance(item, list | tuple) for item in value)
        return (" / " if is_nested else " ").join(map(_shown, value))
    return value if isinstance(value, str) else json.dumps(value)
