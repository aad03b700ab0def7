"""`jit.save`: a layer or a function as Paddle's model files."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sampan.core.errors import DataError, caller_location
from sampan.core.mode import plainly
from sampan.core.tensor import Tensor
from sampan.formats.export import export
from sampan.formats.program import Model
from sampan.formats.reading import PathName
from sampan.formats.writing import write_model
from sampan.graph.capture import Capture
from sampan.graph.ir import Graph, Node
from sampan.jit.any_size import Function, for_all_sizes
from sampan.jit.function import StaticFunction
from sampan.jit.input_spec import InputSpec, as_specs, with_offsets_marked
from sampan.jit.loading import TranslatedLayer
from sampan.jit.trace import is_tensor
from sampan.jit.trees import Tree, flatten, unflatten
from sampan.nn.layer import Layer


def save(
    layer: Layer | Callable[..., Any],
    path: PathName,
    input_spec: Tree = None,
    *,
    output_spec: Sequence[int] | None = None,
    skip_prune_program: bool = False,
    combine_params: bool = True,
    clip_extra: bool = True,
) -> None:
    """Write `path.pdmodel` and `path.pdiparams`, with the layer in `eval` mode.

    `output_spec` has the positions of the outputs to keep. The other options change no result.
    Each other method that is `to_static` with an `input_spec` goes to `path.METHOD`.
    """
    if not all(isinstance(place, int) for place in output_spec or ()):
        raise DataError(f"{path}: give output_spec as the outputs' positions, such as [0].")
    owner = layer if isinstance(layer, Layer) else getattr(layer, "__self__", None)
    layers = owner.sublayers(include_self=True) if isinstance(owner, Layer) else []
    keys = {x.name: key for key, x in layers[0].named_parameters()} if layers else {}
    with evaluating(layers):
        _save_callable(layer, path, input_spec, output_spec, keys)
        for name, method in inspect.getmembers(
            type(layer), lambda x: isinstance(x, StaticFunction)
        ):
            if name != "forward" and method.input_spec is not None:
                _save_callable(getattr(layer, name), f"{path}.{name}", None, None, keys)


@contextmanager
def evaluating(layers: Sequence[Layer]) -> Iterator[None]:
    """Afterwards each layer has the mode that it had, whatever its parent's."""
    modes = [each.training for each in layers]
    try:
        for each in layers:
            each.training = False
        yield
    finally:
        for each, training in zip(layers, modes, strict=True):
            each.training = training


def _save_callable(
    model: Callable[..., Any],
    path: PathName,
    input_spec: Tree,
    output_spec: Sequence[int] | None,
    keys: Mapping[str, str],
) -> None:
    function = model.forward if isinstance(model, Layer) else model
    specs: list[InputSpec] = []
    arguments = with_offsets_marked(_arguments(function, input_spec))
    structure = flatten(arguments, lambda x: isinstance(x, InputSpec), specs)

    def call(inputs: Sequence[Tensor]) -> Tree:
        args, kwargs = unflatten(structure, iter(inputs))
        results: list[Tensor] = []
        flatten(model(*args, **kwargs), is_tensor, results)
        return results if output_spec is None else [results[place] for place in output_spec]

    save_function(call, specs, _names(function, structure, specs), path, keys)


def save_function(
    function: Function,
    specs: Sequence[InputSpec],
    inputs: Sequence[str],
    path: PathName,
    keys: Mapping[str, str] | None = None,
) -> None:
    save_graph(*for_all_sizes(function, specs, inputs, path), inputs, path, keys)


def save_graph(
    graph: Graph,
    capture: Capture,
    inputs: Sequence[str],
    path: PathName,
    keys: Mapping[str, str] | None = None,
) -> None:
    """`keys` has the key of each parameter in a layer's `state_dict`."""
    if not graph.outputs:
        raise DataError(f"{path}: the model returns no tensor, so there is nothing to save.")
    write_model(as_model(graph, capture, inputs), path, keys)


def as_model(
    graph: Graph,
    capture: Capture,
    inputs: Sequence[str],
    outputs: Sequence[str] | None = None,
    buffers: Sequence[Tensor] = (),
    may_be_empty: Sequence[Node] = (),
) -> Model:
    """Parameters keep their names, and so do `buffers`."""
    own = {capture.state[x.array]: x for x in buffers if x.array in capture.state}
    names = {node: x.name for node, x in (own | capture.weights).items()}
    weights = {
        node: (names.get(node), array.read())
        for array, node in capture.state.items()
        if node in graph.users
    }
    graph = Graph([*graph.inputs[: len(inputs)], *weights], graph.outputs)
    with plainly():
        model = export(graph, inputs, outputs, weights, may_be_empty)
    model.program.has_exact_sizes = True
    for x in (*own.values(), *(x for x in capture.weights.values() if not x.trainable)):
        if x.name in model.weights:
            model.program.variables[x.name].trainable = False
    return model


def _arguments(function: Callable[..., Any], input_spec: Tree) -> tuple[Tree, Tree]:
    if isinstance(owner := getattr(function, "__self__", None), TranslatedLayer):
        input_spec = input_spec or owner._input_spec()
    if input_spec is None and isinstance(function, StaticFunction):
        input_spec = function.input_spec
        if input_spec is None and function.latest_call:
            structure, given = function.latest_call
            args, kwargs = unflatten(structure, (InputSpec([*map(int, s)], d) for s, d in given))
            return args, kwargs
    if input_spec is None:
        raise DataError("jit.save needs an input_spec: a list with an InputSpec for each argument.")
    return as_specs(input_spec if isinstance(input_spec, list | tuple) else [input_spec]), {}


def _names(function: Callable[..., Any], structure: Tree, specs: list[InputSpec]) -> list[str]:
    """An input with no name takes that of its parameter."""
    args, kwargs = unflatten(structure, iter(specs))
    defaults: list[str] = []
    try:
        arguments = inspect.signature(function).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise DataError(
            f"{caller_location()}: the input_spec does not fit the function ({error}). Give an "
            "InputSpec or a value for each argument."
        ) from None
    for name, argument in arguments.items():
        inside: list[InputSpec] = []
        flatten(argument, lambda x: isinstance(x, InputSpec), inside)
        defaults += [name] if len(inside) == 1 else [f"{name}_{n}" for n in range(len(inside))]
    return [spec.name or default for spec, default in zip(specs, defaults, strict=True)]
