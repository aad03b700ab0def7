"""Slot text's values, checked against a schema and put in its order."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sampan.core.errors import DataError
from sampan.ranking.index import Numbers
from sampan.ranking.logs.arranging import Fault, arrange
from sampan.ranking.logs.cells import too_many_values
from sampan.ranking.logs.chunks import Chunk, Needs, blank
from sampan.ranking.logs.extras import require_slots, slot_cells, slot_weights
from sampan.ranking.logs.keys import count_keys, span_keys
from sampan.ranking.logs.opening import count_groups
from sampan.ranking.logs.schema import Column, Kind, Schema
from sampan.ranking.logs.slot_text import SlotFile, Values
from sampan.ranking.logs.words import Spelling
from sampan.tables import BadLines, Format, Header
from sampan.tables.parts import Part
from sampan.tables.reading import MAX_VALUES
from sampan.tables.table import fold

_log = logging.getLogger(__name__)

COMPLAINTS = {
    Fault.FEASIGN: "has {word}, but a feasign or an index is a whole number from 0 to 2**64 - 1. "
    "Mend the line. Or train with the slot in --dense, --counts or --ignore, or hash it as text "
    "with --key-space {name}={name}.",
    Fault.NUMBER: "has {word} where a finite number belongs. Mend the line.",
    Fault.LABEL: "has {word}, but a label must be 0 or 1 (in libsvm, -1 too). Mend the line, or "
    "if the label is in another slot, train with that one as --label.",
    Fault.LABELS: "has {count} values, but a line needs the label once. Mend the line.",
    Fault.WIDTH: "has {count} values, but is read as {width} dense numbers. Mend the line, or "
    "train with the slot in --counts or --ignore.",
    Fault.SCALES: "has {count} values, but {scales!r} has not as many. Mend the line.",
}


class SlotReader:
    def __init__(self, file: SlotFile, schema: Schema, needs: Needs, bad_lines: BadLines) -> None:
        self._file, self._schema, self._needs, self._bad_lines = file, schema, needs, bad_lines
        self._groups = _groups(file, schema, needs)
        self._is_scaled = any(column.scales for column in schema.keyed)
        present = require_slots(file, schema, self._groups, needs)
        self._weight = needs.weight_in(present, schema)
        inputs = [*schema.keyed, *schema.of(Kind.DENSE)]
        labels = [Column(name, Kind.DENSE) for name in schema.labels]
        self._columns = [*inputs, *labels, *schema.of(Kind.SCALES)]
        # What is not read goes to one more column.
        unread = [*schema.names(Kind.IGNORE), *filter(None, [schema.weight]), *needs.keep]
        places = dict.fromkeys(map(fold, unread), len(self._columns))
        self._places = places | {fold(x.name): place for place, x in enumerate(self._columns)}
        plan = [
            (x.width, x.max_length or 0, self._places[fold(x.scales)] if x.scales else -1)
            for x in inputs + labels * needs.labelled
        ]
        self._plan = np.array(plan, np.int64).reshape(-1, 3)
        self._sizes = len(schema.keyed), len(inputs), len(self._columns) + 1

    def chunks(self, part: Part) -> Iterator[Chunk]:
        for chunk in self._file.read(self._groups, self.chunk, self._bad_lines, part):
            if chunk is not None:
                yield chunk
            elif not self._needs.labelled:
                yield self.blank(1)

    def blank(self, rows: int = 0) -> Chunk:
        kept = dict.fromkeys(self._needs.keep, pa.array([""] * rows, pa.string()))
        return blank(self._schema, self._needs, rows, kept)

    def chunk(self, values: Values) -> Chunk:
        schema, owners = self._schema, self._owners(values)
        _rekey(values, owners, schema.keyed)
        # Feasign 0 stands for an absent feature, but libsvm's indices may start there.
        keeps_zero = schema.format in (Format.LIBSVM, Format.LIBFFM)
        arrays = values.bounds, owners, values.keys, values.numbers, values.spellings
        keys, offsets, scales, numbers, (fault, line, place, value) = arrange(
            *arrays, self._plan, *self._sizes, keeps_zero
        )
        if fault:
            raise _error(values, Fault(fault), line, self._columns[place], value)
        if len(keys) > MAX_VALUES and (lengths := np.diff(offsets)).max() > MAX_VALUES:
            line, slot = divmod(int(lengths.argmax()), len(schema.slots))
            complaint = too_many_values(schema.slots[slot], lengths.max())
            raise DataError(f"{values.source.locate(values.heads[line])}: slot {complaint}")
        dense, labels = np.hsplit(numbers, [len(schema.dense)])
        labelled, count = self._needs.labelled, len(dense)
        return Chunk(
            keys,
            offsets,
            scales if self._is_scaled else None,
            dense,
            labels if labelled else np.zeros((count, len(schema.labels)), np.float32),
            slot_weights(values, self._weight) if schema.weight else None,
            {name: slot_cells(values, name) for name in self._needs.keep},
            None if labelled else np.zeros(count, bool),
        )

    def _owners(self, values: Values) -> Numbers:
        """Each value's place in the columns."""
        if unknown := [name for name in values.names if fold(name) not in self._places]:
            message = "warning: %s: slots that training did not meet are left out: %s."
            _log.warning(message, self._file.path, Header(self._file.path, unknown).listing())
            self._places |= dict.fromkeys(map(fold, unknown), len(self._columns))
        places = np.array([self._places[fold(name)] for name in values.names], np.int32)
        return places.take(values.slots)


def _groups(file: SlotFile, schema: Schema, needs: Needs) -> list[str]:
    """Lines may lack the groups that are not needed: the labels', the weight's, or both."""
    labels = [] if needs.labelled else schema.labels
    weight = [schema.weight] if schema.weight and not needs.needs_weight else []
    count = count_groups(file) if schema.groups else 0
    shorter = ([x for x in schema.groups if x not in y] for y in (labels, weight, labels + weight))
    first, *others = [groups for groups in shorter if len(groups) == count] or [[*schema.groups]]
    features = schema.names(*Kind)
    if others and count and any(first.index(x) != others[0].index(x) for x in features):
        raise DataError(
            f"{file.path}: a line has {count} groups, and it is not clear whether the label or the "
            "weight is left out. Give both, or neither."
        )
    return first


def _rekey(values: Values, owners: Numbers, keyed: list[Column]) -> None:
    """Give keys to the values that are not feasigns: counts, and text."""
    for place, column in enumerate(keyed):
        if column.kind == Kind.COUNTS:
            own = np.flatnonzero(owners == place)
            if (bad := own[np.isnan(values.numbers[own])]).size:
                line = int(np.searchsorted(values.bounds, bad[0], "right")) - 1
                raise _error(values, Fault.NUMBER, line, column, bad[0])
            keys = count_keys(column.key_space or column.name, values.numbers[own].astype(float))
        elif column.key_space:
            own = np.flatnonzero(owners == place)
            keys = span_keys(column.key_space, values.text, values.starts[own], values.ends[own])
        else:
            continue
        values.keys[own], values.spellings[own] = keys, Spelling.FEASIGN


def _error(values: Values, fault: Fault, line: int, column: Column, value: int) -> DataError:
    word = values.source.quote(values.starts[value]) if fault <= Fault.LABEL else ""
    complaint = COMPLAINTS[fault].format(word=word, count=value, **vars(column))
    place = values.source.locate(values.heads[line])
    return DataError(f"{place}: slot {column.name!r} {complaint}")
