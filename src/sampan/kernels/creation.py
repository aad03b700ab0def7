"""Kernels that make elements from their position."""

from sampan.kernels.buffers import Buffer
from sampan.kernels.elementwise import rounded
from sampan.kernels.loops import (
    Position,
    sizes,
)
from sampan.kernels.random import random_fraction
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value
from sampan.ops.creation import Arange, Extent, Full, Uniform


@kernel(Full)
def full(op: Full, position: Position) -> Value:
    return as_value(op.value, op.dtype.wide)


@kernel(Extent)
def extent(op: Extent, position: Position) -> Value:
    return rounded(as_value(sizes([op.size])[0]), op.dtype)


@kernel(Arange)
def arange(op: Arange, position: Position) -> Value:
    return as_value(position[0])


@kernel(Uniform)
def uniform(op: Uniform, position: Position, stream: Buffer) -> Value:
    row: Index = 0
    for index, dim in zip(position[:-1], sizes(op.shape), strict=False):
        row = row * dim + index
    return random_fraction(stream[()], as_value(row), position[-1] if position else 0)
