"""One graph for every size that varies, as a file needs.

A capture needs a number for each such size. So the function is captured again at sizes that the
first graph does not vouch for, and compared.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from sampan.core.errors import SampanError, ShapeError, UnsupportedError
from sampan.core.mode import CannotCapture, changed, enable_grad
from sampan.core.size import Symbol, evaluate, example, product
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.reading import PathName
from sampan.graph.capture import Capture
from sampan.graph.ir import Graph
from sampan.jit.input_spec import InputSpec
from sampan.jit.trees import Tree
from sampan.ops.windows import Sliding

# Tried in turn: short enough for a table of positions, or large enough for a deep stack of strides.
EXAMPLE_SIZES = (64, 8, 256, 2)
PROBED_SIZES = (1, 3, 16, 65, 96, 1024)

Axis = tuple[int, int]  # An input, and one of its axes.
Function = Callable[[Sequence[Tensor]], Tree]


def for_all_sizes(
    function: Function,
    specs: Sequence[InputSpec],
    inputs: Sequence[str],
    path: PathName,
    remedy: str = "Give that size in the InputSpec",
) -> tuple[Graph, Capture]:
    """`remedy` is for a function that serves only some of the sizes that vary."""
    try:
        attempt = _best_attempt(function, specs, inputs, path, remedy)
    except CannotCapture as reason:
        raise UnsupportedError(
            f"{path}: the model cannot be saved as a graph: {reason}. "
            "For a branch, use `where` or `static.nn.cond`."
        ) from None
    return attempt.graph, attempt.capture


class _Attempt:
    """A capture with `size` for each size that varies, but for those that the weights decide."""

    def __init__(
        self, function: Function, specs: Sequence[InputSpec], size: int, decided: Mapping[Axis, int]
    ) -> None:
        self.specs, self.decided = specs, dict(decided)
        while not self._capture(function, size):
            pass

    def shapes(self, size: int) -> list[tuple[int, ...]]:
        return [
            tuple(
                self.decided.get((i, a), size + x.surplus) if d == -1 else d
                for a, d in enumerate(x.shape)
            )
            for i, x in enumerate(self.specs)
        ]

    def _capture(self, function: Function, size: int) -> bool:
        capture = self.capture = Capture()
        capture.is_for_file = True
        self.axes: dict[Symbol | None, Axis] = {}
        for place, (spec, shape) in enumerate(zip(self.specs, self.shapes(size), strict=True)):
            dims: list[Any] = list(shape)
            for axis, dim in enumerate(spec.shape):
                if dim == -1 and (place, axis) not in self.decided:
                    dims[axis] = capture.scope.symbol(shape[axis])
                    self.axes[dims[axis].symbol] = place, axis
            capture.argument(Spec(tuple(dims), spec.dtype))
        try:
            with changed("capture", capture), enable_grad():
                results = function([*map(Tensor, capture.arguments)])
                outputs = [capture.node_of(x) for x in results]
        except ShapeError:
            if not self._decide():
                raise
            return False
        finally:
            capture.scope.is_open = False
        for node in capture.arguments:
            node.spec = node.spec.settled()
        self.graph = Graph([*capture.arguments, *capture.state.values()], outputs).replaced({})
        return True

    def _decide(self) -> bool:
        """If the failure was a size that should have equalled a number, make it that number."""
        for difference, holds in self.capture.scope.conditions[:-3:-1]:
            if difference.linear and holds(-1) and holds(1):
                symbol, factor, constant = difference.linear
                size, rest = divmod(-constant, factor)
                if symbol in self.axes and size > 1 and not rest and not holds(0):
                    self.decided[self.axes[symbol]] = size
                    return True
        return False

    def ops_at(self, size: int) -> list[object] | None:
        """The graph with numbers for its sizes, if it takes inputs of this size."""
        shapes = self.shapes(size)
        size_of = partial(evaluate, values=self.graph.values(shapes))
        if [tuple(map(size_of, x.shape)) for x in self.capture.arguments] != shapes:
            return None
        try:
            return [node.op.map_sizes(size_of) for node in self.graph.nodes]
        except KeyError:  # A size that depends on data.
            return [*self.graph.op_names()]

    def wrong_sizes(self, function: Function, sizes: Sequence[int]) -> list[int]:
        """Those that the function takes, and for which it does something else."""
        wrong = []
        for size in sizes:
            ops = self.ops_at(size)
            if ops is not None and self.capture.scope.admits(self.graph.values(self.shapes(size))):
                continue
            if any(isinstance(op, Sliding) and min(op.extent) < 1 for op in ops or ()):
                continue  # An image smaller than a window, for which pooling has its own rule.
            try:
                other = _Attempt(function, self.specs, size, self.decided)
            except (SampanError, AssertionError, IndexError, ValueError):
                continue
            is_empty = any(example(product(node.shape)) <= 0 for node in other.graph.nodes)
            if other.decided == self.decided and not is_empty and other.ops_at(size) != ops:
                wrong.append(size)
        return wrong

    @property
    def fixed(self) -> list[Axis]:
        return [
            (place, axis)
            for place, axis in self.axes.values()
            if isinstance(self.capture.arguments[place].shape[axis], int)
        ]


def _best_attempt(
    function: Function,
    specs: Sequence[InputSpec],
    names: Sequence[str],
    path: PathName,
    remedy: str,
) -> _Attempt:
    attempts, errors = [], []
    for size in EXAMPLE_SIZES:
        try:
            attempt = _Attempt(function, specs, size, {})
        except (SampanError, AssertionError) as error:
            errors.append(error)
            continue
        wrong = attempt.wrong_sizes(function, PROBED_SIZES)
        if not wrong and not attempt.decided:
            return attempt
        attempts.append((bool(attempt.fixed and wrong), len(attempt.decided), wrong, attempt))
    if not attempts:
        raise errors[0]
    is_fixed, _, wrong, attempt = min(attempts, key=lambda each: (*each[:2], len(each[2])))
    if is_fixed:
        place, axis = attempt.fixed[0]
        raise UnsupportedError(
            f"{path}: the model needs axis {axis} of {names[place]} as a Python number, as a loop "
            f"over it does, so its graph serves one size only. {remedy}."
        )
    if wrong:
        warnings.warn(
            f"{path}: the model takes another branch where its varying sizes are any of {wrong}, "
            f"and the saved graph does not. {remedy}.",
            stacklevel=6,
        )
    return attempt
