"""Kernels that read or write at coordinates which are data."""

import operator
from collections.abc import Callable, Iterator, Sequence

from sampan.core.dtype import boolean, int64
from sampan.kernels.buffers import Buffer
from sampan.kernels.loops import Position, is_one, lanes, pieces, require, serial, volume, when
from sampan.kernels.registry import kernel
from sampan.kernels.values import Value, as_value, maximum, minimum, select
from sampan.ops.picking import Pick, Put

COLUMNS = 256  # Of a task's. It rereads every index, so it needs a few cache lines for each.

COMBINE: dict[str, Callable[[Value, Value], Value]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "minimum": minimum,
    "maximum": maximum,
}


def _address(table: Buffer, indices: Sequence[Buffer], at: Position) -> tuple[Position, Value]:
    """The coordinates that the indices hold, and whether all are inside, as is required."""
    coordinates, all_inside = [], as_value(True, boolean)
    for buffer, limit in zip(indices, table.shape, strict=False):
        index = buffer[at].to(int64)
        require(inside := (index >= -limit) & (index < limit), index, limit)
        coordinates.append(select(index < 0, index + limit, index))
        all_inside &= inside
    return tuple(coordinates), all_inside


def _in_order(shape: Position) -> Iterator[Position]:
    if not shape:
        yield ()
        return
    for first in [0] if is_one(shape[0]) else serial(0, shape[0]):
        for rest in _in_order(shape[1:]):
            yield (first, *rest)


@kernel(Pick)
def pick(op: Pick, position: Position, table: Buffer, *indices: Buffer) -> Value:
    rank = len(indices[0].shape)
    coordinates, inside = _address(table, indices, position[:rank])
    return table.get((*coordinates, *position[rank:]), inside)


@kernel(Put)
def put(op: Put, table: Buffer, values: Buffer, *tensors: Buffer) -> None:
    # Threads share out the columns and each goes through every index, so the order is fixed.
    *indices, result = tensors
    spread = indices[0].shape
    for columns, count in pieces(result.shape[len(indices) :], COLUMNS, cost=volume(spread)):
        for position in _in_order(spread):
            coordinates, inside = _address(result, indices, position)
            with when(inside):
                for lane in lanes(count):
                    target = (*coordinates, *columns(lane))
                    value = values[(*position, *columns(lane))]
                    if op.combine != "assign":
                        value = COMBINE[op.combine](result[target], value)
                    result[target] = value
