"""Rewrites that give matrix products the shapes that they run fastest in."""

from sampan.core.op import Form
from sampan.core.size import identical
from sampan.core.tensor import Tensor
from sampan.graph.ir import Graph, Node, apply
from sampan.ops import concat, split
from sampan.ops.arithmetic import Add
from sampan.ops.products import Matmul
from sampan.ops.slicing import Slice
from sampan.ops.views import Reshape, Transpose


def frozen_weight(node: Node, graph: Graph) -> Node | None:
    """The frozen matrix that `node` is, or is the transpose of, if nothing else reads it."""
    weight = node.inputs[0] if isinstance(node.op, Transpose) else node
    alone = not (graph.escapes(node) or graph.escapes(weight))
    return weight if weight in graph.frozen and len(weight.shape) == 2 and alone else None


def join_projections(node: Node, graph: Graph) -> Tensor | None:
    """Products of one input with several frozen weights, such as Q, K and V, become one."""
    own = node.inputs[0] if isinstance(node.op, Add) else node
    if not isinstance(own.op, Matmul):
        return None
    x = own.inputs[0]
    siblings = [
        user
        for user in graph.users[x]
        if user and isinstance(user.op, Matmul) and frozen_weight(user.inputs[1], graph)
    ]
    if len(siblings) < 2 or own not in siblings:
        return None
    sums = [_with_bias(sibling, graph) for sibling in siblings]
    biased = [each for each in sums if each]
    if node not in (parts := biased if len(biased) == len(siblings) else siblings):
        return None
    joint = Tensor(x) @ concat([Tensor(sibling.inputs[1]) for sibling in siblings], axis=1)
    if parts is biased:
        joint += concat([Tensor(each.inputs[1]) for each in biased])
    return split(joint, [part.shape[-1] for part in parts], axis=-1)[parts.index(node)]


def _with_bias(node: Node, graph: Graph) -> Node | None:
    match graph.users[node]:
        case [Node(Add(), [x, bias]) as total] if x is node and bias.shape == node.shape[-1:]:
            return total if bias in graph.inputs else None
    return None


def thin_product_as_sum(node: Node, graph: Graph) -> Tensor | None:
    """A product one column wide or one term deep would leave most of a register tile idle."""
    if not isinstance(node.op, Matmul) or node.spec.dtype.wide is not node.spec.dtype:
        return None  # Products of 16-bit numbers must not be rounded before they are summed.
    x, y = map(Tensor, node.inputs)
    if identical(x.shape[-1], 1):
        return x * y
    if not identical(y.shape[-1], 1):
        return None
    if isinstance(node.inputs[0].op, Transpose):  # A weight's gradient: keep lanes along memory.
        return (x.moveaxis(-1, -2) * y).sum(-2).unsqueeze(-1)
    return (x * y.moveaxis(-1, -2)).sum(-1, keepdim=True)


def multiply_only_what_is_read(node: Node, graph: Graph) -> Tensor | None:
    """Some columns of a product, as in the gradient of one part of a concatenation."""
    match node:
        case Node(Slice([0, first], [1, step], [rows, count]), [Node(Matmul(), [x, y]) as whole]):
            is_frozen = graph.frozen.intersection(y.inputs or [y])  # It would be kept twice.
            if identical(rows, x.shape[0]) and not (graph.escapes(whole) or is_frozen):
                return Tensor(x) @ Slice((0, first), (1, step), (y.shape[0], count))(Tensor(y))
    return None


def finish_before_reshaping(node: Node, graph: Graph) -> Node | None:
    """A reshape between a product and a function of its elements would keep the two apart."""
    match node:
        case Node(op, [Node(Reshape(), [Node(Matmul()) as whole]) as view]):
            if op.form is Form.ELEMENTWISE and not graph.escapes(whole):
                finished = apply(op, whole, location=node.location)
                return None if graph.escapes(view) else apply(view.op, finished)
    return None
