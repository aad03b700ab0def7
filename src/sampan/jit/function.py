"""`to_static`: a function that captures itself when first called, and again when it must."""

import copy
import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from sampan.core.errors import DTypeError, ShapeError, UnsupportedError, caller_location
from sampan.core.following import following
from sampan.core.mode import CannotCapture, mode
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.jit.input_spec import InputSpec, as_specs
from sampan.jit.trace import Trace, is_tensor
from sampan.jit.traces import Traces, guess_varying
from sampan.jit.trees import Tree, flatten, unflatten
from sampan.nn.layer import Layer
from sampan.runtime.plan import Plan


class StaticFunction:
    is_enabled = True

    def __init__(self, function: Callable[..., Any], input_spec: Tree, full_graph: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.input_spec = input_spec
        self.full_graph = full_graph
        self._specs: list[InputSpec | None] = []
        flatten(as_specs(input_spec), lambda x: x is None or isinstance(x, InputSpec), self._specs)
        self._traces = Traces()
        self.latest_call: tuple[Tree, list[Spec]] | None = None  # For `save` with no input_spec.

    def __get__(self, owner: object, kind: type | None = None) -> "StaticFunction":
        """As a method, each object gets a function, and traces, of its own."""
        if owner is None:
            return self
        own: dict[object, StaticFunction] = vars(owner).setdefault("_static_methods", {})
        if self.function not in own:
            method = self.function.__get__(owner)
            own[self.function] = StaticFunction(method, self.input_spec, self.full_graph)
        return own[self.function]

    def __deepcopy__(self, memo: dict[int, Any]) -> "StaticFunction":
        """A copied layer has tensors of its own, so it starts with no traces."""
        return StaticFunction(copy.deepcopy(self.function, memo), self.input_spec, self.full_graph)

    @following
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.capture or not self.is_enabled:
            return self.function(*args, **kwargs)
        trace, tensors = self._trace(args, kwargs)
        if trace is None or trace.aliases(tensors):
            return self.function(*args, **kwargs)
        return trace(tensors)

    @following
    def plan(self, *args: Any, **kwargs: Any) -> Plan:
        """The plan that a call with these arguments runs."""
        trace, _ = self._trace(args, kwargs)
        if trace is None:
            raise UnsupportedError("this function runs eagerly, so it has no plan.")
        return trace.plan

    def _trace(self, args: Tree, kwargs: Tree) -> tuple[Trace | None, list[Tensor]]:
        tensors: list[Tensor] = []
        structure = flatten((args, kwargs), is_tensor, tensors)
        self.latest_call = structure, [x.array.spec for x in tensors]

        def function(stand_ins: Sequence[Tensor]) -> Tree:
            args, kwargs = unflatten(structure, iter(stand_ins))
            if isinstance(owner := getattr(self.function, "__self__", None), Layer):
                owner.note_use()
            return self.function(*args, **kwargs)

        try:
            hash(structure)
        except TypeError as error:
            raise DTypeError(
                f"{caller_location()}: a captured function takes tensors, and values that can be "
                f"hashed, but got an {error}. Convert it with to_tensor."
            ) from None
        try:
            varying = functools.partial(self._varying, tensors, args, kwargs)
            return self._traces.find(structure, tensors, function, varying), tensors
        except CannotCapture as reason:
            if self.full_graph:
                raise UnsupportedError(
                    f"to_static cannot capture this function: {reason}. "
                    "Use `where` for a branch, or leave out full_graph=True."
                ) from None
            warnings.warn(f"to_static runs this function eagerly: {reason}.", stacklevel=3)
            self._traces.give_up(structure, tensors)
            return None, tensors

    def _varying(self, tensors: Sequence[Tensor], args: Tree, kwargs: Tree) -> list[list[bool]]:
        """Which sizes start out symbolic. Those that the function fixes become numbers anyway."""
        given: list[Tensor | None] = []
        if any(self._specs):  # They follow the parameters' order, whatever the call's.
            call = inspect.signature(self.function).bind(*args, **kwargs)
            call.apply_defaults()
            flatten((call.args, call.kwargs), lambda x: x is None or is_tensor(x), given)
        stated = {}
        for x, spec in zip(given, self._specs, strict=False):
            if x is None or spec is None:
                continue
            sizes = zip(spec.shape, x.shape, strict=False)
            if (x.ndim, x.dtype) != (len(spec.shape), spec.dtype) or any(
                w not in (-1, d) for w, d in sizes
            ):
                error = ShapeError if x.dtype is spec.dtype else DTypeError
                raise error(
                    f"{caller_location()}: got a {x.spec} tensor for {spec}. "
                    "Change the argument or the input_spec."
                )
            stated[x] = [dim == -1 for dim in spec.shape]
        return [stated.get(x) or guess_varying(x) for x in tensors]


def to_static(
    function: Any = None,
    input_spec: Tree = None,
    build_strategy: object = None,
    backend: str | None = None,
    full_graph: bool = False,
) -> Any:
    """Run a function, or a layer's `forward`, as a plan. It may be used as a decorator.

    Python numbers and attributes that the function reads are fixed when it is captured; tensors are
    not. A function that branches on a tensor's value runs eagerly with a warning, or with
    `full_graph` is an error. `build_strategy` and `backend` choose among Paddle's compilers, and
    change no result.
    """
    if function is None:
        return functools.partial(to_static, input_spec=input_spec, full_graph=full_graph)
    if isinstance(function, Layer):
        function.forward = to_static(function.forward, input_spec, full_graph=full_graph)  # type: ignore[method-assign]
        return function
    if isinstance(function, StaticFunction):
        function, input_spec = function.function, input_spec or function.input_spec
    return StaticFunction(function, input_spec, full_graph)


def not_to_static(func: Callable[..., Any] | None = None) -> Any:
    """Paddle would leave this function's source as it is. Here no source is ever rewritten."""
    return not_to_static if func is None else func


def ignore_module(modules: Sequence[ModuleType]) -> None:
    """As `not_to_static`, for whole modules."""


def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, every captured function runs eagerly, for debugging."""
    StaticFunction.is_enabled = bool(enable_to_static_bool)
