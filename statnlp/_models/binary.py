"""Any model in the binary container. The models that it is made of lie under the prefixes `modelN.`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from io import BufferedReader
from typing import Any, NamedTuple

from statnlp._models.base import (
    BackoffScorer,
    Contents,
    Format,
    LoadOptions,
    ModelData,
    ModelFile,
    SaveOptions,
    Scorer,
    Stored,
)
from statnlp._models.classes import (
    CacheScorer,
    ClassMixture,
    ClassScorer,
    cache_contents,
    class_contents,
    read_cache,
    read_class_mixture,
    read_class_ngrams,
)
from statnlp._models.compact import BITS, COMPACT, CompactScorer, compact_contents, pack_logs, read_compact
from statnlp._models.hashed import (
    HASHED,
    HashedScorer,
    hash_trie,
    hashed_contents,
    read_hashed,
    refuse_too_large,
)
from statnlp._models.kenlm.model import KENLM, KenlmScorer, kenlm_contents, read_kenlm
from statnlp._models.mixture import (
    MixtureScorer,
    TopicScorer,
    mixture_contents,
    read_mixture,
    read_topics,
    topic_contents,
)
from statnlp._models.trie import COUNTS, MODEL, TrieScorer, read_trie, trie_contents
from statnlp._runtime.container import MAGIC, Container, write_container
from statnlp._runtime.input import PathLike
from statnlp._runtime.output import Output
from statnlp._runtime.workspace import Workspace
from statnlp.errors import FormatError, whole_number

_Conversion = Callable[[ModelData], ModelData]  # gives a model's component another layout
_LAYOUT_FORMATS: dict[type[Scorer], str] = {CompactScorer: "compact", HashedScorer: "hashed"}
_DEEPEST = 8  # of models within models


class Encoding(NamedTuple):
    """How one class of scorer is stored."""

    scorer: type[Scorer]
    contents: Callable[[Any, ModelData], Contents]
    read: Callable[[Stored, Sequence[ModelData]], ModelData]  # It is given the model's components.


# By the kind in the header. A release refuses a kind that it does not know.
ENCODINGS = {
    MODEL: Encoding(TrieScorer, trie_contents, read_trie),
    COMPACT: Encoding(CompactScorer, compact_contents, read_compact),
    HASHED: Encoding(HashedScorer, hashed_contents, read_hashed),
    TopicScorer.kind: Encoding(TopicScorer, topic_contents, read_topics),
    ClassScorer.kind: Encoding(ClassScorer, class_contents, read_class_ngrams),
    ClassMixture.kind: Encoding(ClassMixture, mixture_contents, read_class_mixture),  # before its base class
    CacheScorer.kind: Encoding(CacheScorer, cache_contents, read_cache),
    MixtureScorer.kind: Encoding(MixtureScorer, mixture_contents, read_mixture),
    KENLM: Encoding(KenlmScorer, kenlm_contents, read_kenlm),
}


def write_model(
    output: Any, model: ModelData, convert: _Conversion = lambda component: component, threads: int = 1
) -> None:
    """Write a model, in the layout that it has, to an `Output` or a binary stream."""
    model.scorer.check()
    kind, contents = _contents(model, convert)
    write_container(output, kind, *contents, threads)


def _contents(model: ModelData, convert: _Conversion) -> tuple[str, Contents]:
    kind = next(kind for kind, layout in ENCODINGS.items() if isinstance(model.scorer, layout.scorer))
    settings, arrays = ENCODINGS[kind].contents(model.scorer, model)
    for number, component in enumerate(model.scorer.components):
        own_kind, (own_settings, own_arrays) = _contents(convert(component), convert)
        named = {} if own_kind == MODEL else {"kind": own_kind}
        settings.setdefault("models", []).append(own_settings | named)
        arrays |= {f"model{number}.{name}": array for name, array in own_arrays.items()}
    return kind, (settings, arrays)


def read_model(container: Container) -> ModelData:
    """A model whose arrays are mapped. Nothing here takes longer for more n-grams."""
    if container.kind == COUNTS:
        raise FormatError(f"{container.name} holds n-gram counts, not a model; train a model from it first")
    container.expect(*ENCODINGS)
    model = _read(container.kind, Stored(container, container.settings))
    layouts = {_LAYOUT_FORMATS.get(type(each), "binary") for each in model.scorer.backoff_models}
    file = ModelFile(layouts.pop() if len(layouts) == 1 else "binary", container.path, container.checksum)
    return replace(model, file=file)


def _read(kind: Any, stored: Stored) -> ModelData:
    if not isinstance(kind, str) or kind not in ENCODINGS:
        raise FormatError(
            f"{stored.container.name} holds a model of the unknown kind {kind!r}; upgrade statnlp"
        )
    listed = stored.settings.get("models", [])
    if not isinstance(listed, list) or stored.prefix.count(".") > _DEEPEST:
        raise stored.malformed()
    components = [
        Stored(stored.container, each, f"{stored.prefix}model{at}.") for at, each in enumerate(listed)
    ]
    return ENCODINGS[kind].read(
        stored, [_read(component.settings.get("kind", MODEL), component) for component in components]
    )


class Binary(Format):
    name = family = "binary"
    title = "a binary model"
    holds_any_model = True

    def sniff(self, start: bytes) -> bool:
        """A cut file counts, and one whose line ends were changed, so that each is called damaged."""
        return bool(start) and MAGIC.startswith(start[:8])

    def read(self, stream: BufferedReader, path: PathLike, loading: LoadOptions) -> ModelData:
        threads = loading.workspace.threads if loading.workspace else loading.threads
        container = Container.from_stream(stream, path, verify=loading.verify, threads=threads)
        model = read_model(container)
        model = replace(model, tokenizer=loading.tokenizer.confirm(model.tokenizer, container.name))
        if loading.workspace is not None and loading.workspace.has_chosen_budget:
            container.release_pages()
        return model

    def write(self, output: Output, model: ModelData, saving: SaveOptions, workspace: Workspace) -> None:
        # A mixture keeps its compact and hashed models unless this format was asked for by name. It always
        # keeps its KenLM files, which may be too large to unpack.
        def convert(component: ModelData) -> ModelData:
            is_unpacked = saving.format is not None and type(component.scorer) in _LAYOUT_FORMATS
            return _as_trie(component, workspace) if is_unpacked else component

        model = _as_trie(model, workspace)
        with workspace.progress.stage("Writing"):
            write_model(output, model, convert, workspace.threads)


def _as_trie(model: ModelData, workspace: Workspace) -> ModelData:
    """A back-off model of any layout as the plain trie. Any other stays as it is."""
    if not isinstance(model.scorer, BackoffScorer):
        return model
    return ModelData(TrieScorer(model.scorer.to_trie(workspace)), model.tokenizer, model.training)


class _Packed(Binary):
    """A format whose `prepared` gives every back-off model in the file one layout."""

    def write(self, output: Output, model: ModelData, saving: SaveOptions, workspace: Workspace) -> None:
        write_model(
            output, model, lambda component: self.prepared(component, saving, workspace), workspace.threads
        )


class Compact(_Packed):
    name = "compact"
    title = "a compact model"
    options = ("bits",)

    def check(self, saving: SaveOptions) -> None:
        if saving.bits is not None:
            whole_number("bits", saving.bits, BITS[0], BITS[-1])

    def prepared(self, model: ModelData, saving: SaveOptions, workspace: Workspace) -> ModelData:
        scorer, bits = model.scorer, None if saving.bits is None else int(saving.bits)
        is_packed = isinstance(scorer, CompactScorer) and bits in (None, scorer.model.bits)
        if is_packed or not isinstance(scorer, BackoffScorer):
            return model
        return replace(model, scorer=pack_logs(scorer.to_trie(workspace), workspace, bits), file=None)


class Hashed(_Packed):
    name = "hashed"
    title = "a hashed model"

    def expect(self, sizes: tuple[int, ...], workspace: Workspace) -> None:
        refuse_too_large(sizes)

    def prepared(self, model: ModelData, saving: SaveOptions, workspace: Workspace) -> ModelData:
        scorer = model.scorer
        if isinstance(scorer, HashedScorer) or not isinstance(scorer, BackoffScorer):
            return model
        refuse_too_large(scorer.ngram_counts)
        return replace(model, scorer=hash_trie(scorer.to_trie(workspace), workspace), file=None)
