"""What a model's clusters or classes hold: as a table, as the command's report, and as JSON."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from statnlp._runtime.terminal import WIDTH, Table, safe, shortened, wrapped
from statnlp._text.documents import Documents, plain_labels
from statnlp.cluster._assign import choose, group_kind, group_names
from statnlp.cluster._labelling import excerpt
from statnlp.cluster._vectorizer import tf_idf
from statnlp.errors import InputError

_LARGEST_TABLE = 50  # clusters or labels
_FIGURES = {"log_likelihood": "Log-likelihood", "inertia": "Inertia", "nmi": "NMI", "purity": "Purity"}


@dataclass(frozen=True)
class Agreement:
    """How well clusters match true labels. Both figures run from 0 to 1."""

    nmi: float
    purity: float  # the share of documents that have their cluster's commonest label


def agreement(labels: Sequence[Any], clusters: Sequence[int] | np.ndarray) -> Agreement:
    """Normalised mutual information and purity, over the documents whose label is not None or NaN."""
    labels = plain_labels(labels)
    if len(labels) != len(clusters):
        raise InputError(f"there are {len(clusters):,} documents but {len(labels):,} labels")
    return _agreement(Counter(zip(np.asarray(clusters).tolist(), labels, strict=True)))


def _agreement(pairs: Mapping[tuple[Any, Any], int]) -> Agreement:
    from scipy.stats import entropy
    from sklearn.metrics import mutual_info_score

    rows: dict[Any, int] = {}
    columns: dict[Any, int] = {}
    cells = [
        (rows.setdefault(cluster, len(rows)), columns.setdefault(label, len(columns)), size)
        for (cluster, label), size in pairs.items()
        if label is not None
    ]
    if not cells:
        raise InputError("no document has a label")
    row, column, sizes = np.array(cells).T
    table = sparse.csr_matrix((sizes, (row, column)))
    mean_entropy = (entropy(np.bincount(row, sizes)) + entropy(np.bincount(column, sizes))) / 2
    nmi = mutual_info_score(None, None, contingency=table) / mean_entropy if mean_entropy else 1
    return Agreement(min(1.0, float(nmi)), float(table.max(axis=1).sum() / sizes.sum()))


def typical_documents(unit_rows: Any, labels: np.ndarray, clusters: int, top: int) -> list[list[int]]:
    """For each cluster, the documents with the highest cosine to the sum of its rows."""
    typical, ends = [], np.bincount(labels, minlength=clusters).cumsum()
    for members in np.split(labels.argsort(kind="stable"), ends)[:-1]:
        rows = unit_rows[members]
        closeness = rows @ np.bincount(rows.indices, rows.data, rows.shape[1])
        best = np.argsort(-closeness, kind="stable")[: min(top, (closeness > 0).sum())]
        typical.append(members[best].tolist())
    return typical


def typical_rows(model: Any, matrix: Any, groups: np.ndarray, top: int) -> list[list[int]]:
    unit_rows = matrix if model.vectorizer.tfidf else tf_idf(matrix, model.vectorizer.idf_)
    return typical_documents(unit_rows, groups, len(group_names(model.estimator)), top)


class Tally(NamedTuple):
    """All that a summary needs of the documents."""

    sizes: list[int]
    empty: int = 0  # documents without a known word, which are in none of the sizes
    typical: list[list[tuple[str, str]]] | None = None  # for each group, some names and texts
    # The documents of each group and true label. The group is None for those without a known word.
    pairs: Counter[tuple[int | None, Any]] | None = None
    unlabelled: int = 0  # a classifier's training documents that are in none of the sizes


def tally_of(model: Any, matrix: Any, documents: Documents, typical: int) -> Tally:
    """`matrix` has the documents' rows."""
    groups, is_known = choose(model.estimator, matrix).groups, np.diff(matrix.indptr) > 0
    found = np.where(is_known, groups, np.array(None)).tolist()
    return Tally(
        sizes=np.bincount(groups[is_known], minlength=len(group_names(model.estimator))).tolist(),
        empty=int(np.count_nonzero(~is_known)),
        typical=[
            [(documents.names[at], excerpt(documents.texts[at])) for at in positions]
            for positions in typical_rows(model, matrix, groups, typical)
        ],
        pairs=None if documents.labels is None else Counter(zip(found, documents.labels, strict=True)),
    )


@dataclass(frozen=True)
class Group:
    """One cluster or class of a `Summary`."""

    label: Any
    size: int | None  # None if no documents were counted
    share: float
    top_words: list[tuple[str, float]]
    typical: list[tuple[str, str]]  # the name and the start of each typical document
    labels: dict[Any, int] | None  # how many of its documents have each true label, the commonest first

    @property
    def _word_list(self) -> str:
        return ", ".join(word for word, _ in self.top_words)


@dataclass(frozen=True, repr=False)
class Summary:
    """A model's clusters or classes. Print it for a table."""

    groups: tuple[Group, ...]
    documents: int | None  # None if none were counted
    empty_documents: int  # those without a known word
    words: int  # in the vocabulary
    figures: dict[str, float]  # "log_likelihood" or "inertia", and "nmi" and "purity", where they are known
    _kind: str
    _unlabelled: int
    _choice: Any  # the `NClustersChoice`, if there was one

    def __repr__(self) -> str:
        return "\n\n".join(map(str, [self._table(), *self._label_tables(), self._field_table()]))

    def _repr_html_(self) -> str:
        caption = ". ".join(f"{name}: {value}" for name, value in self._fields().items())
        return self._table(is_wide=True).html(caption)

    def _table(self, is_wide: bool = False) -> Table:
        """A notebook has room for more columns of text."""
        groups = self.groups
        columns: dict[str, list[Any]] = {self._kind.title(): [group.label for group in groups]}
        if self.documents is not None:
            columns["Documents"] = [f"{group.size:,}" for group in groups]
        if self.documents is None or self._kind == "cluster":
            columns["Share"] = [f"{group.share:.1%}" for group in groups]
        align = ("<" if self._kind == "class" else ">").ljust(len(columns), ">")
        columns["Telling words"] = [group._word_list for group in groups]
        if is_wide and any(group.labels for group in groups):
            columns["Commonest labels"] = list(map(_commonest, groups))
        if is_wide and any(group.typical for group in groups):
            columns["Typical documents"] = [" | ".join(text for _, text in each.typical) for each in groups]
        return Table(zip(*columns.values(), strict=True), list(columns), align.ljust(len(columns), "<"))

    def _fields(self) -> dict[str, str]:
        fields, empty = {}, self.empty_documents
        if self.documents is not None:
            note = f" ({empty:,} with no known word, left out of the sizes)" * bool(empty)
            note += f" ({self._unlabelled:,} without a label)" * bool(self._unlabelled)
            fields["Documents"] = f"{self.documents:,}{note}"
        fields["Vocabulary"] = f"{self.words:,} words"
        return fields | {_FIGURES[key]: f"{value:.4f}" for key, value in self.figures.items()}

    def _field_table(self) -> Table:
        return Table(self._fields().items(), align="<<")

    def _label_tables(self) -> Iterator[str]:
        groups = self.groups
        labels = {label for group in groups for label in group.labels or ()}
        if labels and max(len(labels), len(groups)) > _LARGEST_TABLE:
            header = (self._kind.title(), "Commonest labels")
            yield str(Table([(group.label, _commonest(group)) for group in groups], header, "><"))
        elif labels:
            rows = [
                (label, *((group.labels or {}).get(label, ".") for group in groups))
                for label in sorted(labels, key=lambda label: (isinstance(label, str), label))
            ]
            table = Table(rows, ("Label", *(str(group.label) for group in groups)))
            columns = "numbered columns are clusters" if self._kind == "cluster" else "columns are classes"
            yield f"Rows are labels; {columns}.\n{table}"

    def report(self) -> str:
        """The longer text that `statnlp cluster` prints, with the typical documents."""
        parts = [self._candidates()] if self._choice else []
        parts += ["\n".join(self._paragraph(group)) for group in self.groups]
        return "\n\n".join([*parts, *self._label_tables(), str(self._field_table())])

    def _paragraph(self, group: Group) -> Iterator[str]:
        size, share = group.size, f"{group.share:.1%}"
        counted = share if size is None else f"{size:,} document{'s' * (size != 1)} ({share})"
        yield safe(f"{self._kind.title()} {group.label}: {'empty' if size == 0 else counted}")
        if group.top_words:
            yield "  Words: " + "\n         ".join(wrapped(safe(group._word_list), WIDTH - len("  Words: ")))
        for name, text in group.typical:
            start = safe(f"  [{name}] ")
            yield start + shortened(safe(text), max(20, WIDTH - len(start)))

    def _candidates(self) -> str:
        values, errors = self._choice.log_likelihoods, self._choice.standard_errors
        best = max(values.values())
        rows = [
            (k, f"{value:.4f}", f"{best - value:.4f}", f"{errors[k]:.4f}", "chosen" * (k == len(self.groups)))
            for k, value in values.items()
        ]
        header = ("Clusters", "Held-out log-\nlikelihood per word", "Gap to\nthe best", "Standard\nerror", "")
        note = "The choice is the fewest clusters whose gap is within its standard error."
        return f"{Table(rows, header, '>>>><')}\n{note}"

    def as_dict(self) -> dict[str, Any]:
        """What `statnlp cluster` or `statnlp classify train` prints with --json."""
        rows: list[dict[str, Any]] = [
            {self._kind: group.label, "size": group.size, "top_words": group.top_words}
            for group in self.groups
        ]
        if self._kind == "class":
            counts = {"documents": self.documents, "unlabelled": self._unlabelled, "words": self.words}
            return counts | {"classes": rows}
        for row, group in zip(rows, self.groups, strict=True):
            row["typical"] = [{"document": name, "text": text} for name, text in group.typical]
            row |= {} if group.labels is None else {"labels": group.labels}
        return {
            "documents": self.documents,
            "empty_documents": self.empty_documents,
            "words": self.words,
            "n_clusters": len(rows),
            **self.figures,
            "clusters": rows,
            "held_out_log_likelihoods": self._choice and self._choice.log_likelihoods,
            "held_out_standard_errors": self._choice and self._choice.standard_errors,
        }


def _commonest(group: Group) -> str:
    pairs = list((group.labels or {}).items())[:3]
    return ", ".join(f"{shortened(str(label), 30)} ({size:,})" for label, size in pairs)


def summarise(
    model: Any, tally: Tally | None, *, top: int, choice: Any = None, of_training: bool = True
) -> Summary:
    """Without a `tally`, the shares are the model's own. Only its training documents get the fit's figure."""
    estimator = model.estimator
    words, names = model.top_words(top=top), group_names(estimator)
    weights = tally.sizes if tally else getattr(estimator, "priors_", None)
    weights = np.asarray(estimator.cluster_sizes_ if weights is None else weights)
    shares, pairs = (weights / (weights.sum() or 1)).tolist(), tally.pairs if tally else None
    labels: list[dict[Any, int]] = [{} for _ in names]
    for (group, label), size in pairs.most_common() if pairs else ():
        if group is not None and label is not None:
            labels[group][label] = size
    groups = (
        Group(
            label=name,
            size=int(tally.sizes[at]) if tally else None,
            share=shares[at],
            top_words=words[at] if shares[at] or not of_training else [],
            typical=[(doc, excerpt(text)) for doc, text in tally.typical[at]]
            if tally and tally.typical
            else [],
            labels=None if pairs is None else labels[at],
        )
        for at, name in enumerate(names)
    )
    fits = (key for key in ("log_likelihood", "inertia") if of_training and hasattr(estimator, f"{key}_"))
    figures = {key: float(getattr(estimator, f"{key}_")) for key in fits}
    return Summary(
        groups=tuple(groups),
        documents=int(sum(tally.sizes)) + tally.empty + tally.unlabelled if tally else None,
        empty_documents=tally.empty if tally else 0,
        words=len(model.vectorizer.idf_),
        figures=figures | ({} if pairs is None else asdict(_agreement(pairs))),
        _kind=group_kind(estimator),
        _unlabelled=tally.unlabelled if tally else 0,
        _choice=choice,
    )
