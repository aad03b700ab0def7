"""Gradient clipping: by an optimizer, given `grad_clip`, or by the caller, in place."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

from sampan.core.errors import DataError, NonFiniteError, caller_location
from sampan.core.following import beside
from sampan.core.mode import no_grad
from sampan.core.tensor import Tensor
from sampan.ops import add, maximum, minimum, zeros
from sampan.ops.row_gradient import entries, map_entries

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]

Pairs = Sequence[tuple[Tensor, Tensor]]


class ClipGradBase:
    """Call it with (parameter, gradient) pairs. It passes over parameters without `need_clip`."""

    def clip(self, grads: Sequence[Tensor]) -> list[Tensor]:
        raise NotImplementedError

    def __call__(self, params_grads: Pairs) -> Pairs:
        chosen = {x: grad for x, grad in params_grads if getattr(x, "need_clip", True)}
        clipped = dict(zip(chosen, self.clip(list(chosen.values())), strict=True))
        return [(x, clipped.get(x, grad)) for x, grad in params_grads]


class ClipGradByValue(ClipGradBase):
    """Keep each element in [min, max]. `min` is -max if left out."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if self.min > self.max:
            raise DataError(f"{caller_location()}: min {self.min} must not exceed max {self.max}.")

    def clip(self, grads: Sequence[Tensor]) -> list[Tensor]:
        def clamp(x: Tensor) -> Tensor:
            return minimum(maximum(x, self.min), self.max)

        keeps_zeros = self.min <= 0 <= self.max
        return [map_entries(grad, clamp) if keeps_zeros else clamp(grad) for grad in grads]


class ClipGradByGlobalNorm(ClipGradBase):
    """Scale all gradients alike, so that their joint 2-norm is at most `clip_norm`."""

    def __init__(
        self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False
    ) -> None:
        self.clip_norm = float(clip_norm)

    def clip(self, grads: Sequence[Tensor]) -> list[Tensor]:
        return _within_norm(grads, self.clip_norm)


class ClipGradByNorm(ClipGradBase):
    """Scale each gradient, so that its own 2-norm is at most `clip_norm`."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = float(clip_norm)

    def clip(self, grads: Sequence[Tensor]) -> list[Tensor]:
        return [_within_norm([grad], self.clip_norm)[0] for grad in grads]


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale gradients so that their joint norm is at most `max_norm`. Returns the earlier norm."""
    grads = _gradients(parameters)
    with beside(grads):
        norm = _norm(list(grads.values()), float(norm_type))
        if error_if_nonfinite and not math.isfinite(norm.item()):
            raise NonFiniteError(
                f"{caller_location()}: the gradients' norm is {norm.item()}, so they cannot be "
                "clipped. Look for huge inputs, or lower the learning rate."
            )
        factor = minimum(max_norm / (norm + 1e-6), 1.0)
        for parameter, grad in grads.items():
            parameter.grad = scaled(grad, factor)
    return norm


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Keep each element of the gradients in [-clip_value, clip_value]."""
    for parameter, grad in _gradients(parameters).items():
        with beside([grad]):
            [parameter.grad] = ClipGradByValue(clip_value).clip([grad])


def scaled(grad: Tensor, factor: Tensor) -> Tensor:
    return map_entries(grad, lambda x: x * factor.astype(x.dtype))


def _gradients(parameters: Tensor | Iterable[Tensor]) -> dict[Tensor, Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return {x: x.grad for x in listed if x.grad is not None}


def _norm(grads: Sequence[Tensor], order: float) -> Tensor:
    if not grads:
        return zeros([])
    parts = map(entries, grads)
    if order == 2:
        return reduce(add, [(x * x).sum() for x in parts]).sqrt()
    if order == math.inf:
        return reduce(maximum, [abs(x).max() for x in parts])
    return reduce(add, [(abs(x) ** order).sum() for x in parts]) ** (1 / order)


def _within_norm(grads: Sequence[Tensor], limit: float) -> list[Tensor]:
    factor = limit / maximum(_norm(grads, 2), limit)
    return [scaled(grad, factor) for grad in grads]
