"""Rules for ops that rearrange, cut and join."""

from collections.abc import Sequence

from sampan.core.dtype import boolean
from sampan.core.size import Dim, Size, divide_exactly, identical, product, same_shape
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import along, attribute, call, literal, operand, sizes, unreshaped
from sampan.formats.export.lowering import COMPUTED, MOVED, rule
from sampan.ops.creation import Full
from sampan.ops.slicing import Concat, Slice, Unslice
from sampan.ops.views import Expand, Reshape, Transpose

_END = 2**31 - 1


def _with_old_shape(result: Spec, x: Tensor) -> dict[str, Spec]:
    return {"Out": result, "XShape": Spec((0, *x.shape), x.dtype)}


@rule(Reshape, dtypes=MOVED)
def reshape(op: Reshape, result: Spec, x: Tensor) -> Tensor:
    if same_shape((x := unreshaped(x)).shape, op.shape):
        return x
    if op.shape and (value := literal(x)) is not None:
        return Full(op.shape, x.dtype, value)()
    # A size that is copied, or left to be worked out, needs no operators to compute it.
    dims: list[Dim] = [
        0 if isinstance(dim, Size) and axis < x.ndim and identical(dim, x.shape[axis]) else dim
        for axis, dim in enumerate(op.shape)
    ]
    free = [axis for axis, dim in enumerate(dims) if isinstance(dim, Size)]
    if len(free) == 1 and divide_exactly(product(x.shape), product(along(op.shape, free[0], 1))):
        dims[free[0]] = -1
    shape = sizes("shape", "ShapeTensor", dims)
    return call("reshape2", _with_old_shape(result, x), X=x, **shape)


@rule(Transpose, dtypes=MOVED)
def transpose(op: Transpose, result: Spec, x: Tensor) -> Tensor:
    order = op.order
    if (source := operand(x, "transpose2")) is not None:
        x, order = source, tuple(attribute(x, "axis")[axis] for axis in order)
    if order == tuple(range(x.ndim)):
        return x
    return call("transpose2", _with_old_shape(result, x), X=x, axis=order)


@rule(Expand, dtypes=MOVED)
def expand(op: Expand, result: Spec, x: Tensor) -> Tensor:
    if (value := literal(x)) is not None:
        return Full(op.shape, x.dtype, value)()
    x = Reshape((*[1] * (len(op.shape) - x.ndim), *x.shape))(x)  # oneDNN misplaces a -1 otherwise.
    if same_shape(x.shape, op.shape):
        return x
    dims = [-1 if identical(old, new) else new for old, new in zip(x.shape, op.shape, strict=True)]
    return call("expand_v2", result, X=x, **sizes("shape", "expand_shapes_tensor", dims))


@rule(Concat, dtypes=MOVED)
def concat(op: Concat, result: Spec, *parts: Tensor) -> Tensor:
    filled = [x for x in parts if not identical(x.shape[op.axis], 0)]
    return filled[0] if len(filled) == 1 else call("concat", result, X=filled, axis=op.axis)


def _flipped(x: Tensor, steps: Sequence[int]) -> Tensor:
    axes = [axis for axis, step in enumerate(steps) if step < 0]
    if not axes:
        return x
    held = x if x.dtype in (*COMPUTED, boolean) else x.astype("float32")
    return call("flip", held.spec, X=held, axis=axes).astype(x.dtype)


@rule(Slice, dtypes=MOVED)
def slice_(op: Slice, result: Spec, x: Tensor) -> Tensor:
    """Paddle clamps and wraps the ends of a backward slice, so it is cut forward and flipped."""
    from_start = same_shape(op.starts, [0] * x.ndim) and set(op.steps) == {1}
    first = operand(x, "concat")
    if from_start and first is not None and same_shape(first.shape, op.shape):
        return first
    axes, starts, ends, steps = list[int](), list[Dim](), list[Dim](), list[int]()
    for axis, (start, step, count) in enumerate(zip(op.starts, op.steps, op.shape, strict=True)):
        whole, last = x.shape[axis], start + step * (count - 1)
        if identical(count, whole):
            continue
        low, high = (start, last) if step > 0 else (last, start)
        axes.append(axis)
        starts.append(_position(low, whole))
        ends.append(_position(high + 1, whole))
        steps.append(1 if identical(count, 1) else abs(step))
    if axes:
        known = [-1 if Size in map(type, pair) else 1 for pair in zip(starts, ends, strict=True)]
        bounds = sizes("starts", "StartsTensorList", starts) | sizes("ends", "EndsTensorList", ends)
        kind = "strided_slice" if max(steps) > 1 else "slice"
        bounds |= {"strides": steps} if max(steps) > 1 else {}
        x = call(kind, result, Input=x, axes=axes, infer_flags=known, decrease_axis=[], **bounds)
    return _flipped(x, op.steps)


def _position(index: Dim, length: Dim) -> Dim:
    """The index counted from the end, if that makes it a constant."""
    if isinstance(index, Size) and isinstance(behind := length - index, int):
        return -behind if behind > 0 else _END
    return index


@rule(Unslice)
def unslice(op: Unslice, result: Spec, x: Tensor) -> Tensor:
    if any(identical(dim, 0) for dim in x.shape):
        return Full(result.shape, result.dtype, 0)()
    x = _flipped(x, op.steps)
    margins: list[Dim] = []
    for axis, (start, step, whole) in enumerate(zip(op.starts, op.steps, op.shape, strict=True)):
        before = start if step > 0 else start + step * (x.shape[axis] - 1)
        x = _spread(x, axis, abs(step))
        margins += before, whole - before - x.shape[axis]
    return padded(x, margins)


def _spread(x: Tensor, axis: int, step: int) -> Tensor:
    """x with `step - 1` zeros between neighbours."""
    if step == 1:
        return x
    shape, length = x.shape, x.shape[axis] * step
    margins = [0] * (2 * x.ndim + 2)
    margins[2 * axis + 3] = step - 1
    x = Reshape(along(shape, axis, length))(padded(x.unsqueeze(axis + 1), margins))
    return Slice((0,) * x.ndim, (1,) * x.ndim, along(shape, axis, length - step + 1))(x)


def padded(x: Tensor, margins: Sequence[Dim], value: float = 0) -> Tensor:
    """x with `value` before and after each axis in turn. A negative number cuts instead."""
    cuts = [-side if isinstance(side, int) and side < 0 else 0 for side in margins]
    kept = (dim - cuts[2 * axis] - cuts[2 * axis + 1] for axis, dim in enumerate(x.shape))
    x = Slice(tuple(cuts[::2]), (1,) * x.ndim, tuple(kept))(x)
    margins = [side + cut for side, cut in zip(margins, cuts, strict=True)]
    for axis in range(x.ndim):
        ends = margins[2 * axis : 2 * axis + 2]
        before, after = (Full(along(x.shape, axis, dim), x.dtype, value)() for dim in ends)
        x = Concat(axis)(before, x, after)
    return x
