"""`score_files`."""

import math
import os
from collections.abc import Sequence
from typing import Any, BinaryIO

from statnlp._model import Model, text_scorer
from statnlp._runtime.input import PathLike
from statnlp._runtime.resources import Resources
from statnlp._scoring.evaluate import Models
from statnlp._scoring.files import ScoreSummary, ScoreTask, score_summary
from statnlp._scoring.options import FilterOptions, RowOptions, ScoreOptions, group_names, rising_pair
from statnlp._scoring.rows import with_file_ranks
from statnlp._streaming.shards import stream
from statnlp._text.corpus import Corpus, as_source
from statnlp.errors import OptionError


def score_files(
    model: Model,
    files: PathLike | Corpus | Sequence[os.PathLike[str]],
    *,
    out: PathLike | BinaryIO = "-",
    minus: Model | None = None,
    min_perplexity: float | None = None,
    max_perplexity: float | None = None,
    max_difference: float | None = None,
    keep: float | None = None,
    rejected: PathLike | BinaryIO | None = None,
    buckets: Sequence[float] | None = None,
    cutoffs: Sequence[float] | None = None,
    unk_penalty: float | None = None,
    tokens: bool = False,
    words: bool = False,
    group: str | Sequence[str] | None = None,
    json: bool = False,
    header: bool = False,
    prefix: str = "",
    skip_malformed: bool = False,
    threads: int | None = None,
    executor: Any = None,
    temp_dir: PathLike | None = None,
    progress: bool = False,
) -> ScoreSummary:
    """Score each line or record of some files and write the results in order, in constant memory.

    A row or record keeps its columns and gains logprob, tokens and perplexity. A plain
    line becomes a tab-separated row of the same figures or, where a threshold is given, stays as it is.

    out: a path, "-" or a binary stream. A suffix such as .gz compresses, and .parquet gives Parquet.
        A folder, which exists or ends in "/", gets an output for each file. A later run skips those that are
        finished, and replaces only these files' own outputs. If some files are bad, the rest are done before
        an InputError lists them.
    minus: a second model, for the cross-entropy difference of Moore-Lewis selection.
    min_perplexity, max_perplexity, max_difference: keep only the documents within these limits.
    keep: keep only the best share, such as 0.05, by perplexity or, with `minus`, by the difference.
    rejected: where to write the other documents.
    buckets: shares such as (0.3, 0.6). A column `bucket` says "head", "middle" or "tail" by those quantiles
        of a sample, ranked as for `keep`. `cutoffs` gives the two figures instead, as a summary has them.
    unk_penalty: as `Model.with_unk_penalty`, for both models.
    words, group: write a row for each word instead, as `Model.score_words` gives them.
    tokens: write a row for each token instead: its line, word, surprisal, order, oov and logprob.
    json: write JSON Lines in place of plain lines or tab-separated rows. So does an `out` named .jsonl.
    header: name the columns of a table that would have no header.
    prefix: goes before the names of the new fields.
    skip_malformed: leave out records that cannot be read, with one warning that counts them.
    executor: a Dask `Client` or a `concurrent.futures.Executor` whose workers share `temp_dir` and the files.
    """
    other = None if minus is None else text_scorer("minus", minus, unk_penalty)
    models = Models(text_scorer("model", model, unk_penalty), other)
    corpus = as_source(files).with_reading(skip_malformed=True) if skip_malformed else as_source(files)
    if not corpus.paths:
        raise OptionError(
            "score_files takes a path, a list of pathlib.Path or a Corpus of files; "
            "for documents in memory use Model.score_documents"
        )
    lowest, example = (0, "250,600") if minus is None else (-math.inf, "-0.5,0.5")
    filters = FilterOptions(
        min_perplexity=min_perplexity,
        max_perplexity=max_perplexity,
        max_difference=max_difference,
        keep=keep,
        buckets=rising_pair("buckets", buckets, 0, 1, "0.3,0.6"),
        cutoffs=rising_pair("cutoffs", cutoffs, lowest, math.inf, example),
    )
    rows = RowOptions(
        tokens=tokens, words=words, groups=group_names(group), json=json, header=header, prefix=prefix
    )
    options = ScoreOptions(
        reading=corpus.reading,
        filters=filters,
        rows=rows,
        has_minus=minus is not None,
        has_rejected=rejected is not None,
    )
    task = ScoreTask(models, with_file_ranks(options, corpus))
    resources = Resources(threads=threads, progress=progress, temp_dir=temp_dir, executor=executor)
    return score_summary(stream(task, corpus, out, rejected, resources))
