"""Kernels of the elementwise ops."""

import math

from sampan.core.dtype import DType, float32
from sampan.kernels import functions, halves, values
from sampan.kernels.loops import require
from sampan.kernels.registry import kernel
from sampan.kernels.values import Value, call, select
from sampan.ops import activations, arithmetic, checks, elementwise, logic
from sampan.ops.activations import GELU_CUBIC, GELU_LINEAR, SQRT_HALF

for _declaration, _function in {
    arithmetic.Add: Value.__add__,
    arithmetic.Subtract: Value.__sub__,
    arithmetic.Multiply: Value.__mul__,
    arithmetic.Divide: Value.__truediv__,
    arithmetic.Maximum: values.maximum,
    arithmetic.Minimum: values.minimum,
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
    if x.dtype.kind == "unsigned":
        return select(y == 0, 0, x // select(y == 0, 1, y))
    # Hardware traps on 0, and on -1 under the least integer.
    traps = (y == 0) | (y == -1)
    quotient = select(traps, x * y, x // select(traps, 1, y))
    return select(~traps & (quotient * y != x) & ((x ^ y) < 0), quotient - 1, quotient)


@kernel(arithmetic.Power)
def power(op: arithmetic.Power, x: Value, y: Value) -> Value:
    return call("pow", x, y)


@kernel(activations.Relu)
def relu(op: activations.Relu, x: Value) -> Value:
    return select(x > 0, x, 0)


@kernel(activations.Gelu)
def gelu(op: activations.Gelu, x: Value) -> Value:
    if op.approximate:
        return x * functions.sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x))
    tail = 0.5 * functions.erfc_of_size(x * SQRT_HALF)
    return x * select(x < 0, tail, 1 - tail)


@kernel(checks.RequireFinite)
def require_finite(op: checks.RequireFinite, x: Value) -> Value:
    require(abs(x) < math.inf)
    return x
