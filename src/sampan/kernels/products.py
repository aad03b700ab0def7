"""Matrix products in their plainest form, which any device can run, and packing."""

from collections.abc import Callable, Iterator, Sequence

from sampan.core.dtype import bfloat16, float32
from sampan.kernels import halves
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
from sampan.kernels.values import Index, Value, as_value, ceil_divide, fma, least, select
from sampan.ops.panels import Pack, PackedMatmul, PackPairs, PairedMatmul, PanelProduct
from sampan.ops.products import BareMatmul, Matmul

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


def columns_of(
    op: PanelProduct, x: Buffer, panels: Buffer, result: Sink
) -> Iterator[tuple[Position, Position, Index, Position]]:
    """For each element of the result: its row of x, its panel, its column there, and its place."""
    columns, cost = result.shape[-1], op.width * x.shape[-1]
    outer = (*batch_axes(x, panels, result), x.shape[-2], ceil_divide(columns, op.width))
    for *batch, i, panel in parallel(*outer, cost=cost):
        row = result_row(result, tuple(batch), i)
        for j in lanes(least(columns - panel * op.width, op.width)):
            yield (*batch, i), (*batch, panel), j, (*row, panel * op.width + j)


@kernel(PackedMatmul)
def packed_matmul(op: PackedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    for row, panel, j, position in columns_of(op, x, panels, result):
        result[position] = _dot(x, row, lambda k: panels[(*panel, k, j)])


@kernel(PairedMatmul)
def paired_matmul(op: PairedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    for row, panel, j, position in columns_of(op, x, panels, result):
        total = Variable(0, float32)
        for k in serial(0, x.shape[-1]):
            left = halves.widen(halves.narrow(x[(*row, k)].to(float32), bfloat16), bfloat16)
            low, high = halves.split(panels[(*panel, k >> 1, j)])
            total.value = fma(left, select(k & 1 == 0, low, high), total.value)
        result[position] = total.value


def paired_step(term: Callable[[Index], Value], k: Index, depth: Index) -> Value:
    """Terms 2k and 2k + 1 in a word. An odd depth ends in a zero."""
    word = halves.paired(term(2 * k), term(least(2 * k + 1, depth - 1)))
    return select(as_value(2 * k + 1) < depth, word, word & 0xFFFF)


def step_reader(op: Pack | PackPairs, y: Source) -> Callable[[Position, Index, Index], Value]:
    """What a panel holds, by the batch, the step and the column."""
    depth = y.shape[-2]

    def pair(batch: Position, k: Index, j: Index) -> Value:
        return paired_step(lambda term: y[(*batch, term, j)], k, depth)

    return pair if isinstance(op, PackPairs) else lambda batch, k, j: y[(*batch, k, j)]


@kernel(PackPairs)
@kernel(Pack)
def pack(op: Pack | PackPairs, y: Source, result: Buffer) -> None:
    (*batches, panels, steps, _), columns, step = result.shape, y.shape[-1], step_reader(op, y)
    outer = (*batches, ceil_divide(steps, PACKED_DEPTH), panels)
    for *batch, block, panel in parallel(*outer, cost=PACKED_DEPTH * op.width):
        first, start = panel * op.width, block * PACKED_DEPTH
        count = as_value(least(columns - first, op.width))
        for k in serial(start, least(start + PACKED_DEPTH, steps)):
            with when(count == op.width):
                for j in lanes(op.width):
                    result[(*batch, panel, k, j)] = step(tuple(batch), k, first + j)
            with when(count < op.width):
                for j in lanes(op.width):
                    result[(*batch, panel, k, j)] = 0
                for j in lanes(count):
                    result[(*batch, panel, k, j)] = step(tuple(batch), k, first + j)
