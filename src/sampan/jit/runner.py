"""A Paddle program, run as plans.

Its operators call the same functions as a layer's code does, so it is captured in the same way. An
operator that needs a tensor's value, such as a branch, runs eagerly between two captured stretches.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from sampan.core.device import Array
from sampan.core.errors import (
    IndexRangeError,
    ModelError,
    SampanError,
    ShapeError,
    UnsupportedError,
)
from sampan.core.mode import CannotCapture, changed, mode
from sampan.core.tensor import Parameter, Tensor
from sampan.formats import interpreter
from sampan.formats.interpreter import offsets_key, reads, writes
from sampan.formats.program import Block, Model, Operator
from sampan.graph.capture import Capture
from sampan.jit.feeds import Feeds
from sampan.jit.trace import is_tensor
from sampan.jit.traces import Traces, guess_varying
from sampan.jit.trees import flatten, unflatten
from sampan.runtime.timing import timed

Variables = ChainMap[str, Any]  # What a call has been given or has computed, over the weights.


class Runner:
    """Any number of threads may call it at once."""

    zeroes_padding = False  # See `Graph`. It is set before the first call.

    def __init__(self, model: Model, shared: Mapping[str, Parameter] | None = None) -> None:
        """The weights in `shared` stand for the model's own of the same name, dtype and shape."""
        if lacking := interpreter.unsupported(model.program):
            raise UnsupportedError(
                f"{model.path}: sampan lacks the operators {', '.join(sorted(lacking))}. Export "
                "the model without them; docs/paddle.md says what is covered."
            )
        self.path, self.program = model.path, model.program
        self.feeds = Feeds(model.program, model.path)
        self.weights = {
            name: Parameter(Array.adopt(values), name=name)
            for name, values in model.weights.items()
        }
        for name, weight in (shared or {}).items():
            if name in self.weights and self.weights[name].spec == weight.spec:
                self.weights[name] = weight
        self._makers: dict[str, list[Operator]] = {}
        for operator in model.program.block.walk():
            for name in writes(operator):
                self._makers.setdefault(name, []).append(operator)
        self._stretches: dict[tuple[str, ...], Stretch] = {}

    def __call__(
        self, feed: Mapping[str, Tensor], fetch: Iterable[str] | None = None
    ) -> Mapping[str, Any]:
        """The variables named in `fetch`, or the program's outputs, among others.

        A ragged variable's offsets come and go under its `offsets_key`.
        """
        self.feeds.check(feed)
        wanted = tuple(self.program.outputs.values() if fetch is None else fetch)
        if (stretch := self._stretches.get(wanted)) is None:
            stretch = self._stretches[wanted] = Stretch(self, self.program.block.operators, wanted)
        values = ChainMap[str, Any](dict(feed), self.weights)
        try:
            if mode.capture:
                self.mark_constants()
                interpreter.run_block(self.program.block, values)
            else:
                stretch(values)
        except (IndexRangeError, ShapeError) as error:
            raise self.feeds.explain(error, feed) from None
        except SampanError as error:
            raise type(error)(f"{self.path}: {error}") from error.__cause__
        for name in wanted:
            if name not in values:
                raise ModelError(
                    f"{self.path}: inference gives {name} no value. Fetch another variable, or "
                    "export the model again."
                )
        return values

    def constant(self, name: str) -> Operator | None:
        """The only operator that sets this variable, if it reads nothing and is not random."""
        makers = self._makers.get(name, [])
        if len(makers) != 1 or reads(makers[0]) or makers[0].blocks:
            return None
        with changed("capture", capture := Capture()):
            interpreter.run_block(Block(makers), {})
        return makers[0] if capture.literals.issuperset(capture.state) else None

    def mark_constants(self) -> None:
        """Integer weights are shapes and indices, whose values operators may need in a capture."""
        assert mode.capture
        mode.capture.literals.update(
            x.source  # type: ignore[misc]
            for x in self.weights.values()
            if not x.dtype.is_float
        )

    def varying(self, name: str, x: Tensor) -> list[bool]:
        variable = self.program.variables.get(name)
        if variable is None or variable.shape is None or len(variable.shape) != x.ndim:
            return guess_varying(x)
        return [declared != dim for declared, dim in zip(variable.shape, x.shape, strict=True)]


class Stretch:
    """Operators in a row: one plan, or else the stretches around one that cannot be captured."""

    def __init__(self, runner: Runner, operators: Sequence[Operator], kept: Iterable[str]) -> None:
        self._runner, self._operators, self._kept = runner, operators, set(kept)
        written = dict.fromkeys(name for x in operators for name in writes(x))
        read = dict.fromkeys(name for x in operators for name in reads(x))
        # Made again here, a constant is a literal rather than an argument of unknown value.
        self._constants = {n: x for n in read if n not in written and (x := runner.constant(n))}
        self._reads = _with_offsets(name for name in read if name not in self._constants)
        self._writes = _with_offsets(name for name in written if name in self._kept)
        self._traces = Traces()
        self._parts: list[Stretch | Eager] | None = None if operators else []

    def __call__(self, values: Variables) -> None:
        if self._parts is None:
            try:
                return self._run_captured(values)
            except _Stopped as stop:
                self._parts = self._split(stop.place)
        for part in self._parts:
            part(values)

    def _run_captured(self, values: Variables) -> None:
        own = values.maps[0]
        names = tuple(filter(own.__contains__, self._reads))
        tensors = list(map(own.__getitem__, names))
        structure = dict, names, (None,) * len(names)  # What `flatten` would find, but quickly.
        if list in map(type, tensors):
            given, tensors = dict(zip(names, tensors, strict=True)), []
            structure = flatten(given, is_tensor, tensors)
            names = ("",) * len(tensors)

        def function(stand_ins: Sequence[Tensor]) -> dict[str, Any]:
            inner = ChainMap(unflatten(structure, iter(stand_ins)), self._runner.weights)
            if mode.capture:
                self._runner.mark_constants()
                mode.capture.zeroes_padding = self._runner.zeroes_padding
            interpreter.run_block(Block(list(self._constants.values())), inner)
            for place, operator in enumerate(self._operators):
                try:
                    interpreter.apply(operator, inner, interpreter.run_block)
                except CannotCapture:
                    raise _Stopped(place) from None
            return {name: inner.maps[0].get(name) for name in self._writes}

        def varying() -> list[list[bool]]:
            return list(map(self._runner.varying, names, tensors))

        trace = self._traces.find(structure, tensors, function, varying)
        for name, value in (trace or function)(tensors).items():
            if value is None:
                own.pop(name, None)
            else:
                own[name] = value

    def _split(self, place: int) -> list[Stretch | Eager]:
        before, rest = self._operators[:place], self._operators[place:]
        kept = self._kept | {name for x in rest for name in reads(x)}
        return [
            Stretch(self._runner, before, kept),
            Eager(self._runner, rest[0]),
            Stretch(self._runner, rest[1:], self._kept),
        ]


class Eager:
    """One operator that Python runs. The blocks of a branch or a loop are stretches again."""

    def __init__(self, runner: Runner, operator: Operator) -> None:
        self._operator = operator
        self._blocks = {
            id(block): Stretch(runner, block.operators, [*writes(operator), *_yielded(block)])
            for block in operator.blocks
        }

    def __call__(self, values: Variables) -> None:
        with nullcontext() if self._blocks else timed(self, f"eager:{self._operator.type}"):
            interpreter.apply(self._operator, values, self._run_block)

    def _run_block(self, block: Block, values: Any) -> None:
        self._blocks[id(block)](values)


class _Stopped(CannotCapture):
    def __init__(self, place: int) -> None:
        self.place = place


def _yielded(block: Block) -> list[str]:
    """A block hands on its results through a last operator that writes nothing."""
    return [name for x in block.operators[-1:] if not writes(x) for name in reads(x)]


def _with_offsets(names: Iterable[str]) -> list[str]:
    return [key for name in dict.fromkeys(names) for key in (name, offsets_key(name))]
