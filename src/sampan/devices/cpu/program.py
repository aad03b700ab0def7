"""Kernels compiled for the CPU and strung together, to run in one native call."""

import ctypes
import struct
from collections.abc import Sequence
from functools import cache

from sampan.core.device import Fault
from sampan.core.public import import_all
from sampan.devices.cpu import compiler
from sampan.devices.cpu.device import HostTable
from sampan.devices.cpu.emitter import LlvmEmitter
from sampan.devices.cpu.isa import Isa
from sampan.devices.cpu.pool import shared_pool
from sampan.devices.cpu.scheduler import ERROR_WORDS, STEP_FORMAT
from sampan.devices.cpu.tuned import TUNED
from sampan.kernels.assembly import assemble
from sampan.kernels.signature import Kernel

import_all("sampan.kernels")
import_all("sampan.devices.cpu.tuned")

_ErrorWords = ctypes.c_int64 * ERROR_WORDS


def kernel_source(kernel: Kernel, isa: Isa) -> str:
    # 16-bit results are packed two vectors at a time, and then fill a whole register.
    is_tuned = kernel.anchor is not None and type(kernel.members[kernel.anchor].op) in TUNED
    packs = kernel.operands[-1].dtype.bytes == 2 and not is_tuned
    emitter = LlvmEmitter(isa, 2 * isa.lanes if packs else isa.lanes)
    assemble(kernel, emitter, TUNED)
    return emitter.finish()


@cache
def kernel_address(kernel: Kernel, isa: Isa) -> int:
    return compiler.load(kernel_source(kernel, isa), isa)


class CpuProgram:
    def __init__(self, steps: Sequence[tuple[Kernel, int]], isa: Isa) -> None:
        entries = [(kernel_address(kernel, isa), first_word) for kernel, first_word in steps]
        self._steps = b"".join(struct.pack(STEP_FORMAT, *entry) for entry in entries)

    def __call__(self, tables: Sequence[HostTable], words: bytes, threads: int) -> Fault | None:
        pointers, error = b"".join([table.addresses for table in tables]), _ErrorWords()
        step = shared_pool().run(self._steps, words, pointers, error, threads)
        return None if step < 0 else Fault(step, error[0] - 1, error[1], error[2])
