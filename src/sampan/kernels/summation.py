"""The kernel of sums, and the loops that all reductions share with it."""

from collections.abc import Callable
from functools import partial

from sampan.kernels.buffers import Buffer, Source
from sampan.kernels.loops import (
    Position,
    Variable,
    elements,
    inner_axis,
    parallel,
    reduce,
    serial,
    unflatten,
    volume,
)
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value, least
from sampan.ops.reductions import Sum

# Sums are taken in blocks, and then over the blocks, so that a long one keeps its low bits.
ROWS_IN_BLOCK = 256
COLUMNS_IN_BLOCK = 4096

Combine = Callable[[Value, Value], Value]


@kernel(Sum)
def sum_axes(op: Sum, x: Source, result: Buffer) -> None:
    reduce_axes(op.axes, x, result, 0, Value.__add__)


def reduce_axes(
    axes: tuple[int, ...], x: Source, result: Buffer, neutral: float, combine: Combine
) -> None:
    """Lanes run along the last axis: as partial results if it is reduced, and as results if not."""
    last = inner_axis(x.shape)
    outer = [dim if axis in axes and axis != last else 1 for axis, dim in enumerate(x.shape)]
    cost = volume([x.shape[axis] for axis in axes])

    def fold(start: Index, stop: Index, step: int, term: Callable[[Value], Value]) -> Value:
        total = Variable(neutral, x.dtype.wide)
        for index in serial(start, stop, step):
            total.value = combine(total.value, term(index))
        return total.value

    def over_rows(position: Position) -> Value:
        def row(flat: Value) -> Value:
            return x[tuple(a + b for a, b in zip(position, unflatten(flat, outer), strict=True))]

        def block(start: Value) -> Value:
            return fold(start, least(start + ROWS_IN_BLOCK, volume(outer)), 1, row)

        if not set(axes) - {last}:
            return x[position]
        return fold(0, volume(outer), ROWS_IN_BLOCK, block)

    def over_columns(position: Position, start: Value) -> Value:
        def column(lane: Index) -> Value:
            return over_rows((*position[:last], start + lane, *position[last + 1 :]))

        count = least(x.shape[last] - start, COLUMNS_IN_BLOCK)
        return reduce(count, as_value(neutral, x.dtype.wide), combine, column)

    if last in axes:
        for position in parallel(*result.shape, cost=cost):
            total = fold(0, x.shape[last], COLUMNS_IN_BLOCK, partial(over_columns, position))
            result[position] = total
    else:
        for position in elements(result.shape, piece=32, cost=cost):
            result[position] = over_rows(position)
