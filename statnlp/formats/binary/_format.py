"""The binary container as a `Format`."""

from dataclasses import replace
from io import BufferedReader

from statnlp.formats._format import Format, Loading, Saving
from statnlp.formats.binary._models import read_model, write_model
from statnlp.scorers._compact import CompactScorer
from statnlp.scorers._scorer import BackoffScorer, ModelData
from statnlp.scorers._trie import TrieScorer
from statnlp.storage._container import MAGIC, Container
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace


class Binary(Format):
    name = family = "binary"
    title = "a binary model"
    holds_any_model = True

    def sniff(self, start: bytes) -> bool:
        """A cut file counts, and one whose line ends were changed, so that each is called damaged."""
        return bool(start) and MAGIC.startswith(start[:8])

    def read(self, stream: BufferedReader, path: PathLike, loading: Loading) -> ModelData:
        container = Container.from_stream(stream, path)
        if loading.verify:
            container.verify(threads=loading.workspace.threads if loading.workspace else loading.threads)
        elif loading.workspace:  # Otherwise the first work that walks all its n-grams checks it.
            container.trust()
        model = read_model(container)
        model = replace(model, tokenizer=loading.tokenizer.confirm(model.tokenizer, container.name))
        if loading.workspace is not None and loading.workspace.is_strict:
            container.release_pages()
        return model

    def write(self, output: Output, model: ModelData, saving: Saving, workspace: Workspace) -> None:
        # A mixture keeps its compact models unless this format was asked for by name. It always keeps its
        # KenLM files, which may be too large to unpack.
        def relaid(part: ModelData) -> ModelData:
            is_unpacked = saving.format is not None and isinstance(part.scorer, CompactScorer)
            return _as_trie(part, workspace) if is_unpacked else part

        model = _as_trie(model, workspace)
        with workspace.progress.stage("Writing"):
            write_model(output, model, relaid, workspace.threads)


def _as_trie(model: ModelData, workspace: Workspace) -> ModelData:
    """A back-off model of any layout as the plain trie. Any other stays as it is."""
    if not isinstance(model.scorer, BackoffScorer):
        return model
    return ModelData(TrieScorer(model.scorer.to_trie(workspace)), model.tokenizer, model.training)
