"""Padding removal: a padded encoder computes only the tokens that can affect its outputs.

A token is needed if an output reads its row or if attention gives it weight as a key. That is
worked out from the mask in each call, so every mask is right: in a sequence that is all masked no
key outweighs another, and all are kept.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from sampan.core.dtype import boolean
from sampan.core.op import Form
from sampan.core.size import Dim, Shape, identical, same_shape
from sampan.core.tensor import Tensor
from sampan.graph.interpreter import Interpret
from sampan.graph.ir import Graph, Input, Node, ancestors, apply
from sampan.graph.rewrites.engine import as_node, building
from sampan.graph.rewrites.packing import Packing, Part, trace
from sampan.ops import logical_or, where
from sampan.ops.arithmetic import Multiply
from sampan.ops.attention import Attention, PerQuery
from sampan.ops.creation import Arange, Full
from sampan.ops.elementwise import Where
from sampan.ops.indexing import Gather
from sampan.ops.normalisation import Softmax
from sampan.ops.products import Matmul
from sampan.ops.slicing import Slice
from sampan.ops.views import Reshape, Transpose

# A key whose bias is this far below its sequence's greatest has a weight of exactly 0, unless
# scores differ by thousands. Models mask with -10000 or less.
NEGLIGIBLE_BIAS = 5000.0


class Reader(NamedTuple):
    """A node that reads only some rows of a value."""

    node: Node
    part: Part
    rows: Tensor  # bool, and broadcasts to [batch, length].
    rebuild: Callable[[Tensor], Tensor]  # The node, from the part in its padded layout.


def remove_padding(graph: Graph) -> Graph:
    result = _without_padding(graph)
    attends = (isinstance(x.op, Attention | Softmax) and len(x.shape) > 2 for x in graph.nodes)
    if graph.zeroes_padding and result is graph and any(attends):
        warnings.warn(
            "padding removal is enabled, but this model's attention or outputs mix tokens in a way "
            "that keeps its padding. Its padded rows are computed, and are not zero.",
            stacklevel=1,
        )
    return result


def _without_padding(graph: Graph) -> Graph:
    attentions = [node for node in graph.nodes if isinstance(node.op, Attention)]
    if not attentions or any(node.shape[:2] != attentions[0].shape[:2] for node in attentions):
        return graph
    tokens = attentions[0].shape[:2]
    attended, costly = _descendants(graph, _is_attention), _descendants(graph, _is_costly)
    if any(not costly.isdisjoint([node.inputs[3], *node.inputs[6:]]) for node in attentions):
        return graph  # The mask is not known before the encoder runs.

    with building():
        keys = _any(map(_weighty_keys, attentions))
        readers: list[Reader] = []
        reached = set(graph.results)
        for node in graph.nodes[::-1]:
            if node in reached and node in attended:
                reader = _partial_reader(node, tokens, attended, costly)
                if graph.zeroes_padding and not reader:
                    reader = _zeroing_reader(node, tokens, keys, graph, attended)
                if reader:
                    readers.append(reader)
                else:
                    reached.update(node.inputs)
        if not reached.isdisjoint(attentions):
            return graph  # Something reads padded rows.

        needed = _any([keys, *(reader.rows for reader in readers)])
        gates = [Tensor(x.inputs[6]) for x in attentions if _per_query(x) is PerQuery.GATE]
        # A query that is masked itself attends to every key alike.
        needed = _any([needed, *((needed & (gate != 1)).any(1, keepdim=True) for gate in gates)])
        packing = Packing(_on_host(as_node(needed), graph))
        packed = packing.convert(trace(graph, [reader.part for reader in readers], tokens))
        replacements = {}
        for node, part, _, rebuild in readers:
            if part.position is None:
                padded = packing.unpack(packed[part])
            else:
                padded = Tensor(packed[part]).moveaxis(0, 1)
            replacements[node] = as_node(rebuild(padded))

    result = graph.replaced(replacements)
    # An op that mixes tokens in another way has kept the padded attention before it alive.
    alive = (node.inputs[1] for node in result.nodes if isinstance(node.op, Attention))
    return result if all(identical(key.shape[1], packing.count) for key in alive) else graph


def _weighty_keys(attention: Node) -> Tensor:
    bias = Tensor(attention.inputs[3])
    least = bias.max(1, keepdim=True) - NEGLIGIBLE_BIAS
    if _per_query(attention) is PerQuery.PAIRS:
        pairs = attention.inputs[-1]
        while pairs.op.form is Form.VIEW or isinstance(pairs.op, Gather):
            pairs = pairs.inputs[0]  # It has all their values, and may be far smaller.
        least -= Tensor(pairs).max() - Tensor(pairs).min()
    return ~(bias < least)


def _on_host(node: Node, graph: Graph) -> Tensor:
    """The same value, worked out before the native call."""
    sized = (graph.inputs[place] for place, _ in graph.symbols.values())
    read = {*ancestors([node]), *sized}
    sources = [x for x in graph.inputs if x in read]
    return Tensor(apply(Interpret(Graph(sources, [node])), *sources))


def _partial_reader(
    node: Node, tokens: Shape, attended: set[Node], costly: set[Node]
) -> Reader | None:
    def reads(place: int, mask: Node, rows: Callable[[Tensor], Tensor]) -> Reader | None:
        x, per_token = node.inputs[place], (*tokens, *[1] * (len(node.shape) - 2))
        before, after = node.inputs[:place], node.inputs[place + 1 :]
        if mask in costly or not attended.isdisjoint(before + after) or x.spec != node.spec:
            return None
        if not same_shape(mask.shape, per_token):
            return None

        def rebuild(padded: Tensor) -> Tensor:
            return Tensor(apply(node.op, *before, as_node(padded), *after, location=node.location))

        return Reader(node, Part(x), Reshape(tokens)(rows(Tensor(mask).astype(boolean))), rebuild)

    def reads_one(x: Node, position: Dim, rebuild: Callable[[Tensor], Tensor]) -> Reader | None:
        if not same_shape(x.shape[:2], tokens):
            return None
        return Reader(node, Part(x, (0, 1), position), Arange(tokens[1])() == position, rebuild)

    match node:
        case Node(Multiply(), [x, y]):
            return reads(0, y, Tensor.clone) or reads(1, x, Tensor.clone)
        case Node(Where(), [mask, _, _]):
            return reads(1, mask, Tensor.clone) or reads(2, mask, Tensor.logical_not)
        case Node(Matmul(), [Node(shape=[_, 1, _]) as weights, x]) if weights not in costly:
            if same_shape(weights.shape[::2], tokens) and same_shape(x.shape[:-1], tokens):
                rows = Reshape(tokens)(Tensor(weights) != 0)
                return Reader(node, Part(x), rows, partial(node.op, Tensor(weights)))
        case Node(Slice([position, *rest], _, [1, *_]) as op, [Node(Transpose((1, 0, 2)), [x])]):
            from_front = replace(op, starts=(0, *rest))
            return reads_one(x, position, lambda one: from_front(one.transpose([1, 0, 2])))
        case Node(Slice([first, position, *rest], _, [_, 1, *_]) as op, [x]):
            return reads_one(x, position, replace(op, starts=(first, 0, *rest)))
        case Node(Gather(1), [x, Node(Full(() | (1,), _, int(position)))]) if position >= 0:
            return reads_one(x, position, Reshape(node.shape))
    return None


def _zeroing_reader(
    node: Node, tokens: Shape, keys: Tensor, graph: Graph, attended: set[Node]
) -> Reader | None:
    """The node itself, with zeros for its padding, if its rows can be computed without that."""
    if not same_shape(node.shape[:2], tokens):
        return None
    for part, sources in trace(graph, [Part(node)], tokens).items():
        if sources is None:
            read_padded = [part.node]
        else:
            read_padded = [
                x for x, source in zip(part.node.inputs, sources, strict=True) if not source
            ]
        if not attended.isdisjoint(read_padded):
            return None
    return Reader(node, Part(node), keys, lambda x: where(keys.unsqueeze(range(2, x.ndim)), x, 0))


def _any(masks: Iterable[Tensor]) -> Tensor:
    """Equal masks are taken once, since the host's time goes by the op."""
    nodes = list(map(as_node, masks))
    inputs = [x for x in ancestors(nodes) if isinstance(x.op, Input)]
    distinct = dict.fromkeys(Graph(inputs, nodes).replaced({}).outputs)
    return reduce(logical_or, map(Tensor, distinct))


def _per_query(node: Node) -> PerQuery | None:
    return node.op.per_query if isinstance(node.op, Attention) else None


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
