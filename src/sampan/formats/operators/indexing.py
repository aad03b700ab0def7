"""Operators that read or write part of a tensor."""

from typing import Any

import numpy as np

from sampan import ops
from sampan.core.dtype import DType
from sampan.core.size import Dim
from sampan.core.tensor import Tensor, to_tensor
from sampan.formats.operators.declaration import declare, direct
from sampan.formats.operators.values import Ragged
from sampan.ops import dense

_STARTS = "StartsTensor|StartsTensorList|starts:sizes"
_RANGES = f"{_STARTS}, EndsTensor|EndsTensorList|ends:sizes"
_STEPS = "StridesTensor|StridesTensorList|StepsTensorList|strides|steps:ints"
_STRIDED = f"Input, {_RANGES}, {_STEPS}; axes, decrease_axis"
_NO_END = 10**9  # Exporters write this or more for a bound that was left out.

direct(ops.gather, "gather", "X, Index, Axis|axis:int")
direct(ops.gather_nd, "gather_nd", "X, Index")
direct(ops.index_select, "index_select", "X, Index; dim|axis")
direct(ops.index_sample, "index_sample", "X, Index")
direct(ops.index_put, "index_put", "x, indices:tensors, value; accumulate -> out")
direct(ops.masked_select, "masked_select", "X, Mask -> Y")
direct(ops.nonzero, "nonzero where_index", "Condition")
direct(ops.scatter, "scatter", "X, Ids, Updates; overwrite")
direct(ops.scatter_nd_add, "scatter_nd_add", "X, Index, Updates")
direct(ops.searchsorted, "searchsorted", "SortedSequence, Values; out_int32, right")
direct(ops.multiplex, "multiplex", "X:tensors, Ids")
direct(ops.shard_index, "shard_index", "X; index_num, nshards, shard_id, ignore_value")
direct(
    ops.crop,
    "crop crop_tensor",
    "X, Shape|ShapeTensor|shape:sizes, Offsets|OffsetsTensor|offsets:sizes",
)
direct(ops.bincount, "bincount", "X, Weights, minlength:int")


def _key(
    x: Tensor, axes: list[int], starts: list[Dim], ends: list[Dim], steps: list[int] | None
) -> tuple[slice, ...]:
    key = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        is_open = isinstance(end, int) and (end if step > 0 else -end) >= _NO_END
        key[axis] = slice(start, None if is_open else end, step)
    return tuple(key)


def _without(shape: list[Dim], axes: list[int] | None) -> list[Dim]:
    dropped = {axis % len(shape) for axis in axes or []}
    return [size for axis, size in enumerate(shape) if axis not in dropped]


@declare("slice", f"Input, {_RANGES}; strides, axes, decrease_axis")
@declare("pd_op.strided_slice", _STRIDED)
def cut(
    x: Tensor | list[Tensor],
    starts: list[Dim],
    ends: list[Dim],
    steps: list[int] | None,
    axes: list[int],
    dropped: list[int] | None,
) -> Tensor | list[Tensor]:
    if isinstance(x, list):
        return x[starts[0]] if dropped else x[starts[0] : ends[0] : steps[0] if steps else 1]
    key: list[Any] = list(_key(x, axes, starts, ends, steps))
    for axis in dropped or []:
        key[axis] = key[axis].start
    return x[tuple(key)]


@declare("strided_slice", _STRIDED)
def cut_as_before_pir(
    x: Tensor,
    starts: list[Dim],
    ends: list[Dim],
    steps: list[int],
    axes: list[int],
    dropped: list[int] | None,
) -> Tensor | list[Tensor]:
    """Going backwards, an end of -1 is the place before the first."""
    ends = [-_NO_END if n < 0 and end == -1 else end for end, n in zip(ends, steps, strict=True)]
    return cut(x, starts, ends, steps, axes, dropped)


_TARGET = f"{_RANGES}, {_STEPS}; axes, decrease_axes, none_axes"


@declare("set_value_with_tensor", f"Input, ValueTensor, {_TARGET}")
def set_slice(
    x: Tensor,
    value: Tensor,
    starts: list[Dim],
    ends: list[Dim],
    steps: list[int] | None,
    axes: list[int],
    dropped: list[int] | None,
    added: list[int] | None,
) -> Tensor:
    key = _key(x, axes, starts, ends, steps)
    shape = x[key].shape
    seen = _without(shape, dropped)  # The shape that the user's subscript has.
    for axis in added or []:
        seen.insert(axis - sum(other < axis for other in dropped or []), 1)
    value = value.reshape(value.shape[max(0, value.ndim - len(seen)) :])
    result = x.clone()
    result[key] = value.astype(x.dtype).expand(seen).reshape(shape)
    return result


@declare(
    "set_value",
    f"Input, {_TARGET}, shape, dtype:dtype, "
    "ValueTensor|values|fp32_values|int64_values|int32_values|fp64_values|bool_values",
)
def set_slice_to_numbers(
    x: Tensor,
    starts: list[Dim],
    ends: list[Dim],
    steps: list[int] | None,
    axes: list[int],
    dropped: list[int] | None,
    added: list[int] | None,
    shape: list[int],
    dtype: DType | None,
    value: Tensor | list[float],
) -> Tensor:
    if not isinstance(value, Tensor):
        value = to_tensor(np.array(value).reshape(shape), x.dtype)
    return set_slice(x, value, starts, ends, steps, axes, dropped, added)


@declare("take_along_axis", "Input, Index; Axis|axis -> Result")
def take_along_axis(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return ops.take_along_axis(x, index, axis, broadcast=False)


@declare(
    "put_along_axis",
    "Input, Index, Value; Axis|axis, Reduce|reduce, Include_self|include_self -> Result",
)
def put_along_axis(
    x: Tensor, index: Tensor, value: Tensor, axis: int, how: str = "assign", keeps: bool = True
) -> Tensor:
    return ops.put_along_axis(x, index, value, axis, how, keeps, broadcast=False)


@declare("fill_diagonal_tensor", "X, Y; offset, dim1, dim2")
def fill_diagonal(x: Tensor, y: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Tensor:
    values = y.reshape(x.diagonal(offset, first, second).shape)
    return ops.diagonal_scatter(x, values, offset, first, second)


@declare("index_add", "X, Index, AddValue; axis")
def index_add(x: Tensor, index: Tensor, value: Tensor, axis: int = 0) -> Tensor:
    return ops.index_add(x, index, axis, value)


@declare("embedding lookup_table_v2", "Ids, W; padding_idx")
def embedding(ids: Tensor, table: Tensor, padding: int = -1) -> Tensor:
    return dense.embedding(ids, table, None if padding == -1 else padding)


@declare("lookup_table", "W, Ids:ragged; padding_idx")
def lookup_table(table: Tensor, ids: Ragged, padding: int = -1) -> Ragged:
    """The ids end in an axis of size 1, which the table's last axis replaces."""
    return Ragged(embedding(ids.rows.reshape(ids.rows.shape[:-1]), table, padding), ids.offsets)
