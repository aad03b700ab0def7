"""Ops that rearrange axes without moving data, and the functions spelt with them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar, TypeVarTuple

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.errors import ShapeError, caller_location
from sampan.core.mode import mode
from sampan.core.op import Gradients, View
from sampan.core.registry import op
from sampan.core.size import Dim, Shape, example, identical, is_negative, product, same_shape
from sampan.core.spec import Layout, Spec, broadcast
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike, DimsLike, as_dims, as_int, as_ints
from sampan.ops.samples import Draw, Sample

__all__ = ["expand", "flatten", "moveaxis", "reshape", "squeeze", "transpose", "unsqueeze"]

Axes = DimsLike
Given = TypeVarTuple("Given")
Result = TypeVar("Result")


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
        return [Transpose(tuple(map(self.order.index, range(grad.ndim))))(grad)]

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


def remembered(function: Callable[[*Given], Result]) -> Callable[[*Given], Result]:
    """Caches a function of sizes in eager mode. In a capture, hashing a size would fix it."""
    cached: Callable[..., Result] = lru_cache(maxsize=4096)(function)
    return lambda *given: function(*given) if mode.capture else cached(*given)


def axis_of(axis: DimLike, rank: int) -> int:
    """`axis` counted from the front. A tensor with no axes is taken to have one."""
    axis, count = axis if type(axis) is int else as_int(axis), rank or 1
    if not -count <= axis < count:
        raise ShapeError(
            f"{caller_location()}: there is no axis {axis} among {rank}. "
            f"Use one from {-count} to {count - 1}."
        )
    return axis % count


def axes_of(axes: Axes, rank: int) -> list[int]:
    return [axis_of(axis, rank) for axis in as_ints(axes)]


def along(shape: Sequence[Dim], axis: int, *dims: Dim) -> Shape:
    """`shape` with `dims` in the place of one axis."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def listed(first: DimsLike, more: Sequence[DimLike]) -> Shape:
    """Sizes given in a list, or one after another. Paddle's `name` may follow a list."""
    if not more or isinstance(more[0], Name):
        return as_dims(first)
    return as_dims(first) + as_dims(more)


def resolved(shape: Shape, count: Dim) -> Shape:
    """`shape` with its -1, if it has one, replaced by the size that gives `count` elements."""
    free = [axis for axis, dim in enumerate(shape) if _is_negative(dim)]
    if not free:
        return shape
    known = product(along(shape, free[0]))
    if len(free) > 1 or shape[free[0]] != -1 or not example(known):
        raise ShapeError(
            f"{caller_location()}: the shape {list(shape)} cannot be worked out. "
            "One size may be -1, if the others are positive."
        )
    return along(shape, free[0], count // known)


def _is_zero(dim: Dim) -> bool:
    return type(dim) is int and dim == 0


def _is_negative(dim: Dim) -> bool:
    return dim < 0 if type(dim) is int else is_negative(dim)


def reshape(x: Tensor, shape: DimsLike, *more: DimLike, name: Name = None) -> Tensor:
    """One size may be -1, for what is left. A size of 0 copies that axis, unless `x` is empty."""
    return _reshaping(x.spec.shape, listed(shape, more))(x)


@remembered
def _reshaping(old: Shape, dims: Shape) -> Reshape:
    if not any(map(_is_zero, dims)) or not any(map(_is_zero, old)):
        dims = tuple(old[i] if _is_zero(d) and i < len(old) else d for i, d in enumerate(dims))
        return Reshape(resolved(dims, product(old)))
    # Any size would do for -1. It gets the one that it would if the empty axes were not there.
    count = product(itertools.filterfalse(_is_zero, old))
    others = iter(resolved(tuple(itertools.filterfalse(_is_zero, dims)), count))
    return Reshape(tuple(0 if _is_zero(dim) else next(others) for dim in dims))


def transpose(x: Tensor, perm: Axes, *other: DimLike, name: Name = None) -> Tensor:
    """The axes in the order of `perm`. Given two axes instead, it swaps them."""
    order = axes_of(listed(perm, other), x.ndim)
    if other and len(order) == 2 and isinstance(perm, int):
        first, second = order
        order = [{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)]
    return Transpose(tuple(order))(x)


def moveaxis(x: Tensor, source: Axes, destination: Axes, name: Name = None) -> Tensor:
    if type(source) is type(destination) is int and source == destination == -1 and x.ndim:
        return x  # As most calls that work along the last axis ask.
    transposition = _moving(x.ndim, as_ints(source), as_ints(destination))
    return transposition(x) if transposition else x


@lru_cache(maxsize=1024)
def _moving(rank: int, source: tuple[int, ...], destination: tuple[int, ...]) -> Transpose | None:
    sources, destinations = axes_of(source, rank), axes_of(destination, rank)
    if not len(sources) == len(destinations) == len(set(sources)) == len(set(destinations)):
        raise ShapeError(
            f"{caller_location()}: moveaxis cannot move {sources} to {destinations}. "
            "Give each axis a place of its own."
        )
    if sources == destinations:
        return None
    order = [axis for axis in range(rank) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return Transpose(tuple(order))


def expand(x: Tensor, shape: DimsLike, *more: DimLike, name: Name = None) -> Tensor:
    """A size of -1 keeps that axis of `x`."""
    dims = listed(shape, more)
    if any(map(_is_negative, dims)):
        old = [1] * (len(dims) - x.ndim) + x.shape
        dims = tuple(old[i] if identical(dim, -1) else dim for i, dim in enumerate(dims))
        if any(map(_is_negative, dims)):
            raise ShapeError(f"{caller_location()}: expand's sizes must be -1 or more, not {dims}.")
    return expanded(x, dims)


def expanded(x: Tensor, shape: Shape) -> Tensor:
    return x if same_shape(shape, x.spec.shape) else Expand(shape)(x)


def unsqueeze(x: Tensor, axis: Axes, name: Name = None) -> Tensor:
    """Each axis is counted in the shape that those before it leave."""
    shape = x.shape
    for each in (axis,) if type(axis) is int else as_ints(axis):
        shape.insert(axis_of(each, len(shape) + 1), 1)
    return Reshape(tuple(shape))(x)


def squeeze(x: Tensor, axis: Axes | None = None, name: Name = None) -> Tensor:
    """Drops those of the axes that have size 1, and keeps the others."""
    axes = (axis is not None and axes_of(axis, x.ndim)) or range(x.ndim)
    return Reshape(tuple(d for i, d in enumerate(x.spec.shape) if i not in axes or d != 1))(x)


def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: Name = None) -> Tensor:
    shape = x.spec.shape
    start, stop = axis_of(start_axis, len(shape)), axis_of(stop_axis, len(shape)) + 1
    if start >= stop:
        raise ShapeError(f"{caller_location()}: flatten's start_axis comes after its stop_axis.")
    return Reshape((*shape[:start], product(shape[start:stop]), *shape[stop:]))(x)
