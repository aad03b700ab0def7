"""A pass on the device: its table and records go there once, or in parts if they do not fit."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from sampan.core import flags
from sampan.core.device import Array, Device
from sampan.core.errors import OutOfMemoryError
from sampan.core.tensor import Tensor
from sampan.ops.row_layout import RowLayout
from sampan.ranking.index import Keys
from sampan.ranking.records import Batches, Floats
from sampan.ranking.table import SparseTable

Run = Callable[[Batches, Tensor], Iterator[None]]

_log = logging.getLogger(__name__)


class Readable(Protocol):
    """What scoring needs of a table."""

    @property
    def layout(self) -> RowLayout: ...

    def read(self, keys: Keys) -> Floats: ...


class PassTable:
    """A copy of the rows of one pass's keys. It stays on the device from one run to the next."""

    def __init__(self, table: Readable, keys: Keys, seed: int, device: Device) -> None:
        self.keys, self.seed, self.device = keys, seed, device
        self.layout: RowLayout = table.layout
        self.is_frozen = False  # Whether pushes are left out.
        self.is_changed = False
        self._table = table
        with device.timer("pull_table"):
            self._rows: Floats | Array = table.read(keys)

    def copy_of(self, keys: Keys, rows: Floats) -> "PassTable":
        """One of other rows, which is not to be written back."""
        other = PassTable.__new__(PassTable)
        vars(other).update(vars(self), keys=keys, _rows=rows)
        return other

    def write_back(self) -> None:
        assert isinstance(self._table, SparseTable)
        rows = self._on_host()
        with self.device.timer("push_table"):
            self._table.write(self.keys, rows)
        if flags.number(flags.RECYCLES):
            _recycle(self.device)

    def in_parts(self, batches: Batches, run: Run) -> None:
        """`run` gets some batches and their keys' rows, and yields after each batch.

        No batch depends on where parts end.
        """
        done, count = 0, len(batches)
        most = count
        while done < count:
            try:
                for _ in self._run_part(batches, range(done, min(done + most, count)), run):
                    done += 1
            except OutOfMemoryError:
                if most == 1:
                    raise
                most = -(-most // 2)

    def _run_part(self, batches: Batches, some: range, run: Run) -> Iterator[None]:
        if len(some) == len(batches):
            if not isinstance(self._rows, Array) or self._rows.storage.device is not self.device:
                self._rows = self._uploaded(self._on_host())
            yield from run(batches, Tensor(self._rows))
            return
        rows, bounds = self._on_host(), batches.bounds[some.start : some.stop + 1]
        with self.device.timer("pull_deduplicate"):
            numbered = replace(batches.records, keys=np.arange(len(rows), dtype=np.uint64))
            records = numbered.take(batches.order[bounds[0] : bounds[-1]])
        numbers, own = records.keys, self._uploaded(rows[records.keys])
        order, edges = np.arange(len(records), dtype=np.int32), [x - bounds[0] for x in bounds]
        try:
            part = Batches(replace(records, keys=self.keys[numbers]), order, edges)
            yield from run(part, Tensor(own))
        finally:
            with self.device.timer("push_copy"):
                rows[numbers] = own.read()

    def _uploaded(self, rows: Floats) -> Array:
        with self.device.timer("pull_copy_values"):
            array = Array.adopt(rows, self.device)
        self.device.sizes["table"] = array.storage.size
        return array

    def _on_host(self) -> Floats:
        if isinstance(self._rows, Array):
            with self.device.timer("push_copy"):
                self._rows = self._rows.read()
        return self._rows


def _recycle(device: Device) -> None:
    from sampan.device.memory import empty_cache
    from sampan.devices.accelerator.device import Accelerator

    empty_cache()
    if isinstance(device, Accelerator):
        with device.lock:
            total, free = device.driver.total_bytes >> 20, device.allocator.free_bytes() >> 20
        _log.info("%s: %d MiB in all, %d available", device.name, total, free)
