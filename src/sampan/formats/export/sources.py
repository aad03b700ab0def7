"""Rules for ops that make a tensor from sizes."""

import math

import numpy as np

from sampan.core.dtype import EVERY, bfloat16, float32, float64, int32, int64
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import call, converted, number, sizes
from sampan.formats.export.lowering import rule
from sampan.ops.creation import Arange, Full, Uniform
from sampan.ops.views import Reshape

_VALUES = {float64: "fp64_values", int32: "int32_values", int64: "int64_values"}


@rule(Full)
def full(op: Full, result: Spec) -> Tensor:
    if op.dtype is bfloat16:
        return converted(Full(op.shape, float32, op.value)(), bfloat16)
    if not op.shape:  # Paddle's predictor spoils a constant without axes when it folds it.
        return Reshape(())(Full((1,), op.dtype, op.value)())
    exact = float(op.value) if op.dtype.is_float else int(op.value)
    with np.errstate(over="ignore"):
        rounded = float(np.float32(exact))
    if op.dtype.wide is float32 or rounded == exact or math.isnan(exact):
        shape = sizes("shape", "ShapeTensorList", op.shape)
        fill = {"value": rounded, "str_value": repr(exact)}
        return call("fill_constant", result, dtype=op.dtype, **fill, **shape)
    # Some of Paddle's loaders read only `value`, which is a float32.
    values = {"values": [exact], _VALUES[op.dtype]: [exact]}  # For Paddle 3, and for Paddle 2.
    one = call("assign_value", Spec((1,), op.dtype), dtype=op.dtype, shape=[1], **values)
    return one.expand(op.shape)


@rule(Arange)
def arange(op: Arange, result: Spec) -> Tensor:
    return call("range", result, Start=number(0), End=number(op.count), Step=number(1))


@rule(Uniform, dtypes=EVERY)
def uniform(op: Uniform, result: Spec, stream: Tensor) -> Tensor:
    """Whoever runs the program draws its numbers."""
    shape = sizes("shape", "ShapeTensorList", op.shape)
    return call("uniform_random", result, dtype=result.dtype, min=0.0, max=1.0, seed=0, **shape)
