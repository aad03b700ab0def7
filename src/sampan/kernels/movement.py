"""Kernels that copy elements to other positions."""

from collections.abc import Callable, Iterator
from typing import Any

from sampan.core.dtype import boolean
from sampan.kernels.buffers import Buffer, Source
from sampan.kernels.loops import (
    PIECE,
    Position,
    each,
    inner_axis,
    is_one,
    lanes,
    parallel,
    sizes,
    unflatten,
    volume,
)
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value, ceil_divide, greatest, least
from sampan.ops.slicing import Concat, Unslice

SHARE = 4 * PIECE  # The elements of a long row of a concatenation that one task copies.
# A run of this many needs no masked store on AVX2, where AMD's take some 20 cycles each.
GRAIN = 8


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


@kernel(Concat)
def concat(op: Concat, *tensors: Any) -> None:
    """Each task copies its share of every part, so unequal parts still give equal tasks."""
    parts: tuple[Source, ...] = tensors[:-1]
    result: Buffer = tensors[-1]
    axis = op.axis
    *outer, rows = result.shape[:axis] or (1,)
    length = volume(result.shape[axis:])
    shares = ceil_divide(length, SHARE)
    # Short rows go in blocks, a part at a time. Going through every part for each row would read
    # more streams than a prefetcher follows.
    block = 1 if is_one(rows) else greatest(PIECE // greatest(length, 1), 1)
    cost = least(length, SHARE) * block
    for *before, turn, share in parallel(*outer, ceil_divide(rows, block), shares, cost=cost):
        start: Index = 0
        for part in parts:
            count, positions = _pieces(part.shape[axis:], is_long=not is_one(shares))
            most = count if is_one(shares) else ceil_divide(count, greatest(shares, 1))
            own = count if is_one(shares) else least(most, count - share * most)
            for row in each(least(block, rows - turn * block), turn * block):
                lead = (*before, row)[:axis]
                for piece in each(own, share * most):
                    for first, *rest in positions(piece):
                        result[(*lead, start + first, *rest)] = part[(*lead, first, *rest)]
            start += part.shape[axis]


def covering(count: Index) -> Iterator[Index]:
    """Like `lanes`, but it may visit an element twice: a copy can afford that to avoid a mask."""
    if not isinstance(count, int) or not count % GRAIN:
        yield from lanes(count)
    elif count < GRAIN:
        yield from each(count)
    else:
        yield from lanes(count - count % GRAIN)
        yield from (count - GRAIN + lane for lane in lanes(GRAIN))


def _pieces(shape: Position, is_long: bool) -> tuple[Index, Callable[[Index], Iterator[Position]]]:
    """How many rows `shape` has, or pieces of rows if it `is_long`, and each one's positions."""
    inner = inner_axis(shape)
    width, after = shape[inner], (0,) * (len(shape) - inner - 1)
    counts = (*shape[:inner], ceil_divide(width, PIECE) if is_long else 1)
    whole = is_one(counts[-1])

    def positions(flat: Index) -> Iterator[Position]:
        *row, piece = unflatten(flat, counts)
        for lane in covering(width if whole else least(width - piece * PIECE, PIECE)):
            yield (*row, piece * PIECE + lane, *after)

    return volume(counts), positions
