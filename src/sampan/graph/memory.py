"""Sharing an arena between intermediate values whose lives do not overlap."""

from collections import defaultdict
from collections.abc import Collection

from sampan.core.size import Dim, evaluate
from sampan.graph.ir import Node
from sampan.graph.schedule import Schedule

# Sizes are formulas, and are compared at this value of each symbol. A poor guess wastes some
# memory and nothing else, since a slot's real size is worked out for each call.
TYPICAL_SIZE = 128


def assign_slots(
    schedule: Schedule, external: Collection[Node], reuse: bool = True
) -> list[list[Node]]:
    """Each slot's tenants. Those in `external` have memory of their own."""
    owners = [
        [schedule.places[node].owner for node in (*step.results, *step.operands)]
        for step in schedule.steps
    ]
    last_use = {owner: index for index, used in enumerate(owners) for owner in used}
    slots: list[list[Node]] = []
    sizes: list[int] = []
    slot_of: dict[Node, int] = {}
    free: list[int] = []  # The most recently freed comes first, as it is likeliest to be in cache.
    for index, used in enumerate(owners):
        inside = [owner for owner in dict.fromkeys(used) if owner not in external]
        for owner in inside:
            if owner in slot_of:
                continue
            size = _typical(schedule.places[owner].bytes)
            if not free:
                free.append(len(slots))
                slots.append([])
                sizes.append(0)
            slot = slot_of[owner] = min(free, key=lambda slot: abs(sizes[slot] - size))
            free.remove(slot)
            slots[slot].append(owner)
            sizes[slot] = max(sizes[slot], size)
        free[:0] = (slot_of[owner] for owner in inside if reuse and last_use[owner] == index)
    return slots


def _typical(size: Dim) -> int:
    return evaluate(size, defaultdict(lambda: TYPICAL_SIZE))
