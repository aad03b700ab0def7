"""Applying rewrites until none fires.

A rewrite looks at one node, with its pattern in a `match` statement and its legality in guards, and
returns an expression of the same value to stand in its place, or None.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from sampan.core.mode import changed
from sampan.core.tensor import Tensor
from sampan.graph.capture import Builder
from sampan.graph.ir import Graph, Node

Rewrite = Callable[[Node, Graph], Node | Tensor | None]


def building() -> AbstractContextManager[None]:
    """Within this, arithmetic on `Tensor(node)` makes nodes."""
    return changed("capture", Builder())


def as_node(value: Node | Tensor) -> Node:
    node = value.source if isinstance(value, Tensor) else value
    assert isinstance(node, Node)
    return node


def apply_rewrites(graph: Graph, rewrites: Sequence[Rewrite]) -> Graph:
    """A rewrite gets its turn only when none before it fires, so it sees their normal forms."""
    graph = graph.replaced({})
    with building():
        while True:
            for rewrite in rewrites:
                found = ((node, rewrite(node, graph)) for node in graph.nodes)
                if matches := {node: as_node(new) for node, new in found if new is not None}:
                    graph = graph.replaced(matches)
                    break
            else:
                return graph
