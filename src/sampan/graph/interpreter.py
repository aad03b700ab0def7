"""Running a graph by its ops' NumPy references, as one step on the host."""

from functools import lru_cache, partial

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.op import Form, Op
from sampan.core.size import evaluate
from sampan.core.spec import Spec
from sampan.graph.ir import Graph, Node


class Interpret(Op):
    """The one output of a small graph, where that is needed before the native call starts."""

    name = "interpret"
    form = Form.HOST

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._program = lru_cache(maxsize=256)(self._specialise)

    def infer(self, *inputs: Spec) -> Spec:
        return self.graph.outputs[0].spec

    def reference(self, *inputs: HostArray) -> HostArray:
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
