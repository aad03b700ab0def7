"""Circular and hyperbolic functions."""

import math

import numpy as np

from sampan.core.dtype import FLOATS, HostArray, float64
from sampan.core.op import Gradients
from sampan.core.registry import op
from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import Binary, cast, floating, promoted, rounds_once, where, widen
from sampan.ops.exponentials import Elementary

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cos",
    "cosh",
    "deg2rad",
    "hypot",
    "rad2deg",
    "sin",
    "sinc",
    "sinh",
    "tan",
]


@op
class Atan2(Binary):
    """The angle of the point that is `rise` up and `run` along."""

    dtypes = FLOATS
    retains_inputs = True

    def reference(self, rise: HostArray, run: HostArray) -> HostArray:
        return np.arctan2(rise, run)

    def gradient(self, grad: Tensor, result: Tensor, rise: Tensor, run: Tensor) -> Gradients:
        rise, run = widen(rise), widen(run)
        share = widen(grad) / (rise * rise + run * run)
        return cast(share * run, grad.dtype), cast(-share * rise, grad.dtype)


def sin(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("sin")(floating(x))


def cos(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("cos")(floating(x))


def tan(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("tan")(floating(x))


def asin(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("asin")(floating(x))


def acos(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("acos")(floating(x))


def atan(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("atan")(floating(x))


def sinh(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("sinh")(floating(x))


def cosh(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("cosh")(floating(x))


def asinh(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("asinh")(floating(x))


def acosh(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("acosh")(floating(x))


def atanh(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("atanh")(floating(x))


def atan2(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    """The arctangent of x / y, in the right quadrant. Integers give float64."""
    return Atan2()(*(z if z.dtype.is_float else cast(z, float64) for z in promoted(x, y)))


@rounds_once
def deg2rad(x: Tensor, name: Name = None) -> Tensor:
    return x * (math.pi / 180)


@rounds_once
def rad2deg(x: Tensor, name: Name = None) -> Tensor:
    return x * (180 / math.pi)


@rounds_once
def sinc(x: Tensor, name: Name = None) -> Tensor:
    angle = math.pi * where(x == 0, 1, x)
    return where(x == 0, 1, sin(angle) / angle)


@rounds_once
def hypot(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    x, y = promoted(x, floating(y))
    unit = abs(x).maximum(abs(y)).detach()  # In this unit, the squares do not overflow.
    unit = where((unit > 0) & (unit < math.inf), unit, 1)
    return unit * ((x / unit) ** 2 + (y / unit) ** 2).sqrt()
