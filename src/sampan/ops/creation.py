"""Ops that make a tensor from nothing but sizes, and counter-based random numbers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import field
from functools import lru_cache
from typing import Any

import numpy as np

from sampan.core.device import Device, current_device
from sampan.core.dtype import (
    NUMBERS,
    DType,
    DTypeName,
    HostArray,
    as_dtype,
    boolean,
    default_dtype,
    float32,
    float64,
    int64,
    uint64,
)
from sampan.core.errors import ShapeError, caller_location
from sampan.core.mode import mode
from sampan.core.op import Form, Op
from sampan.core.registry import op
from sampan.core.size import Dim, Shape, Size, is_negative
from sampan.core.spec import Spec
from sampan.core.tensor import Name, Tensor, shared_tensor
from sampan.ops.arguments import DimsLike, as_dims
from sampan.ops.samples import SHAPES, Draw, Sample
from sampan.ops.spellings import takes_sizes
from sampan.ops.views import expand

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]

Number = float | Size | Tensor


@op
class Full(Op):
    """One number, everywhere."""

    shape: Shape
    dtype: DType
    value: float = field(compare=False)
    # Compared in the value's place, since -0.0 == 0.0 and NaN != NaN.
    spelling: str = field(init=False, repr=False)
    form = Form.INDEXED
    sizes = ("shape",)

    def __post_init__(self) -> None:
        object.__setattr__(self, "spelling", repr(self.value))

    def infer(self) -> Spec:
        return Spec(self.shape, self.dtype)

    def reference(self) -> HostArray:
        return np.full(self.shape, self.value, self.dtype.host)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in SHAPES:
            yield (cls(shape, draw.dtype, draw().item()),)


@op
class Extent(Op):
    """A dimension's size as a number."""

    size: Dim
    dtype: DType
    form = Form.INDEXED
    sizes = ("size",)
    dtypes = NUMBERS

    def infer(self) -> Spec:
        return Spec((), self.dtype)

    def reference(self) -> HostArray:
        return np.asarray(self.size)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield (cls(37, draw.dtype),)


@op
class Arange(Op):
    """0, 1, ..., count - 1."""

    count: Dim
    form = Form.INDEXED
    sizes = ("count",)
    dtypes = (int64,)

    def infer(self) -> Spec:
        return Spec((self.count,), int64)

    def reference(self) -> HostArray:
        return np.arange(int(self.count))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield from [(cls(0),), (cls(17),), (cls(20_001),)]


GOLDEN_GAMMA = 0x9E3779B97F4A7C15
SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
MURMUR_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))


def random_fraction(stream: HostArray, row: HostArray, column: HostArray) -> HostArray:
    """The number in [0, 1), with 24 random bits, at a row and column of a uint64 `stream`.

    SplitMix64 turns the stream and the row into two keys. Two keyed rounds of MurmurHash3's
    finaliser then mix the column, in 32 bits because that is what vector units multiply.
    """
    key = _mix(stream + (row.astype(np.uint64) + 1) * np.uint64(GOLDEN_GAMMA), SPLITMIX_ROUNDS)
    bits = _mix(column.astype(np.uint32) + key.astype(np.uint32), MURMUR_ROUNDS)
    bits = _mix(bits ^ (key >> 32).astype(np.uint32), MURMUR_ROUNDS)
    return np.asarray((bits >> 8) * 2.0**-24)


def _mix(bits: HostArray, rounds: Sequence[tuple[int, int]]) -> HostArray:
    for shift, multiplier in rounds:
        bits = (bits ^ (bits >> shift)) * bits.dtype.type(multiplier)
    return bits


@op
class Uniform(Op):
    """float32 in [0, 1): a function of the stream and the element's position, and nothing else."""

    shape: Shape
    form = Form.INDEXED
    sizes = ("shape",)
    dtypes = (uint64,)

    def infer(self, stream: Spec) -> Spec:
        if stream.shape:
            raise ShapeError(f"takes one number as its stream, not {stream}.")
        return Spec(self.shape, float32)

    def reference(self, stream: HostArray) -> HostArray:
        shape = tuple(map(int, self.shape))
        rows, columns = np.arange(math.prod(shape[:-1])), np.arange(math.prod(shape[-1:]))
        return random_fraction(stream, rows[:, None], columns).reshape(shape)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for shape in SHAPES:
            yield cls(shape), draw()


def scalar(value: float | Size, dtype: DType) -> Tensor:
    """A number as a tensor. An integer that `dtype` cannot hold wraps round."""
    if isinstance(value, Size):
        return Extent(value, dtype)()
    # In a graph the number is a literal that rewrites can see. Eagerly it is data, so that each
    # new number does not compile a new kernel.
    rounded = _rounded(value, dtype)
    return Full((), dtype, rounded.item())() if mode.capture else shared_tensor(rounded)


@np.errstate(all="ignore")
def _rounded(value: float, dtype: DType) -> HostArray:
    return np.asarray(value).astype(dtype.host)


def constant(value: float | Size, dtype: DType) -> Tensor:
    """A `scalar` that is only read, so that a loop can use the same one each time round."""
    # Floating zeros are equal, whatever their signs.
    if mode.capture or isinstance(value, Size) or (not value and math.copysign(1, value) < 0):
        return scalar(value, dtype)
    return _remembered(value, dtype, current_device())


@lru_cache(maxsize=512, typed=True)
def _remembered(value: float, dtype: DType, device: Device) -> Tensor:
    return scalar(value, dtype)


def as_shape(shape: DimsLike) -> Shape:
    dims = as_dims(shape)
    if any(map(is_negative, dims)):
        raise ShapeError(f"{caller_location()}: the shape {list(dims)} has a negative size.")
    return dims


def full(
    shape: DimsLike, fill_value: Number | str, dtype: DTypeName | None = None, name: Name = None
) -> Tensor:
    dims = as_shape(shape)
    if dtype is None:
        dtype = boolean if isinstance(fill_value, bool | np.bool_) else default_dtype()
    dtype = as_dtype(dtype)
    if isinstance(fill_value, Tensor):
        return expand(fill_value.detach().astype(dtype).reshape([]), dims).clone()
    number = float(fill_value) if isinstance(fill_value, str) else fill_value
    if not isinstance(number, Size):
        number = _rounded(number, dtype).item()
        if mode.capture:
            return Full(dims, dtype, number)()
    return expand(constant(number, dtype), dims).clone()


@takes_sizes
def zeros(shape: DimsLike, dtype: DTypeName | None = None, name: Name = None) -> Tensor:
    return full(shape, 0, dtype)


@takes_sizes
def ones(shape: DimsLike, dtype: DTypeName | None = None, name: Name = None) -> Tensor:
    return full(shape, 1, dtype)


def new_full(
    x: Tensor, shape: DimsLike, fill_value: Number, dtype: DTypeName | None = None
) -> Tensor:
    return full(shape, fill_value, x.dtype if dtype is None else dtype)


@takes_sizes
def new_zeros(x: Tensor, shape: DimsLike, dtype: DTypeName | None = None) -> Tensor:
    return new_full(x, shape, 0, dtype)


@takes_sizes
def new_ones(x: Tensor, shape: DimsLike, dtype: DTypeName | None = None) -> Tensor:
    return new_full(x, shape, 1, dtype)


def full_like(
    x: Tensor, fill_value: Number, dtype: DTypeName | None = None, name: Name = None
) -> Tensor:
    return new_full(x, x.shape, fill_value, dtype)


def zeros_like(x: Tensor, dtype: DTypeName | None = None, name: Name = None) -> Tensor:
    return full_like(x, 0, dtype)


def ones_like(x: Tensor, dtype: DTypeName | None = None, name: Name = None) -> Tensor:
    return full_like(x, 1, dtype)


# No result may depend on what memory held before.
empty, empty_like, new_empty = zeros, zeros_like, new_zeros


def arange(
    start: Number = 0,
    end: Number | None = None,
    step: Number = 1,
    dtype: DTypeName | None = None,
    name: Name = None,
) -> Tensor:
    given = (0, start, step) if end is None else (start, end, step)
    numbers: list[Any] = [x.item() if isinstance(x, Tensor | np.generic) else x for x in given]
    first, last, stride = numbers
    if stride == 0:
        raise ShapeError(f"{caller_location()}: arange never ends with a step of 0.")
    fractional = any(isinstance(number, float) for number in numbers)
    span, pace = (last - first, stride) if stride > 0 else (first - last, -stride)
    count = math.ceil(span / pace) if fractional else (span + pace - 1) // pace
    steps = Arange(0 if is_negative(count) else count)()
    steps = steps.astype(float64) if fractional else steps
    steps = steps if stride == 1 else steps * stride
    steps = steps + first if isinstance(first, Size) or first else steps
    return steps.astype((default_dtype() if fractional else int64) if dtype is None else dtype)
