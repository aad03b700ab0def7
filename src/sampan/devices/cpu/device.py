"""The CPU as a device. Its compiler is imported only when something is first compiled."""

from __future__ import annotations

import operator
import struct
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sampan.core.device import Array, Device, Program
from sampan.core.dtype import DType, HostArray, float32
from sampan.devices.cpu.memory import addresses, allocate, allocate_lasting

if TYPE_CHECKING:
    from sampan.devices.cpu.isa import Isa
    from sampan.kernels.signature import Kernel


class HostTable(NamedTuple):
    addresses: bytes
    buffers: list[HostArray]


class CpuDevice(Device):
    """Its buffers are contiguous NumPy arrays, of bytes or as they were uploaded."""

    is_host = pads_rows = True

    def __init__(self, isa: str | None = None) -> None:
        super().__init__("cpu")
        self._isa_name = isa

    @cached_property
    def isa(self) -> Isa:
        from sampan.devices.cpu.isa import choose

        return choose(self._isa_name)

    @cached_property
    def multiplies_pairs(self) -> bool:  # type: ignore[override]
        return self.isa.multiplies_pairs

    def allocate(self, size: int) -> HostArray:
        return allocate(size)

    def allocate_lasting(self, size: int) -> HostArray:
        return allocate_lasting(size)

    def upload(self, values: HostArray) -> HostArray:
        values = values if values.flags.carray else values.copy()
        # bfloat16 is not in Python's buffer protocol, through which views are made.
        return values.reshape(-1).view(np.uint8) if values.itemsize == 2 else values

    def read(self, array: Array) -> HostArray:
        buffer: HostArray = array.storage.buffer
        if array.is_upload and buffer.dtype is array.spec.dtype.host:
            return buffer
        (shape, strides, _), dtype = array.layout, array.spec.dtype.host
        if 0 in shape:
            return np.empty(shape, dtype)
        steps = [stride * dtype.itemsize for stride in strides]
        return np.ndarray(shape, dtype, buffer, array.byte_offset, steps)

    def write(self, array: Array, values: HostArray) -> None:
        self.read(array)[...] = values

    def table(self, arrays: Sequence[Array]) -> HostTable:
        buffers = [array.storage.buffer for array in arrays]
        starts = map(operator.add, addresses(buffers), [array.byte_offset for array in arrays])
        return HostTable(struct.pack(f"{len(buffers)}P", *starts), buffers)

    def link(self, steps: Sequence[tuple[Kernel, int]]) -> Program:
        from sampan.devices.cpu.program import CpuProgram

        return CpuProgram(steps, self.isa)

    def panel_width(self, dtype: DType) -> int | None:
        return self.isa.panel_width if dtype.wide is float32 else None
