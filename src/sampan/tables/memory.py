"""Tables that a program holds: pandas', Polars' and Arrow's, and plain columns."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from sampan.core.errors import DataError
from sampan.tables.parts import Part
from sampan.tables.reading import AS_FOUND
from sampan.tables.typed import BATCH_ROWS, TypedTable


class MemoryTable(TypedTable):
    """`name` stands for a path in messages."""

    def __init__(self, name: str, table: pa.Table) -> None:
        super().__init__(name, table.schema, AS_FOUND)
        self._table = table

    def _stored_rows(self, names: list[str], part: Part) -> Iterator[tuple[int, pa.RecordBatch]]:
        table = self._table.select(names)
        for above in range(len(table))[::BATCH_ROWS]:
            yield above, table.slice(above, BATCH_ROWS).combine_chunks().to_batches()[0]


def as_arrow(name: str, given: Any) -> pa.Table:
    """Without any index of pandas'. An array's columns are named by their places."""
    if hasattr(given, "toarray") or getattr(given, "shape", (0, 0))[1:] == ():
        raise DataError(
            f"{name} is a {type(given).__name__}, but it must be a table. Give columns of ids as "
            "they are, with no one-hot encoding."
        )
    if hasattr(given, "items"):  # pandas, or a mapping.
        named = given.items()
    elif hasattr(given, "get_columns"):  # Polars.
        named = ((column.name, column) for column in given.get_columns())
    elif hasattr(given, "__arrow_c_stream__"):
        return pa.table(given)
    elif isinstance(given, list) and given and all(isinstance(row, Mapping) for row in given):
        keys = dict.fromkeys(key for row in given for key in row)
        named = ((key, [row.get(key) for row in given]) for key in keys)
    elif (array := np.asarray(given, getattr(given, "dtype", object))).ndim == 2:
        named = enumerate(array.T)
    else:
        raise DataError(
            f"{name} is a {type(given).__name__}, but it must be a table: pandas', Polars' or "
            "Arrow's, a dictionary of columns, or an array of two axes."
        )
    columns = [(str(key), _as_column(f"{name}[{key!r}]", values)) for key, values in named]
    if len(lengths := {len(x) for _, x in columns}) > 1:
        raise DataError(f"{name}: its columns have {sorted(lengths)} rows. Give each as many.")
    return pa.table([x for _, x in columns], [key for key, _ in columns])


def _as_column(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise DataError(
            f"{name} is the one value {values!r:.40}. Give a list, with one for each row."
        )
    if isinstance(values, np.ndarray) and values.ndim == 2:
        values = list(values)
    with suppress(pa.ArrowException, OverflowError, TypeError):
        own = getattr(values, "to_arrow", None)
        column = own() if own else pa.array(values, from_pandas=True)
        if "interval" not in str(column.type):  # What `pandas.cut` makes is an id.
            return column
    try:  # What a CSV file would hold as well: numbers among texts, or beyond 64 bits.
        return pa.array([_as_text(x) for x in values], pa.string())
    except (pa.ArrowException, TypeError, UnicodeEncodeError) as error:
        raise DataError(f"{name} cannot be read ({error}). Give it values of one type.") from None


def _as_text(value: object) -> object:
    if isinstance(value, int) or hasattr(value, "overlaps"):
        return str(value)
    return pa.scalar(value, from_pandas=True).cast(pa.string()).as_py()
