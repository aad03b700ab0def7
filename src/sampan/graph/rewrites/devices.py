"""The last rewrites, which follow from what a device says of itself."""

from functools import partial

from sampan.core.device import Device
from sampan.core.dtype import int32, uint32
from sampan.core.size import ceil_divide, product
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.graph.ir import Graph, Node
from sampan.graph.rewrites.engine import Rewrite
from sampan.graph.rewrites.filters import pack_filters
from sampan.graph.rewrites.panels import attend_in_pairs, narrow_table, pack_right_operands
from sampan.graph.rewrites.products import frozen_weight
from sampan.ops import minimum, stack, zeros_like
from sampan.ops.creation import Arange
from sampan.ops.elementwise import cast, widen
from sampan.ops.indexing import GroupOrder
from sampan.ops.ordering import MERGES, SHORT_ROW, Merge, Order
from sampan.ops.panels import Pack
from sampan.ops.products import BareMatmul, Matmul
from sampan.ops.reductions import Sum
from sampan.ops.scaling import AddN
from sampan.ops.sequences import SequenceReduce
from sampan.ops.slicing import Concat
from sampan.ops.views import Reshape, Transpose, expand

MOST_INPUTS = 32
ROWS_IN_PART = 64


def rewrites_for(device: Device) -> list[Rewrite]:
    if device.is_host:
        narrowing = narrow_table, partial(attend_in_pairs, device)
        return [*narrowing, pack_right_operands(device), pack_filters(device.panel_width)]
    rewrites: list[Rewrite] = [store_weights_by_rows, take_inputs_in_turns]
    rewrites += [sort_by_merging, sum_columns_in_parts] if device.has_groups else []
    return [*rewrites, leave_product_to_library] if device.has_library else rewrites


def store_weights_by_rows(node: Node, graph: Graph) -> Tensor | None:
    """Joined or transposed frozen weights become one panel, which is then their only copy."""
    match node:
        case Node(Matmul(), [x, Node(Concat(1) | Transpose(), parts, Spec((_, int(width)))) as y]):
            weights = parts if isinstance(y.op, Concat) else [y]
            if width and all(frozen_weight(weight, graph) for weight in weights):
                return Matmul()(Tensor(x), Reshape(y.shape)(Pack(1, width)(Tensor(y))))
    return None


def take_inputs_in_turns(node: Node, graph: Graph) -> Tensor | None:
    """A kernel's arguments are limited."""
    if not isinstance(node.op, Concat | AddN) or len(node.inputs) <= MOST_INPUTS:
        return None
    inputs = [Tensor(x) if isinstance(node.op, Concat) else widen(Tensor(x)) for x in node.inputs]
    starts = range(0, len(inputs), MOST_INPUTS)
    return cast(node.op(*(node.op(*inputs[x : x + MOST_INPUTS]) for x in starts)), node.spec.dtype)


def sort_by_merging(node: Node, graph: Graph) -> Tensor | None:
    """A radix sort's passes are serial. In a merge, each element finds its own place."""
    if not isinstance(node.op, Order | GroupOrder):
        return None
    x, length = Tensor(node.inputs[0]), node.shape[-1]
    if isinstance(node.op, Order) and isinstance(length, int) and length <= SHORT_ROW:
        return None
    x = x if isinstance(node.op, Order) else cast(x, uint32)
    order = expand(Arange(length)(), x.shape)
    for level in range(MERGES):
        order = Merge(isinstance(node.op, Order) and node.op.descending, level)(x, order)
    order = order if isinstance(node.op, Order) else cast(order, int32)
    return stack([order, zeros_like(order)])


def sum_columns_in_parts(node: Node, graph: Graph) -> Tensor | None:
    """A bias's gradient has too few columns to fill a GPU with one thread for each."""
    if not isinstance(node.op, Sum) or not node.spec.dtype.is_float:
        return None
    [source], count = node.inputs, len(node.op.axes)
    rows, rest = product(source.shape[:count]), source.shape[count:]
    if not rest or node.op.axes != tuple(range(count)) or isinstance(source.op, SequenceReduce):
        return None
    if isinstance(rows, int) and rows <= 4 * ROWS_IN_PART:
        return None
    offsets = minimum(Arange(ceil_divide(rows, ROWS_IN_PART) + 1)() * ROWS_IN_PART, rows)
    parts = SequenceReduce("sum", 0)(Reshape((rows, *rest))(widen(Tensor(source))), offsets)
    return cast(Reshape(node.shape)(Sum((0,))(parts)), node.spec.dtype)


def leave_product_to_library(node: Node, graph: Graph) -> Tensor | None:
    """But not one that becomes state: a library would write that even after a step has failed."""
    if type(node.op) is not Matmul or node in graph.updates.values():
        return None
    x, y = map(Tensor, node.inputs)
    if y.ndim == 2:
        x = Reshape((product(x.shape[:-1]), x.shape[-1]))(x)
    return Reshape(node.shape)(BareMatmul()(x, y))
