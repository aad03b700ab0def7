"""The kernel language's control flow.

A kernel is one `parallel` loop. Inside it, `lanes` is a loop whose iterations are independent: a
CPU gives them to a vector's lanes and a GPU to a group's threads, so no kernel names a width.
A loop's body may be traced more than once, so it should have no effects in Python.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from sampan.core.dtype import DType, int64
from sampan.kernels.emitter import Handle, current
from sampan.kernels.values import (
    Index,
    Number,
    Value,
    as_value,
    ceil_divide,
    greatest,
    least,
    maximum,
)

Position = tuple[Index, ...]

# A long row is cut into pieces of this many elements, so that threads can share it.
PIECE = 4096

member: ContextVar[int] = ContextVar("member")  # The fused op whose code is being emitted.


class Variable:
    """A value that loops and branches may change."""

    def __init__(self, initial: Number, dtype: DType = int64, uniform: bool = False) -> None:
        self.dtype = dtype
        self._get, self._set = current.get().variable(dtype, uniform)
        self.value = as_value(initial, self.dtype)

    @property
    def value(self) -> Value:
        return Value(self._get(), self.dtype)

    @value.setter
    def value(self, value: Value) -> None:
        self._set(as_value(value, self.dtype).handle)


def sizes(field: Any) -> Position:
    """An op's shape field. By the time a kernel sees it, its symbols have become values."""
    return tuple(field)


def is_one(dim: Index) -> bool:
    return isinstance(dim, int) and dim == 1


def volume(shape: Sequence[Index]) -> Index:
    return math.prod(shape)


def unflatten(flat: Index, shape: Sequence[Index]) -> Position:
    """The row-major position of element `flat`, which must exist."""
    position: list[Index] = []
    for axis in range(len(shape) - 1, -1, -1):
        dim = shape[axis]
        if is_one(dim) or (isinstance(dim, int) and dim == 0):
            position.append(0)
        elif all(map(is_one, shape[:axis])):
            position.append(flat)
        else:
            outer = flat // dim
            position.append(flat - outer * dim)
            flat = outer
    return tuple(position[::-1])


def parallel(*shape: Index, cost: Index = 1) -> Iterator[Position]:
    """Every position in `shape`, in any order. Each is about `cost` elements of work."""
    for flat in current.get().parallel(as_value(volume(shape)).handle, as_value(cost).handle):
        yield unflatten(Value(flat, int64), shape)


def workers() -> Value:
    return Value(current.get().workers(), int64)


def lanes_are_threads() -> bool:
    return current.get().lanes_are_threads


def lanes(count: Index) -> Iterator[Index]:
    if is_one(count):
        yield 0
    else:
        yield from (Value(lane, int64) for lane in current.get().lanes(as_value(count).handle))


def serial(start: Index, stop: Index, step: Index = 1) -> Iterator[Value]:
    """`range`, whose bounds may come from data but are the same in every lane."""
    counter = Variable(start, uniform=True)
    with repeat_while(lambda: counter.value < stop):
        index = counter.value
        yield index
        counter.value = index + step


def each(count: Index, first: Index = 0) -> Iterable[Index]:
    """`count` indices from `first` on, with no loop if there is known to be only one."""
    return [first] if is_one(count) else serial(first, first + count)


def inner_axis(shape: Sequence[Index]) -> int:
    """The last axis that may be longer than 1, which is the one to give to lanes."""
    return max((axis for axis, dim in enumerate(shape) if not is_one(dim)), default=len(shape) - 1)


def pieces(
    shape: Sequence[Index], piece: int = PIECE, cost: Index = 1
) -> Iterator[tuple[Callable[[Index], Position], Index]]:
    """A parallel loop over rows, or pieces of long ones: each lane's position, and how many."""
    axis = inner_axis(shape)
    outer, width, after = shape[: max(axis, 0)], shape[axis] if shape else 1, shape[axis + 1 :]
    whole = isinstance(width, int) and width <= piece
    count = 1 if whole else ceil_divide(width, piece)
    *planes, rows = outer or (1,)
    # Short rows go several to an iteration, which spares each the divisions that find its place.
    work = greatest(least(width, piece) * cost, 1)
    height = 1 if is_one(rows) else greatest(least(rows, PIECE // work), 1)
    for *plane, block, part in parallel(
        *planes, ceil_divide(rows, height), count, cost=height * work
    ):
        first = block * height
        for row in [first] if is_one(height) else serial(first, least(first + height, rows)):

            def position(lane: Index) -> Position:
                leading = (*plane, row)[: len(outer)]
                return (*leading, part * piece + lane, *[0] * len(after))[: len(shape)]

            yield position, width if whole else least(width - part * piece, piece)


def elements(
    shape: Sequence[Index], piece: int = PIECE, cost: Index = 1, pack: int = 1
) -> Iterator[Position]:
    """Every position in `shape`, in parallel and in lanes. A thread may take a `pack` of them."""
    if lanes_are_threads():
        yield from _packs(shape, pack) if pack > 1 else parallel(*shape, cost=cost)
        return
    for position, count in pieces(shape, piece, cost):
        yield from map(position, lanes(count))


def _packs(shape: Sequence[Index], pack: int) -> Iterator[Position]:
    axis = inner_axis(shape)
    for *outer, part in parallel(*shape[:axis], ceil_divide(shape[axis], pack)):
        first, stop = as_value(part * pack), as_value(shape[axis])
        for lane in current.get().pack(first.handle, stop.handle, pack):
            yield (*outer, Value(lane, int64), *[0] * len(shape[axis + 1 :]))


def repeat_while(condition: Callable[[], Value]) -> AbstractContextManager[None]:
    return current.get().repeat_while(lambda: condition().handle)


def reading_ahead() -> AbstractContextManager[None]:
    """Within this, lanes read on through memory that is not in cache."""
    return current.get().reading_ahead()


def when(condition: Value) -> AbstractContextManager[None]:
    """A branch on a condition that is the same in every lane."""
    return current.get().when(condition.handle)


def reduce(
    count: Index,
    initial: Value,
    combine: Callable[[Value, Value], Value],
    term: Callable[[Index], Value],
) -> Value:
    """`term` of 0 to count - 1, computed in lanes and combined. `initial` must be neutral."""
    return reduce_several(count, initial, combine, lambda lane: [term(lane)], 1)[0]


def reduce_several(
    count: Index,
    initial: Value,
    combine: Callable[[Value, Value], Value],
    terms: Callable[[Index], Sequence[Value]],
    results: int,
) -> list[Value]:
    """`reduce` for each of `results` terms, in one pass."""
    dtype, emitter = initial.dtype, current.get()

    def combine_handles(x: Handle, y: Handle) -> Handle:
        return combine(Value(x, dtype), Value(y, dtype)).handle

    def term_handles(lane: Handle) -> list[Handle]:
        return [term.handle for term in terms(Value(lane, int64))]

    size = as_value(count).handle
    totals = emitter.reduce(size, dtype, initial.handle, combine_handles, term_handles, results)
    return [Value(total, dtype) for total in totals]


def row_sum(count: Index, dtype: DType, term: Callable[[Index], Value]) -> Value:
    return reduce(count, as_value(0, dtype), Value.__add__, term)


def row_max(count: Index, dtype: DType, term: Callable[[Index], Value]) -> Value:
    return reduce(count, as_value(-math.inf, dtype), maximum, term)


def require(holds: Value, value: Index = 0, limit: Index = 0) -> None:
    """Unless this holds, the step ends in the op's `fault(value, limit)`. The kernel runs on."""
    numbers = (as_value(value).handle, as_value(limit).handle)
    current.get().fault_unless(holds.handle, member.get(), *numbers)


def require_index(index: Value, limit: Index) -> tuple[Value, Value]:
    """The index as an int64, and whether it is inside [0, limit), which it is required to be."""
    index = index.to(int64)
    inside = (index >= 0) & (index < limit)
    require(inside, index, limit)
    return index, inside
