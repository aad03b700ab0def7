"""Kernels of sliding windows, and convolutions in their plainest form, which any device can run."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from sampan.core.dtype import boolean
from sampan.kernels.buffers import Buffer, Sink
from sampan.kernels.loops import (
    Position,
    Variable,
    lanes,
    parallel,
    serial,
    sizes,
    unflatten,
    volume,
    when,
)
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value, ceil_divide, fma, least, select
from sampan.ops.filters import Convolve, DepthwiseConvolve, PackedConvolve
from sampan.ops.windows import Enlarge, Overlap, Patches, Sliding

STRIP = 8  # Two FMA units with a latency of 4 cycles need 8 independent sums.
PIECE = 8 * STRIP  # Pixels of a row in one item of work.


def within(position: Sequence[Index], shape: Sequence[Index]) -> Value:
    inside = as_value(True, boolean)
    for index, dim in zip(map(as_value, position), shape, strict=True):
        inside &= (index >= 0) & (index < dim)
    return inside


def pixel_under(op: Sliding, place: Sequence[Index], taps: Sequence[Index]) -> Position:
    """Where a tap of the window at `place` lies, along as many axes as are given."""
    axes = zip(place, taps, op.window.strides, op.window.dilations, sizes(op.before), strict=False)
    return tuple(
        (index if stride == 1 else index * stride) + (tap * gap - before)
        for index, tap, stride, gap, before in axes
    )


@kernel(Patches)
def patches(op: Patches, position: Position, x: Buffer) -> Value:
    n, *rest, channel = position
    pixel = pixel_under(op, rest[: op.window.rank], rest[op.window.rank :])
    inside = within(pixel, x.shape[1:-1])
    value = x.get((n, *pixel, channel), inside)
    return select(inside, value, op.fill) if op.fill else value


@kernel(Enlarge)
def enlarge(op: Enlarge, position: Position, x: Buffer) -> Value:
    return x[tuple(i if n == 1 else i // n for i, n in zip(position, op.factors, strict=True))]


@kernel(Overlap)
def overlap(op: Overlap, position: Position, patches: Buffer) -> Value:
    """Each pixel sums the taps that lie on it, so no two threads write one place."""
    n, *pixel, channel = position
    counts = patches.shape[1 : op.window.rank + 1]

    def candidates(axis: int) -> tuple[int, Callable[[Index], tuple[Value, Value, Value]]]:
        """How many taps may lie on the pixel; and of each, its window, itself, and if it does."""
        size, stride, gap = (each[axis] for each in op.window)
        padded = as_value(pixel[axis] + sizes(op.before)[axis])

        def candidate(k: Index) -> tuple[Value, Value, Value]:
            # With no dilation, only every stride-th tap can.
            tap = padded % stride + k * stride if gap == 1 else as_value(k)
            place = (padded - tap * gap) // stride
            exact = (tap >= 0) & (tap < size) & (place * stride + tap * gap == padded)
            return place, tap, exact & within([place], [counts[axis]])

        return -(-size // stride) if gap == 1 else size, candidate

    numbers, finders = zip(*map(candidates, range(op.window.rank)), strict=True)
    total = Variable(0, patches.dtype.wide)
    for flat in serial(0, math.prod(numbers)):
        found = (find(k) for find, k in zip(finders, unflatten(flat, numbers), strict=True))
        places, taps, valid = zip(*found, strict=True)
        *_, lies_on = itertools.accumulate(valid, Value.__and__)
        total.value += patches.get((n, *places, *taps, channel), lies_on)
    return total.value


def _covered(
    op: Sliding, x: Buffer, place: Sequence[Index]
) -> Iterator[tuple[Value, Position, Value]]:
    """Each tap's number, its pixel, and whether that is in the image."""
    for tap in serial(0, math.prod(op.window.size)):
        pixel = pixel_under(op, place, unflatten(tap, op.window.size))
        yield tap, pixel, within(pixel, x.shape[1:-1])


def _dot(
    op: Sliding,
    x: Buffer,
    row: Sequence[Index],
    channels: tuple[Index, Index],
    weight: Callable[[Value, Value], Value],
) -> Value:
    """A window, over some channels from a first one on, by the weight of each tap and channel."""
    (n, *place), (first, count) = row, channels
    total = Variable(0, x.dtype.wide)
    for tap, pixel, inside in _covered(op, x, place):
        for k in serial(0, count):
            total.value = fma(x.get((n, *pixel, first + k), inside), weight(tap, k), total.value)
    return total.value


@kernel(Convolve)
def convolve(op: Convolve, x: Buffer, weight: Buffer, result: Sink) -> None:
    groups, *_, inputs, outputs = weight.shape
    for *row, group in parallel(*result.shape[:-1], groups, cost=volume(weight.shape[1:])):
        for j in lanes(outputs):
            result[(*row, group * outputs + j)] = _dot(
                op,
                x,
                row,
                (group * inputs, inputs),
                lambda tap, k: weight[(group, *unflatten(tap, op.window.size), k, j)],
            )


@kernel(PackedConvolve)
def packed_convolve(op: PackedConvolve, x: Buffer, panels: Buffer, result: Sink) -> None:
    (groups, _, depth, _), [outputs] = panels.shape, sizes([op.outputs])
    inputs, count = depth // math.prod(op.window.size), ceil_divide(outputs, op.width)
    for *row, group, panel in parallel(*result.shape[:-1], groups, count, cost=depth * op.width):
        for j in lanes(least(outputs - panel * op.width, op.width)):
            result[(*row, group * outputs + panel * op.width + j)] = _dot(
                op,
                x,
                row,
                (group * inputs, inputs),
                lambda tap, k: panels[group, panel, tap * inputs + k, j],
            )


@kernel(DepthwiseConvolve)
def depthwise_convolve(op: DepthwiseConvolve, x: Buffer, weight: Buffer, result: Sink) -> None:
    """Lanes run along the channels. A strip of results shares each pixel that it loads."""
    *rows, width, channels = result.shape
    size, stride, gap = (each[-1] for each in op.window)
    cost = least(width, PIECE) * channels * (1 + math.prod(op.window.size) // 8)
    for n, *place, piece in parallel(*rows, ceil_divide(width, PIECE), cost=cost):
        for first in serial(piece * PIECE, least(piece * PIECE + PIECE, width), STRIP):
            left = first * stride - sizes(op.before)[-1]
            clear = (left >= 0) & (left + (STRIP - 1) * stride + op.window.spans[-1] <= x.shape[-2])
            for c in lanes(channels):
                sums = [Variable(0, x.dtype.wide) for _ in range(STRIP)]

                def add_row(taps: Position, row: Position, guarded: bool) -> None:
                    factors = [weight[(*taps, tap, c)] for tap in range(size)]
                    uses = sorted(
                        (i * stride + tap * gap, i, tap)
                        for i in range(STRIP)
                        for tap in range(size)
                    )
                    for column, sharing in itertools.groupby(uses, key=lambda use: use[0]):
                        inside = within([left + column], [x.shape[-2]]) if guarded else None
                        pixel = x.get((n, *row, left + column, c), inside)
                        for _, i, tap in sharing:
                            sums[i].value = fma(pixel, factors[tap], sums[i].value)

                for guarded in (False, True):
                    with when(~clear if guarded else clear):
                        for flat in serial(0, math.prod(op.window.size[:-1])):
                            taps = unflatten(flat, op.window.size[:-1])
                            row = pixel_under(op, place, taps)
                            with when(within(row, x.shape[1:-2])):
                                add_row(taps, row, guarded)
                for i, total in enumerate(sums):
                    with when(first + i < width):
                        result[(n, *place, first + i, c)] = total.value
