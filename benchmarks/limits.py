"""What the machine can do at most: multiply-adds in registers, and reading memory."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from benchmarks import THREADS
from benchmarks.paired import print_table, take_turns
from sampan.devices.cpu import compiler
from sampan.devices.cpu.dots import byte_instruction, pair_instruction
from sampan.devices.cpu.isa import choose

SUMS = 12  # More than two units with a latency of six cycles can have in flight.
STEPS = 5_000_000
STREAMS, STREAM_BYTES = 4, 1 << 26  # For each thread. Far more than any cache holds.


class Limit(NamedTuple):
    """A call that does so many operations, or reads so many bytes, on every thread at once.

    It takes its turn beside what is measured, since a shared host's limits drift too.
    """

    run: Callable[[], object]
    amount: float

    def shares(self, own: list[float], amount: float, seconds: list[float]) -> list[float]:
        return [amount / ours / (self.amount / x) for ours, x in zip(seconds, own, strict=True)]


def has_instruction(precision: str) -> bool:
    isa = choose()
    found = {"bfloat16": isa.multiplies_pairs, "int8": bool(byte_instruction(isa))}
    return found.get(precision, True)


def arithmetic(precision: str = "float32") -> Limit:
    isa = choose()
    name, total, term, terms = {
        "float32": (f"fmuladd.v{isa.lanes}f32", "float", "float", 1),
        "bfloat16": (pair_instruction(isa), "float", "bfloat", 2),
        "int8": (byte_instruction(isa), "i32", "i8", 4),
    }[precision]
    vector, factor = f"<{isa.lanes} x {total}>", f"<{isa.lanes * terms} x {term}>"

    def step(i: int) -> str:
        operands = [f"{factor} %factor", f"{factor} %factor"]
        operands.insert(2 if terms == 1 else 0, f"{vector} %old{i}")
        return f"%new{i} = call {vector} @llvm.{name}({', '.join(operands)})"

    source = _loop(
        [
            f"%factor = load volatile {factor}, ptr %memory, align 4",
            *(f"%first{i} = load volatile {vector}, ptr %memory, align 4" for i in range(SUMS)),
        ],
        [
            *(f"%old{i} = phi {vector} [%first{i}, %start], [%new{i}, %loop]" for i in range(SUMS)),
            *map(step, range(SUMS)),
        ],
        [f"store volatile {vector} %new{i}, ptr %memory, align 4" for i in range(SUMS)],
        STEPS,
    )
    return Limit(_on_threads(source, 64), THREADS * STEPS * SUMS * isa.lanes * terms * 2)


def bandwidth() -> Limit:
    """Several streams at once, of which a core's prefetcher keeps more in flight than of one."""
    body = ["%offset = mul i64 %step, 64", "%line = getelementptr i8, ptr %memory, i64 %offset"]
    for i in range(STREAMS):
        body.append(f"%at{i} = getelementptr i8, ptr %line, i64 {i * STREAM_BYTES}")
        body.append(f"%read{i} = load volatile i8, ptr %at{i}")
    size = STREAMS * STREAM_BYTES
    return Limit(_on_threads(_loop([], body, [], STREAM_BYTES // 64), size, 1), THREADS * size)


def _loop(before: list[str], body: list[str], after: list[str], steps: int) -> str:
    lines = [f"define void @{compiler.ENTRY}(ptr %memory) {{", "start:", *before, "br label %loop"]
    lines += ["loop:", "%step = phi i64 [0, %start], [%next, %loop]", *body]
    lines += ["%next = add i64 %step, 1", f"%more = icmp ult i64 %next, {steps}"]
    return "\n".join([*lines, "br i1 %more, label %loop, label %end", "end:", *after, "ret void }"])


def _on_threads(source: str, size: int, byte: int = 0) -> Callable[[], object]:
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(compiler.load(source, choose()))
    memories = [np.full(size, byte, np.uint8) for _ in range(THREADS)]
    pool = ThreadPoolExecutor(THREADS)
    return lambda: list(pool.map(lambda memory: function(memory.ctypes.data), memories))


def main() -> None:
    print("\n## The machine's limits, in billions a second")
    precisions = filter(has_instruction, ("float32", "bfloat16", "int8"))
    limits = {f"{x} operations": arithmetic(x) for x in precisions} | {"Bytes read": bandwidth()}
    seconds = take_turns({name: limit.run for name, limit in limits.items()})
    rates = {name: x.amount / np.array(seconds[name]) / 1e9 for name, x in limits.items()}
    rows = ([name, f"{np.median(x):.0f}", f"{x.max():.0f}"] for name, x in rates.items())
    print_table(["Limit", "Median", "Best"], rows)
