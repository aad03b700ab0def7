"""Zeroing elements at random."""

from collections.abc import Sequence

from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.random import stream
from sampan.core.size import Dim
from sampan.core.tensor import Name, Tensor
from sampan.ops.creation import Uniform
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.in_place import edit
from sampan.ops.phases import phased
from sampan.ops.views import axis_of

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]

Axes = int | Sequence[int] | None

SELU_FLOOR = -1.7580993408473766  # What SELU tends to far below zero.


def _kept(x: Tensor, p: float, axis: Axes, counter: Tensor | None) -> Tensor:
    """A mask that is drawn along `axis` and repeated along the other axes."""
    shape: list[Dim] = x.shape
    if axis is not None:
        drawn = [axis_of(each, x.ndim) for each in ([axis] if isinstance(axis, int) else axis)]
        shape = [dim if each in drawn else 1 for each, dim in enumerate(shape)]
    counter = stream() if counter is None else counter
    kept = Uniform(tuple(shape))(counter.reshape([])) >= p
    counter.set_value(counter + 1)
    return kept


def _checked(p: float | Tensor) -> float:
    if not 0 <= (p := float(p)) <= 1:
        raise DataError(f"{caller_location()}: a dropout of {p} is not between 0 and 1.")
    return p


@phased
def drop(
    x: Tensor, p: float | Tensor, axis: Axes, training: bool, mode: str, counter: Tensor | None
) -> Tensor:
    if mode not in ("upscale_in_train", "downscale_in_infer"):
        raise DataError(
            f"{caller_location()}: mode is {mode!r}, not upscale_in_train or downscale_in_infer."
        )
    p, upscales = _checked(p), mode == "upscale_in_train"
    if p == 0:
        return x
    if upscales and not training:
        return x if axis is not None else x.clone()  # As in Paddle, where an edit can tell.
    if not training:
        return cast(widen(x) * (1 - p), x.dtype)
    scaled = cast(widen(x) * (1 / (1 - p)), x.dtype) if upscales and p < 1 else x
    return where(_kept(x, p, axis, counter), scaled, 0)


def dropout(
    x: Tensor,
    p: float | Tensor = 0.5,
    axis: Axes = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: Name = None,
) -> Tensor:
    """Zero each element, or each slice along `axis`, with probability p.

    The mean is kept level by scaling up the rest, or else by scaling down outside training.
    """
    if inplace:  # `edit` may call its function twice, which must not draw twice.
        factors = drop(x.new_full(x.shape, 1), p, axis, training, mode, None)
        return edit(x, lambda x: x * factors)
    return drop(x, p, axis, training, mode, None)


def _drop_channels(x: Tensor, p: float, training: bool, data_format: str, axes: str) -> Tensor:
    formats = {f"NC{axes}": 1, f"N{axes}C": -1}
    if data_format not in formats:
        raise DataError(f"{caller_location()}: {data_format!r} is not one of {list(formats)}.")
    if x.ndim != len(data_format):
        raise ShapeError(f"{caller_location()}: an input of {x.shape} is not {data_format}.")
    return dropout(x, p, [0, formats[data_format]], training)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Zero whole channels of [batch, channels, length], with or without the batch."""
    if input.ndim not in (2, 3):
        raise ShapeError(f"{caller_location()}: an input of {input.shape} is not NCL or CL.")
    return dropout(input, p, range(input.ndim - 1), training, inplace)


def dropout2d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: Name = None
) -> Tensor:
    return _drop_channels(x, p, training, data_format, "HW")


def dropout3d(
    x: Tensor, p: float = 0.5, training: bool = True, data_format: str = "NCDHW", name: Name = None
) -> Tensor:
    return _drop_channels(x, p, training, data_format, "DHW")


@phased
def _drop_to_floor(x: Tensor, p: float, training: bool, axis: Axes) -> Tensor:
    if _checked(p) == 0 or not training:
        return x
    scale = ((1 - p) * (1 + p * SELU_FLOOR**2)) ** -0.5 if p < 1 else 0.0
    dropped = where(_kept(x, p, axis, None), widen(x), SELU_FLOOR)
    return cast(scale * (dropped - p * SELU_FLOOR), x.dtype)


def alpha_dropout(x: Tensor, p: float = 0.5, training: bool = True, name: Name = None) -> Tensor:
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""
    return _drop_to_floor(x, p, training, None)


def feature_alpha_dropout(
    x: Tensor, p: float = 0.5, training: bool = True, name: Name = None
) -> Tensor:
    """`alpha_dropout` of whole channels of [batch, channels, ...]."""
    return _drop_to_floor(x, p, training, [0, 1])
