"""Which function is each op's kernel.

By the op's form, a kernel takes, after the op itself:
- ELEMENTWISE: the inputs' values, and returns the result's.
- INDEXED: the result's position and the inputs' buffers, and returns the result's value.
- the others: the inputs and then the result, and runs its own loops.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from sampan.core.op import Op

KernelFunction = Callable[..., Any]
Function = TypeVar("Function", bound=KernelFunction)

KERNELS: dict[type[Op], KernelFunction] = {}


def kernel(declaration: type[Op]) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        assert declaration not in KERNELS, f"{declaration.name} has a kernel already"
        KERNELS[declaration] = function
        return function

    return register
