"""Tensors laid out by position: evenly spaced numbers, grids, diagonals and triangles."""

from collections.abc import Sequence

from sampan.core.dtype import DTypeName, as_dtype, default_dtype, float64
from sampan.core.errors import ShapeError, caller_location
from sampan.core.size import Dim
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike, as_dim
from sampan.ops.creation import Arange, Number, as_shape, full
from sampan.ops.elementwise import cast, masked_fill, where
from sampan.ops.slicing import stack

__all__ = [
    "cartesian_prod",
    "diag",
    "diagflat",
    "eye",
    "linspace",
    "logspace",
    "meshgrid",
    "trace",
    "tril",
    "tril_indices",
    "triu",
    "triu_indices",
]


def linspace(
    start: Number, stop: Number, num: DimLike, dtype: DTypeName | None = None, name: Name = None
) -> Tensor:
    """`num` evenly spaced numbers, with both ends among them."""
    [count] = as_shape([num])
    dtype = default_dtype() if dtype is None else as_dtype(dtype)
    first, last = (
        cast(full([], end, float64 if dtype.is_float else dtype), float64) for end in (start, stop)
    )
    places, gaps = cast(Arange(count)(), float64), full([], count - 1, float64).maximum(1)
    step = (last - first) / gaps
    # Each half is measured from its own end, so that both ends are exact.
    values = where(2 * places < gaps, first + step * places, last - step * (gaps - places))
    return cast(values, dtype)


def logspace(
    start: Number,
    stop: Number,
    num: DimLike,
    base: Number = 10.0,
    dtype: DTypeName | None = None,
    name: Name = None,
) -> Tensor:
    values = full([], base, float64) ** linspace(start, stop, num, float64)
    return cast(values, default_dtype() if dtype is None else dtype)


def meshgrid(
    *args: Tensor | Sequence[Tensor], indexing: str | None = "ij", name: Name = None
) -> list[Tensor]:
    """Each vector, repeated along the axes of the others. "xy" swaps the first two axes."""
    vectors = [x for each in args for x in ([each] if isinstance(each, Tensor) else each)]
    if indexing not in ("ij", "xy", None) or any(x.ndim > 1 for x in vectors):
        raise ShapeError(f"{caller_location()}: meshgrid takes vectors, indexed as 'ij' or 'xy'.")
    shape = [x.shape[0] if x.ndim else 1 for x in vectors]
    grids = [
        x.reshape([-1, *[1] * (len(shape) - 1 - axis)]).expand(shape)
        for axis, x in enumerate(vectors)
    ]
    swaps = indexing == "xy" and len(grids) > 1
    return [(grid.moveaxis(0, 1) if swaps else grid).clone() for grid in grids]


def cartesian_prod(x: Sequence[Tensor], name: Name = None) -> Tensor:
    return x[0] if len(x) == 1 else stack([grid.flatten() for grid in meshgrid(x)], 1)


def _diagonals(rows: Dim, columns: Dim) -> Tensor:
    """Which diagonal each element is on: 0 for the main one, and positive above it."""
    return Arange(columns)() - Arange(rows)().unsqueeze(1)


def eye(
    num_rows: DimLike,
    num_columns: DimLike | None = None,
    dtype: DTypeName | None = None,
    name: Name = None,
) -> Tensor:
    shape = as_shape([num_rows, num_rows if num_columns is None else num_columns])
    return cast(_diagonals(*shape) == 0, default_dtype() if dtype is None else dtype)


def _diagonals_of(x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise ShapeError(f"{caller_location()}: {x.shape} has no triangles. Give it two axes.")
    return _diagonals(*x.shape[-2:])


def tril(x: Tensor, diagonal: DimLike = 0, name: Name = None) -> Tensor:
    return where(_diagonals_of(x) <= as_dim(diagonal), x, False)


def triu(x: Tensor, diagonal: DimLike = 0, name: Name = None) -> Tensor:
    return where(_diagonals_of(x) >= as_dim(diagonal), x, False)


def tril_indices(
    row: int, col: int | None = None, offset: int = 0, dtype: DTypeName = "int64"
) -> Tensor:
    return _indices(tril(full([row, row if col is None else col], True), offset), dtype)


def triu_indices(
    row: int, col: int | None = None, offset: int = 0, dtype: DTypeName = "int64"
) -> Tensor:
    return _indices(triu(full([row, row if col is None else col], True), offset), dtype)


def _indices(mask: Tensor, dtype: DTypeName) -> Tensor:
    return cast(stack(where(mask)), dtype)


def diag(x: Tensor, offset: int = 0, padding_value: float = 0, name: Name = None) -> Tensor:
    """A matrix's diagonal, or the square matrix that has a vector as its diagonal."""
    if x.ndim == 2:
        return x.diagonal(offset).clone()
    if x.ndim > 2:
        raise ShapeError(f"{caller_location()}: diag takes one or two axes, not {x.shape}.")
    square = x.flatten().diag_embed(offset)
    if not padding_value:
        return square
    return masked_fill(square, _diagonals_of(square) != offset, padding_value)


def diagflat(x: Tensor, offset: int = 0, name: Name = None) -> Tensor:
    return diag(x.flatten(), offset)


def trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: Name = None) -> Tensor:
    return x.diagonal(offset, axis1, axis2).sum(-1, x.dtype)
