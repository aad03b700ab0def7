"""The push: one pass over a batch's occurrences, grouped by row, that sums and updates."""

from collections.abc import Callable

from sampan.core.dtype import float32, int64
from sampan.kernels.buffers import Buffer
from sampan.kernels.loops import (
    Position,
    Variable,
    lanes,
    lanes_are_threads,
    parallel,
    reduce_several,
    repeat_while,
    require_index,
    row_sum,
    serial,
    when,
)
from sampan.kernels.random import random_fraction
from sampan.kernels.registry import kernel
from sampan.kernels.values import Index, Value, as_value, at_least, at_most, greatest, select, sqrt
from sampan.ops.sparse import Push
from sampan.ops.sparse_row import AdaGrad, Field, UpdateRule

# Rows and gradients lie all over memory, and the branches below are too hard to predict for the
# CPU to run ahead to them by itself.
LOOKAHEAD = 12
SHARERS = 32

Terms = Callable[[Value], list[Value]]


@kernel(Push)
def push(op: Push, *tensors: Buffer) -> None:
    _, keys, seed, rows, order, clicks, embed_w_grad, embedx_grad, table = tensors
    rule, (batch, slots, size), [count] = op.rule, embedx_grad.shape, order.shape

    def occurrence(rank: Index) -> Position:
        flat = at_most(at_least(order.get(rank, as_value(rank) < count).to(int64), 0), count - 1)
        return flat // slots, flat % slots

    def row_at(rank: Index) -> Value:
        return rows[occurrence(rank)]

    # The first occurrence of each row does all of that row's work, so sums have one order.
    for [first] in parallel(count, cost=32):
        coming = occurrence(first + LOOKAHEAD)
        for buffer, position in ((table, (rows[coming].to(int64),)), (embedx_grad, coming)):
            for column in (0, buffer.shape[-1] // 2, buffer.shape[-1] - 1):
                buffer.prefetch((*position, column))
        own = row_at(first)
        row, inside = require_index(own, table.shape[0])
        with when(inside & ((first == 0) | (row_at(greatest(first - 1, 0)) != own))):

            def terms(rank: Value) -> list[Value]:
                instance, slot = occurrence(rank)
                return [clicks[instance], embed_w_grad[instance, slot].to(float32)]

            run = _shared_run if lanes_are_threads() else _run
            stop, [click, embed_w] = run(first, lambda x: (x < count) & (row_at(x) == own), terms)
            show = (stop - first).to(float32)
            scale = as_value(batch).to(float32) / (show if rule.show_scale else 1)

            def embedx(j: Index) -> Value:
                total = Variable(0, float32)
                for rank in serial(first, stop):
                    total.value += embedx_grad[(*occurrence(rank), j)].to(float32)
                return total.value * scale

            table[row, Field.SHOW] += show
            table[row, Field.CLICK] += click
            table[row, Field.DELTA_SCORE] += _score(rule, show, click)
            table[row, Field.UNSEEN_DAYS] = 0
            table[row, Field.SLOT] = as_value(occurrence(stop - 1)[1]).to(float32)
            step = _step(rule.embed_w, table, row, Field.EMBED_W_G2SUM)
            table[row, Field.EMBED_W_G2SUM] += step(Field.EMBED_W, embed_w * scale)

            present = table[row, Field.HAS_EMBEDX] != 0
            with when(present):
                step = _step(rule.embedx, table, row, Field.EMBEDX_G2SUM)
                squares = row_sum(size, float32, lambda j: step(Field.EMBEDX + j, embedx(j)))
                table[row, Field.EMBEDX_G2SUM] += squares / as_value(greatest(size, 1)).to(float32)
            score = _score(rule, table[row, Field.SHOW], table[row, Field.CLICK])
            with when(~present & (score >= rule.embedx_threshold)):
                table[row, Field.HAS_EMBEDX] = 1
                for j in lanes(size):
                    fraction = random_fraction(seed[()], keys[row], j)
                    table[row, Field.EMBEDX + j] = (2 * fraction - 1) * rule.initial_range


def _shared_run(
    first: Index, belongs: Callable[[Value], Value], terms: Terms
) -> tuple[Value, list[Value]]:
    """`_run` for a GPU, where one thread would take milliseconds over a frequent key."""
    last, step = Variable(first), Variable(1)
    with repeat_while(lambda: belongs(first + step.value)):
        step.value *= 2
    with repeat_while(lambda: step.value > 1):
        step.value >>= 1
        last.value += select(belongs(last.value + step.value), step.value, 0)
    stop = last.value + 1

    def share(lane: Index) -> list[Value]:
        return _run(first + lane, lambda rank: rank < stop, terms, SHARERS)[1]

    return stop, reduce_several(SHARERS, as_value(0, float32), Value.__add__, share, 2)


def _run(
    first: Index, belongs: Callable[[Value], Value], terms: Terms, step: int = 1
) -> tuple[Value, list[Value]]:
    """Where a row's occurrences stop, and the sums of their two terms."""
    rank, totals = Variable(first), [Variable(0, float32) for _ in range(2)]
    with repeat_while(lambda: belongs(rank.value)):
        for total, term in zip(totals, terms(rank.value), strict=True):
            total.value += term
        rank.value += step
    return rank.value, [total.value for total in totals]


def _score(rule: UpdateRule, show: Value, click: Value) -> Value:
    return rule.nonclk_coeff * (show - click) + rule.click_coeff * click


def _step(
    settings: AdaGrad, table: Buffer, row: Value, g2sum: Field
) -> Callable[[Index, Value], Value]:
    """A function that moves one of the row's weights against its gradient, and returns g^2."""
    initial, (low, high) = settings.initial_g2sum, settings.weight_bounds
    rate = settings.learning_rate * sqrt(initial / (initial + table[row, g2sum]))

    def step(column: Index, grad: Value) -> Value:
        table[row, column] = at_most(at_least(table[row, column] - rate * grad, low), high)
        return grad * grad

    return step
