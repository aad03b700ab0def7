"""Paddle's other spellings of reshape, transpose, expand, slice, split and concat."""

import itertools
from collections.abc import Sequence

import numpy as np

from sampan.core.device import Array
from sampan.core.dtype import DType, DTypeName, as_dtype
from sampan.core.errors import ShapeError, caller_location
from sampan.core.size import Dim, identical, quotient
from sampan.core.spec import Layout, broadcast
from sampan.core.tensor import Name, Tensor, to_tensor
from sampan.ops.arguments import DimLike, DimsLike, as_dim, as_dims
from sampan.ops.slicing import concat, real_axis, section, slice
from sampan.ops.views import (
    Axes,
    Reshape,
    along,
    expand,
    expanded,
    flatten,
    listed,
    reshape,
    resolved,
    transpose,
)

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shape",
    "broadcast_shapes",
    "broadcast_tensors",
    "broadcast_to",
    "cat",
    "column_stack",
    "concatenate",
    "crop",
    "dsplit",
    "dstack",
    "expand_as",
    "hsplit",
    "hstack",
    "matrix_transpose",
    "narrow",
    "permute",
    "ravel",
    "row_stack",
    "swapaxes",
    "swapdims",
    "t",
    "tensor_split",
    "unflatten",
    "view",
    "view_as",
    "vsplit",
    "vstack",
]

broadcast_to = expand
cat = concatenate = concat
swapaxes = swapdims = transpose


def view(
    x: Tensor, shape_or_dtype: DimsLike | DTypeName, *more: DimLike, name: Name = None
) -> Tensor:
    """A reshape; or, given a dtype, the same bytes read as that, without a gradient."""
    if not isinstance(shape_or_dtype, DType | str | np.dtype | type):
        return reshape(x, shape_or_dtype, *more)  # type: ignore[arg-type]
    dtype, source = as_dtype(shape_or_dtype), x.array
    shape, width = source.spec.shape, (x.shape[-1] if x.ndim else 1) * x.dtype.bytes
    if dtype.bytes != x.dtype.bytes:
        if not shape or width % dtype.bytes:
            raise ShapeError(f"{caller_location()}: the rows of {x.spec} are not whole {dtype}s.")
        shape = (*shape[:-1], width // dtype.bytes)
    if not source.layout.is_dense or source.byte_offset % dtype.bytes:
        source = x.clone().array
    layout = Layout.dense(shape)._replace(offset=source.byte_offset // dtype.bytes)
    return Tensor(Array(source.storage, dtype, layout))


def view_as(x: Tensor, other: Tensor, name: Name = None) -> Tensor:
    return Reshape(other.spec.shape)(x)


def ravel(input: Tensor) -> Tensor:
    return flatten(input)


def unflatten(x: Tensor, axis: int, shape: DimsLike, name: Name = None) -> Tensor:
    axis = real_axis(axis, x)
    return Reshape(along(x.shape, axis, *resolved(as_dims(shape), x.shape[axis])))(x)


def permute(input: Tensor, dims: Axes, *more: DimLike) -> Tensor:
    return transpose(input, listed(dims, more))


def t(input: Tensor, name: Name = None) -> Tensor:
    if input.ndim > 2:
        raise ShapeError(f"{caller_location()}: {input.shape} is no matrix. Use transpose.")
    return transpose(input, range(input.ndim)[::-1])


def matrix_transpose(x: Tensor, name: Name = None) -> Tensor:
    return transpose(x, -2, -1)


def expand_as(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    return expand(x, y.shape)


def broadcast_shape(x_shape: DimsLike, y_shape: DimsLike) -> list[Dim]:
    return list(broadcast(as_dims(x_shape), as_dims(y_shape)))


def broadcast_shapes(*shapes: DimsLike) -> list[Dim]:
    return list(broadcast((), *map(as_dims, shapes)))


def broadcast_tensors(input: Sequence[Tensor], name: Name = None) -> list[Tensor]:
    shape = broadcast((), *[x.spec.shape for x in input])
    return [expanded(x, shape) for x in input]


def _with_axes(x: Tensor, rank: int) -> Tensor:
    """A vector is a row, and a matrix is one plane deep."""
    shape = (1,) * (min(rank, 2) - x.ndim) + x.spec.shape
    return Reshape(shape + (1,) * (rank - len(shape)))(x)


def _at_least(rank: int, inputs: Sequence[Tensor | float]) -> Tensor | list[Tensor]:
    results = [_with_axes(x if isinstance(x, Tensor) else to_tensor(x), rank) for x in inputs]
    return results[0] if len(results) == 1 else results


def atleast_1d(*inputs: Tensor, name: Name = None) -> Tensor | list[Tensor]:
    return _at_least(1, inputs)


def atleast_2d(*inputs: Tensor, name: Name = None) -> Tensor | list[Tensor]:
    return _at_least(2, inputs)


def atleast_3d(*inputs: Tensor, name: Name = None) -> Tensor | list[Tensor]:
    return _at_least(3, inputs)


def hstack(x: Sequence[Tensor], name: Name = None) -> Tensor:
    return concat([_with_axes(part, 1) for part in x], int(any(part.ndim > 1 for part in x)))


def vstack(x: Sequence[Tensor], name: Name = None) -> Tensor:
    return concat([_with_axes(part, 2) for part in x])


row_stack = vstack


def dstack(x: Sequence[Tensor], name: Name = None) -> Tensor:
    return concat([_with_axes(part, 3) for part in x], 2)


def column_stack(x: Sequence[Tensor], name: Name = None) -> Tensor:
    return concat([part if part.ndim > 1 else flatten(part)[:, None] for part in x], 1)


def block_diag(inputs: Sequence[Tensor], name: Name = None) -> Tensor:
    """Matrices corner to corner, with zeros around them."""
    blocks = [_with_axes(x, 2) for x in inputs]
    ends = list(itertools.accumulate(x.shape[1] for x in blocks))
    rows = []
    for x, end in zip(blocks, ends, strict=True):
        left, right = (x.new_zeros([x.shape[0], n]) for n in (end - x.shape[1], ends[-1] - end))
        rows.append(concat([left, x, right], 1))
    return concat(rows)


def tensor_split(
    x: Tensor, num_or_indices: int | Sequence[int], axis: int = 0, name: Name = None
) -> list[Tensor]:
    """Parts that end at the given indices, or so many parts, of which the first may be longer.

    As in Paddle, the former are views and the latter copies.
    """
    whole = x.shape[real_axis(axis, x)]
    if isinstance(count := num_or_indices, Sequence):
        ends = list(as_dims(count))
    elif count > 0:
        lengths = (quotient(whole + count - 1 - part, count) for part in range(count - 1))
        ends = list(itertools.accumulate(lengths))
    else:
        raise ShapeError(f"{caller_location()}: a tensor cannot be split into {count} parts.")
    parts = [slice(x, axis, *bounds) for bounds in itertools.pairwise([0, *ends, whole])]
    return parts if isinstance(count, Sequence) else [part.clone() for part in parts]


def hsplit(x: Tensor, num_or_indices: int | Sequence[int], name: Name = None) -> list[Tensor]:
    return tensor_split(x, num_or_indices, int(x.ndim > 1))


def vsplit(x: Tensor, num_or_indices: int | Sequence[int], name: Name = None) -> list[Tensor]:
    return tensor_split(x, num_or_indices, 0)


def dsplit(x: Tensor, num_or_indices: int | Sequence[int], name: Name = None) -> list[Tensor]:
    return tensor_split(x, num_or_indices, 2)


def narrow(input: Tensor, dim: int, start: DimLike, length: DimLike) -> Tensor:
    axis, start, length = real_axis(dim, input), as_dim(start), as_dim(length)
    whole = input.shape[axis]
    first = start + whole if start < 0 else start
    if not 0 <= first <= first + length <= whole:
        raise ShapeError(
            f"{caller_location()}: an axis of {whole} has no {length} entries from {start} on."
        )
    return section(input, axis, first, length)


def crop(
    x: Tensor, shape: DimsLike | None = None, offsets: DimsLike | None = None, name: Name = None
) -> Tensor:
    """The block of `shape` that starts at `offsets`. A size of -1 reaches to the end."""
    lengths = [-1] * x.ndim if shape is None else as_dims(shape)
    starts = [0] * x.ndim if offsets is None else as_dims(offsets)
    if not len(lengths) == len(starts) == x.ndim:
        raise ShapeError(f"{caller_location()}: crop needs a size and an offset for each axis.")
    for axis, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        x = narrow(x, axis, start, x.shape[axis] - start if identical(length, -1) else length)
    return x.clone()
