"""What the commands on documents share: their options and their input."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import click

from statnlp._cli import flags
from statnlp._cli.printing import shows_progress
from statnlp._runtime.input import PathLike, display_name
from statnlp._runtime.resources import Resources
from statnlp._text.corpus import Corpus
from statnlp._text.documents import Documents, read_documents
from statnlp._text.lint import unspaced_warning
from statnlp.errors import InputError, OptionError, _warn

VECTORIZER_OPTIONS = ("tokenizer", "lowercase", "fold", "ngram_range", "stop_words", "min_df", "max_df")
_GAP_MARKS = ("na", "n/a", "#n/a", "nan", "null")
_COMMENT = re.compile(r"(?:^|\s)[#|].*")  # Snowball's lists use a bar.


class _Limit(click.ParamType):
    name = "limit"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return value if value == "auto" else int(value) if value.isdecimal() else float(value)
        except ValueError:
            self.fail(f"{value!r} is not a number of documents, a fraction such as 0.5, or auto", param, ctx)


def _check_ngrams(_: click.Context, __: click.Parameter, lengths: tuple[int, ...]) -> tuple[int, ...]:
    if len(lengths) != 2 or not 1 <= lengths[0] <= lengths[1]:
        raise click.BadParameter("give the shortest and the longest length, such as 1,3 or 2,2")
    return lengths


documents = click.argument("paths", type=flags.INPUT, metavar="DOCUMENTS...", nargs=-1, required=True)
keep_columns = click.option(
    "--keep-columns", is_flag=True, help="Write each document's whole input row, with the results added."
)
seed = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="For the random choices.  [default: 0]",
)
top = click.option(
    "--top", type=click.IntRange(min=1), default=10, metavar="N", help="Top words to show.  [default: 10]"
)


def reading(label_field: str | None) -> flags.Decorator:
    """The arguments of `read_documents`."""
    return flags.together(
        flags.only_reading,
        flags.input_option(
            "--label-field",
            default=label_field,
            metavar="NAME",
            help="The column with the true labels. In a folder, they are the subfolders."
            + f"  [default: {label_field}]" * bool(label_field),
        ),
        flags.input_option(
            "--id-field", metavar="NAME", help="The column that names a document.  [default: its line]"
        ),
    )


def vocabulary(stop_words: str, min_df: str, max_df: str) -> flags.Decorator:
    """The arguments of `Vectorizer`. These defaults are only shown: `default_vectorizer` sets them."""
    shown: dict[str, Any] = {"show_default": True}
    limit: dict[str, Any] = {"type": _Limit(), "metavar": "N", **shown}
    return flags.together(
        click.option(
            "--tokenizer", default="words", metavar="NAME", help="words, whitespace or chars.", **shown
        ),
        click.option("--lowercase/--no-lowercase", default=True, help="Put the text in lower case.", **shown),
        click.option(
            "--fold/--no-fold", default=True, help="Drop invisible marks, and straighten quotes.", **shown
        ),
        click.option(
            "--ngrams",
            "ngram_range",
            type=flags.CommaList(int, "1,3"),
            callback=_check_ngrams,
            default="1,1",
            metavar="MIN,MAX",
            help="Count runs of so many words or, with --tokenizer chars, characters.",
            **shown,
        ),
        click.option(
            "--stop-words",
            multiple=True,
            default=[stop_words],
            metavar="LIST",
            help="english, none, auto or a file. Repeat it to join lists.",
            **shown,
        ),
        click.option("--min-df", default=min_df, help="Drop words in fewer documents than this.", **limit),
        click.option("--max-df", default=max_df, help="Drop words in more; 0.5 is half of them.", **limit),
    )


def take_documents(paths: Sequence[str], options: dict[str, Any]) -> Documents:
    names = [name for name in ("label_field", "id_field", "keep_columns") if name in options]
    return read_documents(
        *paths, **{name: options[name] for name in names}, **flags.take_reading(dict(options))
    )


@contextmanager
def fitting(model: Any, paths: Sequence[PathLike], options: dict[str, Any], executor: Any) -> Iterator[Any]:
    """A `StreamingFit` that has read the documents, and found nothing wrong with their labels."""
    from statnlp.cluster._streaming import streaming_fit

    corpus, progress = Corpus(*paths, **flags.take_reading(dict(options))), shows_progress(options["quiet"])
    resources = Resources(options["threads"], progress, options["memory"], options["temp_dir"], executor)
    with streaming_fit(model, corpus, resources, options["label_field"], options["id_field"]) as fit:
        if options["label_field"] is not None:
            require_labels(fit.documents.label_sizes, paths)
        _warn_of_unspaced_text(fit.documents, options["tokenizer"])
        yield fit


def take_model(estimator: Any, options: dict[str, Any]) -> Any:
    """An unfitted `DocumentModel`, whose features are the usual ones but for the options that were typed."""
    from statnlp.cluster import DocumentModel

    model, chosen = DocumentModel(estimator), options | {"stop_words": _stop_words(options)}
    model.vectorizer.set_params(**{name: chosen[name] for name in VECTORIZER_OPTIONS if given(name)})
    return model


def _stop_words(options: dict[str, Any]) -> str | list[str] | None:
    from statnlp.cluster._vectorizer import english_stop_words

    lists = [name for name in options["stop_words"] if name.lower() != "none"]
    files = [name for name in lists if name.lower() not in ("auto", "english")]
    if not files:
        return lists[-1].lower() if lists else None
    words = sorted(english_stop_words()) if len(files) < len(lists) else []
    for path in files:
        if not os.path.exists(path):
            raise OptionError(f"--stop-words takes english, none, auto or a file of words, not {path!r}")
        if os.path.isfile(path) and not os.path.getsize(path):
            raise InputError(
                f"the stop list {display_name(path)} is empty; to drop no word, give --stop-words none"
            )
        lines = read_documents(path, format="lines", encoding=options["encoding"], errors=options["errors"])
        words += [word for line in lines for word in _COMMENT.sub("", line).split()]
    return words


def given(*names: str) -> list[str]:
    """Those of these options that the user typed, as they are spelt."""
    context = click.get_current_context()
    return [
        "/".join(option.opts[-1:] + option.secondary_opts)
        for option in context.command.params
        if option.name in names
        and context.get_parameter_source(option.name) != click.core.ParameterSource.DEFAULT
    ]


def require_labels(sizes: Counter[str | None], paths: Sequence[PathLike]) -> None:
    """There must be some. Warns of two that look like spellings of one. `sizes` counts their documents."""
    distinct = sorted(filter(None, sizes))
    if not distinct:
        remedy = "put each label's files in a subfolder" if os.path.isdir(paths[0]) else "check --label-field"
        raise InputError(f"no document in {', '.join(map(display_name, paths))} has a label; {remedy}")
    if gaps := [label for label in distinct if label.lower() in _GAP_MARKS]:
        if 2 * sizes[gaps[0]] > sizes.total() - sizes[None]:
            raise InputError(
                f"most documents have the label {gaps[0]!r}, as R and databases write a missing one; "
                "leave those blank or, if it is a class, give it another name"
            )
        _warn(f"the label {gaps[0]!r} counts as a class; if it marks a missing label, leave that blank")
    spellings: dict[str, str] = {}
    for label in distinct:
        if (
            other := spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        ) != label:
            _warn(f"the labels {other!r} and {label!r} look alike, but count as two; spell them the same")
            break


def _warn_of_unspaced_text(texts: Iterable[str], tokenizer: str) -> None:
    sample = " ".join(text[:200] for text in islice(texts, 100))
    if tokenizer == "whitespace" and unspaced_warning(sample, tokenizer):
        _warn("the text has no spaces between its words, so a phrase counts as one; leave out --tokenizer")
