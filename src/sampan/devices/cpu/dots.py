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


def pair_instruction(isa: Isa) -> str | None:
    if isa.has("avx512bf16"):
        return f"x86.avx512bf16.dpbf16ps.{32 * isa.lanes}"
    return "aarch64.neon.bfdot.v4f32.v8bf16" if isa.has("bf16") and isa.lanes == 4 else None


def byte_instruction(isa: Isa) -> str | None:
    if isa.has("avx512vnni") or (isa.has("avxvnni") and isa.lanes <= 8):
        return f"x86.avx512.vpdpbusd.{32 * isa.lanes}"
    return "aarch64.neon.usdot.v4i32.v16i8" if isa.has("i8mm") and isa.lanes == 4 else None


def dot_pairs(left: Value, right: Value, total: Value) -> Value:
    """Of two bfloat16s, to a float32. x86's instruction adds the high halves' product first."""
    if name := pair_instruction(cpu_emitter().isa):
        return _instruction(name, total, left, right, BFLOAT, 2)
    (x_low, x_high), (y_low, y_high) = halves.split(left), halves.split(right)
    return fma(x_low, y_low, fma(x_high, y_high, total))


def dot_bytes(unsigned: Value, signed: Value, total: Value) -> Value:
    """Of four uint8s and four int8s from -127 up, to an int32, exactly."""
    isa = cpu_emitter().isa
    if name := byte_instruction(isa):
        return _instruction(name, total, unsigned, signed, BYTE, 4)
    if isa.has("dotprod") and isa.lanes == 4:
        return _by_signed_bytes(unsigned, signed, total)
    if isa.has({8: "avx2", 16: "avx512bw"}.get(isa.lanes, "")):
        return _by_halves(unsigned, signed, total)
    return quantised.dot_bytes(unsigned, signed, total)


def _by_signed_bytes(unsigned: Value, signed: Value, total: Value) -> Value:
    """ARM's older instruction reads a byte's top bit as -128, so that meets the negated weight."""
    builder, name = cpu_emitter().builder, "aarch64.neon.sdot.v4i32.v16i8"
    negated = builder.bitcast(builder.neg(_as(signed, BYTE, 4)), signed.handle.type)
    total = _instruction(name, total, unsigned & 0x7F7F7F7F, signed, BYTE, 4)
    return _instruction(name, total, unsigned & 0x80808080, Value(negated, uint32), BYTE, 4)


def _by_halves(unsigned: Value, signed: Value, total: Value) -> Value:
    """vpmaddubsw would save an instruction, but its sums of two products saturate at 16 bits."""
    emitter = cpu_emitter()
    name = "avx2.pmadd.wd" if emitter.width == 8 else "avx512.pmaddw.d.512"
    builder, left, right = emitter.builder, _as(unsigned, SHORT, 2), _as(signed, SHORT, 2)
    eight, low = (ir.Constant(left.type, number) for number in (8, 0xFF))
    even = builder.and_(left, low), builder.ashr(builder.shl(right, eight), eight)
    odd = builder.lshr(left, eight), builder.ashr(right, eight)
    for pair in (even, odd):
        total += Value(
            call(builder, f"llvm.x86.{name}", ir.VectorType(INT, emitter.width), pair), int32
        )
    return total


def _as(words: Value, element: Any, count: int) -> Any:
    assert words.dtype is uint32
    emitter = cpu_emitter()
    kind = ir.VectorType(element, count * emitter.width)
    return emitter.builder.bitcast(emitter.spread(words.handle), kind)


def _instruction(name: str, total: Value, x: Value, y: Value, element: Any, count: int) -> Value:
    emitter = cpu_emitter()
    operands = [emitter.spread(total.handle), _as(x, element, count), _as(y, element, count)]
    return Value(call(emitter.builder, f"llvm.{name}", operands[0].type, operands), total.dtype)
