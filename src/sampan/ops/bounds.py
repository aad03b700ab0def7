"""The greater and the lesser of two tensors, and clipping between them."""

import math
from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import NUMBERS, DType, HostArray, boolean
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
    where,
)
from sampan.ops.samples import Draw, Sample

__all__ = ["clamp", "clip", "fmax", "fmin", "maximum", "minimum"]


@op
class Maximum(Binary):
    """The greater of the two, or NaN if either is. A tie shares the gradient."""

    dtypes = NUMBERS
    retains_inputs = True

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return np.maximum(x, y)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Gradients:
        return _to_greater(grad, x, y), _to_greater(grad, y, x)


@op
class Minimum(Binary):
    """The lesser of the two, or NaN if either is. A tie shares the gradient."""

    dtypes = NUMBERS
    retains_inputs = True

    def reference(self, x: HostArray, y: HostArray) -> HostArray:
        return np.minimum(x, y)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, y: Tensor) -> Gradients:
        return _to_greater(grad, y, x), _to_greater(grad, x, y)


def _to_greater(grad: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return where(x > y, grad, where(x == y, grad * 0.5, 0))


@op
class Clip(Elementwise):
    """x, brought between two bounds. At a bound, x has a gradient only if the range is `closed`."""

    closed: bool = True
    dtypes = NUMBERS
    retains_inputs = True

    def reference(self, x: HostArray, low: HostArray, high: HostArray) -> HostArray:
        return np.minimum(np.maximum(x, low), high)

    def gradient(
        self, grad: Tensor, result: Tensor, x: Tensor, low: Tensor, high: Tensor
    ) -> Gradients:
        inside = (x >= low) & (x <= high) if self.closed else (x > low) & (x < high)
        return (
            where(inside, grad, 0),
            None if low.stop_gradient else where((x < low) & (low < high), grad, 0),
            None if high.stop_gradient else where((x > high) | (low > high), grad, 0),
        )

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw(3, 17), draw(low=-1, high=0), draw(low=0.1, high=1)
        yield cls(closed=False), draw(3, 17), draw(17), draw(3, 1)


def maximum(x: Operand, y: Operand, name: Name = None) -> Tensor:
    return Maximum()(*ordered(x, y))


def minimum(x: Operand, y: Operand, name: Name = None) -> Tensor:
    return Minimum()(*ordered(x, y))


def fmax(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    """The greater of the two, or the one that is not NaN."""
    return where((x >= y) | (y != y), x, y)


def fmin(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    return where((x <= y) | (y != y), x, y)


def clip(
    x: Tensor, min: Operand | None = None, max: Operand | None = None, name: Name = None
) -> Tensor:
    if isinstance(min, int | float) and isinstance(max, int | float) and min > max:
        raise DataError(f"{caller_location()}: clip's min, {min}, is above its max, {max}.")
    if isinstance(min, float) or isinstance(max, float):
        x = floating(x)
    lowest, highest = limits(x.dtype)
    return Clip()(x, _bound(x, min, lowest), _bound(x, max, highest))


def limits(dtype: DType) -> tuple[float, float]:
    if dtype.is_float:
        return -math.inf, math.inf
    return (0, 1) if dtype is boolean else (np.iinfo(dtype.host).min, np.iinfo(dtype.host).max)


def _bound(x: Tensor, bound: Operand | None, default: float) -> Tensor:
    if isinstance(bound, int):
        lowest, highest = limits(x.dtype)
        bound = min(max(bound, lowest), highest)
    if isinstance(bound, Tensor):
        return cast(bound.reshape([]) if bound.ndim > x.ndim else bound, x.dtype)
    return cast(promoted(x, default if bound is None else bound)[1], x.dtype)


clamp = clip
