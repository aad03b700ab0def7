"""Reading the elements that indices or a mask choose."""

from collections.abc import Sequence
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from sampan.core.dtype import boolean
from sampan.core.errors import DataError, DTypeError, ShapeError, caller_location
from sampan.core.mode import mode
from sampan.core.size import Shape, Size, unknown
from sampan.core.tensor import Name, Tensor
from sampan.ops.creation import Arange
from sampan.ops.elementwise import cast, where
from sampan.ops.indexing import Gather, Nonzero
from sampan.ops.picking import Pick, pick, together
from sampan.ops.slicing import real_axis, stack, unbind
from sampan.ops.views import Reshape, along, expanded, flatten

__all__ = [
    "argwhere",
    "gather_nd",
    "index_sample",
    "index_select",
    "masked_select",
    "multiplex",
    "nonzero",
    "take",
    "take_along_axis",
    "take_along_dim",
]


# One symbol for each captured mask, so that `x[mask]` and `y[mask]` are known to be as long.
_counts: WeakKeyDictionary[object, Size] = WeakKeyDictionary()


def true_positions(mask: Tensor) -> Tensor:
    """The flat positions of a mask's true elements."""
    if not mode.capture:
        return Nonzero(int(np.count_nonzero(mask.array.read())))(mask)
    return Nonzero(_counts.setdefault(mode.capture.node_of(mask), unknown()))(mask)


def true_coordinates(mask: Tensor) -> list[Tensor]:
    flat, inner = true_positions(mask), []
    for dim in mask.shape[:0:-1]:
        outer = flat // dim
        inner.append(flat - outer * dim)
        flat = outer
    return [flat, *inner[::-1]]


def require_mask(mask: Tensor) -> None:
    if mask.dtype is not boolean:
        raise DTypeError(
            f"{caller_location()}: a mask is bool, not {mask.dtype}. Compare or cast it."
        )


def flat_index(index: Tensor) -> Tensor:
    """An index with one axis, which Paddle also lets be a column."""
    if index.ndim > 2 or (index.ndim == 2 and index.shape[1] != 1):
        raise ShapeError(f"{caller_location()}: the index {index.shape} is not flat. Flatten it.")
    return index if index.ndim == 1 else flatten(index)


def coordinates_along(index: Tensor, axis: int, table: Shape, spread: bool) -> list[Tensor]:
    """Coordinates in `table`: `index` along one axis, and its own position along the others.

    If `spread`, the index and the table broadcast along those. If not, the index may be smaller.
    """
    shape = index.spec.shape
    if len(shape) != len(table):
        raise ShapeError(
            f"{caller_location()}: the index {list(shape)} needs as many axes as {list(table)}."
        )
    counts = table if spread else shape
    coordinates = [
        index if each == axis else Reshape(along((1,) * len(shape), each, count))(Arange(count)())
        for each, count in enumerate(counts)
    ]
    return together(coordinates)


def nonzero(x: Tensor, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """The coordinates of the elements that are not zero: a row for each, or a tensor per axis."""
    real_axis(0, x)
    coordinates = true_coordinates(cast(x, boolean))
    return tuple(coordinates) if as_tuple else stack(coordinates, 1)


def argwhere(input: Tensor) -> Tensor:
    return stack(nonzero(input, as_tuple=True), 1)  # type: ignore[arg-type]


def masked_select(x: Tensor, mask: Tensor, name: Name = None) -> Tensor:
    require_mask(mask)
    x, mask = together([x, mask])
    return Pick()(flatten(x), true_positions(mask))


def gather_nd(x: Tensor, index: Tensor, name: Name = None) -> Tensor:
    """The last axis of `index` holds coordinates along the first axes of `x`."""
    if coordinates := unbind(index, -1):
        return Pick()(x, *coordinates)
    return expanded(x, (*index.shape[:-1], *x.shape)).clone()


def index_select(x: Tensor, index: Tensor, axis: int = 0, name: Name = None) -> Tensor:
    return Gather(real_axis(axis, x), wraps=True)(x, flat_index(index))


def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """result[i, j] = x[i, index[i, j]]"""
    if x.ndim != 2 or index.ndim != 2 or x.shape[0] != index.shape[0]:
        raise ShapeError(
            f"{caller_location()}: index_sample takes two matrices with as many rows, "
            f"not {x.shape} and {index.shape}."
        )
    return take_along_axis(x, index, 1)


def take_along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True) -> Tensor:
    """With `axis=1`, result[i, j, k] = arr[i, indices[i, j, k], k]."""
    axis = real_axis(axis, arr)
    return Pick()(arr, *coordinates_along(indices, axis, arr.spec.shape, broadcast))


def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    if dim is None:
        return take_along_axis(flatten(input), flatten(indices), 0)
    return take_along_axis(input, indices, dim)


def take(
    x: Tensor, index: Tensor, mode: Literal["raise", "wrap", "clip"] = "raise", name: Name = None
) -> Tensor:
    """Elements of the flattened `x`. `mode` says what becomes of an index outside it."""
    flat = flatten(x)
    [count] = flat.shape
    if mode == "wrap":
        index = index % count
    elif mode == "clip":
        index = where(index < 0, 0, where(index < count, index, count - 1))
    elif mode != "raise":
        raise DataError(f"{caller_location()}: take's mode is raise, wrap or clip, not {mode!r}.")
    return Pick()(flat, index)


def multiplex(inputs: Sequence[Tensor], index: Tensor, name: Name = None) -> Tensor:
    """result[i] = inputs[index[i]][i]"""
    index = flat_index(index)
    return pick(stack(inputs), [index, Arange(index.shape[0])()])
