"""Statistics composed from reductions."""

from sampan.core.dtype import DTypeName
from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import rounds_once, where
from sampan.ops.reductions import reduced_count
from sampan.ops.views import Axes

__all__ = ["nanmean", "nansum", "std", "var"]


@rounds_once
def var(
    x: Tensor,
    axis: Axes | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: Name = None,
    *,
    correction: float = 1,
) -> Tensor:
    """The sum of squared deviations, over the count less `correction`: 0 if not `unbiased`."""
    deviations = x - x.mean(axis, keepdim=True)
    count = x.new_full([], reduced_count(x, axis))
    freedom = (count - (correction if unbiased is None else bool(unbiased))).maximum(0)
    return (deviations * deviations).sum(axis, keepdim=keepdim) / freedom


@rounds_once
def std(
    x: Tensor,
    axis: Axes | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: Name = None,
    *,
    correction: float = 1,
) -> Tensor:
    return var(x, axis, unbiased, keepdim, correction=correction).sqrt()


def nansum(
    x: Tensor,
    axis: Axes | None = None,
    dtype: DTypeName | None = None,
    keepdim: bool = False,
    name: Name = None,
) -> Tensor:
    return where(x == x, x, 0).sum(axis, dtype, keepdim)


@rounds_once
def nanmean(
    x: Tensor, axis: Axes | None = None, keepdim: bool = False, name: Name = None
) -> Tensor:
    return nansum(x, axis, keepdim=keepdim) / (x == x).sum(axis, x.dtype, keepdim)
