"""Values that follow from frozen weights alone, worked out once rather than in every call."""

from collections.abc import Mapping

from sampan.core.device import Array, Device
from sampan.core.op import Form
from sampan.core.size import Dim
from sampan.graph.ir import Graph, Node, ancestors
from sampan.ops.panels import Panels

# A constant is a second copy of its weights. Large ones are kept only if they are panels, which
# would otherwise take as much of the arena.
LARGEST_BYTES = 1 << 20


class Constant:
    """A node's value, which is worked out again after any of its weights has been edited."""

    def __init__(self, node: Node, state: Mapping[Node, Array], device: Device) -> None:
        nodes = ancestors([node])
        self._steps = [x for x in nodes if x not in state]
        self._weights = {x: state[x] for x in nodes if x in state}
        self._device = device
        self.storages = [array.storage for array in self._weights.values()]
        self._latest: tuple[list[int], Array] | None = None

    def array(self) -> Array:
        versions = [storage.version for storage in self.storages]
        if self._latest is None or self._latest[0] != versions:
            values = {node: array.read() for node, array in self._weights.items()}
            for node in self._steps:
                values[node] = node.op.evaluate([values[x] for x in node.inputs], node.spec.dtype)
            array = Array.empty(node.spec, self._device)
            array.write(values[node])
            self._latest = versions, array
        return self._latest[1]


def constant_nodes(graph: Graph) -> list[Node]:
    """The last nodes that need only frozen weights, where holding them saves some work."""
    known = set(graph.frozen)
    weighted = set(graph.frozen)
    worked: set[Node] = set()
    for node in graph.nodes:
        if known.issuperset(node.inputs) and _is_fixed(node):
            known.add(node)
            if not weighted.isdisjoint(node.inputs):
                weighted.add(node)
                if node.op.form is not Form.VIEW or not worked.isdisjoint(node.inputs):
                    worked.add(node)
    held = {x for x in worked if isinstance(x.op, Panels) or int(x.spec.bytes) <= LARGEST_BYTES}
    readers = ancestors(graph.results, held)
    read = {x for node in readers for x in node.inputs} | set(graph.results)
    return [node for node in graph.nodes if node in held and node in read]


def _is_fixed(node: Node) -> bool:
    dims: list[Dim] = list(node.shape)
    node.op.map_sizes(dims.append)
    quiet = node.op.form is not Form.HOST and not node.op.can_fault
    return quiet and all(isinstance(dim, int) for dim in dims)
