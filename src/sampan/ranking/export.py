"""A network as a Paddle model for serving. The table stays outside: its rows are inputs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sampan import nn
from sampan.core.errors import DataError, PassError, UnsupportedError, suggest
from sampan.core.mode import no_grad
from sampan.core.tensor import Tensor
from sampan.formats.export import SCALED
from sampan.formats.program import Model
from sampan.formats.reading import PathName
from sampan.formats.writing import write_folder
from sampan.graph.ir import Graph
from sampan.jit.any_size import for_all_sizes
from sampan.jit.saving import as_model, evaluating
from sampan.ops.ragged import Ragged
from sampan.ops.row_layout import RowLayout
from sampan.ranking.records import Records
from sampan.ranking.served import ANY_SIZE, LENGTHS, OWN, Served, feeds_of
from sampan.ranking.step import outputs_of
from sampan.ranking.training import Trainer


def save_inference_model(
    dirname: PathName,
    feeded_var_names: str | Sequence[str],
    target_vars: str | Sequence[str],
    executor: Trainer,
    main_program: nn.Layer | None = None,
    model_filename: str | None = None,
    params_filename: str | None = None,
    export_for_deployment: bool = True,
    program_only: bool = False,
    clip_extra: bool = False,
    filter_func: Callable[[str], bool] | None = None,
    *,
    keep_target_names: bool = False,
) -> list[str]:
    """Write what leads from the fed variables to the targets, and return the outputs' names.

    A table slot is fed as its keys' rows, and an index slot as its looked-up rows. A sparse input
    `x` comes with `x.lengths`. `filter_func` chooses tensors not to write.
    """
    if not export_for_deployment:
        raise UnsupportedError(f"{dirname}: export_for_deployment can only be True.")
    if executor.seen is None:
        raise PassError(
            f"{dirname}: the trainer does not know its inputs' shapes until it has run. Call "
            "train_from_dataset or infer_from_dataset first."
        )
    network = executor.network if main_program is None else main_program
    fed = _listed("feeded_var_names", feeded_var_names)
    targets = _listed("target_vars", target_vars)
    numbered = [f"{SCALED}{place}.tmp_0" for place in range(len(targets))]
    outputs = targets if keep_target_names else numbered
    inputs = {name: name for name in fed}
    model = served_model(dirname, network, *executor.seen, inputs, targets, outputs)
    tensors = [] if program_only else model.program.parameters
    written = [name for name in tensors if not (filter_func and filter_func(name))]
    weights = Path(dirname, params_filename) if params_filename and not program_only else None
    write_folder(model, Path(dirname, model_filename or "__model__"), weights, written)
    return outputs


def served_model(
    dirname: PathName,
    network: nn.Layer,
    records: Records,
    layout: RowLayout,
    fed: Mapping[str, str],
    targets: Sequence[str],
    outputs: Sequence[str],
) -> Model:
    """`fed` has the model's name for each variable that is fed, and `outputs` for each target.

    The network runs on all inputs, the label too. What no target needs then falls away.
    """
    feeds = feeds_of(records, layout)
    cuts = [name for name in fed if (name, OWN) not in feeds]

    @no_grad()
    def function(tensors: Sequence[Tensor]) -> list[Tensor]:
        inputs = Served(records, layout, dict(zip(feeds, tensors, strict=True)))
        variables = {**inputs, **outputs_of(network, inputs)}
        return [_tensor(dirname, name, variables) for name in (*targets, *cuts)]

    with evaluating(network.sublayers(include_self=True)):
        names = [*map("".join, feeds)]
        whole, capture = for_all_sizes(function, [*feeds.values()], names, dirname, ANY_SIZE)
    ends, cut_nodes = whole.outputs[: len(targets)], whole.outputs[len(targets) :]
    nodes = dict(zip(feeds, whole.inputs, strict=False))
    nodes |= {(name, OWN): node for name, node in zip(cuts, cut_nodes, strict=True)}
    offered = [key for name in fed for key in nodes if key[0] == name]
    graph = Graph([nodes[key] for key in offered], ends)
    if lacking := sorted({key[0] for key, node in nodes.items() if node in graph.nodes}):
        raise DataError(f"{dirname}: the targets need {lacking}. Add them to feeded_var_names.")
    kept = [key for key in offered if key[1] in (OWN, LENGTHS) or nodes[key] in graph.users]
    graph, inputs = Graph([nodes[key] for key in kept], ends), [fed[x] + end for x, end in kept]
    ragged = [nodes[x, end] for x, end in kept if (x, LENGTHS) in feeds and end != LENGTHS]
    return as_model(graph, capture, inputs, outputs, network.buffers(), ragged)


def _listed(argument: str, given: str | Sequence[str]) -> list[str]:
    names: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        raise DataError(f"{argument} must list keys of the network's inputs or outputs.")
    return [*map(str, names)]


def _tensor(dirname: PathName, name: str, variables: Mapping[str, Any]) -> Tensor:
    if not isinstance(x := variables.get(name), Tensor | Ragged):
        raise DataError(
            f"{dirname}: {name!r} is no tensor among the network's inputs and outputs."
            f"{suggest(name, variables, 0.6)}"
        )
    return x.values if isinstance(x, Ragged) else x
