"""Ordering a graph's kernels, and deciding where each value lives."""

import dataclasses
from dataclasses import dataclass

from sampan.core.op import Form, View
from sampan.graph.fusion import Group, fuse
from sampan.graph.ir import Graph, Node, apply
from sampan.graph.strides import Place, find_places, worth_padding
from sampan.ops.elementwise import Cast
from sampan.ops.views import Reshape


@dataclass
class Schedule:
    graph: Graph
    steps: list[Group]
    places: dict[Node, Place]


def schedule(graph: Graph, most_operands: int | None = None, pads_rows: bool = False) -> Schedule:
    """State is written last, after every check, and in place wherever that is safe."""
    graph = _with_own_results(_with_copies_for_reshapes(graph))
    places = find_places(graph, worth_padding(graph) if pads_rows else ())
    groups = fuse(graph, most_operands)
    last = _final_writers(graph, groups, places)
    state_of = {value: state for state, value in graph.updates.items()}
    in_place = {
        value: state
        for index, group in enumerate(last)
        for value in group.results
        if (state := state_of.get(value))
        and _can_overwrite(state, group, last[index + 1 :], places)
    }

    def copy(source: Node, target: Place) -> Group:
        node = _copy(source)
        places[node] = target
        return Group(node, None, [node], [node])

    steps = []
    for group in [*(group for group in groups if group not in last), *last]:
        root = group.root
        if root.op.updates is not None and root not in in_place:
            steps.append(copy(root.inputs[root.op.updates], places[root]))
        steps.append(group)
    for value, state in state_of.items():
        if value in in_place:
            places[value] = places[state]
        else:
            steps.append(copy(value, places[state]))
    return Schedule(graph, steps, places)


def _copy(node: Node) -> Node:
    return apply(Cast(node.spec.dtype), node, location=node.location)


def _with_copies_for_reshapes(graph: Graph) -> Graph:
    places = find_places(graph)
    impossible = (n for n in graph.nodes if isinstance(n.op, View) and places[n].owner is n)
    return graph.replaced({node: apply(node.op, _copy(node.inputs[0])) for node in impossible})


def _with_own_results(graph: Graph) -> Graph:
    """Give each output and each new state memory that nothing else is returned in."""
    taken = set(graph.inputs)

    def own(node: Node, may_reshape: bool) -> Node:
        base = node
        while may_reshape and base not in taken and isinstance(base.op, Reshape):
            base = base.inputs[0]
        if base in taken or base.op.form is Form.VIEW:
            return _copy(node)
        taken.add(base)
        return node

    updates = {state: own(value, False) for state, value in graph.updates.items()}
    outputs = [own(node, True) for node in graph.outputs]
    return dataclasses.replace(graph, outputs=outputs, updates=updates)


def _final_writers(graph: Graph, groups: list[Group], places: dict[Node, Place]) -> list[Group]:
    """The groups that make new state and can wait until all others have run."""
    updated = set(graph.updates.values())
    read_early: set[Node] = set()
    last: list[Group] = []
    for group in groups[::-1]:
        # An op that updates in place checks only indices that were read through before.
        checks = any(node.op.can_fault and node.op.updates is None for node in group.members)
        if updated.isdisjoint(group.results) or checks or not read_early.isdisjoint(group.results):
            read_early.update(places[x].owner for x in group.operands)
        else:
            last.append(group)
    return last[::-1]


def _can_overwrite(
    state: Node, group: Group, later: list[Group], places: dict[Node, Place]
) -> bool:
    touched = {state, *group.results}
    if any(places[x].owner in touched for other in later for x in other.operands):
        return False
    for node in group.members:
        for position, x in enumerate(node.inputs):
            same_index = node.op.form is Form.ELEMENTWISE and group.anchor is None
            safe = x is state and (same_index or position == node.op.updates)
            if x not in group.members and places[x].owner is state and not safe:
                return False
    return True
