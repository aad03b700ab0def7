"""Whole matrices of first and second derivatives."""

from typing import Any

from sampan.core.autograd import Tensors, grad
from sampan.core.errors import ShapeError, caller_location
from sampan.core.tensor import Tensor
from sampan.ops.slicing import stack


def jacobian(ys: Tensors, xs: Tensors, batch_axis: int | None = None) -> Any:
    """result[i, j] = d ys[i] / d xs[j]; with a `batch_axis` of 0, that for each row.

    Sequences give tuples, of `ys` outermost. All is computed at once, where Paddle would wait.
    """
    if not isinstance(ys, Tensor):
        return tuple(jacobian(y, xs, batch_axis) for y in ys)
    if not isinstance(xs, Tensor):
        return tuple(jacobian(ys, x, batch_axis) for x in xs)
    outputs, shape = _vectors(ys, batch_axis), _vectors(xs, batch_axis).shape
    return stack([_slope(y, xs).reshape(shape) for y in outputs.unbind(-1)], -2)


def hessian(ys: Tensor, xs: Tensors, batch_axis: int | None = None) -> Any:
    """The Jacobian of the gradient of one number, or of one for each row."""
    if _vectors(ys, batch_axis).shape[-1] != 1:
        raise ShapeError(f"{caller_location()}: {ys.shape} is not one number. Reduce it first.")
    slopes = _slope(ys, xs) if isinstance(xs, Tensor) else [_slope(ys, x) for x in xs]
    return jacobian(slopes, xs, batch_axis)


def _vectors(x: Tensor, batch_axis: int | None) -> Tensor:
    batch = [] if batch_axis is None else x.shape[:1]
    if batch_axis not in (None, 0) or x.ndim > len(batch) + 1:
        raise ShapeError(
            f"{caller_location()}: {x.shape} is neither a vector nor, with a batch_axis of 0, "
            "a batch of them. Flatten it first."
        )
    return x.reshape([*batch, -1])


def _slope(y: Tensor, x: Tensor) -> Tensor:
    [slope] = grad(y, x, create_graph=True, allow_unused=True)
    return x.new_zeros(x.shape) if slope is None else slope
