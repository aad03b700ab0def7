"""Recognising attention, however it was spelt."""

from dataclasses import dataclass, field

from sampan.core.op import Form
from sampan.core.size import identical, product, same_shape
from sampan.core.tensor import Tensor
from sampan.graph.ir import Graph, Node, apply
from sampan.ops import full, where
from sampan.ops.arithmetic import Add, Divide, Multiply, Subtract
from sampan.ops.attention import Attention
from sampan.ops.creation import Arange, Full
from sampan.ops.elementwise import Where
from sampan.ops.normalisation import Softmax
from sampan.ops.products import Matmul
from sampan.ops.views import Reshape, expand

HEADS_INSIDE = (0, 2, 1, 3)


@dataclass
class Scores:
    """What was done to query @ key on its way to the softmax, gathered from the softmax down."""

    graph: Graph
    scale: Tensor
    scaled: bool = False
    biases: list[Tensor] = field(default_factory=list)
    fills: bool = False

    def product_under(self, node: Node) -> Node | None:
        while not self.graph.escapes(node):
            if isinstance(node.op, Matmul):
                return node
            inner = self.without_scale(node) or self.without_mask(node)
            if inner is None or inner.spec != node.spec:
                break
            node = inner
        return None

    def without_scale(self, node: Node) -> Node | None:
        match node:
            case Node(Multiply(), [x, factor]) if _is_number(factor, x):
                self.scale = self.scale * Tensor(factor).reshape([])
            case Node(Multiply(), [factor, x]) if _is_number(factor, x):
                self.scale = self.scale * Tensor(factor).reshape([])
            case Node(Divide(), [x, factor]) if _is_number(factor, x):
                self.scale = self.scale / Tensor(factor).reshape([])
            case _:
                return None
        self.scaled = True
        return x

    def without_mask(self, node: Node) -> Node | None:
        may_fill = not (self.biases or self.scaled)  # A filled score must reach the softmax as is.
        match node:
            case Node(Add(), [x, mask]) if _is_per_key(mask) and not self.fills:
                bias = Tensor(mask) * self.scale
            case Node(Add(), [mask, x]) if _is_per_key(mask) and not self.fills:
                bias = Tensor(mask) * self.scale
            case Node(Subtract(), [x, mask]) if _is_per_key(mask) and not self.fills:
                bias = -Tensor(mask) * self.scale
            case Node(Where(), [keep, x, Node(Full(value=fill))]) if _is_per_key(keep):
                if not (may_fill and fill < 0):
                    return None
                bias, self.fills = where(Tensor(keep), full([], 0, x.spec.dtype), fill), True
            case Node(Where(), [drop, Node(Full(value=fill)), x]) if _is_per_key(drop):
                if not (may_fill and fill < 0):
                    return None
                bias, self.fills = where(Tensor(drop), fill, full([], 0, x.spec.dtype)), True
            case _:
                return None
        self.biases.append(bias)
        return x

    def unscaled(self, node: Node) -> Node:
        """The query or key without a scale that was put on it, before or after its views."""
        if self.graph.escapes(node) or node in self.graph.inputs:
            return node
        if node.op.form is Form.VIEW:
            return apply(node.op, self.unscaled(node.inputs[0]))
        return self.without_scale(node) or node


def fuse_attention(node: Node, graph: Graph) -> Tensor | None:
    """softmax(scale * query @ key + mask) @ value, where the mask is the same for every query."""
    match node:
        case Node(Matmul(), [Node(Softmax(), [logits]) as weights, value]):
            scores = Scores(graph, full([], 1, node.spec.dtype))
        case _:
            return None
    if graph.escapes(weights) or (inner := scores.product_under(logits)) is None:
        return None  # Someone reads the scores, which the fused kernel never stores.
    query, key = (Tensor(scores.unscaled(x)) for x in inner.inputs)
    vectors = [query, key.moveaxis(-1, -2), Tensor(value)]
    if query.ndim not in (3, 4) or not all(same_shape(x.shape, node.shape) for x in vectors):
        return None
    if query.ndim == 3:
        vectors = [x.unsqueeze(1) for x in vectors]

    batch, length = node.shape[0], node.shape[-2]
    bias = sum(scores.biases[1:], scores.biases[0]) if scores.biases else full([], 0, query.dtype)
    by_batch = bias.ndim == query.ndim and not identical(bias.shape[0], 1)
    keys = bias.shape[-1] if bias.ndim else 1
    if not identical(product(bias.shape), (batch if by_batch else 1) * keys):
        return None  # A mask for each head.
    bias = expand(Reshape((batch if by_batch else 1, keys))(bias), [batch, length])
    heads_inside = (x.transpose(HEADS_INSIDE) for x in vectors)
    result = Attention(scores.fills)(*heads_inside, bias, scores.scale, Arange(2)() * length)
    return Reshape(node.shape)(result.transpose(HEADS_INSIDE))


def _is_number(factor: Node, x: Node) -> bool:
    return identical(product(factor.shape), 1) and len(factor.shape) <= len(x.shape)


def _is_per_key(mask: Node) -> bool:
    return len(mask.shape) < 2 or identical(mask.shape[-2], 1)
