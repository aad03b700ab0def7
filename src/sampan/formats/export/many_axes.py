"""Ops on more axes than Paddle's predictor takes, as ops on reshaped tensors with few.

A reshape of a reshape is written as one, so the tensors between two such ops are never made.
"""

from collections.abc import Sequence
from dataclasses import replace

from sampan.core.op import Form, Op
from sampan.core.size import Shape, product
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import along
from sampan.ops.indexing import Gather
from sampan.ops.reductions import Max, Min, Prod, Sum
from sampan.ops.slicing import Concat, Slice
from sampan.ops.views import Expand, Reshape, Transpose

MOST_AXES = 6


def with_few_axes(op: Op, shape: Shape, inputs: Sequence[Tensor]) -> Tensor | None:
    """The op's result, which has this shape, or None if the op is to be written as it is."""
    if not inputs or max(len(shape), *(x.ndim for x in inputs)) <= MOST_AXES:
        return None
    x = inputs[0]
    match op:
        case Expand():
            x = Reshape((*[1] * (len(shape) - x.ndim), *x.shape))(x)
            for axis, dim in enumerate(shape):
                rows = _around(x, axis)
                x = _restored(Expand(along(rows.shape, 1, dim))(rows), x, axis)
        case Slice(starts, steps):
            for axis, (start, step, dim) in enumerate(zip(starts, steps, shape, strict=True)):
                rows = _around(x, axis)
                cut = Slice((0, start, 0), (1, step, 1), along(rows.shape, 1, dim))
                x = _restored(cut(rows), x, axis)
        case Max(axes) | Min(axes) | Prod(axes) | Sum(axes):
            for axis in axes:
                x = _restored(type(op)((1,))(_around(x, axis)), x, axis)
        case Transpose(order):
            x = _transposed(x, order)
        case Concat(axis):
            x = Concat(1)(*(_around(part, axis) for part in inputs))
        case Gather():
            x = replace(op, axis=1)(_around(x, op.axis), inputs[1].flatten())
        case _ if op.form is Form.ELEMENTWISE:
            flat = Reshape((product(shape),))
            x = op(*(flat(Expand(shape)(each)) if each.ndim else each for each in inputs))
        case _:
            return None
    return Reshape(shape)(x)


def _around(x: Tensor, axis: int) -> Tensor:
    """[all before the axis, the axis, all after it]"""
    return Reshape((product(x.shape[:axis]), x.shape[axis], product(x.shape[axis + 1 :])))(x)


def _restored(rows: Tensor, x: Tensor, axis: int) -> Tensor:
    return Reshape(along(x.shape, axis, rows.shape[1]))(rows)


def _transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    """Each axis in turn changes places with all those between it and where it belongs."""
    present, dims = list(range(x.ndim)), x.shape
    for place, axis in enumerate(order):
        if (found := present.index(axis)) != place:
            groups = present[:place], present[place:found], [axis], present[found + 1 :]
            blocks = Reshape(tuple(product(dims[each] for each in group) for group in groups))(x)
            x = Transpose((0, 2, 1, 3))(blocks)
            present.insert(place, present.pop(found))
    return x
