"""A saved click model whose rows are read once, block by block, and never held."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sampan.ranking.description import read_tensors
from sampan.ranking.folder import FirstManifest, load_model, read_model_manifest
from sampan.ranking.logs.schema import Schema
from sampan.ranking.model import Ranker
from sampan.ranking.table.blocks import Block


class Streamed(NamedTuple):
    model: Ranker
    """For its settings, its network and its table's layout."""
    schema: Schema
    rows: Iterator[Block]
    """In key order."""


def stream_model(folder: Path, table_memory: int | None = None) -> Streamed:
    """The first format's rows are in no order, so they pass through a table of `table_memory`."""
    manifest = read_model_manifest(folder)
    if isinstance(manifest, FirstManifest):
        model, schema = load_model(folder, table_memory)
        return Streamed(model, schema, model.table.blocks())
    model = manifest.empty_model(folder, None)
    model.restore(read_tensors(manifest.model.network, folder, model.weights()), model.table)
    return Streamed(model, manifest.log, manifest.model.table.rows(folder, model.table.layout))
