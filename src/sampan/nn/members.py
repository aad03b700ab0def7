"""The tree of layers: how attributes become parameters, buffers and sublayers, and are listed."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

from sampan.core.device import Array
from sampan.core.errors import DTypeError, caller_location
from sampan.core.mode import CannotCapture, Edits, mode
from sampan.core.tensor import Parameter, Tensor
from sampan.ops.spellings import respelt

if TYPE_CHECKING:
    from sampan.nn.layer import Layer

T = TypeVar("T")

TABLES = ("_parameters", "_sub_layers", "_buffers")


class Members:
    """Each table keeps the order of assignment, and may hold None for a member that is left out."""

    _parameters: dict[str, Any]
    _sub_layers: dict[str, Any]
    _buffers: dict[str, Any]
    _persistable: dict[str, bool]  # Of the registered buffers. Any other tensor is one too.
    revision = 0  # Counts changes of attributes, any of which may outdate a captured graph.

    def __new__(cls, *_: Any, **__: Any) -> Any:
        members = super().__new__(cls)
        vars(members).update({table: {} for table in (*TABLES, "_persistable")})
        return members

    def _note_edit(self) -> None:
        if not mode.capture:
            vars(self)["revision"] = self.revision + 1
        Edits.note()

    def __getattr__(self, name: str) -> Any:
        for table in (self._parameters, self._sub_layers, self._buffers):
            if name in table:
                return table[name]
        return object.__getattribute__(self, name)  # For its error, which may be a property's.

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(getattr(type(self), name, None), property):
            return object.__setattr__(self, name, value)
        if isinstance(value, Parameter):
            self._move(name, self._parameters, value)
        elif isinstance(value, Members):
            self._move(name, self._sub_layers, value)
        elif name in self._parameters:
            self.add_parameter(name, value)
        elif name in self._sub_layers:
            self.add_sublayer(name, value)
        elif name in self._persistable:
            self._set_buffer(name, value)
        elif isinstance(value, Tensor) and not hasattr(type(self), name):
            self._move(name, self._buffers, value)
        else:
            self._move(name, vars(self), value)

    def __delattr__(self, name: str) -> None:
        getattr(self, name)
        self._move(name, {}, None)

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self._parameters, *self._sub_layers, *self._buffers]

    def _move(self, name: str, home: dict[str, Any], value: object) -> None:
        """Store a value in one table, and forget the name in the others."""
        for table in (vars(self), self._parameters, self._sub_layers, self._buffers):
            if table is not home:
                table.pop(name, None)
        self._persistable.pop(name, None)
        home[name] = value
        self._note_edit()

    def _set_buffer(self, name: str, value: Any) -> None:
        old = self._buffers[name]
        if not mode.capture or value is old:
            self.register_buffer(name, value, self._persistable[name])
        elif _can_hold(old, value):
            old.set_value(value)  # A graph can give state new values, but no new tensor.
        else:
            raise CannotCapture(f"{caller_location()} replaces the buffer {name}")

    def add_parameter(self, name: str, parameter: T) -> T:
        remedy = "Make one with create_parameter, or change one's values with set_value."
        self._parameters[name] = _require(Parameter, "Parameter", parameter, remedy)
        self._note_edit()
        return parameter

    def add_sublayer(self, name: str, sublayer: T) -> T:
        remedy = "Wrap a function in one, and unpack a list of them with `*`."
        self._sub_layers[name] = _require(Members, "Layer", sublayer, remedy)
        self._note_edit()
        return sublayer

    @respelt
    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """State that no optimizer sees. A persistable buffer is part of `state_dict`."""
        remedy = "Convert it with to_tensor."
        self._move(name, self._buffers, _require(Tensor, "Tensor", tensor, remedy))
        self._persistable[name] = persistable

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        return _distinct(self._sub_layers.items())

    def children(self) -> Iterator[Layer]:
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Layer] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Layer]]:
        """Parents come before their children. Layers in `layers_set` are passed over."""
        seen = set() if layers_set is None else layers_set
        if include_self:
            if self in seen:
                return
            if remove_duplicate:
                seen.add(cast("Layer", self))
            yield prefix, cast("Layer", self)
        for name, child in list(self._sub_layers.items()):
            if child is not None:
                yield from child.named_sublayers(join(prefix, name), True, seen, remove_duplicate)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def get_sublayer(self, target: str) -> Layer:
        """The layer at a dotted path."""
        return cast("Layer", operator.attrgetter(target)(self) if target else self)

    def modules(self) -> Iterator[Layer]:
        return iter(self.sublayers(include_self=True))

    def named_modules(
        self, memo: set[Layer] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Layer]]:
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def get_parameter(self, target: str) -> Parameter:
        return dict(self.named_parameters(remove_duplicate=False))[target]

    add_module = register_module = add_sublayer
    register_parameter, get_submodule = add_parameter, get_sublayer

    def _named(
        self, table: str, prefix: str, include_sublayers: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        tree = self.named_sublayers(prefix, True, None, remove_duplicate)
        members = [
            (join(path, name), member)
            for path, layer in (tree if include_sublayers else [next(tree)])
            for name, member in getattr(layer, table).items()
            if member is not None
        ]
        return _distinct(members) if remove_duplicate else iter(members)

    @respelt
    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """A parameter that several layers share comes once, under its first name."""
        return self._named("_parameters", prefix, include_sublayers, remove_duplicate)

    @respelt
    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters("", include_sublayers)]

    @respelt
    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named("_buffers", prefix, include_sublayers, remove_duplicate)

    @respelt
    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        return [buffer for _, buffer in self.named_buffers("", include_sublayers)]


def join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _distinct(members: Iterable[tuple[str, T | None]]) -> Iterator[tuple[str, T]]:
    first: dict[int, tuple[str, T]] = {}
    for name, member in members:
        if member is not None:
            first.setdefault(id(member), (name, member))
    return iter(first.values())


def _can_hold(buffer: Tensor | None, value: object) -> bool:
    if buffer is None or not isinstance(value, Tensor):
        return False
    return isinstance(buffer.source, Array) and value.stop_gradient and value.spec == buffer.spec


def _require(kind: type, called: str, value: T, remedy: str) -> T:
    if value is None or isinstance(value, kind):
        return value
    raise DTypeError(f"{caller_location()}: a {type(value).__name__} is not a {called}. {remedy}")
