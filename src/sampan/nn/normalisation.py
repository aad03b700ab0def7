"""Layers that rescale by statistics."""

import math
from collections.abc import Sequence

from sampan.core.tensor import Tensor
from sampan.nn import functional
from sampan.nn.initializer import Constant
from sampan.nn.layer import Layer
from sampan.nn.parameters import Optional

__all__ = ["LayerNorm"]


class LayerNorm(Layer):
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Optional = None,
        bias_attr: Optional = None,
    ) -> None:
        super().__init__()
        self.shape = [normalized_shape] if isinstance(normalized_shape, int) else normalized_shape
        self.epsilon = epsilon
        flat = [math.prod(self.shape)]
        self.weight = self.bias = None
        if weight_attr is not False:
            self.weight = self.create_parameter(flat, weight_attr, default_initializer=Constant(1))
        if bias_attr is not False:
            self.bias = self.create_parameter(flat, bias_attr, is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self.shape, self.weight, self.bias, self.epsilon)
