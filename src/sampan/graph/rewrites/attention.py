"""Recognising attention, however it was spelt."""

from dataclasses import dataclass, field

from sampan.core.op import Form
from sampan.core.size import identical, product, same_shape
from sampan.core.tensor import Tensor
from sampan.graph.ir import Graph, Node, apply
from sampan.graph.rewrites.outer_masks import factored
from sampan.ops import full, where
from sampan.ops.arithmetic import Add, Divide, Multiply, Subtract
from sampan.ops.attention import Attention, PerQuery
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
    gate: tuple[Tensor, Tensor] | None = None  # With its floor.
    pairs: Tensor | None = None

    def product_under(self, node: Node) -> Node | None:
        while not self.graph.escapes(node):
            if isinstance(node.op, Matmul):
                return node
            inner = self.without_scale(node) or self.without_mask(node) or self.without_square(node)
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
        if self.gate:
            return None
        # A filled score must reach the softmax as is.
        may_fill = not (self.biases or self.scaled) and self.pairs is None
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

    def without_square(self, node: Node) -> Node | None:
        """A mask or a bias that differs from query to query."""
        if not isinstance(node.op, Add) or self.gate or self.pairs is not None:
            return None
        for x, square in (node.inputs, node.inputs[::-1]):
            if not same_shape(square.shape[-2:], node.shape[-2:]):
                continue
            if not self.biases and (factors := factored(square)):
                self.biases.append(factors.bias * self.scale)
                self.gate = factors.gate, (factors.floor * self.scale).reshape([])
                return x
            if len(square.shape) < len(node.shape) or identical(square.shape[0], 1):
                self.pairs = Tensor(square) * self.scale
                return x
        return None

    def unscaled(self, node: Node) -> Node:
        """The query or key without a scale that was put on it, before or after its views."""
        if self.graph.escapes(node) or node in self.graph.inputs:
            return node
        if node.op.form is Form.VIEW:
            return apply(node.op, self.unscaled(node.inputs[0]))
        return self.without_scale(node) or node


def fuse_attention(node: Node, graph: Graph) -> Tensor | None:
    """softmax(scale * query @ key + mask) @ value, with a mask that the kernel can read."""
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
    by_batch = bias.ndim == query.ndim and identical(bias.shape[0], batch)
    keys = bias.shape[-1] if bias.ndim else 1
    if not identical(product(bias.shape), (batch if by_batch else 1) * keys):
        return None  # A mask for each head.
    bias = expand(Reshape((batch if by_batch else 1, keys))(bias), [batch, length])
    per_query, extras = None, list[Tensor]()
    if scores.gate:
        gate, floor = scores.gate
        if not identical(product(gate.shape), batch * length) or not by_batch:
            return None
        per_query, extras = PerQuery.GATE, [Reshape((batch, length))(gate), floor]
    elif scores.pairs is not None:
        places = expand(Arange(length)(), [batch, length])
        pairs = Reshape((product(scores.pairs.shape[:-2]), length, length))(scores.pairs)
        pairs = expand(pairs, [vectors[0].shape[1], length, length])
        per_query, extras = PerQuery.PAIRS, [places, places, pairs]
    heads_inside = (x.transpose(HEADS_INSIDE) for x in vectors)
    op, offsets = Attention(scores.fills, per_query=per_query), Arange(2)() * length
    result = op(*heads_inside, bias, scores.scale, offsets, *extras)
    return Reshape(node.shape)(result.transpose(HEADS_INSIDE))


def _is_number(factor: Node, x: Node) -> bool:
    return identical(product(factor.shape), 1) and len(factor.shape) <= len(x.shape)


def _is_per_key(mask: Node) -> bool:
    return len(mask.shape) < 2 or identical(mask.shape[-2], 1)
