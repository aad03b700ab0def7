"""Running a graph by its ops' NumPy references, as one step on the host."""

from collections.abc import Hashable, Sequence
from functools import lru_cache, partial

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.op import Form, Op
from sampan.core.size import evaluate
from sampan.core.spec import Spec
from sampan.graph.ir import Graph, Node

# The mask of a lone text depends on its length alone, and then NumPy's calls are a twentieth of
# a small encoder's time. Larger inputs seldom come twice.
REMEMBERED_BYTES, REMEMBERED_RESULTS = 512, 1024


class Interpret(Op):
    """The one output of a small graph, where that is needed before the native call starts."""

    name = "interpret"
    form = Form.HOST

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._program = lru_cache(maxsize=256)(self._specialise)
        self._read = [place for place, x in enumerate(graph.inputs) if graph.users[x]]
        self._results: dict[Hashable, HostArray] = {}

    def infer(self, *inputs: Spec) -> Spec:
        return self.graph.outputs[0].spec

    def reference(self, *inputs: HostArray) -> HostArray:
        read = [inputs[place] for place in self._read]
        if sum([x.nbytes for x in read]) > REMEMBERED_BYTES:
            return self._run(inputs)
        key = (*[x.shape for x in inputs], *[x.tobytes() for x in read])
        if (result := self._results.get(key)) is None:
            if len(self._results) >= REMEMBERED_RESULTS:
                self._results.clear()
            result = self._results[key] = self._run(inputs).copy()
        return result

    def _run(self, inputs: Sequence[HostArray]) -> HostArray:
        sizes = tuple(self.graph.values([x.shape for x in inputs]).values())
        constants, steps = self._program(sizes)
        values = constants | dict(zip(self.graph.inputs, inputs, strict=True))
        for node, op in steps:
            result = op.reference(*[values[x] for x in node.inputs])
            values[node] = np.asarray(result, node.spec.dtype.host)
        return values[self.graph.outputs[0]]

    def _specialise(
        self, sizes: tuple[int, ...]
    ) -> tuple[dict[Node, HostArray], list[tuple[Node, Op]]]:
        """The graph's constants, and the rest of its ops, for these sizes."""
        size_of = partial(evaluate, values=dict(zip(self.graph.symbols, sizes, strict=True)))
        ops = [(node, node.op.map_sizes(size_of)) for node in self.graph.nodes]
        constants = {node: op.evaluate([], node.spec.dtype) for node, op in ops if not node.inputs}
        return constants, [(node, op) for node, op in ops if node.inputs]
