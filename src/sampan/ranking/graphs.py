"""A network saved as a graph, which predicts with none of the code that it was written in."""

from collections.abc import Sequence
from contextlib import suppress

from sampan import nn, ops
from sampan.core.device import Array, current_device
from sampan.core.dtype import int32
from sampan.core.errors import DataError, SampanError, ShapeError, UnsupportedError
from sampan.core.mode import mode, no_grad
from sampan.core.size import Dim, example
from sampan.core.spec import Spec
from sampan.core.tensor import Parameter, Tensor
from sampan.formats.stored_graph import StoredGraph
from sampan.graph.capture import Capture
from sampan.graph.ir import Graph
from sampan.jit.any_size import for_all_sizes
from sampan.jit.saving import evaluating
from sampan.ops.row_layout import RowLayout
from sampan.ranking.graph_files import Constant, GraphFile, Input, Weight, row_of, unreadable
from sampan.ranking.inputs import Inputs
from sampan.ranking.recording import Of, Read, Recording, count_of
from sampan.ranking.records import Records
from sampan.ranking.served import ANY_SIZE
from sampan.ranking.step import outputs_of
from sampan.static import InputSpec

OUTPUT = "probability"
UNKNOWN_IN_SERVING = ("label", "weight")

Captured = tuple[Graph, Capture, list[Of]]  # And what each size after the batch's is of.


def graph_of(network: nn.Layer, records: Records, layout: RowLayout) -> bytes:
    """What leads to the network's probability in eval mode, less its `state_dict`'s values.

    Of `records` only the names, and the columns' shapes and dtypes, matter.
    """
    with evaluating(network.sublayers(include_self=True)):
        graph, capture, counts = _most_general(network, records, layout)
    reads = {node: node.op for node in graph.nodes if isinstance(node.op, Read)}
    _require_servable(type(network).__name__, graph, capture, [*reads.values()])

    weights: dict[Array, Weight] = {}
    for name, x in network.state_dict(use_hook=False).items():
        new = Weight.of(x.spec, names=[], is_parameter=isinstance(x, Parameter))
        weights.setdefault(x.array, new).names.append(name)
    constants = [x for x, node in capture.state.items() if node in graph.users and x not in weights]
    state = [capture.state.get(x) or capture.input(x.spec) for x in (*weights, *constants)]
    sizes = [node.shape[0] for node in capture.arguments]
    file = GraphFile(
        row=row_of(layout),
        counts=counts,
        inputs=[Input.of(Spec(x.shape[1:], x.dtype), reading=x.reading) for x in reads.values()],
        weights=[*weights.values()],
        constants=[Constant.of(x.spec, data=x.read().tobytes()) for x in constants],
        graph=StoredGraph.of(sizes, [*reads, *state], graph.outputs[0]),
    )
    return file.model_dump_json().encode()


def _most_general(network: nn.Layer, records: Records, layout: RowLayout) -> Captured:
    with suppress(ShapeError):
        return _captured(network, records, layout, are_apart=True)
    try:  # It may take some slots to be as long as each other, or as the batch.
        return _captured(network, records, layout, are_apart=False)
    except ShapeError as error:
        raise ShapeError(
            f"{error}\nThis was on a trial batch, for saving the network as a graph. If it counts "
            "on a slot's number of keys, pool that slot or give it to sequence_pad."
        ) from None


class _Wanting(Exception):
    """The network read slots whose number of keys is not yet among the arguments."""


def _captured(
    network: nn.Layer, records: Records, layout: RowLayout, *, are_apart: bool
) -> Captured:
    """Each argument only carries a size. Sizes that are equal in a capture may be taken for one."""
    name, specs = type(network).__name__, dict[Of | None, InputSpec]()

    def wanted(of: Of | None) -> InputSpec:
        spec = InputSpec([None], int32)
        spec.surplus = 3 * len(specs) if are_apart else 0
        return specs.setdefault(of, spec)

    @no_grad()
    def function(arguments: Sequence[Tensor]) -> list[Tensor]:
        assert mode.capture
        capture, mode.capture.is_replayed = mode.capture, True
        sizes = {of: x.shape[0] for of, x in zip(specs, arguments, strict=False)}

        def count(of: Of) -> Dim:
            if of not in sizes:
                sizes[of] = capture.scope.symbol(example(sizes[None]) + wanted(of).surplus)
            return sizes[of]

        found = outputs_of(network, Recording(records, layout, arguments[0], count)).get(OUTPUT)
        if len(sizes) > len(arguments):
            raise _Wanting
        if not (isinstance(found, Tensor) and found.ndim == 2 and found.shape[0] == sizes[None]):
            raise DataError(
                f"{name}.forward must give a `{OUTPUT}` of [instances, labels] in eval mode, but "
                f"gave {found.spec if isinstance(found, Tensor) else found}."
            )
        return [found]

    wanted(None)
    while True:
        names = [f"the values of {of}" if of else "the batch" for of in specs]
        try:
            graph, capture = for_all_sizes(function, [*specs.values()], names, name, ANY_SIZE)
        except _Wanting:
            continue
        return graph, capture, [of for of in specs if of is not None]


def _require_servable(name: str, graph: Graph, capture: Capture, reads: Sequence[Read]) -> None:
    if leaked := [x.reading.of for x in reads if x.reading.of in UNKNOWN_IN_SERVING]:
        raise DataError(
            f"{name}'s {OUTPUT} depends on the {leaked[0]}, which a log that is being predicted "
            "lacks. Use it only in the loss."
        )
    if any(node in graph.users for node in capture.updates):
        raise UnsupportedError(
            f"{name} draws random numbers or changes its state in eval mode, so its {OUTPUT} "
            "cannot be saved as a graph. Do that only `if self.training`."
        )


class GraphNetwork(nn.Layer):
    """What `graph_of` saved. Its `state_dict` is zeros until it is given the original's."""

    def __init__(self, graph: bytes) -> None:
        super().__init__()
        self.graph, self._file, self._state = graph, GraphFile.parse(graph), []
        for weight in self._file.weights:
            x = ops.zeros(weight.shape, weight.dtype)
            self._state.append(x := Parameter(x.array) if weight.is_parameter else x)
            for name in weight.names:
                (self.add_parameter if weight.is_parameter else self.register_buffer)(name, x)
        for place, constant in enumerate(self._file.constants):
            self._state.append(x := Tensor(Array.adopt(constant.array(), current_device())))
            self.register_buffer(f"constant {place}", x, persistable=False)
        self.eval()

    def forward(self, inputs: Inputs) -> dict[str, Tensor]:
        file = self._file
        if row_of(inputs.layout) != file.row:
            raise ShapeError(
                f"the saved network reads rows with (counters, embedx, expand) = {file.row}, but "
                f"this table's have {row_of(inputs.layout)}. Use the table that it was saved with."
            )
        try:
            sizes = [inputs.batch.shape[0], *(count_of(inputs, of) for of in file.counts)]
            symbols = file.graph.symbols(sizes, self._misfit)
            given = [_read(x, inputs) for x in file.inputs]
            return {OUTPUT: file.graph.replay(symbols, [*given, *self._state])}
        except SampanError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise unreadable(f"{type(error).__name__}: {error}") from error

    def _misfit(self, place: int) -> DataError:
        return DataError(
            f"the saved network takes {[None, *self._file.counts][place]} to have as many values "
            "as the batch has instances, or as another slot has, and here it has not. Fill the "
            "gaps in the log, or pool or pad that slot in the network."
        )


def _read(wanted: Input, inputs: Inputs) -> Tensor:
    if not wanted.fits((x := wanted.reading(inputs)).spec):
        raise ShapeError(
            f"the saved network reads rows of {wanted.dtype}{wanted.shape} from "
            f"{wanted.reading.of!r}, but got {x.spec}. Give a log like the one it learned from."
        )
    return x
