"""Layers that only call a function."""

from collections.abc import Callable
from typing import Any

from sampan.core.tensor import Tensor
from sampan.nn.layer import Layer
from sampan.ops.spellings import respelt


class Applied(Layer):
    """function(x, **options). The options are attributes, and a change to one takes effect."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        super().__init__()
        self._function, self._option_names = function, tuple(options)
        vars(self).update(options)

    @respelt
    def forward(self, x: Tensor) -> Any:
        return self._function(x, **{name: getattr(self, name) for name in self._option_names})

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in self._option_names)
