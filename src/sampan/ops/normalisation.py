"""Ops that rescale each row by its own statistics."""

from collections.abc import Iterator, Sequence

import numpy as np

from sampan.core.dtype import FLOATS, HostArray
from sampan.core.errors import ShapeError, caller_location
from sampan.core.op import Form, Gradients, Op
from sampan.core.registry import op
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.ops.creation import ones, zeros
from sampan.ops.elementwise import cast, widen
from sampan.ops.samples import Draw, Sample

__all__ = ["layer_norm", "softmax"]


@op
class Softmax(Op):
    """exp(x) / sum(exp(x)) over the last axis."""

    form = Form.PROLOGUE
    dtypes = FLOATS
    retains_result = True

    def infer(self, x: Spec) -> Spec:
        if not x.shape:
            raise ShapeError("needs at least one axis.")
        return x

    def reference(self, x: HostArray) -> HostArray:
        weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
        return np.asarray(weights / weights.sum(-1, keepdims=True))

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Gradients:
        weighted = widen(grad) * widen(result)
        return [cast(weighted - widen(result) * weighted.sum(-1, keepdim=True), x.dtype)]

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in [(1,), (3, 17), (2, 3, 65), (0, 3), (3, 0)]:
            yield cls(), draw(*shape, low=-5, high=5)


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
