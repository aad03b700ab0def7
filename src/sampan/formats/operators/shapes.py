"""Operators that rearrange, cut and join tensors."""

from typing import Any

from sampan import ops
from sampan.core.size import Dim, product
from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, direct

direct(ops.reshape, "reshape reshape2", "X, ShapeTensor|Shape|shape:sizes")
direct(ops.transpose, "transpose transpose2", "X; axis|perm")
direct(ops.flatten, "pd_op.flatten flatten_contiguous_range", "X; start_axis, stop_axis")
direct(ops.expand, "pd_op.expand expand_v2", "X, Shape|expand_shapes_tensor|shape:sizes")
direct(ops.tile, "tile", "X, RepeatTimes|repeat_times_tensor|repeat_times:sizes")
direct(ops.concat, "concat", "X:tensors, AxisTensor|axis:int")
direct(ops.stack, "stack", "X:tensors; axis -> Y")
direct(ops.unbind, "unbind", "X; axis -> Out*")
direct(ops.flip, "flip", "X; axis")
direct(ops.tril, "tril", "X; diagonal")
direct(ops.triu, "triu", "X; diagonal")
direct(ops.diag, "diag diag_v2", "X; offset, padding_value")
direct(ops.diagonal, "diagonal", "Input; offset, axis1, axis2")
direct(ops.diag_embed, "diag_embed", "Input; offset, dim1, dim2")
direct(ops.broadcast_tensors, "broadcast_tensors", "X:tensors -> Out*")
direct(ops.tile, "expand", "X; ExpandTimes|expand_times_tensor|expand_times:sizes")
direct(ops.flip, "reverse", "X, axis:ints")
direct(ops.unsqueeze, "unsqueeze unsqueeze2", "X, AxesTensorList|AxesTensor|axes:ints")
direct(lambda axes: list(ops.meshgrid(*axes)), "meshgrid", "X:tensors -> Out*")


@declare("flatten flatten2", "X; axis")
def as_matrix(x: Tensor, axis: int = 1) -> Tensor:
    return x.reshape([product(x.shape[:axis]), product(x.shape[axis:])])


@declare("squeeze squeeze2", "X, axes:ints")
def squeeze(x: Tensor, axes: list[int] | None) -> Tensor:
    return ops.squeeze(x, axes or None)


@declare("expand_as expand_as_v2", "X, Y; target_shape")
def expand_as(x: Tensor, like: Tensor | None, shape: list[Dim]) -> Tensor:
    return ops.expand(x, shape if like is None else like.shape)


@declare("split", "X, SectionsTensorList|sections:sizes, AxisTensor|axis:int; num -> Out*")
def split(x: Tensor, sections: list[Dim] | None, axis: int = 0, count: int = 0) -> list[Tensor]:
    return ops.split(x, count or sections or [], axis)


@declare("split_with_num", "X, axis:int; num")
def split_evenly(x: Tensor, axis: int, count: int) -> list[Tensor]:
    return ops.split(x, count, axis)


@declare("unstack", "X; axis, num -> Y*")
def unstack(x: Tensor, axis: int = 0, count: int = 0) -> list[Tensor]:
    return ops.unbind(x, axis)


@declare("roll", "X, ShiftsTensor|shifts:sizes; axis")
def roll(x: Tensor, shifts: list[Dim], axes: list[int] | None) -> Tensor:
    return ops.roll(x, shifts, axes or None)


@declare("repeat_interleave", "X; RepeatsTensor|Repeats|repeats, dim|axis, output_size")
@declare("repeat_interleave_with_tensor_index", "X, repeats; axis, output_size")
def repeat_interleave(x: Tensor, repeats: Any, axis: int = 0, size: int = -1) -> Tensor:
    return ops.repeat_interleave(x, repeats, axis)


@declare("tril_triu", "X; diagonal, lower")
def triangle(x: Tensor, diagonal: int = 0, lower: bool = False) -> Tensor:
    return ops.tril(x, diagonal) if lower else ops.triu(x, diagonal)
