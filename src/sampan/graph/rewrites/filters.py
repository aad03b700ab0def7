"""Rewrites that give convolutions their weights and images in the form that runs fastest."""

from collections.abc import Callable

from sampan.core.dtype import DType
from sampan.core.size import ceil_divide, identical, product, same_shape
from sampan.core.tensor import Tensor
from sampan.graph.ir import Graph, Input, Node, ancestors, apply
from sampan.graph.rewrites.engine import Rewrite
from sampan.ops.arithmetic import Add, Multiply
from sampan.ops.elementwise import Cast, cast, widen
from sampan.ops.filters import Convolve, DepthwiseConvolve, PackedConvolve
from sampan.ops.panels import Pack
from sampan.ops.slicing import Slice
from sampan.ops.views import Reshape, Transpose, expand
from sampan.ops.windows import Patches, Window

FEW_CHANNELS = 8  # With fewer, a vector is better filled along the width.


def fold_channel_scale(node: Node, graph: Graph) -> Tensor | None:
    """A frozen scale for each channel, such as a batch norm's, moves into the frozen filters."""
    if not isinstance(node.op, Multiply | Add) or node.spec.dtype.wide is not node.spec.dtype:
        return None
    inner, outer = node.inputs
    if graph.escapes(inner) or inner.spec != node.spec or not _is_per_channel(outer, graph):
        return None
    constant = Tensor(outer)
    match node.op, inner:
        case Multiply(), Node(Convolve() | DepthwiseConvolve() as op, [x, weight]):
            if not _is_frozen(weight, graph):
                return None
            scales = expand(constant.flatten(), node.shape[-1:])
            if isinstance(op, Convolve):
                scales = Reshape(
                    (weight.shape[0], *[1] * (len(weight.shape) - 2), weight.shape[-1])
                )(scales)
            return op(Tensor(x), Tensor(weight) * scales)
        case _, Node(Add(), [Node(Convolve() | DepthwiseConvolve()) as sums, bias]):
            if sums.spec != node.spec or not _is_per_channel(bias, graph):
                return None
            if isinstance(node.op, Add):
                return Tensor(sums) + (Tensor(bias) + constant)
            return Tensor(sums) * constant + Tensor(bias) * constant
    return None


def _is_per_channel(node: Node, graph: Graph) -> bool:
    return all(identical(dim, 1) for dim in node.shape[:-1]) and _is_frozen(node, graph)


def _is_frozen(node: Node, graph: Graph) -> bool:
    return all(x in graph.frozen for x in ancestors([node]) if isinstance(x.op, Input))


def pack_filters(panel_width: Callable[[DType], int | None]) -> Rewrite:
    """Convolution reads panels as matmul does, and an image that is already padded."""

    def pack_filter(node: Node, graph: Graph) -> Tensor | Node | None:
        op = node.op
        if isinstance(op, DepthwiseConvolve) and any(map(_has_strided_channels, node.inputs)):
            dense = (
                apply(Cast(x.spec.dtype), x) if _has_strided_channels(x) else x for x in node.inputs
            )
            return apply(op, *dense)
        if not isinstance(op, Convolve) or not (usual := panel_width(node.spec.dtype)):
            return None
        x, weight = (widen(Tensor(each)) for each in node.inputs)
        groups, *depth, outputs = weight.shape
        width = _panel_width(outputs, usual) if isinstance(outputs, int) else usual
        matrices = Reshape((groups, product(depth), outputs))(weight)
        panels = Pack(ceil_divide(outputs, width), width)(matrices)
        packed = PackedConvolve(op.window, (0,) * op.window.rank, op.extent, outputs, width)
        return cast(packed(_padded(op, x), panels), node.spec.dtype)

    return pack_filter


def _has_strided_channels(node: Node) -> bool:
    while isinstance(node.op, Reshape | Slice):
        node = node.inputs[0]
    match node.op:
        case Input(strides) if strides:
            return not identical(strides[-1], 1)
        case Transpose(order):
            return order[-1] != len(order) - 1
    return False


def _panel_width(outputs: int, usual: int) -> int:
    """Of a few widths near the usual, the least wasteful. A narrow tile loads more per sum."""
    penalties = {usual: 1, usual * 3 // 2: 1, usual // 2: 1.15, usual // 4: 2.2}
    return min(penalties, key=lambda width: (outputs + -outputs % width) * penalties[width])


def _padded(op: Convolve, x: Tensor) -> Tensor:
    """A copy costs a few percent of a convolution, and spares its inner loop every test."""
    needed = op.reach
    spare = [have - need for have, need in zip(x.shape[1:-1], needed, strict=True)]
    unpadded = same_shape(op.before, (0,) * op.window.rank)
    if unpadded and all(isinstance(n, int) and n >= 0 for n in spare):
        return x
    batch, *_, channels = x.shape
    if not isinstance(channels, int) or channels >= FEW_CHANNELS:
        copy = Patches(Window.point(op.window.rank), op.before, needed)(x)
        return Reshape((batch, *needed, channels))(copy)
    planes = Patches(Window.point(op.window.rank + 1), (0, *op.before), (channels, *needed))
    copy = planes(x.moveaxis(-1, 1).unsqueeze(-1))
    return Reshape((batch, channels, *needed))(copy).moveaxis(1, -1)
