"""Where values lie: dense, as views of others, or with a gap after each row."""

from collections.abc import Collection
from typing import NamedTuple

from sampan.core.op import View
from sampan.core.size import Dim, identical
from sampan.core.spec import Layout, Spec
from sampan.graph.ir import Graph, Input, Node
from sampan.ops.attention import Attention
from sampan.ops.panels import PanelProduct

# Rows that are a multiple of 512 bytes apart reach at most an eighth of a cache's sets. One more
# line makes the stride an odd number of lines, which reaches them all.
CROWDING_BYTES, GAP_BYTES = 512, 64


class Place(NamedTuple):
    """Where a value lies within the memory of `owner`."""

    owner: Node
    layout: Layout

    @property
    def bytes(self) -> Dim:
        """Of an owner's own memory."""
        if self.layout.is_dense:
            return self.owner.spec.bytes
        return self.layout.shape[0] * self.layout.strides[0] * self.owner.spec.dtype.bytes


def find_places(graph: Graph, padded: Collection[Node] = ()) -> dict[Node, Place]:
    """Every value's place, but for reshapes that no strides can express: those own theirs."""
    places: dict[Node, Place] = {}
    for node in graph.inputs:
        strides = node.op.strides if isinstance(node.op, Input) else None
        layout = Layout.dense(node.shape) if strides is None else Layout(node.shape, strides)
        places[node] = Place(node, layout)
    for node in graph.nodes:
        places[node] = Place(
            node, _padded(node.spec) if node in padded else Layout.dense(node.shape)
        )
        if isinstance(node.op, View):
            owner, source = places[node.inputs[0]]
            if (view := node.op.layout(source)) is not None:
                places[node] = Place(owner, view)
    return places


def worth_padding(graph: Graph) -> set[Node]:
    """The intermediate values that are read down their columns, if all their views allow gaps."""
    dense = find_places(graph)
    counts = {Attention: 3, PanelProduct: 1}
    chosen = {
        dense[x].owner
        for node in graph.nodes
        for kind, count in counts.items()
        if isinstance(node.op, kind)
        for x in node.inputs[:count]
    }
    chosen -= {*graph.inputs, *(dense[x].owner for x in graph.results)}
    places = find_places(graph, chosen)
    return chosen - {dense[x].owner for x in graph.nodes if places[x].owner is not dense[x].owner}


def _padded(spec: Spec) -> Layout:
    strides: list[Dim] = [1] * len(spec.shape)
    gap = GAP_BYTES // spec.dtype.bytes
    for axis in range(len(strides) - 1, 0, -1):
        strides[axis - 1] = row = strides[axis] * spec.shape[axis]
        is_crowding = isinstance(row, int) and row and not row * spec.dtype.bytes % CROWDING_BYTES
        if is_crowding and not identical(spec.shape[axis - 1], 1):
            strides[axis - 1], gap = row + gap, 0
    return Layout(spec.shape, tuple(strides))
