"""Running sums, products and extremes along an axis, and differences."""

from collections.abc import Callable, Iterator

import numpy as np

from sampan.core.dtype import FLOATS, DTypeName, HostArray, int32, int64
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.spec import Spec
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike
from sampan.ops.bounds import maximum, minimum
from sampan.ops.creation import arange
from sampan.ops.elementwise import cast, floating, where, widen
from sampan.ops.exponentials import logaddexp
from sampan.ops.reductions import summable
from sampan.ops.samples import Draw, Sample
from sampan.ops.slicing import concat
from sampan.ops.views import axis_of, moveaxis

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "diff", "logcumsumexp"]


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


@op
class RunningProduct(Op):
    """The product so far along the last axis."""

    form = Form.PROLOGUE
    dtypes = (*FLOATS, int32, int64)
    retains_inputs = True

    def infer(self, x: Spec) -> Spec:
        return x

    def reference(self, x: HostArray) -> HostArray:
        return np.cumprod(x, axis=-1)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        # Dividing by x fails at a zero. The first one is taken as 1; later elements change nothing.
        wide, grad = widen(x), widen(grad)
        zeros_so_far = RunningSum()(cast(x == 0, int32))
        first = (x == 0) & (zeros_so_far == 1)
        before = _sum_from(grad * self(wide)) / where(x == 0, 1, wide)
        at_first = _sum_from(grad * self(where(first, 1, wide)))
        return [cast(where(zeros_so_far == 0, before, where(first, at_first, 0)), x.dtype)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(), draw(2, 3, 9, low=0.5, high=1.5)
        yield cls(), np.array([[2, 0, 3, 0, 5], [0, 1, 2, 3, 4]], draw.dtype.host)


def _sum_from(x: Tensor) -> Tensor:
    return RunningSum()(x[..., ::-1])[..., ::-1]


def _along(scan: Callable[[Tensor], Tensor], x: Tensor, axis: DimLike | None) -> Tensor:
    """A scan of the last axis, applied to another, or to all the elements in a row."""
    if axis is None:
        return scan(x.flatten())
    axis = axis_of(axis, x.ndim)
    if not x.ndim:
        return scan(x.flatten()).reshape([])
    return moveaxis(scan(moveaxis(x, axis, -1)), -1, axis)


def _doubling(combine: Callable[[Tensor, Tensor], Tensor], x: Tensor) -> Tensor:
    """A scan with no kernel of its own: each round doubles how far back an element has looked."""
    reach = 1
    while reach < x.shape[-1]:
        x = concat([x[..., :reach], combine(x[..., :-reach], x[..., reach:])], -1)
        reach *= 2
    return x


def cumsum(
    x: Tensor, axis: DimLike | None = None, dtype: DTypeName | None = None, name: Name = None
) -> Tensor:
    return _along(RunningSum(), summable(x, dtype), axis)


def cumprod(
    x: Tensor, dim: DimLike | None = None, dtype: DTypeName | None = None, name: Name = None
) -> Tensor:
    return _along(RunningProduct(), x if dtype is None else cast(x, dtype), dim)


def logcumsumexp(
    x: Tensor, axis: int | None = None, dtype: DTypeName | None = None, name: Name = None
) -> Tensor:
    x = floating(x if dtype is None else cast(x, dtype))
    return cast(_along(lambda rows: _doubling(logaddexp, rows), widen(x), axis), x.dtype)


def _running_extreme(
    better: Callable[[Tensor, Tensor], Tensor], x: Tensor, axis: int | None, dtype: DTypeName
) -> tuple[Tensor, Tensor]:
    def places(rows: Tensor) -> Tensor:
        is_record = (rows == _doubling(better, rows)) | rows.isnan()
        return _doubling(maximum, where(is_record, arange(rows.shape[-1]), 0))

    indices = _along(places, x.detach(), axis)
    values = x.flatten() if axis is None else x
    return values.take_along_axis(indices, axis or 0) if values.ndim else x.clone(), cast(
        indices, dtype
    )


def cummax(
    x: Tensor, axis: int | None = None, dtype: DTypeName = "int64", name: Name = None
) -> tuple[Tensor, Tensor]:
    """The greatest so far, and where it was last seen."""
    return _running_extreme(maximum, x, axis, dtype)


def cummin(
    x: Tensor, axis: int | None = None, dtype: DTypeName = "int64", name: Name = None
) -> tuple[Tensor, Tensor]:
    return _running_extreme(minimum, x, axis, dtype)


def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    name: Name = None,
) -> Tensor:
    """Each element less the one before it, n times over."""
    joined = concat([part for part in (prepend, x, append) if part is not None], axis)
    rows = widen(moveaxis(joined, axis, -1))
    for _ in range(n):
        later, earlier = rows[..., 1:], rows[..., :-1]
        rows = later != earlier if x.dtype.kind == "bool" else later - earlier
    return moveaxis(cast(rows, x.dtype), -1, axis)
