"""Kernels scheduled by hand for the CPU, which take the place of the portable ones."""

from collections.abc import Callable
from functools import partial

from sampan.core.op import Op
from sampan.kernels.registry import Function, KernelFunction, register

TUNED: dict[type[Op], KernelFunction] = {}


def tuned(declaration: type[Op]) -> Callable[[Function], Function]:
    return partial(register, TUNED, declaration)
