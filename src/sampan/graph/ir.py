"""Graphs: immutable nodes, each one op applied to earlier nodes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from sampan.core.formulas import Solver, solver
from sampan.core.op import Op
from sampan.core.precision import Precision
from sampan.core.size import Shape, Size, Symbol, settle
from sampan.core.spec import Spec

_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Input(Op):
    """A value that the caller supplies: an argument, or state such as a weight."""

    strides: Shape | None = None  # None if it is dense.
    name = "input"


@dataclass(eq=False, repr=False)
class Node:
    op: Op
    inputs: tuple[Node, ...]
    spec: Spec
    location: str = ""  # The user's line, so that a late failure can point there.
    serial: int = field(default_factory=_serials.__next__)  # Ascending order is topological.
    is_symbolic = True

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    def __repr__(self) -> str:
        return f"%{self.serial}"


def apply(op: Op, *inputs: Node, location: str = "") -> Node:
    return Node(op, inputs, op.check(*(x.spec for x in inputs)), location)


def ancestors(nodes: Iterable[Node], known: Collection[Node] = ()) -> list[Node]:
    """The nodes and all that they depend on, in order, short of those in `known`."""
    seen: set[Node] = set()
    stack = list(nodes)
    while stack:
        if (node := stack.pop()) not in seen and node not in known:
            seen.add(node)
            stack += node.inputs
    return sorted(seen, key=lambda node: node.serial)


@dataclass(frozen=True, eq=False)
class Graph:
    """A pure function. State is among its inputs, and `updates` gives that state's next value."""

    inputs: Sequence[Node]
    outputs: Sequence[Node]
    updates: Mapping[Node, Node] = field(default_factory=dict)
    frozen: frozenset[Node] = frozenset()  # Inputs that are weights and are not being trained.
    zeroes_padding: bool = False  # Whether an encoder's padded rows may be read as zeros.
    precision: Precision = Precision.FLOAT32

    @property
    def results(self) -> list[Node]:
        return [*self.outputs, *self.updates.values()]

    @cached_property
    def nodes(self) -> list[Node]:
        """What is computed, in order."""
        return ancestors(self.results, set(self.inputs))

    @cached_property
    def users(self) -> Mapping[Node, list[Node | None]]:
        """Each node's readers, once per read. None is the graph's caller."""
        users: dict[Node, list[Node | None]] = defaultdict(list)
        for node in self.nodes:
            for x in node.inputs:
                users[x].append(node)
        for result in self.results:
            users[result].append(None)
        return users

    @cached_property
    def values(self) -> Solver:
        """Gives the symbols' values in a call whose first inputs have the given shapes."""
        return solver(self._sources)

    @cached_property
    def symbols(self) -> Mapping[Symbol, tuple[int, int]]:
        """For each symbol, an input and an axis whose size is `linear` in it."""
        return {symbol: (place, axis) for symbol, (place, axis, _, _) in self._sources.items()}

    @cached_property
    def _sources(self) -> Mapping[Symbol, tuple[int, int, int, int]]:
        return {
            linear[0]: (place, axis, *linear[1:])
            for place, node in enumerate(self.inputs)
            for axis, dim in enumerate(node.shape)
            if isinstance(dim, Size) and (linear := dim.linear)
        }

    def escapes(self, node: Node) -> bool:
        """Whether the node has a second reader, for which it would be computed anyway."""
        return len(self.users[node]) > 1

    def op_names(self) -> list[str]:
        return [node.op.name for node in self.nodes]

    def replaced(self, replacements: Mapping[Node, Node]) -> Graph:
        """The graph with nodes swapped for expressions in other nodes, and no work done twice."""
        new = {node: node for node in self.inputs}
        distinct: dict[tuple[Op, tuple[Node, ...]], Node] = {}
        stack = self.nodes[::-1]
        while stack:
            node = stack[-1]
            needs = (replacements[node],) if node in replacements else node.inputs
            if node not in new and (missing := [x for x in needs if x not in new]):
                stack += missing[::-1]
                continue
            if stack.pop() in new:
                continue
            inputs = tuple(new[x] for x in needs)
            if node in replacements:
                assert inputs[0].spec == node.spec, (
                    f"{node.op}: {node.spec} became {inputs[0].spec}"
                )
                new[node] = inputs[0]
            else:
                op = node.op.map_sizes(settle)
                copy = Node(op, inputs, node.spec.settled(), node.location)
                new[node] = distinct.setdefault((op, inputs), copy)
        updates = {state: new[value] for state, value in self.updates.items()}
        return replace(self, outputs=[new[node] for node in self.outputs], updates=updates)

    def __str__(self) -> str:
        lines = [f"{node}: {node.spec} = input" for node in self.inputs]
        lines += [f"{node}: {node.spec} = {node.op}{list(node.inputs)}" for node in self.nodes]
        return "\n".join([*lines, f"return {list(self.outputs)}, updating {dict(self.updates)}"])
