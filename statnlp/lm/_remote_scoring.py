"""Scoring on an executor's workers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from statnlp.errors import StatNLPError
from statnlp.formats._binary import MODEL, ModelData, read_model, write_model
from statnlp.lm._scoring import ScoredBlock, TextScorer
from statnlp.storage._cluster import ClusterWorkspace
from statnlp.storage._container import Container
from statnlp.storage._scratch import new_path, scratch_errors
from statnlp.storage._streams import PathLike
from statnlp.storage._workspace import Workspace
from statnlp.text._corpus import Corpus
from statnlp.text._sharing import shared_blocks

BLOCK_BYTES = 1 << 23


def score_remotely(
    scorer: TextScorer,
    container: Container | None,
    corpus: Corpus,
    executor: Any,
    temp_dir: PathLike | None,
    progress: bool,
) -> Iterator[ScoredBlock]:
    with ClusterWorkspace(executor, progress, None, temp_dir) as workspace:
        path = shared_model(scorer.data, container, workspace)
        jobs = ((path, block) for block in shared_blocks(corpus, scorer.cutting(BLOCK_BYTES), workspace))
        with workspace.progress.stage("Scoring", corpus._size()) as advance:
            for scored in scorer.noticing(corpus, workspace.map(_score, jobs)):
                advance(scored.size)
                item_ends = None if scored.item_ends is None else np.asarray(scored.item_ends)
                yield scored._replace(lines=np.asarray(scored.lines), item_ends=item_ends)


def shared_model(data: ModelData, container: Container | None, workspace: Workspace) -> str:
    """A binary file of the model that the workers can map: its own if they see that, or else a copy."""
    own = container.path if container and container.kind == MODEL else None
    if container and own and next(workspace.map(_holds_model, [(own, container.checksum)])):
        return own
    path = new_path(workspace.scratch.folder)
    with scratch_errors(workspace.scratch.folder), open(path, "wb") as file:
        write_model(file, data)
    return path


def _holds_model(path: str, checksum: int) -> bool:
    try:
        return Container.open(path).checksum == checksum
    except StatNLPError:
        return False


def _score(model_path: str, block: Any) -> ScoredBlock:
    return TextScorer(read_model(Container.open(model_path))).score_block(block.load())
