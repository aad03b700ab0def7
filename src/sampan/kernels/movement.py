"""Kernels that copy elements to other positions."""

from collections.abc import Iterable, Iterator
from typing import Any

from sampan.core.dtype import boolean
from sampan.kernels.buffers import Buffer, Source
from sampan.kernels.loops import (
    PIECE,
    Position,
    inner_axis,
    is_one,
    lanes,
    parallel,
    serial,
    sizes,
    unflatten,
    volume,
)
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value, ceil_divide, least
from sampan.ops.slicing import Concat, Unslice

SHARE = 4 * PIECE  # The elements of a long row of a concatenation that one task copies.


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
    length = volume(result.shape[axis:])
    shares = ceil_divide(length, SHARE)
    for *outer, share in parallel(*result.shape[:axis], shares, cost=least(length, SHARE)):
        start: Index = 0
        for part in parts:
            for first, *rest in _share_of(part.shape[axis:], share, shares):
                result[(*outer, start + first, *rest)] = part[(*outer, first, *rest)]
            start += part.shape[axis]


def _share_of(shape: Position, share: Index, shares: Index) -> Iterator[Position]:
    """The positions in one of `shares` equal runs of rows, or of pieces of long rows."""
    inner = inner_axis(shape)
    width, after = shape[inner], (0,) * (len(shape) - inner - 1)
    pieces = 1 if is_one(shares) else ceil_divide(width, PIECE)
    units = (*shape[:inner], pieces)
    count = volume(units)
    if is_one(shares):
        flats: Iterable[Index] = [0] if is_one(count) else serial(0, count)
    else:
        flats = serial(count * share // shares, count * (share + 1) // shares)
    for flat in flats:
        *row, piece = unflatten(flat, units)
        for lane in lanes(width if is_one(pieces) else least(width - piece * PIECE, PIECE)):
            yield (*row, piece * PIECE + lane, *after)
