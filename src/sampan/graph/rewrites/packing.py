"""Computing an encoder's values for chosen tokens only.

Those are laid end to end in a batch of one, so a tensor's [batch, length] axes become [1, tokens]
and every op keeps its rank. Where one position is all that is read, they become [1, batch].
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from sampan.core.size import Dim, Scope, Shape, example, identical, same_shape
from sampan.core.tensor import Tensor
from sampan.graph.ir import Graph, Node, apply
from sampan.graph.rewrites.engine import as_node
from sampan.graph.rewrites.token_axes import Axes, input_axes, packed_op
from sampan.ops import concat, full, maximum, where, zeros
from sampan.ops.attention import Attention
from sampan.ops.indexing import Gather, Nonzero
from sampan.ops.views import Reshape

OFFSETS, OF_QUERY = 5, (0, 6)  # Places among attention's inputs.


class Part(NamedTuple):
    """A node's value for every chosen token, or for one position of each sequence."""

    node: Node
    axes: Axes = (0, 1)
    position: Dim | None = None

    @property
    def whole(self) -> "Part":
        return Part(self.node, self.axes)


# What each part is computed from, with None for an input that all tokens share. A part that has no
# list is picked out of its whole, and a whole that has none out of the padded value.
Sources = dict[Part, list[Part | None] | None]


def trace(graph: Graph, wanted: Iterable[Part], tokens: Shape) -> Sources:
    """The wanted parts and all that they depend on token by token, each before its readers."""
    asked: dict[Node, dict[Part, None]] = {}
    for part in wanted:
        asked.setdefault(part.node, {})[part] = None
    found: Sources = {}
    for node in (*graph.nodes[::-1], *graph.inputs):
        parts = asked.get(node, {})
        positions = [part for part in parts if part.position is not None]
        for part in positions:
            found[part] = None if part.whole in parts else _sources(part, tokens)
        wholes = [x.whole for x in parts if x.position is None or found[x] is None]
        found.update((part, _sources(part, tokens)) for part in wholes)
        for part in (*positions, *wholes):
            for source in filter(None, found[part] or ()):
                asked.setdefault(source.node, {})[source] = None
    return dict(reversed(found.items()))


def _sources(part: Part, tokens: Shape) -> list[Part | None] | None:
    node = part.node
    if not same_shape([node.shape[axis] for axis in part.axes if axis >= 0], tokens):
        return None
    if (inner := input_axes(node, part.axes)) is None:
        return None
    sources: list[Part | None] = []
    for place, (x, axes) in enumerate(zip(node.inputs, inner, strict=True)):
        is_of_keys = isinstance(node.op, Attention) and place not in OF_QUERY
        sources.append(axes and Part(x, axes, None if is_of_keys else part.position))
    return sources


class Packing:
    """Moves values between [batch, length] and [1, tokens], given which tokens are needed."""

    def __init__(self, needed: Tensor) -> None:
        self.needed = needed
        self.batch, self.length = needed.shape
        self.count = Scope(is_open=False).symbol(example(self.batch * self.length))
        self._tokens = Nonzero(self.count)(needed).unsqueeze(0)
        self._offsets = concat([zeros([1], "int64"), needed.sum(1).cumsum()])
        self._places = Reshape((self.batch, self.length))(maximum(needed.cumsum() - 1, 0))

    def convert(self, sources: Sources) -> Mapping[Part, Node]:
        packed: dict[Part, Node] = {}
        for part, inner in sources.items():
            node, axes, position = part
            if inner is not None:
                pairs = zip(node.inputs, inner, strict=True)
                inputs = [x if source is None else packed[source] for x, source in pairs]
                op = packed_op(node, axes, self.count if position is None else self.batch)
                if isinstance(op, Attention):
                    op = replace(op, single=position is not None)
                    inputs[OFFSETS] = as_node(self._offsets)
                packed[part] = apply(op, *inputs, location=node.location)
            elif position is None:
                packed[part] = as_node(self._pack(Tensor(node), axes))
            else:
                packed[part] = as_node(self._pick(Tensor(packed[part.whole]), axes, position))
        return packed

    def _pack(self, x: Tensor, axes: Axes) -> Tensor:
        """Gather the needed tokens of a padded value, which may be broadcast along either axis."""
        x = x.unsqueeze(range(missing)) if (missing := -min(axes)) > 0 else x
        axes = _in_front(axes)
        rows, sequence = self._tokens, self._tokens // self.length
        if not identical(x.shape[axes[0]], self.batch):
            rows = self._tokens - sequence * self.length
        elif not identical(x.shape[axes[1]], self.length):
            rows = sequence
        return _gathered(x, axes, rows)

    def _pick(self, packed: Tensor, axes: Axes, position: Dim) -> Tensor:
        rows = Gather(1)(self._places, full([1], position, "int64"))  # It checks the position.
        return _gathered(packed, _in_front(axes), rows.transpose([1, 0]))

    def unpack(self, packed: Node) -> Tensor:
        """The padded value, with zeros for the tokens that were left out."""
        rows = _gathered(Tensor(packed), (0, 1), self._places)
        return where(self.needed.unsqueeze(range(2, rows.ndim)), rows, 0)


def _in_front(axes: Axes) -> Axes:
    """The same axes, once those that broadcasting implies are there."""
    missing = max(-min(axes), 0)
    return axes[0] + missing, axes[1] + missing


def _gathered(x: Tensor, axes: Axes, rows: Tensor) -> Tensor:
    return Gather()(x.moveaxis(axes, (0, 1)).flatten(0, 1), rows).moveaxis((0, 1), axes)
