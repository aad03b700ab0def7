"""Kernels of affine maps and sums of lists."""

from sampan.kernels.registry import kernel
from sampan.kernels.values import Value
from sampan.ops.scaling import AddN, Scale


@kernel(Scale)
def scale(op: Scale, x: Value, factor: Value, bias: Value) -> Value:
    return x * factor + bias if op.bias_after else (x + bias) * factor


@kernel(AddN)
def add_n(op: AddN, first: Value, *others: Value) -> Value:
    return sum(others, first)
