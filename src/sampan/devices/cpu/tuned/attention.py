"""The CPU's attention. Queries lie along the lanes, so the softmax never reduces across a vector.

Both products then read keys and values where they are, a number at a time, whatever the head size.
Keys are taken in blocks under an online softmax, so memory does not grow with the length.
"""

import math
from collections.abc import Iterator

from sampan.core.dtype import float32
from sampan.devices.cpu.emitter import MOST_IN_TASK, cpu_emitter
from sampan.devices.cpu.tuned import tuned
from sampan.devices.cpu.tuned.tile import Tile, row_tiles
from sampan.kernels.attention import Scoring, attention, shift_for, span
from sampan.kernels.buffers import Buffer
from sampan.kernels.functions import binary_decay
from sampan.kernels.loops import Variable, lanes, parallel, serial, workers
from sampan.kernels.values import Index, Value, at_least, at_most, ceil_divide, greatest, least
from sampan.ops.attention import Attention

BLOCK_KEYS = 192  # Their weights for 32 queries take 24 KiB of L1.
QUERY_VECTORS = 2  # More would mostly be idle lanes, since most texts are short.
GREATEST_HEAD = 512
TASKS_PER_THREAD = 2
SQUARE = 8  # Queries and results are transposed in registers, this many by this many.
LOG2_E = math.log2(math.e)


@tuned(Attention)
def tuned_attention(op: Attention, *tensors: Buffer) -> None:
    query, key, value, _, _, offsets, *extras, result = tensors
    batches, tokens, heads, size = query.shape
    is_tiled = query.dtype.wide is float32 and not op.single
    if not is_tiled or not isinstance(size, int) or size > GREATEST_HEAD:
        return attention(op, *tensors)
    width = QUERY_VECTORS * cpu_emitter().isa.lanes

    sequences = offsets.shape[0] - 1
    # With fewer heads than tasks are wanted, a head's queries are dealt out among several.
    wanted = ceil_divide(TASKS_PER_THREAD * workers(), greatest(batches * sequences * heads, 1))
    parts = least(wanted, ceil_divide(tokens, width))
    for batch, sequence, head, part in parallel(batches, sequences, heads, parts, cost=MOST_IN_TASK):
        start, stop = span(offsets, sequence, tokens)
        queries, sums = (Buffer.local(float32, size + SQUARE, width) for _ in range(2))
        results = Buffer.local(float32, width, size + SQUARE)
        weights = Buffer.local(float32, BLOCK_KEYS, width)
        top, total, kept = (Buffer.local(float32, width) for _ in range(3))
        scoring = Scoring(op, tensors, batch, head)
        of_query = Buffer.local(extras[0].dtype.wide, width) if extras else None

        def weigh(first: Value, count: Index) -> None:
            """Set `weights` to exp(score - top), and `kept` to the earlier blocks' factor."""
            for _, tile, rows in row_tiles(count):

                def keep(j: int, i: Value, score: Value) -> None:
                    own = None if of_query is None else of_query[i]
                    weights[tile + j, i] = scoring(score, own, first + tile + j)

                Tile(
                    QUERY_VECTORS,
                    size,
                    left=lambda j, d: key[batch, first + tile + j, head, d],
                    right=lambda d, i: queries[d, i],
                    initial=lambda j, i: 0,
                    finish=keep,
                ).run(rows)
            with cpu_emitter().vector(width) as i:
                highest, added = Variable(top[i], float32), Variable(0, float32)
                for j in serial(0, count):
                    highest.value = at_least(highest.value, weights[j, i])
                shift = shift_for(highest.value)
                for j in serial(0, count):
                    weights[j, i] = weight = binary_decay((weights[j, i] - shift) * LOG2_E)
                    added.value += weight
                kept[i] = binary_decay((top[i] - shift) * LOG2_E)
                top[i], total[i] = highest.value, total[i] * kept[i] + added.value

        def accumulate(first: Value, count: Index) -> None:
            for _, tile, rows in row_tiles(size):

                def keep(d: int, i: Value, weighted: Value) -> None:
                    sums[tile + d, i] = weighted

                Tile(
                    QUERY_VECTORS,
                    count,
                    left=lambda d, j: value[batch, first + j, head, tile + d],
                    right=lambda j, i: weights[j, i],
                    initial=lambda d, i: sums.get((tile + d, i), first > start) * kept[i],
                    finish=keep,
                ).run(rows)

        def load_queries(first: Value) -> None:
            for i, d, lane in _squares(width, size):
                # Spare lanes repeat the last query.
                own = (at_most(first + i + n, stop - 1) for n in range(SQUARE))
                inside = d + lane < size if size % SQUARE else None
                square = [query.get((batch, token, head, d + lane), inside) for token in own]
                for n, vector in enumerate(cpu_emitter().transposed(square)):
                    queries[d + n, i + lane] = vector

        def store_results(first: Value, count: Index) -> None:
            for i, d, lane in _squares(count, size):
                share = 1 / total[i + lane]
                square = [sums.get((d + n, i + lane), d + n < size) * share for n in range(SQUARE)]
                for n, vector in enumerate(cpu_emitter().transposed(square)):
                    results[i + n, d + lane] = vector
            for i in serial(0, count):
                for column in lanes(size):
                    result[batch, first + i, head, column] = results[i, column]

        for first_query in serial(start + part * width, stop, parts * width):
            load_queries(first_query)
            for i in lanes(width):
                top[i], total[i] = -math.inf, 0
                if of_query is not None:
                    of_query[i] = extras[0][batch, at_most(first_query + i, stop - 1)]
            for first_key in serial(start, stop, BLOCK_KEYS):
                count = least(stop - first_key, BLOCK_KEYS)
                weigh(first_key, count)
                accumulate(first_key, count)
            store_results(first_query, least(stop - first_query, width))


def _squares(rows: Index, columns: int) -> Iterator[tuple[Value, Value, Value]]:
    """The corner of each square that covers a matrix, and the lane within it."""
    for row in serial(0, rows, SQUARE):
        for column in serial(0, columns, SQUARE):
            with cpu_emitter().vector(SQUARE) as lane:
                yield row, column, lane
