"""The CPU as a device. Its compiler is imported only when something is first compiled."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sampan.core.device import Array, Device, Program
from sampan.core.dtype import DType, HostArray, float32

if TYPE_CHECKING:
    from sampan.devices.cpu.isa import Isa
    from sampan.kernels.signature import Kernel

CACHE_LINE = 64


class HostBuffer:
    def __init__(self, memory: HostArray) -> None:
        self.memory = memory

    @cached_property
    def address(self) -> int:
        return self.memory.ctypes.data


class CpuDevice(Device):
    name = "cpu"
    is_host = True

    def __init__(self, isa: str | None = None) -> None:
        self._isa_name = isa

    @cached_property
    def isa(self) -> Isa:
        from sampan.devices.cpu.isa import choose

        return choose(self._isa_name)

    def allocate(self, size: int) -> HostBuffer:
        memory = np.empty(size + CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % CACHE_LINE
        return HostBuffer(memory[start : start + size])

    def upload(self, values: HostArray) -> HostBuffer:
        usable = values.flags.c_contiguous and values.flags.aligned and values.flags.writeable
        return HostBuffer((values if usable else values.copy()).reshape(-1).view(np.uint8))

    def read(self, array: Array) -> HostArray:
        (shape, strides, _), dtype = array.layout, array.spec.dtype.host
        if 0 in shape:
            return np.empty(shape, dtype)
        steps = [stride * dtype.itemsize for stride in strides]
        memory = array.storage.buffer.memory
        return np.ndarray(shape, dtype, memory, array.byte_offset, steps)

    def write(self, array: Array, values: HostArray) -> None:
        self.read(array)[...] = values

    def link(self, steps: Sequence[tuple[Kernel, int]]) -> Program:
        from sampan.devices.cpu.program import CpuProgram

        return CpuProgram(steps, self.isa)

    def panel_width(self, dtype: DType) -> int | None:
        return self.isa.panel_width if dtype.wide is float32 else None
