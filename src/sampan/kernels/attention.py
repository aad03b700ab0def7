"""Attention for any device and head size: one query at a time, with an online softmax."""

import math

from sampan.kernels.buffers import Buffer
from sampan.kernels.functions import decay
from sampan.kernels.loops import Variable, lanes, parallel, require, row_sum, serial
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, fma, least, maximum, select
from sampan.ops.attention import Attention

SUMS = 256  # A head that is wider is done in several rounds.


def span(offsets: Buffer, sequence: Index, tokens: Index) -> tuple[Value, Value]:
    """Where a sequence starts and stops. One that is out of bounds is a fault, and is empty."""
    start, stop = offsets[sequence], offsets[sequence + 1]
    inside = (start >= 0) & (start <= stop) & (stop <= tokens)
    require(inside, stop, tokens)
    return start, select(inside, stop, start)


def biased(op: Attention, score: Value, scale: Value, bias: Value) -> Value:
    return select(bias != 0, bias, score * scale) if op.fills else fma(score, scale, bias)


def shift_for(top: Value) -> Value:
    """What to subtract from scores. While all are -inf that is 0, as -inf - -inf would be NaN."""
    return select(top == -math.inf, 0, top)


@kernel(Attention)
def attention(op: Attention, *tensors: Buffer) -> None:
    query, key, value, bias, scale, offsets, result = tensors
    batches, tokens, heads, size = query.shape
    dtype = query.dtype.wide
    for batch, sequence, head in parallel(batches, offsets.shape[0] - 1, heads, cost=tokens * size):
        start, stop = span(offsets, sequence, tokens)
        sums = Buffer.local(dtype, SUMS)
        for i in serial(start, stop):
            for first in serial(0, size, SUMS):
                count = least(size - first, SUMS)
                top, total = Variable(-math.inf, dtype), Variable(0, dtype)
                for d in lanes(count):
                    sums[d] = 0
                for j in serial(start, stop):
                    dot = row_sum(
                        size, dtype, lambda d: query[batch, i, head, d] * key[batch, j, head, d]
                    )
                    score = biased(op, dot, scale[()], bias[batch, j])
                    before, top.value = top.value, maximum(top.value, score)
                    kept, weight = (decay(x - shift_for(top.value)) for x in (before, score))
                    total.value = fma(total.value, kept, weight)
                    for d in lanes(count):
                        sums[d] = fma(weight, value[batch, j, head, first + d], sums[d] * kept)
                for d in lanes(count):
                    result[batch, i, head, first + d] = sums[d] / total.value
