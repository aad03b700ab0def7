"""The backward pass of a training loop on small tensors, without the cost of eager ops.

Such a loop makes the same record of gradients in each step. So its backward pass is captured once,
and from then on is only the ops' NumPy references, called in a row. The numbers are the same.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sampan.core.autograd import (
    Link,
    Origin,
    Starts,
    Target,
    earliest_first,
    leaf_gradients,
    target_of,
)
from sampan.core.device import Array, device_named
from sampan.core.dtype import HostArray
from sampan.core.mode import CannotCapture, changed
from sampan.core.op import Call, Form
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.graph.capture import Capture
from sampan.graph.ir import Graph, Node
from sampan.ops.elementwise import Cast
from sampan.ops.views import Reshape

# Capturing costs about as much as this many eager passes.
EAGER_PASSES = 4
REMEMBERED = 32


class Step(NamedTuple):
    reference: Callable[..., Any]
    arguments: list[int]  # Places among the values, as the result's is.
    result: int
    dtype: np.dtype[Any]
    order: Any


class Replay:
    def __init__(self, graph: Graph, constants: Sequence[HostArray], leaves: list[int]) -> None:
        graph = graph.replaced({x: x.inputs[0] for x in graph.nodes if _changes_nothing(x)})
        known = dict(
            zip(graph.inputs[len(graph.inputs) - len(constants) :], constants, strict=True)
        )
        place = {node: number for number, node in enumerate(graph.inputs)}
        for node in graph.nodes:  # Such as the gradient of a mean, which starts from a plain 1.
            if all(x in known for x in node.inputs):
                known[node] = node.op.evaluate([known[x] for x in node.inputs], node.spec.dtype)
                place[node] = len(place)
        self.constants, self.leaves, fixed = list(known.values()), leaves, len(place)
        self.steps: list[Step] = []
        self.spare: list[Any] = []
        free: list[int] = []  # A value's place is used again once it is dead, which frees it.
        for node in (x for x in graph.nodes if x not in known):
            free += {place[x] for x in node.inputs if graph.users[x][-1] is node}
            if not free:
                free.append(fixed + len(self.spare))
                self.spare.append(None)
            place[node] = free.pop()
            arguments, order = [place[x] for x in node.inputs], None if _is_view(node) else "C"
            self.steps.append(
                Step(_reference(node), arguments, place[node], node.spec.dtype.host, order)
            )
        self.results = [place[node] for node in graph.outputs]

    @np.errstate(all="ignore")
    def __call__(self, inputs: list[HostArray]) -> list[Tensor]:
        values = inputs + self.constants + self.spare
        value_at = values.__getitem__
        for reference, arguments, result, dtype, order in self.steps:
            values[result] = np.asarray(reference(*map(value_at, arguments)), dtype, order)
        taken, grads, host = set(map(id, inputs + self.constants)), [], device_named("cpu")
        for grad in map(value_at, self.results):  # Each must own its memory.
            is_shared = grad.base is not None or id(grad) in taken
            taken.add(id(grad))
            grads.append(Tensor(Array.adopt(grad.copy() if is_shared else grad, host)))
        return grads


def _changes_nothing(node: Node) -> bool:
    return isinstance(node.op, Reshape | Cast) and node.spec == node.inputs[0].spec


def _is_one(grad: Tensor) -> bool:
    return not grad.ndim and grad.item() == 1


def _is_view(node: Node) -> bool:
    return node.op.form is Form.VIEW


def _reference(node: Node) -> Callable[..., Any]:
    if _is_view(node) or all(x.spec.dtype.bytes != 2 for x in node.inputs):
        return node.op.reference
    return lambda *inputs: node.op.evaluate(inputs, node.spec.dtype)


_seen: dict[Hashable, int] = {}
_replays: dict[Hashable, Replay | None] = {}


def replay(starts: Starts, retain_graph: bool) -> dict[Tensor, Tensor] | None:
    """Each leaf's gradient; or None if this record has to be walked in the ordinary way."""
    firsts = [target_of(x) for x, _ in starts]
    links = earliest_first(firsts)
    places: dict[Target | None, int] = {None: -1} | {link: n for n, link in enumerate(links)}
    form: list[object] = [places.setdefault(target, len(places)) for target in firsts]
    inputs = []
    for _, grad in starts:
        form += grad.spec, (is_one := _is_one(grad))
        if not is_one:
            inputs.append(grad.array.read())
    for link in links:
        if link.call is None or link.hooks or link.saved is None:
            return None
        form.append(link.call)
        for target in link.targets:
            form.append(places.setdefault(target, len(places)))
        for saved in link.saved:
            if type(saved) is not Spec:
                if saved[1] != saved[0].storage.version:
                    return None
                inputs.append(saved[0].read())
    targets: list[Any] = list(places)
    if not links or any(leaf.hooks for leaf in targets[len(links) + 1 :]):
        return None

    if (known := _replays.get(key := tuple(form))) is None:
        if len(_seen) >= REMEMBERED * 8 or len(_replays) >= REMEMBERED:
            _seen.clear()
            _replays.clear()
        _seen[key] = passes = _seen.get(key, 0) + 1
        if passes == EAGER_PASSES:
            _replays[key] = _captured(starts, links, places)
        return None
    grads = known(inputs)
    if not retain_graph:
        for link in links:
            link.saved = None
    return {targets[place]: grad for place, grad in zip(known.leaves, grads, strict=True)}


def _captured(starts: Starts, links: list[Link], places: dict[Target | None, int]) -> Replay | None:
    """Walk a twin of the record, in which each saved value is an input of a graph."""
    capture = Capture()
    twins: dict[Any, Any] = {x: x for x in places}
    ones = {grad for _, grad in starts if _is_one(grad)}
    with changed("capture", capture):
        upstream = [
            grad.new_full([], 1) if grad in ones else Tensor(capture.argument(grad.spec))
            for _, grad in starts
        ]
        for link in links:
            assert isinstance(link, Origin)
            twin = twins[link] = Origin.__new__(Origin)
            saved = [
                x if type(x) is Spec else (capture.argument(x[0].spec), None) for x in link.saved
            ]
            Link.__init__(twin, [twins[target] for target in link.targets], saved)
            twin.op = link.op
        results = [Tensor(x.source) for x, _ in starts]
        for result, (x, _) in zip(results, starts, strict=True):
            result._made_by(twins[target_of(x)])
        try:
            grads = leaf_gradients(list(zip(results, upstream, strict=True)), retain_graph=True)
            outputs = [capture.node_of(grad) for grad in grads.values()]
        except CannotCapture:
            return None
    graph = Graph([*capture.arguments, *capture.state.values()], outputs)
    is_pure = capture.literals.issuperset(capture.state) and not capture.updates
    if not is_pure or not all(_is_small(node) for node in graph.nodes):
        return None
    return Replay(graph, [x.read() for x in capture.state], [places[leaf] for leaf in grads])


def _is_small(node: Node) -> bool:
    is_fixed = all(isinstance(dim, int) for dim in node.shape)
    return is_fixed and Call(node.op, [x.spec for x in node.inputs]).is_small
