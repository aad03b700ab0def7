"""What attention over padded batches shares with its gradient: the checks, and the softmax."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sampan.core.dtype import FLOATS, INDICES, HostArray, int32, int64
from sampan.core.errors import DTypeError, IndexRangeError, ShapeError
from sampan.core.op import Op
from sampan.core.size import Dim
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.ops.bounds import minimum
from sampan.ops.creation import arange
from sampan.ops.dot_product_attention import for_each_head
from sampan.ops.elementwise import cast, require_same_dtype, where, widen
from sampan.ops.indexing import Gather
from sampan.ops.samples import Draw

WIDEST_HEAD = 512  # A kernel keeps blocks of queries, keys and values on the stack.
HOST_QUERIES = 64  # NumPy scores this many at a time, so its memory too is linear in the length.


class HostBlock(NamedTuple):
    """Some queries of one batch entry. Arrays are [key heads, query heads for each, ...]."""

    queries: tuple[int, slice, slice]  # Where they are in the query.
    keys: tuple[int, slice, slice]
    query: HostArray
    key: HostArray
    value: HostArray
    weights: HostArray
    shift: HostArray  # weights = exp(score - shift) * share
    share: HostArray

    def of(self, x: HostArray) -> HostArray:
        """The block's part of an array that is laid out as the query is."""
        return x[self.queries].reshape(*self.query.shape[:3], x.shape[3])

    def put(self, x: HostArray, part: HostArray) -> None:
        x[self.queries] = part.reshape(x[self.queries].shape)


@dataclass(frozen=True)
class OverPaddedScores(Op):
    """An op whose last inputs are query, key, value, their two lengths, and perhaps a mask.

    They are [batch, heads, tokens, size], [batch], and [batch, heads, queries, keys].
    """

    size: int
    value_size: int
    scale: float
    causal: bool
    dtypes = FLOATS

    def require_fit(self, query: Spec, key: Spec, value: Spec, *rest: Spec) -> None:
        lengths, masks = rest[:2], rest[2:]
        require_same_dtype(query, key, value, *masks)
        if any(x.dtype not in INDICES for x in lengths):
            raise DTypeError(f"needs int32 or int64 lengths, not {list(lengths)}. Cast them.")
        (batch, heads, _, size), (_, shared, keys, _) = query.shape, key.shape
        if not (
            (size, key.shape) == (self.size, (batch, shared, keys, size))
            and value.shape == (batch, shared, keys, self.value_size)
            and shared != 0
            and heads % shared == 0
            and all(x.shape == (batch,) for x in lengths)
            and all(x.shape[:2] == (batch, heads) for x in masks)
        ):
            raise ShapeError(
                f"cannot take a query of {query}, a key of {key}, a value of {value} and "
                f"{list(rest)}. Heads come before tokens, the query's heads are a multiple of the "
                "key's, and each batch entry has one length."
            )

    def fault(self, value: int, limit: int) -> IndexRangeError:
        return IndexRangeError(
            f"got a length of {value}, but its tokens or the mask end at {limit}. Lengths, with "
            f"pre_cache_length added to the keys', must lie in [0, {limit}]."
        )

    def host_blocks(self, *inputs: HostArray) -> Iterator[HostBlock]:
        query, key, value, lengths, key_lengths, *masks = inputs
        limits = [
            min([x.shape[2], *(m.shape[i] for m in masks)]) for i, x in ((2, query), (3, key))
        ]
        for b, (m, n) in enumerate(zip(lengths.tolist(), key_lengths.tolist(), strict=True)):
            for length, limit in zip((m, n), limits, strict=True):
                if not 0 <= length <= limit:
                    raise self.fault(length, limit)
            for first in range(0, m, HOST_QUERIES):
                stop = min(first + HOST_QUERIES, m)
                seen = min(n, stop) if self.causal else n
                queries, keys = ((b, slice(None), slice(*x)) for x in ((first, stop), (0, seen)))
                grouped = (key.shape[1], query.shape[1] // key.shape[1], stop - first)
                q = query[queries].reshape(*grouped, self.size)
                k, v = key[keys][:, None], value[keys][:, None]
                scores = q @ k.swapaxes(2, 3) * self.scale
                for mask in masks:
                    scores += mask[queries][..., :seen].reshape(*grouped, seen)
                if self.causal:
                    scores[..., np.arange(first, stop)[:, None] < np.arange(seen)] = -np.inf
                shift = scores.max(3, keepdims=True, initial=-np.inf)
                shift[shift == -np.inf] = 0
                weights = np.exp(scores - shift)
                total = weights.sum(3, keepdims=True)
                share = 1 / np.where(total == 0, np.inf, total)
                yield HostBlock(queries, keys, q, k, v, weights * share, shift, share)

    def whole_weights(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The whole softmax, and the query, key and value for each head, with padding zeroed."""
        query, key, value, lengths, key_lengths, *masks = inputs
        real = real_tokens(lengths, query.shape[2])
        real_keys = real_tokens(key_lengths, key.shape[2])
        q = where(real, widen(query), 0)
        k, v = (for_each_head(where(real_keys, widen(x), 0), q) for x in (key, value))
        scores, seen = q @ k.moveaxis(2, 3) * self.scale, real & real_keys.moveaxis(2, 3)
        for mask in masks:
            for axis in (2, 3):
                mask = Gather(axis)(mask, clamped_range(scores.shape[axis], mask.shape[axis]))
            scores = scores + widen(mask)
        if self.causal:
            seen = seen & (arange(q.shape[2]).unsqueeze(1) >= arange(k.shape[2]))
        scores = where(seen, scores, -math.inf)
        top = scores.detach().max(3, keepdim=True)
        weights = (scores - where(top == -math.inf, 0, top)).exp()
        total = weights.sum(3, keepdim=True)
        return weights / where(total == 0, 1, total), q, k, v

    @classmethod
    def sample_inputs(cls, draw: Draw) -> Iterator[tuple["OverPaddedScores", list[HostArray]]]:
        vectors = [draw(3, 4, 9, 5), draw(3, 2, 270, 5), draw(3, 2, 270, 19)]
        lengths = [np.array(each, int32.host) for each in ([7, 0, 3], [270, 4, 0])]
        yield cls(5, 19, 0.4, False), [*vectors, *lengths, draw(3, 4, 8, 271)]
        vectors = [draw(1, 1, 140, 8) for _ in range(3)]
        yield cls(8, 8, 0.3, True), [*vectors, np.array([135]), np.array([131])]


def real_tokens(lengths: Tensor, tokens: Dim) -> Tensor:
    """True where a token is not padding, as [batch, 1, tokens, 1]."""
    checked = Gather()(arange(tokens + 1), cast(lengths, int64))  # It refuses a length too great.
    return arange(tokens).unsqueeze(1) < checked.unsqueeze([1, 2, 3])


def clamped_range(count: Dim, limit: Dim) -> Tensor:
    """Which of a mask's `limit` rows each of `count` tokens reads. Those beyond it are padding."""
    return minimum(arange(count), limit - 1)
