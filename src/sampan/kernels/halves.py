"""bfloat16 and float16, to and from float32, in integer operations that every target has.

A target with instructions for them uses those, which give the same bits but for a NaN's payload.
"""

from sampan.core.dtype import DType, bfloat16, float16, float32, uint16, uint32
from sampan.kernels.emitter import current
from sampan.kernels.values import Value, call, select

EXPONENT_GAP = (127 - 15) << 23  # The difference of the two formats' biases, in float32's place.


class Widened(Value):
    """A float32 that remembers the 16 bits that it came from, so that a copy converts nothing."""

    __slots__ = ("bits", "source")
    bits: Value
    source: DType


def widen(bits: Value, dtype: DType) -> Value:
    result = Widened(_as_float32(bits, dtype).handle, float32)
    result.bits, result.source = bits, dtype
    return result


def _as_float32(bits: Value, dtype: DType) -> Value:
    if dtype is float16 and current.get().converts_float16:
        return bits.bits_as(float16).to(float32)
    wide = bits.to(uint32)
    if dtype is bfloat16:
        return (wide << 16).bits_as(float32)
    magnitude = wide & 0x7FFF
    normal = (magnitude << 13) + EXPONENT_GAP
    normal = select(magnitude >= 0x7C00, normal + EXPONENT_GAP, normal)  # Infinities and NaN.
    subnormal = (magnitude.to(float32) * 2.0**-24).bits_as(uint32)
    return (select(magnitude < 0x400, subnormal, normal) | (wide & 0x8000) << 16).bits_as(float32)


def narrow(x: Value, dtype: DType) -> Value:
    """The bits of the nearest 16-bit float, with ties going to the even one."""
    if isinstance(x, Widened) and x.source is dtype:
        return x.bits
    if dtype is float16 and current.get().converts_float16:
        return x.to(float16).bits_as(uint16)
    if dtype is bfloat16 and "nearest_bfloat16" in current.get().functions:
        return (call("nearest_bfloat16", x).bits_as(uint32) >> 16).to(uint16)
    bits = x.bits_as(uint32)
    if dtype is bfloat16:
        # A NaN's payload could round to an infinity, or carry into the sign.
        return _round_off(select(x != x, 0x7FC00000, bits), 16).to(uint16)
    size = abs(x)
    # Adding 0.5 leaves units of 2^-24, float16's smallest, in the last place, and rounds to them.
    subnormal = (size + 0.5).bits_as(uint32) - 0x3F000000
    normal = _round_off(size.bits_as(uint32) - EXPONENT_GAP, 13)
    finite = select(size < 2.0**-14, subnormal, normal)
    magnitude = select(x != x, 0x7E00, select(size >= 65520.0, 0x7C00, finite))
    return (magnitude | bits >> 16 & 0x8000).to(uint16)


def paired(low: Value, high: Value) -> Value:
    """Two numbers as bfloat16, in one uint32."""
    first, second = (narrow(x.to(float32), bfloat16).to(uint32) for x in (low, high))
    return first | second << 16


def split(pair: Value) -> tuple[Value, Value]:
    return (pair << 16).bits_as(float32), (pair & 0xFFFF0000).bits_as(float32)


def _round_off(bits: Value, places: int) -> Value:
    return (bits + (1 << places - 1) - 1 + (bits >> places & 1)) >> places
