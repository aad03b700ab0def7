"""Activations as layers."""

from sampan.core.tensor import Tensor
from sampan.nn import functional
from sampan.nn.layer import Layer

__all__ = ["GELU", "ReLU", "Sigmoid", "Tanh"]


class ReLU(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x)


class GELU(Layer):
    def __init__(self, approximate: bool = False) -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return functional.gelu(x, self.approximate)


class Tanh(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return functional.tanh(x)


class Sigmoid(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return functional.sigmoid(x)
