"""Which function is each op's kernel.

By the op's form, a kernel takes, after the op itself:
- ELEMENTWISE: the inputs' values, and returns the result's.
- INDEXED: the result's position and the inputs' buffers, and returns the result's value.
- the others: the inputs and then the result, and runs its own loops.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from sampan.core.op import Op

KernelFunction = Callable[..., Any]
Function = TypeVar("Function", bound=KernelFunction)

KERNELS: dict[type[Op], KernelFunction] = {}


def register(
    table: dict[type[Op], KernelFunction], declaration: type[Op], function: Function
) -> Function:
    assert declaration not in table, f"{declaration.name} has a kernel already"
    table[declaration] = function
    return function


def kernel(declaration: type[Op]) -> Callable[[Function], Function]:
    return partial(register, KERNELS, declaration)
