"""Kernels over sequences of varying length."""

import math

from sampan.kernels.buffers import Buffer, Sink
from sampan.kernels.loops import Variable, lanes, parallel, require, serial, unflatten
from sampan.kernels.registry import kernel
from sampan.kernels.values import as_value, greatest, maximum, select, sqrt
from sampan.ops.sequences import SequenceReduce


@kernel(SequenceReduce)
def sequence_reduce(op: SequenceReduce, x: Buffer, offsets: Buffer, result: Sink) -> None:
    rows, (count, *shape) = x.shape[0], result.shape
    width, is_max = math.prod(shape), op.kind == "max"
    for (sequence,) in parallel(count, cost=width * greatest(rows // greatest(count, 1), 1)):
        start, end = offsets[sequence], offsets[sequence + 1]
        starts_well = (start >= 0) & ((start == 0) | (as_value(sequence) != 0))
        ends_well = (
            (start <= end) & (end <= rows) & ((end == rows) | (as_value(sequence) + 1 != count))
        )
        require(starts_well & ends_well, select(starts_well, end, start), rows)
        end = select(starts_well & ends_well, end, start)
        length = (end - start).to(x.dtype.wide)
        for outer in serial(0, math.prod(shape[:-1])):
            for lane in lanes(shape[-1] if shape else 1):
                within = (*unflatten(outer, shape[:-1]), lane)[: len(shape)]
                total = Variable(-math.inf if is_max else 0, x.dtype.wide)
                for row in serial(start, end):
                    value = x[(row, *within)]
                    total.value = maximum(total.value, value) if is_max else total.value + value
                if op.kind in ("average", "sqrt"):
                    total.value /= sqrt(length) if op.kind == "sqrt" else length
                result[(sequence, *within)] = select(start < end, total.value, op.empty)
