"""Key-sorted rows in a mapped file. A block's checksum is verified before its first use."""

import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import IO, Self

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from sampan.core.dtype import HostArray
from sampan.core.errors import StorageError
from sampan.core.system import cache_folder
from sampan.ranking.compiled import compiled
from sampan.ranking.index import Keys, Mask
from sampan.ranking.manifests import damaged, listed_file, misdescribed
from sampan.ranking.table.blocks import Block, Rows
from sampan.ranking.table.files import RowFile, read_block

Bytes = NDArray[np.uint8]

# Of a block: its first and last keys, its rows, and where its keys and its rows begin.
EXTENT = np.dtype(
    [("first", "u8"), ("last", "u8"), ("count", "i8"), ("keys", "i8"), ("rows", "i8")], align=True
)


class Mapped:
    """Rows of `width` floats. Those of width 0 stand for keys that have been deleted."""

    def __init__(self, data: Bytes, extents: NDArray[np.void], width: int) -> None:
        self.count, self.width = int(extents["count"].sum()), width
        self._data, self._extents = data, extents
        self._views = _viewed(data, np.uint64), _viewed(data, np.float32)

    @classmethod
    def written(cls, blocks: Iterable[Block], width: int) -> Self:
        """In a file that has no name."""
        with _Scratch() as scratch:
            extents = [scratch.append(block) for block in blocks]
            return cls(scratch.mapped(), np.array(extents, EXTENT), width)

    def fill(self, keys: Keys, wanted: Mask, rows: Rows) -> None:
        """Copy the row of each wanted key that is here, which is then no longer wanted."""
        _fill(*self._views, self._around(keys, wanted), self.width, keys, wanted, rows)

    def blocks(self) -> Iterator[Block]:
        for _, _, count, keys, rows in self._extents.tolist():
            yield Block(
                np.ndarray(count, np.uint64, self._data, keys),
                np.ndarray((count, self.width), np.float32, self._data, rows),
            )

    def check(self) -> Iterator[None]:
        """Check what has not been, yielding after each block."""
        return iter(())

    def _around(self, keys: Keys, wanted: Mask) -> NDArray[np.void]:
        """Blocks in order, among which are all that could hold the wanted keys."""
        return self._extents


class Listed(Mapped):
    """A file of a model's folder, opened in a time that does not depend on its size.

    Its rows are read where they lie; or if it `is_packed`, as a checkpoint is, their first `width`
    columns are unpacked into a file with no name.
    """

    def __init__(
        self, folder: Path, entry: RowFile, stored: int, width: int, *, is_packed: bool = False
    ) -> None:
        self._path, self._entry, self._stored = listed_file(folder, entry.name), entry, stored
        self._starts = list(accumulate((x.bytes for x in entry.blocks), initial=0))
        if not entry.blocks:
            raise misdescribed(self._path)
        with pa.memory_map(str(self._path)) as file:  # The mapping outlives the descriptor.
            self._seen = os.fstat(file.fileno())
            self._file: Bytes = np.frombuffer(file.read_buffer(), np.uint8)
        if len(self._file) != self._starts[-1]:
            raise damaged(self._path)
        blocks = len(entry.blocks) - 1  # The last stretch is the footer.
        self._scratch = _Scratch(entry.rows * (8 + 4 * width) + 8 * blocks) if is_packed else None
        data = self._scratch.mapped() if self._scratch else self._file
        super().__init__(data, np.zeros(blocks, EXTENT), width)
        self.count, self._lock = entry.rows, threading.Lock()
        self._is_checked = np.zeros(blocks, np.bool_)
        read_block(self._path, entry, blocks, self._read(blocks), stored)
        self._check_ends()

    def blocks(self) -> Iterator[Block]:
        for _ in self.check():
            pass
        return super().blocks()

    def check(self) -> Iterator[None]:
        self._notice_changes()
        for block in np.flatnonzero(~self._is_checked).tolist():
            self._check(block)
            yield

    def _around(self, keys: Keys, wanted: Mask) -> NDArray[np.void]:
        """Each gap between checked blocks that a key falls in is halved, until none is."""
        self._notice_changes()
        while not self._is_checked.all():
            self._check_ends()
            ends, sought = [0, len(self._extents) - 1], keys[wanted]
            known = np.union1d(np.flatnonzero(self._is_checked), ends)
            extents = self._extents[known]
            before = extents["first"].searchsorted(sought, "right") - 1
            gaps = np.unique(before[(before >= 0) & (sought > extents["last"][before])])
            gaps = gaps[np.diff(known, append=0)[gaps] > 1]
            if not len(gaps):
                return extents
            for block in (known[gaps] + known[gaps + 1]) // 2:
                self._check(int(block))
        return self._extents

    def _check_ends(self) -> None:
        for block in {0, len(self._extents) - 1} if len(self._extents) else ():
            self._check(block)

    def _check(self, number: int) -> None:
        with self._lock:
            if self._is_checked[number]:
                return
            data = self._read(number)
            block = read_block(self._path, self._entry, number, data, self._stored)
            if self._scratch:
                extent = self._scratch.append(Block(block.keys, block.rows[:, : self.width]))
            else:
                keys, rows = (self._starts[number] + self._within(data, x) for x in block)
                extent = _extent(block, keys, rows)
            self._extents[number], self._is_checked[number] = extent, True

    def _within(self, data: bytes, part: HostArray) -> int:
        start = np.frombuffer(data, np.uint8).ctypes.data
        at = part.ctypes.data - start if part.size else 0
        if not 0 <= at <= len(data) - part.nbytes or at % 8 or len(data) % 8:
            raise misdescribed(self._path)  # It is compressed, or not aligned as Arrow aligns.
        return at

    def _read(self, number: int) -> bytes:
        """Past the mapping where it can, so that a check leaves nothing resident."""
        start, stop = self._starts[number : number + 2]
        with suppress(OSError), self._path.open("rb") as file:
            if os.path.samestat(os.fstat(file.fileno()), self._seen):
                file.seek(start)
                return file.read(stop - start)
        return self._file[start:stop].tobytes()

    def _notice_changes(self) -> None:
        """A file that is deleted or replaced stays mapped, but one that is written over changes."""
        try:
            now = self._path.stat()
        except OSError:
            return
        if self._scratch or not os.path.samestat(now, self._seen):
            return
        if now.st_size != len(self._file):
            raise damaged(self._path)
        if now.st_mtime_ns != self._seen.st_mtime_ns:
            with self._lock:
                self._seen, self._is_checked[:] = now, False


class _Scratch:
    """A file with no name, in the cache's folder or else in TMPDIR. `room` is its size for good."""

    def __init__(self, room: int | None = None) -> None:
        self._file, self._room, self._used = _nameless(), room, 0
        self._file.truncate(max(room or 0, 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __del__(self) -> None:
        with suppress(AttributeError, OSError):
            self._file.close()

    def append(self, block: Block) -> tuple[int, ...]:
        keys = -(-self._used // 8) * 8
        rows, end = keys + block.keys.nbytes, keys + block.keys.nbytes + block.rows.nbytes
        if self._room is not None and end > self._room:
            raise StorageError("The table has more rows than its manifest lists. Copy it again.")
        try:
            self._file.seek(keys)
            self._file.writelines(np.ascontiguousarray(x).tobytes() for x in block)
            self._file.flush()
        except OSError as error:
            raise _no_room(error) from None
        self._used = end
        return _extent(block, keys, rows)

    def mapped(self) -> Bytes:
        return np.asarray(np.memmap(self._file, np.uint8, "r"))


def _nameless() -> IO[bytes]:
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=cache_folder())
    try:
        return tempfile.TemporaryFile()
    except OSError as error:
        raise _no_room(error) from None


def _no_room(error: OSError) -> StorageError:
    return StorageError(
        f"The table's rows need a temporary file ({error.strerror}). Set SAMPAN_CACHE_DIR or "
        "TMPDIR to a folder that can be written, and that has room for them."
    )


def _viewed(data: Bytes, dtype: DTypeLike) -> HostArray:
    view: HostArray = np.ndarray(len(data) // np.dtype(dtype).itemsize, dtype, data)
    view.flags.writeable = False  # One Numba type, so one compilation.
    return view


def _extent(block: Block, keys: int, rows: int) -> tuple[int, ...]:
    return int(block.keys[0]), int(block.keys[-1]), len(block.keys), keys, rows


@compiled
def _fill(
    stored_keys: Keys,
    stored_rows: Rows,
    extents: NDArray[np.void],
    width: int,
    keys: Keys,
    wanted: Mask,
    rows: Rows,
) -> None:
    """The first two are the whole file, seen as keys and as floats."""
    for place in np.flatnonzero(wanted):
        key, low, high = keys[place], 0, len(extents)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if extents[middle]["last"] < key else (low, middle)
        if low == len(extents):
            continue
        extent = extents[low]
        first, low, high = extent["keys"] // 8, 0, extent["count"] - 1
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if stored_keys[first + middle] < key else (low, middle)
        if stored_keys[first + low] == key:
            for column in range(width):
                rows[place, column] = stored_rows[extent["rows"] // 4 + low * width + column]
            wanted[place] = False
