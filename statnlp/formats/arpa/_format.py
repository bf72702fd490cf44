"""ARPA as a `Format`."""

from contextlib import nullcontext
from io import BufferedReader

from statnlp.errors import MemoryLimitError
from statnlp.formats._format import Format, Loading, Saving
from statnlp.formats._metadata import Metadata
from statnlp.formats.arpa._reader import read_arpa
from statnlp.formats.arpa._unknown import CLOSED, SPELLING, check_spelling, closed, spelling
from statnlp.formats.arpa._writer import write_arpa
from statnlp.ngram._trie import ModelLevel, Trie
from statnlp.scorers._scorer import ModelData, ModelFile
from statnlp.scorers._trie import TrieScorer
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike, display_name
from statnlp.storage._workspace import Workspace


class Arpa(Format):
    name = family = "arpa"
    title = "an ARPA file"
    is_mapped = False
    options = ("write_unk",)

    def check(self, saving: Saving) -> None:
        if saving.write_unk is not None:
            check_spelling(saving.write_unk)

    def sniff(self, start: bytes) -> bool:
        return True

    def read(self, stream: BufferedReader, path: PathLike, loading: Loading) -> ModelData:
        loading.tokenizer.chosen()  # Refuses bad options before any wait on a pipe.
        given = loading.workspace
        with nullcontext(given) if given else Workspace(loading.threads, loading.progress) as workspace:
            try:
                trie, unk, metadata = read_arpa(stream, path, loading, workspace)
            except MemoryLimitError:
                raise
            except MemoryError:
                if given:  # It says what would help.
                    raise
                raise MemoryLimitError(
                    f"{display_name(path)} does not fit in memory; `statnlp convert` makes a binary model of "
                    "it within any budget (-S), and that is mapped and needs little"
                ) from None
        scorer = TrieScorer(trie)
        scorer.lacks_unk = unk is None
        training = {} if unk in (None, "<unk>") else {SPELLING: unk}
        return ModelData(scorer, metadata.tokenizer, metadata.training | training, ModelFile(self.name))

    def prepared(self, model: ModelData, saving: Saving, workspace: Workspace) -> ModelData:
        if saving.write_unk != CLOSED:
            return model
        trie = self._trie(model, workspace)
        smaller = closed(trie, workspace)
        training = model.training if smaller is trie else model.training | {"normalised": True}
        return ModelData(TrieScorer(smaller), model.tokenizer, training)

    def write(self, output: Output, model: ModelData, saving: Saving, workspace: Workspace) -> None:
        trie = self._trie(model, workspace)
        unk = spelling(saving.write_unk, model.training.get(SPELLING), trie.vocabulary)
        output.write(Metadata.of(model).line(output.path))
        write_arpa(output, trie, workspace, unk)

    def _trie(self, model: ModelData, workspace: Workspace) -> Trie[ModelLevel]:
        return model.scorer.as_backoff(f"saved as {self.title}").to_trie(workspace)
