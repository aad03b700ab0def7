"""Ops that rearrange axes without moving data, and the functions spelt with them."""

import operator
from collections.abc import Iterator, Sequence

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.errors import ShapeError, caller_location
from sampan.core.op import Gradients, View
from sampan.core.registry import op
from sampan.core.size import Dim, Shape, example, identical, is_negative, product, same_shape
from sampan.core.spec import Layout, Spec, broadcast
from sampan.core.tensor import Tensor
from sampan.ops.arguments import as_dim
from sampan.ops.samples import Draw, Sample

__all__ = ["expand", "flatten", "moveaxis", "reshape", "squeeze", "transpose", "unsqueeze"]

Axes = int | Sequence[int]


@op
class Reshape(View):
    shape: Shape
    sizes = ("shape",)

    def infer(self, x: Spec) -> Spec:
        if product(self.shape) != product(x.shape):
            raise ShapeError(
                f"cannot turn {list(x.shape)} into {list(self.shape)}. "
                "The numbers of elements must be equal."
            )
        return Spec(self.shape, x.dtype)

    def layout(self, source: Layout) -> Layout | None:
        return source.reshaped(self.shape)

    def reference(self, x: HostArray) -> HostArray:
        return x.reshape(self.shape)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        return [Reshape(x.spec.shape)(grad)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((6, 1, 17)), draw(2, 3, 17)
        yield cls((2, 51)), draw(2, 3, 17)
        yield cls(()), draw(1, 1)


@op
class Transpose(View):
    order: tuple[int, ...]

    def infer(self, x: Spec) -> Spec:
        if sorted(self.order) != list(range(len(x.shape))):
            raise ShapeError(f"needs each axis of {list(x.shape)} once, not {list(self.order)}.")
        return Spec(tuple(x.shape[axis] for axis in self.order), x.dtype)

    def layout(self, source: Layout) -> Layout:
        shape, strides = (tuple(dims[axis] for axis in self.order) for dims in source[:2])
        return Layout(shape, strides, source.offset)

    def reference(self, x: HostArray) -> HostArray:
        return x.transpose(self.order)

    def gradient(self, grad: Tensor, *_: Tensor) -> Gradients:
        return [transpose(grad, np.argsort(self.order).tolist())]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 0, 1)), draw(2, 3, 17)


@op
class Expand(View):
    shape: Shape
    sizes = ("shape",)

    def infer(self, x: Spec) -> Spec:
        if broadcast(x.shape, self.shape) != self.shape:
            raise ShapeError(
                f"cannot turn {list(x.shape)} into {list(self.shape)}. Only axes of size 1 grow."
            )
        return Spec(self.shape, x.dtype)

    def layout(self, source: Layout) -> Layout:
        return source.expanded(self.shape)

    def reference(self, x: HostArray) -> HostArray:
        return np.broadcast_to(x, tuple(map(int, self.shape)))

    def gradient(self, grad: Tensor, *_: Tensor) -> Gradients:
        return [grad]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((2, 3, 17)), draw(3, 1)


def axis_of(axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -max(rank, 1) <= operator.index(axis) < max(rank, 1):
        raise ShapeError(
            f"{caller_location()}: there is no axis {axis} among {rank}. "
            f"Use one from {-rank} to {rank - 1}."
        )
    return int(axis) % max(rank, 1)


def axes_of(axes: Axes, rank: int) -> list[int]:
    return [axis_of(axis, rank) for axis in (axes if isinstance(axes, Sequence) else [axes])]


def reshape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """One size may be -1, for what is left; a size of 0 copies that axis of `x`."""
    dims = [as_dim(dim) for dim in shape]
    dims = [x.shape[i] if identical(d, 0) and i < x.ndim else d for i, d in enumerate(dims)]
    free = [axis for axis, dim in enumerate(dims) if is_negative(dim)]
    known = product(dim for axis, dim in enumerate(dims) if axis not in free)
    if free:
        if len(free) > 1 or dims[free[0]] != -1 or not example(known):
            raise ShapeError(
                f"{caller_location()}: reshape cannot work out {dims}. "
                "One size may be -1, if the others are positive."
            )
        dims[free[0]] = product(x.shape) // known
    return Reshape(tuple(dims))(x)


def transpose(x: Tensor, perm: Sequence[int]) -> Tensor:
    return Transpose(tuple(axes_of(perm, x.ndim)))(x)


def moveaxis(x: Tensor, source: Axes, destination: Axes) -> Tensor:
    sources, destinations = axes_of(source, x.ndim), axes_of(destination, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return x if order == list(range(x.ndim)) else Transpose(tuple(order))(x)


def expand(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """A size of -1 keeps that axis of `x`."""
    old = [1] * (len(shape) - x.ndim) + x.shape
    dims = tuple(old[i] if identical(d, -1) else d for i, d in enumerate(map(as_dim, shape)))
    if any(map(is_negative, dims)):
        raise ShapeError(f"{caller_location()}: expand's sizes must be -1 or more, not {dims}.")
    return x if same_shape(dims, x.shape) else Expand(dims)(x)


def unsqueeze(x: Tensor, axis: Axes) -> Tensor:
    shape = x.shape
    for each in axis if isinstance(axis, Sequence) else [axis]:
        shape.insert(axis_of(each, len(shape) + 1), 1)
    return Reshape(tuple(shape))(x)


def squeeze(x: Tensor, axis: Axes | None = None) -> Tensor:
    axes = range(x.ndim) if axis is None else axes_of(axis, x.ndim)
    return Reshape(tuple(d for i, d in enumerate(x.shape) if i not in axes or d != 1))(x)


def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1) -> Tensor:
    start, stop = axis_of(start_axis, x.ndim), axis_of(stop_axis, x.ndim) + 1
    if start >= stop:
        raise ShapeError(f"{caller_location()}: flatten's start_axis comes after its stop_axis.")
    return Reshape((*x.shape[:start], product(x.shape[start:stop]), *x.shape[stop:]))(x)
