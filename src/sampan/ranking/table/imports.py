"""Rows from elsewhere: a table of another layout, or a Parquet file with a column a field."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sampan.core.errors import DataError
from sampan.ops.row_layout import CLICK, SHOW, Part, RowLayout
from sampan.ranking.index import Keys, Mask
from sampan.ranking.table.blocks import Block, Rows, block_rows
from sampan.ranking.table.shards import own_rows
from sampan.ranking.table.tiers import SparseTable
from sampan.tables.parquet import open_parquet
from sampan.tables.table import fold
from sampan.tables.typed import LISTS

# A vector's new elements are too small to move a score. Zeros would get no gradient from a product.
WIDENING_RANGE = 1e-4


def converted(rows: Rows, old: RowLayout, new: RowLayout, random: np.random.Generator) -> Rows:
    """Vectors are cut or widened. An update rule's state is kept if it still means the same."""
    result = np.tile(new.new_row(), (len(rows), 1))
    counters = min(old.counters, new.counters)
    result[:, :counters] = rows[:, :counters]
    result[:, new.delta_score : new.slot + 1] = rows[:, old.delta_score : old.slot + 1]
    for before, after in zip(old.parts, new.parts, strict=False):
        own = np.arange(len(rows)) if before.flag is None else np.flatnonzero(rows[:, before.flag])
        if before.weights and after.weights:
            weights = rows[own, _span(before.weights[: len(after.weights)])]
            added = len(own), len(after.weights) - weights.shape[1]
            noise = random.uniform(-WIDENING_RANGE, WIDENING_RANGE, added).astype(np.float32)
            _create(result, own, after, np.hstack([weights, noise]))
            if keeps_state(before, after):
                result[own, _span(after.state)] = rows[own, _span(before.state)]
    return result


def keeps_state(before: Part, after: Part) -> bool:
    return type(before.rule) is type(after.rule) and len(before.state) == len(after.state)


def _create(rows: Rows, own: NDArray[np.intp], part: Part, weights: Rows) -> None:
    rows[own, _span(part.weights)] = weights
    rows[own, _span(part.state)] = part.rule.first_state(len(part.weights))
    if part.flag is not None:
        rows[own, part.flag] = 1


def _span(columns: range) -> slice:
    return slice(columns.start, columns.stop)


class ParquetRows:
    """`columns` has the file's name for each field that is read, and `unread` the other names.
    `strangers` counts the rows read whose slot the model lacks."""

    def __init__(self, path: Path, layout: RowLayout, slots: Sequence[str]) -> None:
        self._path, self._layout, self._slots = path, layout, list(map(fold, slots))
        self._first_row, self.strangers = 1, 0
        with open_parquet(path) as file:
            names: list[str] = file.schema_arrow.names
        more = (f"counter_{place}" for place in range(2, layout.counters))
        self._scalars = ["show", "click", *more, "embed_w"]  # They lead a row, in this order.
        vectors = zip(("embedx", "expand"), layout.parts[1:], strict=False)
        self._vector_parts = {field: part for field, part in vectors if part.weights}
        usable = [*self._scalars, *self._vector_parts]
        read = [name for name in names if fold(name) in ("key", "slot", *usable)]
        self.columns = {fold(name): name for name in read}
        self.unread = [name for name in names if name not in read]
        if len(self.columns) < len(read):
            raise DataError(f"{path}: two of the columns {read} have one name. Drop one.")
        if "key" not in self.columns or self.columns.keys() <= {"key", "slot"}:
            raise DataError(
                f"{path}: the columns are {names}, but this model's rows need `key` and at least "
                f"one of {', '.join(usable)}. Rename the columns."
            )

    def load_into(self, table: SparseTable) -> None:
        """`table` is empty."""
        for batch in self._batches():
            keys = self._keys(batch)
            is_repeated = np.ones(len(keys), np.bool_)
            is_repeated[np.unique(keys, return_index=True)[1]] = False
            self._refuse(is_repeated | table.has(keys), "key", "repeats an earlier row's")
            for block in own_rows([Block(keys, self._rows(batch))]):
                table.write(*block)
            self._first_row += len(batch)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        size, names = block_rows(self._layout.width, 1 << 22), list(self.columns.values())
        with open_parquet(self._path) as file:
            yield from file.iter_batches(size, columns=names, use_threads=False)

    def _rows(self, batch: pa.RecordBatch) -> Rows:
        layout = self._layout
        rows = np.tile(layout.new_row(), (len(batch), 1))
        for column, field in enumerate(self._scalars):
            if field in self.columns:
                rows[:, column] = self._numbers(field, self._column(batch, field))
                self._refuse((rows[:, column] < 0) & (field != "embed_w"), field, "is negative")
        rows[:, layout.delta_score] = layout.rule.score(rows[:, SHOW], rows[:, CLICK])
        for field, part in self._vector_parts.items():
            if field in self.columns:
                vectors = self._vectors(field, self._column(batch, field), len(part.weights))
                own = np.flatnonzero(vectors.any(axis=1))
                _create(rows, own, part, vectors[own])
        if "slot" in self.columns:
            rows[:, layout.slot] = self._places(slots := batch[self.columns["slot"]])
            self.strangers += int((rows[:, layout.slot] < 0).sum()) - slots.null_count
        return rows

    def _column(self, batch: pa.RecordBatch, field: str) -> pa.Array:
        values = batch[self.columns[field]]
        self._refuse(values.is_null().to_numpy(zero_copy_only=False), field, "is empty")
        return values.storage if isinstance(values, pa.ExtensionArray) else values

    def _keys(self, batch: pa.RecordBatch) -> Keys:
        if not pa.types.is_integer((keys := self._column(batch, "key")).type):
            raise self._mistyped("key", keys, "uint64 or int64")
        return np.asarray(keys).astype(np.uint64)  # A negative one keeps its bits.

    def _numbers(self, field: str, values: pa.Array, width: int = 1) -> Rows:
        if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
            raise self._mistyped(field, values, "numbers")
        numbers: Rows = values.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
        is_bad = np.logical_or.reduce(~np.isfinite(numbers).reshape(-1, width), axis=1)
        self._refuse(is_bad, field, "holds a null, a NaN or a number too large for float32")
        return numbers

    def _vectors(self, field: str, lists: pa.Array, width: int) -> Rows:
        if not isinstance(lists, LISTS):
            raise self._mistyped(field, lists, "lists of numbers")
        lengths = pc.list_value_length(lists).to_numpy()
        if (is_bad := lengths != width).any():
            complaint = f"has {lengths[is_bad][0]} numbers, but the model's vectors have {width}"
            self._refuse(is_bad, field, complaint, "Mend the file, or change the model's width.")
        return self._numbers(field, lists.flatten(), width).reshape(-1, width)

    def _places(self, slots: pa.Array) -> Rows:
        """From names or places. -1 is a slot that the model lacks, or none."""
        if pa.types.is_integer(slots.type):
            places = slots.cast(pa.float32(), safe=False).fill_null(-1).to_numpy()
            return np.where((places >= 0) & (places < len(self._slots)), places, -1)
        try:
            names = slots.cast(pa.string()).fill_null("").dictionary_encode()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise self._mistyped("slot", slots, "names or places") from None
        known = {name: place for place, name in enumerate(self._slots)}
        own = [known.get(fold(name), -1) for name in names.dictionary.to_pylist()]
        return np.array(own, np.float32).take(np.asarray(names.indices, np.intp))

    def _refuse(
        self, is_bad: Mask, field: str, complaint: str, remedy: str = "Mend or drop the row."
    ) -> None:
        if is_bad.any():
            row = self._first_row + int(is_bad.argmax())
            raise DataError(
                f"{self._path}: row {row}: {self.columns[field]!r} {complaint}. {remedy}"
            )

    def _mistyped(self, field: str, values: pa.Array, wanted: str) -> DataError:
        return DataError(
            f"{self._path}: column {self.columns[field]!r} holds {values.type}, but it must hold "
            f"{wanted}. Convert the column."
        )
