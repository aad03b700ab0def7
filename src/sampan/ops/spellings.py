"""The other ways in which Paddle 3 lets a call be spelt, most of them PyTorch's.

A function is declared in one spelling. `respelt` adds the others as it is made public, so the
package's own calls and the operators pay nothing for them, and a plain call only a test or two.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from sampan.core.device import ACCELERATORS
from sampan.core.errors import DataError, DTypeError, caller_location
from sampan.core.following import elsewhere, following
from sampan.core.mode import changed
from sampan.core.place import device_at
from sampan.core.size import Size
from sampan.core.tensor import Tensor
from sampan.ops.inspection import assign
from sampan.ops.moving import moved

Function = TypeVar("Function", bound=Callable[..., Any])
Keywords = dict[str, Any]

# A keyword that a function lacks stands for the first of these that it has.
ALIASES = {
    "input": "values x arr",
    "other": "y",
    "dim": "axis",
    "size": "shape shape_or_dtype",
    "dtype": "shape_or_dtype",
    "dims": "repeat_times axis",
    "eps": "epsilon",
    "target": "label",
    "source": "value",
    "src": "value",
    "lambd": "threshold lam",
    "ord": "p",
    "p": "ord",
    "return_indices": "return_mask",
    **{"tensors": "x", "x1": "x", "x2": "y", "exponent": "y", "vec2": "y", "mat2": "y", "obj": "x"},
    **{"dimension": "axis", "start_dim": "start_axis", "end_dim": "stop_axis", "sizes": "shape"},
    **{"dim1": "axis1", "dim2": "axis2", "tensor": "y", "indices": "num_or_indices"},
    **{"indices_or_sections": "num_or_indices", "sections": "num_or_indices"},
    **{"elements": "x", "test_elements": "test_x", "boundaries": "sorted_sequence"},
    **{"end": "stop", "steps": "num", "n": "num_rows", "m": "num_columns"},
    **{"from": "min", "to": "max", "output_size": "output_sizes", "kernel_size": "kernel_sizes"},
    **{"stride": "strides", "padding": "paddings", "dilation": "dilations"},
    **{"recurse": "include_sublayers", "persistent": "persistable", "modules": "sublayers"},
    **{"module": "sublayer", "parameter": "sublayer", "sequential": "sublayers"},
}
# PyTorch's functions of these names return something else, so Paddle refuses its keywords.
UNALIASED = ("max", "min", "sort", "split")


def respelt(function: Function) -> Function:
    """Lets a function take `ALIASES`, and `out`, `device`, `requires_grad` and `pin_memory`."""
    known: set[str] = set()  # Filled in on first need: reading signatures would slow the import.

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if ACCELERATORS and (device := elsewhere(args, kwargs)):
            with changed("device", device):
                return call(*args, **kwargs)
        if not kwargs:
            return function(*args)
        if not known:
            known.update(inspect.signature(function).parameters)
        if known.issuperset(kwargs):
            return function(*args, **kwargs)
        return _call_respelt(function, known, args, kwargs)

    return call  # type: ignore[return-value]


def _call_respelt(
    function: Callable[..., Any], known: set[str], args: tuple[Any, ...], given: Keywords
) -> Any:
    kwargs = {name: given.pop(name) for name in known & given.keys()}
    out, requires_grad = given.pop("out", None), given.pop("requires_grad", False)
    place = given.pop("device", None)
    device = device_at(place)
    given.pop("pin_memory", None)  # It would speed up a copy to another device.
    aliases = {} if function.__name__ in UNALIASED else ALIASES
    for alias, value in given.items():
        name = next((name for name in aliases.get(alias, "").split() if name in known), alias)
        if name in kwargs:
            raise DataError(f"{caller_location()}: {alias} is another name for {name}. Give one.")
        kwargs[name] = value
    with changed("device", device):
        result = following(function)(*args, **kwargs)
    result = moved(result, device) if place and isinstance(result, Tensor) else result
    if requires_grad:
        result.stop_gradient = False
    return result if out is None else _written(result, out)


def _written(result: Tensor | tuple[Tensor, ...], out: Any) -> Any:
    if isinstance(result, Tensor) and isinstance(out, Tensor):
        return assign(result, out)
    if not isinstance(result, tuple) or not isinstance(out, tuple | list):
        raise DTypeError(f"{caller_location()}: `out` must have a tensor for each result.")
    for part, target in zip(result, out, strict=True):
        assign(part, target)
    return result


def takes_sizes(function: Function) -> Function:
    """`zeros(2, 3)` stands for `zeros([2, 3])`, and so for any parameter called `shape`."""
    place = function.__code__.co_varnames.index("shape")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) > place + 1 and isinstance(args[place + 1], int | np.integer | Size):
            args = (*args[:place], args[place:])
        return function(*args, **kwargs)

    return call  # type: ignore[return-value]
