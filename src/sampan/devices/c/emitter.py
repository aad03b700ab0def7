"""The kernel language's memory and loops, in C.

A task of the parallel loop goes to a group of threads, which share out its lanes. A kernel with no
lanes gives a task to each thread. On a device without groups, lanes are a plain loop.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from sampan.core.dtype import DType, int64
from sampan.devices.c.arithmetic import CArithmetic, Formula, Term, c_type
from sampan.devices.c.dialect import Dialect
from sampan.devices.c.statements import Flow, Statement
from sampan.kernels.emitter import Accessors, Handle
from sampan.kernels.loops import Variable, serial
from sampan.kernels.values import Value

GATHERERS = 16  # Threads that each combine a share of a group's partial results.


@dataclass(eq=False)
class Memory:
    name: str
    dtype: DType | None = None  # Only a task's own memory has one, and a count.
    count: int = 0
    is_unchanging: bool = False

    def element(self, dtype: DType, offset: Term) -> str:
        start = self.name if self.dtype else f"((GLOBAL {c_type(dtype)}*){self.name})"
        return f"{start}[{offset.text}]"


class CEmitter(CArithmetic):
    """Its caller defines `lane`, `lanes`, `start`, `stride`, `failed` and each task's memory."""

    def __init__(self, dialect: Dialect, most_lanes: int, groups: int) -> None:
        super().__init__()
        self.dialect, self.most_lanes, self.groups = dialect, most_lanes, groups
        self.converts_float16 = dialect.converts_float16
        self.lanes_are_threads = most_lanes > 1
        self.operands: list[int] = []  # Where among the words each one's array is.
        self.locals: list[Memory] = []
        self.words = 0
        self.tasks: Formula | None = None
        self.widest: float = 0  # The most lanes that a loop may have.
        self._apart: Statement | None = None  # The block of lanes being emitted.
        self._partials: dict[tuple[DType, int], list[Memory]] = {}

    def word(self, index: int) -> Term:
        self.words = index + 1
        term = self.define(int64, f"words[first + {index}]")
        term.formula = operator.itemgetter(index)
        return term

    def memory(self, array: Handle, byte_offset: Handle) -> Memory:
        name, offset = self.name("m"), byte_offset.text
        start = f"a{len(self.operands)} + " if not self.dialect.takes_addresses else "(char*)"
        self.operands.append(self.words - 2)
        self.block.append(Statement(f"GLOBAL char* const {name} = {start}{offset};"))
        return Memory(name)

    def unchanging(self, memory: Handle) -> None:
        memory.is_unchanging = True

    def local(self, dtype: DType, count: int) -> Memory:
        self.locals.append(memory := Memory(self.name("l"), dtype, max(count, 1)))
        return memory

    def load(self, memory: Handle, dtype: DType, offset: Handle, valid: Handle | None) -> Term:
        element = memory.element(dtype, offset)
        element = f"FETCH({element})" if memory.is_unchanging else element
        value = self.define(dtype, element if valid is None else f"{valid.text} ? {element} : 0")
        (self._apart or self.block[-1]).reads.add(memory)
        return value

    def store(
        self, memory: Handle, dtype: DType, offset: Handle, value: Handle, streams: Handle | None
    ) -> None:
        self._change(memory, f"{memory.element(dtype, offset)} = {value.text};")

    def increment(self, memory: Handle, dtype: DType, offset: Handle, valid: Handle) -> None:
        self._change(memory, f"if ({valid.text}) INCREMENT(&{memory.element(dtype, offset)});")

    def _change(self, memory: Memory, text: str) -> None:
        if self._apart:
            self.block.append(Statement(text))
            self._apart.writes.add(memory)
        else:
            text = f"if (lane == 0) {text}"
            self.block.append(Statement(text, writes={memory}, is_first_lanes=True))

    def reading_ahead(self) -> AbstractContextManager[None]:
        return nullcontext()

    def prefetch(self, memory: Handle, byte_offset: Handle) -> None:
        """Other threads run while one waits for memory."""

    def variable(self, dtype: DType, uniform: bool = False) -> Accessors:
        name = self.name("x")
        self.block.append(Statement(f"{c_type(dtype)} {name};"))

        def assign(value: Handle) -> None:
            self.block.append(Statement(f"{name} = {value.text};"))

        return lambda: self.define(dtype, name), assign

    def workers(self) -> Term:
        return self.constant(self.groups, int64)

    @contextmanager
    def _inside(self, head: str, flow: Flow) -> Iterator[None]:
        outer, self.block = self.block, []
        outer.append(statement := Statement(head, self.block, Flow.ONCE if self._apart else flow))
        apart = self._apart
        self._apart = apart or (statement if flow is Flow.ONCE else None)
        yield
        self.block, self._apart = outer, apart

    def parallel(self, count: Handle, cost: Handle) -> Iterator[Term]:
        assert count.formula, "a parallel loop's length must follow from sizes"
        self.tasks = count.formula
        # After an earlier step's fault, nothing is done.
        total = self.define(int64, f"failed && failed <= step ? 0 : {count.text}")
        with self._inside(
            f"for (i64 task = start; task < {total.text}; task += stride)", Flow.LOOP
        ):
            yield Term("task", int64)

    def lanes(self, count: Handle) -> Iterator[Term]:
        assert not self._apart, "lanes do not nest"
        self.widest = max(self.widest, count.most, 1)
        name = self.name("j")
        head = f"for (i64 {name} = lane; {name} < {count.text}; {name} += lanes)"
        with self._inside(head, Flow.ONCE):
            yield Term(name, int64)

    def reduce(
        self,
        count: Handle,
        dtype: DType,
        initial: Handle,
        combine: Callable[[Handle, Handle], Handle],
        terms: Callable[[Handle], list[Handle]],
        results: int,
    ) -> list[Handle]:
        partials = [Variable(Value(initial, dtype), dtype) for _ in range(results)]
        for lane in self.lanes(count):
            for partial, term in zip(partials, terms(lane), strict=True):
                partial.value = Value(combine(partial.value.handle, term), dtype)
        own = [partial.value.handle for partial in partials]
        return self._across_lanes(own, initial, combine) if self.lanes_are_threads else own

    def _across_lanes(
        self, own: list[Term], initial: Term, combine: Callable[[Handle, Handle], Handle]
    ) -> list[Handle]:
        """In two rounds, and so with two barriers. A tree would take one for each level."""
        dtype, lane, lanes = initial.dtype, Term("lane", int64), Term("lanes", int64)

        def room(count: int) -> list[Memory]:
            made = self._partials.setdefault((dtype, count), [])
            made += [self.local(dtype, count) for _ in range(len(own) - len(made))]
            return made[: len(own)]

        def gathered(memory: Memory, start: Value | int, stop: Value | int, step: int) -> Handle:
            total = Variable(Value(initial, dtype), dtype)
            for place in serial(start, stop, step):
                term = self.load(memory, dtype, place.handle, None)
                total.value = Value(combine(total.value.handle, term), dtype)
            return total.value.handle

        every, some = room(self.most_lanes), room(GATHERERS)
        with self._inside("", Flow.ONCE):
            for memory, value in zip(every, own, strict=True):
                self.store(memory, dtype, lane, value, None)
        with self._inside(f"if (lane < {GATHERERS})", Flow.ONCE):
            for source, target in zip(every, some, strict=True):
                share = gathered(source, Value(lane, int64), Value(lanes, int64), GATHERERS)
                self.store(target, dtype, lane, share, None)
        totals = [self.variable(dtype) for _ in own]
        with self._inside("", Flow.ONCE):
            for memory, (_, assign) in zip(some, totals, strict=True):
                assign(gathered(memory, 0, GATHERERS, 1))
        return [total() for total, _ in totals]

    @contextmanager
    def repeat_while(self, condition: Callable[[], Handle]) -> Iterator[None]:
        with self._inside("for (;;)", Flow.LOOP):
            test = f"if (!{condition().text}) break;"
            self.block.append(Statement(test, flow=Flow.EXIT))
            yield

    def when(self, condition: Handle) -> AbstractContextManager[None]:
        return self._inside(f"if ({condition.text})", Flow.BRANCH)

    def fault_unless(self, holds: Handle, member: int, value: Handle, limit: Handle) -> None:
        report = f"fault(words, step, {member}, {value.text}, {limit.text});"
        self.block.append(Statement(f"if (!{holds.text}) {report}"))
