"""Sums and maxima over axes, and running sums."""

from collections.abc import Iterator, Sequence

import numpy as np

from sampan.core.dtype import FLOATS, NUMBERS, DTypeName, HostArray, int32, int64
from sampan.core.errors import ShapeError
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import product
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Axes, Reshape, axes_of, axis_of, moveaxis

__all__ = ["cumsum", "max", "mean", "sum"]


class Reduction(Op):
    """Reduces `axes` to size 1."""

    axes: tuple[int, ...]
    form = Form.PROLOGUE
    dtypes = NUMBERS

    def infer(self, x: Spec) -> Spec:
        return Spec(tuple(1 if i in self.axes else dim for i, dim in enumerate(x.shape)), x.dtype)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for axes in [(0,), (1,), (2,), (0, 2), (0, 1, 2)]:
            yield cls(axes), draw(2, 3, 67)  # type: ignore[call-arg]
        for shape, axes in [((), ()), ((0, 3), (1,)), ((1100, 1), (0,)), ((300, 2), (0,))]:
            yield cls(axes), draw(*shape)  # type: ignore[call-arg]


@op
class Sum(Reduction):
    axes: tuple[int, ...]

    def reference(self, x: HostArray) -> HostArray:
        return x.sum(self.axes, np.float64 if x.dtype.kind == "f" else x.dtype, keepdims=True)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        return [grad.expand(x.shape)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls((0,)), draw(0, 3)


@op
class Max(Reduction):
    """The greatest element, or NaN if there is one. Tied elements share the gradient."""

    axes: tuple[int, ...]
    retains_inputs = retains_result = True

    def infer(self, x: Spec) -> Spec:
        if any(isinstance(x.shape[axis], int) and x.shape[axis] == 0 for axis in self.axes):
            raise ShapeError(f"has no answer over an empty axis of {list(x.shape)}.")
        return super().infer(x)

    def reference(self, x: HostArray) -> HostArray:
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return np.asarray(x.max(self.axes, keepdims=True, initial=lowest))

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        greatest = x == result
        return [where(greatest, grad / Sum(self.axes)(cast(greatest, x.dtype)), 0)]


@op
class RunningSum(Op):
    """The sum so far along the last axis."""

    form = Form.PROLOGUE
    dtypes = (*FLOATS, int32, int64)

    def infer(self, x: Spec) -> Spec:
        return x

    def reference(self, x: HostArray) -> HostArray:
        return np.cumsum(x, axis=-1)

    def gradient(self, grad: Tensor, *_: Tensor) -> Gradients:
        return [RunningSum()(grad[..., ::-1])[..., ::-1]]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in [(17,), (2, 3, 9), (2, 0)]:
            yield cls(), draw(*shape)


def _reduce(kind: type[Sum | Max], x: Tensor, axis: Axes | None, keepdim: bool) -> Tensor:
    axes = _reduced_axes(x, axis)
    result = kind(axes)(x)
    kept = tuple(dim for i, dim in enumerate(x.shape) if i not in axes)
    return result if keepdim else Reshape(kept)(result)


def _reduced_axes(x: Tensor, axis: Axes | None) -> tuple[int, ...]:
    if axis is None or (isinstance(axis, Sequence) and not axis):
        return tuple(range(x.ndim))
    return tuple(sorted(set(axes_of(axis, x.ndim)) & set(range(x.ndim))))


def _summable(x: Tensor, dtype: DTypeName | None) -> Tensor:
    return cast(x, dtype or (x.dtype if x.dtype.is_float else int64))


def sum(
    x: Tensor, axis: Axes | None = None, dtype: DTypeName | None = None, keepdim: bool = False
) -> Tensor:
    return _reduce(Sum, _summable(x, dtype), axis, keepdim)


def mean(x: Tensor, axis: Axes | None = None, keepdim: bool = False) -> Tensor:
    count = product(x.shape[each] for each in _reduced_axes(x, axis))
    result = sum(widen(x), axis, keepdim=keepdim) / count
    return cast(result, x.dtype) if x.dtype.is_float else result


def max(x: Tensor, axis: Axes | None = None, keepdim: bool = False) -> Tensor:
    return _reduce(Max, x, axis, keepdim)


def cumsum(x: Tensor, axis: int | None = None, dtype: DTypeName | None = None) -> Tensor:
    x = _summable(x, dtype)
    if axis is None or not x.ndim:
        return RunningSum()(x.flatten())
    axis = axis_of(axis, x.ndim)
    return moveaxis(RunningSum()(moveaxis(x, axis, -1)), -1, axis)
