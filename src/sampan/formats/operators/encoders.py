"""The fused operators of optimised encoders, taken apart so that our own rewrites can fuse them."""

from sampan import ops
from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, direct, unhonoured
from sampan.formats.operators.indexing import embedding
from sampan.formats.operators.normalisation import layer_norm
from sampan.formats.operators.products import fully_connected
from sampan.ops import dense, dot_product_attention, normalisation, padded_attention

direct(
    padded_attention.variable_length_memory_efficient_attention,
    "variable_length_memory_efficient_attention",
    "query, key, value, seq_lens, kv_seq_lens, mask; scale, causal, pre_cache_length -> out",
)


@declare("fused_embedding_eltwise_layernorm", "Ids:tensors, Embs:tensors, Bias, Scale; epsilon")
def embed(
    ids: list[Tensor], tables: list[Tensor], bias: Tensor, weight: Tensor, epsilon: float = 1e-5
) -> Tensor:
    first, *rest = (embedding(x.reshape(x.shape[:2]), y) for x, y in zip(ids, tables, strict=True))
    return layer_norm(sum(rest, first), weight, bias, epsilon, -1)


@declare("skip_layernorm", "X, Y, Scale, Bias; epsilon, begin_norm_axis")
def add_and_normalise(
    x: Tensor, y: Tensor, weight: Tensor, bias: Tensor, epsilon: float, axis: int = -1
) -> Tensor:
    return layer_norm(x + y, weight, bias, epsilon, axis)


@declare(
    "fused_fc_elementwise_layernorm",
    "X, W, Y, Bias0, Scale, Bias1; x_num_col_dims, activation_type, epsilon, begin_norm_axis",
)
def project_and_normalise(
    x: Tensor,
    projection: Tensor,
    residual: Tensor,
    shift: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    cut: int = 1,
    activation: str = "",
    epsilon: float = 1e-5,
    axis: int = 1,
) -> Tensor:
    projected = fully_connected(x, projection, shift, cut, activation)
    return layer_norm(projected + residual, weight, bias, epsilon, axis)


def _attend(
    query: Tensor, key: Tensor, value: Tensor, factor: float, mask: Tensor | None
) -> Tensor:
    """From three [batch, length, heads, size] to one."""
    query, key, value = (x.transpose([0, 2, 1, 3]) for x in (query, key, value))
    scores = ops.matmul(query, key, transpose_y=True) * factor
    weights = normalisation.softmax(scores if mask is None else scores + mask)
    return (weights @ value).transpose([0, 2, 1, 3])


@declare(
    "multihead_matmul",
    "Input, W, Bias, BiasQK; alpha, head_number, transpose_K|transpose_k",
)
def self_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    mask: Tensor | None,
    factor: float = 1,
    heads: int = 1,
    turns_keys: bool = True,
) -> Tensor:
    """The weight is [hidden, 3, hidden], for queries, keys and values."""
    if not turns_keys:
        raise unhonoured("transpose_K=False")
    batch, length, hidden = x.shape
    weight, bias = weight.reshape([hidden, 3, -1]), bias.reshape([3, -1])
    shape = [batch, length, heads, weight.shape[2] // heads]
    query, key, value = (dense.linear(x, weight[:, i], bias[i]).reshape(shape) for i in range(3))
    return _attend(query, key, value, factor, mask).flatten(2)


@declare("self_dp_attention", "X; alpha, head_number")
def packed_attention(x: Tensor, factor: float = 1, heads: int = 1) -> Tensor:
    return _attend(x[:, :, 0], x[:, :, 1], x[:, :, 2], factor, None)


@declare("flash_attn", "q, k, v, fixed_seed_offset, attn_mask; dropout, causal, is_test -> out")
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seed: Tensor | None,
    mask: Tensor | None,
    rate: float = 0,
    is_causal: bool = False,
    is_test: bool = False,
) -> Tensor:
    if rate and not is_test:
        raise unhonoured("is_test=False, as in training")
    if is_causal and query.shape[1] != key.shape[1]:
        raise unhonoured("causal=True, and other lengths of queries than of keys")
    attend = dot_product_attention.scaled_dot_product_attention
    return attend(query, key, value, mask, is_causal=is_causal)


@declare("fused_softmax_mask", "X, Mask")
def masked_softmax(x: Tensor, mask: Tensor) -> Tensor:
    return normalisation.softmax(x + mask)


@declare("fused_softmax_mask_upper_triangle")
def causal_softmax(x: Tensor) -> Tensor:
    is_later = ops.arange(x.shape[-1]) > ops.arange(x.shape[-2]).unsqueeze(1)
    return normalisation.softmax(ops.where(is_later, -float("inf"), x))
