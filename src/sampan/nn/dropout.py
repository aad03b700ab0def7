"""Layers that zero elements at random while training."""

from contextvars import Context

import numpy as np

from sampan.core.random import generator
from sampan.core.tensor import Name, Tensor, shared_tensor
from sampan.nn import functional as F
from sampan.nn.layer import Layer
from sampan.ops.dropout import Axes, drop

__all__ = ["AlphaDropout", "Dropout", "Dropout2D", "Dropout3D", "FeatureAlphaDropout"]


class Dropout(Layer):
    """It draws from the global stream, unless it is made in a block with its own generator.

    It then has a stream of its own too, so that a model made from a seed also trains repeatably.
    """

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Axes = None,
        mode: str = "upscale_in_train",
        name: Name = None,
    ) -> None:
        super().__init__()
        self.p, self.inplace, self.axis, self.mode = p, inplace, axis, mode
        self._stream: Tensor | None = None
        if generator() is not Context().run(generator):
            self._stream = shared_tensor(np.array([generator().integers(2**64, dtype=np.uint64)]))

    def forward(self, input: Tensor) -> Tensor:
        if self.inplace:
            return F.dropout(input, self.p, self.axis, self.training, True, self.mode)
        return drop(input, self.p, self.axis, self.training, self.mode, self._stream)

    def extra_repr(self) -> str:
        return f"p={self.p}, axis={self.axis}, mode={self.mode}, inplace={self.inplace}"


class Dropout2D(Layer):
    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: Name = None) -> None:
        super().__init__()
        self.p, self.data_format = p, data_format

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.data_format)

    def extra_repr(self) -> str:
        return f"p={self.p}, data_format={self.data_format}"


class Dropout3D(Dropout2D):
    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: Name = None) -> None:
        super().__init__(p, data_format)

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(input, self.p, self.training, self.data_format)


class AlphaDropout(Layer):
    def __init__(self, p: float = 0.5, name: Name = None) -> None:
        super().__init__()
        self.p = p

    def forward(self, input: Tensor) -> Tensor:
        return F.alpha_dropout(input, self.p, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class FeatureAlphaDropout(AlphaDropout):
    def forward(self, input: Tensor) -> Tensor:
        return F.feature_alpha_dropout(input, self.p, self.training)
