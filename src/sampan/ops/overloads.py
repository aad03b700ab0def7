"""Functions that Paddle 3 gives a second form, PyTorch's, with another order or meaning."""

import functools
from collections.abc import Callable
from typing import Any

from sampan.core.dtype import DTypeName
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import Operand
from sampan.ops.quantiles import median
from sampan.ops.reductions import sum
from sampan.ops.scattering import index_add, put_along_axis
from sampan.ops.selecting import index_select, take_along_axis
from sampan.ops.views import Axes, transpose

Function = Callable[..., Any]
Test = Callable[[tuple[Any, ...], dict[str, Any]], bool]  # Of a call's arguments.

OVERLOADS: dict[str, tuple[Test, Function]] = {}


def overloaded(function: Function, test: Test, second: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (second if test(args, kwargs) else function)(*args, **kwargs)

    return call


def _form_of(name: str, test: Test) -> Callable[[Function], Function]:
    return lambda second: OVERLOADS.setdefault(name, (test, second))[1]


def _axis_is_second(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return isinstance(args[1], int) if len(args) > 1 else "dim" in kwargs


@_form_of("gather", _axis_is_second)
def _gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return take_along_axis(input, index, dim, broadcast=False)


@_form_of("scatter", _axis_is_second)
def _scatter(
    input: Tensor, dim: int, index: Tensor, value: Operand, reduce: str | None = None
) -> Tensor:
    return put_along_axis(input, index, value, dim, reduce or "assign", broadcast=False)


@_form_of("index_select", _axis_is_second)
def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return index_select(x, index, dim)


@_form_of("index_add", _axis_is_second)
def _index_add(x: Tensor, dim: int, index: Tensor, value: Tensor, alpha: float = 1) -> Tensor:
    return index_add(x, index, dim, value, alpha)


@_form_of("sum", lambda args, _: len(args) > 2 and isinstance(args[2], bool))
def _sum(x: Tensor, axis: Axes | None, keepdim: bool, dtype: DTypeName | None = None) -> Tensor:
    return sum(x, axis, dtype, keepdim)


@_form_of("median", lambda _, kwargs: "dim" in kwargs or "input" in kwargs)
def _median(x: Tensor, axis: Axes | None = None, keepdim: bool = False, mode: Any = "min") -> Any:
    return median(x, axis, keepdim, mode)


@_form_of("transpose", lambda _, kwargs: "dim1" in kwargs)
def _transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    return transpose(x, dim0, dim1)
