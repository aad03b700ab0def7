"""OpenCL 1.2 and later, through pyopencl."""

import os
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.errors import DeviceError
from sampan.core.system import moved_cache
from sampan.devices.c.dialect import Dialect
from sampan.devices.driver import Buffer, Compiled, Driver

# Few devices have arithmetic in half, but all can load and store it.
OPENCL = Dialect(
    """
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL(lanes) __kernel __attribute__((reqd_work_group_size(lanes, 1, 1))) void
#define FUNCTION static inline
#define LONG long
#define GLOBAL __global
#define SHARED __local
#define GROUP get_group_id(0)
#define GROUPS get_num_groups(0)
#define LANE get_local_id(0)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define CLAIM(place, value) (atomic_cmpxchg(place, 0, value) == 0)
#define INCREMENT(place) atomic_inc(place)
#define FETCH(element) (element)
#define UNROLL
FUNCTION float widen_half(ushort bits) { return vload_half(0, (const half*)&bits); }
FUNCTION ushort narrow_half(float x) {
  ushort bits; vstore_half_rte(x, 0, (half*)&bits); return bits;
}
""",
    converts_float16=True,
)
MOST_LANES = 256
THREADS_IN_UNIT = 2048  # Of a GPU.
TASKS_FOR_CORE = 16  # Of a CPU.


@cache
def _devices() -> list[Any]:
    """GPUs first. Sums and optimizers need float64, so any without is left out."""
    if folder := moved_cache("pocl"):
        os.environ.setdefault("POCL_CACHE_DIR", str(folder))
        os.environ.setdefault("PYOPENCL_NO_CACHE", "1")  # Its place cannot be chosen.
    try:
        import pyopencl as cl
    except ImportError as error:
        raise DeviceError(f"{error}. Install it with: pip install 'sampan[opencl]'") from None
    try:
        found = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:
        found = []
    if not (usable := [device for device in found if device.double_fp_config]):
        cause = f"{found[0].name} lacks float64" if found else "no OpenCL driver is installed"
        raise DeviceError(
            f"{cause}. Install your GPU's driver; or for the CPU, PoCL (Debian's pocl-opencl-icd)."
        )
    return sorted(usable, key=lambda device: bool(device.type & cl.device_type.CPU))


class OpenClDriver(Driver):
    dialect = OPENCL

    @classmethod
    def count(cls) -> int:
        return len(_devices())

    def __init__(self, index: int) -> None:
        import pyopencl as cl

        self._cl, device = cl, _devices()[index]
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        self.description, self.total_bytes = device.name.strip(), device.global_mem_size
        self._largest = device.max_mem_alloc_size
        self.shared_bytes = min(device.local_mem_size, self.shared_bytes)
        # A CPU's compiler makes better code of a plain loop than of threads and barriers.
        is_cpu = device.type & cl.device_type.CPU and not device.type & cl.device_type.GPU
        lanes = int(os.environ.get("SAMPAN_OPENCL_LANES", 1 if is_cpu else MOST_LANES))
        lanes = 1 << min(lanes, device.max_work_group_size).bit_length() - 1
        self.lanes = lanes if lanes >= 32 else 1
        per_unit = TASKS_FOR_CORE * self.lanes if is_cpu else THREADS_IN_UNIT
        self.threads = device.max_compute_units * per_unit
        is_exact = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self._options = ["-w", *(["-cl-fp32-correctly-rounded-divide-sqrt"] if is_exact else [])]

    def allocate(self, size: int) -> Buffer:
        if size > self._largest:
            raise MemoryError(f"but one buffer may have {self._largest:,} at most")
        try:
            buffer = self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, size)
            # Drivers find the memory at its first use, which would be in the midst of a step.
            self._cl.enqueue_migrate_mem_objects(
                self._queue, [buffer], flags=self._cl.mem_migration_flags.CONTENT_UNDEFINED
            )
        except self._cl.Error as error:
            raise MemoryError if error.is_out_of_memory() else error from error
        return buffer

    def free(self, buffer: Buffer) -> None:
        buffer.release()

    def copy_in(self, buffer: Buffer, offset: int, data: HostArray) -> None:
        self._cl.enqueue_copy(self._queue, buffer, data, dst_offset=offset)

    def copy_out(self, buffer: Buffer, offset: int, data: HostArray) -> None:
        self._cl.enqueue_copy(self._queue, data, buffer, src_offset=offset)

    def compile(self, source: str, names: Sequence[str]) -> list[Compiled]:
        with warnings.catch_warnings(action="ignore", category=self._cl.CompilerWarning):
            program = self._cl.Program(self._context, source).build(self._options)
        return [self._cl.Kernel(program, name) for name in names]

    def launch(
        self, kernel: Compiled, groups: int, lanes: int, arguments: Sequence[Buffer | int]
    ) -> None:
        for place, argument in enumerate(arguments):
            kernel.set_arg(place, np.int32(argument) if type(argument) is int else argument)
        self._cl.enqueue_nd_range_kernel(self._queue, kernel, (groups * lanes,), (lanes,))

    def synchronize(self) -> None:
        self._queue.finish()
