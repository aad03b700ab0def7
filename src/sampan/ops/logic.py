"""Comparisons and Boolean algebra."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan.core.dtype import HostArray, bfloat16, boolean, float64
from sampan.core.registry import op
from sampan.core.size import Size
from sampan.core.spec import Spec
from sampan.core.tensor import Name, Tensor
from sampan.ops.creation import full
from sampan.ops.elementwise import Binary, Operand, cast, floating, ordered, promoted, where
from sampan.ops.samples import Draw, Sample

__all__ = [
    "allclose",
    "eq",
    "equal",
    "equal_all",
    "ge",
    "greater",
    "greater_equal",
    "greater_than",
    "gt",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "le",
    "less",
    "less_equal",
    "less_than",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "lt",
    "nan_to_num",
    "ne",
    "not_equal",
]

BFLOAT16_MAX = (2 - 2**-7) * 2.0**127
_COMPARABLE: tuple[type[Any], ...] = (Tensor, int, float, Size, np.ndarray, np.number, np.bool_)


class Comparison(Binary):
    def infer(self, *inputs: Spec) -> Spec:
        return super().infer(*inputs)._replace(dtype=boolean)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        values = draw(9)
        yield cls(), values, values[:, None]


@op
class Equal(Comparison):
    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x == y


@op
class Less(Comparison):
    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x < y


@op
class LessEqual(Comparison):
    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x <= y


def equal(x: Operand, y: Operand, name: Name = None) -> Tensor:
    return Equal()(*ordered(x, y))


def not_equal(x: Operand, y: Operand, name: Name = None) -> Tensor:
    return logical_not(equal(x, y))


def less_than(x: Operand, y: Operand, name: Name = None) -> Tensor:
    return Less()(*ordered(x, y))


def less_equal(x: Operand, y: Operand, name: Name = None) -> Tensor:
    return LessEqual()(*ordered(x, y))


def greater_than(x: Operand, y: Operand, name: Name = None) -> Tensor:
    return less_than(y, x)


def greater_equal(x: Operand, y: Operand, name: Name = None) -> Tensor:
    return less_equal(y, x)


less = lt = less_than
greater = gt = greater_than
eq, ne, le, ge = equal, not_equal, less_equal, greater_equal


def equals(x: Tensor, other: Any) -> Any:
    """`==`, which Python also asks of None, strings and whatever else shares a list with x."""
    return equal(x, other) if isinstance(other, _COMPARABLE) else NotImplemented


def differs(x: Tensor, other: Any) -> Any:
    return not_equal(x, other) if isinstance(other, _COMPARABLE) else NotImplemented


def logical_not(x: Tensor, name: Name = None) -> Tensor:
    return equal(cast(x, boolean), False)


def logical_and(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    return where(cast(x, boolean), cast(y, boolean), False)


def logical_or(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    return where(cast(x, boolean), True, cast(y, boolean))


def logical_xor(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    return not_equal(cast(x, boolean), cast(y, boolean))


def isnan(x: Tensor, name: Name = None) -> Tensor:
    return x != x


def isinf(x: Tensor, name: Name = None) -> Tensor:
    return abs(floating(x)) == math.inf


def isfinite(x: Tensor, name: Name = None) -> Tensor:
    return abs(floating(x)) < math.inf


def isposinf(x: Tensor, name: Name = None) -> Tensor:
    return x == math.inf


def isneginf(x: Tensor, name: Name = None) -> Tensor:
    return x == -math.inf


def nan_to_num(
    x: Tensor,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    name: Name = None,
) -> Tensor:
    """By default an infinity becomes the finite number nearest to it."""
    if not x.dtype.is_float:
        return x.clone()
    largest = BFLOAT16_MAX if x.dtype is bfloat16 else float(np.finfo(x.dtype.host).max)
    mended = where(isposinf(x), largest if posinf is None else posinf, x)
    mended = where(isneginf(x), -largest if neginf is None else neginf, mended)
    return where(x == x, mended, nan)


def isclose(
    x: Tensor,
    y: Tensor,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    name: Name = None,
) -> Tensor:
    """|x - y| <= atol + rtol * |y|. An infinity is close only to itself."""
    x, y = (cast(z, float64) for z in promoted(x, y))
    close = (x == y) | ((abs(x - y) <= atol + rtol * abs(y)) & isfinite(y))
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def allclose(
    x: Tensor,
    y: Tensor,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    name: Name = None,
) -> Tensor:
    return isclose(x, y, rtol, atol, equal_nan).all()


def equal_all(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    return equal(x, y).all() if x.shape == y.shape else full([], False)
