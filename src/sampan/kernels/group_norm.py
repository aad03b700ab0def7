"""Kernels of group normalisation. A task has whole groups of one sample, which stay in cache.

E[x^2] - mean^2 takes one pass, but cancels if the mean is large. Such a group is summed a second
time, around the mean that the first pass found.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sampan.core.dtype import float64, int32
from sampan.kernels.buffers import Buffer
from sampan.kernels.loops import (
    Position,
    Variable,
    is_one,
    lanes,
    parallel,
    reduce_several,
    repeat_while,
    row_sum,
    serial,
    workers,
)
from sampan.kernels.registry import kernel
from sampan.kernels.summation import COLUMNS_IN_BLOCK, ROWS_IN_BLOCK
from sampan.kernels.values import (
    Index,
    Value,
    as_value,
    at_least,
    ceil_divide,
    fma,
    greatest,
    least,
    select,
    sqrt,
)
from sampan.ops.group_norm import (
    WIDEST_GROUP,
    GroupNorm,
    GroupNormGradient,
    GroupNormTerms,
    OverGroups,
)

STRIP_UNIT = 32  # Channels. Strips of such units are whole vectors and whole cache lines.
ROWS_AHEAD = 16  # The hardware does not see a strip's next rows coming.
ELEMENTS_AHEAD = 1024
FAR = 4  # With mean^2 up to this many variances, cancelling costs about two bits.

Terms = Callable[[Index, Position], Sequence[Value]]


@dataclass
class Strip:
    """A task's channels, which it counts from 0. Its vectors have a number for each."""

    op: OverGroups
    x: Buffer
    sample: Index
    first: Index
    count: Index
    capacity: int

    @property
    def places(self) -> Index:
        return self.x.shape[1 if self.op.last else 2]

    def vector(self) -> Buffer:
        return Buffer.local(self.x.dtype.wide, self.capacity)

    def own(self, parameter: Buffer, channel: Index) -> Value:
        return parameter[self.first + channel].to(self.x.dtype.wide)

    def at(self, channel: Index, place: Index) -> Position:
        inner = self.first + channel, place
        return (self.sample, *(inner[::-1] if self.op.last else inner))

    def elements(self) -> Iterator[tuple[Index, Position]]:
        """Each element's channel and position, in the order of memory."""
        counts = (self.places, self.count) if self.op.last else (self.count, self.places)
        for outer in serial(0, counts[0]):
            for inner in lanes(counts[1]):
                channel, place = (inner, outer) if self.op.last else (outer, inner)
                yield channel, self.at(channel, place)

    def sums(self, results: int, terms: Terms, read: Sequence[Buffer]) -> list[Buffer]:
        """Each channel's sums over the places of `terms`, which are made from what is `read`."""
        totals, parts = ([self.vector() for _ in range(results)] for _ in range(2))
        for c in lanes(self.count):
            for vector in totals + parts:
                vector[c] = 0
        if self.op.last:
            for start in serial(0, self.places, ROWS_IN_BLOCK):
                stop = least(start + ROWS_IN_BLOCK, self.places)
                for first in serial(start, stop, ROWS_AHEAD):  # So many are summed in registers.
                    for c in lanes(self.count):
                        held = [Variable(part[c], part.dtype) for part in parts]
                        for place in serial(first, least(first + ROWS_AHEAD, stop)):
                            for buffer in read:
                                buffer.prefetch(self.at(c, place + ROWS_AHEAD))
                            for each, term in zip(held, terms(c, self.at(c, place)), strict=True):
                                each.value += term
                        for part, each in zip(parts, held, strict=True):
                            part[c] = each.value
                for c in lanes(self.count):
                    for total, part in zip(totals, parts, strict=True):
                        total[c], part[c] = total[c] + part[c], 0
            return totals
        zero = as_value(0, self.x.dtype.wide)
        rows, length = self.count, self.places
        if len(read) == 1 and not is_one(length):
            # Only the group's total is wanted. If its channels follow each other, they are one row.
            joined = as_value(self.x.strides[1]) == length * self.x.strides[2]
            rows, length = select(joined, 1, rows), select(joined, rows * length, length)
        for c in serial(0, rows):
            for start in serial(0, length, COLUMNS_IN_BLOCK):
                count = least(length - start, COLUMNS_IN_BLOCK)

                def terms_at(lane: Index) -> Sequence[Value]:
                    for buffer in read:
                        buffer.prefetch(self.at(c, start + lane), beyond=ELEMENTS_AHEAD)
                    return terms(c, self.at(c, start + lane))

                block = reduce_several(count, zero, Value.__add__, terms_at, results)
                for total, term in zip(totals, block, strict=True):
                    total[c] += term
        return totals

    def means(self, total: Callable[[Index], Value]) -> Buffer:
        """For each channel, its group's mean, given each channel's `total` over the places."""
        means, width = self.vector(), self.op.width
        count = as_value(greatest(self.places * width, 1)).to(float64)
        for start in serial(0, self.count, width):
            group = row_sum(width, float64, lambda c: total(start + c).to(float64))
            mean = (group / count).to(means.dtype)
            for lane in lanes(width):
                means[start + lane] = mean
        return means

    def moments(self, grad: Buffer | None = None) -> list[Buffer]:
        """The mean, 1 / sqrt(variance + epsilon), and sums of grad * (x - mean) and of grad."""
        read = [self.x] if grad is None else [self.x, grad]
        pivot, mean, scale = self.vector(), self.vector(), self.vector()

        def terms(c: Index, at: Position) -> list[Value]:
            away = self.x[at] - pivot[c]
            return [away, away * away, *([] if grad is None else [grad[at] * away, grad[at]])]

        for c in lanes(self.count):
            pivot[c] = 0
        passes, far_channels = Variable(0), Variable(1, int32)
        with repeat_while(lambda: (far_channels.value != 0) & (passes.value < 2)):
            first, second, *by_grad = self.sums(2 * len(read), terms, read)
            offsets, squares = self.means(first.get), self.means(second.get)

            def settle(c: Index) -> Value:
                offset = offsets[c]
                variance = squares[c] - offset * offset
                mean[c] = pivot[c] + offset
                scale[c] = 1 / sqrt(at_least(variance, 0) + self.op.epsilon)
                if by_grad:
                    by_grad[0][c] -= offset * by_grad[1][c]
                is_far = ~(offset * offset <= FAR * variance)  # Or the squares overflowed.
                pivot[c] = select(is_far, mean[c], pivot[c])
                return is_far.to(int32)

            far_channels.value = row_sum(self.count, int32, settle)
            passes.value += 1
        return [mean, scale, *by_grad]


def strips(op: OverGroups, x: Buffer) -> Iterator[Strip]:
    """With channels last, rows are cut if there are fewer samples than workers. No sum changes."""
    batch, channels, places = x.shape[0], op.groups * op.width, x.shape[1 if op.last else 2]
    step: Index = op.width
    capacity = op.width
    if op.last:
        unit = min(math.lcm(op.width, STRIP_UNIT), channels)
        unit = unit if unit <= WIDEST_GROUP else op.width
        units = math.ceil(channels / unit)
        capacity = unit * min(units, WIDEST_GROUP // unit)
        step = least(unit * greatest(ceil_divide(units * batch, workers()), 1), capacity)
    for sample, part in parallel(batch, ceil_divide(channels, step), cost=2 * step * places):
        count = least(channels - part * step, step) if op.last else op.width
        yield Strip(op, x, sample, part * step, count, capacity)


@kernel(GroupNorm)
def group_norm(op: GroupNorm, x: Buffer, weight: Buffer, bias: Buffer, result: Buffer) -> None:
    result = result.streamed([x])
    for strip in strips(op, x):
        (mean, gain), shift = strip.moments(), strip.vector()
        for c in lanes(strip.count):
            gain[c], shift[c] = gain[c] * strip.own(weight, c), strip.own(bias, c)
        for c, at in strip.elements():
            if op.last:
                x.prefetch(at, beyond=ROWS_AHEAD * x.strides[1])
            result[at] = fma(x[at] - mean[c], gain[c], shift[c])


@kernel(GroupNormTerms)
def group_norm_terms(
    op: GroupNormTerms, grad: Buffer, x: Buffer, weight: Buffer, result: Buffer
) -> None:
    for strip in strips(op, x):
        mean, scale, along, pulls = strip.moments(grad)
        slope = strip.means(lambda c: along[c] * scale[c] * strip.own(weight, c))
        offset = strip.means(lambda c: pulls[c] * strip.own(weight, c))
        for c in lanes(strip.count):
            r = scale[c]
            factors = mean[c], r * strip.own(weight, c), -slope[c] * r * r, -offset[c] * r
            for row, value in enumerate([along[c] * r, pulls[c], *factors]):
                result[row, strip.sample, strip.first + c] = value


@kernel(GroupNormGradient)
def group_norm_gradient(op: GroupNormGradient, grad: Value, x: Value, *factors: Value) -> Value:
    mean, gain, slope, offset = factors
    return fma(grad, gain, fma(x - mean, slope, offset))
