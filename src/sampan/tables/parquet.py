"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet

from sampan.core.errors import DataError
from sampan.tables.locations import Location
from sampan.tables.parts import Part
from sampan.tables.reading import Reading
from sampan.tables.source import open_bytes
from sampan.tables.typed import BATCH_ROWS, TypedTable

BUFFER_BYTES = 1 << 16  # Each column has its own.


class ParquetTable(TypedTable):
    def __init__(self, path: Location, reading: Reading) -> None:
        with open_parquet(path) as file:
            super().__init__(path, file.schema_arrow, reading)

    def _stored_rows(self, names: list[str], part: Part) -> Iterator[tuple[int, pa.RecordBatch]]:
        with open_parquet(self.path) as file:
            yield from _rows_in(file, part, names)


def _rows_in(
    file: pyarrow.parquet.ParquetFile, part: Part, columns: list[str]
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Batches, each with the number of rows above it. Only the part's row groups are read."""
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    edges = list(accumulate(sizes, initial=0))
    span = part.span(edges[-1])
    if groups := [
        x for x in range(len(sizes)) if edges[x] < span.stop and span.start < edges[x + 1]
    ]:
        above = edges[groups[0]]
        for batch in file.iter_batches(BATCH_ROWS, groups, columns, use_threads=False):
            first, last = max(span.start, above), min(span.stop, above + batch.num_rows)
            if first < last:
                yield first, batch[first - above : last - above]
            if (above := above + batch.num_rows) >= span.stop:
                return


@contextmanager
def open_parquet(path: Location) -> Iterator[pyarrow.parquet.ParquetFile]:
    with open_bytes(path) as file:
        try:
            yield pyarrow.parquet.ParquetFile(
                file, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
        except (pa.ArrowException, OSError) as error:
            cause = str(error).strip().splitlines()[0].rstrip(".")
            raise DataError(
                f"{path}: this is not a whole Parquet file ({cause}). Fetch or write it again."
            ) from None
