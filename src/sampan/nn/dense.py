"""Linear maps, embeddings and dropout."""

from typing import Any, Self

from sampan.core.tensor import Tensor
from sampan.nn import functional
from sampan.nn.layer import Layer
from sampan.nn.parameters import Attribute, Optional
from sampan.ops import zeros
from sampan.ops.dropout import drop, random_stream

__all__ = ["Dropout", "Embedding", "Linear"]


class Linear(Layer):
    """x @ weight + bias, with a weight of [in_features, out_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attribute = None,
        bias_attr: Optional = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = None
        if bias_attr is not False:
            self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class Embedding(Layer):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        weight_attr: Attribute = None,
    ) -> None:
        super().__init__()
        self.padding_idx = padding_idx
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr)
        if padding_idx is not None:  # Lookups mask the row, but a tied output layer reads it.
            self.weight[padding_idx].set_value(zeros([embedding_dim]))

    def forward(self, x: Tensor) -> Tensor:
        return functional.embedding(x, self.weight, self.padding_idx)


class Dropout(Layer):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p
        self.register_buffer("stream", random_stream(), persistable=False)

    stream: Tensor

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Blocks are often stacked by copying one, and must not all drop the same elements."""
        twin = super().__deepcopy__(memo)
        twin.stream = random_stream()
        return twin

    def forward(self, x: Tensor) -> Tensor:
        return drop(x, self.p, self.stream) if self.training else x
