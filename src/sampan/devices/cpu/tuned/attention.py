"""The CPU's attention. Queries lie along the lanes, so the softmax never reduces across a vector.

Both products then read keys and values where they are, a number at a time, whatever the head size.
Keys are taken in blocks under an online softmax, so memory does not grow with the length.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

from sampan.core.dtype import bfloat16, float32, uint32
from sampan.devices.cpu.dots import dot_pairs
from sampan.devices.cpu.emitter import MOST_IN_TASK, cpu_emitter
from sampan.devices.cpu.tuned import tuned
from sampan.devices.cpu.tuned.operands import as_words, has_words
from sampan.devices.cpu.tuned.tile import MultiplyAdd, Tile, row_tiles
from sampan.kernels.attention import Scoring, attention, shift_for, span
from sampan.kernels.buffers import LINE_BYTES, Buffer
from sampan.kernels.functions import binary_decay
from sampan.kernels.loops import Variable, lanes, parallel, serial, when, workers
from sampan.kernels.products import paired_step
from sampan.kernels.values import Index, Value, at_least, at_most, ceil_divide, fma, greatest, least
from sampan.ops.attention import Attention

BLOCK_KEYS = 192  # Their weights for 32 queries take 24 KiB of L1.
QUERY_VECTORS = 2  # More would mostly be idle lanes, since most texts are short.
GREATEST_HEAD = 512
TASKS_PER_THREAD = 2
SQUARE = 8  # Queries and results are transposed in registers, this many by this many.
KEYS_AT_ONCE = 2  # An exponential is a long chain, which needs others beside it.
LOG2_E = math.log2(math.e)


@tuned(Attention)
def tuned_attention(op: Attention, *tensors: Buffer) -> None:
    query, key, _, _, _, offsets, *_ = tensors
    (batches, tokens, heads, size), isa = query.shape, cpu_emitter().isa
    is_tiled = query.dtype.wide is float32 and not op.single
    if not is_tiled or not isinstance(size, int) or size > GREATEST_HEAD:
        return attention(op, *tensors)
    is_paired = (
        query.dtype is bfloat16 and isa.multiplies_pairs and all(map(has_words, (query, key)))
    )

    sequences, width = offsets.shape[0] - 1, QUERY_VECTORS * isa.lanes
    # With fewer heads than tasks are wanted, a head's queries are dealt out among several.
    wanted = ceil_divide(TASKS_PER_THREAD * workers(), greatest(batches * sequences * heads, 1))
    parts = least(wanted, ceil_divide(tokens, width))
    for batch, sequence, head, part in parallel(
        batches, sequences, heads, parts, cost=MOST_IN_TASK
    ):
        start, stop = span(offsets, sequence, tokens)
        own = (_PairedHead if is_paired else _Head)(op, tensors, batch, head, size)
        for first_query in serial(start + part * width, stop, parts * width):
            own.load_queries(first_query, stop - 1)
            for first_key in serial(start, stop, BLOCK_KEYS):
                count = least(stop - first_key, BLOCK_KEYS)
                with when((first_query == start + part * width) | (stop - start > BLOCK_KEYS)):
                    own.load_values(first_key, count)
                own.score(first_key, count)
                own.weigh(count)
                own.accumulate(first_key, count, first_key > start)
            own.store_results(first_query, least(stop - first_query, width))


class _Head:
    """One head's work on a vector or two of queries."""

    terms = 1  # In a word.

    def __init__(
        self, op: Attention, tensors: Sequence[Buffer], batch: Index, head: Index, size: int
    ) -> None:
        self.size, self.width = size, QUERY_VECTORS * cpu_emitter().isa.lanes
        self.query, self.key, self.value, self.result = (
            _of_head(x, batch, head) for x in (*tensors[:3], tensors[-1])
        )
        self.multiply_add: MultiplyAdd = dot_pairs if self.terms > 1 else fma
        if self.terms > 1:
            self.query, self.key = as_words(self.query), as_words(self.key)
        self.scoring = Scoring(op, tensors, batch, head)
        self.of_query = Buffer.local(tensors[6].dtype.wide, self.width) if op.per_query else None
        self.queries = Buffer.local(self.query.dtype.wide, size + SQUARE, self.width)
        self.sums = Buffer.local(float32, size + SQUARE, self.width)
        self.scores = self.weights = Buffer.local(float32, BLOCK_KEYS, self.width)
        self.top, self.total, self.kept = (Buffer.local(float32, self.width) for _ in range(3))

    def load_queries(self, first: Value, last: Value) -> None:
        """Spare lanes repeat the last query."""
        steps = self.size // self.terms
        for i, d, lane in _squares(self.width, steps):
            inside = d + lane < steps if steps % SQUARE else None
            own = (at_most(first + i + n, last) for n in range(SQUARE))
            square = [self.query.get((token, d + lane), inside) for token in own]
            for n, vector in enumerate(cpu_emitter().transposed(square)):
                self.queries[d + n, i + lane] = vector
        for j in lanes(self.width):
            self.top[j], self.total[j] = -math.inf, 0
            if (
                self.of_query
                and (known := self.scoring.of_query(at_most(first + j, last))) is not None
            ):
                self.of_query[j] = known

    def load_values(self, first: Value, count: Index) -> None:
        """They are first read down their columns, which no prefetcher follows."""
        for j in serial(0, count):
            for d in range(0, self.size, LINE_BYTES // self.value.dtype.bytes):
                self.value.prefetch((first + j, d))

    def score(self, first: Value, count: Index) -> None:
        for _, tile, rows in row_tiles(count):
            keys = self.key.moved(first + tile, 0)

            def keep(j: int, i: Value, score: Value) -> None:
                own = None if self.of_query is None else self.of_query[i]
                self.scores[tile + j, i] = self.scoring(score, own, first + tile + j)

            Tile(
                QUERY_VECTORS,
                self.size // self.terms,
                left=lambda j, d: keys[j, d],
                right=lambda d, i: self.queries[d, i],
                initial=lambda j, i: 0,
                finish=keep,
                multiply_add=self.multiply_add,
            ).run(rows)

    def weigh(self, count: Index) -> None:
        """Set the weights to exp(score - top), and `kept` to the earlier blocks' factor."""
        emitter, keys = cpu_emitter(), range(KEYS_AT_ONCE)
        with emitter.vector(self.width) as i:
            for j in serial(count, ceil_divide(count, KEYS_AT_ONCE) * KEYS_AT_ONCE):
                self.scores[j, i] = -math.inf
            tops = [Variable(self.top[i], float32) for _ in keys]
            for j in serial(0, count, KEYS_AT_ONCE):
                for n, each in enumerate(tops):
                    each.value = at_least(each.value, self.scores[j + n, i])
            top = reduce(at_least, (each.value for each in tops))
            shift, added = shift_for(top), Variable(0, float32)
            for j in serial(0, count, KEYS_AT_ONCE):
                below = [(self.scores[j + n, i] - shift) * LOG2_E for n in keys]
                self.store_weights(j, i, weights := emitter.in_step(binary_decay, below))
                added.value += reduce(Value.__add__, weights)
            self.kept[i] = kept = binary_decay((self.top[i] - shift) * LOG2_E)
            self.top[i], self.total[i] = top, self.total[i] * kept + added.value

    def store_weights(self, first: Value, i: Value, weights: Sequence[Value]) -> None:
        for n, weight in enumerate(weights):
            self.weights[first + n, i] = weight

    def values_from(self, first: Value, column: Index) -> Buffer:
        return self.value.moved(first, column)

    def accumulate(self, first: Value, count: Index, has_sums: Value) -> None:
        for _, tile, rows in row_tiles(self.size):
            values = self.values_from(first, tile)

            def keep(d: int, i: Value, weighted: Value) -> None:
                self.sums[tile + d, i] = weighted

            Tile(
                QUERY_VECTORS,
                ceil_divide(count, self.terms),
                left=lambda d, j: values[j, d],
                right=lambda j, i: self.weights[j, i],
                initial=lambda d, i: self.sums.get((tile + d, i), has_sums) * self.kept[i],
                finish=keep,
                multiply_add=self.multiply_add,
            ).run(rows)

    def store_results(self, first: Value, count: Index) -> None:
        size = self.size
        results = Buffer.local(float32, self.width, size + SQUARE)
        for j in lanes(self.width):
            self.total[j] = 1 / self.total[j]
        for i, d, lane in _squares(count, size):
            share = self.total[i + lane]
            square = [self.sums.get((d + n, i + lane), d + n < size) * share for n in range(SQUARE)]
            for n, vector in enumerate(cpu_emitter().transposed(square)):
                results[i + n, d + lane] = vector
        for i in serial(0, count):
            for column in lanes(size):
                self.result[first + i, column] = results[i, column]


class _PairedHead(_Head):
    """With bfloat16's dot product. The weights are rounded for it, as on a GPU's tensor cores."""

    terms = 2

    def __init__(
        self, op: Attention, tensors: Sequence[Buffer], batch: Index, head: Index, size: int
    ) -> None:
        super().__init__(op, tensors, batch, head, size)
        self.weights = Buffer.local(uint32, BLOCK_KEYS // 2, self.width)
        self.pairs = Buffer.local(uint32, BLOCK_KEYS // 2, size)

    def load_values(self, first: Value, count: Index) -> None:
        for j in serial(0, ceil_divide(count, 2)):
            for d in lanes(self.size):
                self.pairs[j, d] = paired_step(lambda key: self.value[first + key, d], j, count)

    def store_weights(self, first: Value, i: Value, weights: Sequence[Value]) -> None:
        # Ties may go up, and a NaN may be lost, since the total keeps it.
        bits = [weight.bits_as(uint32) + 0x8000 for weight in weights]
        for n in range(len(bits) // 2):
            self.weights[(first >> 1) + n, i] = bits[2 * n] >> 16 | bits[2 * n + 1] & 0xFFFF0000

    def values_from(self, first: Value, column: Index) -> Buffer:
        return self.pairs.moved(0, column)


def _of_head(x: Buffer, batch: Index, head: Index) -> Buffer:
    """[tokens, size]"""
    return Buffer(x.moved(batch, 0, head, 0).memory, x.dtype, x.shape[1::2], x.strides[1::2])


def _squares(rows: Index, columns: int) -> Iterator[tuple[Value, Value, Value]]:
    """The corner of each square that covers a matrix, and the lane within it."""
    for row in serial(0, rows, SQUARE):
        for column in serial(0, columns, SQUARE):
            with cpu_emitter().vector(SQUARE) as lane:
                yield row, column, lane
