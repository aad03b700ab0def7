"""Exponentials, logarithms and their kin."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sampan.core.dtype import FLOATS, HostArray
from sampan.core.op import Gradients
from sampan.core.registry import op
from sampan.core.tensor import Name, Tensor
from sampan.ops.activations import erf, exp, log, sigmoid, tanh
from sampan.ops.arithmetic import rsqrt
from sampan.ops.bounds import clip, maximum
from sampan.ops.elementwise import Elementwise, cast, floating, rounds_once, where, widen
from sampan.ops.samples import Draw, Sample

__all__ = [
    "erf",
    "exp",
    "expm1",
    "ldexp",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logit",
    "sigmoid",
    "stanh",
    "tanh",
]


class _Function(NamedTuple):
    reference: np.ufunc
    derivative: Callable[[Tensor], Tensor]
    low: float = -3  # Of its samples.
    high: float = 3


# By their names in the C library, which are also Paddle's.
FUNCTIONS = {
    "expm1": _Function(np.expm1, exp),
    "log1p": _Function(np.log1p, lambda x: 1 / (1 + x), -0.9),
    "log2": _Function(np.log2, lambda x: 1 / math.log(2) / x, 0.1),
    "log10": _Function(np.log10, lambda x: 1 / math.log(10) / x, 0.1),
    "sin": _Function(np.sin, lambda x: x.cos()),
    "cos": _Function(np.cos, lambda x: -x.sin()),
    "tan": _Function(np.tan, lambda x: 1 + x.tan() ** 2, -1.5, 1.5),
    "asin": _Function(np.arcsin, lambda x: rsqrt((1 - x) * (1 + x)), -0.9, 0.9),
    "acos": _Function(np.arccos, lambda x: -rsqrt((1 - x) * (1 + x)), -0.9, 0.9),
    "atan": _Function(np.arctan, lambda x: 1 / (1 + x * x)),
    "sinh": _Function(np.sinh, lambda x: x.cosh()),
    "cosh": _Function(np.cosh, lambda x: x.sinh()),
    "asinh": _Function(np.arcsinh, lambda x: rsqrt(x * x + 1)),
    "acosh": _Function(np.arccosh, lambda x: rsqrt((x - 1) * (x + 1)), 1.1),
    "atanh": _Function(np.arctanh, lambda x: 1 / ((1 - x) * (1 + x)), -0.9, 0.9),
}


@op
class Elementary(Elementwise):
    """One of `FUNCTIONS`."""

    function: str
    dtypes = FLOATS
    retains_inputs = True

    def reference(self, x: HostArray) -> HostArray:
        return FUNCTIONS[self.function].reference(x)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        return [cast(widen(grad) * FUNCTIONS[self.function].derivative(widen(x)), x.dtype)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for name, function in FUNCTIONS.items():
            yield cls(name), draw(17, low=function.low, high=function.high)


def expm1(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("expm1")(floating(x))


def log1p(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("log1p")(floating(x))


def log2(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("log2")(floating(x))


def log10(x: Tensor, name: Name = None) -> Tensor:
    return Elementary("log10")(floating(x))


@rounds_once
def logaddexp(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    gap = where(x == y, 0, abs(x - y))  # Equal infinities have no difference.
    return maximum(x, y) + log1p(exp(-gap))


@rounds_once
def logit(x: Tensor, eps: float | None = None, name: Name = None) -> Tensor:
    """log(x / (1 - x)), with x kept `eps` away from 0 and 1."""
    x = clip(x, eps, 1 - eps) if eps else x
    return log(x / (1 - x))


@rounds_once
def ldexp(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    return x * 2 ** cast(y, x.dtype)


@rounds_once
def stanh(x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159, name: Name = None) -> Tensor:
    return scale_b * tanh(scale_a * x)
