"""Operators that reduce, scan or sort along axes."""

import math
from collections.abc import Callable
from typing import Any

from sampan import ops
from sampan.core.dtype import DType, int64
from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, direct

_AXES = "X, AxisTensor|AxisTensorList|dim|axis:ints; keep_dim|keepdim, reduce_all"

direct(ops.add_n, "add_n sum", "X:tensors")


def _reduction(name: str) -> Callable[..., Tensor]:
    def reduce(
        x: Tensor,
        axes: list[int] | None,
        keeps: bool = False,
        is_whole: bool = False,
        dtype: DType | None = None,
    ) -> Any:
        reduced = None if is_whole or not axes else axes
        given = x.astype(dtype) if dtype else x
        result = getattr(ops, name)(given, axis=reduced, keepdim=keeps)
        return result.astype(dtype) if dtype else result

    return reduce


declare("pd_op.sum reduce_sum", f"{_AXES}, dtype|out_dtype:dtype")(_reduction("sum"))
declare("mean mean_all reduce_mean", _AXES)(_reduction("mean"))
for name in ("all", "amax", "amin", "any", "max", "min", "prod", "logsumexp"):
    declare(f"{name} reduce_{name}", _AXES)(_reduction(name))


@declare("p_norm", "X; porder, axis, keepdim, asvector, epsilon")
def p_norm(
    x: Tensor,
    order: float = 2,
    axis: int = -1,
    keeps: bool = False,
    is_whole: bool = False,
    gradient_epsilon: float = 0,
) -> Tensor:
    axes, sizes = None if is_whole else axis, x.abs()
    if math.isinf(order):
        return sizes.max(axes, keeps) if order > 0 else sizes.min(axes, keeps)
    if order == 0:
        return (x != 0).astype(x.dtype).sum(axes, keepdim=keeps)
    if order == 2:
        return x.square().sum(axes, keepdim=keeps).sqrt()
    return (sizes**order).sum(axes, keepdim=keeps) ** (1 / order)


@declare("frobenius_norm", _AXES)
def frobenius_norm(x: Tensor, axes: list[int], keeps: bool, is_whole: bool) -> Tensor:
    return _reduction("sum")(x.square(), axes, keeps, is_whole).sqrt()


@declare("squared_l2_norm")
def squared_norm(x: Tensor) -> Tensor:
    return x.square().sum().reshape([1])


@declare("var", "X; axis, keepdim, unbiased, correction")
def variance(x: Tensor, axes: list[int], keeps: bool, unbiased: bool, lost: float = 1) -> Tensor:
    return ops.var(x, axes or None, unbiased, keeps, correction=lost)


@declare("std", "X; axis, keepdim, unbiased, correction")
def deviation(x: Tensor, axes: list[int], keeps: bool, unbiased: bool, lost: float = 1) -> Tensor:
    return variance(x, axes, keeps, unbiased, lost).sqrt()


def _position(name: str) -> Callable[..., Tensor]:
    def find(
        x: Tensor, axis: int, keeps: bool = False, is_flat: bool = False, dtype: DType = int64
    ) -> Any:
        return getattr(ops, name)(x, None if is_flat else axis, keeps, dtype)

    return find


for name in ("max", "min"):
    declare(f"arg{name} arg_{name}", "X, axis:int; keepdims, flatten, dtype:dtype")(
        _position(f"arg{name}")
    )


def _scan(name: str, neutral: float) -> Callable[..., Tensor]:
    def scan(
        x: Tensor,
        axis: int = -1,
        is_flat: bool = False,
        excludes: bool = False,
        reverses: bool = False,
    ) -> Any:
        x, axis = (x.flatten(), 0) if is_flat else (x, axis)
        x = x.flip(axis) if reverses else x
        if excludes:
            rows = x.moveaxis(axis, 0)
            x = ops.concat([ops.full_like(rows[:1], neutral), rows[:-1]]).moveaxis(0, axis)
        result = getattr(ops, name)(x, axis).astype(x.dtype)
        return result.flip(axis) if reverses else result

    return scan


declare("cumsum", "X, axis:int; flatten, exclusive, reverse")(_scan("cumsum", 0))
declare("cumprod", "X; dim, flatten, exclusive, reverse")(_scan("cumprod", 1))
declare("logcumsumexp", "X; axis, flatten, exclusive, reverse")(_scan("logcumsumexp", -math.inf))


@declare("argsort", "X; axis, descending, stable -> Out, Indices")
def sort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Tensor, Tensor]:
    return ops.sort(x, axis, descending, stable), ops.argsort(x, axis, descending, stable)


@declare("topk top_k top_k_v2", "X, K|k:int; axis, largest, sorted -> Out, Indices")
def topk(
    x: Tensor, count: int = 1, axis: int = -1, largest: bool = True, is_sorted: bool = True
) -> tuple[Tensor, ...]:
    return tuple(ops.topk(x, count, axis, largest, is_sorted))


@declare(
    "unique",
    "X; axis, dtype:dtype, is_sorted, return_index, return_inverse, return_counts "
    "-> Out, Indices, Index, Counts",
)
def unique(
    x: Tensor,
    axes: list[int] | None,
    dtype: DType,
    is_sorted: bool,
    gives_first: bool,
    gives_inverse: bool,
    gives_counts: bool,
) -> tuple[Tensor, ...]:
    found, first, inverse, counts = ops.unique(x, True, True, True, (axes or [None])[0], dtype)
    if is_sorted:
        return found, first, inverse, counts
    order = ops.argsort(first)  # Paddle 1.x lists the values as it meets them.
    return found[order], first[order], ops.argsort(order).astype(dtype)[inverse], counts[order]
