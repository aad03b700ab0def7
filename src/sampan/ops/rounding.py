"""Rounding, signs and remainders."""

from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import FLOATS, NUMBERS, HostArray, float64
from sampan.core.op import Gradients
from sampan.core.registry import op
from sampan.core.tensor import Name, Tensor
from sampan.ops.creation import zeros_like
from sampan.ops.elementwise import (
    Binary,
    Elementwise,
    Operand,
    cast,
    ordered,
    promoted,
    where,
    widen,
)
from sampan.ops.samples import Draw, Sample

__all__ = [
    "ceil",
    "copysign",
    "floor",
    "floor_mod",
    "frac",
    "heaviside",
    "mod",
    "remainder",
    "round",
    "sgn",
    "sign",
    "signbit",
    "trunc",
]

_REFERENCES = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint}


@op
class Round(Elementwise):
    """A whole number near x. The function "round" takes halves to the even one."""

    function: str
    dtypes = FLOATS

    def reference(self, x: HostArray) -> HostArray:
        return _REFERENCES[self.function](x)

    def gradient(self, grad: Tensor, *_: Tensor) -> Gradients:
        return [zeros_like(grad)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for function in _REFERENCES:
            yield cls(function), draw(3, 17, low=-9, high=9)


@op
class Remainder(Binary):
    """x - x // y * y, which has the sign of y. Of integers, it is 0 where y is 0."""

    dtypes = NUMBERS
    retains_inputs = True

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return x % y

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Gradients:
        return grad, None if y.stop_gradient else -grad * (x // y)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        divisors = np.array([3, -2, 1, -1, 7]).astype(draw.dtype.host)
        yield cls(), draw(3, 17, low=-9, high=9), draw(17, low=0.5)
        yield cls(), draw(17, low=-9, high=9), divisors[:, None]


def _whole(function: str, x: Tensor) -> Tensor:
    return Round(function)(x) if x.dtype.is_float else x.clone()


def floor(x: Tensor, name: Name = None) -> Tensor:
    return _whole("floor", x)


def ceil(x: Tensor, name: Name = None) -> Tensor:
    return _whole("ceil", x)


def trunc(input: Tensor, name: Name = None) -> Tensor:
    return _whole("trunc", input)


def round(x: Tensor, decimals: int = 0, name: Name = None) -> Tensor:
    if decimals == 0 or (decimals > 0 and not x.dtype.is_float):
        return _whole("round", x)
    wide, unit = widen(x) if x.dtype.is_float else cast(x, float64), 10.0 ** abs(decimals)
    return cast(round(wide * unit) / unit if decimals > 0 else round(wide / unit) * unit, x.dtype)


def frac(x: Tensor, name: Name = None) -> Tensor:
    return x - trunc(x)


def remainder(x: Operand, y: Operand, name: Name = None) -> Tensor:
    return Remainder()(*ordered(x, y))


def sign(x: Tensor, name: Name = None) -> Tensor:
    return where(x > 0, 1, where(x < 0, -1, x * 0))


def signbit(x: Tensor, name: Name = None) -> Tensor:
    """Whether x is negative or -0. It is false of every NaN."""
    return (x < 0) | (1 / x < 0)


def copysign(x: Tensor, y: Operand, name: Name = None) -> Tensor:
    x, y = promoted(x, y)
    return where(signbit(x) == signbit(y), x, -x)


def heaviside(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    """0 where x is negative, y where it is zero, and 1 where it is positive."""
    return where(x == 0, y, cast(x > 0, x.dtype))


mod, floor_mod, sgn = remainder, remainder, sign
