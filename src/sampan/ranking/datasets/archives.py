"""Parsed records as Arrow files, which load with no parsing. docs/formats.md has the format."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import pairwise, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa

from sampan.core.errors import DataError
from sampan.core.system import atomic_write
from sampan.ranking.datasets.blocks import every_offset, with_keys
from sampan.ranking.datasets.text import SlotText
from sampan.ranking.records import Column, Records
from sampan.tables.source import open_bytes

VERSION = 1
MARK = b"sampan.slot_archive"


def write_archives(
    blocks: Iterable[Records], text: SlotText, folder: Path, count: int, own: slice
) -> list[Path]:
    """Equal shares of the records, which keep their order when the files are read in theirs.

    It gives all `count` paths, and leaves those that are not its `own` to other workers.
    """
    paths = [folder / f"part-{number:05}.arrow" for number in range(count)]
    if others := sorted(set(folder.glob("part-*.arrow")) - set(paths)):
        raise DataError(
            f"{others[0]} is left from other records, and would be taken for a part of these. "
            "Remove it, or give another folder."
        )
    schema = _batch(text.parse(b"")).schema
    table = pa.Table.from_batches(map(_batch, blocks), schema)
    schema = schema.with_metadata({MARK: json.dumps({"version": VERSION, "fields": _fields(text)})})
    shares = len(paths[own])
    cuts = pairwise(len(table) * number // shares for number in range(shares + 1))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, (start, end) in zip(paths[own], cuts, strict=True):
            with atomic_write(path) as file, pa.ipc.new_file(file, schema) as writer:
                writer.write_table(table[start:end])
    except OSError as error:
        raise DataError(f"{folder}: {error.strerror}. Give a folder that can be written.") from None
    return paths


def read_archive(path: Path, text: SlotText) -> Iterator[Records]:
    empty = text.parse(b"")
    with open_bytes(path) as file:
        try:
            reader = pa.ipc.open_file(file)
            _require_layout(path, json.loads(reader.schema.metadata[MARK]), text)
            if not reader.schema.equals(_batch(empty).schema):
                raise ValueError("its columns are not those of its slots")
            for batch in map(reader.get_batch, range(reader.num_record_batches)):
                batch.validate(full=True)
                yield _block(batch, empty)
        except DataError:
            raise
        except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(
                f"{path} is damaged, or is not an archive that load_into_disk wrote ({error}). "
                "Write it again, or for text, call set_archivefile(False)."
            ) from None


def _fields(text: SlotText) -> list[object]:
    used = [asdict(slot) for slot in text.slots if slot.used]
    return [*text.headers, *json.loads(json.dumps(used))]


def _require_layout(path: Path, found: dict[str, list[object]], text: SlotText) -> None:
    if (version := found["version"]) != VERSION:  # type: ignore[comparison-overlap]
        raise DataError(f"{path} is of version {version}, and not {VERSION}. Upgrade sampan.")
    for written, declared in zip_longest(found["fields"], _fields(text), fillvalue="nothing"):
        if written != declared:
            raise DataError(
                f"{path} has {written} where the dataset has {declared}. Declare the slots and "
                "headers with which it was written."
            )


def _batch(block: Records) -> pa.RecordBatch:
    arrays = {f"slot.{name}": _lists(column) for name, column in block.columns.items()}
    if block.slots:
        keys = _lists(Column(block.keys[block.rows.values], every_offset(block.rows)))
        arrays["keys"] = pa.FixedSizeListArray.from_arrays(keys, len(block.slots))
    arrays |= {"ins_id": block.ins_ids, "content": block.contents}
    return pa.record_batch({name: array for name, array in arrays.items() if array is not None})


def _block(batch: pa.RecordBatch, empty: Records) -> Records:
    arrays = dict(zip(batch.column_names, batch.columns, strict=True))
    if any(array.null_count for array in arrays.values()):
        raise ValueError("it has nulls")
    block = replace(
        empty,
        count=len(batch),
        columns={
            x: _column(arrays[f"slot.{x}"], y.values.shape[1:]) for x, y in empty.columns.items()
        },
        ins_ids=arrays.get("ins_id"),
        contents=arrays.get("content"),
    )
    return with_keys(block, _column(arrays["keys"].flatten(), ())) if block.slots else block


def _lists(column: Column) -> pa.Array:
    values = column.values.ravel()
    if column.offsets is None:
        return pa.FixedSizeListArray.from_arrays(values, int(np.prod(column.values.shape[1:])))
    return pa.LargeListArray.from_arrays(column.offsets, values)


def _column(lists: pa.Array, shape: tuple[int, ...]) -> Column:
    if isinstance(lists, pa.FixedSizeListArray):
        return Column(lists.flatten().to_numpy().reshape(-1, *shape))
    offsets = lists.offsets.to_numpy()
    values = lists.values.to_numpy()[offsets[0] : offsets[-1]]
    return Column(values.reshape(-1, *shape), offsets - offsets[0])
