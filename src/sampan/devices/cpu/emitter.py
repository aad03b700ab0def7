"""The kernel language's arguments and loops, in LLVM IR.

A kernel becomes `kernel(int64* words, void** arrays, int64* error, int64 threads, int64 task)`.
It does one task of its parallel loop; given a task of -1, it only returns how many there are.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from sampan.core.dtype import DType, int64
from sampan.core.system import last_cache_bytes
from sampan.devices.cpu.access import VectorMemory
from sampan.devices.cpu.compiler import ENTRY
from sampan.devices.cpu.isa import Isa
from sampan.devices.cpu.vectors import (
    BIT,
    BYTE,
    INT,
    POINTER,
    WORD,
    Ramp,
    call,
    scalar_type,
    varies,
)
from sampan.kernels.emitter import Accessors, Handle, current
from sampan.kernels.loops import serial
from sampan.kernels.values import Index, Value, as_value, at_least, at_most, ceil_divide, select

KERNEL = ir.FunctionType(WORD, [POINTER, POINTER, POINTER, WORD, WORD])

# Sharing a step costs a microsecond or two, and claiming a task a few hundredths of one. A step's
# last task keeps the other threads waiting, so one takes some 30 microseconds at most.
FEWEST_SHARED, FEWEST_IN_TASK, MOST_IN_TASK = 1 << 15, 1 << 12, 1 << 19
TASKS_PER_THREAD = 8
TASK_BITS = 26  # Two tasks' numbers and a number of threads share a word of the scheduler's.


class LlvmEmitter(VectorMemory):
    def __init__(self, isa: Isa, lanes: int | None = None) -> None:
        self.isa, self.default_width = isa, lanes or isa.lanes
        self.converts_float16 = isa.has("f16c")
        self.cache_bytes = min(last_cache_bytes() or self.cache_bytes, self.cache_bytes)
        super().__init__(isa.register_bytes)
        function = ir.Function(self.module, KERNEL, ENTRY)
        self.words, self.arrays, self.error, self.threads, self.task = function.args
        self.entry = ir.IRBuilder(function.append_basic_block())
        self.first_block = function.append_basic_block()
        self.builder = ir.IRBuilder(self.first_block)
        self.width = 0

    def finish(self) -> str:
        self.entry.branch(self.first_block)
        if self.has_streamed:  # Such stores are not otherwise ordered before the task's end.
            self.builder.fence("seq_cst")
        self.builder.ret(WORD(0))
        return str(self.module)

    def word(self, index: int) -> Handle:
        return self.builder.load(self._address(self.words, WORD, WORD(index)), typ=WORD)

    def memory(self, array: Handle, byte_offset: Handle) -> Handle:
        start = self.builder.load(self._address(self.arrays, WORD, array), typ=POINTER)
        return self._address(start, BYTE, byte_offset)

    def transposed(self, rows: Sequence[Value]) -> list[Value]:
        """A square of vectors, transposed in registers by swapping ever smaller blocks."""
        size, vectors = len(rows), [self.spread(row.handle) for row in rows]
        for block in (size >> level for level in range(1, size.bit_length())):
            for upper in (row for row in range(size) if not row & block):
                pair = vectors[upper], vectors[upper + block]
                picks = [size + j - block if j & block else j for j in range(size)]
                for row, shift in ((upper, 0), (upper + block, block)):
                    vectors[row] = self._picked(*pair, (j + shift for j in picks))
        return [Value(vector, rows[0].dtype) for vector in vectors]

    def in_step(self, function: Callable[[Value], Value], pair: Sequence[Value]) -> list[Value]:
        """The function of two vectors, as one twice as wide, so that their steps alternate."""
        width, (first, second) = self.width, (self.spread(x.handle) for x in pair)
        with self._width(2 * width):
            both = function(Value(self._picked(first, second, range(2 * width)), pair[0].dtype))
        halves = (range(start, start + width) for start in (0, width))
        return [Value(self._picked(both.handle, both.handle, x), both.dtype) for x in halves]

    def _picked(self, first: Any, second: Any, lanes: Iterable[int]) -> Any:
        picks = list(lanes)
        mask = ir.Constant(ir.VectorType(INT, len(picks)), picks)
        return self.builder.shuffle_vector(first, second, mask)

    def variable(self, dtype: DType, uniform: bool = False) -> Accessors:
        element, per_lane = scalar_type(dtype), self.width > 0 and not uniform
        slot = self.entry.alloca(ir.VectorType(element, self.width) if per_lane else element)

        def assign(value: Handle) -> None:
            self.builder.store(self.spread(value) if per_lane else value, slot)

        return lambda: self.builder.load(slot), assign

    def workers(self) -> Handle:
        return self.threads

    def parallel(self, count: Handle, cost: Handle) -> Iterator[Handle]:
        total, task = Value(count, int64), Value(self.task, int64)
        each = at_least(Value(cost, int64), 1)
        share = total // (Value(self.threads, int64) * TASKS_PER_THREAD)
        batch = at_least(at_least(at_most(share, MOST_IN_TASK // each), FEWEST_IN_TASK // each), 1)
        fewest = select(total * each < FEWEST_SHARED, total, (total >> TASK_BITS - 1) + 1)
        batch = at_least(batch, fewest)
        with self.builder.if_then((task < 0).handle):
            self.builder.ret(as_value(ceil_divide(total, batch)).handle)
        for index in serial(task * batch, at_most(task * batch + batch, total)):
            yield index.handle

    @contextmanager
    def vector(self, width: int) -> Iterator[Value]:
        """Emit the block once, for `width` lanes. It is given the lane's number."""
        assert not self.width, "lanes do not nest"
        self.width = width
        yield Value(Ramp(WORD(0)), int64)
        self.width, self.mask, self.rest = 0, None, None

    def lanes(self, count: Handle, width: int | None = None) -> Iterator[Handle]:
        width = width or self.default_width
        total = Value(count, int64)
        whole = total & -width
        known = count.constant if isinstance(count, ir.Constant) else None
        if known is None or known >= width:
            for start in serial(0, whole, width):
                with self.vector(width):
                    yield Ramp(start.handle)
        if known is None or known % width:
            with self.when((whole < total).handle), self.vector(width):
                self.rest = (total - whole).handle
                self.mask = self.first_lanes(self.rest, width)
                yield Ramp(whole.handle)

    def wide_lanes(self, count: Index, vectors: int) -> Iterator[Value]:
        """Several vectors at a time, if they divide the count. A long chain of steps, such as
        GELU's, then has others beside it while it waits for each."""
        width = vectors * self.isa.lanes
        divides = isinstance(count, int) and not count % width
        for lane in self.lanes(as_value(count).handle, width if divides else self.isa.lanes):
            yield Value(lane, int64)

    def reduce(
        self,
        count: Handle,
        dtype: DType,
        initial: Handle,
        combine: Callable[[Handle, Handle], Handle],
        terms: Callable[[Handle], list[Handle]],
        results: int,
    ) -> list[Handle]:
        # Two registers of partial sums hide the adder's latency.
        width = max(2 * self.isa.lanes, 16)
        with self.vector(width):
            partials = [self.variable(dtype) for _ in range(results)]
            for _, assign in partials:
                assign(initial)
        for lane in self.lanes(count, width):
            for (partial, assign), value in zip(partials, terms(lane), strict=True):
                value = self.spread(value)
                if self.mask is not None:
                    value = self.builder.select(self.mask, value, self.spread(initial))
                assign(combine(partial(), value))
        return [self._across_lanes(partial(), combine) for partial, _ in partials]

    def _across_lanes(self, total: Any, combine: Callable[[Handle, Handle], Handle]) -> Handle:
        builder = self.builder
        while width := total.type.count // 2:
            halves = [self._picked(total, total, range(x, x + width)) for x in (0, width)]
            with self.vector(width):
                total = combine(*halves)
        return builder.extract_element(total, INT(0))

    @contextmanager
    def repeat_while(self, condition: Callable[[], Handle]) -> Iterator[None]:
        builder = self.builder
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(condition(), body, after)
        builder.position_at_end(body)
        yield
        builder.branch(test)
        builder.position_at_end(after)

    @contextmanager
    def when(self, condition: Handle) -> Iterator[None]:
        builder = self.builder
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(condition, body, after)
        builder.position_at_end(body)
        yield
        builder.branch(after)
        builder.position_at_end(after)

    def fault_unless(self, holds: Handle, member: int, value: Handle, limit: Handle) -> None:
        builder = self.builder
        failed = builder.not_(holds)
        if varies(failed):
            failed = failed if self.mask is None else builder.and_(failed, self.mask)
            bits = builder.zext(builder.bitcast(failed, ir.IntType(self.width)), WORD)
            lane = call(builder, "llvm.cttz.i64", WORD, [bits, BIT(0)])
            failed = builder.icmp_unsigned("!=", bits, WORD(0))
        with builder.if_then(failed, likely=False):
            if varies(holds):
                value = builder.extract_element(self.spread(value), lane)
            claim = builder.cmpxchg(self.error, WORD(0), WORD(member + 1), "seq_cst")
            with builder.if_then(builder.extract_value(claim, 1)):
                for place, number in enumerate((value, limit), 1):
                    builder.store(number, self._address(self.error, WORD, WORD(place)))


def cpu_emitter() -> LlvmEmitter:
    """For tuned kernels, which may name vector widths."""
    emitter = current.get()
    assert isinstance(emitter, LlvmEmitter)
    return emitter
