"""Layer: a function with parameters and sublayers, found by attribute."""

import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, overload

import numpy as np

from sampan.core.dtype import DType, DTypeName, HostArray, as_dtype, bfloat16, default_dtype
from sampan.core.errors import DTypeError, caller_location
from sampan.core.mode import Edits, mode
from sampan.core.place import device_at
from sampan.core.tensor import Parameter, Tensor
from sampan.nn.initializer import Initializer
from sampan.nn.members import Members, join
from sampan.nn.parameters import Attribute, Optional, new_parameter
from sampan.ops.arguments import DimsLike
from sampan.utils.unique_name import generate

Kinds = type["Layer"] | Sequence[type["Layer"]] | None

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


class Layer(Members):
    _training = True
    _dtype: DTypeName = "float32"  # Of the parameters that it makes.
    _save_dtype: DType | None = None  # That of floats in `state_dict`, set by `amp.decorate`.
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
        if mode.capture:
            self.note_use()
        if self._pre_hooks or self._post_hooks:
            return self._call_with_hooks(inputs, options)
        return self.forward(*inputs, **options)

    def _call_with_hooks(self, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        for hook in tuple(self._pre_hooks):
            if hook.with_kwargs:
                inputs, options = hook.function(self, inputs, options) or (inputs, options)
            elif (changed := hook.function(self, inputs)) is not None:
                inputs = changed if isinstance(changed, tuple) else (changed,)
        result = self.forward(*inputs, **options)
        for hook in tuple(self._post_hooks):
            given = (inputs, options) if hook.with_kwargs else (inputs,)
            if (changed := hook.function(self, *given, result)) is not None:
                result = changed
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
        return Layer.train(self, False)  # type: ignore[return-value]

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

    def state_dict(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Tensor]:
        """Each layer's parameters and then its buffers. A shared one comes under every name."""
        state = OrderedDict() if destination is None else destination
        tree = self.named_sublayers(include_self=True, remove_duplicate=False)
        for path, layer in tree if include_sublayers else [next(tree)]:
            saved = {n: x for n, x in layer._buffers.items() if layer._persistable.get(n)}
            for name, x in (layer._parameters | saved).items():
                if x is not None:
                    key = structured_name_prefix + join(path, name)
                    if use_hook and (dtype := self._save_dtype or layer._save_dtype):
                        x = _as_saved(x, dtype)
                    state[key] = x if keep_vars else x.detach()
        return state

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copy values in by name. Returns the names that were not set, and those not used.

        A value of another shape is passed over with a warning, so that a model with a new head can
        start from an old one's weights. One of another dtype is an error, and nothing is set.
        """
        own = self.state_dict(use_hook=False)
        casts = any(layer._save_dtype for layer in self.sublayers(include_self=True))
        keys = {name: name if use_structured_name else x.name for name, x in own.items()}
        values: dict[str, HostArray] = {}
        for name, key in keys.items():
            if key not in state_dict:
                continue
            value = _stored(name, state_dict[key], own[name].dtype, casts)
            if list(value.shape) == own[name].shape:
                values[name] = value
            else:
                warnings.warn(
                    f"{name} is not loaded: it is {own[name].shape} in the layer and "
                    f"{list(value.shape)} in the state.",
                    stacklevel=2,
                )
        for name, value in values.items():
            own[name].set_value(value)
        used = {keys[name] for name in values}
        return [n for n in own if n not in values], [key for key in state_dict if key not in used]

    set_dict = load_dict = set_state_dict

    def to(
        self, device: Any = None, dtype: DTypeName | None = None, blocking: bool | None = None
    ) -> Self:
        if isinstance(device, DType) or str(device).startswith(("float", "bfloat")):
            device, dtype = None, device
        device_at(device)  # There is one device, so this only has to refuse the others.
        return self if dtype is None else self.astype(dtype)

    def astype(self, dtype: DTypeName) -> Self:
        return self._cast(as_dtype(dtype), None)

    def float(self, excluded_layers: Kinds = None) -> Self:
        return self._cast(as_dtype("float32"), excluded_layers)

    def float16(self, excluded_layers: Kinds = None) -> Self:
        return self._cast(as_dtype("float16"), excluded_layers)

    def bfloat16(self, excluded_layers: Kinds = None) -> Self:
        return self._cast(bfloat16, excluded_layers)

    def half(self) -> Self:
        return self.astype("float16")

    def double(self) -> Self:
        return self.astype("float64")

    def _cast(self, dtype: DType, excluded: Kinds) -> Self:
        """Floating-point state stays the same objects, so optimizers and ties still hold."""
        kinds = tuple(excluded) if isinstance(excluded, Sequence) else excluded or ()
        for layer in self.sublayers(include_self=True):
            if not isinstance(layer, kinds):
                layer._dtype = dtype.name
                for x in (*layer.parameters(False), *layer.buffers(False)):
                    if x.dtype.is_float and x.dtype is not dtype:
                        x.source = x.detach().astype(dtype).source
                        x.grad = None if x.grad is None else x.grad.astype(dtype)
        return self

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        children = "".join(f"\n({name}): {child!r}" for name, child in self._sub_layers.items())
        inside = f"{self.extra_repr()}{children}".replace("\n", "\n  ")
        return f"{type(self).__name__}({inside}" + ("\n)" if children else ")")


def _as_saved(x: Tensor, dtype: DType) -> Tensor:
    if not x.dtype.is_float or x.dtype is dtype:
        return x
    saved = x.detach().astype(dtype)
    saved.name = x.name
    return saved


def _stored(name: str, value: Any, dtype: DType, casts: bool) -> HostArray:
    values = np.asarray(value)
    if dtype.is_float and values.dtype == np.uint16:  # As Paddle hands bfloat16 to NumPy.
        values = values.view(bfloat16.host)
    if casts and dtype.is_float:
        return values.astype(dtype.host, copy=False)
    if values.dtype != dtype.host:
        raise DTypeError(
            f"{caller_location()}: {name} is {dtype.name} in the layer and {values.dtype} in the "
            "state. Cast one of them with `astype`."
        )
    return values
