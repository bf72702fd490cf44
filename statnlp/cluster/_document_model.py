"""`DocumentModel`: an estimator with its vocabulary, and what they say about documents."""

import copy
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from statnlp._runtime.container import Container
from statnlp._runtime.input import PathLike
from statnlp._runtime.output import Output
from statnlp._runtime.plots import figure_or_file
from statnlp._runtime.resources import Resources
from statnlp._streaming.shards import is_folder, stream
from statnlp._text.corpus import Corpus
from statnlp._text.documents import Documents, as_texts, document_source, plain_labels
from statnlp._text.files import named_format
from statnlp.cluster._assign import Assignments, assign_rows, choose, group_names, names_of, warn_of_unknown
from statnlp.cluster._kmeans import KMeans
from statnlp.cluster._labelling import LabelOptions, LabelSummary, LabelTask, kept_groups
from statnlp.cluster._merge import merged_estimator, merged_tally, partition
from statnlp.cluster._model_file import check_name, read, write
from statnlp.cluster._plot import figure_of
from statnlp.cluster._streaming import streamed_corpus, streaming_fit
from statnlp.cluster._summary import Summary, Tally, summarise, tally_of, typical_rows
from statnlp.cluster._vectorizer import Vectorizer
from statnlp.errors import InputError, OptionError, true_or_false, whole_number


class DocumentModel:
    """Labels raw text: a `MultinomialMixture`, `KMeans` or `NaiveBayes`, behind a `Vectorizer`.

    Give both parts fitted already, or call `fit`. Documents are strings, or a path to read them from.
    Without a `vectorizer`, the features are those of the command for that estimator: tf-idf for k-means,
    and every word for a classifier.
    """

    _tally: Tally | None = None  # of the training documents
    _path: str | None = None  # of the file that it was loaded from

    def __init__(self, estimator: Any, vectorizer: Vectorizer | None = None) -> None:
        if isinstance(estimator, type):
            raise OptionError(f"`estimator` takes an instance, such as {estimator.__name__}(), not the class")
        self.estimator = estimator
        self.vectorizer = default_vectorizer(estimator) if vectorizer is None else vectorizer

    def __repr__(self) -> str:
        return f"DocumentModel({self.estimator!r}, {self.vectorizer!r})"

    def fit(
        self,
        documents: Any,
        labels: Iterable[Any] | None = None,
        *,
        label_field: str | int | None = None,
        memory: int | str | None = None,
        temp_dir: PathLike | None = None,
        executor: Any = None,
    ) -> "DocumentModel":
        """Fit both parts. Files are streamed: a path, a folder, a list of `Path`s or a `Corpus`.

        label_field: the files' column with the labels, in place of `labels`.
        memory, temp_dir, executor: as for `statnlp.train`. They apply to files, and change no result.
        """
        estimator, corpus = self.estimator, streamed_corpus(self, documents)
        if labels is not None and label_field is not None:
            raise OptionError("give `labels` or `label_field`, not both")
        if corpus is not None:
            progress = getattr(estimator, "progress", False)
            resources = Resources(estimator.threads, progress, memory, temp_dir, executor)
            with streaming_fit(self, corpus, resources, label_field) as fit:
                fit.fit(labels)
            return self
        if any(option is not None for option in (label_field, memory, temp_dir, executor)):
            raise OptionError(
                "`label_field`, `memory`, `temp_dir` and `executor` apply to files, with statnlp's own "
                "estimators and no starting posteriors; give a path, or leave them out"
            )
        if labels is None and isinstance(estimator, ClassifierMixin):
            if not isinstance(documents, Documents) or documents.labels is None:
                raise OptionError("a classifier needs `labels`, one for each document")
            labels = documents.labels
        self._tally = None
        estimator.fit(self.vectorizer.fit_transform(documents), labels)
        return self

    def predict(self, documents: Any) -> np.ndarray:
        """Each document's cluster or class."""
        return self.label(documents)[0]

    def label(self, documents: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each document's cluster or class, and the confidence in it, from 0 to 1.

        The confidence is the posterior or, for k-means, 1 - nearest distance / second nearest.
        """
        groups, confidences, _ = choose(self.estimator, self.vectorizer.transform(documents))
        return names_of(self.estimator, groups), confidences

    def assign(self, documents: Any) -> Assignments:
        """As `label`, with a margin that ranks documents, and None for one without a known word."""
        return assign_rows(self.estimator, self.vectorizer.transform(documents))

    def label_files(
        self,
        files: PathLike | Corpus | Sequence[os.PathLike[str]],
        *,
        out: PathLike | BinaryIO = "-",
        keep: Any = None,
        min_margin: float | None = None,
        rejected: PathLike | BinaryIO | None = None,
        keep_columns: bool = False,
        id_field: str | int | None = None,
        label_field: str | int | None = None,
        json: bool = False,
        prefix: str = "",
        skip_malformed: bool = False,
        threads: int | None = None,
        executor: Any = None,
        temp_dir: PathLike | None = None,
        progress: bool = False,
    ) -> LabelSummary:
        """Label each line or record of some files and write the results in order, in constant memory.

        A document's row has its name, its cluster or class, the confidence, its start and the margin.

        out: a path, "-" or a binary stream. It gets CSV unless its suffix names another format.
            A folder, which exists or ends in "/", gets an output for each file, as with `score_files`.
            It is refused for a folder in which each file is one document.
        keep, min_margin: keep only the documents with this label, or one of these, and this margin or more.
        rejected: where to write the other documents.
        keep_columns: write each whole input row, with the results added. A filter, a folder and Parquet do so
            unasked, and in the input's own format; a filter passes plain lines on as they are.
        id_field, label_field: the columns with each document's name, and with its true label.
        json: write JSON Lines.
        prefix: goes before the names of the three new columns.
        skip_malformed: leave out records that cannot be read, with one warning that counts them.
        executor: a Dask `Client` or a `concurrent.futures.Executor` whose workers share `temp_dir` and files.
        """
        self.vectorizer.transform([])  # Refuses an unfitted model, and builds the index that threads share.
        check_is_fitted(self.estimator)
        is_sharded, names = is_folder(out), group_names(self.estimator)
        source = document_source(files, skip_malformed, as_shards=id_field is not None and not is_sharded)
        if is_sharded and source.whole_files:
            folder = source.folders[min(source.whole_files)]
            raise OptionError(
                f"each file in {folder} is one document, but a folder as `out` is for shards; "
                'name a file as `out` or, if each line is a document, give `Corpus(format="lines")`'
            )
        is_filter = (keep is not None or min_margin is not None) and not source.whole_files
        is_parquet = isinstance(out, str | os.PathLike) and named_format(out) == "parquet"
        options = LabelOptions(
            reading=source.reading,
            keep=kept_groups(self.estimator, keep),
            min_margin=min_margin,
            has_rejected=rejected is not None,
            keep_columns=true_or_false("keep_columns", keep_columns),
            is_sharded=is_sharded,
            whole_rows=keep_columns or is_sharded or is_filter or is_parquet,
            id_field=None if id_field is None else str(id_field),
            label_field=None if label_field is None else str(label_field),
            json=true_or_false("json", json),
            prefix=prefix,
        )
        task = LabelTask(self.estimator, self.vectorizer, options, source.root, self._path)
        threads = getattr(self.estimator, "threads", None) if threads is None else threads
        resources = Resources(threads=threads, progress=progress, temp_dir=temp_dir, executor=executor)
        _, documents, skipped, tally, reused = stream(task, source, out, rejected, resources)
        *sizes, unknown = (tally[str(group)] for group in range(len(names) + 1))
        warn_of_unknown(self.estimator, unknown, documents)
        by_label = dict(zip(names, sizes, strict=True))
        return LabelSummary(documents, tally["kept"], skipped, reused, by_label, unknown)

    def typical_documents(self, documents: Any, *, top: int = 3) -> list[list[int]]:
        """For each cluster or class, the positions of those of its documents that are nearest their mean.

        Nearness is the cosine of tf-idf rows, and the most typical comes first.
        """
        whole_number("top", top, 1)
        matrix = self.vectorizer.transform(documents)
        return typical_rows(self, matrix, choose(self.estimator, matrix).groups, top)

    def top_words(self, *, top: int = 10) -> list[list[tuple[str, float]]]:
        """The top words of each cluster or class, with their scores."""
        check_is_fitted(self.vectorizer)
        return self.estimator.top_words(self.vectorizer.words_, top=top)

    def summary(
        self, documents: Any = None, labels: Iterable[Any] | None = None, *, top: int = 10, typical: int = 3
    ) -> Summary:
        """Each cluster's or class's size and `top` words, as a table.

        Given `documents`, it counts those and finds the `typical` ones. Given their true `labels` too, or
        `Documents` that have some, it says how well they agree.
        """
        check_is_fitted(self.estimator)
        whole_number("typical", typical, 0)
        if documents is None:
            if labels is not None:
                raise OptionError("`labels` belong to documents; give those too")
            return summarise(self, self._training_tally(typical), top=top)
        found = as_texts(documents)
        if not isinstance(found, Documents):
            texts = list(found)
            found = Documents(texts, None, list(map(str, range(len(texts)))))
        if labels is not None:
            found = replace(found, labels=plain_labels(labels))
            if len(found.labels or ()) != len(found):
                raise InputError(f"there are {len(found):,} documents but {len(found.labels or ()):,} labels")
        tally = tally_of(self, self.vectorizer.transform(found), found, typical)
        return summarise(self, tally, top=top, of_training=False)

    def _training_tally(self, typical: int) -> Tally | None:
        if tally := self._tally:
            return tally._replace(typical=tally.typical and [each[:typical] for each in tally.typical])
        if "labels_" in vars(self.estimator):  # It was fitted on a matrix.
            return Tally(np.bincount(self.estimator.labels_, minlength=self.estimator.n_clusters).tolist())
        return None

    def plot(self, path: PathLike | None = None, *, top: int = 10) -> Any:
        """Draw the `top` words of each cluster or class and, just after `fit`, the course of each restart.

        Saves a .png, .svg or .pdf file or, without a path, returns the Matplotlib figure.
        """
        return figure_or_file(lambda: figure_of(self.summary(top=top), self.estimator), path)

    def merge(self, groups: Iterable[Iterable[int]]) -> "DocumentModel":
        """A new model, in which each list of clusters, as in [[0, 3], [1, 4]], is one cluster.

        It takes the place of the list's lowest cluster, and the later ones move up to close the gaps.
        """
        parts = partition(self.estimator, groups)
        model = DocumentModel(merged_estimator(self.estimator, parts), copy.copy(self.vectorizer))
        model._tally = self._tally and merged_tally(self._tally, parts)
        return model

    def save(self, path: PathLike) -> None:
        """Write what labelling needs, which leaves out the training documents' labels and the objectives."""
        check_name(path)
        with Output(path) as output:
            self._write(output)

    @classmethod
    def load(cls, path: PathLike, *, threads: int | None = None, verify: bool = True) -> "DocumentModel":
        """Read a saved model. `verify=False` skips the check for damage."""
        model = cls(*read(Container.open(path, verify=verify, threads=threads), threads))
        model._path = os.path.abspath(path)
        return model

    def _write(self, output: Output) -> None:
        write(output, self.estimator, self.vectorizer)


def default_vectorizer(estimator: Any) -> Vectorizer:
    """The features that suit an estimator, in Python and in the commands alike."""
    threads = getattr(estimator, "threads", None)
    if isinstance(estimator, ClassifierMixin):
        return Vectorizer(stop_words=None, min_df=1, max_df=1.0, threads=threads)
    return Vectorizer(tfidf=isinstance(estimator, KMeans), threads=threads)
