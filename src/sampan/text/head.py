"""The layers that turn a text's hidden states into its one vector."""

from collections.abc import Callable, Sequence

from sampan import nn, ops
from sampan.core.tensor import Tensor
from sampan.nn import functional


def _total(hidden: Tensor, counted: Tensor) -> Tensor:
    return ops.where(counted[:, :, None], hidden, 0.0).sum(axis=1)


def _count(counted: Tensor) -> Tensor:
    return counted.astype("float32").sum(axis=1, keepdim=True).clip(min=1.0)


# Each takes hidden states [batch, length, width] and the tokens to count [batch, length].
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda hidden, counted: hidden[:, 0],
    "max": lambda hidden, counted: ops.where(counted[:, :, None], hidden, -1e9).max(axis=1),
    "mean": lambda hidden, counted: _total(hidden, counted) / _count(counted),
    "mean_sqrt_len_tokens": lambda hidden, counted: (
        _total(hidden, counted) / _count(counted).sqrt()
    ),
}


class Dense(nn.Layer):
    def __init__(self, inputs: int, outputs: int, activation: nn.Layer | None, bias: bool) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias_attr=None if bias else False)
        self.activation = activation

    def forward(self, vectors: Tensor) -> Tensor:
        output: Tensor = self.linear(vectors)
        if self.activation is not None:
            output = self.activation(output)
        return output

    def __str__(self) -> str:
        return f"dense layer of width {self.linear.weight.shape[1]}"


class Normalize(nn.Layer):
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors, axis=-1)

    def __str__(self) -> str:
        return "normalised"


class Shorten(nn.Layer):
    """Keeps a vector's first values, for models trained so that those stand alone."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors[:, : self.width]

    def __str__(self) -> str:
        return f"first {self.width} values"


class Head(nn.Layer):
    """Each pooling's result side by side, then `steps` in order. Gives [batch, width].

    Under the pooling `pooler`, it is handed the model's own vectors in place of hidden states.
    """

    def __init__(self, poolings: Sequence[str], steps: Sequence[nn.Layer], width: int) -> None:
        super().__init__()
        self.poolings, self.width = tuple(poolings), width
        self.steps = nn.LayerList(steps)

    def forward(self, hidden: Tensor, counted: Tensor) -> Tensor:
        pooled = [hidden if x == "pooler" else POOLINGS[x](hidden, counted) for x in self.poolings]
        vectors = ops.concat(pooled, axis=1) if len(pooled) > 1 else pooled[0]
        for step in self.steps:
            vectors = step(vectors)
        return vectors

    def __str__(self) -> str:
        stages = [f"{' and '.join(self.poolings)} pooling", *map(str, self.steps)]
        if not any(isinstance(step, Normalize) for step in self.steps):
            stages.append("not normalised")
        return ", ".join(stages)
