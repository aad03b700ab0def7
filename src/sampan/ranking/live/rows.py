"""A request's rows as records, by the readers that `sampan predict` reads a log with."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sampan.core.errors import DataError, suggest
from sampan.ranking.logs.chunks import Needs, as_pass
from sampan.ranking.logs.schema import Kind, Schema
from sampan.ranking.logs.slot_records import SlotReader
from sampan.ranking.logs.slot_text import SlotFile, Source, Values
from sampan.ranking.logs.table_records import TableReader
from sampan.ranking.logs.words import parse_words
from sampan.ranking.records import Records, offsets_of
from sampan.tables import BadLines, Batch, Format, Reading, Table, Wanted
from sampan.tables.json_lines import Record, batch_of, folded
from sampan.tables.parts import Part
from sampan.tables.reading import AS_FOUND
from sampan.tables.source import Block
from sampan.tables.table import fold

ROWS = "rows"
NEEDS = Needs(labelled=False, needs_weight=False, keep=(), typed=False)
WORD = re.compile(r"[^\x00-\x20]+")


class RowReader:
    """A row is a JSON object whose numbers are kept as text. It may have other columns too."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._names = {
            fold(x): x for x in schema.names(Kind.IDS, Kind.COUNTS, Kind.DENSE, Kind.SCALES)
        }
        self._reader: SlotReader | TableReader
        if schema.format.is_slot_text:
            file = SlotFile(ROWS, Reading(schema.format))
            self._reader = SlotReader(file, replace(schema, groups=()), NEEDS, BadLines())
        else:
            header = _Header(ROWS, list(self._names.values()), AS_FOUND)
            self._reader = TableReader(header, schema, NEEDS, BadLines())

    @property
    def blank(self) -> Record:
        return dict.fromkeys(self._names)

    def named(self, given: Sequence[Record]) -> list[Record]:
        """One request's rows, folded. As in a file, a table's column must be in one of them."""
        rows = folded(given)
        present: set[str] = set().union(*rows)
        lacking = [name for key, name in self._names.items() if key not in present]
        is_sparse = self._schema.format.is_slot_text
        if rows and lacking and (not is_sparse or (present and len(lacking) == len(self._names))):
            spare = [name[:100] for name in sorted(present - self._names.keys())[:1000]]
            raise DataError(
                f"{ROWS}: none has the column {lacking[0]!r}.{suggest(lacking[0], spare, 0.6)} "
                f"The model reads {', '.join(self._names.values())}. Give null for an empty cell."
            )
        return rows

    def records(self, rows: Sequence[Record]) -> Records:
        """Of rows that are `named`."""
        if isinstance(reader := self._reader, SlotReader):
            chunk = reader.chunk(self._values(rows))
        else:
            chunk = reader.unlabelled(batch_of(rows, reader.wanted, _locate, {}))
        return as_pass(chunk, tuple(self._schema.slots))

    def _values(self, rows: Sequence[Record]) -> Values:
        """As if each row were a line of slot text."""
        is_scaled = self._schema.format in (Format.LIBSVM, Format.LIBFFM)
        lines, slots, counts = [], [], []
        for number, row in enumerate(rows):
            words: list[str] = []
            for slot, (key, name) in enumerate(self._names.items()):
                for word in _words(row.get(key), f"{_locate(number)}: slot {name!r}", is_scaled):
                    words += word
                    slots.append(slot)
            lines.append(" ".join(["", *words, "\n"]).encode(errors="replace"))
            counts.append(len(words) // (1 + is_scaled))
        data = b"".join(lines)
        text = np.frombuffer(bytearray(data), np.uint8)
        starts = np.flatnonzero((text[1:] > ord(" ")) & (text[:-1] <= ord(" "))) + 1
        ends, keys, numbers, spellings = parse_words(text, starts)
        own, scales = (slice(0, None, 2), slice(1, None, 2)) if is_scaled else (slice(None),) * 2
        return Values(
            _Request(ROWS, Block(data, 0)),
            text,
            offsets_of(np.array(counts, np.int64)),
            offsets_of(np.array(list(map(len, lines)), np.int64))[:-1],
            list(self._names.values()),
            np.array(slots, np.int32),
            starts[own].copy(),
            ends[own].copy(),
            keys[own].copy(),
            numbers[scales].copy(),
            spellings[own].copy(),
        )


class _Header(Table):
    def _batches(self, wanted: Wanted, part: Part) -> Iterator[Batch]:
        return iter(())


class _Request(Source):
    def locate(self, at: int) -> str:
        return _locate(self.block.line_at(at))


def _locate(row: int) -> str:
    return f"{ROWS}[{row}]"


def _words(cell: object, place: str, is_scaled: bool) -> Iterator[list[str]]:
    """Each value of a slot; or if it `is_scaled`, each index with its number."""
    if isinstance(cell, dict) and is_scaled:
        cell = [f"{index}:{x}" if isinstance(x, str) else {} for index, x in cell.items()]
    for value in cell if isinstance(cell, list) else [cell]:
        if not isinstance(value, str | None):
            raise DataError(
                f"{place} has {json.dumps(value):.40}. Give a number, a text or a flat list."
            )
        for word in WORD.findall(value or ""):
            index, colon, scale = word.partition(":") if is_scaled else (word, "", "")
            if not index or (colon and not scale):
                raise DataError(f"{place} has {word!r:.40}, which is not index:value. Mend it.")
            yield [index, scale or "1"] if is_scaled else [word]
