"""`statnlp cluster`."""

import os
import re
from contextlib import ExitStack
from typing import Any

import click

from statnlp.cli import _document_rows, _documents, _options
from statnlp.cli._cluster_report import describe, print_report
from statnlp.cli._printing import print_json, shows_progress
from statnlp.storage._output import Output, refuse_overwriting
from statnlp.storage._plots import plot_format
from statnlp.text._table_output import check_table_name

_EM_OPTIONS = ("alpha", "anneal", "hard")
_LARGE = 200_000  # non-zeros


def _parse_clusters(_: click.Context, __: click.Parameter, value: str) -> int | range:
    if re.fullmatch(r"[1-9][0-9]{0,9}(:[1-9][0-9]{0,9}){0,2}", value):
        first, *rest = map(int, value.split(":"))
        if not rest:
            return first
        if first <= rest[0]:
            return range(first, rest[0] + 1, *rest[1:])
    raise click.BadParameter(f"{value!r} is not a number such as 20, or a range such as 5:30 or 10:100:10")


@click.command("cluster")
@_documents.documents
@click.option(
    "-k",
    "--n-clusters",
    required=True,
    metavar="K",
    callback=_parse_clusters,
    help="The number of clusters, or a range such as 5:30 to choose from by held-out likelihood.",
)
@click.option(
    "--method",
    type=click.Choice(["em", "kmeans"]),
    default="em",
    show_default=True,
    help="A multinomial mixture, or spherical k-means on tf-idf.",
)
@click.option("--out", metavar="FILE", help="Write a row for each document: CSV, or .tsv, .jsonl or .json.")
@_documents.keep_columns
@click.option("--save", metavar="MODEL", help="Save the model, for 'statnlp classify predict'.")
@click.option("--plot", metavar="FILE", help="Draw the restarts and the words: .png, .svg or .pdf.")
@_documents.top
@click.option(
    "--typical",
    type=click.IntRange(min=0),
    default=3,
    metavar="N",
    help="Typical documents to show.  [default: 3]",
)
@_documents.reading(label_field=None)
@_documents.vocabulary(stop_words="auto", min_df="auto", max_df="auto")
@click.option("--n-init", type=click.IntRange(min=1), metavar="N", help="Random restarts.  [default: 4]")
@click.option("--max-iter", type=click.IntRange(min=1), metavar="N", help="Of a restart.  [default: 300]")
@click.option("--alpha", type=float, metavar="A", help="Added to each word count.  [default: 0.1]")
@click.option("--anneal/--no-anneal", default=None, help="--no-anneal gives textbook EM.")
@click.option("--hard", is_flag=True, default=None, help="Give each document wholly to one cluster.")
@_documents.seed
@_options.threads
@_options.quiet
@_options.as_json
def command(paths: tuple[str, ...], n_clusters: int | range, method: str, **options: Any) -> None:
    """Group documents by their words, and describe each group.

    DOCUMENTS is a file with one document a line, JSON Lines, CSV or TSV, or a folder of files.

    \b
    Example:
      statnlp cluster posts.csv --field body -k 20 --out clusters.csv
    """
    targets = {name: options[name] for name in ("out", "save", "plot") if options[name] is not None}
    _check_usage(paths, n_clusters, method, targets, options)

    from statnlp.cluster import DocumentModel, _model_file, _plot
    from statnlp.cluster._assignments import assign_rows

    _model_file.check_name(targets.get("save", "-"))
    format = plot_format(targets["plot"]) if "plot" in targets else ""
    vectorizer = _documents.take_vectorizer(options, tfidf=method == "kmeans")
    with ExitStack() as stack:
        outputs = {name: stack.enter_context(Output(path)) for name, path in targets.items()}
        documents = _documents.take_documents(paths, options)
        if documents.labels is not None:
            _documents.require_labels(documents, paths)
        _documents.warn_of_unspaced_text(documents, options["tokenizer"])
        matrix = vectorizer.fit_transform(documents.texts)
        estimator, choice = _fit(matrix, n_clusters, method, options)
        model = DocumentModel(estimator, vectorizer)
        report = describe(model, matrix, documents, choice, options["top"], options["typical"])
        if "out" in outputs:
            _document_rows.write_rows(outputs["out"], documents, "cluster", assign_rows(estimator, matrix))
        if "save" in outputs:
            model._write(outputs["save"])
        if "plot" in outputs:
            objective = "Log-likelihood with smoothing term" if method == "em" else "Inertia"
            sizes, words = ([cluster[key] for cluster in report["clusters"]] for key in ("size", "top_words"))
            runs, annealing = estimator.restart_objectives_, getattr(estimator, "n_anneal_iter_", 0)
            outputs["plot"].write(_plot.draw(format, runs, objective, annealing, sizes, words, choice))
    if options["as_json"]:
        print_json(report)
    elif not {*_options.STANDARD_OUTPUT} & {*targets.values()} and not (options["quiet"] and targets):
        print_report(report)


def _check_usage(
    paths: tuple[str, ...],
    n_clusters: int | range,
    method: str,
    targets: dict[str, str],
    options: dict[str, Any],
) -> None:
    if method == "kmeans" and (misplaced := _documents.given(*_EM_OPTIONS)):
        raise click.UsageError(f"{misplaced[0]} applies only to --method em")
    if method == "kmeans" and isinstance(n_clusters, range):
        raise click.UsageError(
            "k-means has no likelihood to choose by; give -k one number, or use --method em"
        )
    if options["keep_columns"] and "out" not in targets:
        raise click.UsageError("--keep-columns applies to the rows of --out; name a file for them")
    if len(set(map(os.path.realpath, targets.values()))) < len(targets):
        raise click.UsageError("--out, --save and --plot need different files")
    check_table_name(targets.get("out", "-"))
    for name, target in targets.items():
        _options.refuse_sharing_stdout(target, options["as_json"], option=f"--{name}")
        refuse_overwriting(target, [*paths, *options["stop_words"]], f"--{name}")


def _fit(matrix: Any, n_clusters: int | range, method: str, options: dict[str, Any]) -> tuple[Any, Any]:
    """The fitted estimator, and the choice among the candidates, if there were several."""
    from statnlp.cluster import KMeans, MultinomialMixture, choose_n_clusters

    names = ("n_init", "max_iter", "threads", *(_EM_OPTIONS if method == "em" else ()))
    settings = {name: options[name] for name in names if options[name] is not None}
    settings |= {"random_state": options["seed"], "progress": shows_progress(options["quiet"])}
    choice = None
    if isinstance(n_clusters, range):
        # Restarts keep one unlucky run from deciding. On a large collection they cost too much.
        restarts: dict[str, Any] = {"n_init": 1} if matrix.nnz > _LARGE else {}
        choice = choose_n_clusters(matrix, n_clusters, mixture=MultinomialMixture(**restarts | settings))
        n_clusters = choice.n_clusters
    if method == "kmeans":
        return KMeans(n_clusters, spherical=True, **settings).fit(matrix), choice
    return MultinomialMixture(n_clusters, **settings).fit(matrix), choice
