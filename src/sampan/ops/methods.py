"""Tensor's methods and operators. Each is a public function under another name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from sampan.core.autograd import backward
from sampan.core.methods import TensorMethods
from sampan.core.tensor import Tensor
from sampan.ops.creation import new_full
from sampan.ops.elementwise import Operand, cast
from sampan.ops.subscripts import getitem, setitem

Function = Callable[..., Any]

BINARY_OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "pow"},
    **{"floordiv": "floor_divide", "mod": "remainder", "matmul": "matmul"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"},
}
OTHER_OPERATORS = {
    **{"abs": "abs", "neg": "neg", "pos": "positive", "invert": "bitwise_not"},
    **{"eq": "equal", "ne": "not_equal", "lt": "less_than", "le": "less_equal"},
    **{"gt": "greater_than", "ge": "greater_equal"},
}

METHODS: dict[str, Function] = {
    "astype": cast,
    "backward": backward,
    "new_full": new_full,
    "__getitem__": getitem,
    "__setitem__": setitem,
}


def reflected(function: Function) -> Callable[[Tensor, Operand], Tensor]:
    return lambda x, y: function(y, x)


def attach(public: Mapping[str, Any]) -> None:
    """Each function that takes a tensor first becomes a method, unless Tensor has that name."""
    for name in public["__all__"]:
        if _takes_tensor(public[name]) and not hasattr(Tensor, name):
            METHODS[name] = public[name]
    for operator, name in (BINARY_OPERATORS | OTHER_OPERATORS).items():
        if name in public:
            METHODS[f"__{operator}__"] = public[name]
            if operator in BINARY_OPERATORS:
                METHODS[f"__r{operator}__"] = reflected(public[name])
    for name, function in METHODS.items():
        setattr(TensorMethods, name, function)


def _takes_tensor(function: object) -> bool:
    first = (
        next(iter(inspect.unwrap(function).__annotations__.values()), None)
        if inspect.isfunction(function)
        else None
    )
    return first in (Tensor, Operand, "Tensor", "Operand")
