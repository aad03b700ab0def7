"""Layers."""

from sampan.nn import functional, initializer
from sampan.nn.layer import Layer
from sampan.nn.layers import (
    GELU,
    Dropout,
    Embedding,
    LayerList,
    LayerNorm,
    Linear,
    ReLU,
    Sequential,
    Sigmoid,
    Tanh,
)

__all__ = [
    "GELU",
    "Dropout",
    "Embedding",
    "Layer",
    "LayerList",
    "LayerNorm",
    "Linear",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Tanh",
    "functional",
    "initializer",
]
