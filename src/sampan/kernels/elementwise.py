"""Kernels of the elementwise ops."""

import math

from sampan.core.dtype import DType, float32, int64
from sampan.kernels import functions, halves, values
from sampan.kernels.loops import require
from sampan.kernels.registry import kernel
from sampan.kernels.values import Value, call, select
from sampan.ops import (
    activations,
    arithmetic,
    bitwise,
    bounds,
    checks,
    elementwise,
    exponentials,
    guards,
    logic,
    rounding,
    trigonometry,
)
from sampan.ops.activations import GELU_CUBIC, GELU_LINEAR

for _declaration, _function in {
    arithmetic.Add: Value.__add__,
    arithmetic.Subtract: Value.__sub__,
    arithmetic.Multiply: Value.__mul__,
    arithmetic.Divide: Value.__truediv__,
    bounds.Maximum: values.maximum,
    bounds.Minimum: values.minimum,
    arithmetic.Abs: abs,
    arithmetic.Sqrt: values.sqrt,
    logic.Equal: Value.__eq__,
    logic.Less: Value.__lt__,
    logic.LessEqual: Value.__le__,
    elementwise.Where: select,
    activations.Exp: functions.exp,
    activations.Log: functions.log,
    activations.Tanh: functions.tanh,
    activations.Erf: functions.erf,
    activations.Sigmoid: functions.sigmoid,
}.items():
    kernel(_declaration)(lambda op, *inputs, function=_function: function(*inputs))


def rounded(x: Value, dtype: DType) -> Value:
    if dtype.wide is dtype:
        return x.to(dtype)
    return halves.widen(halves.narrow(x.to(float32), dtype), dtype)


@kernel(elementwise.Cast)
def cast(op: elementwise.Cast, x: Value) -> Value:
    return rounded(x, op.dtype)


@kernel(arithmetic.FloorDivide)
def floor_divide(op: arithmetic.FloorDivide, x: Value, y: Value) -> Value:
    if x.dtype.is_float:
        # x / y may round up to a whole number. Less its exact remainder, x divides evenly.
        rest = call("fmod", x, y)
        whole = call("roundeven", (x - rest) / y)
        return select(rest != rest, x / y, select(_opposed(rest, y), whole - 1, whole))
    if x.dtype.kind == "unsigned":
        return select(y == 0, 0, x // select(y == 0, 1, y))
    # Hardware traps on 0, and on -1 under the least integer.
    traps = (y == 0) | (y == -1)
    quotient = select(traps, x * y, x // select(traps, 1, y))
    return select(~traps & (quotient * y != x) & ((x ^ y) < 0), quotient - 1, quotient)


def _opposed(rest: Value, y: Value) -> Value:
    return (rest != 0) & ((rest < 0) ^ (y < 0))


@kernel(rounding.Remainder)
def remainder(op: rounding.Remainder, x: Value, y: Value) -> Value:
    if x.dtype.is_float:
        rest = call("fmod", x, y)
    else:  # Where hardware would trap, the answer is that for 1.
        rest = x % select((y == 0) | (y == -1) if x.dtype.kind == "signed" else y == 0, 1, y)
    return select(_opposed(rest, y), rest + y, rest)


@kernel(rounding.Round)
def round_(op: rounding.Round, x: Value) -> Value:
    return call("roundeven" if op.function == "round" else op.function, x)


@kernel(bounds.Clip)
def clip(op: bounds.Clip, x: Value, low: Value, high: Value) -> Value:
    return values.at_most(values.at_least(x, low), high)


@kernel(bitwise.Bitwise)
def bitwise_(op: bitwise.Bitwise, x: Value, y: Value) -> Value:
    if not op.function.endswith("shift"):
        return call(op.function, x, y)
    last = 8 * x.dtype.bytes - 1
    inside = (y >= 0) & (y <= last)  # Hardware wraps other counts round.
    count = select(inside, y, last)
    if op.function == "left_shift":
        return select(inside, x << count, 0)
    return x >> count if x.dtype.kind == "signed" else select(inside, x >> count, 0)


@kernel(exponentials.Elementary)
def elementary(op: exponentials.Elementary, x: Value) -> Value:
    if op.function == "expm1":
        return functions.expm1(x)
    if x.dtype is float32 and op.function == "log1p":
        return select(x == math.inf, x, functions.log1p(x))
    return call(op.function, x)


@kernel(trigonometry.Atan2)
def atan2(op: trigonometry.Atan2, rise: Value, run: Value) -> Value:
    return call("atan2", rise, run)


@kernel(arithmetic.Power)
def power(op: arithmetic.Power, x: Value, y: Value) -> Value:
    return call("pow", x, y)


@kernel(activations.Relu)
def relu(op: activations.Relu, x: Value) -> Value:
    return x * select(x > 0, values.as_value(1, x.dtype), 0) if op.safe else select(x > 0, x, 0)


@kernel(activations.Gelu)
def gelu(op: activations.Gelu, x: Value) -> Value:
    if op.approximate:
        return x * functions.sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x))
    tail = functions.normal_tail(x)
    return x * select(x < 0, tail, 1 - tail)


@kernel(guards.Guard)
def guard(op: guards.Guard, x: Value, holds: Value) -> Value:
    # A fault's number may differ between lanes only if its condition does. This one adds no work.
    number = x.to(int64)
    require(holds & (number == number), number)
    return x


@kernel(checks.RequireFinite)
def require_finite(op: checks.RequireFinite, x: Value) -> Value:
    require(abs(x) < math.inf)
    return x
