"""Tensor's methods and operators. Each is a public function under another name."""

import inspect
from collections.abc import Callable
from typing import Any

from sampan.core.autograd import backward, register_hook, retain_grads
from sampan.core.following import following
from sampan.core.methods import TensorMethods
from sampan.core.tensor import Tensor
from sampan.ops import absent, conversions, creation, in_place, inspection, logic
from sampan.ops.elementwise import Operand, cast
from sampan.ops.exposure import exposed
from sampan.ops.normalisation import softmax
from sampan.ops.rearranging import tile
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
    **{"lt": "less_than", "le": "less_equal"},
    **{"gt": "greater_than", "ge": "greater_equal"},
}

METHODS: dict[str, Function] = {
    "astype": cast,
    "backward": backward,
    "register_hook": register_hook,
    "retain_grads": retain_grads,
    "new_empty": creation.new_empty,
    "new_full": creation.new_full,
    "new_ones": creation.new_ones,
    "new_zeros": creation.new_zeros,
    "clear_grad": in_place.clear_gradient,
    "clear_gradient": in_place.clear_gradient,
    "copy_": in_place.copy_,
    "fill_": in_place.fill_,
    "zero_": in_place.zero_,
    **{function.__name__: function for function in inspection.METHODS},
    **{function.__name__: function for function in conversions.METHODS},
    **{name: conversions.converter(dtype) for name, dtype in conversions.SHORTHANDS.items()},
    "repeat": tile,
    "softmax": softmax,
    "__eq__": logic.equals,
    "__ne__": logic.differs,
    "__getitem__": getitem,
    "__setitem__": setitem,
}
PLAIN = ("astype", "backward", "to")  # They have no other spellings.
PROPERTIES: dict[str, Function] = {
    "T": inspection.reversed_axes,
    "mT": inspection.swapped_axes,
    "data": Tensor.detach,
    "device": inspection.device,
    "is_cuda": inspection.is_cuda,
    "itemsize": inspection.element_size,
    "requires_grad": conversions.requires_grad,
}
SETTERS: dict[str, Function] = {
    "data": conversions.set_data,
    "requires_grad": conversions.requires_grad_,
}


def reflected(function: Function) -> Callable[[Tensor, Operand], Tensor]:
    return lambda x, y: function(y, x)


def attach(public: dict[str, Any]) -> None:
    """Each function that takes a tensor first becomes a method, unless Tensor has that name."""
    for name in in_place.NAMES:
        if name in public and f"{name}_" not in public:
            public[f"{name}_"] = in_place.variant(public[name])
            public["__all__"].append(f"{name}_")
    for name in public["__all__"]:
        if _takes_tensor(public[name]) and not hasattr(Tensor, name):
            METHODS[name] = public[name]
    for operator, name in (BINARY_OPERATORS | OTHER_OPERATORS).items():
        if name in public:
            METHODS[f"__{operator}__"] = public[name]
            if operator in BINARY_OPERATORS:
                METHODS[f"__r{operator}__"] = reflected(public[name])
    for operator in ("mul", "truediv", "pow", "mod"):  # Those whose gradients read their inputs.
        METHODS[f"__i{operator}__"] = in_place.augmented(METHODS[f"__{operator}__"])
    for name, function in METHODS.items():
        is_plain = name in PLAIN or name.startswith("__")
        setattr(TensorMethods, name, following(function) if is_plain else exposed(name, function))
    for name, function in PROPERTIES.items():
        setattr(TensorMethods, name, property(following(function), SETTERS.get(name)))
    for name in absent.NAMES:
        setattr(TensorMethods, name, absent.Absent(name))


def _takes_tensor(function: object) -> bool:
    first = (
        next(iter(inspect.unwrap(function).__annotations__.values()), None)
        if inspect.isfunction(function)
        else None
    )
    return first in (Tensor, Operand, "Tensor", "Operand")
