"""Running programs."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np

from sampan.base import LoDTensor
from sampan.core.device import current_device
from sampan.core.errors import DataError, ShapeError, suggest
from sampan.core.mode import changed, plainly
from sampan.core.place import CPUPlace, Place, device_at
from sampan.core.size import evaluate
from sampan.core.tensor import Tensor, to_tensor
from sampan.formats.interpreter import offsets_key
from sampan.graph.ir import Graph
from sampan.jit.feeds import offsets_tensor
from sampan.jit.runner import Runner
from sampan.runtime.plan import Plan
from sampan.static.programs import Program, default_main_program

Fetched = tuple[Tensor, Tensor | None]  # With its offsets.


class Scope:
    """Paddle keeps weights in one. Here each program has its own, so no two can clash."""


_global_scope = Scope()


def global_scope() -> Scope:
    return _global_scope


def scope_guard(scope: Scope) -> AbstractContextManager[None]:
    return nullcontext()


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    return [CPUPlace()] * (device_count or 1)


class BuildStrategy:
    """What is set on it steers Paddle's own passes, and changes no result."""


def CompiledProgram(program_or_graph: Program, build_strategy: object = None) -> Program:
    """Every program is compiled."""
    return program_or_graph


class Executor:
    def __init__(self, place: Place | str | None = None) -> None:
        self.place = Place(device_at(place).name)

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """The variables in `fetch_list`: arrays, or without `return_numpy`, `LoDTensor`s."""
        program = program or default_main_program()
        wanted = _listed(fetch_list)
        if not wanted and not feed:
            return []
        with plainly(), changed("device", device_at(self.place)):
            tensors = _tensors(feed or {})
            if program._loaded:
                fetched = _run_loaded(program, program._loaded[1], tensors, wanted)
            else:
                fetched = _run_built(program, tensors, wanted)
            if return_numpy:
                return [x.numpy() for x, _ in fetched]
            return [LoDTensor(x.numpy(), [] if o is None else [o.tolist()]) for x, o in fetched]

    def close(self) -> None:
        """It holds nothing."""


def _listed(items: Any) -> list[Any]:
    if isinstance(items, list | tuple):
        return [x for item in items for x in _listed(item)]
    return [] if items is None else [items]


def _tensors(feed: Mapping[str, Any]) -> dict[str, Tensor]:
    tensors = {}
    for name, value in feed.items():
        tensors[name] = to_tensor(np.asarray(value) if isinstance(value, LoDTensor) else value)
        if isinstance(value, LoDTensor) and value.lod():
            tensors[offsets_key(name)] = offsets_tensor(name, value.lod())
    return tensors


def _run_loaded(
    program: Program, runner: Runner, feed: dict[str, Tensor], wanted: list[Any]
) -> list[Fetched]:
    names = [program.var(x if isinstance(x, str) else x.name).name for x in wanted]
    values = runner(feed, names)
    return [(values[name], values.get(offsets_key(name))) for name in names]


def _run_built(program: Program, feed: dict[str, Tensor], wanted: list[Any]) -> list[Fetched]:
    capture = program._building
    inputs = capture.inputs | {offsets_key(name): x for name, x in capture.offsets.items()}
    if unknown := [name for name in feed if name not in inputs]:
        raise DataError(
            f"the program has no input {unknown[0]!r}. Its inputs are {list(capture.inputs)}."
            f"{suggest(unknown[0], capture.inputs, 0.6)}"
        )
    outputs: list[Any] = [program.var(x) if isinstance(x, str) else x for x in wanted]
    with capture.graph(outputs) as whole:
        fed = {name: x for name, x in inputs.items() if name in feed}
        for name, x in inputs.items():
            if name not in fed and x.source in whole.users:
                raise DataError(f"the input {name} was never fed. Add it to `feed`.")
        state = {node: array for array, node in capture.state.items()}
        graph = Graph([*map(capture.node_of, fed.values()), *state], whole.outputs, whole.updates)
        _require_fit(graph, fed, [feed[name] for name in fed], capture.scope.admits)
        key = (*graph.inputs, *graph.results, device := current_device())
        if key not in program._plans:
            graph = capture.for_test(graph) if program._is_for_test else graph
            away = {n: x.on(device) for n, x in state.items() if x.storage.device is not device}
            program._plans[key] = Plan(graph, device, state | away), away
        plan, copies = program._plans[key]
        # The program's own tensors stay where it was built, and are what any later run reads.
        for node, copy in copies.items():
            copy.write(state[node].read())
        results = plan([feed[name].array for name in fed])
        for node in copies.keys() & plan.graph.updates.keys():
            state[node].write(copies[node].read())
    offsets = [capture.offsets_of(x) for x in outputs]
    names = {x: name for name, x in inputs.items()}
    return [
        (Tensor(array), None if each is None else feed[names[each]])
        for array, each in zip(results, offsets, strict=False)
    ]


def _require_fit(
    graph: Graph, declared: Mapping[str, Tensor], given: Sequence[Tensor], admits: Any
) -> None:
    pairs = list(zip(declared.items(), given, strict=True))
    wrong = [name for (name, x), y in pairs if (x.ndim, x.dtype) != (y.ndim, y.dtype)]
    if not wrong:
        values = graph.values([x.shape for x in given])
        wrong = [n for (n, x), y in pairs if [evaluate(d, values) for d in x.shape] != y.shape]
        with suppress(KeyError):  # A condition on an input that this run has no use for.
            wrong = wrong or ([] if admits(values) else list(declared))
    if wrong:
        listed = "; ".join(f"{n} is {y.spec}, for {x.spec}" for (n, x), y in pairs if n in wrong)
        raise ShapeError(
            f"the feed does not fit the program as it was built: {listed}. Change the feed, or "
            "the shape or dtype given to `data`."
        )
