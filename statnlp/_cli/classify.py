"""`statnlp classify`."""

import sys
from collections import Counter
from dataclasses import asdict
from typing import Any

import click

from statnlp._cli import document_flags, flags
from statnlp._cli.printing import print_json, shows_progress, tell_summary
from statnlp._runtime.output import Output, refuse_overwriting
from statnlp._text.documents import merged
from statnlp.errors import InputError, _warn

_training = flags.together(
    document_flags.reading(label_field="label"),
    document_flags.vocabulary(stop_words="none", min_df="1", max_df="1.0"),
    click.option("--alpha", default=0.1, show_default=True, metavar="A", help="Added to each word count."),
)


@click.group("classify")
def classify_command() -> None:
    """Train and apply a Naive Bayes classifier.

    DOCUMENTS is JSON Lines, CSV or TSV with a text and a label, or a folder with a subfolder for each label.

    \b
    Example:
      statnlp classify train mail.csv --out mail.sdm
      statnlp classify predict mail.sdm new.txt
    """


@classify_command.command()
@document_flags.documents
@click.option("--out", required=True, metavar="MODEL", help="The file to write.")
@_training
@document_flags.top
@flags.threads
@flags.resources
@flags.quiet
@flags.as_json
def train(paths: tuple[str, ...], out: str, top: int, as_json: bool, **options: Any) -> None:
    """Train on labelled documents. Those with a blank label help too, through EM.

    \b
    Example:
      statnlp classify train mail.csv --label-field folder --out mail.sdm
    """
    from statnlp.cluster._model_file import check_name

    check_name(out)
    flags.refuse_sharing_stdout(out, as_json)
    refuse_overwriting(out, [*paths, *options["stop_words"]])
    model = _untrained(options)
    with Output(out) as output, flags.connected(options["scheduler"]) as executor:
        with document_flags.fitting(model, paths, options, executor) as fit:
            sizes = fit.documents.label_sizes
            _warn_of_odd_classes([size for label, size in sizes.items() if label is not None])
            fit.fit()
        model._write(output)
    if as_json:
        print_json(model.summary(top=top).as_dict())
    elif not options["quiet"] and out not in flags.STANDARD_OUTPUT:
        print(model.summary(top=top))


@classify_command.command()
@flags.model
@document_flags.documents
@click.option(
    "--out",
    default="-",
    metavar="PATH",
    help="CSV, or .tsv, .jsonl, .json or .parquet. FOLDER/ gets an output for each file, and a second run "
    "skips the finished ones.  [default: standard output]",
)
@click.option(
    "--keep", multiple=True, metavar="LABELS", help="Keep only documents with these labels, such as 0,1."
)
@click.option("--min-margin", type=float, metavar="M", help="Keep only documents with a margin of M or more.")
@click.option("--rejected", metavar="PATH", help="Write what --keep and --min-margin drop here.")
@document_flags.keep_columns
@click.option("--prefix", default="", metavar="TEXT", help="Goes before the names of the new columns.")
@document_flags.reading(label_field=None)
@flags.no_verify
@flags.threads
@flags.temp_dir
@flags.scheduler
@flags.quiet
@flags.as_json
def predict(
    model_path: str,
    paths: tuple[str, ...],
    out: str,
    keep: tuple[str, ...],
    scheduler: str | None,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Label or filter documents with a model from 'classify train' or 'cluster --save'.

    Writes a row for each document, in input order. A plain text file has one document a line. A filter and
    a folder as --out keep the input's format and columns.

    \b
    Example:
      statnlp classify predict mail.sdm new.txt --out labels.csv
      statnlp classify predict mail.sdm new.jsonl --keep work --min-margin 0.5 --out work.jsonl
      statnlp classify predict topics.sdm shards/ --out labelled/
    """
    corpus, model = flags.take_corpus(paths, options), _loaded(model_path, options)
    del options["verify"]
    # The bar would run through the rows.
    progress = shows_progress(quiet) and not (out == "-" and sys.stdout.isatty())
    with flags.connected(scheduler) as executor:
        summary = model.label_files(
            corpus, out=out, keep=keep or None, json=as_json, executor=executor, progress=progress, **options
        )
    if not quiet:
        tell_summary(summary, is_filtering=bool(keep) or options["min_margin"] is not None)


@classify_command.command()
@document_flags.documents
@click.option("--folds", type=int, metavar="K", help="Stratified cross-validation.  [default: 10]")
@click.option("--bootstrap", type=int, metavar="B", help="The .632 bootstrap, with this many runs.")
@flags.input_option(
    "--model", "model_path", type=flags.INPUT, metavar="MODEL", help="Test a saved model on the documents."
)
@flags.no_verify
@_training
@document_flags.seed
@flags.threads
@flags.quiet
@flags.as_json
def evaluate(
    paths: tuple[str, ...], folds: int | None, bootstrap: int | None, model_path: str | None, **options: Any
) -> None:
    """Estimate the accuracy, and show which classes are confused.

    \b
    Example:
      statnlp classify evaluate mail.csv --folds 5
      statnlp classify evaluate test.csv --model mail.sdm
    """
    if len(document_flags.given("folds", "bootstrap", "model_path")) > 1:
        raise click.UsageError("give only one of --folds, --bootstrap and --model")
    if model_path is not None and (
        misplaced := document_flags.given(*document_flags.VECTORIZER_OPTIONS, "alpha")
    ):
        raise click.UsageError(f"{misplaced[0]} applies to training, and a saved --model has its own")

    from statnlp.evaluation import evaluate_classifier

    model = _untrained(options) if model_path is None else _loaded(model_path, options)
    if model_path is not None and not hasattr(model.estimator, "classes_"):
        raise InputError(f"{model_path} holds clusters, not classes; use 'statnlp cluster --label-field'")
    documents = document_flags.take_documents(paths, options)
    labels: list[Any] = documents.labels or []
    document_flags.require_labels(Counter(labels), paths)
    if model_path is not None:  # A model trained from Python may have numbers as its classes.
        classes = {str(name): name for name in model.estimator.classes_.tolist()}
        labels = [classes.get(label, label) for label in merged(labels, classes)]
    elif folds is None and bootstrap is None:
        folds = max(2, min(10, len(labels) - labels.count(None)))
    how = {"seed": options["seed"], "progress": shows_progress(options["quiet"])}
    result = evaluate_classifier(model, documents.texts, labels, folds=folds, bootstrap=bootstrap, **how)
    if options["as_json"]:
        print_json(asdict(result) | {"precision": result.precision, "recall": result.recall})
    else:
        print(result)


def _warn_of_odd_classes(sizes: list[int]) -> None:
    if len(sizes) == 1:
        _warn("there is only one class, which every document will get; check --label-field")
    elif len(sizes) > 2 and max(sizes) == 1:
        _warn("every class has only one document, as if the labels were ids; check --label-field")


def _loaded(path: str, options: dict[str, Any]) -> Any:
    from statnlp.classify import DocumentModel

    return DocumentModel.load(path, threads=options["threads"], verify=options["verify"])


def _untrained(options: dict[str, Any]) -> Any:
    from statnlp.classify import NaiveBayes

    estimator = NaiveBayes(alpha=options["alpha"], threads=options["threads"])
    return document_flags.take_model(estimator, options)
