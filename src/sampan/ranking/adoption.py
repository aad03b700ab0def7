"""Starting a click model from what an earlier one learnt, or from a file of rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sampan.core.errors import DataError
from sampan.ops.row_layout import RowLayout
from sampan.ranking import features
from sampan.ranking.logs.schema import Schema
from sampan.ranking.model import Ranker
from sampan.ranking.networks import ClickNetwork
from sampan.ranking.streaming import stream_model
from sampan.ranking.table import SparseTable
from sampan.ranking.table.blocks import Block
from sampan.ranking.table.imports import ParquetRows, converted, keeps_state
from sampan.ranking.transplanting import Side, transplanted, vector_gain
from sampan.ranking.workers.agreement import total


@dataclass(frozen=True)
class Adoption:
    """What came, and in `notes` what did not. Its `str` is a report for the user."""

    source: Path
    keys: int
    weights: int
    """How many of the network's tensors came, wholly or in part."""
    notes: tuple[str, ...]

    @property
    def has_network(self) -> bool:
        return self.weights > 0

    def __str__(self) -> str:
        network = f"{self.weights:,} dense tensors" if self.has_network else "no dense weights"
        return "\n  ".join([f"from {self.source}: {self.keys:,} keys and {network}", *self.notes])


def adopt(model: Ranker, schema: Schema, source: Path, table_memory: int | None) -> Adoption:
    """Give a fresh model all that fits it of a model's folder, or of a Parquet file of rows."""
    if not source.exists():
        raise DataError(f"{source}: there is no such model or file of rows. Check --init-from.")
    if not source.is_dir():
        return _from_parquet(model.table, schema, source)
    old, old_schema, rows = stream_model(source, table_memory)
    olds, weights, gain = old.weights(), model.weights(), 1.0
    pairs = [(x, x, y) for x, y in olds.items() if x in weights and weights[x].shape == y.shape]
    if isinstance(old.network, ClickNetwork) and isinstance(model.network, ClickNetwork):
        before = Side(old.network, old_schema, old.settings)
        after = Side(model.network, schema, model.settings)
        pairs, gain = list(transplanted(before, after)), vector_gain(before, after)
    model.restore(weights | {name: value for _, name, value in pairs}, model.table)
    heirs = features.heirs(old_schema, schema)
    dropped = _copy_rows(rows, old.table.layout, model.table, heirs, gain)
    notes = [
        *features.changes(old_schema, schema),
        *_listed("keys left out", (f"{n:,} of {old_schema.slots[x]!r}" for x, n in dropped)),
        *_layout_changes(old.table.layout, model.table.layout),
        *_listed("weights left out", _others(olds, (name for name, _, _ in pairs))),
        *_listed("weights that start afresh", _others(weights, (name for _, name, _ in pairs))),
    ]
    if (was := old.settings.negative_rate) != (rate := model.settings.negative_rate):
        notes.append(f"--negative-rate was {was:g} and is {rate:g}")
    return Adoption(source, total(len(model.table)), len(pairs), tuple(notes))


def _from_parquet(table: SparseTable, schema: Schema, source: Path) -> Adoption:
    rows = ParquetRows(source, table.layout, schema.slots)
    rows.load_into(table)
    notes = list(_listed("columns left out", map(repr, rows.unread)))
    if rows.strangers:
        notes.append(
            f"keys of slots that this model lacks, kept for any to read: {rows.strangers:,}"
        )
    if "show" not in rows.columns:
        notes.append("there is no `show`, so shrinks and exports take these keys for rare ones")
    return Adoption(source, total(len(table)), 0, tuple(notes))


def _copy_rows(
    blocks: Iterable[Block], old: RowLayout, new: SparseTable, heirs: list[int | None], gain: float
) -> list[tuple[int, int]]:
    """Returns the old slots that have no heir, each with its number of keys."""
    # The last entry is for slot -1: that of a row which no push has met, so any slot may read it.
    places = np.array([np.nan if heir is None else heir for heir in [*heirs, -1]], np.float32)
    dropped, random, layout = Counter[int](), np.random.default_rng(0), new.layout
    for keys, rows in blocks:
        slots = rows[:, old.slot].astype(np.intp)
        is_kept = ~np.isnan(places[slots])
        counts = np.bincount(slots[~is_kept])
        dropped.update({int(slot): int(counts[slot]) for slot in np.flatnonzero(counts)})
        rows = converted(rows[is_kept], old, layout, random)
        rows[:, layout.slot] = places[slots[is_kept]]
        rows[:, layout.parts[1].weights] *= gain
        new.write(keys[is_kept], rows)
    return [(slot, count) for slot in range(len(heirs)) if (count := total(dropped[slot]))]


def _layout_changes(old: RowLayout, new: RowLayout) -> Iterator[str]:
    for name in ("counters", "embedx_dim", "expand_dim"):
        if (before := getattr(old, name)) != (after := getattr(new, name)):
            fate = "the rest is left out" if after < before else "the rest starts afresh"
            yield f"{name} was {before} and is {after}: {fate}"
    for name, was, part in zip(("embed_w", "embedx", "expand"), old.parts, new.parts, strict=False):
        if was.weights and part.weights and not keeps_state(was, part):
            yield f"the state of {name}'s update rule, {type(part.rule).__name__}, starts afresh"


def _others(names: Iterable[str], used: Iterable[str]) -> list[str]:
    known = set(used)
    return [name for name in names if name not in known]


def _listed(title: str, items: Iterable[str]) -> Iterator[str]:
    if text := ", ".join(items):
        yield f"{title}: {text}"
