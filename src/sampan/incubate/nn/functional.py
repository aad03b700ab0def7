"""Fused functions."""

import math

from sampan.core.errors import ShapeError, caller_location
from sampan.core.public import publish
from sampan.core.tensor import Tensor
from sampan.ops.padded_attention import PaddedAttention
from sampan.ops.padded_scores import WIDEST_HEAD

__all__ = ["variable_length_memory_efficient_attention"]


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
    inputs += (x.expand([*query.shape[:2], *x.shape[2:]]) for x in masks)
    if max(size, value_size) <= WIDEST_HEAD:
        return attention(*inputs)
    attention.check(*(x.spec for x in inputs))
    return attention.composed(*inputs)


publish(globals())
