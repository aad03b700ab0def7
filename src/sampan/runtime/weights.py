"""Frozen weights, packed once. While they are packed, that is their only copy."""

import operator
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from sampan.core.device import Array, Device, Table
from sampan.core.system import hold_across_fork
from sampan.graph.ir import Graph, Input, Node
from sampan.graph.rewrites.products import frozen_weight
from sampan.ops.panels import Panels
from sampan.ops.slicing import Concat
from sampan.runtime.constants import Constant, constant_nodes

_lock = threading.RLock()
hold_across_fork(_lock)
_version = operator.attrgetter("version")


class Residents:
    """The table of a plan's state. It is made again after a weight changes buffers or constants."""

    _every: ClassVar[weakref.WeakSet["Residents"]] = weakref.WeakSet()

    def __init__(self, device: Device, sources: Sequence["Resident"]) -> None:
        self._device, self._sources = device, sources
        self._table: Table | None = None
        constants = (x for x in sources if isinstance(x, Constant))
        self._watched = list({storage for x in constants for storage in x.storages})
        self._edits = 0

    def table(self) -> Table:
        edits = sum(map(_version, self._watched))  # Versions only count up.
        if edits != self._edits or (table := self._table) is None:
            with _lock:
                arrays = [x if isinstance(x, Array) else x.array() for x in self._sources]
                table = self._table = self._device.table(arrays)
                self._edits = edits
                self._every.add(self)
        return table

    @classmethod
    def forget(cls) -> None:
        for residents in cls._every:
            residents._table = None
        cls._every.clear()


class PackedWeight:
    """Matrices side by side in panels. Touching any one's memory gives them all theirs back,
    as finely as the panels held them."""

    def __init__(self, parts: Sequence[Array], op: Panels) -> None:
        self.parts, self.op = parts, op
        self._panels: Array | None = None

    @classmethod
    def of(cls, parts: Sequence[Array], op: Panels) -> "PackedWeight":
        """Plans that pack the same weights in the same way share one copy."""
        known = parts[0].storage.packed
        if known and known.op == op and _identity(known.parts) == _identity(parts):
            return known
        return cls(parts, op)

    def array(self) -> Array:
        with _lock:
            if self._panels is None:
                Residents.forget()
                matrices = [x.read() for x in self.parts]
                matrix = np.concatenate(matrices, axis=1) if matrices[1:] else matrices[0]
                spec = self.op.infer(self.parts[0].spec)
                panels = Array.lasting(spec, self.parts[0].storage.device)
                with np.errstate(all="ignore"):
                    panels.write(self.op.reference(matrix))
                self._panels = panels
                for part in self.parts:
                    part.storage.packed, part.storage.held = self, None
            return self._panels

    def unpack(self) -> None:
        with _lock:
            if self._panels is None:
                return
            Residents.forget()
            columns, start = self.op.unpacked(self._panels.read()), 0
            depth = int(self.parts[0].spec.shape[0])
            for part in self.parts:
                storage, stop = part.storage, start + int(part.spec.shape[1])
                # Filled aside, so that another thread never sees the buffer half written.
                filled = Array.empty(part.spec, storage.device).storage
                Array(filled, part.spec.dtype, part.layout).write(columns[:depth, start:stop])
                storage.held, start = filled.held, stop
            self._panels = None


Resident = Array | PackedWeight | Constant


def _identity(parts: Sequence[Array]) -> list[object]:
    return [(part.storage, part.layout) for part in parts]


def fold_weights(
    graph: Graph, state: Mapping[Node, Array], device: Device
) -> tuple[Graph, dict[Node, Resident]]:
    """Replace what follows from frozen weights alone by new inputs, after the graph's others."""
    inputs: dict[Node, Node] = {}
    residents: dict[Node, Resident] = {}
    for node in constant_nodes(graph):
        inputs[node] = Node(Input(), (), node.spec)
        residents[inputs[node]] = _packed(node, graph, state) or Constant(node, state, device)
    widened = Graph([*graph.inputs, *inputs.values()], graph.outputs, graph.updates)
    return widened.replaced(inputs), residents


def _packed(node: Node, graph: Graph, state: Mapping[Node, Array]) -> PackedWeight | None:
    if not isinstance(node.op, Panels):
        return None
    [matrix] = node.inputs
    joined = matrix.op == Concat(1) and not graph.escapes(matrix)
    parts = [_as_array(x, graph, state) for x in (matrix.inputs if joined else [matrix])]
    return PackedWeight.of([part for part in parts if part], node.op) if all(parts) else None


def _as_array(node: Node, graph: Graph, state: Mapping[Node, Array]) -> Array | None:
    if (weight := frozen_weight(node, graph)) is None:
        return None
    array = state[weight]
    if not array.layout.is_dense or array.spec.bytes != array.storage.size:
        return None  # The storage holds more than this weight.
    return array if weight is node else node.op.run([array], node.spec)
