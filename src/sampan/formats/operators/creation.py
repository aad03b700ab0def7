"""Operators that make tensors from numbers and shapes, or pass one on as it is."""

from typing import Any

import numpy as np

from sampan import ops
from sampan.core.dtype import DType, float32, int32, int64
from sampan.core.size import Dim
from sampan.core.tensor import Tensor, to_tensor
from sampan.formats.operators.declaration import declare, direct

_SHAPE = "ShapeTensor|ShapeTensorList|shape:sizes"

direct(ops.linspace, "linspace", "Start:number, Stop:number, Num:int; dtype:dtype")
direct(ops.logspace, "logspace", "Start:number, Stop:number, Num:int, Base:number; dtype:dtype")
direct(ops.tril_indices, "tril_indices", "; rows, cols, offset, dtype:dtype -> out")
direct(ops.triu_indices, "triu_indices", "; row, col, offset, dtype:dtype -> out")
direct(ops.zeros, "zeros", "; shape:sizes, dtype:dtype")
direct(ops.ones, "ones", "; shape:sizes, dtype:dtype")
direct(ops.zeros_like, "zeros_like fill_zeros_like fill_zeros_like2 empty_like", "X; dtype:dtype")
direct(ops.ones_like, "ones_like", "X; dtype:dtype")
direct(ops.numel, "numel size", "Input")
direct(ops.randperm, "randperm", "; n, dtype:dtype")
direct(ops.is_empty, "is_empty")
direct(ops.bernoulli, "bernoulli")
direct(ops.multinomial, "multinomial", "X, num_samples:int; replacement")


@declare("assign share_data memcpy memcpy_d2h memcpy_h2d shadow_feed assign_array", "X")
def identity(x: Any) -> Any:
    return x


@declare(
    "print",
    "In; message, first_n, summarize, print_phase, is_forward, print_tensor_name, "
    "print_tensor_type, print_tensor_shape, print_tensor_layout, print_tensor_lod",
)
def unprinted(x: Tensor, *settings: object) -> Tensor:
    """A debugging aid that was left in the program. Nothing is printed."""
    return x


@declare("assign_out depend", "X, Dep:tensors")
def assign_out(x: Tensor, others: list[Tensor]) -> Tensor:
    return x


@declare("shape", "Input")
def shape(x: Tensor) -> Tensor:
    return ops.shape(x).astype(int32)


@declare("shape64", "Input")
def shape64(x: Tensor) -> Tensor:
    return ops.shape(x).astype(int64)


@declare("full fill_constant empty", f"; ValueTensor|value, {_SHAPE}, dtype:dtype, str_value")
@declare("full_with_tensor", "value, shape:sizes; dtype:dtype")
def full(value: Any, shape: list[Dim], dtype: DType = float32, text: str = "") -> Tensor:
    if isinstance(value, Tensor):
        return value.astype(dtype).reshape([]).expand(shape)
    if text:  # It holds the digits that the float32 attribute loses.
        value = int(text) if text.lstrip("-").isdecimal() else float(text)
    return ops.full(shape, _as_element(value or 0, dtype), dtype)


def _as_element(value: float, dtype: DType) -> float:
    """An integer that was stored as a float may have been rounded past its dtype's limit."""
    if dtype.kind in ("float", "bool"):
        return value if dtype.is_float else bool(value)
    limits = np.iinfo(dtype.host)
    return int(max(limits.min, min(value, limits.max)))


@declare("pd_op.empty", "shape:sizes; dtype:dtype")
def empty(shape: list[Dim], dtype: DType = float32) -> Tensor:
    return ops.zeros(shape, dtype)


@declare("full_like fill_any_like fill_any pd_op.fill", "X, value:number; dtype:dtype")
def full_like(x: Tensor, value: float | Tensor, dtype: DType | None) -> Tensor:
    return full(value, x.shape, dtype or x.dtype)


@declare(
    "full_batch_size_like fill_constant_batch_size_like",
    "Input; shape, value, dtype:dtype, str_value, input_dim_idx, output_dim_idx",
)
def full_with_batch_size(
    x: Tensor,
    shape: list[Dim],
    value: float,
    dtype: DType = float32,
    text: str = "",
    source: int = 0,
    target: int = 0,
) -> Tensor:
    return full(value, [*shape[:target], x.shape[source], *shape[target + 1 :]], dtype, text)


@declare("full_int_array", "; value, dtype:dtype")
def int_array(values: list[int], dtype: DType) -> Tensor:
    return to_tensor(values, dtype)


@declare(
    "assign_value",
    "output; shape, dtype:dtype, values, fp32_values, fp64_values, int32_values, int64_values, "
    "bool_values",
)
def literal(
    target: Tensor | None,
    shape: list[int],
    dtype: DType,
    values: list[float] | None,
    floats: list[float] | None,
    doubles: list[float] | None,
    ints: list[int] | None,
    longs: list[int] | None,
    bools: list[bool] | None,
) -> Tensor:
    given = values or floats or doubles or ints or longs or bools or []
    return to_tensor(np.array(given).reshape(shape), dtype)


@declare("eye", "num_rows:size, num_columns:size; dtype:dtype")
def eye(rows: float, columns: float = -1, dtype: DType = float32) -> Tensor:
    return ops.eye(_whole(rows), _whole(rows if columns == -1 else columns), dtype)


def _whole(number: Any) -> Any:
    return int(number) if isinstance(number, float) else number


@declare("arange range", "Start, End, Step; dtype:dtype")
def arange(start: Tensor, end: Tensor, step: Tensor, dtype: DType | None) -> Tensor:
    return ops.arange(start.item(), end.item(), step.item(), dtype or start.dtype)


@declare("uniform uniform_random", f"{_SHAPE}, min:float, max:float; dtype:dtype, seed, diag_val")
def uniform(
    shape: list[Dim], low: float, high: float, dtype: DType, seed: int, diagonal: float
) -> Tensor:
    return ops.uniform(shape, dtype, low, high, seed)


@declare("gaussian gaussian_random", f"{_SHAPE}; mean, std, dtype:dtype")
def gaussian(shape: list[Dim], mean: float, deviation: float, dtype: DType) -> Tensor:
    return ops.randn(shape, dtype) * deviation + mean


@declare("randint", f"{_SHAPE}; low, high, dtype:dtype")
def randint(shape: list[Dim], low: int, high: int, dtype: DType) -> Tensor:
    return ops.randint(low, high, shape).astype(dtype)
