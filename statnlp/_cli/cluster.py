"""`statnlp cluster`, and what it says about its clusters."""

import os
import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import click
import numpy as np

from statnlp._cli import document_flags, flags
from statnlp._cli.printing import print_fields, print_json, print_table, safe, shows_progress
from statnlp._runtime.output import Output, refuse_overwriting
from statnlp._runtime.plots import plot_format
from statnlp._runtime.terminal import WIDTH, shortened, wrapped
from statnlp._text.documents import Documents
from statnlp._text.tables.writer import check_table_name

_EM_OPTIONS = ("alpha", "anneal", "hard")
_LARGE = 200_000  # non-zeros
_LARGEST_TABLE = 50  # clusters or labels


def _parse_clusters(_: click.Context, __: click.Parameter, value: str) -> int | range:
    if re.fullmatch(r"[1-9][0-9]{0,9}(:[1-9][0-9]{0,9}){0,2}", value):
        first, *rest = map(int, value.split(":"))
        if not rest:
            return first
        if first <= rest[0]:
            return range(first, rest[0] + 1, *rest[1:])
    raise click.BadParameter(f"{value!r} is not a number such as 20, or a range such as 5:30 or 10:100:10")


class _Alpha(click.ParamType):
    name = "alpha"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == "auto" else click.FLOAT.convert(value, param, ctx)


@click.command("cluster")
@document_flags.documents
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
@document_flags.keep_columns
@click.option("--save", metavar="MODEL", help="Save the model, for 'statnlp classify predict'.")
@click.option("--plot", metavar="FILE", help="Draw the restarts and the words: .png, .svg or .pdf.")
@document_flags.top
@click.option(
    "--typical",
    type=click.IntRange(min=0),
    default=3,
    metavar="N",
    help="Typical documents to show.  [default: 3]",
)
@document_flags.reading(label_field=None)
@document_flags.vocabulary(stop_words="auto", min_df="auto", max_df="auto")
@click.option("--n-init", type=click.IntRange(min=1), metavar="N", help="Random restarts.  [default: 4]")
@click.option("--max-iter", type=click.IntRange(min=1), metavar="N", help="Of a restart.  [default: 300]")
@click.option("--alpha", type=_Alpha(), metavar="A", help="Added to each word count.  [default: auto]")
@click.option("--anneal/--no-anneal", default=None, help="--no-anneal gives textbook EM.")
@click.option("--hard", is_flag=True, default=None, help="Give each document wholly to one cluster.")
@document_flags.seed
@flags.threads
@flags.quiet
@flags.as_json
def cluster_command(paths: tuple[str, ...], n_clusters: int | range, method: str, **options: Any) -> None:
    """Group documents by their words, and describe each group.

    DOCUMENTS is a file with one document a line, JSON Lines, CSV or TSV, or a folder of files.

    \b
    Example:
      statnlp cluster posts.csv --field body -k 20 --out clusters.csv
    """
    targets = {name: options[name] for name in ("out", "save", "plot") if options[name] is not None}
    _check_usage(paths, n_clusters, method, targets, options)

    from statnlp.cluster import _document_model, _plot
    from statnlp.cluster._document_model import assign_rows

    _document_model.check_name(targets.get("save", "-"))
    format = plot_format(targets["plot"]) if "plot" in targets else ""
    model = document_flags.take_model(_estimator(method, options), options)
    with ExitStack() as stack:
        outputs = {name: stack.enter_context(Output(path)) for name, path in targets.items()}
        documents = document_flags.take_documents(paths, options)
        if documents.labels is not None:
            document_flags.require_labels(documents, paths)
        document_flags.warn_of_unspaced_text(documents, options["tokenizer"])
        estimator, matrix = model.estimator, model.vectorizer.fit_transform(documents.texts)
        choice = _choose(estimator, matrix, n_clusters) if isinstance(n_clusters, range) else None
        estimator.set_params(n_clusters=choice.n_clusters if choice else n_clusters).fit(matrix)
        report = _describe(model, matrix, documents, choice, options["top"], options["typical"])
        if "out" in outputs:
            document_flags.write_assignments(
                outputs["out"], documents, "cluster", assign_rows(estimator, matrix)
            )
        if "save" in outputs:
            model._write(outputs["save"])
        if "plot" in outputs:
            objective = "Log-likelihood with smoothing term" if method == "em" else "Inertia"
            sizes, words = ([cluster[key] for cluster in report["clusters"]] for key in ("size", "top_words"))
            runs, annealing = estimator.restart_objectives_, getattr(estimator, "n_anneal_iter_", 0)
            outputs["plot"].write(_plot.draw(format, runs, objective, annealing, sizes, words, choice))
    if options["as_json"]:
        print_json(report)
    elif not {*flags.STANDARD_OUTPUT} & {*targets.values()} and not (options["quiet"] and targets):
        _print_report(report)


def _check_usage(
    paths: tuple[str, ...],
    n_clusters: int | range,
    method: str,
    targets: dict[str, str],
    options: dict[str, Any],
) -> None:
    if method == "kmeans" and (misplaced := document_flags.given(*_EM_OPTIONS)):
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
        flags.refuse_sharing_stdout(target, options["as_json"], option=f"--{name}")
        refuse_overwriting(target, [*paths, *options["stop_words"]], f"--{name}")


def _estimator(method: str, options: dict[str, Any]) -> Any:
    from statnlp.cluster import KMeans, MultinomialMixture

    names = ("n_init", "max_iter", "threads", *(_EM_OPTIONS if method == "em" else ()))
    settings = {name: options[name] for name in names if options[name] is not None}
    settings |= {"random_state": options["seed"], "progress": shows_progress(options["quiet"])}
    return KMeans(spherical=True, **settings) if method == "kmeans" else MultinomialMixture(**settings)


def _choose(mixture: Any, matrix: Any, candidates: range) -> Any:
    from sklearn.base import clone

    from statnlp.cluster import choose_n_clusters

    # Restarts keep one unlucky run from deciding. On a large collection they cost too much.
    if matrix.nnz > _LARGE and not document_flags.given("n_init"):
        mixture = clone(mixture).set_params(n_init=1)
    return choose_n_clusters(matrix, candidates, mixture=mixture)


def _describe(model: Any, matrix: Any, documents: Documents, choice: Any, top: int, typical: int) -> Any:
    """The report, as --json prints it. `choice` is the `NClustersChoice`, if there was one."""
    from statnlp.cluster import agreement

    estimator, fit = model.estimator, "inertia" if model.vectorizer.tfidf else "log_likelihood"
    found, count, has_words = estimator.labels_, estimator.n_clusters, np.diff(matrix.indptr) > 0
    sizes = np.bincount(found[has_words], minlength=count).tolist()
    parts = zip(sizes, model.top_words(top=top), model._typical(matrix, found, typical), strict=True)
    clusters: list[dict[str, Any]] = [
        {
            "cluster": cluster,
            "size": size,
            "top_words": words if size else [],
            "typical": [
                {"document": documents.names[at], "text": document_flags.excerpt(documents.texts[at])}
                for at in positions
            ],
        }
        for cluster, (size, words, positions) in enumerate(parts)
    ]
    if documents.labels is not None:
        pairs = Counter((int(found[at]), documents.labels[at]) for at in np.flatnonzero(has_words))
        for cluster in clusters:
            cluster["labels"] = {}
        for (number, label), size in pairs.most_common():
            if label is not None:
                clusters[number]["labels"][label] = size
    return {
        "documents": len(documents),
        "empty_documents": int(np.count_nonzero(~has_words)),
        "words": matrix.shape[1],
        "n_clusters": count,
        fit: getattr(estimator, f"{fit}_"),
        **({} if documents.labels is None else asdict(agreement(documents.labels, found))),
        "clusters": clusters,
        "held_out_log_likelihoods": choice and choice.log_likelihoods,
        "held_out_standard_errors": choice and choice.standard_errors,
    }


def _print_report(report: dict[str, Any]) -> None:
    if report["held_out_log_likelihoods"]:
        _print_candidates(report)
    empty = report["empty_documents"]
    for cluster in report["clusters"]:
        size = cluster["size"]
        share = f"{size:,} document{'s' * (size != 1)} ({size / (report['documents'] - empty):.1%})"
        print(f"Cluster {cluster['cluster']}: {share if size else 'empty'}")
        if cluster["top_words"]:
            lines = wrapped(safe(document_flags.word_list(cluster["top_words"])), WIDTH - len("  Words: "))
            print("  Words: " + "\n         ".join(lines))
        for document in cluster["typical"]:
            name = safe(f"  [{document['document']}] ")
            print(name + shortened(safe(document["text"]), max(20, WIDTH - len(name))))
        print()
    if "purity" in report:
        _print_labels(report["clusters"])
    note = f" ({empty:,} with no known word, left out of the sizes)" if empty else ""
    fields = {"Documents": f"{report['documents']:,}{note}", "Vocabulary": f"{report['words']:,} words"}
    names = {"log_likelihood": "Log-likelihood", "inertia": "Inertia", "nmi": "NMI", "purity": "Purity"}
    print_fields(fields | {name: f"{report[key]:.4f}" for key, name in names.items() if key in report})


def _print_candidates(report: dict[str, Any]) -> None:
    values, errors = report["held_out_log_likelihoods"], report["held_out_standard_errors"]
    best = max(values.values())
    rows = [
        (k, f"{value:.4f}", f"{best - value:.4f}", f"{errors[k]:.4f}", "chosen" * (k == report["n_clusters"]))
        for k, value in values.items()
    ]
    header = ("Clusters", "Held-out log-\nlikelihood per word", "Gap to\nthe best", "Standard\nerror", "")
    print_table(rows, header, align=">>>><")
    print("The choice is the fewest clusters whose gap is within its standard error.\n")


def _print_labels(clusters: list[dict[str, Any]]) -> None:
    labels = sorted({label for cluster in clusters for label in cluster["labels"]})
    if max(len(labels), len(clusters)) > _LARGEST_TABLE:
        commonest = (
            [f"{shortened(label, 30)} ({size:,})" for label, size in each["labels"].items()][:3]
            for each in clusters
        )
        print_table(enumerate(map(", ".join, commonest)), ("Cluster", "Commonest labels"), align="><")
    else:
        print("Rows are labels; numbered columns are clusters.")
        rows = [(label, *(cluster["labels"].get(label, ".") for cluster in clusters)) for label in labels]
        print_table(rows, ("Label", *map(str, range(len(clusters)))))
    print()
