"""A run of kernels with no Python between them."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np

from sampan.core import flags
from sampan.core.device import Array, Device, Fault, Program, Table
from sampan.core.dtype import uint8
from sampan.core.formulas import evaluator
from sampan.core.mode import mode
from sampan.core.size import Dim, Symbol, Values, bucket
from sampan.core.spec import Spec
from sampan.graph.ir import Graph, Node
from sampan.graph.memory import assign_slots
from sampan.graph.schedule import schedule
from sampan.runtime import threads
from sampan.runtime.lowering import Word, lower
from sampan.runtime.timing import timed
from sampan.runtime.weights import Resident, Residents

ALIGNMENT = 64
REMEMBERED_SIZES = 256


class _Arenas(threading.local):
    """Each calling thread's memory for intermediate values, which all its plans share."""

    def __init__(self) -> None:
        self.by_device: dict[Device, Array] = {}

    def of(self, device: Device, size: int) -> Array:
        if not device.is_host:  # Its allocator has a cache, which all threads share.
            return Array.empty(Spec((size,), uint8), device)
        if device not in self.by_device or self.by_device[device].storage.size < size:
            self.by_device.pop(device, None)  # Free the old one first.
            self.by_device[device] = Array.empty(Spec((size + size // 8,), uint8), device)
        return self.by_device[device]


_arenas = _Arenas()


class Segment:
    """A graph compiled to one native call. It takes an array for each input not in `state`."""

    def __init__(
        self, graph: Graph, device: Device, state: Mapping[Node, Resident], generic: bool
    ) -> None:
        plan = schedule(graph, device.most_operands, device.pads_rows)
        self.graph, self.device, self.steps = plan.graph, device, plan.steps
        places = plan.places
        touched = {places[x].owner for step in self.steps for x in (*step.operands, *step.results)}
        given = [node for node in graph.inputs if node not in state]
        resident = [node for node in state if node in touched]
        self._read = [place for place, node in enumerate(given) if node in touched]
        self._written = [place for place, node in enumerate(given) if node in graph.updates]
        self._written_state = [
            x for n, x in state.items() if n in graph.updates and isinstance(x, Array)
        ]
        self._residents = Residents(device, [state[node] for node in resident])
        external = [given[place] for place in self._read]
        external += (*(places[node].owner for node in self.graph.outputs), *resident)
        arrays = {node: number for number, node in enumerate(external, 1)}
        self.slots = assign_slots(plan, arrays, flags.reuses_memory())
        slot_of = {node: slot for slot, tenants in enumerate(self.slots) for node in tenants}

        self.kernels = []
        words: list[Word] = []
        for step in self.steps:
            kernel, own = lower(step, places, arrays, generic)
            self.kernels.append((kernel, len(words)))
            words += own
        self._program = device.link(self.kernels)

        # Thousands of words hold a few dozen distinct formulas, which is all that a call evaluates.
        formulas: dict[Dim, int] = {}
        self._formula = np.array([formulas.setdefault(w.value, len(formulas)) for w in words], int)
        self._slot = np.array([slot_of.get(w.owner, -1) if w.owner else -1 for w in words], int)
        sizes = (places[node].bytes for tenants in self.slots for node in tenants)
        self._tenants = np.array([formulas.setdefault(x, len(formulas)) for x in sizes], int)
        self._first_tenants = np.cumsum([0, *map(len, self.slots)])[:-1]
        self._shapes = [
            [formulas.setdefault(dim, len(formulas)) for dim in node.shape]
            for node in self.graph.outputs
        ]
        self._evaluate = evaluator(formulas)
        self._bound = lru_cache(REMEMBERED_SIZES)(self._bind)

    def __call__(self, inputs: Sequence[Array], sizes: Values) -> list[Array]:
        words, arena_size, specs = self._bound(tuple(sizes), tuple(sizes.values()))
        residents = self._residents.table()
        outputs = [Array.empty(spec, self.device) for spec in specs]
        arrays = [inputs[place] for place in self._read] + outputs
        # With no intermediate values, as in most eager ops, any array can stand for the arena.
        has_arena = self.slots or not arrays
        arrays.insert(0, _arenas.of(self.device, arena_size) if has_arena else arrays[0])
        program = self._program if mode.timings is None else self._timed
        if fault := program((self.device.table(arrays), residents), words, threads.count()):
            node = self.steps[fault.step].members[fault.member]
            error = node.op.fault(fault.value, fault.limit)
            raise node.op.blame(error, node.location) if node.location else error
        for array in (*[inputs[place] for place in self._written], *self._written_state):
            array.storage.version += 1
        return outputs

    def step_names(self) -> list[str]:
        """Each step's ops, joined by `+`."""
        return [
            "+".join(node.op.name for node in step.members if node.inputs or node is step.root)
            for step in self.steps
        ]

    def _timed(self, tables: Sequence[Table], words: bytes, threads: int) -> Fault | None:
        """The program, with a native call for each step."""
        for place, (name, program) in enumerate(self._apart):
            with timed((self, place), name):
                if fault := program(tables, words, threads):
                    return fault._replace(step=place)
                self.device.synchronize()
        return None

    @cached_property
    def _apart(self) -> list[tuple[str, Program]]:
        programs = (self.device.link([kernel]) for kernel in self.kernels)
        return list(zip(self.step_names(), programs, strict=True))

    def _bind(
        self, symbols: tuple[Symbol, ...], sizes: tuple[int, ...]
    ) -> tuple[bytes, int, list[Spec]]:
        values = self._evaluate(dict(zip(symbols, sizes, strict=True)))
        numbers = most = np.array(values, np.int64)
        if self.device.buckets_sizes:  # Slots then lie in the same places for a whole bucket.
            rounded = self._evaluate(dict(zip(symbols, map(bucket, sizes), strict=True)))
            numbers = np.array([values, rounded], np.int64)
            most = numbers.max(0)
        largest = np.maximum.reduceat(most[self._tenants], self._first_tenants)
        starts = np.zeros(len(largest) + 2, np.int64)  # The last is for words with no slot.
        np.add.accumulate(largest + (ALIGNMENT - 1) & -ALIGNMENT, out=starts[1:-1])
        specs = [
            Spec(tuple(map(values.__getitem__, shape)), node.spec.dtype)
            for node, shape in zip(self.graph.outputs, self._shapes, strict=True)
        ]
        words = numbers.take(self._formula, -1) + starts[self._slot]
        return words.tobytes(), starts.item(-2), specs
