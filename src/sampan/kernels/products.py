"""Matrix products in their plainest form, which any device can run, and packing."""

from collections.abc import Callable, Iterator, Sequence

from sampan.kernels.buffers import Buffer, Sink, Source
from sampan.kernels.loops import (
    Position,
    Variable,
    elements,
    lanes,
    parallel,
    repeat_while,
    serial,
    unflatten,
    when,
)
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value, ceil_divide, fma, least
from sampan.ops.products import BareMatmul, Matmul, Pack, PackedMatmul

PACKED_DEPTH = 32  # Rows of a matrix in one item of packing. Their cache lines stay in L1.


def _dot(x: Buffer, row: Position, column: Callable[[Value], Value]) -> Value:
    total = Variable(0, x.dtype.wide)
    for k in serial(0, x.shape[-1]):
        total.value = fma(x[(*row, k)], column(k), total.value)
    return total.value


@kernel(BareMatmul)
@kernel(Matmul)
def matmul(op: Matmul, x: Buffer, y: Buffer, result: Sink) -> None:
    for *batch, i, j in elements(result.shape, piece=256, cost=x.shape[-1]):
        result[(*batch, i, j)] = _dot(x, (*batch, i), lambda k: y[(*batch, k, j)])


def batch_axes(x: Buffer, panels: Buffer, result: Sink) -> Position:
    """The result's axes over which the right operand varies. With none, x is one matrix."""
    return result.shape[:-2] if len(x.shape) > 2 or len(panels.shape) > 3 else ()


def stretch(shape: Sequence[Index], start: Index, count: Index) -> Iterator[tuple[Value, Position]]:
    """`count` positions in row-major order, from `start` on, each with its number among them.

    A division costs as much as a short row, so there is one for each run along the last axis.
    """
    done = Variable(0, uniform=True)
    with repeat_while(lambda: done.value < count):
        first = done.value
        *outer, inner = unflatten(start + first, shape)
        run = least(shape[-1] - inner, count - first)
        for i in serial(0, run):
            yield first + i, (*outer, inner + i)
        done.value = first + run


def result_row(result: Sink, batch: Position, row: Index) -> Position:
    return (*batch, *unflatten(row, result.shape[len(batch) : -1]))


@kernel(PackedMatmul)
def packed_matmul(op: PackedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    columns, cost = result.shape[-1], op.width * x.shape[-1]
    outer = (*batch_axes(x, panels, result), x.shape[-2], ceil_divide(columns, op.width))
    for *batch, i, panel in parallel(*outer, cost=cost):
        row = result_row(result, tuple(batch), i)
        for j in lanes(least(columns - panel * op.width, op.width)):
            total = _dot(x, (*batch, i), lambda k: panels[(*batch, panel, k, j)])
            result[(*row, panel * op.width + j)] = total


@kernel(Pack)
def pack(op: Pack, y: Source, result: Buffer) -> None:
    *batches, depth, columns = y.shape
    outer = (*batches, ceil_divide(depth, PACKED_DEPTH), result.shape[-3])
    for *batch, block, panel in parallel(*outer, cost=PACKED_DEPTH * op.width):
        first, start = panel * op.width, block * PACKED_DEPTH
        count = as_value(least(columns - first, op.width))
        for k in serial(start, least(start + PACKED_DEPTH, depth)):
            with when(count == op.width):
                for j in lanes(op.width):
                    result[(*batch, panel, k, j)] = y[(*batch, k, first + j)]
            with when(count < op.width):
                for j in lanes(op.width):
                    result[(*batch, panel, k, j)] = 0
                for j in lanes(count):
                    result[(*batch, panel, k, j)] = y[(*batch, k, first + j)]
