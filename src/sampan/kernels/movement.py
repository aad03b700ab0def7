"""Kernels that copy elements to other positions."""

from typing import Any

from sampan.core.dtype import boolean
from sampan.kernels.buffers import Buffer, Source
from sampan.kernels.loops import (
    Position,
    inner_axis,
    lanes,
    parallel,
    serial,
    sizes,
    unflatten,
    volume,
)
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value
from sampan.ops.slicing import Concat, Unslice


@kernel(Unslice)
def unslice(op: Unslice, position: Position, x: Buffer) -> Value:
    inside, source = as_value(True, boolean), []
    for index, start, step, count in zip(
        position, sizes(op.starts), op.steps, x.shape, strict=True
    ):
        distance = as_value(index - start)
        source.append(picked := distance if step == 1 else distance // step)
        inside &= (picked >= 0) & (picked < count) & (picked * step == distance)
    return x.get(tuple(source), inside)


@kernel(Concat)
def concat(op: Concat, *tensors: Any) -> None:
    parts: tuple[Source, ...] = tensors[:-1]
    result: Buffer = tensors[-1]
    axis = op.axis
    for outer in parallel(*result.shape[:axis], cost=volume(result.shape[axis:])):
        start: Index = 0
        for part in parts:
            shape = part.shape[axis:]
            inner = inner_axis(shape)
            for flat in serial(0, volume(shape[:inner])):
                for lane in lanes(shape[inner]):
                    within = (*unflatten(flat, shape[:inner]), lane)
                    first, *rest = within + (0,) * (len(shape) - len(within))
                    result[(*outer, start + first, *rest)] = part[(*outer, first, *rest)]
            start += shape[0]
