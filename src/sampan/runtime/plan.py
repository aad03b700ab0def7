"""A plan: a graph rewritten for a device, and cut into native segments and host steps."""

from collections.abc import Iterable, Mapping, Sequence

from sampan.core.device import ACCELERATORS, Array, Device, require_on, require_precision
from sampan.core.errors import DeviceError, caller_location
from sampan.core.mode import changed
from sampan.core.op import Form
from sampan.core.size import Size
from sampan.graph.ir import Graph, Node, ancestors
from sampan.graph.rewrites import optimise
from sampan.graph.rewrites.devices import rewrites_for
from sampan.graph.rewrites.engine import apply_rewrites
from sampan.runtime.segment import Segment
from sampan.runtime.timing import timed
from sampan.runtime.weights import PackedWeight, Resident, fold_weights


class Plan:
    """Call it with an array for each input that is not state. Several threads may, at once."""

    @changed("casts", None)  # Rewrites call ops, whose dtypes are settled by now.
    def __init__(
        self,
        graph: Graph,
        device: Device,
        state: Mapping[Node, Array] | None = None,
        generic: bool = False,
    ) -> None:
        """`state` has the arrays of the graph's last inputs. If `generic`, no size is fixed."""
        _require_on(device, (state or {}).values())
        require_precision(graph.precision, device)
        graph = apply_rewrites(optimise(graph), rewrites_for(device))
        self.graph, folded = fold_weights(graph, state or {}, device)
        self.weights = [x for x in folded.values() if isinstance(x, PackedWeight)]
        self._state = dict(state or {})
        residents: dict[Node, Resident] = {**self._state, **folded}
        self.device = device
        self.parts: list[Segment | Node] = []
        known = list(self.graph.inputs)
        for node in self.graph.nodes:
            if node.op.form is not Form.HOST:
                continue
            if before := ancestors(node.inputs, set(known)):
                inside = set(before)
                read_later = [x for x in before if not inside.issuperset(self.graph.users[x])]
                self.parts.append(
                    Segment(Graph(list(known), read_later), device, residents, generic)
                )
                known += read_later
            self.parts.append(node)
            known.append(node)
        last = Graph(known, self.graph.outputs, self.graph.updates)
        self.parts.append(Segment(last, device, residents, generic))
        self._place = {
            node: place for place, node in enumerate(x for x in known if x not in residents)
        }

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        if ACCELERATORS:
            _require_on(self.device, inputs)
        arrays = list(inputs)
        sizes = self.graph.values([x.spec.shape for x in arrays])
        results: list[Array] = []
        for part in self.parts:
            arrays += results
            if isinstance(part, Segment):
                results = part(arrays, sizes)
                continue
            read = [(self._state.get(x) or arrays[self._place[x]]).read() for x in part.inputs]
            with timed(part, f"host:{part.op.name}"):
                values = part.op.evaluate(read, part.spec.dtype)
            results = [Array.adopt(values, self.device)]
            for dim, size in zip(part.shape, values.shape, strict=True):
                if isinstance(dim, Size) and dim.symbol:
                    sizes[dim.symbol] = size  # How a size that depends on data becomes known.
        return results

    def op_names(self) -> list[str]:
        """Each step's name: its ops, joined by `+`. Host steps start with `host:`."""
        names = []
        for part in self.parts:
            names += [f"host:{part.op.name}"] if isinstance(part, Node) else part.step_names()
        return names


def _require_on(device: Device, arrays: Iterable[Array]) -> None:
    try:
        require_on(device, arrays)
    except DeviceError as error:
        raise DeviceError(f"{caller_location()}: a captured function {error}") from None
