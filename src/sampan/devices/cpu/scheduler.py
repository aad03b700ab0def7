"""The native loops that run a program's steps and share out their tasks, in LLVM IR.

The caller publishes a step by dealing each thread a run of its tasks. A thread claims its own from
the front, so that it meets the same rows in step after step, and then others' from the back. Only
after a claim does it read which step this is: the step cannot end before its task does. So nobody
waits for a thread that holds no task. A waiting thread spins, then yields, then sleeps.
"""

import os
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from llvmlite import ir

from sampan.devices.cpu.compiler import ENTRY
from sampan.devices.cpu.emitter import KERNEL, TASK_BITS
from sampan.devices.cpu.vectors import INT, POINTER, WORD, call

# A pause is 10 to 50 nanoseconds, so these bridge the gap between two steps. Each later turn also
# offers the CPU to any thread that wants it, and those bridge the Python between two calls.
PAUSES, TURNS = 300, 1500
ERROR_WORDS = 3
STEP_FORMAT = "2q"  # A kernel's address, and the position of its first word.


class Pool(IntEnum):
    """Positions in the pool's int64 array. Words that different threads write are a line apart."""

    UNFINISHED = 0
    BUSY = 8  # Whether a caller is using the workers.
    KERNEL = 16  # Then the kernel's first four arguments.
    ACQUIRE = 24  # Python's portable lock functions, which need no GIL, serve as semaphores.
    RELEASE = 25
    SEATS = 32  # One for each thread, the caller's first.


class Seat(IntEnum):
    # From the lowest bits up: its first unclaimed task, the end of them, and the step's threads.
    RUN = 0
    ASLEEP = 1
    SEMAPHORE = 2


SEAT_WORDS = 16  # Lines are fetched in pairs.


class _Function:
    """A function over the pool, with helpers for its atomic words."""

    def __init__(self, module: Any, name: str, *parameters: Any) -> None:
        self.function = ir.Function(module, ir.FunctionType(WORD, [POINTER, *parameters]), name)
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.pool, *self.arguments = self.function.args

    def at(self, index: Any, base: Any = None) -> Any:
        index = WORD(int(index)) if isinstance(index, int) else index
        return self.builder.gep(base or self.pool, [index], source_etype=WORD)

    def get(self, index: Any, kind: Any = WORD) -> Any:
        return self.builder.load_atomic(self.at(index), "seq_cst", 8, typ=kind)

    def exchange(self, index: Any, value: Any) -> Any:
        return self.builder.atomic_rmw("xchg", self.at(index), value, "seq_cst")

    def test(self, comparison: str, left: Any, right: Any) -> Any:
        return self.builder.icmp_signed(
            comparison, left, WORD(right) if isinstance(right, int) else right
        )

    def invoke(self, address: Any, signature: Any, arguments: list[Any]) -> Any:
        return self.builder.call(self.builder.inttoptr(address, signature.as_pointer()), arguments)

    def variable(self, initial: int) -> Any:
        with self.builder.goto_block(self.function.entry_basic_block):
            self.builder.position_at_start(self.builder.block)
            memory = self.builder.alloca(WORD)
        self.builder.store(WORD(initial), memory)
        return memory

    def loop(
        self, start: int, condition: Callable[[Any], Any], body: Callable[[Any], None]
    ) -> None:
        builder, counter = self.builder, self.variable(start)
        test, inside, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(condition(index := builder.load(counter)), inside, after)
        builder.position_at_end(inside)
        body(index)
        builder.store(builder.add(index, WORD(1)), counter)
        builder.branch(test)
        builder.position_at_end(after)

    def seat(self, thread: Any, word: Seat) -> Any:
        return self.builder.add(self.builder.mul(thread, WORD(SEAT_WORDS)), WORD(Pool.SEATS + word))

    def field(self, run: Any, place: int) -> Any:
        shifted = self.builder.lshr(run, WORD(place * TASK_BITS))
        return self.builder.and_(shifted, WORD((1 << TASK_BITS) - 1))

    def has_task(self, run: Any, thread: Any) -> Any:
        first, end, threads = (self.field(run, place) for place in range(3))
        return self.builder.and_(self.test("<", first, end), self.test("<", thread, threads))

    def wake(self, thread: Any) -> None:
        builder, asleep = self.builder, self.seat(thread, Seat.ASLEEP)
        with builder.if_then(self.test("!=", self.get(asleep), 0)):  # noqa: SIM117
            with builder.if_then(self.test("!=", self.exchange(asleep, WORD(0)), 0)):
                release = ir.FunctionType(ir.VoidType(), [WORD])
                self.invoke(
                    self.get(Pool.RELEASE), release, [self.get(self.seat(thread, Seat.SEMAPHORE))]
                )

    def wait(self, thread: Any, ready: Callable[[], Any], pause: str | None) -> None:
        builder, asleep = self.builder, self.seat(thread, Seat.ASLEEP)

        def spin_or_sleep(spins: Any) -> None:
            if pause:
                call(builder, pause, ir.VoidType(), [])
            if hasattr(os, "sched_yield"):
                with builder.if_then(self.test(">=", spins, PAUSES)):
                    call(builder, "sched_yield", INT, [])
            with builder.if_then(self.test(">=", spins, TURNS)):
                # Say so first and look again, so that a waker sees the flag or we see its work.
                # Whoever clears the flag decides: if it was the waker, a release is on its way.
                self.exchange(asleep, WORD(1))
                with builder.if_else(ready()) as (found, not_found):
                    with found, builder.if_then(self.test("==", self.exchange(asleep, WORD(0)), 0)):
                        self.sleep(thread)
                    with not_found:
                        self.sleep(thread)

        self.loop(0, lambda _: builder.not_(ready()), spin_or_sleep)

    def sleep(self, thread: Any) -> None:
        acquire = ir.FunctionType(INT, [WORD, INT])
        self.invoke(
            self.get(Pool.ACQUIRE), acquire, [self.get(self.seat(thread, Seat.SEMAPHORE)), INT(1)]
        )

    def do_tasks(self, thread: Any) -> None:
        """Claim and run tasks until none is left: its own, and then each other thread's."""
        builder = self.builder
        threads = self.field(self.get(self.seat(thread, Seat.RUN)), 2)

        def visit(turn: Any) -> None:
            owner = builder.urem(builder.add(thread, turn), threads)
            self._drain(thread, self.seat(owner, Seat.RUN), self.test("==", turn, 0))

        self.loop(0, lambda turn: self.test("<", turn, threads), visit)

    def _drain(self, thread: Any, place: Any, is_own: Any) -> None:
        builder, done = self.builder, self.variable(0)

        def attempt(_: Any) -> None:
            run = self.get(place)
            with builder.if_then(self.has_task(run, thread)):
                rest = builder.add(run, builder.select(is_own, WORD(1), WORD(-1 << TASK_BITS)))
                claim = builder.cmpxchg(self.at(place), run, rest, "seq_cst")
                with builder.if_then(builder.extract_value(claim, 1)):
                    task = builder.select(is_own, self.field(run, 0), self.field(rest, 1))
                    given = [
                        self.get(Pool.KERNEL + 1 + i, t) for i, t in enumerate(KERNEL.args[:4])
                    ]
                    self.invoke(self.get(Pool.KERNEL), KERNEL, [*given, task])
                    builder.store(builder.add(builder.load(done), WORD(1)), done)

        self.loop(0, lambda _: self.has_task(self.get(place), thread), attempt)
        with builder.if_then(self.test(">", count := builder.load(done), 0)):
            left = builder.atomic_rmw("sub", self.at(Pool.UNFINISHED), count, "seq_cst")
            with builder.if_then(self.test("==", left, count)):
                self.wake(WORD(0))


def scheduler_source(pause: str | None) -> str:
    """`work(pool, thread)`, which never returns, and `run`. `pause` is the CPU's spin hint."""
    module = ir.Module()
    work = _Function(module, ENTRY + "_work", WORD)
    [thread] = work.arguments

    def serve(_: Any) -> None:
        own = work.seat(thread, Seat.RUN)
        work.wait(thread, lambda: work.has_task(work.get(own), thread), pause)
        work.do_tasks(thread)

    work.loop(0, lambda _: ir.IntType(1)(1), serve)
    work.builder.ret(WORD(0))
    _emit_run(module, pause)
    return str(module)


def _emit_run(module: Any, pause: str | None) -> None:
    """run(pool, steps, count, words, arrays, error, threads): the step that faulted, or -1."""
    run = _Function(module, ENTRY + "_run", POINTER, WORD, POINTER, POINTER, POINTER, WORD)
    steps, count, words, arrays, error, threads = run.arguments
    builder = run.builder

    def shared(kernel: Any, given: list[Any], tasks: Any) -> None:
        for place, word in enumerate([kernel, *given]):
            builder.store(word, run.at(Pool.KERNEL + place))
        builder.store(tasks, run.at(Pool.UNFINISHED))
        busy = builder.select(run.test("<", tasks, threads), tasks, threads)

        def deal(thread: Any) -> None:
            packed = busy
            for edge in (builder.add(thread, WORD(1)), thread):
                task = builder.udiv(builder.mul(tasks, edge), busy)
                packed = builder.or_(builder.shl(packed, WORD(TASK_BITS)), task)
            run.exchange(run.seat(thread, Seat.RUN), packed)
            run.wake(thread)

        run.loop(0, lambda thread: run.test("<", thread, busy), deal)
        run.do_tasks(WORD(0))
        run.wait(WORD(0), lambda: run.test("==", run.get(Pool.UNFINISHED), 0), pause)
        run.exchange(Pool.BUSY, WORD(0))

    def step(index: Any) -> None:
        entry = run.at(builder.mul(index, WORD(2)), steps)
        kernel, first_word = (builder.load(run.at(i, entry), typ=WORD) for i in range(2))
        given = [run.at(first_word, words), arrays, error, threads]
        tasks = run.invoke(kernel, KERNEL, [*given, WORD(-1)])
        done = builder.append_basic_block()
        with builder.if_then(builder.and_(run.test(">", tasks, 1), run.test(">", threads, 1))):  # noqa: SIM117
            # While another caller has the workers, this one does its step alone.
            with builder.if_then(run.test("==", run.exchange(Pool.BUSY, WORD(1)), 0)):
                shared(kernel, given, tasks)
                builder.branch(done)
        run.loop(
            0,
            lambda task: run.test("<", task, tasks),
            lambda task: run.invoke(kernel, KERNEL, [*given, task]),
        )
        builder.branch(done)
        builder.position_at_end(done)
        with builder.if_then(run.test("!=", builder.load(error, typ=WORD), 0)):
            builder.ret(index)

    run.loop(0, lambda index: run.test("<", index, count), step)
    builder.ret(WORD(-1))
