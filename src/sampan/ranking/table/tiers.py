"""The full sparse table. Training sees only the rows that one pass copies out of it."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from sampan.core.errors import DataError, ShapeError
from sampan.ops.row_layout import RowLayout
from sampan.ranking.index import ABSENT, CHUNK, Keys, Mask, Numbers
from sampan.ranking.pages import release_heap, slices
from sampan.ranking.table.blocks import Block, Places, Rows, in_order, merged, narrowed, whole
from sampan.ranking.table.disk import DiskRows, Hit, OnFound
from sampan.ranking.table.heat import Quota, Wholes, heat
from sampan.ranking.table.host import HostRows
from sampan.ranking.table.packing import Change, Choice, Packing, Stats
from sampan.ranking.table.runs import Run

# Shares of the cap. Sorting and sweeping the host's rows take the rest of the first. Evicting down
# to the second leaves room for new rows, so that it is seldom due.
FULL, EVICTED = 15 / 16, 3 / 4


class Lookup(NamedTuple):
    """Where some keys are. The write that ends a pass takes this over from the read."""

    numbers: Numbers
    cold: Places  # Of those that are not in memory; in key order, if the table has a cap.
    repeats: bool
    hits: list[Hit]


class SparseTable:
    """A row for each key that has been written. It grows by itself.

    `memory` caps its resident bytes. Colder rows then go to temporary files in `folder`, and each
    row is in just one place.
    """

    def __init__(
        self, layout: RowLayout, memory: int | None = None, folder: Path | None = None
    ) -> None:
        if memory is not None and not (isinstance(memory, int | np.integer) and memory >= 0):
            raise DataError(f"The table's memory is {memory!r}, but it must be a number of bytes.")
        self.layout, self.memory = layout, memory
        self.folder = None if folder is None else Path(folder)
        self.last_export: str | None = None  # Its version.
        self._deleted: Run | None = None  # Since then.
        self._packing, self._is_closed = Packing(layout), False
        self._host, self._disk = HostRows(self._packing), DiskRows(self._packing, self.folder)
        self._floor = -1  # When memory is full, a row has to be hotter than this to enter it.
        self._lookup: tuple[bytes, Lookup] | None = None  # With the digest of its keys.

    def __len__(self) -> int:
        return len(self._host) + len(self._disk)

    @property
    def nbytes(self) -> int:
        """In memory, indexes included."""
        return self._host.nbytes + sum(run.nbytes for run in self.runs)

    @property
    def disk_bytes(self) -> int:
        return sum(run.disk_bytes for run in self.runs)

    @property
    def runs(self) -> list[Run]:
        return [*self._disk.runs, *filter(None, [self._deleted])]

    @property
    def keys(self) -> Keys:
        """A copy of them all, in order. `blocks` is for a table that is too large for that."""
        return whole((Block(keys, rows[:, :0].copy()) for keys, rows in self.blocks()), 0).keys

    @property
    def rows(self) -> Rows:
        """A copy of those keys' rows."""
        rows = whole(self.blocks(), self.layout.width).rows
        rows.flags.writeable = False  # Or a change would seem to be the table's.
        return rows

    def has(self, keys: Keys) -> Mask:
        found: Mask = (numbers := self._host.find(self._checked(keys))) != ABSENT
        self._search(keys, numbers, lambda places, _: found.put(places, True))
        return found

    def read(self, keys: Keys) -> Rows:
        """A copy of each key's row. An unknown key reads as a new row, and is not stored."""
        self._lookup = None
        rows = self._host.read(
            numbers := self._host.find(self._checked(keys)), self.layout.new_row()
        )
        lookup = self._search(
            keys, numbers, lambda places, packed: self._packing.unpack(packed, rows, places)
        )
        self._lookup = _digest(keys), lookup
        self._trim(len(keys))
        return rows

    def write(self, keys: Keys, rows: Rows) -> None:
        """Store the rows of distinct keys. If the disk is full they still are, over the cap."""
        rows = np.ascontiguousarray(rows, np.float32)
        if rows.shape != (shape := (len(self._checked(keys)), self.layout.width)):
            raise ShapeError(f"The rows are {list(rows.shape)}, but the table needs {list(shape)}.")
        self._store(keys, rows, self._take_lookup(keys))
        self._make_room(*np.empty((2, 0), np.int32))  # The files' index has grown too.
        self._disk.tidy()

    def blocks(self, where: Choice | None = None) -> Iterator[Block]:
        """All keys and rows, or those chosen, in key order. Do not change the table meanwhile."""
        self._require_open()
        chosen = self._host.mask(where) if where else np.ones(len(self._host), np.bool_)
        return merged([self._host.blocks(chosen), *self._disk.blocks(where)])

    def edit(self, change: Change) -> None:
        """Apply `change` to every row, where it lies. This needs no room on disk."""
        self._require_open()
        self._lookup, self._floor = None, -1
        self._host.drop(self._host.mask(change))
        self._disk.edit(lambda block: change(self._packing.stats(block.rows)))

    def deleted(self) -> Iterator[Block]:
        """The keys that the next delta has to list, in order and with rows of no width."""
        return self._deleted.blocks() if self._deleted else iter(())

    def note_deleted(self, blocks: Iterable[Block]) -> None:
        """Add a stream's keys to those. They are kept on disk, since there may be no next delta."""
        keys = (Block(keys, rows[:, :0]) for keys, rows in blocks)
        distinct = (
            block.take(np.flatnonzero(np.append(True, np.diff(block.keys) != 0)))
            for block in merged([self.deleted(), keys])
        )
        if first := next(distinct, None):
            self._deleted = Run.of(chain([first], distinct), 0, self.folder)

    def note_export(self, version: str) -> None:
        self.last_export, self._deleted = version, None

    def warm(self) -> None:
        """Fill the memory that is free with the hottest rows on disk."""

        def weighed(packed: Rows) -> tuple[Wholes, Wholes]:
            cost = self._host.cost(packed.shape[1] == self.layout.width)
            return heat(self._packing.stats(packed)), np.full(len(packed), cost)

        def move(block: Block) -> Mask:
            taken = quota.take(*weighed(block.rows))
            keys, packed = block.take(np.flatnonzero(taken))
            self._host.write(self._host.add(keys), self._packing.unpacked(packed))
            return taken

        self._require_open()
        every = (weighed(block.rows) for run in self._disk.runs for block in run.blocks())
        quota, self._lookup = Quota(every, self._room(FULL)), None
        self._disk.edit(move)
        self.tidy()

    def tidy(self) -> None:
        """Rewrite the runs that are more dead than alive, as the next write would."""
        self._lookup = None
        self._disk.tidy()

    def copy(self) -> "SparseTable":
        """Under a cap, the copy starts wholly on disk, so that the two together keep within it."""
        self._require_open()
        other = SparseTable(self.layout, self.memory, self.folder)
        if self.memory is None:
            self._host.copy_into(other._host)
        else:
            other._spill(self.blocks())
        other.last_export = self.last_export
        other.note_deleted(self.deleted())
        return other

    def __deepcopy__(self, memo: object) -> "SparseTable":
        return self.copy()

    def close(self) -> None:
        """Give back all memory and disk space. The table cannot be used again."""
        for run in self.runs:
            run.close()
        self._host, self._disk = HostRows(self._packing), DiskRows(self._packing, self.folder)
        self._deleted, self._lookup, self._is_closed = None, None, True

    def _require_open(self) -> None:
        if self._is_closed:
            raise DataError("The table has been closed. Make a new one, or load a checkpoint.")

    def _checked(self, keys: Keys) -> Keys:
        self._require_open()
        if keys.ndim != 1 or keys.dtype != np.uint64:
            raise ShapeError(f"The keys are {keys.dtype} {list(keys.shape)}, not a uint64 vector.")
        return keys

    def _search(self, keys: Keys, numbers: Numbers, on_found: OnFound) -> Lookup:
        cold = np.flatnonzero(numbers == ABSENT)
        own = keys.take(cold) if self.memory is None else in_order(keys, cold)
        hits = self._disk.search(own, lambda found, packed: on_found(cold[found], packed))
        return Lookup(numbers, narrowed(cold, len(keys)), bool((own[1:] == own[:-1]).any()), hits)

    def _take_lookup(self, keys: Keys) -> Lookup:
        last, self._lookup = self._lookup, None
        if last and last[0] == _digest(keys):
            return last[1]
        return self._search(keys, self._host.find(keys), lambda places, packed: None)

    def _trim(self, keys: int) -> None:
        """Under a cap, what a whole pass's lookup has freed must not stay resident."""
        if self.memory is not None and keys > CHUNK:
            release_heap()

    def _room(self, share: float) -> float:
        return math.inf if self.memory is None else self.memory * share - self.nbytes

    def _store(self, keys: Keys, rows: Rows, lookup: Lookup) -> None:
        numbers, cold, repeats, hits = lookup
        if repeats:
            raise DataError("A key is written twice in one call. Give each one row.")
        self._host.write(numbers, rows)
        while hits:  # Their memory is wanted for what follows.
            run, within = hits.pop()
            run.kill(within)
        try:
            if len(cold) * self._host.cost(has_vectors=True) > self._room(FULL):
                self._trim(len(keys))
                enters = self._admitted(rows, cold)
                self._disk.add(self._packing.packed(keys, rows, cold, ~enters))
                cold = cold[enters]
        finally:
            numbers.fill(ABSENT)
            numbers[cold] = self._host.add(keys.take(cold))
            self._host.write(numbers, rows)

    def _admitted(self, rows: Rows, cold: Places) -> Mask:
        """Which of those rows are to enter memory. It has room for them afterwards."""
        heats = heat(Stats.of(rows, self.layout)).astype(np.int16).take(cold)
        enters: Mask = heats > self._floor
        heats, have_vectors = heats[enters], self._packing.have_vectors(rows).take(cold)[enters]
        enters[enters] = self._make_room(heats, self._host.costs(have_vectors))
        return enters

    def _make_room(self, heats: Wholes, costs: Wholes) -> Mask:
        """Keep the hottest among the rows in memory and some new ones. Says which new ones."""

        def weighed() -> Iterator[tuple[Wholes, Wholes]]:
            for stats, have_vectors in self._host.stats():
                yield heat(stats), self._host.costs(have_vectors)
            yield from ((heats[part], costs[part]) for part in slices(len(heats), CHUNK))

        if costs.sum() <= self._room(FULL) or not len(heats) + len(self._host):
            return np.ones(len(heats), np.bool_)
        quota = Quota(weighed(), self._room(EVICTED) + self._host.nbytes)
        taken: Mask = np.concatenate([quota.take(*each) for each in weighed()])
        stays, enters = taken[: len(self._host)], taken[len(self._host) :]
        self._spill(self._host.blocks(~stays))
        self._host.drop(~stays)
        self._floor = quota.level
        return enters

    def _spill(self, blocks: Iterable[Block]) -> None:
        self._disk.add(chain.from_iterable(starmap(self._packing.packed, blocks)))


def _digest(keys: Keys) -> bytes:
    """It tells whether a write is of the keys that were read, in less memory than a copy."""
    return xxhash.xxh3_128_digest(np.ascontiguousarray(keys).data)
