"""Ops that make a tensor from nothing but sizes, and counter-based random numbers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import field

import numpy as np

from sampan.core.dtype import (
    NUMBERS,
    DType,
    DTypeName,
    HostArray,
    as_dtype,
    float32,
    int64,
    uint64,
)
from sampan.core.errors import ShapeError, caller_location
from sampan.core.mode import mode
from sampan.core.op import Form, Op
from sampan.core.registry import op
from sampan.core.size import Dim, Shape, Size, is_negative
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor, shared_tensor
from sampan.ops.arguments import as_dim
from sampan.ops.samples import SHAPES, Draw, Sample

__all__ = ["arange", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like"]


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
    if isinstance(value, Size):
        return Extent(value, dtype)()
    with np.errstate(over="ignore"):
        rounded = np.asarray(value, dtype.host)
    # In a graph the number is a literal that rewrites can see. Eagerly it is data, so that each
    # new number does not compile a new kernel.
    return Full((), dtype, rounded.item())() if mode.capture else shared_tensor(rounded)


def full(shape: Sequence[Dim], fill_value: float, dtype: DTypeName | None = None) -> Tensor:
    dims = tuple(map(as_dim, shape))
    if any(map(is_negative, dims)):
        raise ShapeError(f"{caller_location()}: the shape {list(dims)} has a negative size.")
    chosen = as_dtype(dtype or ("bool" if isinstance(fill_value, bool) else float32))
    if not isinstance(fill_value, Size):
        fill_value = np.asarray(fill_value).astype(chosen.host).item()
        if mode.capture:
            return Full(dims, chosen, fill_value)()
    return scalar(fill_value, chosen).expand(dims).clone()


def zeros(shape: Sequence[Dim], dtype: DTypeName | None = None) -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: Sequence[Dim], dtype: DTypeName | None = None) -> Tensor:
    return full(shape, 1, dtype)


def new_full(x: Tensor, shape: Sequence[Dim], fill_value: float) -> Tensor:
    return full(shape, fill_value, x.dtype)


def full_like(x: Tensor, fill_value: float, dtype: DTypeName | None = None) -> Tensor:
    return full(x.shape, fill_value, dtype or x.dtype)


def zeros_like(x: Tensor, dtype: DTypeName | None = None) -> Tensor:
    return full_like(x, 0, dtype)


def ones_like(x: Tensor, dtype: DTypeName | None = None) -> Tensor:
    return full_like(x, 1, dtype)


def arange(
    start: float | Size = 0,
    end: float | Size | None = None,
    step: float = 1,
    dtype: DTypeName | None = None,
) -> Tensor:
    if end is None:
        start, end = 0, start
    if step == 0:
        raise ShapeError(f"{caller_location()}: arange never ends with a step of 0.")
    fractional = any(isinstance(number, float) for number in (start, end, step))
    span = end - start  # type: ignore[operator]
    count = as_dim(span if step == 1 and not fractional else math.ceil(span / step))  # type: ignore[arg-type]
    steps = Arange(count if count >= 0 else 0)()
    steps = steps.astype("float64") if fractional else steps
    if step != 1 or isinstance(start, Size) or start != 0:
        steps = steps * step + start
    return steps.astype(dtype or (float32 if fractional else int64))
