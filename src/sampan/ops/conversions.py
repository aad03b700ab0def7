"""Tensor's short ways to change its dtype, its device and its part in gradients."""

import re
from collections.abc import Callable
from typing import Any

from sampan.core.dtype import as_dtype
from sampan.core.errors import DTypeError, caller_location
from sampan.core.place import Place, device_at
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import cast, clone
from sampan.ops.in_place import rebind
from sampan.ops.moving import moved

SHORTHANDS = {
    **{"float": "float32", "double": "float64", "half": "float16", "long": "int64"},
    **{"int": "int32", "short": "int16", "char": "int8", "byte": "uint8"},
    **{name: name for name in ("bool", "bfloat16", "float16", "float32", "float64")},
    **{name: name for name in ("int8", "int16", "int32", "int64", "uint8")},
}


def converter(dtype: str) -> Callable[[Tensor], Tensor]:
    def convert(x: Tensor) -> Tensor:
        return cast(x, dtype)

    return convert


def type_as(x: Tensor, other: Tensor) -> Tensor:
    return cast(x, other.dtype)


def cpu(x: Tensor) -> Tensor:
    return to(x, "cpu")


def cuda(x: Tensor, device_id: int | None = None, blocking: bool = True) -> Tensor:
    return to(x, f"gpu:{device_id or 0}")


def to(x: Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
    """`x` on a device, in a dtype, or like another tensor. Every copy is blocking."""
    if unknown := kwargs.keys() - {"device", "dtype", "other", "blocking", "non_blocking"}:
        raise DTypeError(
            f"{caller_location()}: `to` takes device, dtype, other and blocking, not {unknown}."
        )
    dtype, device = x.dtype, x._device
    for target in (*args, *kwargs.values()):
        if isinstance(target, Tensor):
            dtype, device = target.dtype, target._device
        elif isinstance(target, Place) or (isinstance(target, str) and is_device(target)):
            device = device_at(target)
        elif target is not None and not isinstance(target, bool):
            dtype = as_dtype(target)
    result = moved(cast(x, dtype), device)
    return clone(x) if copy and result is x else result


def is_device(name: str) -> bool:
    """A plug-in may have any name but a dtype's, or one that ends as those do."""
    return not re.fullmatch(r"\w*(8|16|32|64|128)|float|int|complex|bool|half|double|long", name)


def requires_grad(x: Tensor) -> bool:
    return not x.stop_gradient


def requires_grad_(x: Tensor, requires_grad: bool = True) -> Tensor:
    x.stop_gradient = not requires_grad
    return x


def detach_(x: Tensor) -> Tensor:
    x.origin, x.stop_gradient = None, True
    return x


def set_data(x: Tensor, data: Tensor) -> None:
    """`x.data = data`: the same tensor to its layer and optimizer, with other values."""
    if data.spec == x.spec and data._device is x._device:
        x.set_value(data)
    else:
        rebind(x, data.detach())


METHODS = (cpu, cuda, detach_, requires_grad_, to, type_as)
