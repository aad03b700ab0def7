"""Dot products of the terms in two 32-bit words, added to a total, in every lane.

Each has an instruction on some CPUs, and is spelt in plain arithmetic for the others.
"""

from typing import Any

from llvmlite import ir

from sampan.core.dtype import int32, uint32
from sampan.devices.cpu.access import SHORT
from sampan.devices.cpu.emitter import cpu_emitter
from sampan.devices.cpu.isa import Isa
from sampan.devices.cpu.vectors import BFLOAT, BYTE, INT, call
from sampan.kernels import halves, quantised
from sampan.kernels.values import Value, fma


def dot_pairs(left: Value, right: Value, total: Value) -> Value:
    """Of two bfloat16s, to a float32. The instruction adds the high halves' product first."""
    if cpu_emitter().isa.has("avx512bf16"):
        return _instruction(f"x86.avx512bf16.dpbf16ps.{_bits()}", total, left, right, BFLOAT, 2)
    (x_low, x_high), (y_low, y_high) = halves.split(left), halves.split(right)
    return fma(x_low, y_low, fma(x_high, y_high, total))


def byte_instruction(isa: Isa) -> str | None:
    if isa.has("avx512vnni") or (isa.has("avxvnni") and isa.lanes <= 8):
        return f"x86.avx512.vpdpbusd.{32 * isa.lanes}"
    return "aarch64.neon.usdot.v4i32.v16i8" if isa.has("i8mm") and isa.lanes == 4 else None


def dot_bytes(unsigned: Value, signed: Value, total: Value) -> Value:
    """Of four uint8s and four int8s, to an int32, exactly."""
    emitter = cpu_emitter()
    if name := byte_instruction(emitter.isa):
        return _instruction(name, total, unsigned, signed, BYTE, 4)
    feature, name = {8: ("avx2", "avx2.pmadd.wd"), 16: ("avx512bw", "avx512.pmaddw.d.512")}.get(
        emitter.width, ("sse2", "sse2.pmadd.wd")
    )
    if not emitter.isa.has(feature):
        return quantised.dot_bytes(unsigned, signed, total)
    # vpmaddubsw would save an instruction, but its sums of two products saturate at 16 bits.
    builder, left, right = emitter.builder, _as(unsigned, SHORT, 2), _as(signed, SHORT, 2)
    eight, low = (ir.Constant(left.type, number) for number in (8, 0xFF))
    even = builder.and_(left, low), builder.ashr(builder.shl(right, eight), eight)
    odd = builder.lshr(left, eight), builder.ashr(right, eight)
    for pair in (even, odd):
        total += Value(
            call(builder, f"llvm.x86.{name}", ir.VectorType(INT, emitter.width), pair), int32
        )
    return total


def _bits() -> int:
    return 32 * cpu_emitter().width


def _as(words: Value, element: Any, count: int) -> Any:
    assert words.dtype is uint32
    emitter = cpu_emitter()
    kind = ir.VectorType(element, count * emitter.width)
    return emitter.builder.bitcast(emitter.spread(words.handle), kind)


def _instruction(name: str, total: Value, x: Value, y: Value, element: Any, count: int) -> Value:
    emitter = cpu_emitter()
    operands = [emitter.spread(total.handle), _as(x, element, count), _as(y, element, count)]
    return Value(call(emitter.builder, f"llvm.{name}", operands[0].type, operands), total.dtype)
