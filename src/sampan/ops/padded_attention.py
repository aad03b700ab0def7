"""Attention over padded batches, and its gradient, in memory that is linear in the length."""

import math
from collections.abc import Iterator

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.errors import ShapeError, caller_location
from sampan.core.mode import mode
from sampan.core.op import Gradients
from sampan.core.registry import op
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.indexing import ScatterAdd
from sampan.ops.padded_scores import (
    WIDEST_HEAD,
    HostBlock,
    OverPaddedScores,
    clamped_range,
    real_tokens,
)
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Reshape, expand


@op
class PaddedAttention(OverPaddedScores):
    """softmax(scale * query . key + mask) . value, over each batch entry's real tokens.

    Padded queries, and those that see no key, give zeros. No padding is read.
    """

    retains_inputs = True

    def infer(self, query: Spec, *others: Spec) -> Spec:
        self.require_fit(query, *others)
        return Spec((*query.shape[:3], self.value_size), query.dtype)

    def reference(self, query: HostArray, *others: HostArray) -> HostArray:
        result = np.zeros((*query.shape[:3], self.value_size), query.dtype)
        for block in self.host_blocks(query, *others):
            block.put(result, block.weights @ block.value)
        return result

    def gradient(self, grad: Tensor, result: Tensor, *inputs: Tensor) -> Gradients:
        query, key, value, _, _, *masks = inputs
        if mode.records_gradients or not all(mask.stop_gradient for mask in masks):
            return self._composed_gradient(grad, *inputs)
        fields = self.size, self.value_size, self.scale, self.causal
        known = grad, AttentionStatistics(*fields)(grad, *inputs), *inputs
        by_query = None if query.stop_gradient else AttentionQueryGradient(*fields)(*known)
        rest = [None] * (len(inputs) - 3)
        if key.stop_gradient and value.stop_gradient:
            return by_query, None, None, *rest
        both = AttentionKeyValueGradient(*fields)(*known)
        return by_query, both[..., : self.size], both[..., self.size :], *rest

    def composed(self, *inputs: Tensor) -> Tensor:
        """The same in simpler ops, which hold all the scores at once."""
        weights, query, _, value = self.whole_weights(*inputs)
        real = real_tokens(inputs[3], query.shape[2])
        return cast(where(real, weights @ value, 0), inputs[0].dtype)

    def _composed_gradient(self, grad: Tensor, *inputs: Tensor) -> Gradients:
        """For a second order, and for a mask that learns, whose gradient is quadratic anyway."""
        weights, query, key, value = self.whole_weights(*inputs)
        batch, shared, keys, _ = inputs[1].shape

        def by_shared_head(x: Tensor) -> Tensor:
            return Reshape((batch, shared, query.shape[1] // shared, keys, x.shape[3]))(x).sum(2)

        pull = where(real_tokens(inputs[3], query.shape[2]), widen(grad), 0)
        weighted = weights * (pull @ value.moveaxis(2, 3))
        by_score = weighted - weights * weighted.sum(3, keepdim=True)
        grads = [
            by_score @ key * self.scale,
            by_shared_head(by_score.moveaxis(2, 3) @ query) * self.scale,
            by_shared_head(weights.moveaxis(2, 3) @ pull),
        ]
        for mask in inputs[5:]:
            for axis in (2, 3):
                rows = clamped_range(by_score.shape[axis], mask.shape[axis])
                by_score = ScatterAdd(mask.shape[axis], axis)(by_score, rows)
            grads.append(by_score)
        grads = [cast(each, grad.dtype) for each in grads]
        return *grads[:3], None, None, *grads[3:]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for attention, inputs in cls.sample_inputs(draw):
            yield attention, *inputs


@op
class AttentionStatistics(OverPaddedScores):
    """For each query: its softmax's shift and share, and its result's product with `grad`.

    The two are kept apart because under a mask of -1e9 their sum, as a logarithm, would be rounded.
    """

    is_final = True

    def infer(self, grad: Spec, query: Spec, *others: Spec) -> Spec:
        self.require_fit(query, *others)
        if grad != Spec((*query.shape[:3], self.value_size), query.dtype):
            raise ShapeError(f"cannot take a gradient of {grad} for a query of {query}.")
        return Spec((*query.shape[:3], 3), query.dtype.wide)

    def reference(self, grad: HostArray, *inputs: HostArray) -> HostArray:
        result = np.zeros((*grad.shape[:3], 3), grad.dtype)
        for block in self.host_blocks(*inputs):
            along = (block.weights @ block.value * block.of(grad)).sum(3, keepdims=True)
            block.put(result, np.concatenate([block.shift, block.share, along], 3))
        return result

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for attention, inputs in cls.sample_inputs(draw):
            inputs.insert(0, draw(*inputs[0].shape[:3], attention.value_size))
            yield attention, *inputs


class FromStatistics(OverPaddedScores):
    """An op whose first inputs are the result's gradient and AttentionStatistics."""

    is_final = True

    def require_statistics(self, grad: Spec, statistics: Spec, *inputs: Spec) -> None:
        if statistics != AttentionStatistics(**vars(self)).infer(grad, *inputs):
            raise ShapeError(f"cannot take statistics of {statistics} for a gradient of {grad}.")

    def host_by_score(self, block: HostBlock, grad: HostArray, statistics: HostArray) -> HostArray:
        pull = block.of(grad) @ block.value.swapaxes(2, 3)
        return np.asarray(block.weights * (pull - block.of(statistics)[..., 2:]) * self.scale)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for first, *inputs in AttentionStatistics.samples(draw):
            inputs.insert(1, first.evaluate(inputs, draw.dtype.wide))
            yield cls(**vars(first)), *inputs


@op
class AttentionQueryGradient(FromStatistics):
    def infer(self, grad: Spec, statistics: Spec, query: Spec, *others: Spec) -> Spec:
        self.require_statistics(grad, statistics, query, *others)
        return query

    def reference(self, grad: HostArray, statistics: HostArray, *inputs: HostArray) -> HostArray:
        result = np.zeros_like(inputs[0])
        for block in self.host_blocks(*inputs):
            block.put(result, self.host_by_score(block, grad, statistics) @ block.key)
        return result


@op
class AttentionKeyValueGradient(FromStatistics):
    """The key's gradient and then the value's, side by side along the last axis."""

    def infer(self, grad: Spec, statistics: Spec, query: Spec, key: Spec, *others: Spec) -> Spec:
        self.require_statistics(grad, statistics, query, key, *others)
        return Spec((*key.shape[:3], self.size + self.value_size), key.dtype)

    def reference(self, grad: HostArray, statistics: HostArray, *inputs: HostArray) -> HostArray:
        result = np.zeros((*inputs[1].shape[:3], self.size + self.value_size), grad.dtype)
        for block in self.host_blocks(*inputs):
            by_key = self.host_by_score(block, grad, statistics).swapaxes(2, 3) @ block.query
            by_value = block.weights.swapaxes(2, 3) @ block.of(grad)
            result[block.keys] += np.concatenate([by_key, by_value], 3).sum(1)
        return result


def variable_length_memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_lens: Tensor,
    kv_seq_lens: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
    pre_cache_length: int = 0,
) -> Tensor:
    """softmax(scale * query . key + mask) . value, for [batch, heads, tokens, size].

    Entry b has `seq_lens[b]` queries and `kv_seq_lens[b] + pre_cache_length` keys, and the rest is
    padding, which is never read and gives zeros. Consecutive query heads may share a key head.
    The mask is [batch, 1 or heads, queries, keys], and its top-left corner is used. With `causal`,
    query i sees keys 0 to i.
    """
    masks = [] if mask is None else [mask]
    if any(x.ndim != 4 for x in (query, key, value, *masks)):
        raise ShapeError(
            f"{caller_location()}: the query, key, value and any mask need 4 axes, but are "
            f"{[x.shape for x in (query, key, value, *masks)]}. Put heads before tokens."
        )
    size, value_size = int(query.shape[3]), int(value.shape[3])
    factor = 1 / math.sqrt(max(size, 1)) if scale is None else float(scale)
    attention = PaddedAttention(size, value_size, factor, bool(causal))
    key_lengths = kv_seq_lens + pre_cache_length if pre_cache_length else kv_seq_lens
    inputs = [query, key, value, seq_lens.flatten(), key_lengths.flatten()]
    inputs += (expand(x, [*query.shape[:2], *x.shape[2:]]) for x in masks)
    if max(size, value_size) <= WIDEST_HEAD:
        return attention(*inputs)
    attention.check(*(x.spec for x in inputs))
    return attention.composed(*inputs)
