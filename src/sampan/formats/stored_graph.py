"""A captured graph as data, from which its ops can be called again at other sizes.

Unlike a Paddle program it keeps our own ops, checks included, so it makes the plan that the
original code made. docs/formats.md gives the format.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

from pydantic import BaseModel, NonNegativeInt, model_validator

from sampan.core.errors import ShapeError, UnsupportedError
from sampan.core.mode import changed, no_grad
from sampan.core.size import Dim, Symbol, is_negative
from sampan.core.tensor import Tensor
from sampan.formats.graph_attributes import Json, attributes_of, op_of, read, storable, written
from sampan.graph.ir import Node, ancestors
from sampan.ops.indexing import Nonzero
from sampan.ops.selecting import true_positions
from sampan.ops.slicing import Slice


class Call(BaseModel):
    op: str
    inputs: list[NonNegativeInt]
    attributes: dict[str, Json]


class StoredGraph(BaseModel):
    """Values are numbered: first those that the caller gives, and then each call's result."""

    sizes: list[Json]  # A formula for each size that the caller gives.
    given: NonNegativeInt
    calls: list[Call]
    output: NonNegativeInt

    @classmethod
    def of(cls, sizes: Sequence[Dim], given: Sequence[Node], output: Node) -> Self:
        symbols: dict[Symbol, int] = {}

        def number(symbol: Symbol) -> int:
            return symbols.setdefault(symbol, len(symbols))

        formulas, calls = [written(size, number) for size in sizes], []
        places = {node: place for place, node in enumerate(given)}
        for node in ancestors([output], set(given)):
            if storable().get(node.op.name) is not type(node.op):
                raise UnsupportedError(
                    f"{node.location}: {node.op.name} cannot be saved in a graph. Spell it with "
                    "other ops, or leave it out in eval mode."
                )
            inputs, attributes = [places[x] for x in node.inputs], attributes_of(node.op, number)
            calls.append(Call(op=node.op.name, inputs=inputs, attributes=attributes))
            places[node] = len(places)
        return cls(sizes=formulas, given=len(given), calls=calls, output=places[output])

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        for place, call in enumerate(self.calls, self.given):
            if call.op not in storable():
                raise ValueError(f"there is no op {call.op!r}")
            if max(call.inputs, default=-1) >= place:
                raise ValueError(f"value {place} reads a later one")
        if self.output >= self.given + len(self.calls):
            raise ValueError("no value is the output")
        return self

    def symbols(self, sizes: Sequence[Dim], misfit: Callable[[int], Exception]) -> dict[int, Dim]:
        """What they stand for in a call. `misfit` is told of a size that breaks its formula."""
        symbols: dict[int, Dim] = {}
        for formula, size in zip(self.sizes, sizes, strict=True):
            match formula:
                case {"sum": [[factor, int(symbol)], *rest]} if all(len(x) == 1 for x in rest):
                    symbols.setdefault(symbol, (size - sum(x[0] for x in rest)) // factor)
        for place, (formula, size) in enumerate(zip(self.sizes, sizes, strict=True)):
            if read(formula, symbols) != size:
                raise misfit(place)
        return symbols

    @no_grad()
    @changed("casts", None)
    def replay(self, symbols: Mapping[int, Dim], given: Sequence[Tensor]) -> Tensor:
        known, values = dict(symbols), list(given)
        for call in self.calls:
            inputs = [values[place] for place in call.inputs]
            if call.op == Nonzero.name:
                values.append(true_positions(*inputs))
                [[_, symbol]] = call.attributes["count"]["sum"]
                known.setdefault(symbol, values[-1].shape[0])
                continue
            op = op_of(call.op, call.attributes, known)
            if isinstance(op, Slice):
                _require_inside(op, *inputs)
            values.append(op(*inputs))
            if any(map(is_negative, values[-1].shape)):
                raise _too_small(values[-1])
        return values[self.output]


def _require_inside(op: Slice, x: Tensor) -> None:
    """Indexing keeps a slice inside its tensor, but only for sizes like those that it saw."""
    for start, step, count, size in zip(op.starts, op.steps, op.shape, x.shape, strict=True):
        last = start + step * (count - 1)
        low, high = (start, last) if step > 0 else (last, start)
        if is_negative(low) or is_negative(size - high - 1):
            raise _too_small(x)


def _too_small(x: Tensor) -> ShapeError:
    return ShapeError(
        f"the saved graph takes more from a tensor than its shape {x.shape} holds. In the network, "
        "slice only axes of a fixed size, as those of sequence_pad with a maxlen are."
    )
