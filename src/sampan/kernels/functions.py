"""Transcendental functions. float32 gets polynomials, which vectorise; float64 the C library's.

Each polynomial is a weighted minimax fit over the stated range, lowest power first.
"""

import math
from collections.abc import Sequence

from sampan.core.dtype import float32, int32
from sampan.kernels.emitter import current
from sampan.kernels.values import Number, Value, at_least, at_most, call, fma, select

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
LN2_HIGH = 0.693359375
LN2_LOW = math.log(2) - LN2_HIGH
# Adding this leaves no bits for a fraction, so the sum holds the nearest integer in its low bits.
ROUNDER = 1.5 * 2**23

# exp(r) for |r| <= ln(2) / 2; relative error 3e-9.
EXP = (1, 1, 0.499999935, 0.166665207, 0.0416683874, 0.00836870984, 0.0013814613)
# (atanh(s) / s - 1) / s^2 in s^2, for |s| <= 0.172; relative error 1e-9 in atanh.
ATANH = (0.333333882, 0.199887708, 0.149358641)
# (tanh(x) / x - 1) / x^2 in x^2, for |x| <= 0.625; relative error 4e-9 in tanh.
TANH = (-0.333332839, 0.133314913, -0.0537434979, 0.0206505868, -0.00571704451)
# erf(x) / x in x^2, for |x| <= 1; error 1e-9.
ERF = (
    *(1.12837917, -0.376126271, 0.112836002, -0.0268544446),
    *(0.00518953545, -0.000802084227, 7.88912283e-05),
)
# log(erfc(x)) / x for 0 <= x <= 4.5; error 1e-8 in erfc. Beyond that it keeps falling.
LOG_ERFC = (
    *(-1.12837997, -0.636604784, -0.102864168, 0.0193859371, -0.000165527402),
    *(-0.00142181817, 0.0005393966, -0.000105214383, 1.10699442e-05, -4.94840292e-07),
)
# 2^r for |r| <= 1/2; relative error 9e-8.
EXP2 = (1, 0.693146978, 0.24022242, 0.0555073375, 0.00967151667, 0.00132647387)
# log2 of the normal distribution's tail beyond x, for 0 <= x <= 7; error 1e-8 in x times the tail.
LOG_TAIL = (
    *(-1, -1.15110841, -0.459177997, -0.0525913149, 0.00720366835),
    *(-0.000245650995, -0.000140771951, 2.97557338e-05, -2.0272079e-06),
)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total: Number = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = fma(x, total, coefficient)
    assert isinstance(total, Value)
    return total


def _is_given(name: str, x: Value) -> bool:
    return x.dtype is not float32 or name in current.get().functions


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """(m, n) such that exp(x) = m * 2^n."""
    shifted = fma(x, 1 / math.log(2), ROUNDER)
    n = shifted - ROUNDER
    remainder = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))
    return polynomial(remainder, EXP), shifted.bits_as(int32) - 0x4B400000


def _two_to(n: Value) -> Value:
    return (n + 127 << 23).bits_as(float32)


def exp(x: Value) -> Value:
    if _is_given("exp", x):
        return call("exp", x)
    mantissa, n = _exp_parts(at_least(at_most(x, 89), -104))
    half = n >> 1  # In two steps, so that the result can be subnormal or infinite.
    return mantissa * _two_to(half) * _two_to(n - half)


def decay(x: Value) -> Value:
    """exp(x) for x <= 0, which is quicker. It gives 0 for subnormals, which multiply slowly."""
    if _is_given("exp", x):
        return call("exp", x)
    mantissa, n = _exp_parts(at_least(x, -88))  # There n is -127, whose `_two_to` is 0.
    return select(x < -87, 0, mantissa * _two_to(n))


def binary_decay(x: Value) -> Value:
    """2^x for a float32 x <= 0, in two thirds of `decay`'s steps. It is 0 from -126.5 down."""
    x = at_least(x, -127)
    shifted = x + (ROUNDER + 127)  # Its low bits are the exponent's, with their bias.
    power = (shifted.bits_as(int32) << 23).bits_as(float32)
    return polynomial(x - (shifted - (ROUNDER + 127)), EXP2) * power


def normal_tail(x: Value) -> Value:
    """The chance that a standard normal number is above |x|, with a small absolute error."""
    if x.dtype is not float32:
        return 0.5 * call("erfc", abs(x) * math.sqrt(0.5))
    return binary_decay(polynomial(abs(x), LOG_TAIL))


def expm1(x: Value) -> Value:
    """exp(x) - 1. Near 0 that is exp's polynomial without its first term."""
    if x.dtype is not float32:
        return call("expm1", x)
    return select(abs(x) < math.log(2) / 2, x * polynomial(x, EXP[1:]), exp(x) - 1)


def log(x: Value) -> Value:
    if _is_given("log", x):
        return call("log", x)
    subnormal = x < 2.0**-126
    # Counted from sqrt(1/2), the bits split into an exponent and a mantissa in [0.707, 1.414).
    bits = select(subnormal, x * 2.0**23, x).bits_as(int32) - 0x3F3504F3
    n = (bits >> 23).to(float32)
    n = select(subnormal, n - 23, n)
    mantissa = ((bits & 0x7FFFFF) + 0x3F3504F3).bits_as(float32)
    s = (mantissa - 1) / (mantissa + 1)  # log(mantissa) = 2 atanh(s)
    result = fma(n, LN2_HIGH, fma(n, LN2_LOW, 2 * fma(s * s * s, polynomial(s * s, ATANH), s)))
    edge = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, edge)


def log1p(x: Value) -> Value:
    """log(1 + x) for finite x. The quotient undoes the rounding of 1 + x."""
    if x.dtype is float32 and _is_given("log1p", x):
        return call("log1p", x)
    rounded = 1 + x
    return select(rounded == 1, x, log(rounded) * (x / (rounded - 1)))


def tanh(x: Value) -> Value:
    if x.dtype is not float32:
        return call("tanh", x)
    near = fma(x * x * x, polynomial(x * x, TANH), x)
    tail = decay(-2 * abs(x))
    far = (1 - tail) / (1 + tail)
    return select(abs(x) < 0.625, near, select(x < 0, -far, far))


def erf(x: Value) -> Value:
    if x.dtype is not float32:
        return call("erf", x)
    far = 1 - decay(abs(x) * polynomial(abs(x), LOG_ERFC))
    return select(abs(x) < 1, x * polynomial(x * x, ERF), select(x < 0, -far, far))


def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(-x))
