"""Rules for ops that make a tensor from sizes."""

import numpy as np

from sampan.core.dtype import EVERY, float32
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import call, number, sizes
from sampan.formats.export.lowering import rule
from sampan.ops.creation import Arange, Full, Uniform


@rule(Full)
def full(op: Full, result: Spec) -> Tensor:
    exact = float(op.value) if op.dtype.is_float else int(op.value)
    with np.errstate(over="ignore"):
        rounded = float(np.asarray(exact, float32.host))
    shape = sizes("shape", "ShapeTensorList", op.shape)
    return call(
        "fill_constant", result, dtype=op.dtype, value=rounded, str_value=repr(exact), **shape
    )


@rule(Arange)
def arange(op: Arange, result: Spec) -> Tensor:
    return call("range", result, Start=number(0), End=number(op.count), Step=number(1))


@rule(Uniform, dtypes=EVERY)
def uniform(op: Uniform, result: Spec, stream: Tensor) -> Tensor:
    """Whoever runs the program draws its numbers."""
    shape = sizes("shape", "ShapeTensorList", op.shape)
    return call("uniform_random", result, dtype=result.dtype, min=0.0, max=1.0, seed=0, **shape)
