"""Sums, products and powers, element by element."""

import math
from collections.abc import Callable

import numpy as np

from sampan.core.dtype import FLOATS, NUMBERS, HostArray, boolean, float16, float64
from sampan.core.errors import DataError, caller_location
from sampan.core.op import Gradients
from sampan.core.registry import op
from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import (
    Binary,
    Elementwise,
    Operand,
    cast,
    floating,
    ordered,
    promoted,
    rounds_once,
    where,
    widen,
)
from sampan.ops.in_place import edit

__all__ = [
    "abs",
    "add",
    "div",
    "divide",
    "floor_divide",
    "increment",
    "lerp",
    "mul",
    "multiply",
    "neg",
    "negative",
    "positive",
    "pow",
    "reciprocal",
    "rsqrt",
    "sqrt",
    "square",
    "sub",
    "subtract",
    "true_divide",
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
        return None if x.stop_gradient else grad * y, None if y.stop_gradient else grad * x


@op
class Divide(Binary):
    dtypes = FLOATS
    domains = ((-2, 2), (0.5, 2))
    retains_inputs = retains_result = True

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x / y

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Gradients:
        return grad / y, None if y.stop_gradient else -grad * result / y


@op
class FloorDivide(Binary):
    """The quotient rounded down. Of integers, it is 0 where y is 0."""

    dtypes = NUMBERS

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return np.where(np.isinf(x), x / y, x // y) if x.dtype.kind == "f" else x // y

    def gradient(self, grad: Tensor, *_: Tensor) -> Gradients:
        return [grad.new_full(grad.shape, 0)] * 2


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


def add(x: Operand, y: Operand, name: Name = None, *, alpha: float = 1) -> Tensor:
    x, y = promoted(x, y if alpha == 1 else multiply(y, alpha))
    return x | y if x.dtype is boolean else Add()(x, y)


def subtract(x: Operand, y: Operand, name: Name = None, *, alpha: float = 1) -> Tensor:
    return Subtract()(*promoted(x, y if alpha == 1 else multiply(y, alpha)))


def _outranges(x: Operand, number: Operand) -> bool:
    """Whether x is float16, and the number would become infinite or lose its digits in that."""
    if isinstance(x, Tensor) and x.dtype is float16 and isinstance(number, int | float):
        return not 2.0**-14 <= math.fabs(number) <= 65504
    return False


def _each(function: Callable[[Tensor], Tensor], *operands: Operand) -> list[Operand]:
    return [function(x) if isinstance(x, Tensor) else x for x in operands]


def multiply(x: Operand, y: Operand, name: Name = None) -> Tensor:
    if _outranges(x, y) or _outranges(y, x):
        return cast(Multiply()(*promoted(*_each(widen, x, y))), float16)
    x, y = promoted(x, y)
    return x & y if x.dtype is boolean else Multiply()(x, y)


def divide(
    x: Operand, y: Operand, name: Name = None, *, rounding_mode: str | None = None
) -> Tensor:
    if rounding_mode is not None:
        return _divide_and_round(*ordered(x, y), rounding_mode)
    if _outranges(x, y) or _outranges(y, x):
        return cast(Divide()(*promoted(*_each(widen, x, y))), float16)
    if isinstance(x, Tensor) != isinstance(y, Tensor):  # The number may not fit an integer dtype.
        x, y = _each(floating, x, y)
    return Divide()(*map(floating, promoted(x, y)))


def _divide_and_round(x: Tensor, y: Tensor, mode: str) -> Tensor:
    if mode not in ("floor", "trunc"):
        raise DataError(f"{caller_location()}: rounding_mode is {mode!r}. Use 'floor' or 'trunc'.")
    down = floor_divide(x, y)
    return down if mode == "floor" else where((down < 0) & (x % y != 0), down + 1, down)


def floor_divide(x: Operand, y: Operand, name: Name = None) -> Tensor:
    return FloorDivide()(*ordered(x, y))


def pow(x: Operand, y: Operand, name: Name = None) -> Tensor:
    if isinstance(x, Tensor) and isinstance(y, int | float):
        if isinstance(y, int) and y > 0 and not x.dtype.is_float:
            return _repeated_product(x, y)
        if y in (2, 3) and x.dtype.is_float:
            return x * x if y == 2 else cast(_repeated_product(widen(x), 3), x.dtype)
    x, y = promoted(x, y)
    if x.dtype.is_float:
        return Power()(x, y)
    return cast(Power()(cast(x, float64), cast(y, float64)), x.dtype)


def _repeated_product(x: Tensor, count: int) -> Tensor:
    if count == 1:
        return x.clone()
    even = square(x if count < 4 else _repeated_product(x, count // 2))
    return even * x if count % 2 else even


def increment(x: Tensor, value: float = 1.0, name: Name = None) -> Tensor:
    """Add to a counter in place."""
    return edit(x, lambda old: old + old.new_full([], value))


def neg(x: Tensor, name: Name = None) -> Tensor:
    return x * -1


def positive(x: Tensor, name: Name = None) -> Tensor:
    return x


def abs(x: Tensor, name: Name = None) -> Tensor:
    return Abs()(x)


def square(x: Tensor, name: Name = None) -> Tensor:
    return x * x


def sqrt(x: Tensor, name: Name = None) -> Tensor:
    return Sqrt()(floating(x))


@rounds_once
def rsqrt(x: Tensor, name: Name = None) -> Tensor:
    return 1 / sqrt(x)


def reciprocal(x: Tensor, name: Name = None) -> Tensor:
    return 1 / x


@rounds_once
def lerp(x: Tensor, y: Tensor, weight: Operand, name: Name = None) -> Tensor:
    return x + (y - x) * weight


div, true_divide, mul, sub, negative = divide, divide, multiply, subtract, neg
