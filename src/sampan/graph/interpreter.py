"""Running a graph by its ops' NumPy references, as one step on the host."""

from functools import lru_cache, partial

from sampan.core.dtype import HostArray
from sampan.core.op import Form, Op
from sampan.core.size import evaluate
from sampan.core.spec import Spec
from sampan.graph.ir import Graph


class Interpret(Op):
    """The one output of a small graph, where that is needed before the native call starts."""

    name = "interpret"
    form = Form.HOST

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._ops = lru_cache(maxsize=256)(self._sized_ops)

    def infer(self, *inputs: Spec) -> Spec:
        return self.graph.outputs[0].spec

    def reference(self, *inputs: HostArray) -> HostArray:
        values = dict(zip(self.graph.inputs, inputs, strict=True))
        sizes = tuple(inputs[place].shape[axis] for place, axis in self.graph.symbols.values())
        for node, op in zip(self.graph.nodes, self._ops(sizes), strict=True):
            values[node] = op.evaluate([values[x] for x in node.inputs], node.spec.dtype)
        return values[self.graph.outputs[0]]

    def _sized_ops(self, sizes: tuple[int, ...]) -> list[Op]:
        size_of = partial(evaluate, values=dict(zip(self.graph.symbols, sizes, strict=True)))
        return [node.op.map_sizes(size_of) for node in self.graph.nodes]
