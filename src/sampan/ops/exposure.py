"""What a function gains as it is made public: Paddle's other spellings, and Paddle's copies."""

import functools
from types import FunctionType
from typing import Any

from sampan.core.tensor import Tensor
from sampan.ops.elementwise import clone
from sampan.ops.in_place import variant
from sampan.ops.overloads import OVERLOADS, Function, overloaded
from sampan.ops.spellings import respelt

# Ours take views, which suits the functions that are composed from them. Paddle's results have
# memory of their own, so that a program may edit them, or their input, in place.
COPYING = frozenset(
    {
        *("split", "chunk", "unstack", "cast"),
        *("expand", "expand_as", "broadcast_to", "broadcast_tensors", "einsum"),
        *("pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
    }
)


def exposed(name: str, function: Function) -> Function:
    public = respelt(_copying(function) if name in COPYING else function)
    if (stem := name.removesuffix("_")) not in OVERLOADS:
        return public
    test, second = OVERLOADS[stem]
    return overloaded(public, test, respelt(second if stem == name else variant(second)))


def expose(namespace: dict[str, Any]) -> None:
    """Replace the functions of a published module, given its `globals()`."""
    for name in namespace["__all__"]:
        function = namespace.get(name)
        if isinstance(function, FunctionType) and function.__module__.startswith("sampan.ops."):
            public = namespace[name] = exposed(name, function)
            public.__module__, public.__qualname__ = namespace["__name__"], name  # For `pickle`.


def _copying(function: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        given = _tensors([*args, *kwargs.values()])
        if isinstance(result, Tensor):
            return _unshared(result, given)
        return [_unshared(part, given) for part in result]

    return call


def _tensors(arguments: Any) -> list[Tensor]:
    if isinstance(arguments, list | tuple):
        return [x for each in arguments for x in _tensors(each)]
    return [arguments] if isinstance(arguments, Tensor) else []


def _unshared(result: Tensor, given: list[Tensor]) -> Tensor:
    """A captured value has no storage and is always cloned, which a plan then leaves out."""
    storage = getattr(result.source, "storage", None)
    shares = storage is None or any(getattr(x.source, "storage", None) is storage for x in given)
    return clone(result) if shares else result
