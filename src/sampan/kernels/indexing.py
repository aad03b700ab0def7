"""Kernels that read or write rows whose numbers are data."""

import operator

from sampan.core.dtype import int32, int64, uint32, uint64
from sampan.kernels.buffers import LINE_BYTES, Buffer
from sampan.kernels.loops import (
    Position,
    Variable,
    elements,
    inner_axis,
    is_one,
    lanes,
    parallel,
    reduce,
    repeat_while,
    require,
    require_index,
    serial,
    unflatten,
    volume,
    when,
)
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value, ceil_divide, least, select
from sampan.ops.indexing import Gather, GroupOrder, Indexed, ScatterAdd, SortedScatterAdd
from sampan.ops.tally import Tally

DIGIT_BITS = 11  # 2,048 counters stay in L1, and two digits order four million rows.
BLOCK_ROWS = 64  # They share one search for their place in the order.
STRIP = 2048  # Columns whose sums stay in L1.


def require_row(op: Indexed, index: Value, rows: Index) -> tuple[Value, Value]:
    """`require_index`, for an op whose negative indices may count from the end."""
    if not op.wraps:
        return require_index(index, rows)
    index = index.to(int64)
    row = select(index < 0, index + rows, index)
    inside = row.bits_as(uint64) < as_value(rows).bits_as(uint64)
    require(inside, index, rows)
    return row, inside


@kernel(Gather)
def gather(op: Gather, position: Position, table: Buffer, indices: Buffer) -> Value:
    rank = len(indices.shape)
    before, picked = position[: op.axis], position[op.axis : op.axis + rank]
    after = position[op.axis + rank :]
    if rank and not all(map(is_one, table.shape[op.axis + 1 :])):
        # Rows may be anywhere in memory, so ask early for one that is coming.
        axis = next((axis for axis, dim in enumerate(indices.shape) if not is_one(dim)), 0)
        ahead = as_value(picked[axis] + (8 if axis == rank - 1 else 1))
        coming = (*picked[:axis], ahead, *picked[axis + 1 :])
        row = indices.get(coming, ahead < indices.shape[axis]).to(int64)
        table.prefetch((*before, row, *after))
        if (
            isinstance(width := table.shape[-1], int)
            and width * table.dtype.bytes <= 2 * LINE_BYTES
        ):
            table.prefetch((*before, row, *after[:-1], width - 1))  # It may end in the next line.
    row, inside = require_row(op, indices[picked], table.shape[op.axis])
    return table.get((*before, row, *after), inside)


@kernel(ScatterAdd)
def scatter_add(op: ScatterAdd, values: Buffer, indices: Buffer, result: Buffer) -> None:
    # Threads share out the other axes and each goes through every index, so no two touch one sum.
    outer, (rows, *inner) = result.shape[: op.axis], result.shape[op.axis :]
    axis = inner_axis(inner)
    width = inner[axis] if inner else 1
    cost = least(width, 64) * (rows + volume(indices.shape))
    for *place, strip in parallel(*outer, *inner[:axis], ceil_divide(width, 64), cost=cost):
        count = 1 if is_one(width) else least(width - strip * 64, 64)

        def at(middle: Position, lane: Index) -> Position:
            after = (*place[op.axis :], strip * 64 + lane, *[0] * len(inner))[: len(inner)]
            return (*place[: op.axis], *middle, *after)

        for row in lanes(rows) if is_one(width) else serial(0, rows):
            for lane in lanes(count):
                result[at((row,), lane)] = 0
        for flat in serial(0, volume(indices.shape)):
            position = unflatten(flat, indices.shape)
            row, inside = require_row(op, indices[position], rows)
            with when(inside):
                for lane in lanes(count):
                    result[at((row,), lane)] += values[at(position, lane)]


@kernel(SortedScatterAdd)
def sorted_scatter_add(
    op: SortedScatterAdd, values: Buffer, targets: Buffer, order: Buffer, result: Buffer
) -> None:
    (outer, rows, width), [count] = result.shape, order.shape
    result = result.streamed([values])

    def entry(place: Value) -> tuple[Value, Value]:
        """The source and the target at a place in the order. Past the end, the target is `rows`."""
        source = order.get(place, place < count).to(int64)
        exists = (place < count) & (source >= 0) & (source < count)
        return source, select(exists, targets.get(source, exists).to(int64), rows)

    blocks, strips = ceil_divide(rows, BLOCK_ROWS), ceil_divide(width, STRIP)
    for h, block, strip in parallel(outer, blocks, strips, cost=BLOCK_ROWS * least(width, STRIP)):
        first, edge = block * BLOCK_ROWS, strip * STRIP
        columns = least(width - edge, STRIP)
        place, stop = Variable(0), Variable(count)
        with repeat_while(lambda: place.value < stop.value):  # Bisect for the block's first entry.
            middle = place.value + stop.value >> 1
            early = entry(middle)[1] < first
            place.value = select(early, middle + 1, place.value)
            stop.value = select(early, stop.value, middle)
        sums = Buffer.local(values.dtype.wide, STRIP)
        for j in lanes(columns):
            sums[j] = 0
        for row in serial(first, least(first + BLOCK_ROWS, rows)):
            with repeat_while(lambda: entry(place.value)[1] == row):
                source, coming = entry(place.value)[0], entry(place.value + 4)[0]
                for j in lanes(columns):
                    values.prefetch((h, coming, edge + j))
                    sums[j] += values[h, source, edge + j]
                place.value += 1
            for j in lanes(columns):
                result[h, row, edge + j], sums[j] = sums[j], 0


@kernel(Tally)
def tally(op: Tally, counts: Buffer, places: Buffer, result: Buffer) -> None:
    for position in elements(places.shape):
        result.increment(*require_index(places[position], result.shape[0]))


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
