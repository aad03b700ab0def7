"""Layers that hold other layers."""

from collections.abc import Iterable, Iterator
from typing import Any

from sampan.nn.layer import Layer

__all__ = ["LayerList", "Sequential"]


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
