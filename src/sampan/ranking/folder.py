"""A click model on disk: its schema and settings, the network's weights, and its table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from sampan.core.dtype import HostArray
from sampan.ops.row_layout import CLICK, SHOW, RowLayout
from sampan.ranking import manifests, versions
from sampan.ranking.description import Description, read_tensors, write_tensors
from sampan.ranking.history import HISTORY, Line, is_foreign, write_history
from sampan.ranking.logs.schema import Schema
from sampan.ranking.manifests import Part
from sampan.ranking.model import Ranker
from sampan.ranking.pages import slices
from sampan.ranking.progress import Course, Pace, Place
from sampan.ranking.table import SparseTable
from sampan.ranking.table.blocks import Block, block_rows
from sampan.ranking.table.checkpoints import SavedTable, write_table
from sampan.ranking.table.files import digest
from sampan.ranking.table.shards import own_rows

MANIFEST = "manifest.json"
FORMAT = "sampan-click-model"
STEMS = "keys|rows|network|training|table(-deleted)?"

Class = bool | int | float | str


class Snapshot(BaseModel):
    network: Part
    table: SavedTable

    @classmethod
    def written(cls, folder: Path, weights: Mapping[str, HostArray], table: SparseTable) -> Self:
        network = write_tensors(folder, "network", weights)
        return cls(network=network, table=write_table(folder, "table", table))

    def read(self, folder: Path, like: Ranker) -> tuple[dict[str, HostArray], SparseTable]:
        weights = read_tensors(self.network, folder, like.weights())
        table = SparseTable(like.table.layout, like.table.memory, like.table.folder)
        return weights, self.table.load_into(table, folder)


class Checkpoint(BaseModel):
    name: str
    model: Snapshot
    training: Part | None = None  # Moments and random streams, unless the run has stopped early.
    pace: Pace
    progress: Course | Place


class Manifest(Description):
    format: str = FORMAT
    version: int = 2
    model: Snapshot
    checkpoints: list[Checkpoint]  # The latest is last.
    columns: dict[str, Any]  # The options from which `log` was made.
    classes: list[Class] | None = None  # What a program called no click and a click.

    @property
    def checksum(self) -> str:
        """It stands for the version of a model that publishes none."""
        tables = (shard.rows.name for shard in self.model.table.shards)
        return digest([self.model.network.name, *tables])[:16]


class FirstParts(BaseModel):
    network: Part
    keys: Part
    rows: Part


class FirstManifest(Description):
    is_sealed = False

    format: str = FORMAT
    version: int = 1
    files: FirstParts

    @property
    def checksum(self) -> str:
        return digest(part.name for _, part in self.files)[:16]


def read_model_manifest(folder: Path) -> Manifest | FirstManifest:
    kinds: tuple[type[Manifest | FirstManifest], ...] = FirstManifest, Manifest
    return manifests.read_manifest(folder / MANIFEST, "sampan train", *kinds)


def model_files(folder: Path) -> list[Path]:
    """Without those that a user keeps beside them."""
    names = MANIFEST, HISTORY, *(manifests.files_in(folder, STEMS) if folder.is_dir() else ())
    return [*(folder / name for name in names), *folder.glob(f"{versions.FOLDER}/*")]


def saving(folder: Path) -> AbstractContextManager[None]:
    return manifests.saving(folder / MANIFEST, STEMS)


def save_model(
    folder: Path, model: Ranker, schema: Schema, past: Sequence[Line] = (), **more: Any
) -> None:
    """`more` are fields of the manifest."""
    with saving(folder):
        kept = Snapshot.written(folder, model.weights(), model.table)
        commit(folder, model, schema, kept, **more)
    versions.withdraw(folder)
    if not is_foreign(folder):
        write_history(folder, past)


def commit(
    folder: Path,
    model: Ranker,
    schema: Schema,
    kept: Snapshot,
    checkpoints: Sequence[Checkpoint] = (),
    columns: Mapping[str, Any] | None = None,
    classes: list[Class] | None = None,
) -> None:
    """The last step within `saving`."""
    manifest = Manifest(
        **Description.written(folder, model, schema),
        model=kept,
        checkpoints=list(checkpoints),
        columns=dict(columns or {}),
        classes=classes,
    )
    manifests.write_manifests({folder / MANIFEST: manifest})


def load_model(
    folder: Path, table_memory: int | None = None, version: str | None = None
) -> tuple[Ranker, Schema]:
    """`table_memory` caps the table's resident bytes. A `version` is the model as it was served."""
    if version is not None and not _is_whole_model(folder, version):
        return versions.load_version(folder, version, table_memory)
    manifest = read_model_manifest(folder)
    model = manifest.empty_model(folder, table_memory)
    if isinstance(manifest, FirstManifest):
        for block in own_rows(_first_rows(folder, manifest.files, model.table.layout)):
            model.table.write(*block)
        model.restore(read_tensors(manifest.files.network, folder, model.weights()), model.table)
        return model, manifest.log
    model.restore(*manifest.model.read(folder, model))
    for latest in manifest.checkpoints[-1:]:  # Better to learn now that it cannot be resumed.
        if latest.training:
            latest.training.verified(folder)
        if latest.model != manifest.model:
            latest.model.network.verified(folder)
            latest.model.table.verify(folder)
    return model, manifest.log


def _is_whole_model(folder: Path, version: str) -> bool:
    is_plain = (folder / MANIFEST).is_file() and not versions.is_served(folder)
    return is_plain and read_model_manifest(folder).checksum == version


def _first_rows(folder: Path, files: FirstParts, layout: RowLayout) -> Iterator[Block]:
    """Version 1 has two NumPy files, with the columns in another order."""
    embed_w, embedx = layout.parts
    scalars = layout.delta_score, layout.unseen_days, layout.slot
    stored = [SHOW, CLICK, *embed_w.columns, *scalars, *embedx.columns[-2:], *embedx.weights]
    paths = [part.verified(folder) for part in (files.keys, files.rows)]

    def mapped() -> Block:
        return Block(*(np.load(path, "r", allow_pickle=False) for path in paths))

    if mapped().rows.shape != (count := len(mapped().keys), layout.width):
        raise manifests.misdescribed(paths[1])
    for part in slices(count, block_rows(layout.width, 1 << 24)):
        keys, rows = mapped().part(part)  # Afresh, since a mapping's pages stay resident.
        yield Block(np.array(keys), rows[:, np.argsort(stored)])
