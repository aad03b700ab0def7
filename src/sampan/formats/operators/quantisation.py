"""Quantised models, which are run in floating point on the values that they round to."""

import math
from collections.abc import Callable
from functools import partial

from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, direct, unhonoured

_SIGNATURE = """X, Scale, ZeroPoint, InAccum, InState; quant_axis, bit_length, qmin, qmax,
    round_type, only_observer, is_test, moving_rate -> Y"""


def _along(limit: Tensor, x: Tensor, axis: int) -> Tensor:
    """The range of each channel, or with an axis of -1 of the whole tensor, ready to broadcast."""
    return limit.reshape([-1, *[1] * (x.ndim - 1 - axis)] if axis >= 0 else [])


def _steps(bits: int) -> int:
    return (1 << (bits - 1)) - 1


def _rounded(
    x: Tensor, limit: Tensor, steps: int, ties_away: int, lowest: int | None = None
) -> Tensor:
    """x in units of `limit / steps`. Only where ties go to even is there a step more below zero."""
    scaled = x * (steps / limit.clip(min=1e-30))
    if not ties_away:
        return scaled.round().clip(lowest or -steps - 1, steps)
    scaled = scaled.clip(-steps, steps)
    return scaled.trunc() + (2 * scaled.frac()).trunc()


def _require_fixed_range(is_test: bool) -> None:
    if not is_test:
        raise unhonoured("is_test=False, as in training")


@declare("quantize_linear", _SIGNATURE)
def quantise(
    x: Tensor,
    limit: Tensor,
    zero: Tensor,  # Paddle's quantisation is symmetric, and never reads it.
    accumulated: Tensor | None,
    count: Tensor | None,
    axis: int = 0,
    bits: int = 8,
    lowest: int | None = None,
    highest: int | None = None,
    rounding: int = 0,
    only_observes: bool = False,
    is_test: bool = True,
    *training: object,
) -> Tensor:
    _require_fixed_range(is_test)
    if only_observes:
        return x
    return _rounded(x, _along(limit, x, axis), highest or _steps(bits), rounding, lowest)


@declare("dequantize_linear", _SIGNATURE)
def dequantise(
    x: Tensor,
    limit: Tensor,
    zero: Tensor,
    accumulated: Tensor | None,
    count: Tensor | None,
    axis: int = 0,
    bits: int = 8,
    lowest: int | None = None,
    highest: int | None = None,
    rounding: int = 0,
    only_observes: bool = False,
    *training: object,
) -> Tensor:
    if only_observes:
        return x
    return x.astype(limit.dtype) * _along(limit, x, axis) / (highest or _steps(bits))


def _by_stored_range(restores: bool) -> Callable[..., Tensor]:
    def simulate(
        x: Tensor,
        limit: Tensor,
        accumulated: Tensor | None,
        count: Tensor | None,
        bits: int = 8,
        rounding: int = 1,
        is_test: bool = False,
        *training: object,
    ) -> Tensor:
        _require_fixed_range(is_test)
        whole = _rounded(x, limit := limit.reshape([]), _steps(bits), rounding)
        return whole * limit / _steps(bits) if restores else whole

    return simulate


def _by_own_range(restores: bool) -> Callable[..., tuple[Tensor, Tensor]]:
    def simulate(
        x: Tensor, bits: int = 8, rounding: int = 1, axis: int = 0
    ) -> tuple[Tensor, Tensor]:
        rows = x.reshape([1, -1]) if axis < 0 else x.moveaxis(axis, 0).reshape([x.shape[axis], -1])
        limits = rows.abs().max(1)
        whole = _rounded(x, limit := _along(limits, x, axis), _steps(bits), rounding)
        return whole * limit / _steps(bits) if restores else whole, limits

    return simulate


# Before `quantize_linear`, each way of finding the range had operators of its own.
_STORED = (
    "X, InScale, InAccum|Iter, InState; bit_length, round_type, is_test, moving_rate|window_size"
)
_OWN = "X; bit_length, round_type, quant_axis -> Out, OutScale"
for name, restores in (("quantize", False), ("quantize_dequantize", True)):
    direct(_by_stored_range(restores), f"fake_{name}_moving_average_abs_max", _STORED)
    direct(by_channel := _by_own_range(restores), f"fake_channel_wise_{name}_abs_max", _OWN)
    direct(partial(by_channel, axis=-1), f"fake_{name}_abs_max", _OWN.replace(", quant_axis", ""))
direct(_by_stored_range(restores=False), "fake_quantize_range_abs_max", _STORED)


@declare("moving_average_abs_max_scale", "X, InAccum, InState; moving_rate")
def observe(x: Tensor, *training: object) -> Tensor:
    return x


@declare("fake_dequantize_max_abs", "X, Scale; max_range")
def restore(x: Tensor, limit: Tensor, steps: float) -> Tensor:
    return x.astype(limit.dtype) * limit.reshape([]) / steps


@declare(
    "fake_channel_wise_dequantize_max_abs",
    "X, Scales:tensors; quant_bits, quant_axis, x_num_col_dims",
)
def restore_channels(
    x: Tensor, limits: list[Tensor], bits: list[int], axis: int = 0, columns: int = 1
) -> Tensor:
    """x is a weight, or a product with one. Then the second range is the other factor's."""
    by_channel, *others = limits
    scale = math.prod(others, start=_along(by_channel, x, columns if others else axis))
    return x.astype(scale.dtype) * scale / math.prod(map(_steps, bits[: len(limits)]))
