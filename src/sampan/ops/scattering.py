"""Copies of a tensor with values written, or combined, where indices or a mask say."""

from collections.abc import Sequence

import numpy as np

from sampan.core.dtype import DType, int64
from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.size import Shape
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike, DimsLike
from sampan.ops.creation import full, scalar
from sampan.ops.elementwise import Operand, cast, where, widen
from sampan.ops.keys import Window
from sampan.ops.picking import Combine, Pick, put
from sampan.ops.selecting import coordinates_along, flat_index, require_mask
from sampan.ops.slicing import concat, ranges_of, real_axis, section, unbind
from sampan.ops.subscripts import as_values, updated
from sampan.ops.views import along, expand, expanded, flatten, moveaxis

__all__ = [
    "index_add",
    "index_fill",
    "index_put",
    "masked_scatter",
    "put_along_axis",
    "scatter",
    "scatter_add",
    "scatter_nd",
    "scatter_nd_add",
    "scatter_reduce",
    "select_scatter",
    "slice_scatter",
]

REDUCTIONS: dict[str, Combine] = {
    **{"assign": "assign", "add": "add", "mean": "add", "amin": "minimum", "amax": "maximum"},
    **{"mul": "multiply", "multiply": "multiply"},
}


def _require_shape(values: Tensor, shape: Shape) -> None:
    if values.spec.shape != shape:
        raise ShapeError(
            f"{caller_location()}: the values have shape {values.shape}, "
            f"but the places that they go to have {list(shape)}."
        )


def _neutral(combine: Combine, dtype: DType) -> float:
    if combine in ("add", "multiply"):
        return int(combine == "multiply")
    if dtype.is_float:
        return np.inf if combine == "minimum" else -np.inf
    limits = np.iinfo(dtype.host)
    return limits.max if combine == "minimum" else limits.min


def scatter(
    x: Tensor, index: Tensor, updates: Tensor, overwrite: bool = True, name: Name = None
) -> Tensor:
    """Each row at `index` becomes the last of its updates, or without `overwrite` their sum."""
    if index.ndim:
        index = flat_index(index)
        if updates.ndim and updates.shape[0] > index.shape[0]:
            updates = section(updates, 0, 0, index.shape[0])
    _require_shape(updates, (*index.shape, *x.shape[1:]))
    if overwrite:
        return put(x, updates, [index])
    return put(put(x, scalar(0, x.dtype), [index]), updates, [index], "add")


def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: Name = None) -> Tensor:
    """The last axis of `index` holds coordinates along the first axes of `x`."""
    coordinates = unbind(index, -1)
    _require_shape(updates, (*index.shape[:-1], *x.shape[len(coordinates) :]))
    if coordinates:
        return put(x, updates, coordinates, "add")
    return put(x[None], updates, [full(index.shape[:-1], 0, int64)], "add")[0]


def scatter_nd(index: Tensor, updates: Tensor, shape: DimsLike, name: Name = None) -> Tensor:
    return scatter_nd_add(expand(scalar(0, updates.dtype), shape), index, updates)


def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: Operand,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """With `axis=1`, values[i, j, k] is combined into arr[i, indices[i, j, k], k]."""
    if reduce not in REDUCTIONS:
        raise DataError(
            f"{caller_location()}: reduce is one of {list(REDUCTIONS)}, not {reduce!r}."
        )
    places = coordinates_along(indices, real_axis(axis, arr), arr.spec.shape, broadcast)
    values, combine = as_values(values, arr), REDUCTIONS[reduce]
    if not broadcast and values.ndim == indices.ndim:
        values = values[tuple(slice(count) for count in indices.shape)]
    if combine == "assign":
        return put(arr, values, places)
    result = widen(arr)
    if not include_self:
        result = put(result, scalar(_neutral(combine, result.dtype), result.dtype), places)
    result = put(result, values, places, combine)
    if reduce == "mean":
        counts = full(arr.shape, include_self, result.dtype)
        counts = put(counts, scalar(1, result.dtype), places, "add")
        counts = where(counts == 0, 1, counts)
        result = result / counts if arr.dtype.is_float else result // counts
    return cast(result, arr.dtype)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return put_along_axis(input, index, src, dim, "add", broadcast=False)


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    reduce = {"sum": "add", "prod": "multiply"}.get(reduce, reduce)
    return put_along_axis(input, index, src, dim, reduce, include_self, broadcast=False)


def index_add(
    x: Tensor, index: Tensor, axis: int, value: Tensor, alpha: float = 1, name: Name = None
) -> Tensor:
    axis, index = real_axis(axis, x), flat_index(index)
    _require_shape(value, along(x.shape, axis, *index.shape))
    rows = moveaxis(value if alpha == 1 else widen(value) * alpha, axis, 0)
    return moveaxis(put(moveaxis(x, axis, 0), rows, [index], "add"), 0, axis)


def index_fill(x: Tensor, index: Tensor, axis: int, value: Operand, name: Name = None) -> Tensor:
    return updated(x, (*[slice(None)] * real_axis(axis, x), flat_index(index)), value)


def index_put(
    x: Tensor, indices: Sequence[Tensor], value: Tensor, accumulate: bool = False, name: Name = None
) -> Tensor:
    """A copy of `x` after `x[indices] = value`, or with each value added in."""
    if not accumulate:
        return updated(x, tuple(indices), value)
    # An index that is a tensor with an axis is never taken as a plain number.
    spread = tuple(index if index.ndim else flatten(index) for index in indices)
    return updated(x, spread, value, "add")


def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: Name = None) -> Tensor:
    """The true places take the elements of `value`, in order."""
    require_mask(mask)
    chosen = flatten(expanded(mask, x.spec.shape))
    # Places that keep their element read a spare one, since `value` may have none.
    supply = concat([full([1], 0, x.dtype), flatten(cast(value, x.dtype))])
    taken = Pick()(supply, cast(chosen, int64).cumsum(0))
    return where(mask, taken.reshape(x.shape), x)


def select_scatter(
    x: Tensor, values: Tensor, axis: int, index: DimLike, name: Name = None
) -> Tensor:
    return updated(x, (*[slice(None)] * real_axis(axis, x), index), values)


def slice_scatter(
    x: Tensor,
    value: Tensor,
    axes: DimsLike,
    starts: DimsLike,
    ends: DimsLike,
    strides: DimsLike,
    name: Name = None,
) -> Tensor:
    ranges = ranges_of(x, axes, starts, ends, strides)
    shape = tuple(count for _, _, count in ranges)
    return Window(ranges).pasted(x, expanded(cast(value, x.dtype), shape))
