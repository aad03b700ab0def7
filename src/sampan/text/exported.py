"""An encoder that Paddle exported. Its graph shows what its inputs and outputs are for."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from sampan import ops
from sampan.core.errors import ModelError
from sampan.core.mode import CannotCapture, changed, no_grad
from sampan.core.op import Form
from sampan.core.size import Dim, Shape, identical, same_shape
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats import program
from sampan.graph.capture import Capture
from sampan.graph.interpreter import Interpret
from sampan.graph.ir import Graph, Node, ancestors
from sampan.jit.loading import TranslatedLayer
from sampan.jit.runner import Runner
from sampan.ops.slicing import Slice
from sampan.text.config import EncoderConfig
from sampan.text.model import Limits, Model
from sampan.text.network import MASKED_SCORE
from sampan.text.tasks import Task, declared_tasks, saved_labels, usual_task

MOST_SEGMENTS = 16  # A larger table is one of words or of positions.
USUAL_POSITIONS = 512
_BY_HAND = "Feed it yourself, with inference.create_predictor or `sampan run`."


class Role(Enum):
    """What an input is for, and the names that say so. The first that matches counts."""

    MASK = "mask"
    TASK = "task"
    SEGMENTS = "type|seg|sent_"
    POSITIONS = "pos"
    LENGTHS = "len"
    IDS = "input_ids|src_ids|token_ids|word"


class Output(NamedTuple):
    """Some of the program's outputs, which together have `size` values a text or a token."""

    places: tuple[int, ...]
    is_by_token: bool
    size: int
    activation: str | None  # `softmax` or `sigmoid`, if it gives probabilities.


class Exported(Model):
    def __init__(
        self, model: program.Model, config: EncoderConfig | None, padding_id: int, task: Task | None
    ) -> None:
        super().__init__()
        self.path, self.padding_id = model.path, padding_id
        self._variables = [model.program.variables[name] for name in model.program.inputs]
        self.layer = TranslatedLayer(Runner(model))
        shapes = [x.shape for x in self._variables if x.shape and x.shape[2:] in ((), (1,))]
        rows, length = (
            next((x[axis] for x in shapes if len(x) > 1 and x[axis] > 0), None) for axis in (0, 1)
        )
        capture = Capture()
        tokens = rows or capture.scope.symbol(3), length or capture.scope.symbol(5)
        inputs = [capture.argument(_spec(x, *tokens)) for x in self._variables]
        results = self._capture(capture, inputs)

        nodes = ancestors(results)
        tables = {x: shape for x in nodes if (shape := _table_shape(x, inputs))}
        read_by = [[x for x in tables if given in ancestors(x.inputs[1:])] for given in inputs]
        largest = [max((tables[x] for x in each), default=(0, 0)) for each in read_by]
        self._roles = self._find_roles([count for count, _ in largest])
        sizes = dict(zip(self._roles, largest, strict=True))
        words, width = sizes[Role.IDS]
        limits = self._lookup_limits(tables, capture, inputs, rows or 1)
        positions = length or min(
            (*limits, *_slice_limits(nodes, inputs, tokens[1])), default=USUAL_POSITIONS
        )
        outputs = _outputs(results, tokens)
        pooled = [results[x.places[0]] for x in outputs if not x.is_by_token]
        rows = rows or (None if _ignores_padding(inputs, nodes, pooled) else 1)
        self.limits = Limits(words, positions, sizes.get(Role.SEGMENTS, (0,))[0], length, rows)
        self._choose_head(self._choose_vectors(outputs, width, config), config, task)

    def _choose_vectors(
        self, outputs: list[Output], width: int, config: EncoderConfig | None
    ) -> list[Output]:
        """Find the hidden states and the pooled vector. Returns the outputs that may be scores."""
        self._hidden = next((x for x in outputs[::-1] if x.is_by_token and x.size == width), None)
        # A vector may be narrowed for search, and a head may have as many labels as the width.
        has_head = bool(config and declared_tasks(config))
        vectors = [x for x in outputs if not (x.is_by_token or x.activation)]
        narrowed = next(iter(vectors), None) if not has_head else None
        self._pooled = next((x for x in vectors if x.size == width), narrowed)
        self.width, self.pooled_width = (x and x.size for x in (self._hidden, self._pooled))
        is_as_wide = len((config and config.id2label) or ()) == width
        return [x for x in outputs if x.size != width or x.activation or is_as_wide]

    def _capture(self, capture: Capture, inputs: list[Node]) -> list[Node]:
        try:
            with changed("capture", capture), no_grad():
                return list(map(capture.node_of, self._call(list(map(Tensor, inputs)))))
        except CannotCapture as reason:
            raise ModelError(f"{self.path}: it is not one graph: {reason}. {_BY_HAND}") from None

    def _lookup_limits(
        self, lookups: Iterable[Node], capture: Capture, inputs: list[Node], rows: int
    ) -> Iterator[int]:
        """The longest text for each table whose index grows with the position, from any start."""
        shape = rows, 3
        ids, mask = ops.full(shape, self.padding_id + 1, "int64"), ops.ones(shape, "bool")
        feed = [x.numpy() for x in self._feed(ids, mask, ops.zeros_like(ids))]
        for table, indices in (x.inputs for x in lookups):
            read = set(ancestors([indices]))
            state = {node: array.read() for array, node in capture.state.items() if node in read}
            values = Interpret(Graph([*inputs, *state], [indices])).reference(
                *feed, *state.values()
            )
            if values.max() - values.min() == shape[1] - 1:
                yield int(table.shape[0]) - int(values.min())

    def _find_roles(self, table_rows: list[int]) -> list[Role]:
        """By name or, since many exports number their inputs, by the table that each indexes."""
        names = [x.name for x in self._variables]
        roles = [
            next((x for x in Role if re.search(x.value, name.lower())), None) for name in names
        ]
        for place in sorted(range(len(roles)), key=lambda place: -table_rows[place]):
            if not (count := table_rows[place]):
                fitting = [
                    Role.LENGTHS if len(self._variables[place].shape or ()) == 1 else Role.MASK
                ]
            elif count > MOST_SEGMENTS:
                fitting = [Role.IDS, Role.POSITIONS]
            else:
                fitting = [Role.IDS, Role.SEGMENTS, Role.TASK]
            roles[place] = roles[place] or next((x for x in fitting if x not in roles), None)
        found = [role for role in roles if role]
        if len(set(found)) < len(roles) or not dict(zip(roles, table_rows, strict=True)).get(
            Role.IDS
        ):
            raise ModelError(
                f"{self.path}: its inputs, {names}, are not an encoder's: token ids, and any of "
                f"segments, positions, task ids and a mask. {_BY_HAND}"
            )
        return found

    def _choose_head(
        self, outputs: list[Output], config: EncoderConfig | None, asked: Task | None
    ) -> None:
        heads = {task: x for x in outputs for task in Task if _serves(x, task)}
        choices = " or ".join(heads)
        if heads:
            self.why_no_task = f"it does not say what its head is for. Give --task {choices}."
        elif any(len(x.places) == 2 for x in outputs):
            self.why_no_task = f"its outputs are those of UIE, which is not decoded. {_BY_HAND}"
        else:
            self.why_no_task = "none of its outputs is a score. Export it with its head."
        if asked and asked not in heads:
            why = f"its outputs serve {choices}, not {asked}. Change --task."
            raise ModelError(f"{self.path}: {why if heads else self.why_no_task}")
        likely: list[Task] = [task for task in heads if task is not Task.REGRESS]
        if config and (declared := [task for task in declared_tasks(config) if task in heads]):
            first = declared[0]
            usual = first if first.is_by_token else usual_task(config, heads[first].size)
            likely = [usual] if usual in heads else likely
        if len(likely) > 1 and heads[likely[0]].activation:  # Two classes are seldom a reranker.
            likely = [task for task in likely if task is not Task.RERANK]
        self.task = asked or (likely[0] if len(likely) == 1 else None)
        self.labels = []
        if self.task:
            self._head = heads[self.task]
            self.labels = saved_labels(config, self._head.size)

    def _call(self, feed: list[Tensor]) -> list[Tensor]:
        results = self.layer(*feed)
        return results if isinstance(results, list) else [results]

    def _feed(self, ids: Tensor, mask: Tensor, segments: Tensor) -> list[Tensor]:
        feed = []
        for variable, role in zip(self._variables, self._roles, strict=True):
            shape, dtype = _spec(variable, *ids.shape)
            value = {
                Role.IDS: ops.where(mask, ids, self.padding_id),
                Role.SEGMENTS: segments,
                Role.POSITIONS: ops.arange(ids.shape[1]).expand(ids.shape),
                Role.TASK: ops.zeros_like(ids),
                Role.MASK: mask,
                Role.LENGTHS: mask.sum(1),
            }[role].astype(dtype)
            if role is Role.MASK and len(shape) == 4 and dtype.is_float:
                value = (1 - value) * MASKED_SCORE  # With a head's axis, it is added to the scores.
            feed.append(value.reshape(shape))
        return feed

    def _read(self, output: Output | None, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        if output is None:
            raise ModelError(f"{self.path}: it has no such output. Export the bare encoder.")
        results = self._call(self._feed(ids, mask, segments))
        shape = (*ids.shape[: 1 + output.is_by_token], output.size // len(output.places))
        parts = [results[place].reshape(shape).astype("float32") for place in output.places]
        x = ops.concat(parts, axis=-1)
        if output.activation:
            x = x.log() if output.activation == "softmax" else x.log() - (-x).log1p()
        return ops.where(mask[:, :, None], x, 0.0) if output.is_by_token else x

    def hidden_states(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        return self._read(self._hidden, ids, mask, segments)

    def pooled(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        return self._read(self._pooled, ids, mask, segments)

    def logits(self, ids: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        return self._read(self._head, ids, mask, segments)

    def __str__(self) -> str:
        inputs = zip(self._variables, self._roles, strict=True)
        return "an export that takes " + ", ".join(
            f"{x.name} ({y.name.lower()})" for x, y in inputs
        )


def _spec(variable: program.Variable, rows: Dim, length: Dim) -> Spec:
    declared = variable.shape or (-1, -1)
    shape: Shape = (rows, *[1] * (len(declared) - 2), length)
    if len(declared) == 1 or declared[2:] == (1,):
        shape = (rows, length, 1)[: len(declared)]
    assert variable.dtype
    return Spec(shape, variable.dtype)


def _table_shape(lookup: Node, inputs: list[Node]) -> tuple[int, int] | None:
    if lookup.op.name != "gather":
        return None
    table = lookup.inputs[0]
    if len(table.shape) != 2 or not set(inputs).isdisjoint(ancestors([table])):
        return None
    return int(table.shape[0]), int(table.shape[1])


def _slice_limits(nodes: list[Node], inputs: list[Node], length: Dim) -> Iterator[int]:
    """The longest text for each weight of which a row is taken for each position."""
    for node in nodes:
        if isinstance(node.op, Slice) and set(inputs).isdisjoint(ancestors(node.inputs)):
            for whole, start, taken in zip(
                node.inputs[0].shape, node.op.starts, node.shape, strict=True
            ):
                if identical(taken, length) and isinstance(room := whole - start, int):
                    yield room


def _ignores_padding(inputs: list[Node], nodes: list[Node], pooled: list[Node]) -> bool:
    """Whether attention is masked, and so is any pooling. If not, texts cannot share a batch."""
    masked = set(inputs)  # What the inputs reach by another way than through the embeddings.
    whole: set[Node] = set()  # What is made from all the hidden states, padded ones too.
    for node in nodes:
        name, is_masked = node.op.name, not masked.isdisjoint(node.inputs)
        if name == "layer_norm" and len(node.shape) == 3:
            whole.add(node)
        elif name != "gather" and is_masked:
            masked.add(node)
        elif name not in ("gather", "slice") and not whole.isdisjoint(node.inputs):
            whole.add(node)
    return any(node.op.name == "softmax" for node in masked) and whole.isdisjoint(pooled)


def _outputs(results: list[Node], tokens: Shape) -> list[Output]:
    outputs, (rows, length) = [], tokens
    for place, node in enumerate(results):
        shape, made = node.spec.settled().shape, node
        while made.op.form is Form.VIEW or made.op.name == "cast":
            made = made.inputs[0]
        activation = made.op.name if made.op.name in ("softmax", "sigmoid") else None
        for lead in (tokens, (rows,), (rows * length,)):
            count, *more = shape[len(lead) :] or (1,)
            fits = same_shape(shape[: len(lead)], lead) and isinstance(count, int) and not more
            if fits and node.spec.dtype.is_float:
                is_by_token = len(lead) == 2 or not identical(lead[0], rows)
                outputs.append(Output((place,), is_by_token, int(count), activation))
                break
    ends = [x for x in outputs if x.is_by_token and x.size == 1]
    if len(ends) == 2:  # Where an answer starts, and where it ends.
        joined = Output(ends[0].places + ends[1].places, True, 2, ends[0].activation)
        outputs = [*(x for x in outputs if x not in ends), joined]
    return outputs


def _serves(output: Output, task: Task) -> bool:
    if output.is_by_token != task.is_by_token or not task.fits(output.size):
        return False
    if len(output.places) == 2:
        return task is Task.ANSWER and output.activation != "sigmoid"
    refused = {"softmax": (Task.MULTI_LABEL,), "sigmoid": (Task.CLASSIFY, Task.REGRESS, Task.TAG)}
    return task not in refused.get(output.activation or "", ())
