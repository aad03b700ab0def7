"""Rewrites that remove needless ops, and bring different spellings to one form."""

from sampan.core.op import Form
from sampan.core.size import identical
from sampan.core.tensor import Tensor
from sampan.graph.ir import Graph, Node, apply
from sampan.graph.rewrites.engine import Rewrite
from sampan.ops.arithmetic import Divide, Multiply
from sampan.ops.creation import Full
from sampan.ops.elementwise import Cast
from sampan.ops.slicing import Concat, Slice
from sampan.ops.views import Expand, Reshape, Transpose, expand


def drop_identity(node: Node, graph: Graph) -> Node | None:
    match node:
        case Node(Cast() | Concat() | Reshape() | Expand(), [x]) if x.spec == node.spec:
            return x
        case Node(Slice(_, steps), [x]) if x.spec == node.spec and set(steps) == {1}:
            return x
        case Node(Transpose(order), [x]) if list(order) == sorted(order):
            return x
        case Node(Multiply() | Divide(), [x, Node(Full(value=1))]) if x.spec == node.spec:
            return x
    return None


def merge_views(node: Node, graph: Graph) -> Node | None:
    match node:
        case Node(Transpose(outer), [Node(Transpose(inner), [x])]):
            return apply(Transpose(tuple(inner[axis] for axis in outer)), x)
        case Node(Reshape(), [Node(Reshape(), [x])]) | Node(Expand(), [Node(Expand(), [x])]):
            return apply(node.op, x)
        case Node(op, [Node(Full(_, dtype, value))]) if op.form is Form.VIEW:
            return apply(Full(node.shape, dtype, value))
    return None


def repeat_by_expanding(node: Node, graph: Graph) -> Node | None:
    """A mask that is stacked once for each head needs no copies."""
    match node:
        case Node(Concat(axis), [x, *others]) if others and identical(x.shape[axis], 1):
            return apply(Expand(node.shape), x) if set(others) == {x} else None
    return None


def expand_last(node: Node, graph: Graph) -> Tensor | None:
    """Elementwise ops broadcast by themselves, so they can work on the smaller tensor."""
    expanded = [isinstance(x.op, Expand) for x in node.inputs]
    if node.op.form is not Form.ELEMENTWISE or not any(expanded):
        return None
    inputs = (x.inputs[0] if grown else x for x, grown in zip(node.inputs, expanded, strict=True))
    return expand(Tensor(apply(node.op, *inputs, location=node.location)), node.shape)


SIMPLIFICATIONS: list[Rewrite] = [drop_identity, merge_views, repeat_by_expanding, expand_last]
