"""The standard layers and containers."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Self

from sampan.core.tensor import Tensor
from sampan.nn import functional
from sampan.nn.initializer import Constant
from sampan.nn.layer import Attribute, Layer
from sampan.ops import zeros

Optional = Attribute | Literal[False]  # False leaves the parameter out.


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


class Dropout(Layer):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p
        self.register_buffer("stream", functional.random_stream(), persistable=False)

    stream: Tensor

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Blocks are often stacked by copying one, and must not all drop the same elements."""
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo), stream=functional.random_stream())
        return twin

    def forward(self, x: Tensor) -> Tensor:
        return functional.drop(x, self.p, self.stream) if self.training else x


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


class LayerList(Layer):
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        for sublayer in sublayers or ():
            self.append(sublayer)

    def append(self, sublayer: Layer) -> "LayerList":
        self.add_sublayer(str(len(self)), sublayer)
        return self

    def __iter__(self) -> Iterator[Layer]:
        self.note_use()
        return (layer for _, layer in self.named_children())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        return self._holding(list(self)[index]) if isinstance(index, slice) else list(self)[index]

    def _holding(self, layers: list[Layer]) -> "LayerList":
        return LayerList(layers)


class Sequential(LayerList):
    """Layers applied in turn. Each may be given as (name, layer)."""

    def __init__(self, *layers: Layer | tuple[str, Layer]) -> None:
        super().__init__()
        for layer in layers:
            match layer:
                case [str(name), named]:
                    self.add_sublayer(name, named)
                case _:
                    self.append(layer)

    def _holding(self, layers: list[Layer]) -> "Sequential":
        return Sequential(*layers)

    def forward(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x
