"""Delivering a new model: to its file, if it has one, and to the caller."""

import os
from contextlib import ExitStack

from statnlp.errors import OptionError
from statnlp.formats._binary import ModelData, read_model
from statnlp.formats._files import output_format, write_model_file
from statnlp.lm._model import Model
from statnlp.storage._container import Container
from statnlp.storage._output import Output
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace


class Destination(ExitStack):
    """Where a new model goes. Entering it opens the file, so that a bad path is refused before the work."""

    def __init__(self, out: PathLike | None, format: str | None) -> None:
        super().__init__()
        if out is None and format is not None:
            raise OptionError("format applies to the file named by out; give that too")
        self._format = output_format(os.fspath(out or ""), format)
        self._output = None if out is None else self.enter_context(Output(out))

    def deliver(self, data: ModelData, workspace: Workspace) -> Model:
        """Write the model, and return it. Columns in the temporary folder are not needed afterwards."""
        output = self._output
        if output is not None:
            write_model_file(output, data, self._format, workspace)
            self.close()
        if output is not None and self._format == "binary" and output.is_plain_file:
            container = Container.open(output.path)
            return Model._of(read_model(container), container)
        data.trie = data.trie.with_columns(workspace.outliving)
        return Model._of(data)
