"""Operators that work on each element by itself."""

import math
from collections.abc import Callable
from functools import partial

from sampan import ops
from sampan.core.dtype import DType
from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, direct, unhonoured
from sampan.ops import activations, rectifiers
from sampan.ops import dropout as dropping

Binary = Callable[[Tensor, Tensor], Tensor]

_UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil conj cos cosh digamma erf erfinv
    exp expm1 floor gammaln lgamma log log10 log1p log2 logical_not reciprocal rsqrt sigmoid sign
    sin sinh sqrt square tan tanh trunc"""
for name in _UNARY.split():
    direct(getattr(ops, name), name)
for name in ("isfinite", "isinf", "isnan"):
    direct(getattr(ops, name), f"{name} {name}_v2")
direct(activations.relu, "relu")
direct(rectifiers.silu, "silu")
direct(rectifiers.softsign, "softsign")
direct(ops.copysign, "copysign", "x, y -> out")
direct(ops.bitwise_left_shift, "bitwise_left_shift", "x, y; is_arithmetic -> out")
direct(ops.bitwise_right_shift, "bitwise_right_shift", "x, y; is_arithmetic -> out")
direct(rectifiers.log_sigmoid, "logsigmoid")
direct(rectifiers.tanhshrink, "tanh_shrink")
direct(ops.round, "round", "X; decimals")
direct(ops.logit, "logit", "X; eps")
direct(activations.gelu, "gelu", "X; approximate")
direct(rectifiers.leaky_relu, "leaky_relu", "X; alpha|negative_slope")
direct(rectifiers.elu, "elu", "X; alpha")
direct(rectifiers.celu, "celu", "X; alpha")
direct(rectifiers.selu, "selu", "X; scale, alpha")
direct(rectifiers.softplus, "softplus", "X; beta, threshold")
direct(rectifiers.softshrink, "softshrink", "X; lambda|threshold")
direct(rectifiers.hardshrink, "hardshrink hard_shrink", "X; threshold")
direct(rectifiers.hardsigmoid, "hardsigmoid hard_sigmoid", "X; slope, offset")
direct(rectifiers.hardtanh, "hardtanh brelu", "X; t_min, t_max")
direct(rectifiers.thresholded_relu, "thresholded_relu", "X; threshold, value")
direct(rectifiers.maxout, "maxout", "X; groups, axis")
direct(rectifiers.gumbel_softmax, "gumbel_softmax", "X; temperature, hard, axis")
direct(ops.stanh, "stanh", "X; scale_a, scale_b")
direct(ops.atan2, "atan2", "X1, X2")
direct(ops.lerp, "lerp", "X, Y, Weight")
direct(ops.where, "where", "Condition, X, Y")
direct(ops.masked_fill, "masked_fill", "X, Mask, Value")
direct(ops.equal_all, "equal_all", "X, Y")
direct(ops.isclose, "isclose", "Input, Other, Rtol|rtol:float, Atol|atol:float; equal_nan")
direct(ops.allclose, "allclose", "Input, Other, Rtol|rtol:float, Atol|atol:float; equal_nan")
direct(ops.pow, "pow", "X; FactorTensor|factor|y:number")


def _aligned(function: Binary) -> Callable[[Tensor, Tensor, int], Tensor]:
    """Unless `axis` is -1, the first axis of the operand with fewer is the other's `axis`."""

    def apply(x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
        if axis != -1 and x.ndim > y.ndim:
            y = _placed(y, axis, x.ndim)
        elif axis != -1 and x.ndim < y.ndim:
            x = _placed(x, axis, y.ndim)
        return function(x, y)

    return apply


def _placed(x: Tensor, axis: int, rank: int) -> Tensor:
    return x.reshape([*x.shape, *[1] * rank][: rank - axis])


_BINARY = """add elementwise_add, subtract elementwise_sub, multiply elementwise_mul,
    maximum elementwise_max, minimum elementwise_min, fmax elementwise_fmax, fmin elementwise_fmin,
    remainder elementwise_mod, floor_divide elementwise_floordiv, heaviside elementwise_heaviside,
    equal, not_equal, less_than, less_equal, greater_than, greater_equal, logical_and, logical_or,
    logical_xor, bitwise_and, bitwise_or, bitwise_xor"""
for name in _BINARY.split(","):
    direct(_aligned(getattr(ops, name.split()[0])), name, "X, Y; axis")
direct(_aligned(ops.pow), "elementwise_pow", "X, Y; axis")


@declare("divide elementwise_div", "X, Y; axis")
def divide(x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
    """The operator keeps integers, and drops the fraction. Python's `/` casts them first."""
    rounding = None if x.dtype.is_float or y.dtype.is_float else "trunc"
    return _aligned(partial(ops.divide, rounding_mode=rounding))(x, y, axis)


@declare("scale", "X, ScaleTensor|scale:number; bias, bias_after_scale")
def scale(x: Tensor, factor: float | Tensor = 1, bias: float = 0, after: bool = True) -> Tensor:
    if not isinstance(factor, Tensor) and (factor, bias) == (1, 0):
        return x
    return ops.scale(x, factor, bias, after)


@declare("increment", "X; step|value")
def increment(x: Tensor, step: float = 1) -> Tensor:
    return scale(x, 1, step)


@declare("cast", "X; out_dtype|dtype:dtype")
def cast(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else x.astype(dtype)


@declare("clip", "X, Min|min:number, Max|max:number")
def clip(x: Tensor, low: float | Tensor, high: float | Tensor) -> Tensor:
    if x.dtype.is_float:
        return ops.clip(x, low, high)
    # Bounds are stored as floats, and an absent one as the dtype's limit, which rounds past it.
    limit = 2 ** (8 * x.dtype.bytes - 1)
    low_, high_ = (
        bound if isinstance(bound, Tensor) else max(-limit, min(math.trunc(bound), limit - 1))
        for bound in (low, high)
    )
    return ops.clip(x, low_, high_)


@declare("relu6", "X; threshold")
def relu6(x: Tensor, threshold: float = 6) -> Tensor:
    return rectifiers.relu6(x) if threshold == 6 else ops.clip(x, 0, threshold)


@declare("hardswish hard_swish", "X; threshold, scale, offset")
def hardswish(x: Tensor, threshold: float = 6, divisor: float = 6, offset: float = 3) -> Tensor:
    if (threshold, divisor, offset) == (6, 6, 3):
        return rectifiers.hardswish(x)
    return x * ops.clip(x + offset, 0, threshold) / divisor


@declare("swish", "X; beta")
def swish(x: Tensor, beta: float = 1) -> Tensor:
    return rectifiers.silu(x) if beta == 1 else x * ops.sigmoid(beta * x)


@declare("mish", "X; threshold|lambda")
def mish(x: Tensor, threshold: float = 20) -> Tensor:
    if threshold == 20:
        return rectifiers.mish(x)
    return x * ops.tanh(rectifiers.softplus(x, threshold=threshold))


@declare("prelu", "X, Alpha; mode, data_format")
def prelu(x: Tensor, slope: Tensor, mode: str = "all", layout: str = "NCHW") -> Tensor:
    if mode == "element":
        return ops.where(x > 0, x, x * slope.reshape(x.shape[1:]))
    return rectifiers.prelu(x, slope.flatten(), layout)


@declare(
    "dropout",
    "X, Seed, p|dropout_prob:float; is_test, mode|dropout_implementation, seed",
)
def dropout(
    x: Tensor,
    state: Tensor | None,
    rate: float = 0.5,
    is_test: bool = False,
    mode: str = "downgrade_in_infer",
    seed: int = 0,
) -> Tensor:
    if rate and not is_test:
        if seed or state is not None:
            raise unhonoured("a seed of its own")
        scaling = mode.replace("downgrade", "downscale")
        return dropping.dropout(x, rate, training=True, mode=scaling)
    return x if mode == "upscale_in_train" else scale(x, 1 - rate)


@declare("rrelu", "X; lower, upper, is_test")
def rrelu(x: Tensor, lower: float, upper: float, is_test: bool = False) -> Tensor:
    return rectifiers.rrelu(x, lower, upper, training=not is_test)


@declare("swiglu", "x, y -> out")
def swiglu(gate: Tensor, value: Tensor | None) -> Tensor:
    if value is None:
        gate, value = ops.split(gate, 2, -1)
    return rectifiers.silu(gate) * value
