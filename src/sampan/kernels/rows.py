"""Kernels that reduce along rows or columns."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from sampan.kernels.buffers import Buffer, Source
from sampan.kernels.functions import decay
from sampan.kernels.loops import (
    Position,
    Variable,
    elements,
    inner_axis,
    lanes,
    parallel,
    reduce,
    row_max,
    row_sum,
    serial,
    unflatten,
    volume,
)
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value, fma, least, maximum, sqrt
from sampan.ops.normalisation import LayerNorm, Softmax
from sampan.ops.reductions import Max, RunningSum, Sum

# Sums are taken in blocks, and then over the blocks, so that a long one keeps its low bits.
ROWS_IN_BLOCK = 256
COLUMNS_IN_BLOCK = 4096

Combine = Callable[[Value, Value], Value]


@kernel(Sum)
def sum_axes(op: Sum, x: Source, result: Buffer) -> None:
    _reduce_axes(op.axes, x, result, 0, Value.__add__)


@kernel(Max)
def max_axes(op: Max, x: Source, result: Buffer) -> None:
    lowest = -math.inf if x.dtype.is_float else np.iinfo(x.dtype.host).min
    _reduce_axes(op.axes, x, result, lowest, maximum)


def _reduce_axes(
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


@kernel(RunningSum)
def running_sum(op: RunningSum, x: Source, result: Buffer) -> None:
    *rows, width = x.shape
    for row in parallel(*rows, cost=width):
        total = Variable(0, x.dtype.wide)
        for column in serial(0, width):
            total.value += x[(*row, column)]
            result[(*row, column)] = total.value


@kernel(Softmax)
def softmax(op: Softmax, x: Source, result: Buffer) -> None:
    *rows, width = x.shape
    for row in parallel(*rows, cost=4 * width):
        top = row_max(width, x.dtype.wide, lambda j: x[(*row, j)])
        scale = 1 / row_sum(width, x.dtype.wide, lambda j: decay(x[(*row, j)] - top))
        for j in lanes(width):
            result[(*row, j)] = decay(x[(*row, j)] - top) * scale


@kernel(LayerNorm)
def layer_norm(op: LayerNorm, x: Source, weight: Source, bias: Source, result: Buffer) -> None:
    *rows, width = x.shape
    dtype = x.dtype.wide
    for row in parallel(*rows, cost=2 * width):
        count = as_value(width).to(dtype)
        mean = row_sum(width, dtype, lambda j: x[(*row, j)]) / count
        # Centring first costs a second read, from L1. E[x^2] - mean^2 would cancel.
        variance = row_sum(width, dtype, lambda j: _square(x[(*row, j)] - mean)) / count
        scale = 1 / sqrt(variance + op.epsilon)
        for j in lanes(width):
            result[(*row, j)] = fma(
                (x[(*row, j)] - mean) * scale, weight[j].to(dtype), bias[j].to(dtype)
            )


def _square(x: Value) -> Value:
    return x * x
