"""Initial values of parameters. Weights are [in, out], so the first axis is the fan-in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from sampan.core.dtype import DType, HostArray
from sampan.core.random import generator

__all__ = ["Constant", "Initializer", "KaimingUniform", "Normal", "Uniform", "XavierUniform"]

_skipping = ContextVar("skipping", default=False)


class Initializer(ABC):
    @abstractmethod
    def draw(self, shape: Sequence[int]) -> HostArray: ...


@dataclass
class Constant(Initializer):
    value: float = 0.0

    def draw(self, shape: Sequence[int]) -> HostArray:
        return np.full(shape, self.value)


@dataclass
class Normal(Initializer):
    mean: float = 0.0
    std: float = 1.0

    def draw(self, shape: Sequence[int]) -> HostArray:
        return generator().normal(self.mean, self.std, shape)


@dataclass
class Uniform(Initializer):
    low: float = -1.0
    high: float = 1.0

    def draw(self, shape: Sequence[int]) -> HostArray:
        return generator().uniform(self.low, self.high, shape)


@dataclass
class XavierUniform(Initializer):
    """Uniform within gain * sqrt(6 / (fan_in + fan_out))."""

    fan_in: int | None = None
    fan_out: int | None = None
    gain: float = 1.0

    def draw(self, shape: Sequence[int]) -> HostArray:
        fan_in, fan_out = _fans(shape)
        limit = self.gain * math.sqrt(6 / ((self.fan_in or fan_in) + (self.fan_out or fan_out)))
        return Uniform(-limit, limit).draw(shape)


@dataclass
class KaimingUniform(Initializer):
    """Uniform within sqrt(6 / fan_in), which keeps the variance level through a ReLU."""

    fan_in: int | None = None

    def draw(self, shape: Sequence[int]) -> HostArray:
        limit = math.sqrt(6 / (self.fan_in or _fans(shape)[0]))
        return Uniform(-limit, limit).draw(shape)


def _fans(shape: Sequence[int]) -> tuple[int, int]:
    sizes = [max(size, 1) for size in shape] or [1]
    if len(sizes) <= 2:
        return sizes[0], sizes[-1]
    window = math.prod(sizes[2:])  # A convolution's weight is [out, in, ...].
    return sizes[1] * window, sizes[0] * window


@contextmanager
def skipped() -> Iterator[None]:
    """Parameters made in this block are zeros that take no memory yet, for a loader to fill."""
    token = _skipping.set(True)
    try:
        yield
    finally:
        _skipping.reset(token)


def initial_values(initializer: Initializer, shape: Sequence[int], dtype: DType) -> HostArray:
    if _skipping.get():
        return np.zeros(shape, dtype.host)
    return np.asarray(initializer.draw(shape), dtype.host)
