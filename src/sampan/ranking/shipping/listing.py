"""What an export says of its files, and of how a log's row becomes a feed. See docs/serving.md."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from sampan.ranking.logs.keys import count_keys
from sampan.ranking.logs.schema import Column, Kind, Schema
from sampan.tables import Format
from sampan.tables.table import fold


class KeyColumn(BaseModel):
    name: str
    inputs: list[str]
    key: Literal["text", "count", "feasign"]
    space: str | None
    separator: str | None
    skipped_key: str | None  # In decimal, since many readers of JSON would round a number.
    max_length: int | None
    scales: str | None


class DenseColumn(BaseModel):
    name: str
    width: int
    separator: str | None


class Files(BaseModel):
    """What every version has, which is enough to know an export's files from a user's."""

    format: Literal["sampan-export"]
    version: int
    files: dict[str, str]  # Each one's SHA-256.


class Listing(Files):
    log: str
    labels: list[str]
    inputs: list[str]
    output: str
    row: dict[str, int]  # The Parquet columns that make a fed row, and their widths.
    keys: list[KeyColumn]
    dense: list[DenseColumn]


def input_names(schema: Schema) -> dict[str, str]:
    """A column's own name may be any text, and Paddle takes only some."""
    return {slot: f"slot_{place}" for place, slot in enumerate(schema.slots)}


def key_columns(schema: Schema) -> list[KeyColumn]:
    names = input_names(schema)
    return [_key_column(x, schema.format, [names[slot] for slot in x.inputs]) for x in schema.keyed]


def dense_columns(schema: Schema) -> list[DenseColumn]:
    columns = schema.of(Kind.DENSE)
    return [DenseColumn(name=x.name, width=x.width, separator=x.separator) for x in columns]


def _key_column(column: Column, log: Format, inputs: list[str]) -> KeyColumn:
    space, is_table = column.key_space or column.name, log == Format.AUTO
    is_feasign = not (is_table or column.key_space or column.kind == Kind.COUNTS)
    if is_table:
        skipped = str(count_keys(space, np.array([np.nan]))[0]) if column.several else None
    else:
        skipped = None if log in (Format.LIBSVM, Format.LIBFFM) else "0"
    return KeyColumn(
        name=column.name,
        inputs=inputs,
        key="feasign" if is_feasign else "count" if column.kind == Kind.COUNTS else "text",
        space=None if is_feasign else fold(space),
        separator=column.separator,
        skipped_key=skipped,
        max_length=column.max_length or None,
        scales=column.scales,
    )
