"""Kernels of the int8 products, in the words that `ops.quantised` describes."""

import math
from collections.abc import Callable, Iterator

from sampan.core.dtype import float32, int32, uint32
from sampan.kernels.buffers import Buffer, Sink, Source
from sampan.kernels.loops import (
    Variable,
    lanes,
    parallel,
    reduce,
    row_sum,
    serial,
    when,
)
from sampan.kernels.products import columns_of
from sampan.kernels.registry import kernel
from sampan.kernels.values import (
    Index,
    Value,
    as_value,
    at_least,
    at_most,
    call,
    fma,
    greatest,
    least,
    maximum,
    select,
)
from sampan.ops.quantised import (
    CODES,
    COLUMN_STEPS,
    LEAST_SCALE,
    ROW_STEPS,
    TRAILER,
    PackQuantised,
    QuantisedMatmul,
    QuantiseRows,
)


@kernel(QuantiseRows)
def quantise_rows(op: QuantiseRows, x: Source, result: Buffer) -> None:
    x = _in_float32(x)
    (rows, depth), steps = x.shape, result.shape[1] - TRAILER
    for [row] in parallel(rows, cost=2 * depth):
        high = reduce(depth, as_value(-math.inf, float32), at_least, lambda k: x[row, k])
        low = reduce(depth, as_value(math.inf, float32), at_most, lambda k: x[row, k])
        total = row_sum(depth, float32, lambda k: x[row, k])  # Those two pass over a NaN.
        scale = select(total == total, at_least((high - low) * (1 / ROW_STEPS), LEAST_SCALE), total)
        per_step = 1 / scale

        def code(term: Index) -> Value:
            # Adding 2^23 rounds to a whole number, and sets only bits that a shift will drop.
            return fma(x[row, term] - low, per_step, 2.0**23).bits_as(uint32)

        for k, terms in _steps(depth, steps):
            result[row, k] = _word(code, k, steps, terms)
        result[row, steps], result[row, steps + 1] = scale.bits_as(uint32), low.bits_as(uint32)


def _in_float32(x: Source) -> Source:
    return Source(float32, x.shape, lambda position: x[position].to(float32))


def _steps(depth: Index, steps: Index) -> Iterator[tuple[Index, Index]]:
    """Each step, and how many terms it has. The last few steps may lack some."""
    whole = greatest(depth - (CODES - 1) * steps, 0)
    yield from ((k, CODES) for k in lanes(whole))
    if not isinstance(whole, int) or whole != steps:
        yield from ((k, (depth - k + steps - 1) // steps) for k in serial(whole, steps))


def _word(code: Callable[[Index], Value], k: Index, steps: Index, terms: Index) -> Value:
    word = code(k) & 0xFF
    for byte in range(1, CODES):
        if isinstance(terms, int):
            word |= code(k + byte * steps) << 8 * byte
        else:
            word |= select(terms > byte, code(k + least(byte, terms - 1) * steps) << 8 * byte, 0)
    return word


@kernel(PackQuantised)
def pack_quantised(op: PackQuantised, y: Source, result: Buffer) -> None:
    y = _in_float32(y)
    (depth, columns), steps = y.shape, result.shape[1] - TRAILER
    for [panel] in parallel(result.shape[0], cost=depth * op.width):
        count = least(columns - panel * op.width, op.width)
        with when(as_value(count) < op.width):
            for k in serial(0, steps + TRAILER):
                for j in lanes(op.width):
                    result[panel, k, j] = 0
        for j in lanes(count):
            column = panel * op.width + j
            size, total = Variable(0, float32), Variable(0, int32)
            for k in serial(0, depth):
                size.value = maximum(size.value, abs(y[k, column]))
            scale = at_least(size.value / COLUMN_STEPS, LEAST_SCALE)

            def code(term: Index) -> Value:
                return call("roundeven", y[term, column] / scale).to(int32).bits_as(uint32) & 0xFF

            for k in serial(0, steps):
                terms = at_most((depth - k + steps - 1) // steps, CODES)
                result[panel, k, j] = word = _word(code, k, steps, terms)
                total.value = dot_bytes(as_value(0x01010101, uint32), word, total.value)
            result[panel, steps, j] = scale.bits_as(uint32)
            result[panel, steps + 1, j] = (total.value.to(float32) * scale).bits_as(uint32)


def dot_bytes(unsigned: Value, signed: Value, total: Value) -> Value:
    for shift in range(0, 32, 8):
        weight = (signed << 24 - shift).bits_as(int32) >> 24
        total += (unsigned >> shift & 0xFF).bits_as(int32) * weight
    return total


def dequantised(
    total: Value, x: Buffer, row: Index, panels: Buffer, at: tuple[Index, Index]
) -> Value:
    """The product's element, from the sum of its codes' products. `at` is a panel and a column."""
    steps, (panel, j) = x.shape[-1] - TRAILER, at
    scale, lowest = (x[row, steps + n].bits_as(float32) for n in range(TRAILER))
    column_scale, summed = (panels[panel, steps + n, j].bits_as(float32) for n in range(TRAILER))
    return fma(total.to(float32) * column_scale, scale, lowest * summed)


@kernel(QuantisedMatmul)
def quantised_matmul(op: QuantisedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    for (i,), (panel,), j, position in columns_of(op, x, panels, result):
        total = Variable(0, int32)
        for k in serial(0, x.shape[-1] - TRAILER):
            total.value = dot_bytes(x[i, k], panels[panel, k, j], total.value)
        result[position] = dequantised(total.value, x, i, panels, (panel, j))
