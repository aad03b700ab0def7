"""Ops that rescale each row by its own statistics."""

from collections.abc import Iterator, Sequence

import numpy as np

from sampan.core.dtype import FLOATS, DTypeName, HostArray
from sampan.core.errors import ShapeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.size import Dim
from sampan.core.spec import Spec
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import as_dims
from sampan.ops.bounds import maximum
from sampan.ops.creation import ones, zeros
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Reshape

__all__ = ["layer_norm", "log_softmax", "normalize", "rms_norm", "softmax"]


class Shares(Op):
    """Turns each row's scores into shares of a whole."""

    form = Form.PROLOGUE
    dtypes = FLOATS
    retains_result = True

    def infer(self, x: Spec) -> Spec:
        if not x.shape:
            raise ShapeError("needs at least one axis.")
        return x

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in [(1,), (3, 17), (2, 3, 65), (0, 3), (3, 0)]:
            yield cls(), draw(*shape, low=-5, high=5)


@op
class Softmax(Shares):
    """exp(x) / sum(exp(x)) over the last axis."""

    def reference(self, x: HostArray) -> HostArray:
        weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
        return np.asarray(weights / weights.sum(-1, keepdims=True))

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        weighted = widen(grad) * widen(result)
        return [cast(weighted - widen(result) * weighted.sum(-1, keepdim=True), x.dtype)]


@op
class LogSoftmax(Shares):
    """x - log(sum(exp(x))) over the last axis."""

    def reference(self, x: HostArray) -> HostArray:
        shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
        total = np.maximum(np.exp(shifted).sum(-1, keepdims=True), 1)  # Less only in an empty row.
        return np.asarray(shifted - np.log(total))

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        wide = widen(grad)
        return [cast(wide - widen(result).exp() * wide.sum(-1, keepdim=True), x.dtype)]


@op
class LayerNorm(Op):
    """(x - mean) / sqrt(variance + epsilon) * weight + bias over the last axis."""

    epsilon: float
    form = Form.PROLOGUE
    dtypes = FLOATS
    retains_inputs = True

    def infer(self, x: Spec, weight: Spec, bias: Spec) -> Spec:
        if not x.shape or weight.shape != x.shape[-1:] or bias.shape != x.shape[-1:]:
            raise ShapeError(
                f"has a weight of {list(weight.shape)} and a bias of {list(bias.shape)} for an "
                f"input of {list(x.shape)}. Set normalized_shape to the input's last size."
            )
        return x

    def reference(self, x: HostArray, weight: HostArray, bias: HostArray) -> HostArray:
        centred = x - x.sum(-1, keepdims=True) / x.shape[-1]
        variance = (centred * centred).sum(-1, keepdims=True) / x.shape[-1]
        return np.asarray(centred / np.sqrt(variance + self.epsilon) * weight + bias)

    def gradient(
        self, grad: Tensor, result: Tensor, x: Tensor, weight: Tensor, bias: Tensor
    ) -> Gradients:
        def row_mean(values: Tensor) -> Tensor:
            return values.mean(-1, keepdim=True)

        centred = widen(x) - row_mean(widen(x))
        scale = (row_mean(centred * centred) + self.epsilon).rsqrt()
        normal, scaled = centred * scale, widen(grad) * widen(weight)
        by_x = (scaled - row_mean(scaled) - normal * row_mean(scaled * normal)) * scale
        by_weight, by_bias = (
            rows.sum(range(x.ndim - 1)) if x.ndim > 1 else rows
            for rows in (widen(grad) * normal, widen(grad))
        )
        return cast(by_x, x.dtype), cast(by_weight, weight.dtype), cast(by_bias, bias.dtype)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in [(5,), (3, 17), (2, 3, 65), (0, 3)]:
            yield cls(1e-5), draw(*shape), draw(shape[-1]), draw(shape[-1])


def softmax(x: Tensor, axis: int = -1, dtype: DTypeName | None = None, name: Name = None) -> Tensor:
    return _along(Softmax(), cast(x, dtype or x.dtype), axis)


def log_softmax(
    x: Tensor, axis: int = -1, dtype: DTypeName | None = None, name: Name = None
) -> Tensor:
    return _along(LogSoftmax(), cast(x, dtype or x.dtype), axis)


def _along(shares: Shares, x: Tensor, axis: int) -> Tensor:
    if not x.ndim:
        return _along(shares, x.reshape([1]), axis).reshape([])
    return shares(x.moveaxis(axis, -1)).moveaxis(-1, axis)


def layer_norm(
    x: Tensor,
    normalized_shape: int | Sequence[Dim],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    name: Name = None,
) -> Tensor:
    rows = _as_rows("layer_norm", x, normalized_shape)
    weight = ones(rows.shape[-1:], x.dtype) if weight is None else weight.flatten()
    bias = zeros(rows.shape[-1:], x.dtype) if bias is None else bias.flatten()
    return Reshape(x.spec.shape)(LayerNorm(epsilon)(rows, weight, bias))


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[Dim],
    weight: Tensor | None = None,
    eps: float = 1e-5,
    name: Name = None,
) -> tuple[Tensor, Tensor]:
    """input * r * weight, and r = 1 / sqrt(mean(input^2) + eps), over the last sizes."""
    rows = widen(_as_rows("rms_norm", input, normalized_shape))
    factor = ((rows * rows).mean(-1, keepdim=True) + eps).rsqrt()
    scaled = rows * factor if weight is None else rows * factor * weight.flatten()
    return Reshape(input.spec.shape)(cast(scaled, input.dtype)), factor.squeeze(-1)


def normalize(
    x: Tensor,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: Tensor | None = None,
    name: Name = None,
) -> Tensor:
    """x over its p-norm along `axis`, or over `epsilon` if that is greater."""
    wide = widen(x)
    if abs(p) == np.inf:
        sign = 1 if p > 0 else -1
        norm = (abs(wide) * sign).max(axis, keepdim=True) * sign
    elif p == 0:
        norm = cast(wide != 0, wide.dtype).sum(axis, keepdim=True)
    else:
        total = (wide * wide if p == 2 else abs(wide) ** p).sum(axis, keepdim=True)
        total = where(total == 0, 0, total)  # Stops the root's infinite slope at a row of zeros.
        norm = total.sqrt() if p == 2 else total ** (1 / p)
    result = cast(wide / maximum(norm, epsilon), x.dtype)
    if out is not None:
        out.set_value(result)
    return result


def _as_rows(function: str, x: Tensor, normalized_shape: int | Sequence[Dim]) -> Tensor:
    inner = list(as_dims(normalized_shape))
    if x.shape[-len(inner) :] != inner:
        raise ShapeError(
            f"{caller_location()}: {function} over {inner} got a tensor of {x.shape}. "
            "Set normalized_shape to its last sizes."
        )
    return x.flatten(-len(inner))
