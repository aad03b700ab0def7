"""Attention over sequences that are packed end to end."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sampan.core.dtype import FLOATS, HostArray, int64
from sampan.core.errors import IndexRangeError, ShapeError
from sampan.core.op import Op
from sampan.core.registry import op
from sampan.core.spec import Spec
from sampan.ops.elementwise import require_same_dtype
from sampan.ops.normalisation import Softmax
from sampan.ops.samples import Draw, Sample


@op
class Attention(Op):
    """softmax(scale * query . key + bias) . value, within each sequence and head.

    query, key and value are [batch, tokens, heads, size], bias is [batch, tokens], one per key, and
    scale is one number. `offsets` rise from 0 to `tokens`, and cut every batch row into sequences.
    With `fills`, a bias other than 0 replaces the score, as a Boolean mask does.
    """

    fills: bool = False
    dtypes = FLOATS
    is_final = True

    def infer(
        self, query: Spec, key: Spec, value: Spec, bias: Spec, scale: Spec, offsets: Spec
    ) -> Spec:
        require_same_dtype(query, key, value)
        fits = len(query.shape) == 4 and query == key == value and bias.shape == query.shape[:2]
        if not fits or scale.shape or len(offsets.shape) != 1 or offsets.dtype is not int64:
            raise ShapeError(f"cannot take {[query, key, value, bias, scale, offsets]}.")
        return query

    def fault(self, value: int, limit: int) -> IndexRangeError:
        return IndexRangeError(f"got the offset {value}, but offsets must rise from 0 to {limit}.")

    def reference(self, *inputs: HostArray) -> HostArray:
        query, key, value, bias, scale, offsets = inputs
        result = np.zeros_like(query)
        for start, stop in pairwise(offsets):
            if not 0 <= start <= stop <= query.shape[1]:
                raise self.fault(stop, query.shape[1])
            q, k, v = (x[:, start:stop].swapaxes(1, 2) for x in (query, key, value))
            scores, added = scale * (q @ k.swapaxes(2, 3)), bias[:, None, None, start:stop]
            scores = np.where(self.fills & (added != 0), 0, scores) + added
            result[:, start:stop] = (Softmax().reference(scores) @ v).swapaxes(1, 2)
        return result

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for batch, heads, size, offsets in [
            (2, 3, 26, [0, 17]),
            (1, 2, 8, [0, 1, 1, 6, 39]),
            (1, 1, 5, [0, 300]),
        ]:
            tokens = offsets[-1]
            q, k, v = (draw(batch, tokens, heads, size) for _ in range(3))
            bias = draw(batch, tokens) * draw.mask(batch, tokens)
            yield cls(fills=heads == 2), q, k, v, bias, draw(low=0.2, high=0.4), np.array(offsets)
