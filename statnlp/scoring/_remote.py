"""Scoring on an executor's workers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from statnlp._tuning import tuning
from statnlp.formats._registry import is_in_place, reopen
from statnlp.formats.binary._models import write_model
from statnlp.scorers._scorer import ModelData
from statnlp.scoring._text import ScoredBlock, TextScorer
from statnlp.storage._cluster import ClusterWorkspace
from statnlp.storage._container import Container
from statnlp.storage._resources import Resources
from statnlp.storage._scratch import new_path, scratch_errors
from statnlp.storage._workspace import Workspace
from statnlp.text._sharing import shared_blocks
from statnlp.text._source import TextSource
from statnlp.text._tokenizer import Tokenizer


class SharedModel(NamedTuple):
    """A file that the workers can map, and what tells them that it still holds the same model."""

    path: str
    fingerprint: int
    tokenizer: Tokenizer
    unk_penalty: float

    def open(self) -> TextScorer:
        model = reopen(self.path, self.fingerprint, "this run began")
        return TextScorer(replace(model, tokenizer=self.tokenizer).with_unk_penalty(self.unk_penalty))


def shared_model(model: ModelData, workspace: Workspace) -> SharedModel:
    """The model's own file if the workers see that, or else a copy."""
    file = model.file
    if file and file.path and next(workspace.map(is_in_place, [(file,)])):
        return SharedModel(file.path, file.fingerprint, model.tokenizer, model.unk_penalty)
    path = new_path(workspace.scratch.folder)
    with scratch_errors(workspace.scratch.folder), open(path, "wb") as copy:
        write_model(copy, model)
    return SharedModel(path, Container.open(path, verify=False).checksum, model.tokenizer, model.unk_penalty)


def score_remotely(model: TextScorer, source: TextSource, resources: Resources) -> Iterator[ScoredBlock]:
    with ClusterWorkspace(resources.executor, False, None, resources.temp_dir) as workspace:
        shared = shared_model(model.model, workspace)
        cutting = model.cutting(tuning().worker_block_bytes)
        blocks = shared_blocks(source, cutting, workspace, numbered=model.reach() > 0)
        jobs = ((shared, block) for block in model.running(blocks))
        for scored in model.reporting(source, workspace.map(_score, jobs), resources):
            item_ends = None if scored.item_ends is None else np.asarray(scored.item_ends)
            yield scored._replace(lines=np.asarray(scored.lines), item_ends=item_ends)


def _score(model: SharedModel, block: Any) -> ScoredBlock:
    return model.open().score_block(block.load())
