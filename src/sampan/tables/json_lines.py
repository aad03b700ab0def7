"""JSON Lines. pyarrow's reader would round long ids to floats, so numbers are kept as written."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

import pyarrow as pa

from sampan.core.errors import DataError
from sampan.tables.locations import Location
from sampan.tables.parts import Part
from sampan.tables.reading import Reading
from sampan.tables.source import Block, unchecked_blocks, undecodable
from sampan.tables.table import Batch, Table, Wanted, fold

REMEDY = "Write one whole JSON object on each line; if the file is cut short, fetch it again."

EMPTY = pa.scalar("")

Record = dict[str, object]

decode = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda name: "" if name == "NaN" else name
).decode


class JsonLinesTable(Table):
    """Its columns are the keys met at its start. A row that lacks one has an empty cell."""

    def __init__(self, path: Location, start: Block, reading: Reading) -> None:
        lines, records, faults = _parse(start, reading)
        if faults and (not reading.skip_bad_lines or len(faults) == len(records)):
            raise DataError(f"{path}:{lines[min(faults)]}: {faults[min(faults)]}")
        names = {fold(key): key for key in dict.fromkeys(chain.from_iterable(records))}
        super().__init__(path, list(names.values()), reading)

    def _batches(self, wanted: Wanted, part: Part) -> Iterator[Batch]:
        for name in (*wanted.names, *wanted.keep):
            self.find(name)
        for block in unchecked_blocks(self.path, self.reading, part):
            lines, records, faults = _parse(block, self.reading)
            yield batch_of(folded(records), wanted, partial(self._locate, lines), faults)

    def _locate(self, lines: list[int], index: int) -> str:
        return f"{self.path}:{lines[index]}"


def folded(records: Sequence[Record]) -> list[Record]:
    """With their keys as column names are compared."""
    names = {key: fold(key) for key in set().union(*records)}
    if all(key == name for key, name in names.items()):
        return list(records)
    return [dict(zip(map(names.__getitem__, x), x.values(), strict=True)) for x in records]


def batch_of(
    rows: Sequence[Record], wanted: Wanted, locate: Callable[[int], str], faults: dict[int, str]
) -> Batch:
    """`rows` are folded."""
    columns = [_column(rows, fold(x), x in wanted.lists, faults) for x in wanted.names]
    kept = {name: _column(rows, fold(name), False, faults) for name in wanted.keep}
    return Batch(pa.record_batch(columns, list(wanted.names)), locate, kept, faults)


def _column(rows: Sequence[Record], key: str, may_list: bool, faults: dict[int, str]) -> pa.Array:
    def text(value: object, row: int) -> bytes:
        if isinstance(value, str):
            return value.encode(errors="replace")  # JSON can spell half of a surrogate pair.
        if isinstance(value, bool):
            return json.dumps(value).encode()
        if value is not None:
            faults[row] = (
                f"{key!r} holds a list or an object where one text or number belongs. Flatten it "
                "or leave the column out; or train with a flat list in --split."
            )
        return b""

    cells = [row.get(key) for row in rows]
    with suppress(pa.ArrowException, UnicodeEncodeError):  # Most columns hold nothing but text.
        return pa.array(cells, pa.string()).fill_null(EMPTY)
    if not may_list or not any(isinstance(cell, list) for cell in cells):
        return pa.array([text(cell, row) for row, cell in enumerate(cells)], "str")
    lists = [[text(value, row) for value in _as_list(cell)] for row, cell in enumerate(cells)]
    return pa.array(lists, pa.list_(pa.string()))


def _as_list(cell: object) -> list[object]:
    return cell if isinstance(cell, list) else [] if cell is None else [cell]


def _parse(block: Block, reading: Reading) -> tuple[list[int], list[Record], dict[int, str]]:
    """Each row's line and record, and the faults of the rows that have none."""
    lines: list[int] = []
    records, faults = [], {}
    for line, data in enumerate(block.data.splitlines(), block.first_line):
        if data.strip():
            if isinstance(record := _record(data, reading), str):
                faults[len(lines)], record = record, {}
            lines.append(line)
            records.append(record)
    return lines, records, faults


def _record(data: bytes, reading: Reading) -> Record | str:
    if undecoded := undecodable(data, reading):
        return undecoded[1]
    try:
        record = decode(data.decode())
    except json.JSONDecodeError as error:
        return f"the JSON breaks at character {error.colno}. {REMEDY}"
    except RecursionError:
        return "the JSON is nested too deeply. Flatten it."
    return record if isinstance(record, dict) else f"the line is not a JSON object. {REMEDY}"
