"""Tensor's methods and operators. Each is an op's function under another name."""

from collections.abc import Callable
from typing import Any

from sampan.core.autograd import backward
from sampan.core.methods import TensorMethods
from sampan.core.tensor import Tensor
from sampan.ops import (
    activations,
    arithmetic,
    creation,
    elementwise,
    indexing,
    logic,
    products,
    reductions,
    slicing,
    views,
)
from sampan.ops.elementwise import Operand

Function = Callable[..., Any]


def _named(module: object, names: str) -> dict[str, Function]:
    return {name: getattr(module, name) for name in names.split()}


def _reflected(function: Function) -> Function:
    def method(x: Tensor, y: Operand) -> Tensor:
        return function(y, x)

    return method


_OPERATORS: dict[str, Function] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
    "floordiv": arithmetic.floor_divide,
    "pow": arithmetic.pow,
}

METHODS: dict[str, Function] = {
    **_named(activations, "erf exp log sigmoid tanh"),
    **_named(arithmetic, "abs add clip divide floor_divide maximum minimum multiply neg pow"),
    **_named(arithmetic, "rsqrt sqrt square subtract"),
    **_named(creation, "new_full"),
    **_named(elementwise, "cast clone masked_fill"),
    **_named(indexing, "gather"),
    **_named(logic, "equal greater_equal greater_than less_equal less_than not_equal"),
    **_named(logic, "logical_and logical_not logical_or"),
    **_named(products, "matmul"),
    **_named(reductions, "cumsum max mean sum"),
    **_named(slicing, "chunk split unbind"),
    **_named(views, "expand flatten moveaxis reshape squeeze transpose unsqueeze"),
    **{f"__{name}__": function for name, function in _OPERATORS.items()},
    **{f"__r{name}__": _reflected(function) for name, function in _OPERATORS.items()},
    "astype": elementwise.cast,
    "backward": backward,
    "__abs__": arithmetic.abs,
    "__neg__": arithmetic.neg,
    "__matmul__": products.matmul,
    "__getitem__": slicing.getitem,
    "__eq__": logic.equal,
    "__ne__": logic.not_equal,
    "__lt__": logic.less_than,
    "__le__": logic.less_equal,
    "__gt__": logic.greater_than,
    "__ge__": logic.greater_equal,
    "__invert__": logic.bitwise_not,
    "__and__": logic.bitwise_and,
    "__or__": logic.bitwise_or,
}

for _name, _function in METHODS.items():
    setattr(TensorMethods, _name, _function)
