"""Layer: a function with parameters and sublayers, found by attribute."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, overload

from sampan.core import public
from sampan.core.device import ACCELERATORS
from sampan.core.dtype import DTypeName, default_dtype
from sampan.core.following import elsewhere
from sampan.core.mode import Edits, changed, mode
from sampan.core.tensor import Parameter
from sampan.nn.initializer import Initializer
from sampan.nn.parameters import Attribute, Optional, new_parameter
from sampan.nn.state import State
from sampan.ops.arguments import DimsLike
from sampan.utils.unique_name import generate

# As Paddle cuts them: LSTMCell is lstm_cell, Conv2D is conv2d, and PReLU is p_re_lu.
_WORD_START = re.compile("(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")


@dataclass(eq=False)
class Hook:
    layer: "Layer"
    hooks: list["Hook"]
    function: Callable[..., Any]
    with_kwargs: bool

    def remove(self) -> None:
        if self in self.hooks:
            self.hooks.remove(self)
            self.layer._note_edit()


class Layer(State):
    _training = True
    _full_name = "layer"
    _pre_hooks: Sequence[Hook] = ()
    _post_hooks: Sequence[Hook] = ()

    def __init__(self, name_scope: str | None = None, dtype: DTypeName | None = None) -> None:
        self._full_name = generate(name_scope or _WORD_START.sub("_", type(self).__name__).lower())
        self._dtype = dtype or default_dtype().name

    def full_name(self) -> str:
        return self._full_name

    def forward(self, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if ACCELERATORS and (device := elsewhere(inputs, options)):
            with changed("device", device):
                return Layer.__call__(self, *inputs, **options)
        if mode.capture:
            self.note_use()
        if self._pre_hooks or self._post_hooks:
            return self._call_with_hooks(inputs, options)
        return self.forward(*inputs, **options)

    def _call_with_hooks(self, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        for hook in tuple(self._pre_hooks):
            if hook.with_kwargs:
                inputs, options = hook.function(self, inputs, options) or (inputs, options)
            elif (other := hook.function(self, inputs)) is not None:
                inputs = other if isinstance(other, tuple) else (other,)
        result = self.forward(*inputs, **options)
        for hook in tuple(self._post_hooks):
            given = (inputs, options) if hook.with_kwargs else (inputs,)
            if (other := hook.function(self, *given, result)) is not None:
                result = other
        return result

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """`hook(layer, inputs)` may return other inputs."""
        return self._add_hook("_pre_hooks", hook, prepend, with_kwargs)

    def register_forward_post_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> Hook:
        """`hook(layer, inputs, result)` may return another result."""
        return self._add_hook("_post_hooks", hook, prepend, with_kwargs)

    register_forward_hook = register_forward_post_hook

    def _add_hook(
        self, kind: str, function: Callable[..., Any], prepend: bool, with_kwargs: bool
    ) -> Hook:
        hooks = vars(self).setdefault(kind, [])
        hook = Hook(self, hooks, function, with_kwargs)
        hooks.insert(0 if prepend else len(hooks), hook)
        self._note_edit()
        return hook

    def note_use(self) -> None:
        """A graph being captured holds only while this layer stays as it is."""
        if mode.capture:
            mode.capture.depend_on(self, "_training")
            mode.capture.depend_on(self, "revision")

    @property
    def training(self) -> bool:
        self.note_use()  # It may be read by a method that is called directly.
        return self._training

    @training.setter
    def training(self, training: bool) -> None:
        vars(self)["_training"] = training  # No revision: each mode keeps its graph.
        Edits.note()

    def train(self, mode: bool = True) -> Self:
        for layer in self.sublayers(include_self=True):
            layer.training = mode
        return self

    def eval(self) -> Self:
        return Layer.train(self, False)

    def apply(self, fn: Callable[["Layer"], object]) -> Self:
        """Call `fn` on each layer, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    @overload
    def create_parameter(
        self,
        shape: DimsLike,
        attr: Attribute = None,
        dtype: DTypeName | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Parameter: ...
    @overload
    def create_parameter(
        self,
        shape: DimsLike,
        attr: Optional,
        dtype: DTypeName | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Parameter | None: ...
    def create_parameter(
        self,
        shape: DimsLike,
        attr: Optional = None,
        dtype: DTypeName | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
    ) -> Parameter | None:
        if attr is False:
            return None
        dtype = dtype or self._dtype
        return new_parameter(self._full_name, shape, attr, dtype, is_bias, default_initializer)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        for parameter in self.parameters():
            parameter.clear_grad(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.clear_gradients(not set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        children = "".join(f"\n({name}): {child!r}" for name, child in self._sub_layers.items())
        inside = f"{self.extra_repr()}{children}".replace("\n", "\n  ")
        return f"{type(self).__name__}({inside}" + ("\n)" if children else ")")


public.forward(globals(), "sampan.nn")  # In Paddle this is the package of all layers.
