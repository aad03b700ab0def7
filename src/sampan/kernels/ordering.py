"""Kernels that sort and search. They compare integer keys, so one code serves every dtype."""

import operator
from collections.abc import Callable

from sampan.core.dtype import float64, int32, int64, uint32, uint64
from sampan.kernels.buffers import Buffer
from sampan.kernels.loops import (
    Position,
    Variable,
    elements,
    lanes,
    parallel,
    reduce,
    repeat_while,
    serial,
    when,
)
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value, at_most, least, select
from sampan.ops.ordering import MERGES, MOST_LEADING, SHORT_ROW, Leading, Merge, Order, Search

DIGIT_BITS = 8
BLOCK = 64  # Elements that `leading` passes over at once if none of them can enter.
LOW_WORD = (1 << 32) - 1
GREATEST = (1 << 63) - 1


def _key(x: Value, descending: bool = False) -> Value:
    """An int64 that orders as x does. It fits an int32 if x has no more bits than that."""
    if x.dtype.is_float:
        signed = int64 if x.dtype is float64 else int32
        greatest = (1 << 8 * signed.bytes - 1) - 1
        bits = (x + 0.0).bits_as(signed)  # The sum turns -0 into 0.
        key = select(x != x, greatest, select(bits < 0, bits ^ greatest, bits))
    elif x.dtype in (uint32, uint64):
        key = x.bits_as(int64 if x.dtype is uint64 else int32) ^ -(1 << 8 * x.dtype.bytes - 1)
    else:
        key = x
    return key.to(int64) ^ -1 if descending else key.to(int64)


@kernel(Order)
def order(op: Order, x: Buffer, result: Buffer) -> None:
    count = as_value(x.shape[-1])
    for row in parallel(*x.shape[:-1], cost=32 * count):
        with when(count <= SHORT_ROW):
            _count_ranks(op, x, result, row)
        with when(count > SHORT_ROW):
            _radix_sort(op, x, result, row)
        for i in lanes(count):
            result[(1, *row, i)] = 0


def _count_ranks(op: Order, x: Buffer, result: Buffer, row: Position) -> None:
    count, keys = x.shape[-1], Buffer.local(int64, SHORT_ROW)
    for i in lanes(count):
        keys[i] = _key(x[(*row, i)], op.descending)
    for i in lanes(count):
        own, rank = keys[i], Variable(0)
        for j in serial(0, count):
            rank.value += ((keys[j] < own) | (keys[j] == own) & (j < i)).to(int64)
        result[(0, *row, rank.value)] = i


def _radix_sort(op: Order, x: Buffer, result: Buffer, row: Position) -> None:
    """From the lowest digit up, on entries that hold 32 bits of a key above its position.

    So a pass reads memory in order. A 64-bit key takes a round for each half.
    """
    count, rounds = x.shape[-1], 2 if x.dtype.bytes == 8 else 1
    side = Variable(0)  # Passes go back and forth between the result's two halves.
    starts = Buffer.local(int64, 1 << DIGIT_BITS)

    def entry(i: Index) -> Value:
        return result[(side.value, *row, i)]

    for turn in serial(0, rounds):
        sign = select(turn == rounds - 1, 1 << 31, 0)
        for i in lanes(count):
            position = select(turn == 0, i, entry(i) & LOW_WORD) if rounds > 1 else i
            word = _key(x[(*row, position)], op.descending) >> 32 * turn ^ sign
            result[(side.value, *row, i)] = word << 32 | position
        first = entry(0)
        varying = reduce(count, as_value(0), operator.or_, lambda i: entry(i) ^ first)
        for shift in serial(32, 64, DIGIT_BITS):

            def digit(bits: Value) -> Value:
                return bits >> shift & (1 << DIGIT_BITS) - 1

            with when(digit(varying) != 0):
                for i in lanes(1 << DIGIT_BITS):
                    starts[i] = 0
                for i in serial(0, count):
                    starts[digit(entry(i))] += 1
                before = Variable(0)
                for i in serial(0, 1 << DIGIT_BITS):
                    starts[i], before.value = before.value, before.value + starts[i]
                for i in serial(0, count):
                    moving = entry(i)
                    place = starts[digit(moving)]
                    result[(1 - side.value, *row, place)], starts[digit(moving)] = moving, place + 1
                side.value = 1 - side.value
    for i in lanes(count):
        result[(0, *row, i)] = entry(i) & LOW_WORD


@kernel(Merge)
def merge(op: Merge, x: Buffer, order: Buffer, result: Buffer) -> None:
    """An element's place is the number that come before it in each of the runs."""
    length = x.shape[-1]
    for *row, i in elements(x.shape, cost=64):

        def key(place: Index, exists: Value) -> Value:
            position = order.get((*row, place), exists)
            inside = exists & (position >= 0) & (position < length)
            return _key(x.get((*row, position), inside), op.descending)

        bits = Variable(0, uniform=True)
        with repeat_while(lambda: as_value(1) << bits.value < length):
            bits.value += 1
        run, span = (as_value(1) << bits.value * n // MERGES for n in (op.level, op.level + 1))
        first, own = -span & i, key(i, as_value(i) < length)
        place = Variable(first + (run - 1 & i))
        for offset in serial(0, span, run):
            start = first + offset

            def precedes(count: Value) -> Value:
                exists = (count <= run) & (start + count <= length) & (start != -run & i)
                met = key(start + count - 1, exists)
                return exists & ((met < own) | (met == own) & (start < i))

            place.value += _how_many(run, precedes)
        result[(*row, place.value)] = order[(*row, i)]


def _how_many(first_step: Value, all_pass: Callable[[Value], Value]) -> Value:
    """Bisection by steps that halve, which are the same in every lane."""
    found, step = Variable(0), Variable(first_step, uniform=True)
    with repeat_while(lambda: step.value > 0):
        further = found.value + step.value
        found.value = select(all_pass(further), further, found.value)
        step.value >>= 1
    return found.value


@kernel(Leading)
def leading(op: Leading, x: Buffer, result: Buffer) -> None:
    """The best so far are kept in order. Soon few elements beat the last of them."""
    length = x.shape[-1]
    for row in parallel(*x.shape[:-1], cost=length):

        def key(i: Index) -> Value:
            return _key(x[(*row, i)], op.descending)

        keys, positions = Buffer.local(int64, MOST_LEADING), Buffer.local(int64, MOST_LEADING)
        for i in lanes(op.count):
            keys[i], positions[i] = GREATEST, 0
        for start in serial(0, length, BLOCK):
            width = least(length - start, BLOCK)
            best = reduce(width, as_value(GREATEST), at_most, lambda i: key(start + i))
            with when((start < op.count) | (best < keys[op.count - 1])):
                for i in serial(start, start + width):
                    own = key(i)
                    with when((i < op.count) | (own < keys[op.count - 1])):
                        _insert(keys, positions, least(i, op.count - 1), own, i)
        for i in lanes(op.count):
            result[(*row, i)] = positions[i]


def _insert(keys: Buffer, positions: Buffer, last: Index, key: Value, position: Value) -> None:
    place = Variable(last)
    with repeat_while(
        lambda: (place.value > 0) & (keys.get(place.value - 1, place.value > 0) > key)
    ):
        here = place.value
        keys[here], positions[here], place.value = keys[here - 1], positions[here - 1], here - 1
    keys[place.value], positions[place.value] = key, position


@kernel(Search)
def search(op: Search, position: Position, rows: Buffer, values: Buffer) -> Value:
    row, length = position[: len(rows.shape) - 1], rows.shape[-1]
    wanted, step = _key(values[position]), Variable(1, uniform=True)
    with repeat_while(lambda: step.value * 2 <= length):
        step.value *= 2

    def all_pass(count: Value) -> Value:
        met = _key(rows.get((*row, count - 1), inside := count <= length))
        return inside & (met <= wanted if op.right else met < wanted)

    return _how_many(step.value, all_pass)
