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
direct(ops.dist, "dist", "X, Y; p")
direct(ops.renorm, "renorm", "X; p, axis, max_norm")
direct(ops.cummax, "cummax", "x; axis, dtype:dtype -> out, indices")
direct(ops.cummin, "cummin", "x; axis, dtype:dtype -> out, indices")
direct(ops.kthvalue, "kthvalue", "X; k, axis, keepdim -> Out, Indices")
direct(ops.topk, "topk top_k top_k_v2", "X, K|k:size; axis, largest, sorted -> Out, Indices")
direct(ops.mode, "mode", "X; axis, keepdim -> Out, Indices")
direct(ops.histogram, "histogram", "X; bins, min, max, 1|Weight, density")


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


direct(_reduction("sum"), "pd_op.sum reduce_sum", f"{_AXES}, dtype|out_dtype:dtype")
direct(_reduction("nansum"), "nansum", f"{_AXES}, dtype:dtype")
direct(_reduction("mean"), "mean mean_all reduce_mean", _AXES)
for name in ("all", "amax", "amin", "any", "max", "min", "prod", "logsumexp"):
    direct(_reduction(name), f"{name} reduce_{name}", _AXES)


@declare("p_norm", "X; porder, axis, keepdim, asvector, epsilon")
def p_norm(
    x: Tensor,
    order: float = 2,
    axis: int = -1,
    keeps: bool = False,
    is_whole: bool = False,
    gradient_epsilon: float = 0,
) -> Tensor:
    if not is_whole:
        return ops.norm(x, order, axis, keeps)
    return ops.norm(x.flatten(), order, 0).reshape([1] * x.ndim if keeps else [])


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


_POSITION = "X, axis:int; keepdims, flatten, dtype:dtype"
for name in ("max", "min"):
    direct(_position(f"arg{name}"), f"arg{name} arg_{name}", _POSITION)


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


direct(_scan("cumsum", 0), "cumsum", "X, axis:int; flatten, exclusive, reverse")
direct(_scan("cumprod", 1), "cumprod", "X; dim, flatten, exclusive, reverse")
direct(_scan("logcumsumexp", -math.inf), "logcumsumexp", "X; axis, flatten, exclusive, reverse")


@declare("argsort", "X; axis, descending, stable -> Out, Indices")
def sort(
    x: Tensor, axis: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Tensor, Tensor]:
    return ops.sort(x, axis, descending, stable), ops.argsort(x, axis, descending, stable)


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
    found, first, inverse, counts = ops.unique(
        x, True, True, True, axes[0] if axes else None, dtype
    )
    if is_sorted:
        return found, first, inverse, counts
    order = ops.argsort(first)  # Paddle 1.x lists the values as it meets them.
    return found[order], first[order], ops.argsort(order).astype(dtype)[inverse], counts[order]


@declare(
    "unique_consecutive",
    "X; axis, dtype:dtype, return_inverse, return_counts -> Out, Index, Counts",
)
def runs(
    x: Tensor, axes: list[int] | None, dtype: DType, gives_inverse: bool, gives_counts: bool
) -> Tensor | tuple[Tensor, ...]:
    return ops.unique_consecutive(x, True, True, axes[0] if axes else None, dtype)


def _middle(function: Callable[..., Any]) -> Callable[..., Any]:
    def find(x: Tensor, axes: list[int], keeps: bool = True, how: str = "avg") -> Any:
        return function(x, axes[0] if len(axes) == 1 else axes or None, keeps, how)

    return find


direct(_middle(ops.median), "median", "X; axis, keepdim, mode -> Out, MedianIndex")
direct(_middle(ops.nanmedian), "nanmedian", "X; axis, keepdim, mode -> Out, MedianIndex")
