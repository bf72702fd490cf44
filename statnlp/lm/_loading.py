"""`load`."""

from statnlp.errors import MemoryLimitError
from statnlp.formats._arpa_reader import read_arpa
from statnlp.formats._binary import ModelData, read_model
from statnlp.lm._model import Model
from statnlp.storage._container import MAGIC, Container
from statnlp.storage._streams import PathLike, display_name, open_input
from statnlp.storage._workspace import Workspace
from statnlp.text._corpus import check_encoding
from statnlp.text._tokenizer import Tokenizer


def load(
    path: PathLike,
    *,
    tokenizer: PathLike | None = None,
    lowercase: bool | None = None,
    unk: str | None = None,
    encoding: str = "utf-8",
    verify: bool = False,
    threads: int | None = None,
    progress: bool = False,
) -> Model:
    """Open a binary or ARPA model, told apart by content. A binary file is mapped, not read.

    `tokenizer`, `lowercase` and `unk` say how an ARPA model reads text; a binary model stores them.
    `encoding` is that of an ARPA file. `verify` checks every byte of a binary file.
    """
    check_encoding(encoding)
    with open_input(path) as stream:
        start = stream.peek(len(MAGIC))[: len(MAGIC)]
        if not start or not MAGIC.startswith(start[:8]):
            rules = Tokenizer.from_options(tokenizer, bool(lowercase), unk)
            name = display_name(path)
            with Workspace(threads, progress) as workspace:
                try:
                    trie = read_arpa(stream, name, encoding, rules.unk, workspace)
                except MemoryError:
                    raise MemoryLimitError(
                        f"{name} does not fit in memory; convert it on a larger machine, "
                        "as a binary model is mapped and needs little"
                    ) from None
            return Model._of(ModelData(trie, rules, {}))
        container = Container.from_stream(stream, path)
    data = read_model(container)
    data.tokenizer.confirmed(container.name, tokenizer, lowercase, unk)
    model = Model._of(data, container)
    if verify:
        model._checked_trie()
    return model
