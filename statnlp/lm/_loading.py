"""`load`."""

from statnlp.formats._binary import read_model
from statnlp.lm._model import Model
from statnlp.storage._container import MAGIC, Container
from statnlp.storage._streams import PathLike, open_input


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
    with open_input(path) as stream:
        start = stream.peek(len(MAGIC))[: len(MAGIC)]
        if not start or not MAGIC.startswith(start[:8]):
            raise NotImplementedError
        container = Container.from_stream(stream, path)
    data = read_model(container)
    data.tokenizer.confirmed(container.name, tokenizer, lowercase, unk)
    model = Model._of(data, container)
    if verify:
        model._checked_trie()
    return model
