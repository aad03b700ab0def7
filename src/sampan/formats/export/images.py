"""Rules for windows that slide over images. Ours are channels-last, and Paddle's channels-first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes

from sampan.core.dtype import int64
from sampan.core.op import Op
from sampan.core.size import Dim, Shape, identical, quotient
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import call, fenced
from sampan.formats.export.lowering import pattern, rule
from sampan.formats.export.movement import padded
from sampan.graph.ir import Node
from sampan.ops.creation import Arange
from sampan.ops.elementwise import Where
from sampan.ops.filters import Convolve, DepthwiseConvolve
from sampan.ops.indexing import Gather, ScatterAdd
from sampan.ops.logic import Equal
from sampan.ops.reductions import Max, Sum
from sampan.ops.slicing import Slice
from sampan.ops.views import Reshape, Transpose
from sampan.ops.windows import Overlap, Patches, Sliding, Window


def _after(op: Sliding, positions: Shape, pixels: Shape) -> list[Dim]:
    """How far the last window reaches beyond each axis. That may be less than nothing."""
    axes = zip(positions, op.window.strides, op.window.spans, op.before, pixels, strict=True)
    return [(count - 1) * step + span - before - size for count, step, span, before, size in axes]


def _framed(x: Tensor, before: Sequence[Dim], after: Sequence[Dim], fill: float = 0) -> Tensor:
    sides = (side for pair in zip(before, after, strict=True) for side in pair)
    return padded(x, [0, 0, *sides, 0, 0], fill)


def _covered(op: Sliding, x: Tensor, fill: float) -> Tensor:
    """x padded so that the windows fit `extent` times, with less than a stride to spare."""
    reach = zip(_after(op, op.extent, x.spec.shape[1:-1]), op.window.strides, strict=True)
    # A margin that varies must never be negative.
    after = [side if isinstance(side, int) else side + step - 1 for side, step in reach]
    return _framed(x, op.before, after, fill)


def _fixed_margins(op: Sliding, pixels: Shape) -> list[int] | None:
    """Numbers for before and after each axis that give `extent` at every size, if any do."""
    sides: list[int] = []
    axes = zip(op.before, pixels, op.window.spans, op.window.strides, op.extent, strict=True)
    for before, size, span, step, count in axes:
        if not isinstance(before, int) or not 0 <= before < span:
            return None
        for after in (before, *range(span)):
            if identical(quotient(size + before + after - span, step) + 1, count):
                sides += before, after
                break
        else:
            return None
    return sides


def _with_margins(op: Sliding, x: Tensor, fill: float) -> tuple[Tensor, list[int]]:
    sides = _fixed_margins(op, x.spec.shape[1:-1])
    return (x, sides) if sides else (_covered(op, x, fill), [0, 0] * op.window.rank)


def _slide(
    kind: str, op: Sliding, result: Spec, x: Tensor, sides: list[int], **arguments: Any
) -> Tensor:
    """Call the operator `kind`, whose name has {} for its rank. A line is an image one row high."""
    lacking = int(op.window.rank == 1)
    x, sides = x.moveaxis(-1, 1), [0, 0] * lacking + sides
    batch, *extent, channels = result.shape
    shape = (batch, channels, *[1] * lacking, *extent)
    size, strides, dilations = ([1] * lacking + [*numbers] for numbers in op.window)
    if lacking:
        x = x.unsqueeze(2)
    if "Filter" in arguments:
        weight = arguments["Filter"]
        slot = "Output"
        arguments |= {"Input": x, "Filter": weight.unsqueeze(2) if lacking else weight}
        arguments |= {"dilations": dilations}
    else:
        slot = "Out"
        arguments |= {"X": x, "ksize": size}
    slid = call(
        kind.format(len(size)),
        {slot: Spec(shape, result.dtype)},
        strides=strides,
        paddings=sides[::2] if sides[::2] == sides[1::2] else sides,
        padding_algorithm="EXPLICIT",
        data_format="NCHW" if len(size) == 2 else "NCDHW",
        **arguments,
    )
    return Reshape((batch, channels, *extent))(fenced(slid)).moveaxis(1, -1)


@rule(Convolve)
def convolve(op: Convolve, result: Spec, x: Tensor, weight: Tensor) -> Tensor:
    groups, *taps, inputs, outputs = weight.shape
    filters = Reshape((groups * outputs, inputs, *taps))(weight.moveaxis([-1, -2], [1, 2]))
    image, sides = _with_margins(op, x, 0)
    return _slide("conv{}d", op, result, image, sides, Filter=filters, groups=int(groups))


@rule(DepthwiseConvolve)
def depthwise_convolve(op: DepthwiseConvolve, result: Spec, x: Tensor, weight: Tensor) -> Tensor:
    filters = weight.moveaxis(-1, 0).unsqueeze(1)
    image, sides = _with_margins(op, x, 0)
    return _slide("conv{}d", op, result, image, sides, Filter=filters, groups=int(x.shape[-1]))


def _pixels_under(op: Sliding, axis: int, count: Dim) -> Tensor:
    """[positions, taps]: where each tap lies along one axis of the padded image."""
    size, step, gap = (numbers[axis] for numbers in op.window)
    return Arange(count)().unsqueeze(1) * step + Arange(size)() * gap


@rule(Patches)
def patches(op: Patches, result: Spec, x: Tensor) -> Tensor:
    x = _covered(op, x, int(op.fill) if x.dtype is int64 else op.fill)
    for axis, count in enumerate(op.extent):
        x = Gather(axis + 1)(x, _pixels_under(op, axis, count)).moveaxis(axis + 2, -2)
    return x


@rule(Overlap)
def overlap(op: Overlap, result: Spec, x: Tensor) -> Tensor:
    rank = op.window.rank
    positions = x.spec.shape[1 : rank + 1]
    # With a stride to spare, the sums reach at least as far as a result whose size varies.
    reach = zip(_after(op, positions, op.extent), op.window.strides, strict=True)
    after = [max(side, 0) if isinstance(side, int) else side + step for side, step in reach]
    for axis, count in enumerate(positions):
        length = op.before[axis] + op.extent[axis] + after[axis]
        x = ScatterAdd(length, axis + 1)(
            x.moveaxis(rank + 1, axis + 2), _pixels_under(op, axis, count)
        )
    starts = (0, *op.before, 0)
    return Slice(starts, (1,) * x.ndim, result.shape)(x)


@dataclass(frozen=True)
class Pool(Op):
    """The largest of each patch, or its sum."""

    patches: Patches
    largest: bool


@pattern
def pooling(node: Node) -> Node | None:
    match node:
        # Where a gradient may be taken, max pooling first blanks all but each patch's winner.
        case Node(Max(), [Node(Where(), [Node(Equal(), [Node(Patches()), _]), patches, _])]):
            return pooling(Node(node.op, (patches,), node.spec, node.location))
        case Node(Max(axes) | Sum(axes), [Node(Patches(window) as op, [x])]):
            largest, taps = isinstance(node.op, Max), range(window.rank + 1, 2 * window.rank + 1)
            is_plain = x.spec.dtype.is_float and axes == (*taps,) and max(window.dilations) == 1
            if is_plain and (op.fill <= _lowest(x) if largest else op.fill == 0):
                return Node(Pool(op, largest), (x,), node.spec, node.location)
    return None


def _lowest(x: Node) -> float:
    return float(ml_dtypes.finfo(x.spec.dtype.host).min)  # type: ignore[no-untyped-call]


@rule(Pool)
def pool(op: Pool, result: Spec, x: Tensor) -> Tensor:
    patches = op.patches
    image, sides = _with_margins(patches, x, patches.fill)
    pooled = _slide(
        "pool{}d",
        patches,
        Spec((x.shape[0], *patches.extent, x.shape[-1]), x.dtype),
        image,
        sides,
        pooling_type="max" if op.largest else "avg",
        **dict.fromkeys(["adaptive", "ceil_mode", "exclusive", "global_pooling"], False),
    )
    return Reshape(result.shape)(pooled if op.largest else pooled * math.prod(patches.window.size))


@dataclass(frozen=True)
class TransposedConvolve(Op):
    """A pointwise convolution whose outputs are each group's patches, and their overlap."""

    overlap: Overlap


@pattern
def transposed_convolution(node: Node) -> Node | None:
    match node:
        case Node(
            Overlap(window, before) as op, [Node(Reshape(), [Node(Transpose(order), [split])])]
        ):
            rank = window.rank
        case _:
            return None
    match split:
        case Node(Reshape(shape), [Node(Convolve(point, margins), [x, weight])]):
            is_pointwise = point == Window.point(rank) and margins == (0,) * rank
            by_group = (*x.shape[:-1], weight.shape[0], *window.size, shape[-1])
            grouped_last = (
                *range(rank + 1),
                *range(rank + 2, 2 * rank + 2),
                rank + 1,
                2 * rank + 2,
            )
            sides = [*before, *_after(op, x.shape[1:-1], op.extent)]
            is_fixed = all(isinstance(side, int) for side in sides)
            if is_pointwise and is_fixed and (shape, order) == (by_group, grouped_last):
                return Node(TransposedConvolve(op), (x, weight), node.spec, node.location)
    return None


@rule(TransposedConvolve)
def transposed_convolve(op: TransposedConvolve, result: Spec, x: Tensor, weight: Tensor) -> Tensor:
    window, before = op.overlap.window, op.overlap.before
    groups, inputs = weight.shape[0], weight.shape[-2]
    outputs = result.shape[-1] // groups
    filters = Reshape((groups, inputs, *window.size, outputs))(weight).moveaxis(-1, 2)
    filters = Reshape((groups * inputs, outputs, *window.size))(filters)
    after = _after(op.overlap, x.spec.shape[1:-1], op.overlap.extent)
    pairs = [[max(int(side), 0) for side in pair] for pair in zip(before, after, strict=True)]
    unreached = [[max(-int(side), 0) for side in sides] for sides in (before, after)]
    reached = (size - a - b for size, a, b in zip(op.overlap.extent, *unreached, strict=True))
    sums = _slide(
        "conv{}d_transpose",
        op.overlap,
        Spec((x.shape[0], *reached, result.shape[-1]), x.dtype),
        x,
        [side for pair in pairs for side in pair],
        Filter=filters,
        groups=int(groups),
        output_padding=[],
        output_size=[],
    )
    return _framed(sums, unreached[0], unreached[1])
