"""The functions that layers are made of."""

from collections.abc import Sequence

import numpy as np

from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.random import generator
from sampan.core.tensor import Tensor, shared_tensor
from sampan.ops import cast, maximum, ones, where, zeros
from sampan.ops.activations import LogitLoss, gelu, relu, sigmoid, tanh
from sampan.ops.creation import Uniform
from sampan.ops.elementwise import widen
from sampan.ops.indexing import Gather
from sampan.ops.normalisation import LayerNorm, Softmax

__all__ = [
    "binary_cross_entropy_with_logits",
    "dropout",
    "embedding",
    "gelu",
    "layer_norm",
    "linear",
    "normalize",
    "relu",
    "sigmoid",
    "softmax",
    "tanh",
]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight + bias, with a weight of [in, out]."""
    return x @ weight if bias is None else x @ weight + bias


def embedding(x: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `x` numbers. Row `padding_idx` reads as zeros and never learns."""
    rows, count = Gather()(weight, x), weight.shape[0]
    if padding_idx is None:
        return rows
    if not -count <= padding_idx < count:
        raise ShapeError(
            f"{caller_location()}: padding_idx {padding_idx} is not among {count} rows."
        )
    padding = padding_idx + count if padding_idx < 0 else padding_idx
    return where((x == padding).unsqueeze(-1), 0, rows)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return Softmax()(x.moveaxis(axis, -1)).moveaxis(-1, axis)


def layer_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
) -> Tensor:
    inner = list(normalized_shape) if isinstance(normalized_shape, Sequence) else [normalized_shape]
    if x.shape[-len(inner) :] != inner:
        raise ShapeError(
            f"{caller_location()}: layer_norm over {inner} got a tensor of {x.shape}. "
            "Set normalized_shape to its last sizes."
        )
    rows = x.flatten(-len(inner))
    weight = ones(rows.shape[-1:], x.dtype) if weight is None else weight.flatten()
    bias = zeros(rows.shape[-1:], x.dtype) if bias is None else bias.flatten()
    return LayerNorm(epsilon)(rows, weight, bias).reshape(x.shape)


def normalize(x: Tensor, p: float = 2, axis: int = 1, epsilon: float = 1e-12) -> Tensor:
    """x over its p-norm along `axis`, or over `epsilon` if that is greater."""
    size = abs(widen(x))
    if p == np.inf:
        norm = size.max(axis, keepdim=True)
    else:
        total = (size**p).sum(axis, keepdim=True)
        norm = total.sqrt() if p == 2 else total ** (1 / p)
    return cast(x / maximum(norm, epsilon), x.dtype)


def random_stream() -> Tensor:
    """State for `drop`: a counter that starts at a seed."""
    return shared_tensor(np.array(generator().integers(1 << 64, dtype=np.uint64)))


def drop(x: Tensor, p: float, stream: Tensor) -> Tensor:
    """Zero each element with probability p and scale up the rest, then advance the stream."""
    if not 0 <= p <= 1:
        raise DataError(f"{caller_location()}: a dropout of {p} is not between 0 and 1.")
    if p == 0:
        return x
    kept = Uniform(x.spec.shape)(stream) >= p
    stream.set_value(stream + 1)
    return where(kept, x * (1 / (1 - p) if p < 1 else 0.0), 0)


def dropout(x: Tensor, p: float = 0.5, *, training: bool = True) -> Tensor:
    return drop(x, p, random_stream()) if training else x


def binary_cross_entropy_with_logits(
    logit: Tensor, label: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise DataError(f"{caller_location()}: reduction is {reduction!r}, not mean, sum or none.")
    if logit.shape != label.shape:
        raise ShapeError(
            f"{caller_location()}: the logits are {logit.shape} and the labels {label.shape}. "
            "Reshape one to match the other."
        )
    loss = LogitLoss()(logit, label)
    loss = loss if weight is None else loss * weight
    return loss.mean() if reduction == "mean" else loss.sum() if reduction == "sum" else loss
