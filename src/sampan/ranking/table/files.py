"""Keys and rows as an Arrow IPC file in key order, with a checksum for each block."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, NonNegativeInt

from sampan.core.errors import ModelError
from sampan.ranking.manifests import FILE_NAME, REMEDY, damaged, listed_file, name_staged, staged
from sampan.ranking.table.blocks import Block, block_rows, merged, recut, whole
from sampan.ranking.table.shards import own_rows, own_shards

BATCH_BYTES = 1 << 22
MAGIC_BYTES = 8  # After them, an IPC file is a stream of messages.
DISORDER = "the keys are out of order"


class Stretch(BaseModel):
    """A record batch; the first has the header too. The last stretch is the footer."""

    bytes: NonNegativeInt
    sha256: str


class RowFile(BaseModel):
    name: str = Field(pattern=FILE_NAME)
    rows: NonNegativeInt
    blocks: list[Stretch]


class Shard(BaseModel):
    """What one table wrote: rows, and the keys that had been deleted since its last export."""

    rows: RowFile
    deleted: RowFile


def write_rows(
    folder: Path, stem: str, blocks: Iterable[Block], width: int, compression: str | None = None
) -> RowFile:
    """The bytes depend on the rows alone, and not on the blocks in which they come."""
    schema, sink, count = _schema(width), io.BytesIO(), 0
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    stretches: list[Stretch] = []
    with staged(folder, stem) as file:

        def flush() -> None:
            file.write(data := sink.getvalue())
            stretches.append(Stretch(bytes=len(data), sha256=hashlib.sha256(data).hexdigest()))
            sink.truncate(sink.seek(0))

        with pa.ipc.new_file(sink, schema, options=options) as writer:
            for keys, rows in recut(blocks, block_rows(width, BATCH_BYTES)):
                lists = [pa.FixedSizeListArray.from_arrays(rows.ravel(), width)] if width else []
                writer.write_batch(pa.record_batch([keys, *lists], schema=schema))
                count += len(keys)
                flush()
        flush()
    name = name_staged(folder, stem, digest(each.sha256 for each in stretches), "arrow")
    return RowFile(name=name, rows=count, blocks=stretches)


def read_rows(folder: Path, entry: RowFile, width: int) -> Iterator[Block]:
    """A block is checked before it is parsed."""
    path, count, last = listed_file(folder, entry.name), 0, -1
    with _as_listed(path):
        for keys, rows in _parsed(_verified(path, entry), width):
            if int(keys[0]) <= last:
                raise ValueError(DISORDER)
            count, last = count + len(keys), int(keys[-1])
            yield Block(keys, rows)
        if count != entry.rows:
            raise ValueError(f"it has {count:,} rows, not {entry.rows:,}")


def read_block(path: Path, entry: RowFile, number: int, data: bytes, width: int) -> Block:
    """The rows of one stretch, from its bytes. Unless they are compressed, they are not copied."""
    with _as_listed(path):
        blocks = list(_parsed([_checked(path, entry, number, data)], width))
        if len(blocks) != (number < len(entry.blocks) - 1):
            raise ValueError("a stretch is not one batch")
    return blocks[0] if blocks else whole([], width)


def read_own(folder: Path, shards: Sequence[RowFile], width: int) -> Iterator[Block]:
    """This worker's rows, however many workers wrote the shards."""
    return merged(own_rows(read_rows(folder, entry, width)) for entry in own_shards(shards))


def verify(folder: Path, entry: RowFile) -> None:
    for _ in _verified(listed_file(folder, entry.name), entry):
        pass


def digest(texts: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(texts).encode()).hexdigest()


def _schema(width: int) -> pa.Schema:
    rows = [pa.field("row", pa.list_(pa.float32(), width), nullable=False)] if width else []
    return pa.schema([pa.field("key", pa.uint64(), nullable=False), *rows])


def _verified(path: Path, entry: RowFile) -> Iterator[memoryview]:
    if path.stat().st_size != sum(stretch.bytes for stretch in entry.blocks):
        raise damaged(path)
    with path.open("rb") as file:
        for number, stretch in enumerate(entry.blocks):
            yield _checked(path, entry, number, file.read(stretch.bytes))


def _checked(path: Path, entry: RowFile, number: int, data: bytes) -> memoryview:
    if hashlib.sha256(data).hexdigest() != entry.blocks[number].sha256:
        raise damaged(path)
    return memoryview(data)[0 if number else MAGIC_BYTES :]


@contextmanager
def _as_listed(path: Path) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except (ValueError, OSError, pa.ArrowException) as error:
        raise ModelError(f"{path}: it cannot be read as listed ({error}). {REMEDY}") from None


def _parsed(stretches: Iterable[memoryview], width: int) -> Iterator[Block]:
    schema = _schema(width)
    for data in stretches:
        for message in pa.ipc.MessageReader.open_stream(data):
            if message.type == "schema":
                if pa.ipc.read_schema(message) != schema:
                    raise ValueError(f"it does not have keys with rows of {width} floats")
            elif len(batch := pa.ipc.read_record_batch(message, schema)):
                batch.validate(full=True)
                values = batch["row"].flatten().to_numpy() if width else np.empty(0, np.float32)
                if ((keys := batch["key"].to_numpy())[1:] <= keys[:-1]).any():
                    raise ValueError(DISORDER)
                yield Block(keys, values.reshape(len(batch), width))
