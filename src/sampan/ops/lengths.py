"""Norms of vectors and matrices, and distances."""

import math

import numpy as np

from sampan.core.dtype import DTypeName, float64
from sampan.core.errors import ShapeError, UnsupportedError, caller_location
from sampan.core.tensor import Name, Tensor, to_tensor
from sampan.ops.arguments import as_ints
from sampan.ops.elementwise import cast, rounds_once, where, widen
from sampan.ops.products import matmul
from sampan.ops.views import Axes, axes_of, moveaxis

__all__ = ["cdist", "dist", "norm", "pdist", "renorm"]

# Squaring a Gram matrix this often leaves a second singular value no weight that float64 can see.
SQUARINGS = 48


def _root(total: Tensor, p: float) -> Tensor:
    """total ** (1 / p), with a gradient of 0 at 0, where the true one is infinite."""
    safe = where(total == 0, 1, total)
    return where(total == 0, 0 if p > 0 else math.inf, safe.sqrt() if p == 2 else safe ** (1 / p))


@rounds_once
def _vector_norm(x: Tensor, p: float, axis: Axes | None, keepdim: bool) -> Tensor:
    if p == 0:
        return (x != 0).sum(axis, x.dtype, keepdim)
    if p == 1:
        return abs(x).sum(axis, keepdim=keepdim)
    if math.isinf(p):
        size = abs(x)
        extreme = size.max if p > 0 else size.min
        # In Paddle each of a tie has the whole gradient, where those of `max` share it.
        tied = (size == extreme(axis, True)) & size.isfinite()
        nothing = where(tied, size - size.detach(), 0).sum(axis, keepdim=keepdim)
        return extreme(axis, keepdim).detach() + nothing
    return _root((x * x if p == 2 else abs(x) ** p).sum(axis, keepdim=keepdim), p)


def vector_norm(
    x: Tensor,
    p: float = 2.0,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: Name = None,
    *,
    dtype: DTypeName | None = None,
) -> Tensor:
    """sum(|x| ** p) ** (1 / p). For a p of 0, how many elements are not 0."""
    return _vector_norm(x if dtype is None else cast(x, dtype), p, axis, keepdim)


@rounds_once
def matrix_norm(
    x: Tensor,
    p: float | str = "fro",
    axis: Axes = (-2, -1),
    keepdim: bool = False,
    name: Name = None,
) -> Tensor:
    """The Frobenius norm; the extreme sum of a column (1, -1) or row (inf, -inf); or the 2-norm."""
    axes = axes_of(axis, x.ndim)
    if len(axes) != 2 or axes[0] == axes[1]:
        raise ShapeError(f"{caller_location()}: a matrix norm needs two axes, not {axes}.")
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if p == 2:
        largest = _largest_singular_value(moveaxis(x, axes, [-2, -1]))
        return largest.unsqueeze(sorted(axes)) if keepdim else largest
    if isinstance(p, str) or abs(p) not in (1, math.inf):
        raise UnsupportedError(
            f"{caller_location()}: there is no matrix norm {p!r}. Use 'fro', 1, -1, 2, inf or -inf."
        )
    sums = abs(x).sum(axes[0 if abs(p) == 1 else 1], keepdim=True)
    return sums.max(axes, keepdim) if p > 0 else sums.min(axes, keepdim)


def _largest_singular_value(x: Tensor) -> Tensor:
    """High powers of x^T x, scaled to a trace of 1, project onto the leading singular vector."""
    wide = cast(x, float64)
    gram = matmul(wide, wide, transpose_x=True)
    projection = gram.detach()
    for squaring in range(SQUARINGS + 1):
        projection = projection @ projection if squaring else projection
        projection = projection / projection.trace(0, -2, -1).clip(1e-300).unsqueeze([-1, -2])
    return cast(_root((gram * projection).sum([-2, -1]), 2), x.dtype)


def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: Axes | None = None,
    keepdim: bool = False,
    dtype: DTypeName | None = None,
    name: Name = None,
) -> Tensor:
    """A matrix norm over two axes; otherwise a vector norm, by default of all the elements."""
    x = x if dtype is None else cast(x, dtype)
    p = 2 if p is None else p
    if p == "fro":
        return vector_norm(x, 2, axis, keepdim)
    if isinstance(p, str) or (axis is not None and len(as_ints(axis)) == 2):
        return matrix_norm(x, p, (-2, -1) if axis is None else axis, keepdim)
    return vector_norm(x, p, axis, keepdim)


@rounds_once
def dist(x: Tensor, y: Tensor, p: float = 2, name: Name = None) -> Tensor:
    return vector_norm(x - y, p)


@rounds_once
def cdist(
    x: Tensor, y: Tensor, p: float = 2.0, compute_mode: str | None = None, name: Name = None
) -> Tensor:
    """The distance from each row of x to each row of y, from differences in any `compute_mode`."""
    if x.ndim < 2 or y.ndim < 2 or x.shape[-1] != y.shape[-1]:
        raise ShapeError(
            f"{caller_location()}: cdist needs rows of one length, not {x.shape} and {y.shape}."
        )
    return vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)


def pdist(x: Tensor, p: float = 2.0, name: Name = None) -> Tensor:
    """The distance from each row to each later one."""
    if x.ndim != 2:
        raise ShapeError(f"{caller_location()}: pdist takes a matrix, not {x.shape}.")
    first, second = map(to_tensor, np.triu_indices(int(x.shape[0]), 1))
    return cast(vector_norm(widen(x)[first] - widen(x)[second], p, -1), x.dtype)


@rounds_once
def renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Tensor:
    """Each slice along `axis`, scaled down if its norm is above `max_norm`."""
    slices = moveaxis(x, axis, 0)
    norms = vector_norm(slices.reshape([slices.shape[0], -1]), p, 1)
    scales = where(norms > max_norm, max_norm / norms.maximum(max_norm), 1)
    return moveaxis(slices * scales.reshape([-1, *[1] * (x.ndim - 1)]), 0, axis)
