"""Attention for any device and head size: one query at a time, with an online softmax."""

import math
from collections.abc import Sequence

from sampan.kernels.buffers import Buffer
from sampan.kernels.functions import decay
from sampan.kernels.loops import Variable, lanes, parallel, require, row_sum, serial
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, fma, greatest, least, maximum, select
from sampan.ops.attention import Attention, PerQuery

SUMS = 256  # A head that is wider is done in several rounds.


def span(offsets: Buffer, sequence: Index, tokens: Index) -> tuple[Value, Value]:
    """Where a sequence starts and stops. One that is out of bounds is a fault, and is empty."""
    start, stop = offsets[sequence], offsets[sequence + 1]
    inside = (start >= 0) & (start <= stop) & (stop <= tokens)
    require(inside, stop, tokens)
    return start, select(inside, stop, start)


class Scoring:
    """From the product of a query and a key to their score, in one batch row and head."""

    def __init__(self, op: Attention, tensors: Sequence[Buffer], batch: Index, head: Index) -> None:
        self._op, self._batch, self._head = op, batch, head
        self._bias, self._scale, _, *self._extras = tensors[3:-1]

    def of_query(self, query: Index) -> Value | None:
        """What a score needs to know of its query."""
        return self._extras[0][self._batch, query] if self._extras else None

    def __call__(self, dot: Value, of_query: Value | None, key: Index) -> Value:
        scale, bias = self._scale[()], self._bias[self._batch, key]
        if of_query is not None and self._op.per_query is PerQuery.GATE:
            bias = fma(of_query, bias, (1 - of_query) * self._extras[1][()])
        elif of_query is not None:
            _, columns, pairs = self._extras
            places = of_query, columns[self._batch, key]
            row, column = (least(greatest(x, 0), pairs.shape[1] - 1) for x in places)
            score = fma(dot, scale, pairs[self._head, row, column])
            return select(bias != 0, bias, score) if self._op.fills else score + bias
        return select(bias != 0, bias, dot * scale) if self._op.fills else fma(dot, scale, bias)


def shift_for(top: Value) -> Value:
    """What to subtract from scores. While all are -inf that is 0, as -inf - -inf would be NaN."""
    return select(top == -math.inf, 0, top)


@kernel(Attention)
def attention(op: Attention, *tensors: Buffer) -> None:
    query, key, value, _, _, offsets, *_, result = tensors
    batches, tokens, heads, size = key.shape
    dtype = query.dtype.wide
    for batch, sequence, head in parallel(batches, offsets.shape[0] - 1, heads, cost=tokens * size):
        start, stop = span(offsets, sequence, tokens)
        sums, scoring = Buffer.local(dtype, SUMS), Scoring(op, tensors, batch, head)
        for i in [sequence] if op.single else serial(start, stop):
            for first in serial(0, size, SUMS):
                count = least(size - first, SUMS)
                top, total = Variable(-math.inf, dtype), Variable(0, dtype)
                for d in lanes(count):
                    sums[d] = 0
                for j in serial(start, stop):
                    dot = row_sum(
                        size, dtype, lambda d: query[batch, i, head, d] * key[batch, j, head, d]
                    )
                    score = scoring(dot, scoring.of_query(i), j)
                    before, top.value = top.value, maximum(top.value, score)
                    kept, weight = (decay(x - shift_for(top.value)) for x in (before, score))
                    total.value = fma(total.value, kept, weight)
                    for d in lanes(count):
                        sums[d] = fma(weight, value[batch, j, head, first + d], sums[d] * kept)
                for d in lanes(count):
                    result[batch, i, head, first + d] = sums[d] / total.value
