"""Typed columns, with each value spelt as it would be in a CSV file of the same table."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from sampan.core.errors import DataError
from sampan.tables.locations import Location
from sampan.tables.parts import Part
from sampan.tables.reading import Reading
from sampan.tables.table import Batch, Table, Wanted

BATCH_ROWS = 4096
LISTS = pa.ListArray, pa.FixedSizeListArray, pa.LargeListArray


class TypedTable(Table):
    def __init__(self, path: Location, stored: pa.Schema, reading: Reading) -> None:
        super().__init__(path, stored.names, reading)
        self._stored = stored

    def type_of(self, name: str) -> pa.DataType:
        return self._stored.field(self.find(name)).type

    @abstractmethod
    def _stored_rows(self, names: list[str], part: Part) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Batches of these columns, each with the number of rows above it."""

    def _batches(self, wanted: Wanted, part: Part) -> Iterator[Batch]:
        own = {x: self._stored.field(self.find(x)).name for x in (*wanted.names, *wanted.keep)}
        for above, batch in self._stored_rows(list(dict.fromkeys(own.values())), part):
            columns = [
                self._column(batch[own[x]], own[x], x in wanted.lists, x in wanted.numbers)
                for x in wanted.names
            ]
            kept = {
                name: batch[own[name]] if wanted.typed else self._as_text(batch[own[name]], name)
                for name in wanted.keep
            }
            cells = pa.record_batch(columns, list(wanted.names))
            yield Batch(cells, partial(self._locate, above + 1), kept)

    def _column(self, values: pa.Array, name: str, may_list: bool, may_number: bool) -> pa.Array:
        if isinstance(values.type, pa.FixedShapeTensorType):
            values = values.storage
        if may_list and isinstance(values, LISTS):
            ends = pc.cumulative_sum(pc.list_value_length(values).fill_null(0)).cast(pa.int32())
            items = self._column(values.flatten(), name, False, may_number)
            return pa.ListArray.from_arrays(pa.concat_arrays([pa.array([0], "int32"), ends]), items)
        if may_number and (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
            return values.cast(pa.float64(), safe=False).fill_null(math.nan)
        return self._as_text(values, name)

    def _as_text(self, values: pa.Array, name: str) -> pa.Array:
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if values.type == pa.uuid():
            return pa.array([str(value or "") for value in values.to_pylist()], pa.string())
        try:
            text = values.cast(pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            raise DataError(
                f"{self.path}: column {name!r} holds {values.type} where one text or number "
                "belongs. Convert the column, or leave it out."
            ) from None
        if pa.types.is_floating(values.type):
            # An id column with gaps is often stored as floats, and Arrow spells 10^10 as 1e+10.
            wide = values.cast(pa.float64())
            whole = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(pc.abs(wide), 2.0**63))
            digits = pc.if_else(whole, wide, 0).cast(pa.int64(), safe=False).cast(pa.string())
            text = pc.if_else(whole, digits, pc.if_else(pc.is_nan(wide), "", text))
        elif pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
            text = pc.replace_substring_regex(text, r"\.0+\b", "")
        return text.fill_null("")

    def _locate(self, first_row: int, index: int) -> str:
        return f"{self.path}: row {first_row + index}"
