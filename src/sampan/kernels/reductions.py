"""Kernels of the reductions other than sums, and of scans."""

from sampan.kernels.buffers import Buffer, Source
from sampan.kernels.loops import Variable, parallel, reduce, serial
from sampan.kernels.registry import kernel
from sampan.kernels.summation import Combine, reduce_axes
from sampan.kernels.values import (
    Index,
    Value,
    as_value,
    at_least,
    at_most,
    maximum,
    minimum,
    select,
)
from sampan.ops.bounds import limits
from sampan.ops.extreme_places import Argmax
from sampan.ops.reductions import Max, Min, Prod
from sampan.ops.scans import RunningProduct, RunningSum


@kernel(Max)
def max_axes(op: Max, x: Source, result: Buffer) -> None:
    reduce_axes(op.axes, x, result, limits(x.dtype)[0], maximum)


@kernel(Min)
def min_axes(op: Min, x: Source, result: Buffer) -> None:
    reduce_axes(op.axes, x, result, limits(x.dtype)[1], minimum)


@kernel(Prod)
def prod_axes(op: Prod, x: Source, result: Buffer) -> None:
    reduce_axes(op.axes, x, result, 1, Value.__mul__)


@kernel(Argmax)
def argmax(op: Argmax, x: Source, result: Buffer) -> None:
    """Two passes in lanes, the second from cache, beat one that carries an index along."""
    *rows, width = x.shape
    worst, better = (0, at_least) if op.largest else (1, at_most)
    for row in parallel(*rows, cost=width):
        start = as_value(limits(x.dtype)[worst], x.dtype.wide)
        best = reduce(width, start, better, lambda column: x[(*row, column)])

        def place(column: Index) -> Value:
            return select(x[(*row, column)] == best, column, width)

        first = reduce(width, as_value(width), at_most, place)
        result[(*row, 0)] = select(first < width, first, 0)  # A row of NaN has no best.


def _scan(x: Source, result: Buffer, neutral: float, combine: Combine) -> None:
    *rows, width = x.shape
    for row in parallel(*rows, cost=width):
        total = Variable(neutral, x.dtype.wide)
        for column in serial(0, width):
            total.value = combine(total.value, x[(*row, column)])
            result[(*row, column)] = total.value


@kernel(RunningSum)
def running_sum(op: RunningSum, x: Source, result: Buffer) -> None:
    _scan(x, result, 0, Value.__add__)


@kernel(RunningProduct)
def running_product(op: RunningProduct, x: Source, result: Buffer) -> None:
    _scan(x, result, 1, Value.__mul__)
