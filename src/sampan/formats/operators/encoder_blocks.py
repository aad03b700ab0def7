"""The halves of an encoder layer that `incubate.nn`'s fused layers export as one operator each."""

from sampan import ops
from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, unhonoured
from sampan.formats.operators.elementwise import dropout
from sampan.formats.operators.encoders import self_attention
from sampan.formats.operators.normalisation import layer_norm
from sampan.formats.operators.products import fully_connected
from sampan.ops import dense


@declare(
    "fused_attention",
    """X, LnScale, LnBias, QKVW, QKVBias, CacheKV, SrcMask, OutLinearW, OutLinearBias, Ln2Scale,
    Ln2Bias; num_heads, transpose_qkv_wb, pre_layer_norm, epsilon, ln_epsilon, add_residual,
    is_test, attn_dropout_rate, attn_dropout_implementation, dropout_rate, dropout_implementation
    -> 19|Y""",
)
def attention_block(
    x: Tensor,
    first_scale: Tensor | None,
    first_bias: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    cache: Tensor | None,
    mask: Tensor | None,
    projection: Tensor,
    shift: Tensor | None,
    last_scale: Tensor | None,
    last_bias: Tensor | None,
    heads: int,
    is_plain: bool = False,
    normalises_first: bool = False,
    first_epsilon: float = 1e-5,
    last_epsilon: float = 1e-5,
    adds_input: bool = True,
    is_test: bool = False,
    inner_rate: float = 0.5,
    inner_scaling: str = "upscale_in_train",
    rate: float = 0.5,
    scaling: str = "downgrade_in_infer",
) -> Tensor:
    """The weight is [3, heads, size, hidden], or if `is_plain` [hidden, 3 * hidden]."""
    if cache is not None or (inner_rate and not is_test):
        raise unhonoured("a cache of keys, or dropout as in training")
    if not is_plain:
        heads, weight = int(weight.shape[1]), weight.flatten(0, 2).transpose([1, 0])
    given = layer_norm(x, first_scale, first_bias, first_epsilon, -1) if normalises_first else x
    bias = ops.zeros(weight.shape[1:], weight.dtype) if bias is None else bias
    factor = (int(weight.shape[1]) // 3 // heads) ** -0.5
    mixed = self_attention(given, weight, bias, mask, factor, heads)
    mixed = dropout(mixed, None, inner_rate, is_test, inner_scaling)
    result = dropout(dense.linear(mixed, projection, shift), None, rate, is_test, scaling)
    result = x + result if adds_input else result
    return (
        result if normalises_first else layer_norm(result, last_scale, last_bias, last_epsilon, -1)
    )


@declare(
    "fused_feedforward",
    """X, Dropout1Seed, Dropout2Seed, Linear1Weight, Linear1Bias, Linear2Weight, Linear2Bias,
    Ln1Scale, Ln1Bias, Ln2Scale, Ln2Bias; pre_layer_norm, ln1_epsilon, ln2_epsilon, act_method,
    add_residual, is_test, dropout1_rate|dropout1_prob, dropout1_implementation,
    dropout2_rate|dropout2_prob, dropout2_implementation""",
)
def feedforward_block(
    x: Tensor,
    inner_seed: Tensor | None,
    seed: Tensor | None,
    inner_weight: Tensor,
    inner_bias: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    first_scale: Tensor | None,
    first_bias: Tensor | None,
    last_scale: Tensor | None,
    last_bias: Tensor | None,
    normalises_first: bool = False,
    first_epsilon: float = 1e-5,
    last_epsilon: float = 1e-5,
    activation: str = "gelu",
    adds_input: bool = True,
    is_test: bool = False,
    inner_rate: float = 0.5,
    inner_scaling: str = "downgrade_in_infer",
    rate: float = 0.5,
    scaling: str = "downgrade_in_infer",
) -> Tensor:
    given = layer_norm(x, first_scale, first_bias, first_epsilon, -1) if normalises_first else x
    hidden = fully_connected(given, inner_weight, inner_bias, x.ndim - 1, activation)
    hidden = dropout(hidden, inner_seed, inner_rate, is_test, inner_scaling)
    result = dropout(dense.linear(hidden, weight, bias), seed, rate, is_test, scaling)
    result = x + result if adds_input else result
    return (
        result if normalises_first else layer_norm(result, last_scale, last_bias, last_epsilon, -1)
    )
