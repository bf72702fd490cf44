"""`load`."""

from statnlp.formats._format import Loading
from statnlp.formats._registry import read_model_file
from statnlp.lm._model import Model
from statnlp.storage._streams import PathLike
from statnlp.text._tokenizer import TokenizerOptions


def load(
    path: PathLike,
    *,
    tokenizer: PathLike | None = None,
    lowercase: bool | None = None,
    fold: bool | None = None,
    unk: str | None = None,
    encoding: str = "utf-8",
    verify: bool = True,
    threads: int | None = None,
    progress: bool = False,
) -> Model:
    """Open a binary, ARPA or KenLM model, told apart by content. A binary file is mapped.

    `tokenizer`, `lowercase`, `fold` and `unk` say how an ARPA or KenLM model reads text, in place of what
    its comment or side file says. `encoding` is that of an ARPA file.
    `verify=False` opens a binary file at once, without checking it for damage.
    """
    options = TokenizerOptions(tokenizer=tokenizer, lowercase=lowercase, unk=unk, fold=fold)
    loading = Loading(options, encoding=encoding, threads=threads, progress=progress, verify=verify)
    return Model._of(read_model_file(path, loading))
