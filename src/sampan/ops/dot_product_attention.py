"""Attention spelt in products and a softmax, which a plan fuses where it can."""

import math

from sampan.core.dtype import boolean
from sampan.core.errors import ShapeError, caller_location
from sampan.core.tensor import Name, Tensor
from sampan.ops.creation import arange
from sampan.ops.dropout import dropout
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.normalisation import softmax
from sampan.ops.views import Reshape, expand

__all__ = ["scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: Name = None,
) -> Tensor:
    """softmax(scale * query . key + attn_mask) . value, for [batch, tokens, heads, size].

    The batch axis may be left out. A Boolean mask is true where a key is seen. With `is_causal`,
    query i sees keys 0 to i and, as in Paddle, there is no other mask.
    """
    shapes = [x.shape for x in (query, key, value)]
    if query.ndim not in (3, 4) or not query.ndim == key.ndim == value.ndim:
        raise ShapeError(
            f"{caller_location()}: the query, key and value are {shapes}. "
            "Reshape each to [batch, tokens, heads, size]."
        )
    heads, shared = query.shape[-2], key.shape[-2]
    if heads != shared and not (enable_gqa and shared and heads % shared == 0):
        raise ShapeError(
            f"{caller_location()}: {heads} query heads cannot share {shared} key heads. Give "
            "them equal numbers, or a multiple with enable_gqa=True."
        )
    q, k, v = (widen(x).moveaxis(-2, -3) for x in (query, key, value))
    factor = 1 / math.sqrt(int(query.shape[-1])) if scale is None else scale
    scores = q @ for_each_head(k, q).moveaxis(-1, -2) * factor
    if is_causal:
        scores = where(arange(q.shape[-2]).unsqueeze(1) >= arange(k.shape[-2]), scores, -math.inf)
    elif attn_mask is not None and attn_mask.dtype is boolean:
        scores = where(attn_mask, scores, -math.inf)
    elif attn_mask is not None:
        scores = scores + cast(attn_mask, scores.dtype)
    weights = dropout(softmax(scores), dropout_p, training=training)
    return cast(weights @ for_each_head(v, q), query.dtype).moveaxis(-3, -2)


def for_each_head(shared: Tensor, query: Tensor) -> Tensor:
    """Keys or values of [..., heads, tokens, size], repeated for consecutive query heads."""
    *outer, heads, tokens, size = shared.shape
    if heads == query.shape[-3]:
        return shared
    repeated = expand(shared.unsqueeze(-3), [*outer, heads, query.shape[-3] // heads, tokens, size])
    return Reshape((*outer, query.shape[-3], tokens, size))(repeated)
