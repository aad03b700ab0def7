"""A table's cells as keys and numbers, by a schema."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sampan.ranking.index import Keys
from sampan.ranking.logs.cells import (
    EMPTY,
    Labels,
    may_hold,
    normalise,
    quote,
    read_numbers,
    read_weights,
    row_of,
    split_cells,
    too_many_values,
)
from sampan.ranking.logs.chunks import Chunk, Needs, blank
from sampan.ranking.logs.decimals import DecimalMarks, Split
from sampan.ranking.logs.keys import count_keys, id_keys
from sampan.ranking.logs.schema import Column, Kind, Schema
from sampan.ranking.records import Column as Lists
from sampan.ranking.records import Offsets, offsets_of
from sampan.tables import BadLines, Batch, Table, Wanted
from sampan.tables.delimited import blank_rows
from sampan.tables.parts import Part
from sampan.tables.reading import MAX_VALUES
from sampan.tables.table import Mask

ROUNDED = r"^\s*-?\d(\.\d+)?[eE]\+\d+\s*$"
LOST_DIGITS = (
    "warning: %s: column %r holds %s, which is not the same id as its digits in full. Save the "
    "column as text or as whole numbers."
)

_log = logging.getLogger(__name__)


class TableReader:
    def __init__(self, table: Table, schema: Schema, needs: Needs, bad_lines: BadLines) -> None:
        self._table, self._schema, self._bad_lines = table, schema, bad_lines
        self._needs = needs
        self._labels = schema.labels if needs.labelled else []
        self._weight = needs.weight_in(table, schema)
        weights = [self._weight] if self._weight else []
        names = [*self._labels, *schema.names(Kind.IDS, Kind.COUNTS, Kind.DENSE), *weights]
        for name in (*names, *needs.keep):
            table.find(name)
        lists = {column.name for column in schema.columns if column.several}
        numbers = {*schema.names(Kind.DENSE), *weights}
        self.wanted = Wanted(names, lists, numbers, needs.keep, needs.typed)
        self._numeric_ids = [column.name for column in schema.columns if column.numeric]
        self._rounded: set[str] = set()

    def blank(self) -> Chunk:
        needs = self._needs
        types = {x: self._table.type_of(x) if needs.typed else pa.string() for x in needs.keep}
        return blank(self._schema, needs, 0, {x: pa.nulls(0, kind) for x, kind in types.items()})

    def chunks(self, part: Part) -> Iterator[Chunk]:
        labels, marks = list(map(Labels, self._labels)), DecimalMarks(self._table)
        if part.start:  # The file's first rows settle how it spells its labels and decimals.
            for batch in islice(self._table.batches(self.wanted), 1):
                self._chunk(batch, labels, marks)
        for batch in self._table.batches(self.wanted, part):
            if labels and (is_gap := blank_rows(batch.cells) & ~batch.is_bad).any():
                batch = batch.filter(~is_gap)
            chunk = self._chunk(batch, labels, marks)
            batch.report(self._bad_lines)
            if not labels:
                yield replace(chunk, skipped=batch.is_bad)
            else:
                yield _filter(chunk, ~batch.is_bad, self._schema) if batch.faults else chunk

    def unlabelled(self, batch: Batch) -> Chunk:
        """Of a batch that stands alone, and may have no bad row."""
        chunk = self._chunk(batch, [], DecimalMarks(self._table))
        batch.report(BadLines())
        return chunk

    def _chunk(self, batch: Batch, columns: list[Labels], marks: DecimalMarks) -> Chunk:
        schema, count = self._schema, batch.cells.num_rows
        values = {x.name: _values(batch, x) for x in schema.of(Kind.IDS, Kind.COUNTS, Kind.DENSE)}
        values |= {x: (batch.cells[x], None) for x in self.wanted.names if x not in values}
        values |= marks.as_points(batch, values, schema)
        for name in self._numeric_ids:
            values[name] = self._whole_ids(batch, name, *values[name])
        labels = np.zeros((count, len(schema.labels)), np.float32)
        for place, own in enumerate(columns):
            labels[:, place] = own.read(batch, values[own.column][0])
        weights = np.ones((count, 1), np.float32) if schema.weight else None
        if self._weight:
            weights = read_weights(batch, self._weight, values[self._weight][0])
        keys = _side_by_side([_keys(batch, x, *values[x.name]) for x in schema.keyed], count)
        vectors = [_numbers(batch, x, *values[x.name]).T for x in schema.of(Kind.DENSE)]
        dense = np.concatenate([np.empty((0, count)), *vectors], dtype=np.float32).T
        dense = np.nan_to_num(dense, copy=False)
        return Chunk(keys.values, keys.offsets, None, dense, labels, weights, batch.kept)

    def _whole_ids(self, batch: Batch, name: str, ids: pa.Array, offsets: Offsets | None) -> Split:
        """Ids that are numbers, which may have passed through a float or a spreadsheet."""
        if not may_hold(ids, "A", "z"):
            return ids, offsets
        place = pc.index(pc.match_substring_regex(ids, ROUNDED), True).as_py()
        if place >= 0 and name not in self._rounded:
            self._rounded.add(name)
            _log.warning(LOST_DIGITS, batch.locate(row_of(place, offsets)), name, quote(ids, place))
        return pc.if_else(normalise(ids).is_null(), EMPTY, ids), offsets


def _filter(chunk: Chunk, chosen: Mask, schema: Schema) -> Chunk:
    entries = np.flatnonzero(chosen.repeat(len(schema.slots))).astype(np.int32)
    keys = Lists(chunk.keys, chunk.offsets).take(entries)
    weights = None if chunk.weights is None else chunk.weights[chosen]
    kept = {name: cells.filter(chosen) for name, cells in chunk.kept.items()}
    dense, labels = chunk.dense[chosen], chunk.labels[chosen]
    return Chunk(keys.values, keys.offsets, None, dense, labels, weights, kept)


def _values(batch: Batch, column: Column) -> Split:
    cells = batch.cells[column.name]
    return split_cells(cells, column.separator) if column.several else (cells, None)


def _keys(batch: Batch, column: Column, values: pa.Array, offsets: Offsets | None) -> Lists:
    space = column.key_space or column.name
    if column.kind == Kind.COUNTS:
        keys = count_keys(space, read_numbers(batch, column.name, values, offsets))
    else:
        keys = id_keys(space, values)
    if offsets is None:
        return Lists(keys)
    kept = keys != count_keys(space, np.array([np.nan]))  # That of an empty cell.
    keys, offsets = keys[kept], offsets_of(kept)[offsets]
    if column.max_length:
        lengths = np.diff(offsets)
        from_end = offsets[1:].repeat(lengths) - np.arange(len(keys))
        keys = keys[from_end <= column.max_length]
        offsets = offsets_of(np.minimum(lengths, column.max_length))
    for row in np.flatnonzero((lengths := np.diff(offsets)) > MAX_VALUES).tolist():
        batch.faults.setdefault(row, f"column {too_many_values(column.name, lengths[row])}")
    return Lists(keys, offsets)


def _side_by_side(slots: list[Lists], count: int) -> Lists:
    """From slot after slot to record after record."""
    if all(slot.offsets is None for slot in slots):
        return Lists(np.array([slot.values for slot in slots], np.uint64).T.ravel())
    owns: list[Offsets] = [np.arange(count + 1) if x.offsets is None else x.offsets for x in slots]
    lengths = np.diff(owns)
    offsets = offsets_of(lengths.T.ravel())
    keys: Keys = np.empty(offsets[-1], np.uint64)
    for place, (slot, own) in enumerate(zip(slots, owns, strict=True)):
        shifts = offsets[place : -1 : len(slots)] - own[:-1]
        keys[shifts.repeat(lengths[place]) + np.arange(own[-1])] = slot.values
    return Lists(keys, offsets)


def _numbers(
    batch: Batch, column: Column, values: pa.Array, offsets: Offsets | None
) -> NDArray[np.float64]:
    """[rows, width], with NaN for what is missing."""
    numbers = read_numbers(batch, column.name, values, offsets)
    if offsets is None:
        return numbers.reshape(-1, 1)
    lengths = np.diff(offsets)
    is_whole = lengths == column.width
    if is_whole.all():
        return numbers.reshape(-1, column.width)
    is_absent = (lengths <= 1) & (np.diff(offsets_of(~np.isnan(numbers))[offsets]) == 0)
    for row in np.flatnonzero(~is_whole & ~is_absent).tolist():
        batch.faults.setdefault(
            row,
            f"column {column.name!r} has {lengths[row]} values, but is read as {column.width} "
            "dense numbers. Mend the cell, or train with the column in --counts or --ignore.",
        )
    vectors = np.zeros((len(lengths), column.width))
    vectors[is_whole] = numbers[is_whole.repeat(lengths)].reshape(-1, column.width)
    return vectors
