"""Products by panels, at the graph's precision."""

from types import UnionType

from sampan.core.device import Device
from sampan.core.dtype import bfloat16, float32
from sampan.core.op import View
from sampan.core.precision import Precision
from sampan.core.size import ceil_divide, product
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.graph.ir import Graph, Input, Node, ancestors
from sampan.graph.rewrites.engine import Rewrite
from sampan.ops.attention import Attention
from sampan.ops.elementwise import Cast, cast
from sampan.ops.indexing import Gather
from sampan.ops.panels import Pack, PackedMatmul, PackPairs, PairedMatmul
from sampan.ops.products import Matmul
from sampan.ops.quantised import GREATEST_DEPTH, PackQuantised, QuantisedMatmul, QuantiseRows
from sampan.ops.views import Reshape, Transpose

# A matrix with a shorter side, such as a classifier's, costs little and decides much.
LEAST_ROUNDED = 32


def pack_right_operands(device: Device) -> Rewrite:
    """Matmul reads its right operand in the device's panels. Frozen ones are packed just once."""

    def pack_right_operand(node: Node, graph: Graph) -> Tensor | None:
        dtype = node.spec.dtype
        if not isinstance(node.op, Matmul) or not (width := device.panel_width(dtype)):
            return None
        precision, (left, right) = _precision_of(node, graph), node.inputs
        is_rounded = precision is Precision.BFLOAT16
        is_paired = (is_rounded or dtype is bfloat16) and device.multiplies_pairs
        x, y = _in_bfloat16(left) if is_paired or _is_widened(left) else Tensor(left), Tensor(right)
        if y.ndim == 2:  # Every row meets the same weights, so rows of all batches share tiles.
            x = Reshape((product(x.shape[:-1]), x.shape[-1]))(x)
        x = x if is_paired else cast(x, dtype)
        count, shape = ceil_divide(y.shape[-1], width), node.shape
        if precision is Precision.INT8:
            return QuantisedMatmul(shape, width)(QuantiseRows()(x), PackQuantised(count, width)(y))
        if is_paired:
            return PairedMatmul(shape, width, dtype)(x, PackPairs(count, width)(y))
        return PackedMatmul(shape, width)(
            x, Pack(count, width, bfloat16 if is_rounded else None)(y)
        )

    return pack_right_operand


def attend_in_pairs(device: Device, node: Node, graph: Graph) -> Tensor | None:
    """Below float32, on a device that multiplies pairs, attention is in bfloat16."""
    if graph.precision is Precision.FLOAT32 or node.spec.dtype is not float32:
        return None
    if not isinstance(node.op, Attention) or node.op.single or not device.multiplies_pairs:
        return None
    vectors = (_in_bfloat16(x, View) for x in node.inputs[:3])
    return cast(node.op(*vectors, *map(Tensor, node.inputs[3:])), float32)


def narrow_table(node: Node, graph: Graph) -> Tensor | None:
    """Below float32, a frozen table of embeddings is held in bfloat16."""
    match node:
        case Node(Gather(0), [Node(spec=Spec((int(rows), int(width)), dtype)) as table, indices]):
            is_large = dtype is float32 and min(rows, width) >= LEAST_ROUNDED
            is_table = table in graph.frozen and all(
                x and x.op == node.op for x in graph.users[table]
            )
            if is_large and is_table and graph.precision is not Precision.FLOAT32:
                narrow = Reshape(table.shape)(Pack(1, width, bfloat16)(Tensor(table)))
                return cast(node.op(narrow, Tensor(indices)), float32)
    return None


def _precision_of(node: Node, graph: Graph) -> Precision:
    y = node.inputs[1]
    is_thin = any(isinstance(dim, int) and dim < LEAST_ROUNDED for dim in y.shape)
    if node.spec.dtype is not float32 or len(y.shape) != 2 or is_thin:
        return Precision.FLOAT32
    if graph.precision is Precision.INT8:
        sources = (x for x in ancestors([y]) if isinstance(x.op, Input))
        is_shallow = isinstance(y.shape[0], int) and y.shape[0] <= GREATEST_DEPTH
        if not (is_shallow and graph.frozen.issuperset(sources)):
            return Precision.FLOAT32
    return graph.precision


def _is_widened(x: Node) -> bool:
    while isinstance(x.op, Reshape | Transpose):
        x = x.inputs[0]
    return isinstance(x.op, Cast) and x.inputs[0].spec.dtype is bfloat16


def _in_bfloat16(x: Node, views: type | UnionType = Reshape | Transpose) -> Tensor:
    """Rounded before those views, so that the kernel which makes it can do that, and only once."""
    if isinstance(x.op, views):
        return x.op(_in_bfloat16(x.inputs[0], views))
    return Tensor(x.inputs[0]) if _is_widened(x) else cast(Tensor(x), bfloat16)
