"""`statnlp cluster`."""

import os
import re
import warnings
from contextlib import ExitStack
from typing import Any

import click

from statnlp._cli import document_flags, flags
from statnlp._cli.printing import print_json, shows_progress
from statnlp._runtime.input import PathLike, is_stream, spooled
from statnlp._runtime.output import Output, refuse_overwriting
from statnlp._runtime.plots import plot_format
from statnlp._runtime.spilling import Scratch, new_path, scratch_errors
from statnlp._text.corpus import Corpus, TextSource
from statnlp._text.files import is_parquet, named_format
from statnlp._text.tables.writer import check_parquet_output, check_table_name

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
@click.option(
    "--out", metavar="FILE", help="Write a row for each document: CSV, .tsv, .jsonl, .json or .parquet."
)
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
@flags.resources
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

    from statnlp.cluster._model_file import check_name
    from statnlp.cluster._plot import figure_of
    from statnlp.cluster._summary import summarise

    check_name(targets.get("save", "-"))
    format = plot_format(targets["plot"]) if "plot" in targets else ""
    model = document_flags.take_model(_estimator(method, options), options)
    with ExitStack() as stack:
        outputs = {name: stack.enter_context(Output(path)) for name, path in targets.items()}
        executor = stack.enter_context(flags.connected(options["scheduler"]))
        scratch = stack.enter_context(Scratch(options["temp_dir"]))
        # The rows of --out come from a second reading, which a pipe would not allow.
        inputs = [_copied(path, scratch) if "out" in outputs and is_stream(path) else path for path in paths]
        with document_flags.fitting(model, inputs, options, executor) as fit:
            choice = _choose(model.estimator, fit, n_clusters) if isinstance(n_clusters, range) else None
            model.estimator.set_params(n_clusters=choice.n_clusters if choice else n_clusters)
            fit.fit(typical=options["typical"])
        del fit
        summary = summarise(model, model._tally, top=options["top"], choice=choice)
        if "out" in outputs:
            _write_rows(model, inputs, outputs["out"], options, executor)
        if "save" in outputs:
            model._write(outputs["save"])
        if "plot" in outputs:
            outputs["plot"].write(figure_of(summary, model.estimator).image(format))
    if options["as_json"]:
        print_json(summary.as_dict())
    elif not {*flags.STANDARD_OUTPUT} & {*targets.values()} and not (options["quiet"] and targets):
        print(summary.report())


def _copied(pipe: str, scratch: Scratch) -> PathLike:
    with scratch_errors(scratch.folder):
        return spooled(pipe, new_path(scratch.folder))


def _write_rows(
    model: Any, paths: list[PathLike], out: Output, options: dict[str, Any], executor: Any
) -> None:
    corpus, progress = Corpus(*paths, **flags.take_reading(dict(options))), shows_progress(options["quiet"])
    how = {name: options[name] for name in ("keep_columns", "id_field", "label_field", "threads", "temp_dir")}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "skipped .* malformed")  # The first reading has said so.
        model.label_files(corpus, out=out, executor=executor, progress=progress, **how)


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
    check_table_name(targets.get("out", "-"), parquet=True)
    if named_format(targets.get("out", "-")) == "parquet":  # Only then are the folders listed here.
        check_parquet_output(targets["out"], all(map(is_parquet, TextSource(paths).paths)))
    for name, target in targets.items():
        flags.refuse_sharing_stdout(target, options["as_json"], option=f"--{name}")
        refuse_overwriting(target, [*paths, *options["stop_words"]], f"--{name}")


def _estimator(method: str, options: dict[str, Any]) -> Any:
    from statnlp.cluster import KMeans, MultinomialMixture

    names = ("n_init", "max_iter", "threads", *(_EM_OPTIONS if method == "em" else ()))
    settings = {name: options[name] for name in names if options[name] is not None}
    settings |= {"random_state": options["seed"], "progress": shows_progress(options["quiet"])}
    return KMeans(spherical=True, **settings) if method == "kmeans" else MultinomialMixture(**settings)


def _choose(mixture: Any, fit: Any, candidates: range) -> Any:
    from sklearn.base import clone

    from statnlp.cluster import choose_n_clusters

    matrix = fit.sample(candidates[-1], mixture.random_state)
    # Restarts keep one unlucky run from deciding. On a large collection they cost too much.
    if matrix.nnz > _LARGE and not document_flags.given("n_init"):
        mixture = clone(mixture).set_params(n_init=1)
    if candidates[-1] <= matrix.shape[0]:  # Any more are refused for their own sake.
        fit.claim_fit(matrix.shape[0], mixture, candidates[-1])
    return choose_n_clusters(matrix, candidates, mixture=mixture)
