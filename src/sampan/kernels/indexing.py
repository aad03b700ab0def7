"""Kernels that read or write rows whose numbers are data."""

import operator

from sampan.core.dtype import int32, int64, uint32
from sampan.kernels.buffers import Buffer
from sampan.kernels.loops import (
    Position,
    Variable,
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
from sampan.kernels.registry import kernel
from sampan.kernels.values import Value, as_value
from sampan.ops.indexing import Gather, GroupOrder, ScatterAdd

DIGIT_BITS = 11  # 2,048 counters stay in L1, and two digits order four million rows.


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
