"""Medians and quantiles. Those named `nan...` skip NaN, and the others give it if they meet it."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from sampan.core.dtype import float32, float64, int64
from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.size import Shape, identical, product
from sampan.core.tensor import Name, Tensor, to_tensor
from sampan.ops.elementwise import cast, where
from sampan.ops.selecting import take_along_axis
from sampan.ops.sorting import Found, order_of
from sampan.ops.views import Axes, Reshape, axes_of, moveaxis

__all__ = ["median", "nanmedian", "nanquantile", "quantile"]

Middle = Literal["avg", "min"]
Interpolation = Literal["linear", "lower", "higher", "midpoint", "nearest"]
Fractions = float | Sequence[float] | Tensor


class Ranked:
    """A tensor as rows, each of the elements that reduce to one result, and their order."""

    def __init__(self, x: Tensor, axis: Axes | None, keepdim: bool, skips_nan: bool) -> None:
        chosen = [] if axis is None else axes_of(axis, x.ndim)
        axes = sorted(set(chosen)) if chosen and x.ndim else list(range(x.ndim))
        kept = tuple(dim for i, dim in enumerate(x.shape) if i not in axes)
        length = product(x.shape[each] for each in axes)
        if identical(length, 0):
            raise ShapeError(f"{caller_location()}: an empty axis of {x.shape} has no quantiles.")
        ones = tuple(1 if i in axes else dim for i, dim in enumerate(x.shape))
        self.shape: Shape = ones if keepdim else kept
        self.rows = Reshape((*kept, length))(moveaxis(x, axes, range(len(kept), x.ndim)))
        self.order = order_of(self.rows)
        # NaN comes last. So where it is the answer, every rank is moved to the first of them.
        numbers = (self.rows == self.rows).sum(-1, keepdim=True)
        self.is_nan = numbers == 0 if skips_nan else numbers < length
        self.first = where(self.is_nan, numbers, 0)
        self.span = where(self.is_nan, 0, numbers - 1)

    def at(self, ranks: Tensor) -> Found:
        """The elements at `ranks`, which run from 0 to `span` along their last axis."""
        positions = take_along_axis(self.order, self.first + ranks, -1)
        return Found(take_along_axis(self.rows, positions, -1), positions)


def _require_one_of(choices: object, name: str, given: str) -> None:
    if given not in get_args(choices):
        raise DataError(
            f"{caller_location()}: {name} is one of {get_args(choices)}, not {given!r}."
        )


def _median(ranked: Ranked, mode: Middle) -> Found:
    _require_one_of(Middle, "mode", mode)
    values, positions = ranked.at(ranked.span // 2)
    if mode == "avg":
        dtype = values.dtype if values.dtype.is_float else float32
        pair = values, ranked.at((ranked.span + 1) // 2).values
        lower, upper = (cast(each, dtype.wide) for each in pair)
        values = cast(lower * 0.5 + upper * 0.5, dtype)
    return Found(*map(Reshape(ranked.shape), (values, positions)))


def median(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    mode: Middle = "avg",
    name: Name = None,
) -> Tensor | Found:
    """The mean of the middle two, or the lesser. Along one axis, "min" also gives its index."""
    found = _median(Ranked(x, axis, keepdim, skips_nan=False), mode)
    return found if mode == "min" and isinstance(axis, int) else found.values


def nanmedian(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    mode: Middle = "avg",
    name: Name = None,
) -> Tensor | Found:
    """Like `median`. The index for a row that is all NaN is -1."""
    ranked = Ranked(x, axis, keepdim, skips_nan=True)
    values, positions = _median(ranked, mode)
    if mode == "min" and isinstance(axis, int):
        return Found(values, where(Reshape(ranked.shape)(ranked.is_nan), -1, positions))
    return cast(values, x.dtype)


def _quantile(ranked: Ranked, q: Fractions, interpolation: Interpolation) -> Tensor:
    _require_one_of(Interpolation, "interpolation", interpolation)
    given = q.tolist() if isinstance(q, Tensor) else q
    fractions = list(given) if isinstance(given, Iterable) else [given]
    if not fractions or not all(0 <= each <= 1 for each in fractions):
        raise DataError(f"{caller_location()}: q must lie between 0 and 1, but is {given}.")
    dtype = ranked.rows.dtype if ranked.rows.dtype.is_float else float32
    exact = cast(ranked.span, float64) * to_tensor(fractions, float64)
    below = cast(exact, int64)
    beyond = exact - cast(below, float64)
    above = below + cast(beyond > 0, int64)
    if interpolation in ("linear", "midpoint"):
        lower, upper = (cast(ranked.at(each).values, dtype.wide) for each in (below, above))
        weight = cast(beyond, dtype.wide) if interpolation == "linear" else 0.5
        values = where(below == above, lower, lower + (upper - lower) * weight)
    else:
        rank = {"lower": below, "higher": above}.get(interpolation)
        values = ranked.at(cast(exact.round(), int64) if rank is None else rank).values
    leading = (len(fractions),) if len(fractions) > 1 else ()
    return Reshape(leading + ranked.shape)(moveaxis(cast(values, dtype), -1, 0))


def quantile(
    x: Tensor,
    q: Fractions,
    axis: Axes | None = None,
    keepdim: bool = False,
    interpolation: Interpolation = "linear",
    name: Name = None,
) -> Tensor:
    """With more than one `q`, the result has a first axis for them."""
    return _quantile(Ranked(x, axis, keepdim, skips_nan=False), q, interpolation)


def nanquantile(
    x: Tensor,
    q: Fractions,
    axis: Axes | None = None,
    keepdim: bool = False,
    interpolation: Interpolation = "linear",
) -> Tensor:
    return _quantile(Ranked(x, axis, keepdim, skips_nan=True), q, interpolation)
