"""What a job publishes for servers: bases and deltas of the table, each with its dense weights."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from sampan.core.errors import ModelError, suggest
from sampan.ops.row_layout import SHOW
from sampan.ranking import manifests
from sampan.ranking.description import Description, read_tensors, write_tensors
from sampan.ranking.logs.schema import Schema
from sampan.ranking.manifests import Part
from sampan.ranking.model import Ranker
from sampan.ranking.retention import Retention
from sampan.ranking.table import SparseTable, exports
from sampan.ranking.table.exports import Export, Exports
from sampan.ranking.table.files import digest, read_own
from sampan.ranking.workers.agreement import by_first

FOLDER = "serving"
STEMS = f"{exports.STEMS}|network"
LATEST = "latest"


class Version(Export):
    name: str  # DAY/PASS
    network: Part


class Served(Exports, Description):
    exports: Sequence[Version]


def serving_of(folder: Path) -> Path:
    """A server may be given that folder alone."""
    return folder if (folder / exports.MANIFEST).exists() else folder / FOLDER


def read_served(serving: Path) -> Served:
    return manifests.read_manifest(serving / exports.MANIFEST, "sampan train", Served)


def is_served(folder: Path) -> bool:
    return (folder / FOLDER / exports.MANIFEST).exists()


def list_versions(folder: Path) -> list[Version]:
    """Of a model's folder, the oldest first."""
    return list(read_served(folder / FOLDER).exports) if is_served(folder) else []


def publish(
    folder: Path, model: Ranker, schema: Schema, retention: Retention, name: str, *, base: bool
) -> Version:
    """A delta, unless a `base` is asked for or there is nothing for it to follow."""
    serving, table, listed = folder / FOLDER, model.table, list_versions(folder)
    earlier = _up_to(listed, table.last_export)
    with manifests.saving(serving / exports.MANIFEST, STEMS):
        network = write_tensors(serving, "network", model.weights())
        rows = exports.write(table, retention, serving, "base" if base or not earlier else "delta")
        rows.version = digest([rows.version, network.name, name])[:16]
        version = Version(**dict(rows), name=name, network=network)
        # A resumed run makes again what came after its checkpoint. Servers need not go back.
        kept = listed if version in listed else [*earlier, version]
        served = Served(**Description.written(serving, model, schema), exports=kept)
        manifests.write_manifests({serving / exports.MANIFEST: served})
    exports.note(table, retention, version)
    return version


def withdraw(folder: Path, after: str | None = None) -> None:
    """Take back the versions that came after that one, or all."""
    by_first(lambda: _keep(folder, _up_to(list_versions(folder), after) if after else []))


def prune(folder: Path, bases: int, needed: str | None) -> None:
    """Keep so many bases with their deltas, and all from the one that leads to version `needed`."""

    def keep_latest() -> None:
        if starts := _bases(listed := list_versions(folder)):
            first = min([starts[-bases:][0], *_bases(_up_to(listed, needed))[-1:]])
            _keep(folder, listed[first:])

    by_first(keep_latest)


def load_version(folder: Path, wanted: str, table_memory: int | None) -> tuple[Ranker, Schema]:
    """As a server at that version has it. A day stands for its last."""
    if not folder.is_dir():
        raise ModelError(f"{folder}: there is no such folder. Give the job's --out.")
    if not ((serving := serving_of(folder)) / exports.MANIFEST).exists():
        raise ModelError(
            f"{folder}: there is no {FOLDER}/{exports.MANIFEST}, which a job over --logs writes "
            "when it publishes. Leave out --version."
        )
    served = read_served(serving)
    found = find(served.exports, wanted, folder)
    leading = _up_to(list(served.exports), found.version)
    model = served.empty_model(serving, table_memory)
    for version in leading[_bases(leading)[-1] :]:
        _apply(version, serving, model.table)
    model.table.edit(lambda stats: stats.show < 0)
    model.restore(read_tensors(found.network, serving, model.weights()), model.table)
    return model, served.log


def find(listed: Sequence[Version], wanted: str, place: object) -> Version:
    found = [x for x in listed if wanted in (LATEST, x.version, x.name, x.name.split("/")[0])]
    if not found:
        raise ModelError(
            f"{place}: there is no version {wanted!r}.{suggest(wanted, (x.name for x in listed))} "
            f"`sampan inspect` lists them, and {LATEST!r} is the newest."
        )
    return found[-1]


def _apply(version: Version, folder: Path, table: SparseTable) -> None:
    """A deleted key is left with a negative show, so that one sweep can drop them all."""
    layout = table.layout
    deleted = read_own(folder, [shard.deleted for shard in version.shards], 0)
    new = read_own(folder, [shard.rows for shard in version.shards], layout.pulled)
    for keys, served in chain(deleted, new):
        rows = np.tile(layout.new_row(), (len(keys), 1))
        rows[:, SHOW] = -1
        rows[:, : served.shape[1]] = served
        for part in layout.parts[1:]:
            rows[:, part.flag] = rows[:, part.weights].any(axis=1)
        table.write(keys, rows)


def _keep(folder: Path, kept: list[Version]) -> None:
    if not is_served(folder):
        return
    # This also clears up after a save that was killed.
    with manifests.saving(path := folder / FOLDER / exports.MANIFEST, STEMS):
        if not kept:
            path.unlink()
        elif kept != (served := read_served(folder / FOLDER)).exports:
            manifests.write_manifests({path: served.model_copy(update={"exports": kept})})


def _up_to(listed: list[Version], version: str | None) -> list[Version]:
    return next((listed[: n + 1] for n, x in enumerate(listed) if x.version == version), [])


def _bases(listed: list[Version]) -> list[int]:
    return [number for number, version in enumerate(listed) if version.kind == "base"]
