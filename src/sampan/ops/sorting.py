"""Sorting, and the elements found by it. Every sort is stable, and puts NaN after all numbers."""

from typing import NamedTuple

from sampan.core.errors import ShapeError, caller_location
from sampan.core.size import Dim
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimLike, as_dim
from sampan.ops.creation import Arange
from sampan.ops.ordering import MOST_LEADING, Leading, Order, Search
from sampan.ops.selecting import take_along_axis
from sampan.ops.slicing import section
from sampan.ops.views import Reshape, along, axis_of, flatten, moveaxis

__all__ = ["argsort", "kthvalue", "mode", "msort", "sort", "topk"]


class Found(NamedTuple):
    values: Tensor
    indices: Tensor


def _rows(x: Tensor, axis: int) -> Tensor:
    """`x` with the axis last."""
    return moveaxis(x, axis, -1) if x.ndim else flatten(x)


def _unrows(rows: Tensor, x: Tensor, axis: int) -> Tensor:
    return moveaxis(rows, -1, axis) if x.ndim else Reshape(())(rows)


def _found(x: Tensor, positions: Tensor, axis: int, keepdim: bool = True) -> Found:
    """The elements at `positions`, whose last axis stands for `axis`."""
    pair = take_along_axis(_rows(x, axis), positions, -1), positions
    if keepdim:
        return Found(*(_unrows(each, x, axis) for each in pair))
    return Found(*map(Reshape(along(x.shape, axis_of(axis, x.ndim))), pair))


def order_of(rows: Tensor, descending: bool = False) -> Tensor:
    return Order(bool(descending))(rows)[0]


def _first(rows: Tensor, count: Dim, descending: bool) -> Tensor:
    if not 1 <= count <= rows.shape[-1]:
        raise ShapeError(
            f"{caller_location()}: k is {count}, but the axis has {rows.shape[-1]} elements. "
            "It must lie between 1 and that."
        )
    if isinstance(count, int) and count <= MOST_LEADING:
        return Leading(bool(descending), count)(rows)
    return section(order_of(rows, descending), rows.ndim - 1, 0, count)


def argsort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: Name = None
) -> Tensor:
    return _unrows(order_of(_rows(x, axis), descending), x, axis)


def sort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False, name: Name = None
) -> Tensor:
    return _found(x, order_of(_rows(x, axis), descending), axis).values


def msort(input: Tensor) -> Tensor:
    return sort(input, 0)


def topk(
    x: Tensor,
    k: DimLike,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: Name = None,
) -> Found:
    """The `k` greatest or least along an axis, by default the last. They always come in order."""
    axis = -1 if axis is None else axis
    return _found(x, _first(_rows(x, axis), as_dim(k), largest), axis)


def kthvalue(
    x: Tensor, k: DimLike, axis: int | None = None, keepdim: bool = False, name: Name = None
) -> Found:
    """The `k`th least, counted from 1."""
    axis = -1 if axis is None else axis
    return _found(x, _first(_rows(x, axis), as_dim(k), False)[..., -1:], axis, keepdim)


def mode(x: Tensor, axis: int = -1, keepdim: bool = False, name: Name = None) -> Found:
    """The least of the commonest values, and the last place where it stands."""
    rows = _rows(x.detach(), axis)
    order = order_of(rows)
    ordered = take_along_axis(rows, order, -1)
    equal_before = Arange(rows.shape[-1])() - Search(right=False)(ordered, ordered)
    return _found(x, take_along_axis(order, _first(equal_before, 1, True), -1), axis, keepdim)
