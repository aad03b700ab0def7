"""The CPU's float32 FMA peak: independent multiply-adds in registers, on every thread at once."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import THREADS
from sampan.devices.cpu import compiler
from sampan.devices.cpu.isa import choose

SUMS = 12  # More than two units with a latency of five cycles can have in flight.
STEPS = 20_000_000


def _source(lanes: int) -> str:
    vector = f"<{lanes} x float>"
    fma = f"{vector} @llvm.fmuladd.v{lanes}f32"
    sums, factor = range(SUMS), f"{vector} %first{SUMS}"
    return "\n".join(
        [
            f"declare {fma}({vector}, {vector}, {vector})",
            f"define void @{compiler.ENTRY}(ptr %memory) {{",
            "start:",
            *(f"%first{i} = load volatile {vector}, ptr %memory, align 4" for i in range(SUMS + 1)),
            "br label %loop",
            "loop:",
            "%step = phi i64 [0, %start], [%next, %loop]",
            *(f"%old{i} = phi {vector} [%first{i}, %start], [%new{i}, %loop]" for i in sums),
            *(f"%new{i} = call {fma}({factor}, {factor}, {vector} %old{i})" for i in sums),
            "%next = add i64 %step, 1",
            f"%more = icmp ult i64 %next, {STEPS}",
            "br i1 %more, label %loop, label %end",
            "end:",
            *(f"store volatile {vector} %new{i}, ptr %memory, align 4" for i in sums),
            "ret void }",
        ]
    )


def fma_peak(threads: int = THREADS, tries: int = 20) -> float:
    """Floating-point operations a second, in the best of several tries."""
    isa = choose()
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(compiler.load(_source(isa.lanes), isa))
    zeros = [(ctypes.c_float * isa.lanes)() for _ in range(threads)]
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(tries):
            start = time.perf_counter()
            list(pool.map(spin, zeros))
            seconds.append(time.perf_counter() - start)
    return threads * STEPS * SUMS * isa.lanes * 2 / min(seconds)
