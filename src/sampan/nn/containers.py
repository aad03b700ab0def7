"""Layers that hold other layers, or parameters."""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from sampan.core.tensor import Parameter
from sampan.nn.layer import Layer
from sampan.ops.spellings import respelt

__all__ = ["LayerDict", "LayerList", "ParameterDict", "ParameterList", "Sequential"]

Pairs = Mapping[str, Any] | Iterable[tuple[str, Any]]


class _Container(Layer):
    @property
    def _items(self) -> dict[str, Any]:
        self.note_use()
        return self._sub_layers

    def _put(self, name: str, item: Any) -> None:
        self.add_sublayer(name, item)

    def __len__(self) -> int:
        return len(self._items)


class _OfParameters(_Container):
    @property
    def _items(self) -> dict[str, Any]:
        self.note_use()
        return self._parameters

    def _put(self, name: str, item: Any) -> None:
        self.add_parameter(name, item)


class _List(_Container):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())

    def _name(self, index: int | str) -> str:
        return index if isinstance(index, str) else list(self._items)[index]

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return self._holding(list(self)[index])
        return self._items[self._name(index)]

    def _holding(self, items: list[Any]) -> Layer:
        return type(self)(items)  # type: ignore[arg-type]

    def __setitem__(self, index: int | str, item: Any) -> None:
        self._put(self._name(index), item)

    def __delitem__(self, index: int | str | slice) -> None:
        items = list(self)
        del items[list(self._items).index(index) if isinstance(index, str) else index]
        self._renumber(items)

    @respelt
    def append(self, sublayer: Any) -> Self:
        self._put(str(len(self)), sublayer)
        return self

    @respelt
    def extend(self, sublayers: Iterable[Any]) -> Self:
        for item in list(sublayers):
            self.append(item)
        return self

    @respelt
    def insert(self, index: int, sublayer: Any) -> Self:
        items = list(self.append(sublayer))
        items[index:index] = [items.pop()]
        return self._renumber(items)

    def pop(self, index: int | slice = -1) -> Any:
        item = self[index]
        del self[index]
        return item

    def _renumber(self, items: list[Any]) -> Self:
        self._items.clear()
        self._note_edit()
        return self.extend(items)


class _Dict(_Container):
    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def pop(self, key: str) -> Any:
        self._note_edit()
        return self._items.pop(key)

    def clear(self) -> None:
        self._note_edit()
        self._items.clear()

    @respelt
    def update(self, sublayers: "Pairs | _Dict") -> None:
        for key, item in dict(sublayers).items():
            self[key] = item

    def keys(self) -> KeysView[str]:
        return self._items.keys()

    def values(self) -> ValuesView[Any]:
        return self._items.values()

    def items(self) -> ItemsView[str, Any]:
        return self._items.items()


class LayerList(_List):
    @respelt
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())

    def __add__(self, other: Iterable[Layer]) -> "LayerList":
        return LayerList([*self, *other])

    def __iadd__(self, other: Iterable[Layer]) -> Self:
        return self.extend(other)


class ParameterList(_OfParameters, _List):
    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        self.extend(parameters or ())


class LayerDict(_Dict):
    @respelt
    def __init__(self, sublayers: Pairs | None = None) -> None:
        super().__init__()
        self.update(sublayers or {})


class ParameterDict(_OfParameters, _Dict):
    def __init__(self, parameters: Pairs | None = None) -> None:
        super().__init__()
        self.update(parameters or {})


class Sequential(_List):
    """Layers applied in turn. They may be named, as (name, layer) or by one dictionary."""

    def __init__(self, *layers: Layer | tuple[str, Layer] | Mapping[str, Layer]) -> None:
        super().__init__()
        for layer in layers:
            match layer:
                case {**named}:
                    for name, each in named.items():
                        self.add_sublayer(str(name), each)
                case [str(name), each]:
                    self.add_sublayer(name, each)
                case _:
                    self.append(layer)

    def _holding(self, items: list[Any]) -> Layer:
        return Sequential(*items)

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input
