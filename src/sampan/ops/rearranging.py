"""Copies of a tensor with its elements reversed, rotated or repeated, and its diagonals."""

from collections.abc import Sequence

import numpy as np

from sampan.core.device import Array
from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.mode import mode
from sampan.core.size import Dim, Shape, Size, identical
from sampan.core.spec import Layout
from sampan.core.tensor import Name, Tensor, shared_tensor
from sampan.ops.arguments import DimLike, DimsLike, as_dim, as_dims, as_int
from sampan.ops.creation import Arange, scalar
from sampan.ops.elementwise import Operand, clone
from sampan.ops.in_place import edit
from sampan.ops.picking import put
from sampan.ops.selecting import index_select
from sampan.ops.slicing import concat, cut, real_axis, sliced
from sampan.ops.subscripts import as_values
from sampan.ops.views import (
    Axes,
    Reshape,
    along,
    axes_of,
    expanded,
    flatten,
    listed,
    moveaxis,
    transpose,
)

__all__ = [
    "diag_embed",
    "diagonal",
    "diagonal_scatter",
    "fill_diagonal_",
    "flip",
    "repeat_interleave",
    "reverse",
    "roll",
    "rot90",
    "tile",
    "unfold",
]


def flip(x: Tensor, axis: Axes, name: Name = None) -> Tensor:
    axes = axes_of(axis, x.ndim)
    ranges = [(d - 1, -1, d) if i in axes else (0, 1, d) for i, d in enumerate(x.shape)]
    return clone(x if any(identical(dim, 0) for dim in x.shape) else sliced(x, ranges))


def reverse(x: Tensor, axis: Axes, name: Name = None) -> Tensor:
    return flip(x, axis)


def rot90(x: Tensor, k: int = 1, axes: Sequence[int] = (0, 1), name: Name = None) -> Tensor:
    """`k` quarter turns, from the first of the axes towards the second."""
    first, second = _plane(x, *axes)
    if k % 4 == 0:
        return x
    turned = flip(x, [[second], [first, second], [first]][k % 4 - 1])
    return transpose(turned, first, second) if k % 2 else turned


def roll(x: Tensor, shifts: DimsLike, axis: Axes | None = None, name: Name = None) -> Tensor:
    """Elements that are shifted past the end come back at the start."""
    if axis is None or not (axes := axes_of(axis, x.ndim)):
        return Reshape(x.spec.shape)(roll(flatten(x), shifts, 0))
    if len(shifts := as_dims(shifts)) != len(axes):
        raise ShapeError(f"{caller_location()}: roll needs a shift for each of the axes {axes}.")
    for shift, each in zip(shifts, axes, strict=True):
        length = x.shape[real_axis(each, x)]
        if not -length <= shift <= length:  # Only now does the shift depend on the length's value.
            shift = shift % length if length else 0
        moved = shift + length if shift < 0 else shift
        x = concat(cut(x, [length - moved, moved], each)[::-1], each)
    return x


def tile(x: Tensor, repeat_times: DimsLike, *more: DimLike, name: Name = None) -> Tensor:
    counts = _counts(listed(repeat_times, more))
    shape = (1,) * (len(counts) - x.ndim) + x.spec.shape
    pairs = list(zip((1,) * (len(shape) - len(counts)) + counts, shape, strict=True))
    spaced = Reshape(tuple(each for dim in shape for each in (1, dim)))(x)
    copies = clone(expanded(spaced, tuple(each for pair in pairs for each in pair)))
    return Reshape(tuple(count * dim for count, dim in pairs))(copies)


def repeat_interleave(
    x: Tensor,
    repeats: DimLike,
    axis: int | None = None,
    name: Name = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each entry `repeats` times in a row. A tensor gives each entry its own count."""
    if output_size not in (None, -1):
        result = repeat_interleave(x, repeats, axis)
        if (found := result.shape[axis or 0]) != output_size:
            raise ShapeError(f"{caller_location()}: output_size is {output_size}, not {found}.")
        return result
    if axis is None:
        x, axis = flatten(x), 0
    axis = real_axis(axis, x)
    length = x.shape[axis]
    if isinstance(repeats, Tensor) and repeats.ndim:
        counts = repeats.numpy()
        if counts.shape not in ((length,), (1,)) or counts.dtype.kind != "i" or (counts < 0).any():
            raise DataError(
                f"{caller_location()}: repeat_interleave needs {length} whole numbers, none "
                f"negative, but the repeats are {counts}."
            )
        return index_select(x, shared_tensor(np.arange(int(length)).repeat(counts)), axis)
    [count] = _counts((as_dim(repeats),))
    if axis == x.ndim - 1:  # Copying would fill only `count` lanes at a time.
        return index_select(x, Arange(length * count)() // count, axis)
    spaced = Reshape(along(x.shape, axis, length, 1))(x)
    copies = clone(expanded(spaced, along(x.shape, axis, length, count)))
    return Reshape(along(x.shape, axis, length * count))(copies)


def _counts(counts: tuple[Dim, ...]) -> tuple[Dim, ...]:
    if any(not isinstance(count, Size) and count < 0 for count in counts):
        raise ShapeError(f"{caller_location()}: nothing can be repeated {list(counts)} times.")
    return counts


def unfold(x: Tensor, axis: int, size: int, step: int, name: Name = None) -> Tensor:
    """Windows of `size` along an axis, `step` apart. Their elements form a new last axis."""
    axis = real_axis(axis, x)
    if step <= 0 or not 0 <= size <= x.shape[axis]:
        raise ShapeError(
            f"{caller_location()}: unfold cannot take windows of {size}, {step} apart, from an "
            f"axis of {x.shape[axis]}. They must fit, and the step must be positive."
        )
    starts = Arange(x.shape[axis] - size + 1)()[::step, None]
    result = moveaxis(x[(*[slice(None)] * axis, starts + Arange(size)())], axis + 1, -1)
    if mode.capture:
        return result
    _, strides, start = x.array.layout
    return _as_view(result, x, (*along(strides, axis, strides[axis] * step), strides[axis]), start)


def _plane(x: Tensor, *axes: int) -> tuple[int, int]:
    if len(chosen := axes_of(axes, x.ndim)) != 2 or chosen[0] == chosen[1]:
        raise ShapeError(f"{caller_location()}: {list(axes)} are not two axes of {x.shape}.")
    return chosen[0], chosen[1]


def _diagonal(x: Tensor, offset: int, axis1: int, axis2: int) -> tuple[Tensor, list[Tensor]]:
    """`x` with the two axes first, and the diagonal's coordinates along them."""
    table = moveaxis(x, _plane(x, axis1, axis2), (0, 1))
    row, column = max(-offset, 0), max(offset, 0)
    steps = Arange(max(min(table.shape[0] - row, table.shape[1] - column), 0))()
    return table, [steps + row, steps + column]


def diagonal(
    x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: Name = None
) -> Tensor:
    """The diagonals in the plane of two axes, as a new last axis. A positive offset is above."""
    table, coordinates = _diagonal(x, offset := as_int(offset), axis1, axis2)
    result = moveaxis(table[tuple(coordinates)], 0, -1)
    if mode.capture:
        return result
    _, (down, across, *others), start = table.array.layout
    start += max(-offset, 0) * down + max(offset, 0) * across
    return _as_view(result, x, (*others, down + across), start)


def _as_view(picked: Tensor, x: Tensor, strides: Shape, offset: Dim) -> Tensor:
    """Let elements picked from `x` lie in its memory, as Paddle's do, so that edits reach `x`."""
    if picked.size and not x.array.layout.repeats_elements:
        picked.source = Array(x.array.storage, x.dtype, Layout(picked.spec.shape, strides, offset))
    return picked


def diagonal_scatter(
    x: Tensor, y: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1, name: Name = None
) -> Tensor:
    """A copy of `x` whose `diagonal` is `y`."""
    table, coordinates = _diagonal(x, offset, axis1, axis2)
    values = expanded(as_values(y, x), (*table.shape[2:], *coordinates[0].shape))
    return moveaxis(put(table, moveaxis(values, -1, 0), coordinates), (0, 1), (axis1, axis2))


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices of zeros, with the last axis of `input` on their diagonals."""
    side = input.shape[real_axis(-1, input)] + abs(offset)
    zeros = expanded(scalar(0, input.dtype), (*input.shape[:-1], side, side))
    return moveaxis(diagonal_scatter(zeros, input, offset, -2, -1), (-2, -1), (dim1, dim2))


def fill_diagonal_(
    x: Tensor, value: float, offset: int = 0, wrap: bool = False, name: Name = None
) -> Tensor:
    """With `wrap`, a tall matrix's diagonal starts again one row below each square."""
    if x.ndim < 2 or (x.ndim > 2 and any(dim != x.shape[0] for dim in x.shape)):
        raise ShapeError(f"{caller_location()}: {x.shape} is neither a matrix nor a cube.")
    rows, *others = (
        Reshape(along((1,) * x.ndim, axis, dim))(Arange(dim)()) for axis, dim in enumerate(x.shape)
    )
    rows = rows % (x.shape[-1] + 1) if wrap else rows
    chosen = (others[-1] == rows + offset) & (rows < x.shape[-1])
    for other in others[:-1]:
        chosen &= other == rows
    return edit(x, lambda old: old.masked_fill(chosen, value))
