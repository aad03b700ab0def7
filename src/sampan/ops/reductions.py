"""Sums, products and extremes over axes."""

import builtins
from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import (
    NUMBERS,
    DTypeName,
    HostArray,
    as_dtype,
    boolean,
    int64,
)
from sampan.core.errors import ShapeError
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import Dim, identical, product
from sampan.core.spec import Spec
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import as_ints
from sampan.ops.bounds import limits
from sampan.ops.elementwise import cast, rounds_once, where, widen
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Axes, Reshape, axis_of, expand

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "count_nonzero",
    "logsumexp",
    "max",
    "mean",
    "min",
    "prod",
    "sum",
]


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
        wide = np.float64 if x.dtype.kind == "f" else x.dtype
        return np.add.reduce(x, self.axes, wide, keepdims=True)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        return [expand(grad, x.shape)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from super().samples(draw)
        yield cls((0,)), draw(0, 3)


@op
class Prod(Reduction):
    axes: tuple[int, ...]
    retains_inputs = True

    def reference(self, x: HostArray) -> HostArray:
        return x.prod(self.axes, x.dtype, keepdims=True)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        # The product of the others, which dividing by x would not give at a zero.
        zero = cast(x == 0, x.dtype.wide)
        nonzero = widen(x) + zero
        others = where(Sum(self.axes)(zero) > zero, 0, self(nonzero) / nonzero)
        return [cast(widen(grad) * others, x.dtype)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for axes in [(0,), (1,)]:
            yield cls(axes), draw(3, 17, low=0.5, high=1.5)
        yield cls((1,)), draw(2, 0)
        yield cls((1,)), np.array([[2, 0, 3], [0, 0, 3]], draw.dtype.host)


class Extreme(Reduction):
    """The greatest or least element, or NaN if there is one. Tied elements share the gradient."""

    retains_inputs = retains_result = True

    def infer(self, x: Spec) -> Spec:
        require_elements(x, self.axes)
        return super().infer(x)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        found = x == result
        share = widen(grad) / Sum(self.axes)(cast(found, x.dtype.wide))
        return [where(found, cast(share, x.dtype), 0)]


def require_elements(x: Spec, axes: tuple[int, ...]) -> None:
    if builtins.any(isinstance(x.shape[axis], int) and x.shape[axis] == 0 for axis in axes):
        raise ShapeError(f"has no answer over an empty axis of {list(x.shape)}.")


@op
class Max(Extreme):
    axes: tuple[int, ...]

    def reference(self, x: HostArray) -> HostArray:
        return np.asarray(x.max(self.axes, keepdims=True, initial=limits(as_dtype(x.dtype))[0]))


@op
class Min(Extreme):
    axes: tuple[int, ...]

    def reference(self, x: HostArray) -> HostArray:
        return np.asarray(x.min(self.axes, keepdims=True, initial=limits(as_dtype(x.dtype))[1]))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for axes in [(0,), (1,)]:  # Its loops are Max's.
            yield cls(axes), draw(3, 17)


def reduced_axes(x: Tensor, axis: Axes | None) -> tuple[int, ...]:
    """No axes means all of them."""
    if axis is None or not (axes := as_ints(axis)):
        return tuple(range(x.ndim))
    return tuple(sorted({axis_of(each, x.ndim) for each in axes}))[: x.ndim]


def reduced_count(x: Tensor, axis: Axes | None) -> Dim:
    return product(x.shape[each] for each in reduced_axes(x, axis))


def _dropped(result: Tensor, axes: tuple[int, ...], keepdim: bool) -> Tensor:
    if keepdim:
        return result
    return Reshape(tuple(dim for i, dim in enumerate(result.shape) if i not in axes))(result)


def _reduce(
    kind: type[Sum | Prod | Max | Min], x: Tensor, axis: Axes | None, keepdim: bool
) -> Tensor:
    axes = reduced_axes(x, axis)
    return _dropped(kind(axes)(x), axes, keepdim)


def summable(x: Tensor, dtype: DTypeName | None) -> Tensor:
    """Integers are summed in int64, unless a dtype is asked for."""
    if dtype is None:
        return x if x.dtype.is_float else cast(x, int64)
    return cast(x, dtype)


def sum(
    x: Tensor,
    axis: Axes | None = None,
    dtype: DTypeName | None = None,
    keepdim: bool = False,
    name: Name = None,
) -> Tensor:
    return _reduce(Sum, summable(x, dtype), axis, keepdim)


def mean(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: Name = None,
    *,
    dtype: DTypeName | None = None,
) -> Tensor:
    """That of integers is float32."""
    x = x if dtype is None else cast(x, dtype)
    result = sum(widen(x), axis, keepdim=keepdim) / reduced_count(x, axis)
    return cast(result, x.dtype) if x.dtype.is_float else result


def prod(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    dtype: DTypeName | None = None,
    name: Name = None,
) -> Tensor:
    return _reduce(Prod, x if dtype is None else cast(x, dtype), axis, keepdim)


def max(x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: Name = None) -> Tensor:
    return _reduce(Max, x, axis, keepdim)


def min(x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: Name = None) -> Tensor:
    return _reduce(Min, x, axis, keepdim)


def count_nonzero(
    x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: Name = None
) -> Tensor:
    return sum(cast(x, boolean), axis, keepdim=keepdim)


def any(x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: Name = None) -> Tensor:
    return count_nonzero(x, axis, keepdim) > 0


def all(x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: Name = None) -> Tensor:
    return count_nonzero(x.logical_not(), axis, keepdim) == 0


amax, amin = max, min


@rounds_once
def logsumexp(
    x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: Name = None
) -> Tensor:
    axes = reduced_axes(x, axis)
    is_empty = identical(reduced_count(x, axis), 0)
    shift = (Sum if is_empty else Max)(axes)(x.detach())
    shift = where(shift.isfinite(), shift, 0)
    return _dropped(Sum(axes)((x - shift).exp()).log() + shift, axes, keepdim)
