"""Initial values of parameters. Weights are [in, out], so the first axis is the fan-in."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.public import publish
from sampan.core.random import generator
from sampan.core.tensor import Name, Tensor

__all__ = [
    "Assign",
    "Bilinear",
    "Constant",
    "Dirac",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
    "set_global_initializer",
]

_skipping = ContextVar("skipping", default=False)
_global: dict[bool, "Initializer | None"] = {}  # By whether the parameter is a bias.


class Initializer:
    """Calling one fills a parameter. A subclass overrides `draw`, `forward` or `__call__`."""

    def __call__(self, param: Tensor, block: object = None) -> None:
        self.forward(param, block)

    def forward(self, param: Tensor, block: object = None) -> None:
        param.set_value(np.asarray(self.draw([*map(int, param.shape)]), param.dtype.host))

    def draw(self, shape: Sequence[int]) -> HostArray:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(param, block)")


@dataclass
class Constant(Initializer):
    value: float = 0.0

    def draw(self, shape: Sequence[int]) -> HostArray:
        return np.full(shape, self.value)


@dataclass
class Assign(Initializer):
    value: Any
    name: Name = None

    def draw(self, shape: Sequence[int]) -> HostArray:
        values = np.asarray(self.value)
        if values.size != math.prod(shape):
            raise ShapeError(
                f"{caller_location()}: Assign holds {list(values.shape)} values for a parameter of "
                f"{list(shape)}. Give it one for each element."
            )
        return values.reshape(shape)


@dataclass
class Normal(Initializer):
    mean: float = 0.0
    std: float = 1.0
    name: Name = None

    def draw(self, shape: Sequence[int]) -> HostArray:
        return generator().normal(self.mean, self.std, shape)


@dataclass
class TruncatedNormal(Initializer):
    """Normal, but only between the values `a` and `b`."""

    mean: float = 0.0
    std: float = 1.0
    a: float = -2.0
    b: float = 2.0
    name: Name = None

    def draw(self, shape: Sequence[int]) -> HostArray:
        if not self.a < self.b:
            raise DataError(f"{caller_location()}: a must be below b, not {self.a} and {self.b}.")
        values = generator().normal(self.mean, self.std, shape)
        outside = (values < self.a) | (values > self.b)
        if outside.any():  # Inverting the distribution is slower, but works for any interval.
            from statistics import NormalDist

            normal = NormalDist(self.mean, self.std)
            levels = generator().uniform(normal.cdf(self.a), normal.cdf(self.b), outside.sum())
            values[outside] = [*map(normal.inv_cdf, levels.tolist())]
        return values


@dataclass
class Uniform(Initializer):
    low: float = -1.0
    high: float = 1.0
    name: Name = None

    def draw(self, shape: Sequence[int]) -> HostArray:
        return generator().uniform(self.low, self.high, shape)


@dataclass
class XavierNormal(Initializer):
    """A deviation of gain * sqrt(2 / (fan_in + fan_out))."""

    fan_in: float | None = None
    fan_out: float | None = None
    gain: float = 1.0
    name: Name = None

    def deviation(self, shape: Sequence[int]) -> float:
        fan_in, fan_out = _fans(shape)
        return self.gain * math.sqrt(2 / ((self.fan_in or fan_in) + (self.fan_out or fan_out)))

    def draw(self, shape: Sequence[int]) -> HostArray:
        return Normal(std=self.deviation(shape)).draw(shape)


class XavierUniform(XavierNormal):
    def draw(self, shape: Sequence[int]) -> HostArray:
        return _uniform(self.deviation(shape), shape)


@dataclass
class KaimingNormal(Initializer):
    """A deviation of gain / sqrt(fan), which keeps the variance level through the nonlinearity."""

    fan_in: float | None = None
    negative_slope: float = 0.0
    nonlinearity: str = "relu"
    mode: str = "fan_in"

    def deviation(self, shape: Sequence[int]) -> float:
        fans = dict(zip(("fan_in", "fan_out"), _fans(shape), strict=True))
        if self.mode not in fans:
            raise DataError(f"{caller_location()}: mode is {self.mode!r}, not fan_in or fan_out.")
        gain = calculate_gain(self.nonlinearity, self.negative_slope)
        return gain / math.sqrt(self.fan_in or fans[self.mode])

    def draw(self, shape: Sequence[int]) -> HostArray:
        return Normal(std=self.deviation(shape)).draw(shape)


class KaimingUniform(KaimingNormal):
    def draw(self, shape: Sequence[int]) -> HostArray:
        return _uniform(self.deviation(shape), shape)


@dataclass
class Orthogonal(Initializer):
    """As a matrix of [first axis, the rest], its rows or its columns are orthonormal."""

    gain: float = 1.0
    name: Name = None

    def draw(self, shape: Sequence[int]) -> HostArray:
        _require_axes(self, shape, 2)
        rows, columns = shape[0], math.prod(shape[1:])
        q, r = np.linalg.qr(Normal().draw([max(rows, columns), min(rows, columns)]))
        q *= self.gain * np.sign(r.diagonal())  # QR's own choice of signs is not uniform.
        return (q.T if rows < columns else q).reshape(shape)


@dataclass
class Dirac(Initializer):
    """The weight with which a convolution passes on as many channels as it can."""

    groups: int = 1
    name: Name = None

    def draw(self, shape: Sequence[int]) -> HostArray:
        _require_axes(self, shape, 3)
        if shape[0] % self.groups:
            raise ShapeError(
                f"{caller_location()}: {shape[0]} output channels do not make {self.groups} groups."
            )
        values = np.zeros(shape)
        centre: Any = (..., *(size // 2 for size in shape[2:]))
        values[centre] = np.tile(np.eye(shape[0] // self.groups, shape[1]), (self.groups, 1))
        return values


class Bilinear(Initializer):
    """The weight with which a transposed convolution upsamples bilinearly."""

    def draw(self, shape: Sequence[int]) -> HostArray:
        _require_axes(self, shape, 4)
        rows, columns = (
            1 - abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2) for size in shape[-2:]
        )
        return np.tile(np.outer(rows, columns), (*shape[:-2], 1, 1))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The scale of weights that makes up for a nonlinearity. `param` is a leaky ReLU's slope."""
    convolutions = [f"conv{rank}d{kind}" for rank in (1, 2, 3) for kind in ("", "_transpose")]
    gains = {
        **dict.fromkeys(["linear", "sigmoid", *convolutions], 1.0),
        "tanh": 5 / 3,
        "relu": math.sqrt(2),
        "leaky_relu": math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2)),
        "selu": 3 / 4,
    }
    if nonlinearity not in gains:
        raise DataError(f"{caller_location()}: {nonlinearity!r} is not one of {list(gains)}.")
    return gains[nonlinearity]


def _fans(shape: Sequence[int]) -> tuple[int, int]:
    sizes = [max(size, 1) for size in shape] or [1]
    if len(sizes) <= 2:
        return sizes[0], sizes[-1]
    window = math.prod(sizes[2:])  # A convolution's weight is [out, in, ...].
    return sizes[1] * window, sizes[0] * window


def _uniform(deviation: float, shape: Sequence[int]) -> HostArray:
    limit = math.sqrt(3) * deviation
    return Uniform(-limit, limit).draw(shape)


def _require_axes(initializer: Initializer, shape: Sequence[int], count: int) -> None:
    if len(shape) < count:
        raise ShapeError(
            f"{caller_location()}: {type(initializer).__name__} needs a parameter of at least "
            f"{count} axes, not {list(shape)}. Use another initializer."
        )


def set_global_initializer(
    weight_init: Initializer | None, bias_init: Initializer | None = None
) -> None:
    """From now on these replace layers' defaults, though not a ParamAttr's. None undoes it."""
    _global.update({False: weight_init, True: bias_init})


@contextmanager
def skipped() -> Iterator[None]:
    """Parameters made in this block are zeros that take no memory yet, for a loader to fill."""
    token = _skipping.set(True)
    try:
        yield
    finally:
        _skipping.reset(token)


def initialize(
    parameter: Tensor, chosen: Initializer | None, default: Initializer | None, is_bias: bool
) -> None:
    """Give a parameter of zeros its first values."""
    if default is None and parameter.dtype.is_float and not is_bias:
        default = XavierUniform()
    initializer = chosen or _global.get(is_bias) or default
    if initializer and not _skipping.get():
        initializer(parameter, None)


publish(globals())
