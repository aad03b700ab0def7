"""Cutting tensors apart and joining them."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.errors import ShapeError, caller_location
from sampan.core.op import Form, Gradients, Op, View
from sampan.core.registry import op
from sampan.core.size import Dim, Shape, Size, identical
from sampan.core.spec import Layout, Spec
from sampan.core.tensor import Tensor
from sampan.ops.arguments import as_dim
from sampan.ops.elementwise import require_same_dtype
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import axis_of, unsqueeze

__all__ = ["chunk", "concat", "split", "stack", "unbind"]


def _picks(starts: Shape, steps: tuple[int, ...], shape: Shape) -> tuple[HostArray, ...]:
    axes = zip(starts, steps, shape, strict=True)
    return np.ix_(*(int(start) + step * np.arange(int(count)) for start, step, count in axes))


@op
class Slice(View):
    """result[index] = x[starts + steps * index]. `getitem` keeps that inside x."""

    starts: Shape
    steps: tuple[int, ...]
    shape: Shape
    sizes = ("starts", "shape")

    def infer(self, x: Spec) -> Spec:
        return Spec(self.shape, x.dtype)

    def layout(self, source: Layout) -> Layout:
        offset = source.offset
        for start, stride in zip(self.starts, source.strides, strict=True):
            offset += start * stride
        strides = (step * stride for step, stride in zip(self.steps, source.strides, strict=True))
        return Layout(self.shape, tuple(strides), offset)

    def reference(self, x: HostArray) -> HostArray:
        return x[_picks(self.starts, self.steps, self.shape)]

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        return [Unslice(self.starts, self.steps, x.spec.shape)(grad)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((1, 2), (1, 1), (2, 17)), draw(4, 20)
        yield cls((3, 1), (-2, 3), (2, 9)), draw(4, 30)
        yield cls((0,), (1,), (0,)), draw(4)


@op
class Unslice(Op):
    """result[starts + steps * index] = x[index], with zeros elsewhere."""

    starts: Shape
    steps: tuple[int, ...]
    shape: Shape
    form = Form.INDEXED
    sizes = ("starts", "shape")

    def infer(self, x: Spec) -> Spec:
        return Spec(self.shape, x.dtype)

    def reference(self, x: HostArray) -> HostArray:
        result = np.zeros(self.shape, x.dtype)
        result[_picks(self.starts, self.steps, x.shape)] = x
        return result

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        return [Slice(self.starts, self.steps, x.spec.shape)(grad)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls((1, 2), (1, 1), (4, 20)), draw(2, 17)
        yield cls((3, 1), (-2, 3), (4, 30)), draw(2, 9)
        yield cls((0,), (1,), (4,)), draw(0)


@op
class Concat(Op):
    axis: int
    form = Form.PROLOGUE

    def infer(self, *parts: Spec) -> Spec:
        require_same_dtype(*parts)
        before, after = parts[0].shape[: self.axis], parts[0].shape[self.axis + 1 :]
        length: Dim = 0
        for shape, _ in parts:
            if len(shape) <= self.axis or shape != (*before, shape[self.axis], *after):
                listed = " and ".join(str(list(part.shape)) for part in parts)
                raise ShapeError(f"cannot join {listed}. Only axis {self.axis} may differ.")
            length += shape[self.axis]
        return Spec((*before, length, *after), parts[0].dtype)

    def reference(self, *parts: HostArray) -> HostArray:
        return np.concatenate(parts, self.axis)

    def gradient(self, grad: Tensor, result: Tensor, *parts: Tensor) -> Gradients:
        return _cut(grad, [part.shape[self.axis] for part in parts], self.axis)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls(1), draw(3, 17), draw(3, 0), draw(3, 2)
        yield cls(0), draw(2, 3, 9), draw(1, 3, 9)
        yield cls(1), draw(5, 2, 1), draw(5, 19, 1)


def _cut(x: Tensor, lengths: Sequence[Dim], axis: int) -> list[Tensor]:
    def along(others: Sequence[Dim], dim: Dim) -> Shape:
        return (*others[:axis], dim, *others[axis + 1 :])

    starts = itertools.accumulate(lengths, initial=0)
    return [
        Slice(along([0] * x.ndim, start), (1,) * x.ndim, along(x.shape, length))(x)
        for start, length in zip(starts, lengths, strict=False)
    ]


def split(x: Tensor, num_or_sections: int | Sequence[Dim], axis: int = 0) -> list[Tensor]:
    """Equal parts, or parts of the given lengths, one of which may be -1 for the rest."""
    axis = axis_of(axis, x.ndim)
    whole = x.shape[axis]
    if isinstance(num_or_sections, int | np.integer | Size):
        lengths = [whole // int(num_or_sections) for _ in range(num_or_sections)]
    else:
        given = [as_dim(length) for length in num_or_sections]
        rest = whole - sum(given) - 1
        lengths = [rest if identical(length, -1) else length for length in given]
    if sum(lengths) != whole or any(length < 0 for length in lengths):
        raise ShapeError(
            f"{caller_location()}: split cannot cut an axis of {whole} into {num_or_sections}. "
            "The parts must add up to it."
        )
    return _cut(x, lengths, axis)


def chunk(x: Tensor, chunks: int, axis: int = 0) -> list[Tensor]:
    return split(x, chunks, axis)


def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    before = (slice(None),) * axis_of(axis, input.ndim)
    return [input[(*before, index)] for index in range(input.shape[axis])]


def concat(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    if not x:
        raise ShapeError(f"{caller_location()}: concat needs at least one tensor.")
    return Concat(axis_of(axis, x[0].ndim))(*x)


def stack(x: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concat([unsqueeze(part, axis) for part in x], axis)
