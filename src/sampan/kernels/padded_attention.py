"""Attention over padded batches, a block of queries by a block of keys at a time.

The softmax is online. The gradient scores each block again, once for the queries and once for the
keys and values, so that one task sums each result in float32 and rounds it once.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from sampan.core.dtype import int64
from sampan.kernels.attention import shift_for
from sampan.kernels.blocks import Blocks, Matrix
from sampan.kernels.buffers import Buffer
from sampan.kernels.functions import decay
from sampan.kernels.loops import lanes, parallel, reduce, require, row_sum, serial, when
from sampan.kernels.registry import kernel
from sampan.kernels.values import (
    Index,
    Value,
    as_value,
    at_least,
    ceil_divide,
    greatest,
    least,
    select,
)
from sampan.ops.padded_attention import (
    AttentionKeyValueGradient,
    AttentionQueryGradient,
    AttentionStatistics,
    PaddedAttention,
)
from sampan.ops.padded_scores import OverPaddedScores

QUERIES = 128  # They share the cost of widening and transposing a block of keys.
KEY_ELEMENTS = 1 << 14  # A block of keys takes 64 KiB, so that all of a task's blocks stay in L2.


class Scores:
    """The scores of the queries and the keys that were loaded last, in one batch entry."""

    def __init__(
        self, op: OverPaddedScores, blocks: Blocks, inputs: Sequence[Buffer], batch: Index
    ) -> None:
        self.op, self.blocks, self.batch = op, blocks, batch
        self.query, self.key, self.value, lengths, key_lengths, *self.masks = inputs
        self.length = self._checked(lengths, self.query, 2)
        self.key_length = self._checked(key_lengths, self.key, 3)
        self.heads_in_group = self.query.shape[1] // greatest(self.key.shape[1], 1)
        self.capacity = block_keys(op)
        self.queries, self.keys = blocks.new(QUERIES, op.size), blocks.new(op.size, self.capacity)
        self.scores = blocks.new(QUERIES, self.capacity)

    def _checked(self, lengths: Buffer, x: Buffer, mask_axis: int) -> Value:
        """A length that is out of bounds is a fault, and counts as 0."""
        length, limit = lengths[self.batch].to(int64), x.shape[2]
        for mask in self.masks:
            limit = least(limit, mask.shape[mask_axis])
        inside = (length >= 0) & (length <= limit)
        require(inside, length, limit)
        return select(inside, length, 0)

    def of_queries(self, x: Buffer) -> Matrix:
        return lambda i, d: x[self.batch, self.head, self.first + i, d]

    def of_keys(self, x: Buffer) -> Matrix:
        return lambda j, d: x[self.batch, self.key_head, self.first_key + j, d]

    def load_queries(self, head: Index, first: Index) -> None:
        self.head, self.first = head, first
        self.rows = greatest(least(self.length - first, QUERIES), 0)
        query, size = self.of_queries(self.query), self.op.size
        self.blocks.load(self.queries, self.rows, size, lambda i, d: query(i, d) * self.op.scale)

    def load_keys(self, head: Index, first: Index, stop: Index) -> None:
        self.key_head, self.first_key = head, first
        self.count = greatest(least(stop - first, self.capacity), 0)
        self.blocks.load_transposed(self.keys, self.count, self.op.size, self.of_keys(self.key))

    def each_block_of_keys(self) -> Iterator[None]:
        """Load in turn the keys that these queries see."""
        stop = least(self.key_length, self.first + self.rows) if self.op.causal else self.key_length
        for first in serial(0, select(as_value(self.rows) > 0, stop, 0), self.capacity):
            self.load_keys(self.head // self.heads_in_group, first, stop)
            yield

    def scored_rows(self) -> Iterator[Value]:
        scores = self.scores
        shape = self.rows, self.op.size, self.count
        self.blocks.multiply(scores, shape, self.queries.at, self.keys)
        for i in serial(0, self.rows):
            for mask in self.masks:
                for j in lanes(self.count):
                    scores[i, j] += self.of_queries(mask)(i, self.first_key + j)
            if self.op.causal:
                seen = greatest(self.first + i + 1 - self.first_key, 0)
                for j in lanes(greatest(self.count - seen, 0)):
                    scores[i, seen + j] = -math.inf
            yield i


def block_keys(op: OverPaddedScores) -> int:
    return min(max(KEY_ELEMENTS // max(op.size, op.value_size, 1) // 64, 1), 4) * 64


def _query_tasks(
    op: OverPaddedScores, blocks: Blocks, inputs: Sequence[Buffer]
) -> Iterator[Scores]:
    batches, heads, tokens, _ = inputs[0].shape
    count, cost = ceil_divide(tokens, QUERIES), least(tokens, QUERIES) * inputs[1].shape[2]
    for batch, head, block in parallel(batches, heads, count, cost=cost):
        scores = Scores(op, blocks, inputs, batch)
        scores.load_queries(head, (count - 1 - block) * QUERIES)  # If causal, the longest first.
        yield scores


def _stored_rows(
    s: Scores, result: Buffer
) -> Iterator[tuple[Value, Callable[[Index, Value], None]]]:
    """Each real query, and a function that stores a column of it. Padded ones are zeroed."""
    for i in serial(0, s.rows):
        yield i, lambda d, x: result.__setitem__((s.batch, s.head, s.first + i, d), x)
    for token in serial(s.first + s.rows, least(s.first + QUERIES, result.shape[2])):
        for d in lanes(result.shape[3]):
            result[s.batch, s.head, token, d] = 0


def _attend(s: Scores) -> tuple[Buffer, Buffer, Buffer]:
    """Each query's sum of values under exp(score - shift), that shift, and the share to take."""
    blocks, dtype, size, scores = s.blocks, s.blocks.dtype, s.op.value_size, s.scores
    values, sums = blocks.new(s.capacity, size), blocks.new(QUERIES, size)
    top, total, kept = (Buffer.local(dtype, QUERIES) for _ in range(3))
    lowest = as_value(-math.inf, dtype)
    blocks.clear(sums, s.rows, size)
    for i in lanes(s.rows):
        top[i], total[i] = lowest, 0
    for _ in s.each_block_of_keys():
        for i in s.scored_rows():
            highest = at_least(top[i], reduce(s.count, lowest, at_least, lambda j: scores[i, j]))
            shift = shift_for(highest)

            def weigh(j: Index) -> Value:
                scores[i, j] = weight = decay(scores[i, j] - shift)
                return weight

            kept[i] = decay(top[i] - shift)
            top[i], total[i] = highest, total[i] * kept[i] + row_sum(s.count, dtype, weigh)
        blocks.load(values, s.count, size, s.of_keys(s.value))
        shape = s.rows, s.count, size
        blocks.multiply(sums, shape, scores.at, values, lambda i, d: sums[i, d] * kept[i])
    for i in lanes(s.rows):
        top[i], total[i] = shift_for(top[i]), select(total[i] == 0, 0, 1 / total[i])
    return sums, top, total


@kernel(PaddedAttention)
def padded_attention(op: PaddedAttention, *tensors: Buffer, way: type[Blocks] = Blocks) -> None:
    *inputs, result = tensors
    for s in _query_tasks(op, way(result.dtype.wide), inputs):
        sums, _, share = _attend(s)
        for i, store in _stored_rows(s, result):
            for d in lanes(op.value_size):
                store(d, sums[i, d] * share[i])


@kernel(AttentionStatistics)
def statistics(op: AttentionStatistics, *tensors: Buffer, way: type[Blocks] = Blocks) -> None:
    grad, *inputs, result = tensors
    for s in _query_tasks(op, way(result.dtype), inputs):
        (sums, shift, share), pull = _attend(s), s.of_queries(grad)
        for i, store in _stored_rows(s, result):
            along = row_sum(op.value_size, result.dtype, lambda d: sums[i, d] * pull(i, d))
            for column, value in enumerate([shift[i], share[i], along * share[i]]):
                store(column, value)


def _score_gradient(s: Scores, pulls: Buffer, values: Buffer, statistics: Buffer) -> Buffer:
    """The scores' gradient, from the result's and the transposed values. Scores become weights."""
    by_score = s.blocks.new(QUERIES, s.capacity)
    s.blocks.multiply(by_score, (s.rows, s.op.value_size, s.count), pulls.at, values)
    for i in s.scored_rows():
        shift, share, along = (s.of_queries(statistics)(i, column) for column in range(3))
        for j in lanes(s.count):
            s.scores[i, j] = weight = decay(s.scores[i, j] - shift) * share
            by_score[i, j] = weight * (by_score[i, j] - along)
    return by_score


@kernel(AttentionQueryGradient)
def query_gradient(
    op: AttentionQueryGradient, *tensors: Buffer, way: type[Blocks] = Blocks
) -> None:
    grad, statistics, *inputs, result = tensors
    blocks = way(result.dtype.wide)
    for s in _query_tasks(op, blocks, inputs):
        pulls, sums = blocks.new(QUERIES, op.value_size), blocks.new(QUERIES, op.size)
        keys, values = blocks.new(s.capacity, op.size), blocks.new(op.value_size, s.capacity)
        blocks.load(pulls, s.rows, op.value_size, s.of_queries(grad))
        blocks.clear(sums, s.rows, op.size)
        for _ in s.each_block_of_keys():
            blocks.load(keys, s.count, op.size, s.of_keys(s.key))
            blocks.load_transposed(values, s.count, op.value_size, s.of_keys(s.value))
            by_score = _score_gradient(s, pulls, values, statistics)
            shape = s.rows, s.count, op.size
            blocks.multiply(sums, shape, by_score.at, keys, sums.at)
        for i, store in _stored_rows(s, result):
            for d in lanes(op.size):
                store(d, sums[i, d] * op.scale)


@kernel(AttentionKeyValueGradient)
def key_value_gradient(
    op: AttentionKeyValueGradient, *tensors: Buffer, way: type[Blocks] = Blocks
) -> None:
    grad, statistics, *inputs, result = tensors
    (batches, heads, tokens, _), capacity = result.shape, block_keys(op)
    blocks, sizes = way(result.dtype.wide), (op.size, op.value_size)
    cost = least(tokens, capacity) * grad.shape[2]
    for batch, head, block in parallel(batches, heads, ceil_divide(tokens, capacity), cost=cost):
        s, first = Scores(op, blocks, inputs, batch), block * capacity
        pulls, values = blocks.new(QUERIES, op.value_size), blocks.new(op.value_size, capacity)
        totals, stored = (
            [blocks.new(capacity, size) for size in sizes],
            least(tokens - first, capacity),
        )
        for sums, size in zip(totals, sizes, strict=True):
            blocks.clear(sums, stored, size)
        s.load_keys(head, first, s.key_length)
        blocks.load_transposed(values, s.count, op.value_size, s.of_keys(s.value))
        with when(as_value(s.count) > 0):
            for query_head in serial(head * s.heads_in_group, (head + 1) * s.heads_in_group):
                for first_query in serial(first if op.causal else 0, s.length, QUERIES):
                    s.load_queries(query_head, first_query)
                    blocks.load(pulls, s.rows, op.value_size, s.of_queries(grad))
                    lefts = _score_gradient(s, pulls, values, statistics), s.scores
                    for sums, size, left, right in zip(
                        totals, sizes, lefts, (s.queries, pulls), strict=True
                    ):
                        shape = s.count, s.rows, size
                        blocks.multiply(sums, shape, lambda j, i: left[i, j], right, sums.at)
        for j in serial(0, stored):
            for sums, size, edge in zip(totals, sizes, (0, op.size), strict=True):
                for d in lanes(size):
                    result[batch, head, first + j, edge + d] = sums[j, d]
