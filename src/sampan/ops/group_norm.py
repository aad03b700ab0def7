"""Normalising channels in groups. Statistics are in float32 for 16-bit inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from sampan.core.dtype import FLOATS, HostArray
from sampan.core.errors import DTypeError, ShapeError
from sampan.core.mode import mode
from sampan.core.op import Gradients, Op
from sampan.core.registry import op
from sampan.core.spec import Spec, broadcast
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import Elementwise, cast, require_same_dtype, widen
from sampan.ops.samples import Draw, Sample
from sampan.ops.views import Reshape, expand

WIDEST_GROUP = 8192  # A kernel keeps some 15 numbers for each channel on the stack.

Vector = TypeVar("Vector", Tensor, HostArray)


@dataclass(frozen=True)
class OverGroups(Op):
    """An op on x of [batch, channels, places], or of [batch, places, channels] if `last`."""

    groups: int
    width: int  # Channels in a group.
    epsilon: float
    last: bool
    dtypes = FLOATS

    def require_channels(self, x: Spec, *vectors: Spec) -> None:
        channels = self.groups * self.width
        fits = len(x.shape) == 3 and x.shape[2 if self.last else 1] == channels
        if not fits or any(vector.shape != (channels,) for vector in vectors):
            raise ShapeError(f"over {channels} channels cannot take {[x, *vectors]}.")
        if not all(vector.dtype.is_float for vector in vectors):
            raise DTypeError(f"needs floats for its weight and bias, not {vectors}. Cast them.")

    def host_total(self, x: HostArray) -> HostArray:
        """Each channel's sum over the places, in float64."""
        return np.asarray(x.sum(1 if self.last else 2, np.float64, keepdims=True))

    def host_mean(self, x: HostArray) -> HostArray:
        """For each channel, the mean of its group."""
        totals = self.host_total(x)
        sums = totals.reshape(len(x), self.groups, self.width).sum(2).repeat(self.width, 1)
        count = self.width * x.shape[1 if self.last else 2]
        return np.asarray(sums.reshape(totals.shape) / max(count, 1), x.dtype)

    def host_moments(self, x: HostArray) -> tuple[HostArray, HostArray]:
        """The mean, and 1 / sqrt(variance + epsilon)."""
        mean = self.host_mean(x)
        return mean, 1 / np.sqrt(self.host_mean(np.square(x - mean)) + self.epsilon)

    def spread(self, vector: Vector) -> Vector:
        """Numbers along a last axis of channels, made to broadcast over the places."""
        return vector[..., None, :] if self.last else vector[..., None]

    @classmethod
    def sample_inputs(cls, draw: Draw) -> Iterator[tuple["OverGroups", HostArray, HostArray]]:
        yield cls(3, 2, 1e-5, False), draw(2, 6, 37), draw(6)
        yield cls(5, 24, 1e-5, True), draw(2, 9, 120), draw(120).astype(draw.dtype.wide.host)


@op
class GroupNorm(OverGroups):
    """(x - mean) / sqrt(variance + epsilon) * weight + bias, over each sample's groups."""

    retains_inputs = True

    def infer(self, x: Spec, weight: Spec, bias: Spec) -> Spec:
        self.require_channels(x, weight, bias)
        return x

    def reference(self, x: HostArray, weight: HostArray, bias: HostArray) -> HostArray:
        mean, scale = self.host_moments(x)
        return np.asarray((x - mean) * (scale * self.spread(weight)) + self.spread(bias))

    def gradient(
        self, grad: Tensor, result: Tensor, x: Tensor, weight: Tensor, bias: Tensor
    ) -> Gradients:
        if mode.records_gradients:
            by_x, by_weight, by_bias = self._composed_gradient(grad, x, weight)
        else:
            terms = GroupNormTerms(self.groups, self.width, self.epsilon, self.last)
            by_weight, by_bias, *factors = terms(grad, x, weight).unbind()
            by_x = (
                None
                if x.stop_gradient
                else GroupNormGradient()(grad, x, *map(self.spread, factors))
            )
        return (
            by_x,
            None if weight.stop_gradient else cast(by_weight.sum(0), weight.dtype),
            None if bias.stop_gradient else cast(by_bias.sum(0), bias.dtype),
        )

    def composed(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """The same in simpler ops."""
        normal, _ = self._normal(widen(x))
        weight, bias = (self.spread(cast(vector, normal.dtype)) for vector in (weight, bias))
        return cast(normal * weight + bias, x.dtype)

    def _composed_gradient(
        self, grad: Tensor, x: Tensor, weight: Tensor
    ) -> tuple[Tensor | None, Tensor, Tensor]:
        """In ops that have gradients themselves. The parameters' are given for each sample."""
        wide, (normal, scale) = widen(grad), self._normal(widen(x))
        pull = wide * self.spread(cast(weight, wide.dtype))
        by_x = (pull - self._mean(pull) - normal * self._mean(pull * normal)) * scale
        places = 1 if self.last else 2
        return cast(by_x, x.dtype), (wide * normal).sum(places), wide.sum(places)

    def _normal(self, x: Tensor) -> tuple[Tensor, Tensor]:
        centred = x - self._mean(x)
        scale = (self._mean(centred * centred) + self.epsilon).rsqrt()
        return centred * scale, scale

    def _mean(self, x: Tensor) -> Tensor:
        by_channel = x.mean(1 if self.last else 2)
        grouped = Reshape((x.shape[0], self.groups, self.width))(by_channel)
        means = expand(grouped.mean(2, keepdim=True), grouped.shape)
        return self.spread(Reshape(by_channel.spec.shape)(means))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for norm, x, weight in cls.sample_inputs(draw):
            yield norm, x, weight, draw(*weight.shape)


@op
class GroupNormTerms(OverGroups):
    """All that GroupNorm's gradient needs to sum, as [6, batch, channels].

    The first two are each sample's part of the weight's and the bias's gradients. The others are
    GroupNormGradient's mean, gain, slope and offset.
    """

    is_final = True

    def infer(self, grad: Spec, x: Spec, weight: Spec) -> Spec:
        require_same_dtype(grad, x)
        self.require_channels(x, weight)
        if grad.shape != x.shape:
            raise ShapeError(f"cannot take a gradient of {grad} for {x}.")
        return Spec((6, x.shape[0], *weight.shape), x.dtype.wide)

    def reference(self, grad: HostArray, x: HostArray, weight: HostArray) -> HostArray:
        mean, scale = self.host_moments(x)
        gain, along = scale * self.spread(weight), grad * (x - mean) * scale
        slope, offset = -scale * self.host_mean(along * gain), -self.host_mean(grad * gain)
        terms = self.host_total(along), self.host_total(grad), mean, gain, slope, offset
        return np.stack(terms).reshape(6, len(x), len(weight))

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        for norm, x, weight in cls.sample_inputs(draw):
            yield norm, draw(*x.shape), x, weight


@op
class GroupNormGradient(Elementwise):
    """grad * gain + (x - mean) * slope + offset. The last four are float32 for a 16-bit x."""

    dtypes = FLOATS
    is_final = True

    def infer(self, grad: Spec, x: Spec, *factors: Spec) -> Spec:  # type: ignore[override]
        require_same_dtype(grad, x)
        require_same_dtype(x._replace(dtype=x.dtype.wide), *factors)
        return Spec(broadcast(grad.shape, x.shape, *(each.shape for each in factors)), x.dtype)

    def reference(self, grad: HostArray, x: HostArray, *factors: HostArray) -> HostArray:
        mean, gain, slope, offset = factors
        return np.asarray(grad * gain + (x - mean) * slope + offset)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        inputs = [draw(3, 17), draw(3, 17), *draw(4, 3, 1).astype(draw.dtype.wide.host)]
        yield cls(), *inputs
