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
    if hasattr(given, "items"):  # pandas, or a mapping.
        columns = [(str(key), as_column(f"{name}[{key!r}]", x)) for key, x in given.items()]
    elif hasattr(given, "to_arrow"):  # Polars, which then avoids the types that Arrow cannot take.
        return given.to_arrow()
    elif hasattr(given, "__arrow_c_stream__"):
        return pa.table(given)
    elif isinstance(given, list) and given and isinstance(given[0], Mapping):
        keys = dict.fromkeys(key for row in given for key in row)
        return as_arrow(name, {key: [row.get(key) for row in given] for key in keys})
    elif (array := np.asarray(given, getattr(given, "dtype", object))).ndim == 2:
        return as_arrow(name, dict(enumerate(array.T)))
    else:
        raise DataError(
            f"{name} is a {type(given).__name__}, but it must be a table: pandas', Polars' or "
            "Arrow's, a dictionary of columns, or an array of two axes."
        )
    if len(lengths := {len(x) for _, x in columns}) > 1:
        raise DataError(f"{name}: its columns have {sorted(lengths)} rows. Give each as many.")
    return pa.table([x for _, x in columns], [key for key, _ in columns])


def as_column(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if isinstance(values, np.ndarray) and values.ndim == 2:
        values = list(values)
    with suppress(pa.ArrowException, OverflowError, TypeError):
        return pa.array(values, from_pandas=True)
    try:  # Numbers among texts, or beyond 64 bits, which a CSV file would hold as well.
        return pa.array(list(map(_as_text, values)), pa.string())
    except (pa.ArrowException, TypeError, UnicodeEncodeError) as error:
        raise DataError(f"{name} cannot be read ({error}). Give it values of one type.") from None


def _as_text(value: object) -> object:
    if isinstance(value, int):
        return str(value)
    return pa.scalar(value, from_pandas=True).cast(pa.string()).as_py()
