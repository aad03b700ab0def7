"""Edits in place. Each computes its result aside, as an ordinary op, and then writes it."""

import functools
from collections.abc import Callable
from typing import Any

from sampan.core.device import Array
from sampan.core.errors import DTypeError, GradientError, ShapeError, caller_location
from sampan.core.mode import CannotCapture, Edits, mode
from sampan.core.tensor import Tensor
from sampan.ops.views import expand

RESHAPING = ("cast", "flatten", "reshape", "squeeze", "t", "transpose", "unsqueeze")
NAMES = (
    *RESHAPING,
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "mod", "pow", "neg"),
    *("abs", "ceil", "floor", "round", "trunc", "frac", "clip", "scale", "lerp", "nan_to_num"),
    *("exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "square", "reciprocal"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "sigmoid", "erf"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not", "cumsum", "cumprod", "addmm"),
    *("tril", "triu", "masked_fill", "scatter", "index_add", "index_put", "put_along_axis"),
    *("index_fill", "masked_scatter", "scatter_add", "baddbmm", "renorm", "clamp", "div", "mul"),
    *("sub", "floor_mod", "acosh", "asinh", "atanh", "erfinv", "logit", "digamma", "lgamma"),
    *("gammaln", "hypot", "copysign", "ldexp", "logical_and", "logical_or", "logical_xor"),
    *("sinc", "logical_not", "bitwise_invert", "bitwise_left_shift", "bitwise_right_shift"),
)


def edit(x: Tensor, function: Callable[[Tensor], Tensor], reshapes: bool = False) -> Tensor:
    """Give `x` the values of `function(x)`, and that result's place in the record of gradients.

    Only if it `reshapes` may the result have another shape or dtype. `x` is then a new name for it.
    """
    if mode.casts and not reshapes:
        function = _in_dtype_of_input(function)
    result = function(x)
    if result is x:
        return x
    if not result.stop_gradient and mode.records_gradients:
        if x.is_leaf and not x.stop_gradient:
            raise GradientError(
                f"{caller_location()}: a leaf that takes a gradient cannot be edited in place. "
                "Edit it under no_grad(), or edit a clone."
            )
        if not mode.capture and result.spec == x.spec:
            result = function(x.clone())  # Its gradient may read what is about to be overwritten.
    if result.spec == x.spec:
        x.set_value(result)
    elif reshapes:
        rebind(x, result)
    else:
        error = ShapeError if result.dtype is x.dtype else DTypeError
        raise error(
            f"{caller_location()}: the result is {result.spec}, so it cannot be written into a "
            f"{x.spec} tensor. Use the form without the underscore."
        )
    if mode.records_gradients and not (x.is_leaf and result.stop_gradient):
        if mode.capture and x.source in mode.capture.arguments:
            raise CannotCapture(f"{caller_location()} edits an argument that needs a gradient")
        x.origin, x._stop_gradient = result.origin, result.stop_gradient
    return x


def _in_dtype_of_input(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Mixed precision may compute in another float type, but cannot change the edited tensor's."""
    return lambda x: function(x).astype(x.dtype) if x.dtype.is_float else function(x)


def augmented(function: Callable[[Tensor, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    """`x *= y` edits nothing. But `x[key] *= y` then overwrites what the gradient has to read."""

    @functools.wraps(function)
    def operator(x: Tensor, y: Any) -> Tensor:
        takes_gradient = not (x.stop_gradient and getattr(y, "stop_gradient", True))
        return function(x.clone() if takes_gradient and mode.records_gradients else x, y)

    return operator


def rebind(x: Tensor, result: Tensor) -> None:
    if mode.capture and (isinstance(x.source, Array) or x.source in mode.capture.arguments):
        raise CannotCapture(f"{caller_location()} changes a tensor's shape or dtype in place")
    x.source = result.source
    Edits.note()


def variant(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The `name_` of a function."""
    reshapes = function.__name__ in RESHAPING

    @functools.wraps(function)
    def in_place(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return edit(x, lambda old: function(old, *args, **kwargs), reshapes)

    in_place.in_place_of = function  # type: ignore[attr-defined]
    return in_place


def fill_(x: Tensor, value: float) -> Tensor:
    return edit(x, lambda old: old.new_full(old.shape, value))


def zero_(x: Tensor) -> Tensor:
    return fill_(x, 0)


def copy_(x: Tensor, other: Tensor, blocking: bool = True) -> Tensor:
    x.set_value(expand(other.astype(x.dtype), x.shape))
    return x


def clear_gradient(x: Tensor, set_to_zero: bool = True) -> None:
    from sampan.ops.row_gradient import ZeroGradient  # Its ops are built on edits.

    # A captured step would hand back every zero, and take them in again in the next call.
    keeps_zeros = set_to_zero and not mode.capture and x.grad is not None
    x.grad = ZeroGradient(x.spec, x._device) if keeps_zeros else None
