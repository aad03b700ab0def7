"""Sums, products, powers and extremes, element by element."""

import math

import numpy as np

from sampan.core.dtype import FLOATS, INTEGERS, NUMBERS, HostArray, float16, float32
from sampan.core.op import Gradients
from sampan.core.registry import op
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import Binary, Elementwise, Operand, cast, promoted, where, widen

__all__ = [
    "abs",
    "add",
    "clip",
    "divide",
    "floor_divide",
    "maximum",
    "minimum",
    "multiply",
    "neg",
    "pow",
    "rsqrt",
    "sqrt",
    "square",
    "subtract",
]


@op
class Add(Binary):
    dtypes = NUMBERS

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x + y

    def gradient(self, grad: Tensor, *_: Tensor) -> Gradients:
        return grad, grad


@op
class Subtract(Binary):
    dtypes = NUMBERS

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x - y

    def gradient(self, grad: Tensor, *_: Tensor) -> Gradients:
        return grad, -grad


@op
class Multiply(Binary):
    dtypes = NUMBERS
    retains_inputs = True

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x * y

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Gradients:
        return grad * y, grad * x


@op
class Divide(Binary):
    dtypes = FLOATS
    domains = ((-2, 2), (0.5, 2))
    retains_inputs = retains_result = True

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x / y

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Gradients:
        return grad / y, -grad * result / y


@op
class FloorDivide(Binary):
    """The quotient rounded down, and 0 where y is 0."""

    dtypes = INTEGERS

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x // y


@op
class Power(Binary):
    dtypes = FLOATS
    domains = ((0.5, 2), (-2, 2))
    retains_inputs = retains_result = True

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x**y

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Gradients:
        by_base = where(y == 0, 0, grad * y * x ** (y - 1))
        return by_base, None if y.stop_gradient else where(x == 0, 0, grad * result * x.log())


@op
class Maximum(Binary):
    """The greater of the two, or NaN if either is. A tie's gradient goes to y."""

    dtypes = NUMBERS
    retains_inputs = True

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return np.maximum(x, y)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Gradients:
        return where(x > y, grad, 0), where(x > y, 0, grad)


@op
class Minimum(Binary):
    """The lesser of the two, or NaN if either is. A tie's gradient goes to y."""

    dtypes = NUMBERS
    retains_inputs = True

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return np.minimum(x, y)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Gradients:
        return where(x < y, grad, 0), where(x < y, 0, grad)


@op
class Abs(Elementwise):
    dtypes = NUMBERS
    retains_inputs = True

    def reference(self, x: HostArray) -> HostArray:
        return np.abs(x)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        return [where(x > 0, grad, where(x < 0, -grad, 0))]


@op
class Sqrt(Elementwise):
    dtypes = FLOATS
    domains = ((0.1, 9),)
    retains_result = True

    def reference(self, x: HostArray) -> HostArray:
        return np.sqrt(x)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        return [grad * 0.5 / result]


def add(x: Operand, y: Operand) -> Tensor:
    return Add()(*promoted(x, y))


def subtract(x: Operand, y: Operand) -> Tensor:
    return Subtract()(*promoted(x, y))


def _outranges(x: Tensor, number: Operand) -> bool:
    """Whether x is float16, and the number would become infinite or lose its digits in that."""
    if x.dtype is not float16 or not isinstance(number, int | float):
        return False
    return not 2.0**-14 <= math.fabs(number) <= 65504


def multiply(x: Operand, y: Operand) -> Tensor:
    for tensor, number in ((x, y), (y, x)):
        if isinstance(tensor, Tensor) and _outranges(tensor, number):
            return cast(widen(tensor) * number, float16)
    return Multiply()(*promoted(x, y))


def divide(x: Operand, y: Operand) -> Tensor:
    if isinstance(x, Tensor) and _outranges(x, y):
        return cast(widen(x) / y, float16)
    if isinstance(y, Tensor) and _outranges(y, x):
        return cast(divide(x, widen(y)), float16)
    if isinstance(x, Tensor) != isinstance(y, Tensor):  # The number may not fit an integer dtype.
        x, y = (
            cast(z, float32) if isinstance(z, Tensor) and not z.dtype.is_float else z
            for z in (x, y)
        )
    return Divide()(*(z if z.dtype.is_float else cast(z, float32) for z in promoted(x, y)))


def floor_divide(x: Operand, y: Operand) -> Tensor:
    return FloorDivide()(*promoted(x, y))


def pow(x: Operand, y: Operand) -> Tensor:
    if isinstance(x, Tensor) and isinstance(y, int) and y in (2, 3):
        return x * x if y == 2 else cast(square(widen(x)) * widen(x), x.dtype)
    return Power()(*promoted(x, y))


def maximum(x: Operand, y: Operand) -> Tensor:
    return Maximum()(*promoted(x, y))


def minimum(x: Operand, y: Operand) -> Tensor:
    return Minimum()(*promoted(x, y))


def clip(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def neg(x: Tensor) -> Tensor:
    return x * -1


def abs(x: Tensor) -> Tensor:
    return Abs()(x)


def square(x: Tensor) -> Tensor:
    return x * x


def sqrt(x: Tensor) -> Tensor:
    return Sqrt()(x)


def rsqrt(x: Tensor) -> Tensor:
    return cast(1 / sqrt(widen(x)), x.dtype)
