"""A driver as a device: tensors in its buffers, and kernels compiled for it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sampan.core.device import Array, Device, Devices, Program
from sampan.core.dtype import HostArray
from sampan.core.errors import DeviceError
from sampan.devices.accelerator.allocator import Allocator, Block
from sampan.devices.driver import Compiled, Driver

if TYPE_CHECKING:
    from sampan.devices.c.source import Function, Target
    from sampan.kernels.signature import Kernel

# What is uploaded is also kept if it is small. Masks, offsets and shapes, which decide a plan's
# sizes, are then read without waiting for the device.
MIRRORED_BYTES = 1 << 18


class DeviceTable(NamedTuple):
    blocks: list[Block]
    starts: list[int]  # In bytes: within its block, or if the dialect takes those, an address.


class _Lock:
    def __init__(self, name: str) -> None:
        self._name, self._owner, self._lock = name, os.getpid(), threading.RLock()

    def __enter__(self) -> None:
        if os.getpid() != self._owner:
            raise DeviceError(
                f"{self._name} was opened before this process was forked, and its driver cannot be "
                "used here. Keep to the CPU in workers, or start them with 'spawn'."
            )
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Accelerator(Device):
    most_operands = 96  # OpenCL promises room for 128 pointers among a kernel's arguments.

    def __init__(self, name: str, driver: Driver) -> None:
        super().__init__(name)
        self.driver, self.lock = driver, _Lock(name)
        self.allocator = Allocator(driver, name)
        self.has_groups = driver.lanes > 1
        self.has_library = type(driver).multiply is not Driver.multiply
        self.buckets_sizes = type(driver).record is not Driver.record
        self._functions: dict[Kernel, Function] = {}
        self._compiled: dict[str, Compiled] = {}

    def allocate(self, size: int) -> Block:
        with self.lock:
            return self.allocator.allocate(size)

    def upload(self, values: HostArray) -> Block:
        block = self.allocate(values.nbytes)
        self._copy_in(block, 0, values)
        if values.nbytes <= MIRRORED_BYTES:
            block.mirror = _bytes(values).tobytes()
        return block

    def read(self, array: Array) -> HostArray:
        (shape, strides, _), dtype = array.layout, array.spec.dtype.host
        if 0 in shape:
            return np.empty(shape, dtype)
        steps = [int(stride) * dtype.itemsize for stride in strides]
        block: Block = array.storage.buffer
        if block.mirror is not None and not array.storage.version:
            return np.ndarray(shape, dtype, bytearray(block.mirror), array.byte_offset, steps)
        if not array.layout.is_dense:
            Devices.copy(dense := Array.empty(array.spec, self), array)
            return self.read(dense)
        values = np.empty(shape, dtype)
        with self.lock, self.timer("wait"):
            self.driver.copy_out(block.buffer, array.byte_offset, _bytes(values))
        return values

    def write(self, array: Array, values: HostArray) -> None:
        shape = [int(size) for size in array.spec.shape]
        shaped = np.broadcast_to(np.asarray(values, array.spec.dtype.host), shape)
        if array.layout.is_dense:
            self._copy_in(array.storage.buffer, array.byte_offset, shaped)
        else:
            Devices.copy(array, Array.adopt(shaped, self))

    def _copy_in(self, block: Block, offset: int, values: HostArray) -> None:
        if values.size:
            with self.lock:
                self.driver.copy_in(block.buffer, offset, _bytes(values))

    def table(self, arrays: Sequence[Array]) -> DeviceTable:
        blocks, starts = [x.storage.buffer for x in arrays], [x.byte_offset for x in arrays]
        if self.driver.dialect.takes_addresses:
            pairs = zip(blocks, starts, strict=True)
            starts = [self.driver.address(block.buffer) + start for block, start in pairs]
        return DeviceTable(blocks, starts)

    def link(self, steps: Sequence[tuple[Kernel, int]]) -> Program:
        from sampan.devices.accelerator.program import DeviceProgram

        return DeviceProgram(steps, self)

    def synchronize(self) -> None:
        with self.lock, self.timer("wait"):
            self.driver.synchronize()

    @cached_property
    def target(self) -> Target:
        from sampan.devices.accelerator.tuned import TUNED
        from sampan.devices.c.source import Target

        driver = self.driver
        groups, tuned = max(driver.threads // driver.lanes, 1), {**TUNED, **driver.tuned}
        return Target(driver.dialect, driver.lanes, groups, driver.shared_bytes, tuned)

    def function(self, kernel: Kernel) -> Function:
        from sampan.devices.c.source import function_of

        if kernel not in self._functions:
            self._functions[kernel] = function_of(kernel, self.target)
        return self._functions[kernel]

    def compiled(self, functions: Iterable[Function]) -> dict[str, Compiled]:
        """By name, these among others. A compiler is slow to start, so new ones go in together."""
        with self.lock:
            if new := {x.name: x.text for x in functions if x.name not in self._compiled}:
                source = "\n".join([self.driver.dialect.prelude, *new.values()])
                load = partial(self.driver.compile, source, list(new))
                kernels = self.allocator.retrying(load, "new kernels need some bytes")
                self._compiled.update(zip(new, kernels, strict=True))
        return self._compiled


def _bytes(values: HostArray) -> HostArray:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)
