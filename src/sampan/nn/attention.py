"""Attention with several heads, written plainly. Rewrites fuse it when it is captured."""

from typing import Any, NamedTuple

from sampan.core.dtype import DType
from sampan.core.errors import ShapeError, caller_location
from sampan.core.following import following
from sampan.core.tensor import Tensor
from sampan.nn import functional as F
from sampan.nn.dense import Linear
from sampan.nn.layer import Layer
from sampan.nn.parameters import Attribute, Optional
from sampan.ops import concat, matmul, where, zeros

__all__ = ["MultiHeadAttention"]


class Cache(NamedTuple):
    """The keys and values so far, [batch, heads, length, head_dim]. Each call adds its own."""

    k: Tensor
    v: Tensor


class StaticCache(NamedTuple):
    """Keys and values that stand in for a call's own, such as an encoder's while decoding."""

    k: Tensor
    v: Tensor


AnyCache = Cache | StaticCache


def additive(mask: Tensor | None, dtype: DType) -> Tensor | None:
    """A mask to add to scores. In a Boolean or integer one, 0 hides a key."""
    if mask is None or mask.dtype.is_float:
        return mask if mask is None else mask.astype(dtype)
    # The bias must be finite in the dtype, or a query that sees no key would give NaN.
    return where(mask.astype("bool"), zeros([], dtype), -1e4 if dtype.name == "float16" else -1e9)


class MultiHeadAttention(Layer):
    """softmax(Q K^T / sqrt(head_dim) + mask) V for each head, over [batch, length, width]."""

    Cache, StaticCache = Cache, StaticCache

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Attribute = None,
        bias_attr: Optional = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ShapeError(
                f"{caller_location()}: a width of {embed_dim} does not make {num_heads} heads. "
                "Choose a number of heads that divides it."
            )
        self.embed_dim, self.kdim, self.vdim = embed_dim, kdim or embed_dim, vdim or embed_dim
        self.num_heads, self.head_dim = num_heads, embed_dim // num_heads
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)
        self.k_proj = Linear(self.kdim, embed_dim, weight_attr, bias_attr)
        self.v_proj = Linear(self.vdim, embed_dim, weight_attr, bias_attr)
        self.out_proj = Linear(embed_dim, embed_dim, weight_attr, bias_attr)

    def _heads(self, x: Tensor) -> Tensor:
        return x.reshape([0, 0, self.num_heads, self.head_dim]).transpose([0, 2, 1, 3])

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        return self._heads(self.k_proj(key)), self._heads(self.v_proj(value))

    @following
    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: type = Cache) -> AnyCache:
        """A StaticCache of the inputs; or a Cache that holds them, or with no `value` nothing."""
        if type is StaticCache:
            return StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is None:
            key = value = zeros([key.shape[0], self.num_heads, 0, self.head_dim], key.dtype)
        return Cache(key, value)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: AnyCache | None = None,
    ) -> Any:
        """The result; in a tuple with the weights if `need_weights`, and the next `cache`."""
        q = self._heads(self.q_proj(query))
        if isinstance(cache, StaticCache):
            k, v = cache
        else:
            k, v = self.compute_kv(query if key is None else key, query if value is None else value)
        if isinstance(cache, Cache):
            k, v = cache = Cache(concat([cache.k, k], 2), concat([cache.v, v], 2))
        scores = matmul(q * self.head_dim**-0.5, k, transpose_y=True)
        bias = additive(attn_mask, scores.dtype)
        weights = F.softmax(scores if bias is None else scores + bias)
        weights = F.dropout(weights, self.dropout, training=self.training)
        result = self.out_proj((weights @ v).transpose([0, 2, 1, 3]).flatten(2))
        extras = ([weights] if self.need_weights else []) + ([] if cache is None else [cache])
        return (result, *extras) if extras else result
