"""Programs to and from Paddle's model files."""

from collections.abc import Sequence
from typing import Any

from sampan.core.errors import DataError, UnsupportedError
from sampan.core.mode import changed
from sampan.core.place import device_at
from sampan.core.tensor import Tensor
from sampan.formats.program import Model
from sampan.formats.reading import PathName, read_named_model
from sampan.formats.writing import write_model
from sampan.graph.ir import Graph
from sampan.jit.runner import Runner
from sampan.jit.saving import save_function, save_graph
from sampan.static.executor import Executor
from sampan.static.programs import Program, default_main_program


def load_inference_model(
    path_prefix: PathName,
    executor: Executor,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    """The program, the names of its inputs, and the variables to fetch."""
    model = read_named_model(path_prefix, model_filename, params_filename)
    program = Program()
    with changed("capture", None), changed("device", device_at(executor.place)):
        program._loaded = model, Runner(model)
    return [program, list(model.program.inputs), [*map(program.var, model.program.outputs)]]


def save_inference_model(
    path_prefix: PathName,
    feed_vars: Any,
    fetch_vars: Any,
    executor: Executor,
    *,
    program: Program | None = None,
    clip_extra: bool = True,
    legacy_format: bool = False,
) -> None:
    """Write `.pdmodel` and `.pdiparams`, with all that `fetch_vars` need in testing."""
    program = program or default_main_program()
    fed, fetched = (
        list(x) if isinstance(x, list | tuple) else [x] for x in (feed_vars, fetch_vars)
    )
    inputs = [program.var(x if isinstance(x, str) else x.name).name for x in fed]
    if program._loaded:
        return _save_loaded(*program._loaded, inputs, [x.name for x in fetched], path_prefix)
    capture = program._building
    with capture.graph(fetched) as whole:
        nodes = [capture.node_of(capture.inputs[name]) for name in inputs]
        graph = Graph([*nodes, *capture.state.values()], whole.outputs[: len(fetched)])
        for name, node in zip(inputs, nodes, strict=True):
            if fixed := [x for x in capture.varying[name] if isinstance(node.shape[x], int)]:
                raise UnsupportedError(
                    f"{path_prefix}: the program needs axis {fixed[0]} of {name} as a Python "
                    "number, so it serves one size only. Give that size to `data`; or, for a "
                    "recurrent layer, use jit.save."
                )
        if any(x.source in graph.users for x in capture.offsets.values()):
            raise UnsupportedError(f"{path_prefix}: a program with ragged inputs cannot be saved.")
        for name, x in capture.inputs.items():
            if name not in inputs and x.source in graph.users:
                raise DataError(f"{path_prefix}: the outputs need {name}. Add it to feed_vars.")
        return save_graph(capture.for_test(graph), capture, inputs, path_prefix)


def _save_loaded(
    model: Model, runner: Runner, inputs: list[str], outputs: list[str], path: PathName
) -> None:
    program = model.program
    if sorted(inputs) != sorted(program.inputs):
        raise UnsupportedError(f"{path}: feed_vars must be the model's inputs, {program.inputs}.")
    is_whole = (inputs, outputs) == (program.inputs, list(program.outputs.values()))
    if is_whole and program.block.declared:
        weights = {name: x.source.read() for name, x in runner.weights.items()}  # type: ignore[union-attr]
        return write_model(Model(program, weights, model.path), path)

    def function(tensors: Sequence[Tensor]) -> list[Tensor]:
        values = runner(dict(zip(inputs, tensors, strict=True)), outputs)
        return [values[name] for name in outputs]

    return save_function(function, list(map(runner.feeds.spec, inputs)), inputs, path)
