"""Finding values among others: where they belong, which are distinct, and how often they occur."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Literal

from sampan.core.dtype import INDICES, DTypeName, float32, float64, int32, int64, promote
from sampan.core.errors import DataError, DTypeError, ShapeError, caller_location
from sampan.core.size import identical, product
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike, as_dim
from sampan.ops.checks import require_finite
from sampan.ops.creation import Arange, full, scalar
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.indexing import gather
from sampan.ops.ordering import Search
from sampan.ops.picking import Pick, put
from sampan.ops.selecting import take_along_axis, true_positions
from sampan.ops.slicing import real_axis, unbind
from sampan.ops.sorting import order_of, sort
from sampan.ops.views import Reshape, expand, flatten, moveaxis

__all__ = [
    "bincount",
    "bucketize",
    "histogram",
    "histogram_bin_edges",
    "isin",
    "searchsorted",
    "shard_index",
    "unique",
    "unique_consecutive",
]


def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: Name = None,
    *,
    side: Literal["left", "right"] | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go along the last axis: before its equals, or if `right` after."""
    if side not in (None, "left", "right"):
        raise DataError(f"{caller_location()}: side is left or right, not {side!r}.")
    rows = sorted_sequence if sorter is None else take_along_axis(sorted_sequence, sorter, -1)
    dtype = promote(rows.dtype, values.dtype)
    places = Search(bool(right) or side == "right")(cast(rows, dtype), cast(values, dtype))
    return cast(places, int32 if out_int32 else int64)


def bucketize(
    x: Tensor,
    sorted_sequence: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: Name = None,
) -> Tensor:
    if sorted_sequence.ndim != 1:
        raise ShapeError(f"{caller_location()}: {sorted_sequence.shape} is not one row of bounds.")
    return searchsorted(sorted_sequence, x, out_int32, right)


def isin(
    x: Tensor, test_x: Tensor, assume_unique: bool = False, invert: bool = False, name: Name = None
) -> Tensor:
    ordered = sort(flatten(test_x.detach()))
    found = (searchsorted(ordered, x) < searchsorted(ordered, x, right=True)) & (x == x)
    return ~found if invert else found


def shard_index(
    input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Tensor:
    """Each index counted from the start of one shard, or `ignore_value` if it is in another."""
    if not 0 <= shard_id < nshards:
        raise DataError(
            f"{caller_location()}: shard_id must lie in [0, {nshards}), not {shard_id}."
        )
    size = -(-index_num // nshards)
    # Looking the start up refuses an index outside [0, index_num).
    start = gather(expand(scalar(shard_id * size, input.dtype), [index_num]), flatten(input))
    within = input - start.reshape(input.shape)
    return where((within >= 0) & (within < size), within, ignore_value)


def _entries(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """`x` with the things to compare along its first axis, and the axis that they came from."""
    if axis is None:
        return flatten(x), 0
    return moveaxis(x, axis := real_axis(axis, x), 0), axis


def _as_matrix(entries: Tensor) -> Tensor:
    return Reshape((entries.shape[0], product(entries.shape[1:])))(entries.detach())


class Runs:
    """The runs of equal entries along a tensor's first axis."""

    def __init__(self, entries: Tensor) -> None:
        matrix, positions = _as_matrix(entries), Arange(entries.shape[0])()
        differs = matrix != Pick()(matrix, positions - 1)
        differs = flatten(differs) if identical(matrix.shape[1], 1) else differs.any(1)
        self.is_start = (positions == 0) | differs
        self.starts = true_positions(self.is_start)

    @cached_property
    def numbers(self) -> Tensor:
        """Each entry's run."""
        return cast(self.is_start, int64).cumsum(0) - 1

    def lengths(self) -> Tensor:
        return Search(right=True)(self.numbers, Pick()(self.numbers, self.starts)) - self.starts


def _returned(
    values: Tensor, dtype: DTypeName, *extras: tuple[bool, Callable[[], Tensor]]
) -> Tensor | tuple[Tensor, ...]:
    wanted = [cast(compute(), dtype) for is_wanted, compute in extras if is_wanted]
    return (values, *wanted) if wanted else values


def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeName = "int64",
    sorted: bool = True,
    name: Name = None,
) -> Tensor | tuple[Tensor, ...]:
    """The distinct elements, or entries along an axis, always in order. Each NaN is distinct.

    Then, if asked: where each first occurs, which of them each entry is, and how often they occur.
    """
    entries, axis = _entries(x, axis)
    order = Arange(entries.shape[0])()
    for column in unbind(_as_matrix(entries), 1)[
        ::-1
    ]:  # Stable sorts, the least significant first.
        order = Pick()(order, order_of(Pick()(column, order)))
    runs = Runs(Pick()(entries, order))
    first = Pick()(order, runs.starts)
    return _returned(
        moveaxis(Pick()(entries, first), 0, axis),
        dtype,
        (return_index, lambda: first),
        (return_inverse, lambda: put(runs.numbers, runs.numbers, [order])),
        (return_counts, runs.lengths),
    )


def unique_consecutive(
    x: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeName = "int64",
    name: Name = None,
) -> Tensor | tuple[Tensor, ...]:
    """The first of each run of equal elements, or of equal entries along an axis."""
    entries, axis = _entries(x, axis)
    runs = Runs(entries)
    values = moveaxis(Pick()(entries, runs.starts), 0, axis)
    extras = (return_inverse, lambda: runs.numbers), (return_counts, runs.lengths)
    return _returned(values, dtype, *extras)


def bincount(
    x: Tensor, weights: Tensor | None = None, minlength: DimLike = 0, name: Name = None
) -> Tensor:
    """How often each of 0, 1, 2, ... occurs, or the sum of the weights where it does."""
    if x.dtype not in INDICES:
        raise DTypeError(f"{caller_location()}: bincount takes int32 or int64, not {x.dtype}.")
    if x.ndim != 1 or (weights is not None and weights.shape != x.shape):
        raise ShapeError(
            f"{caller_location()}: bincount takes one axis, and a weight for each number."
        )
    numbers, minlength = x.numpy(), as_dim(minlength)
    if numbers.min(initial=0) < 0 or minlength < 0:
        raise DataError(f"{caller_location()}: bincount takes no negative number or minlength.")
    if weights is None:
        weights = scalar(1, int64)
    elif not weights.dtype.is_float:
        weights = cast(weights, float64)
    length = max(int(numbers.max(initial=-1)) + 1, minlength)
    return put(full([length], 0, weights.dtype), weights, [x], "add")


def _limits(x: Tensor, bins: int, low: float, high: float) -> tuple[Tensor, Tensor]:
    if bins < 1 or not -math.inf < low <= high < math.inf:
        raise DataError(
            f"{caller_location()}: there cannot be {bins} bins from {low} to {high}. "
            "Give at least one, and finite limits in order."
        )
    if low == high and not identical(product(x.shape), 0):
        least, greatest = (require_finite(end, "the data's range") for end in (x.min(), x.max()))
    else:
        least, greatest = scalar(low, x.dtype), scalar(high, x.dtype)
    margin = cast(least == greatest, x.dtype) * 0.5
    return least - margin, greatest + margin


def _real(x: Tensor) -> Tensor:
    return flatten(widen(x) if x.dtype.is_float else cast(x, float64)).detach()


def histogram(
    input: Tensor,
    bins: int = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: Tensor | None = None,
    density: bool = False,
    name: Name = None,
) -> Tensor:
    """Counts in equal bins from `min` to `max`; or if those are equal, over the input's range."""
    x = _real(input)
    low, high = _limits(x, bins, min, max)
    inside = (x >= low) & (x <= high)
    place = cast(where(inside, (x - low) * bins / (high - low), 0), int64)
    weights = scalar(1, int64) if weight is None else cast(flatten(weight), float32)
    places = [where(place < bins, place, bins - 1)]
    totals = put(full([bins], 0, weights.dtype), where(inside, weights, 0), places, "add")
    if not density:
        return totals
    totals = cast(totals, x.dtype)
    return cast(totals / totals.sum() * bins / (high - low), float32)


def histogram_bin_edges(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, name: Name = None
) -> Tensor:
    low, high = _limits(_real(input), bins, min, max)
    return cast(low + (high - low) * cast(Arange(bins + 1)(), low.dtype) / bins, float32)
