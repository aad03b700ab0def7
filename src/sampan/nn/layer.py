"""Layer: a function with parameters and sublayers, found by attribute."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from sampan.core.device import Array
from sampan.core.dtype import DTypeName, as_dtype
from sampan.core.errors import DTypeError, ShapeError, caller_location
from sampan.core.mode import Edits, mode
from sampan.core.tensor import Parameter, Tensor
from sampan.nn.initializer import Constant, Initializer, XavierUniform, initial_values
from sampan.nn.parameters import Attribute, ParamAttr


class Layer:
    _training = True
    revision = 0  # Counts changes of attributes, any of which may outdate a captured graph.

    def __init__(self) -> None:
        self._buffers: dict[str, bool] = {}  # Whether each is saved with the parameters.

    def forward(self, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        self.note_use()
        return self.forward(*inputs, **options)

    @property
    def training(self) -> bool:
        self.note_use()  # It may be read by a method that is called directly.
        return self._training

    @training.setter
    def training(self, training: bool) -> None:
        vars(self)["_training"] = training

    def note_use(self) -> None:
        """A graph being captured holds only while this layer stays as it is."""
        if mode.capture:
            mode.capture.depend_on(self, "_training")
            mode.capture.depend_on(self, "revision")

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name != "training" and not mode.capture:
            vars(self)["revision"] = self.revision + 1
        Edits.note()

    def create_parameter(
        self,
        shape: list[int],
        attr: Attribute = None,
        dtype: DTypeName | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Parameter:
        attr = attr if isinstance(attr, ParamAttr) else ParamAttr(initializer=attr)
        default = default_initializer or (Constant() if is_bias else XavierUniform())
        values = initial_values(attr.initializer or default, shape, as_dtype(dtype or "float32"))
        return Parameter(Array.adopt(values), stop_gradient=not attr.trainable)

    def add_sublayer(self, name: str, sublayer: "Layer") -> "Layer":
        if not isinstance(sublayer, Layer):
            raise DTypeError(
                f"{caller_location()}: a {type(sublayer).__name__} is not a Layer. "
                "Wrap a function in one, and unpack a list of them with `*`."
            )
        setattr(self, name, sublayer)
        return sublayer

    def add_parameter(self, name: str, parameter: Parameter) -> Parameter:
        setattr(self, name, parameter)
        return parameter

    def register_buffer(self, name: str, tensor: Tensor, persistable: bool = True) -> None:
        setattr(self, name, tensor)
        self._buffers[name] = persistable

    def named_children(self) -> Iterator[tuple[str, "Layer"]]:
        return ((name, value) for name, value in vars(self).items() if isinstance(value, Layer))

    def named_sublayers(
        self, prefix: str = "", include_self: bool = False
    ) -> Iterator[tuple[str, "Layer"]]:
        if include_self:
            yield prefix, self
        for name, child in self.named_children():
            yield from child.named_sublayers(_join(prefix, name), include_self=True)

    def sublayers(self, include_self: bool = False) -> list["Layer"]:
        return list(dict.fromkeys(x for _, x in self.named_sublayers(include_self=include_self)))

    def _named_state(self, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
        for path, layer in self.named_sublayers(prefix, include_self=True):
            for name, value in vars(layer).items():
                if isinstance(value, Parameter) or layer._buffers.get(name):
                    yield _join(path, name), value

    def named_parameters(self, prefix: str = "") -> Iterator[tuple[str, Parameter]]:
        """A parameter that several layers share comes once, under its first name."""
        names: dict[Parameter, str] = {}
        for name, value in self._named_state(prefix):
            if isinstance(value, Parameter):
                names.setdefault(value, name)
        return ((name, parameter) for parameter, name in names.items())

    def parameters(self) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters()]

    def state_dict(self) -> dict[str, Tensor]:
        return dict(self._named_state())

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        """Copy values in by name. Returns the names that were missing, and those not used."""
        own = self.state_dict()
        values = {name: np.asarray(state_dict[name]) for name in own if name in state_dict}
        for name, value in values.items():
            if list(value.shape) != own[name].shape:
                raise ShapeError(
                    f"{caller_location()}: {name} is {own[name].shape} in the layer and "
                    f"{list(value.shape)} in the state. Load the state of a layer of this size."
                )
        for name, value in values.items():
            own[name].set_value(value.astype(own[name].dtype.host, copy=False))
        return [n for n in own if n not in values], [n for n in state_dict if n not in own]

    def train(self) -> Self:
        return self._set_training(True)

    def eval(self) -> Self:
        return self._set_training(False)

    def _set_training(self, training: bool) -> Self:
        for layer in self.sublayers(include_self=True):
            layer.training = training
        return self

    def clear_gradients(self) -> None:
        for parameter in self.parameters():
            parameter.clear_grad()


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name
