"""One capture of a function: its plan, the calls that it serves, and how to make one."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain

from sampan.core.device import current_device
from sampan.core.errors import caller_location
from sampan.core.formulas import Evaluator, evaluator
from sampan.core.mode import CannotCapture, Edits, changed, mode
from sampan.core.precision import Precision
from sampan.core.size import Size, depends_on_data, evaluate
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor, arrays_of
from sampan.graph.capture import Capture
from sampan.graph.ir import Graph, Node, ancestors
from sampan.jit.backward import Backward, dense
from sampan.jit.trees import Tree, flatten, unflatten
from sampan.runtime.plan import Plan


def is_tensor(value: object) -> bool:
    return isinstance(value, Tensor)


class StandIn(Tensor):
    """An argument while it is captured. Its gradient would be neither passed in nor handed back."""

    __slots__ = ()

    @property
    def grad(self) -> Tensor | None:
        raise CannotCapture(f"{caller_location()} uses an argument's gradient")

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        raise CannotCapture(f"{caller_location()} sets an argument's gradient")


def _stand_in(capture: Capture, x: Tensor, varies: Sequence[bool]) -> Tensor:
    dims = zip(x.shape, varies, strict=True)
    shape = tuple(capture.scope.symbol(int(dim)) if free else dim for dim, free in dims)
    return StandIn(capture.argument(Spec(shape, x.dtype)), x.stop_gradient)


def _frozen(capture: Capture, backward: Backward | None) -> frozenset[Node]:
    """The weights that nothing trains or sets, and that a plan may therefore pack."""
    if mode.records_gradients and mode.precision is not Precision.FLOAT32:
        return frozenset()  # A model that is being trained must not be rounded for good.
    leaves = [*capture.gradients, *(backward.leaves if backward else ())]
    sources = {x.source for x in leaves if isinstance(x, Tensor)}
    trained = {node for array, node in capture.state.items() if array in sources}
    if backward:  # Its plans read weights unpacked, so packing them would be undone in every step.
        trained.update(ancestors([*backward.grads, *backward.measures]))
    return frozenset(capture.weights.keys() - trained - set(capture.updates))


class Trace:
    """The graph's inputs are the arguments, then gradients that state came with, then state."""

    def __init__(
        self,
        function: Callable[[Sequence[Tensor]], Tree],
        arguments: Sequence[Tensor],
        varying: Sequence[Sequence[bool]],
    ) -> None:
        capture = Capture()
        stand_ins = [_stand_in(capture, *each) for each in zip(arguments, varying, strict=True)]
        with changed("capture", capture):
            returned: list[Tensor | Size] = []
            self.structure = flatten(
                function(stand_ins), lambda x: isinstance(x, Tensor | Size), returned
            )
            results = [x for x in returned if isinstance(x, Tensor)]
            self.sizes = {place: x for place, x in enumerate(returned) if isinstance(x, Size)}
            if any(map(depends_on_data, self.sizes.values())):
                raise CannotCapture("it returns a size that depends on a tensor's values")
            outputs = [capture.node_of(x) for x in results]
            self.results = len(outputs)
            self.gradients = {x: grad is not None for x, grad in capture.gradients.items()}
            outputs += (capture.node_of(g) for g in capture.gradients.values() if g is not None)
            recorded = {place: x for place, x in enumerate(results) if not x.stop_gradient}
            backward = (
                None
                if capture.took_gradients or not recorded
                else Backward(capture, recorded, stand_ins)
            )
        capture.scope.is_open = False

        self.scope, self.attributes = capture.scope, list(capture.attributes.values())
        self._arguments = capture.arguments
        self._fitted = [x.spec for x in arguments]  # The latest that fitted.
        self._admitted: list[int] = []  # The latest sizes that met the conditions.
        self._kinds = tuple(x.dtype for x in arguments), tuple(x.ndim for x in arguments)
        self._checked: object = None
        self.gradients_read = {x: node is not None for x, node in capture.gradients_read.items()}
        self.state = list(capture.state)
        inputs = [*capture.arguments, *filter(None, capture.gradients_read.values())]
        inputs += capture.state.values()
        for node in (*inputs, *(backward.upstream.values() if backward else ())):
            node.spec = node.spec.settled()
        self.written = [place for place, node in enumerate(inputs) if node in capture.updates]
        self.written_arguments = [place for place in self.written if place < len(arguments)]
        self.storages = Counter(array.storage for array in self.state)
        self.written_storages = {
            x.storage for x, n in capture.state.items() if n in capture.updates
        }
        shared = {node for array, node in capture.state.items() if self.storages[array.storage] > 1}
        if not shared.isdisjoint(capture.updates):
            raise CannotCapture("it sets a tensor in place that shares memory with another")

        self.backward = backward
        if backward:
            backward.inputs = inputs
        frozen = _frozen(capture, backward) - shared
        outputs += capture.checks
        choices = capture.zeroes_padding, mode.precision
        self.graph = Graph(inputs, outputs, capture.updates, frozen, *choices)
        state = {node: array for array, node in capture.state.items()}
        # With no arguments to follow, it runs where its state is.
        device = self.state[0].storage.device if self.state and not arguments else current_device()
        self.plan = Plan(self.graph, device, state)

    def fits(self, specs: list[Spec]) -> bool:
        if specs == self._fitted:
            return True
        shapes, dtypes = zip(*specs, strict=True)
        if (dtypes, tuple(map(len, shapes))) != self._kinds:
            return False
        dims, asked = self._evaluators
        values = self.graph.values(shapes)
        if dims(values) != [*chain.from_iterable(shapes)]:
            return False
        if (sizes := asked(values)) != self._admitted:
            if not all(
                holds(x) for (_, holds), x in zip(self.scope.conditions, sizes, strict=True)
            ):
                return False
            self._admitted = sizes
        self._fitted = specs
        return True

    @cached_property
    def _evaluators(self) -> tuple[Evaluator, Evaluator]:
        """Of the arguments' sizes, and of those that the function asked about."""
        dims = (dim for x in self._arguments for dim in x.shape)
        return evaluator(dims), evaluator(size for size, _ in self.scope.conditions)

    def is_current(self) -> bool:
        """Whether the layers and tensors that the function read are as they were."""
        if self._checked is not (latest := Edits.latest):
            if any(getattr(owner, name) != value for owner, name, value in self.attributes):
                return False
            self._checked = latest
        return all((x.grad is not None) == had for x, had in self.gradients_read.items())

    def is_obsolete(self) -> bool:
        """Whether it can never be current again, since revisions and memory do not come back."""
        return any(
            name in ("revision", "source") and getattr(owner, name) != value
            for owner, name, value in self.attributes
        )

    def aliases(self, arguments: Sequence[Tensor]) -> bool:
        """Whether memory that the plan writes is also read under another name."""
        if not self.written:
            return False
        storages = [x.array.storage for x in arguments]
        written = (storages[place] for place in self.written_arguments)
        shared = any(x in self.storages or storages.count(x) > 1 for x in written)
        return shared or not self.written_storages.isdisjoint(storages)

    def __call__(self, arguments: Sequence[Tensor]) -> Tree:
        given = arrays_of(arguments)
        arrays = [x if x.is_upload else dense(x) for x in given]
        arrays += [dense(x.grad.array) for x in self.gradients_read if x.grad is not None]
        if self.backward:  # It runs the forward pass again, so it needs state as it was.
            before = [*arrays, *self.state]
            for place in self.written:
                before[place] = Tensor(before[place]).clone().array

        outputs = iter(self.plan(arrays))
        results = [Tensor(next(outputs)) for _ in range(self.results)]
        for tensor, is_set in self.gradients.items():
            tensor.grad = Tensor(next(outputs)) if is_set else None
        for place in self.written_arguments:
            if arrays[place] is not given[place]:
                given[place].assign(arrays[place])
        if self.backward:
            self.backward.link(results, arguments, before)
        returned: list[Tree] = results
        for place, size in self.sizes.items():
            values = self.graph.values([x.shape for x in arguments])
            returned.insert(place, evaluate(size, values))
        return unflatten(self.structure, iter(returned))
