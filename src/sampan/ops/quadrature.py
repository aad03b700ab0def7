"""Integrals of sampled functions."""

from sampan.core.errors import DataError, caller_location
from sampan.core.tensor import Name, Tensor
from sampan.ops.elementwise import cast, floating, widen

__all__ = ["cumulative_trapezoid", "trapezoid"]


def _areas(y: Tensor, x: Tensor | None, dx: float | Tensor | None, axis: int) -> Tensor:
    """Of the trapezoids between neighbours, along the last axis."""
    if x is not None and dx is not None:
        raise DataError(f"{caller_location()}: give the places x or their spacing dx, not both.")
    heights, widths = widen(floating(y)).moveaxis(axis, -1), 1.0 if dx is None else dx
    if x is not None:
        widths = cast(x if x.ndim == 1 else x.moveaxis(axis, -1), heights.dtype).diff()
    return (heights[..., 1:] + heights[..., :-1]) * widths / 2


def trapezoid(
    y: Tensor,
    x: Tensor | None = None,
    dx: float | Tensor | None = None,
    axis: int = -1,
    name: Name = None,
) -> Tensor:
    return cast(_areas(y, x, dx, axis).sum(-1), floating(y).dtype)


def cumulative_trapezoid(
    y: Tensor,
    x: Tensor | None = None,
    dx: float | Tensor | None = None,
    axis: int = -1,
    name: Name = None,
) -> Tensor:
    return cast(_areas(y, x, dx, axis).cumsum(-1).moveaxis(-1, axis), floating(y).dtype)
