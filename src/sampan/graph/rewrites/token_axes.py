"""Following the batch and length axes back through ops that treat each token by itself."""

import dataclasses

from sampan.core.op import Form, Op
from sampan.core.size import Dim, identical, product
from sampan.graph.ir import Node
from sampan.ops.attention import Attention, PerQuery
from sampan.ops.creation import Full
from sampan.ops.indexing import Gather
from sampan.ops.normalisation import LayerNorm, Softmax
from sampan.ops.products import Matmul
from sampan.ops.reductions import Reduction
from sampan.ops.slicing import Concat, Slice
from sampan.ops.views import Expand, Reshape, Transpose

# Where batch and length lie in a shape. A negative axis is one that broadcasting puts in front.
Axes = tuple[int, int]


def input_axes(node: Node, axes: Axes) -> list[Axes | None] | None:
    """Each input's token axes, with None for one that all tokens share; or None if tokens mix."""
    rank = len(node.shape)
    match node.op, node.inputs:
        case op, inputs if op.form is Form.ELEMENTWISE:
            return [_broadcast_from(x, axes, rank) for x in inputs]
        case Expand(), [x]:
            return [_broadcast_from(x, axes, rank)]
        case Full(), _:
            return []
        case Transpose(order), _:
            return [(order[axes[0]], order[axes[1]])]
        case Reshape(), [x]:
            batch, length = (_same_axis(node, axis, x) for axis in axes)
            return None if batch is None or length is None or batch == length else [(batch, length)]
        case Slice(_, steps), [x] if all(
            steps[axis] == 1 and identical(x.shape[axis], node.shape[axis]) for axis in axes
        ):
            return [axes]
        case Concat(axis), inputs if axis not in axes:
            return [axes] * len(inputs)
        case Reduction(axes=reduced), _ if set(reduced).isdisjoint(axes):
            return [axes]
        case LayerNorm() | Softmax(), [_, *shared] if rank - 1 not in axes:
            return [axes, *[None] * len(shared)]
        case Matmul(), [_, weight] if len(weight.shape) == 2 and rank - 1 not in axes:
            return [axes, None]
        case Gather(), [_, indices] if max(axes) < len(indices.shape):
            return [None, axes]
        case Attention(per_query=per_query), _ if axes == (0, 1):
            extras = {None: [], PerQuery.GATE: [axes, None], PerQuery.PAIRS: [axes, axes, None]}
            return [axes, axes, axes, axes, None, None, *extras[per_query]]
    return None


def packed_op(node: Node, axes: Axes, tokens: Dim) -> Op:
    """The node's op for inputs whose token axes have become [1, tokens]."""
    if not isinstance(node.op, Reshape | Expand | Slice | Full):
        return node.op
    shape = list(node.shape)
    shape[axes[0]], shape[axes[1]] = 1, tokens
    return dataclasses.replace(node.op, shape=tuple(shape))


def _broadcast_from(x: Node, axes: Axes, rank: int) -> Axes | None:
    batch, length = (axis - rank + len(x.shape) for axis in axes)
    shared = all(axis < 0 or identical(x.shape[axis], 1) for axis in (batch, length))
    return None if shared else (batch, length)


def _same_axis(node: Node, axis: int, x: Node) -> int | None:
    """The axis of `x` that a reshape leaves as `axis` of `node`."""
    before = product(node.shape[:axis])
    for candidate, dim in enumerate(x.shape):
        if identical(dim, node.shape[axis]) and identical(product(x.shape[:candidate]), before):
            return candidate
    return None
