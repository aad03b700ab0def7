"""Kernels that make elements from their position, or fetch them from elsewhere."""

import operator
from typing import Any

from sampan.core.dtype import boolean, int32, int64, uint32
from sampan.kernels.buffers import Buffer, Source
from sampan.kernels.elementwise import rounded
from sampan.kernels.loops import (
    Position,
    Variable,
    inner_axis,
    is_one,
    lanes,
    parallel,
    pieces,
    reduce,
    require_index,
    serial,
    unflatten,
    volume,
    when,
)
from sampan.kernels.random import random_fraction
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value
from sampan.ops.creation import Arange, Extent, Full, Uniform
from sampan.ops.indexing import Gather, GroupOrder, ScatterAdd
from sampan.ops.slicing import Concat, Unslice

DIGIT_BITS = 11  # 2,048 counters stay in L1, and two digits order four million rows.


def sizes(field: Any) -> Position:
    """An op's shape field. By the time a kernel sees it, its symbols have become values."""
    return tuple(field)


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


@kernel(Unslice)
def unslice(op: Unslice, position: Position, x: Buffer) -> Value:
    inside, source = as_value(True, boolean), []
    for index, start, step, count in zip(
        position, sizes(op.starts), op.steps, x.shape, strict=True
    ):
        distance = as_value(index - start)
        source.append(picked := distance if step == 1 else distance // step)
        inside &= (picked >= 0) & (picked < count) & (picked * step == distance)
    return x.get(tuple(source), inside)


@kernel(Gather)
def gather(op: Gather, position: Position, table: Buffer, indices: Buffer) -> Value:
    rank = len(indices.shape)
    if rank and not all(map(is_one, table.shape[1:])):
        # Rows may be anywhere in memory, so ask early for one that is coming.
        axis = next((axis for axis, dim in enumerate(indices.shape) if not is_one(dim)), 0)
        ahead = as_value(position[axis] + (8 if axis == rank - 1 else 1))
        coming = (*position[:axis], ahead, *position[axis + 1 : rank])
        row = indices.get(coming, ahead < indices.shape[axis]).to(int64)
        table.prefetch((row, *position[rank:]))
    row, inside = require_index(indices[position[:rank]], table.shape[0])
    return table.get((row, *position[rank:]), inside)


@kernel(Concat)
def concat(op: Concat, *tensors: Any) -> None:
    parts: tuple[Source, ...] = tensors[:-1]
    result: Buffer = tensors[-1]
    axis = op.axis
    for outer in parallel(*result.shape[:axis], cost=volume(result.shape[axis:])):
        start: Index = 0
        for part in parts:
            shape = part.shape[axis:]
            inner = inner_axis(shape)
            for flat in serial(0, volume(shape[:inner])):
                for lane in lanes(shape[inner]):
                    within = (*unflatten(flat, shape[:inner]), lane)
                    first, *rest = within + (0,) * (len(shape) - len(within))
                    result[(*outer, start + first, *rest)] = part[(*outer, first, *rest)]
            start += shape[0]


@kernel(ScatterAdd)
def scatter_add(op: ScatterAdd, values: Buffer, indices: Buffer, result: Buffer) -> None:
    # Threads share out the columns and each goes through every index, so no two touch one sum.
    rows, *shape = result.shape
    for columns, count in pieces(shape, 64, cost=rows + volume(indices.shape)):
        for row in serial(0, rows):
            for lane in lanes(count):
                result[(row, *columns(lane))] = 0
        for flat in serial(0, volume(indices.shape)):
            position = unflatten(flat, indices.shape)
            row, inside = require_index(indices[position], rows)
            with when(inside):
                for lane in lanes(count):
                    within = columns(lane)
                    result[(row, *within)] += values[(*position, *within)]


@kernel(GroupOrder)
def group_order(op: GroupOrder, rows: Buffer, result: Buffer) -> None:
    """A radix sort from the lowest digit up, over as many digits as the numbers have."""
    [count] = rows.shape
    for _ in parallel():
        used = reduce(count, as_value(0, int32), operator.or_, lambda i: rows[i]).to(uint32)
        digits = 1 + sum((used >> shift != 0).to(int64) for shift in (DIGIT_BITS, 2 * DIGIT_BITS))
        starts = Buffer.local(int32, 1 << DIGIT_BITS)
        # Passes go back and forth between the result's two rows, and end in the first.
        for i in lanes(count):
            result[digits & 1, i] = as_value(i).to(int32)
        for digit in serial(0, digits):
            source, shift = digits - digit & 1, (digit * DIGIT_BITS).to(uint32)

            def bucket(i: Value) -> Value:
                return (rows[i].to(uint32) >> shift & (1 << DIGIT_BITS) - 1).to(int64)

            for i in lanes(1 << DIGIT_BITS):
                starts[i] = 0
            for i in serial(0, count):
                starts[bucket(i)] += 1
            before = Variable(0, int32)
            for i in serial(0, 1 << DIGIT_BITS):
                starts[i], before.value = before.value, before.value + starts[i]
            for i in serial(0, count):
                position = result[source, i]
                target = bucket(position.to(int64))
                place = starts[target]
                result[1 - source, place.to(int64)], starts[target] = position, place + 1
        for i in lanes(count):
            result[1, i] = 0
