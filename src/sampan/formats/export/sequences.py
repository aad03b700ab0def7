"""The rule for pooling sequences, whose offsets are a tensor like any other."""

import math

from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.lowering import rule
from sampan.ops.creation import Full
from sampan.ops.elementwise import where
from sampan.ops.indexing import ScatterAdd
from sampan.ops.picking import put
from sampan.ops.sequences import SequenceReduce, owners


@rule(SequenceReduce)
def sequence_reduce(op: SequenceReduce, result: Spec, x: Tensor, offsets: Tensor) -> Tensor:
    count, owner = result.shape[0], owners(offsets, x.shape[0])
    lengths = (offsets[1:] - offsets[:-1]).reshape([count, *[1] * (x.ndim - 1)])
    if op.kind == "max":
        pooled = put(Full(result.shape, x.dtype, -math.inf)(), x, [owner], "maximum")
    else:
        pooled = ScatterAdd(count)(x, owner)
    if op.kind in ("average", "sqrt"):
        divisors = lengths.astype(x.dtype)
        pooled = pooled / (divisors.sqrt() if op.kind == "sqrt" else divisors)
    return where(lengths > 0, pooled, op.empty)
