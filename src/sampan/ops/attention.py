"""Attention over sequences that are packed end to end."""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise

import numpy as np

from sampan.core.dtype import FLOATS, HostArray, int64
from sampan.core.errors import IndexRangeError, ShapeError
from sampan.core.op import Op
from sampan.core.registry import op
from sampan.core.size import Shape
from sampan.core.spec import Spec
from sampan.ops.elementwise import require_same_dtype
from sampan.ops.normalisation import Softmax
from sampan.ops.samples import Draw, Sample


class PerQuery(Enum):
    """How a score's bias depends on the query as well as on the key."""

    GATE = auto()  # gate, floor: the bias is gate[query] * bias[key] + (1 - gate[query]) * floor.
    PAIRS = auto()  # rows, columns, pairs: pairs[head, rows[query], columns[key]] is added too.


@op
class Attention(Op):
    """softmax(scale * query . key + bias) . value, within each sequence and head.

    query, key and value are [batch, tokens, heads, size], bias is [batch, tokens], one per key, and
    scale is one number. `offsets` rise from 0 to `tokens`, and cut every batch row into sequences.
    With `fills`, a bias other than 0 replaces the score, as a Boolean mask does. With `single`, a
    sequence has one query, so those are [batch, sequences, heads, size].

    A `PerQuery` takes more inputs, of which the first is [batch, queries].
    """

    fills: bool = False
    single: bool = False
    per_query: PerQuery | None = None
    dtypes = FLOATS
    is_final = True

    def infer(self, query: Spec, key: Spec, value: Spec, *others: Spec) -> Spec:
        bias, scale, offsets, *extras = others
        require_same_dtype(query, key, value)
        fits = len(key.shape) == 4 and key == value and bias.shape == key.shape[:2]
        if fits := fits and not scale.shape and len(offsets.shape) == 1 and offsets.dtype is int64:
            batch, tokens, heads, size = key.shape
            queries = offsets.shape[0] - 1 if self.single else tokens
            wanted: list[Shape] = [(batch, queries, heads, size)]
            if self.per_query is PerQuery.GATE:
                wanted += [(batch, queries), ()]
            elif self.per_query is PerQuery.PAIRS:
                length = extras[-1].shape[-1]
                wanted += [(batch, queries), (batch, tokens), (heads, length, length)]
            fits = [x.shape for x in (query, *extras)] == wanted
        if not fits:
            raise ShapeError(f"cannot take {[query, key, value, *others]}.")
        return query

    def fault(self, value: int, limit: int) -> IndexRangeError:
        return IndexRangeError(f"got the offset {value}, but offsets must rise from 0 to {limit}.")

    def reference(self, *inputs: HostArray) -> HostArray:
        query, key, value, bias, scale, offsets, *extras = inputs
        result = np.zeros_like(query)
        for sequence, (start, stop) in enumerate(pairwise(offsets)):
            if not 0 <= start <= stop <= key.shape[1]:
                raise self.fault(stop, key.shape[1])
            keys = slice(start, stop)
            own = slice(sequence, sequence + 1) if self.single else keys
            q, k, v = (x.swapaxes(1, 2) for x in (query[:, own], key[:, keys], value[:, keys]))
            scores, added = scale * (q @ k.swapaxes(2, 3)), bias[:, None, None, keys]
            if self.per_query is PerQuery.GATE:
                gate, floor = extras[0][:, None, own, None], extras[1]
                added = gate * added + (1 - gate) * floor
            elif self.per_query is PerQuery.PAIRS:
                rows, columns, pairs = extras
                picked = pairs[:, rows[:, own, None], columns[:, None, keys]]
                scores = scores + picked.swapaxes(0, 1)
            scores = np.where(self.fills & (added != 0), 0, scores) + added
            result[:, own] = (Softmax().reference(scores) @ v).swapaxes(1, 2)
        return result

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for each, batch, heads, size, offsets in [
            (cls(), 2, 3, 26, [0, 17]),
            (cls(fills=True), 1, 2, 8, [0, 1, 1, 6, 39]),
            (cls(), 1, 1, 5, [0, 300]),
            (cls(per_query=PerQuery.GATE), 2, 1, 8, [0, 3, 37]),
            (cls(per_query=PerQuery.PAIRS), 1, 2, 8, [0, 35, 39]),
            (cls(single=True, per_query=PerQuery.PAIRS), 2, 2, 26, [0, 1, 20]),
        ]:
            tokens = offsets[-1]
            queries = len(offsets) - 1 if each.single else tokens
            q, k, v = (draw(batch, count, heads, size) for count in (queries, tokens, tokens))
            bias, extras = draw(batch, tokens) * draw.mask(batch, tokens), []
            if each.per_query is PerQuery.GATE:
                extras = [draw(batch, queries), draw()]
            elif each.per_query is PerQuery.PAIRS:
                extras = [draw.indices(7, batch, count) for count in (queries, tokens)]
                extras.append(draw(heads, 7, 7))
            scale = draw(low=0.2, high=0.4)
            yield each, *[q, k, v, bias, scale, np.array(offsets), *extras]
