"""Padding removal: a padded encoder computes only the tokens that can affect its outputs.

A token is needed if an output reads its row or if attention gives it weight as a key. That is
worked out from the mask in each call, so every mask is right: in a sequence that is all masked no
key outweighs another, and all are kept. Needed tokens are laid end to end in a batch of one, so a
tensor's [batch, length] axes become [1, tokens] and every op keeps its rank.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from sampan.core.dtype import boolean
from sampan.core.op import Form
from sampan.core.size import Dim, Scope, example, identical, same_shape
from sampan.core.tensor import Tensor
from sampan.graph.interpreter import Interpret
from sampan.graph.ir import Graph, Node, ancestors, apply
from sampan.graph.rewrites.engine import as_node, building
from sampan.graph.rewrites.token_axes import Axes, input_axes, packed_op
from sampan.ops import concat, logical_or, maximum, where, zeros
from sampan.ops.arithmetic import Multiply
from sampan.ops.attention import Attention
from sampan.ops.creation import Arange
from sampan.ops.elementwise import Where
from sampan.ops.indexing import Gather, Nonzero
from sampan.ops.slicing import Slice
from sampan.ops.views import Reshape

# A key whose bias is this far below its sequence's greatest has a weight of exactly 0, unless
# scores differ by thousands. Models mask with -10000 or less.
NEGLIGIBLE_BIAS = 5000.0


class Reader(NamedTuple):
    """A node that reads only some rows of its input at `position`."""

    node: Node
    position: int
    rows: Tensor  # bool, and broadcasts to [batch, length].


def remove_padding(graph: Graph) -> Graph:
    attentions = [node for node in graph.nodes if isinstance(node.op, Attention)]
    if not attentions or any(node.shape[:2] != attentions[0].shape[:2] for node in attentions):
        return graph
    batch, length = attentions[0].shape[:2]
    attended, costly = _descendants(graph, _is_attention), _descendants(graph, _is_costly)
    if any(node.inputs[3] in costly for node in attentions):
        return graph  # The mask is not known before the encoder runs.

    with building():
        readers: list[Reader] = []
        reached = set(graph.results)
        for node in graph.nodes[::-1]:
            if node in reached and node in attended:
                if reader := _partial_reader(node, batch, length, attended, costly):
                    readers.append(reader)
                else:
                    reached.update(node.inputs)
        if not reached.isdisjoint(attentions):
            return graph  # Something reads padded rows.

        biases = map(Tensor, dict.fromkeys(node.inputs[3] for node in attentions))
        keys = (~(bias < bias.max(1, keepdim=True) - NEGLIGIBLE_BIAS) for bias in biases)
        needed = as_node(reduce(logical_or, [*keys, *(reader.rows for reader in readers)]))
        sized = (graph.inputs[place] for place, _ in graph.symbols.values())
        read = {*ancestors([needed]), *sized}
        sources = [x for x in graph.inputs if x in read]
        packing = Packing(Tensor(apply(Interpret(Graph(sources, [needed])), *sources)))
        packed = packing.convert(graph, [reader.node.inputs[reader.position] for reader in readers])
        replacements = {}
        for node, position, _ in readers:
            inputs = list(node.inputs)
            inputs[position] = as_node(packing.unpack(packed[inputs[position], (0, 1)]))
            replacements[node] = apply(node.op, *inputs, location=node.location)

    result = graph.replaced(replacements)
    # An op that mixes tokens in another way has kept the padded attention before it alive.
    alive = (node for node in result.nodes if isinstance(node.op, Attention))
    return result if all(identical(node.shape[1], packing.count) for node in alive) else graph


class Packing:
    """Moves values between [batch, length] and [1, tokens], given which tokens are needed."""

    def __init__(self, needed: Tensor) -> None:
        self.needed = needed
        self.batch, self.length = needed.shape
        self.count = Scope(is_open=False).symbol(example(self.batch * self.length))
        self.tokens = Nonzero(self.count)(needed).unsqueeze(0)
        self.offsets = concat([zeros([1], "int64"), needed.sum(1).cumsum()])

    def convert(self, graph: Graph, wanted: list[Node]) -> dict[tuple[Node, Axes], Node]:
        """Packed versions of the wanted nodes, and of all they depend on token by token."""
        asked: dict[Node, dict[Axes, list[Axes | None] | None]] = {
            x: {(0, 1): None} for x in wanted
        }
        for node in graph.nodes[::-1]:
            for axes in asked.get(node, ()):
                dims = [node.shape[axis] for axis in axes if axis >= 0]
                whole = same_shape(dims, (self.batch, self.length))
                inner = asked[node][axes] = input_axes(node, axes) if whole else None
                for x, each in zip(node.inputs, inner or (), strict=False):
                    if each is not None:
                        asked.setdefault(x, {})[each] = None

        packed: dict[tuple[Node, Axes], Node] = {}
        for node in (*graph.inputs, *graph.nodes):
            for axes, inner in asked.get(node, {}).items():
                if inner is None:
                    packed[node, axes] = as_node(self.pack(Tensor(node), axes))
                    continue
                pairs = zip(node.inputs, inner, strict=True)
                inputs = [x if each is None else packed[x, each] for x, each in pairs]
                if isinstance(node.op, Attention):
                    inputs[-1] = as_node(self.offsets)
                op = packed_op(node, axes, self.count)
                packed[node, axes] = apply(op, *inputs, location=node.location)
        return packed

    def pack(self, x: Tensor, axes: Axes) -> Tensor:
        """Gather the needed tokens of a padded value, which may be broadcast along either axis."""
        if (missing := -min(axes)) > 0:
            x, axes = x.unsqueeze(range(missing)), (axes[0] + missing, axes[1] + missing)
        x = x.moveaxis(axes, (0, 1))
        rows, sequence = self.tokens, self.tokens // self.length
        if not identical(x.shape[0], self.batch):
            rows = self.tokens - sequence * self.length
        elif not identical(x.shape[1], self.length):
            rows = sequence
        return Gather()(x.flatten(0, 1), rows).moveaxis((0, 1), axes)

    def unpack(self, packed: Node) -> Tensor:
        """The padded value, with zeros for the tokens that were left out."""
        places = maximum(self.needed.cumsum() - 1, 0)
        rows = Gather()(Tensor(packed).flatten(0, 1), Reshape((self.batch, self.length))(places))
        return where(self.needed.unsqueeze(range(2, rows.ndim)), rows, 0)


def _partial_reader(
    node: Node, batch: Dim, length: Dim, attended: set[Node], costly: set[Node]
) -> Reader | None:
    def reads(position: int, mask: Node, rows: Callable[[Tensor], Tensor]) -> Reader | None:
        x, per_token = node.inputs[position], (batch, length, *[1] * (len(node.shape) - 2))
        others = (other for place, other in enumerate(node.inputs) if place != position)
        if mask in costly or not attended.isdisjoint(others) or x.spec != node.spec:
            return None
        if not same_shape(mask.shape, per_token):
            return None
        return Reader(node, position, Reshape((batch, length))(rows(Tensor(mask).astype(boolean))))

    match node:
        case Node(Multiply(), [x, y]):
            return reads(0, y, Tensor.clone) or reads(1, x, Tensor.clone)
        case Node(Where(), [mask, _, _]):
            return reads(1, mask, Tensor.clone) or reads(2, mask, Tensor.logical_not)
        case Node(Slice([_, start, *_], _, [_, 1, *_]), [x]):
            if same_shape(x.shape[:2], (batch, length)):
                return Reader(node, 0, Arange(length)() == start)
    return None


def _is_attention(node: Node) -> bool:
    return isinstance(node.op, Attention)


def _is_costly(node: Node) -> bool:
    return _is_attention(node) or node.op.form is Form.EPILOGUE


def _descendants(graph: Graph, starts: Callable[[Node], bool]) -> set[Node]:
    found: set[Node] = set()
    for node in graph.nodes:
        if starts(node) or not found.isdisjoint(node.inputs):
            found.add(node)
    return found
