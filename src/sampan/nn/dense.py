"""Linear maps, embeddings, and the layers that only reshape or compare."""

from typing import Any

from sampan.core.dtype import DTypeName
from sampan.core.errors import ShapeError, caller_location
from sampan.core.tensor import Name, Tensor
from sampan.nn import functional as F
from sampan.nn.initializer import Assign
from sampan.nn.layer import Layer
from sampan.nn.parameters import Attribute, Optional, ParamAttr
from sampan.ops import zeros
from sampan.ops.arguments import DimsLike
from sampan.ops.dense import padding_row
from sampan.ops.spellings import respelt

__all__ = [
    "Bilinear",
    "CosineSimilarity",
    "Embedding",
    "Flatten",
    "Identity",
    "Linear",
    "PairwiseDistance",
    "Unflatten",
]


class Linear(Layer):
    """x @ weight + bias, with a weight of [in_features, out_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attribute = None,
        bias_attr: Optional = None,
        name: Name = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.name = name

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        inputs, outputs = self.weight.shape
        return f"in_features={inputs}, out_features={outputs}, dtype={self.weight.dtype.name}"


class Bilinear(Layer):
    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Attribute = None,
        bias_attr: Optional = None,
        name: Name = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias)

    def extra_repr(self) -> str:
        outputs, first, second = self.weight.shape
        return f"in1_features={first}, in2_features={second}, out_features={outputs}"


class Embedding(Layer):
    """A table of rows, read by `functional.embedding`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: DTypeName | None = None,
        weight_attr: Attribute = None,
        name: Name = None,
    ) -> None:
        super().__init__()
        if min(num_embeddings, embedding_dim) < 1:
            raise ShapeError(
                f"{caller_location()}: a table of [{num_embeddings}, {embedding_dim}] is empty."
            )
        self._num_embeddings, self._embedding_dim = num_embeddings, embedding_dim
        self._padding_idx, self._max_norm, self._norm_type = padding_idx, max_norm, norm_type
        self._sparse, self._scale_grad_by_freq = sparse, scale_grad_by_freq
        if _weight is not None:
            weight_attr, dtype = ParamAttr(initializer=Assign(_weight)), _weight.dtype
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr, dtype)
        self.weight.stop_gradient |= _freeze
        if padding_idx is not None and _weight is None:
            # Lookups mask the row, but a tied output layer reads it.
            row = self.weight.detach()[padding_row(padding_idx, self.weight)]
            row.set_value(zeros(row.shape, row.dtype))
        self.to(device)

    def forward(self, x: Tensor) -> Tensor:
        options = self._max_norm, self._norm_type, self._sparse, self._scale_grad_by_freq
        return F.embedding(x, self.weight, self._padding_idx, *options)

    def extra_repr(self) -> str:
        padding = "" if self._padding_idx is None else f"padding_idx={self._padding_idx}, "
        return f"{self._num_embeddings}, {self._embedding_dim}, {padding}sparse={self._sparse}"


class Identity(Layer):
    """It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Layer):
    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_axis, self.stop_axis)


class Unflatten(Layer):
    def __init__(self, axis: int, shape: DimsLike, name: Name = None) -> None:
        super().__init__()
        self.axis, self.shape = axis, shape

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.axis, self.shape)


class CosineSimilarity(Layer):
    @respelt
    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.axis, self.eps = axis, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self.axis, self.eps)

    def extra_repr(self) -> str:
        return f"axis={self.axis}, eps={self.eps}"


class PairwiseDistance(Layer):
    @respelt
    def __init__(
        self, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: Name = None
    ) -> None:
        super().__init__()
        self.p, self.epsilon, self.keepdim = p, epsilon, keepdim

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.pairwise_distance(x, y, self.p, self.epsilon, self.keepdim)
