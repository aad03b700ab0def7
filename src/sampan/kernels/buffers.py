"""The kernel language's tensors. 16-bit floats widen as they load, and round as they store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sampan.core.dtype import DType, boolean, uint8, uint16
from sampan.kernels import halves
from sampan.kernels.emitter import Handle, current
from sampan.kernels.loops import Position, inner_axis, is_one, volume
from sampan.kernels.values import Index, Number, Value, as_value, least

Key = Index | Position

LINE_BYTES = 64


def _position(key: Key) -> Position:
    return key if isinstance(key, tuple) else (key,)


@dataclass
class Source:
    """Values to read. They may be loaded, or computed by the ops fused in front of a kernel."""

    dtype: DType
    shape: Position
    read: Callable[[Position], Value]

    def __getitem__(self, key: Key) -> Value:
        return self.read(_position(key))


@dataclass
class Sink:
    """Where results go. They may be stored, or passed to the ops fused behind a kernel."""

    dtype: DType
    shape: Position
    write: Callable[[Position, Value], None]
    prefetch: Callable[[Position], None]  # The memory that a write there will go to.

    def __setitem__(self, key: Key, value: Value) -> None:
        self.write(_position(key), value)


@dataclass
class Buffer:
    """Elements in memory. Positions broadcast: an axis of size 1 ignores its index."""

    memory: Handle
    dtype: DType
    shape: Position
    strides: Position
    streams: Value | None = None

    @classmethod
    def local(cls, dtype: DType, *shape: int) -> Buffer:
        strides = tuple(volume(shape[axis + 1 :]) for axis in range(len(shape)))
        count = volume(shape)
        assert isinstance(count, int)
        return cls(current.get().local(_stored(dtype), count), dtype, shape, strides)

    def streamed(self, inputs: Sequence[Buffer]) -> Buffer:
        """The same memory, for a kernel that writes each element once and in whole rows.

        If the kernel touches most of the cache, its result will have left before it is read. Stores
        that go past the cache do not fetch their lines first, which saves up to half the traffic.
        """
        size, most = volume(self.shape) * self.dtype.bytes, current.get().cache_bytes * 3 // 4
        if isinstance(size, int) and size * (1 + len(inputs)) < most:
            return self
        touched = size + sum(least(x.span, size) for x in inputs)
        row = as_value(self.shape[inner_axis(self.shape)] * self.dtype.bytes)
        whole_lines = (row & LINE_BYTES - 1 == 0) | (row == size)
        return replace(self, streams=whole_lines & (as_value(touched) >= most))

    def moved(self, *corner: Index) -> Buffer:
        """The last two axes, from this position on. Their sizes are then only upper bounds."""
        offset = self.offset(corner) * self.dtype.bytes
        memory = current.get().beyond(self.memory, offset.handle)
        return Buffer(memory, self.dtype, self.shape[-2:], self.strides[-2:])

    @property
    def span(self) -> Index:
        """About how many bytes lie between its first element and its last."""
        steps = zip(self.shape, self.strides, strict=True)
        return sum((dim - 1) * stride for dim, stride in steps) * self.dtype.bytes

    def offset(self, position: Sequence[Index]) -> Value:
        total: Index = 0
        for index, dim, stride in zip(position[::-1], self.shape[::-1], self.strides[::-1]):  # noqa: B905
            if not is_one(dim) and not (isinstance(stride, int) and stride == 0):
                total = total + (index if is_one(stride) else index * stride)
        return as_value(total)

    def get(self, key: Key, valid: Value | None = None) -> Value:
        """The element, or zero where `valid` is false, in which case it need not exist."""
        stored, offset = _stored(self.dtype), self.offset(_position(key))
        guard = None if valid is None else valid.handle
        value = Value(current.get().load(self.memory, stored, offset.handle, guard), stored)
        return (
            value.to(self.dtype)
            if self.dtype.wide is self.dtype
            else halves.widen(value, self.dtype)
        )

    def __getitem__(self, key: Key) -> Value:
        return self.get(key)

    def at(self, *position: Index) -> Value:
        return self.get(position)

    def prefetch(self, key: Key, beyond: Index = 0) -> None:
        """Start fetching an element, or the one `beyond` it in memory. It need not exist."""
        offset = (self.offset(_position(key)) + beyond) * self.dtype.bytes
        current.get().prefetch(self.memory, offset.handle)

    def __setitem__(self, key: Key, number: Number) -> None:
        stored, value = _stored(self.dtype), as_value(number, self.dtype.wide)
        value = (
            value.to(stored) if self.dtype.wide is self.dtype else halves.narrow(value, self.dtype)
        )
        offset = self.offset(_position(key)).handle
        streams = None if self.streams is None else self.streams.handle
        current.get().store(self.memory, stored, offset, value.handle, streams)

    def increment(self, key: Key, valid: Value) -> None:
        offset = self.offset(_position(key))
        current.get().increment(self.memory, self.dtype, offset.handle, valid.handle)


def _stored(dtype: DType) -> DType:
    return uint8 if dtype is boolean else dtype if dtype.wide is dtype else uint16
