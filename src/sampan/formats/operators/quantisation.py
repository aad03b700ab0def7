"""Quantised models, which are run in floating point on the values that they round to."""

from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, unhonoured

_SIGNATURE = """X, Scale, ZeroPoint, InAccum, InState; quant_axis, bit_length, qmin, qmax,
    round_type, only_observer, is_test, moving_rate -> Y"""


def _along(limit: Tensor, x: Tensor, axis: int) -> Tensor:
    """The range of each channel, or with an axis of -1 of the whole tensor, ready to broadcast."""
    return limit.reshape([-1, *[1] * (x.ndim - 1 - axis)] if axis >= 0 else [])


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
    if rounding or not is_test:
        raise unhonoured(f"round_type={rounding} and is_test={is_test}")
    if only_observes:
        return x
    steps = highest or 2 ** (bits - 1) - 1
    return (
        (x * (steps / _along(limit, x, axis).clip(min=1e-30)))
        .round()
        .clip(lowest or -steps - 1, steps)
    )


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
    return x.astype(limit.dtype) * _along(limit, x, axis) / (highest or 2 ** (bits - 1) - 1)
