"""Padding a tensor's edges."""

from collections.abc import Sequence

from sampan.core.dtype import boolean, int64
from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.size import Dim, identical, is_negative
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimsLike, as_dims
from sampan.ops.creation import arange, ones
from sampan.ops.elementwise import masked_fill, where
from sampan.ops.geometry import channels_last, format_of, in_format
from sampan.ops.indexing import Gather
from sampan.ops.slicing import Slice, Unslice
from sampan.ops.views import expand

__all__ = ["pad", "zeropad2d"]

MODES = ("constant", "reflect", "replicate", "circular")
Sides = tuple[Dim, Dim]


def pad(
    x: Tensor,
    pad: DimsLike,
    mode: str = "constant",
    value: float | Tensor = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: Name = None,
) -> Tensor:
    """`pad` is a (before, after) pair for each spatial axis, from the last. Negative sizes crop.

    A constant may also pad the last few axes; or every axis, and then from the first by default.
    """
    sizes = as_dims(pad)
    if mode not in MODES:
        raise DataError(f"{caller_location()}: pad has no mode {mode!r}. Use one of {list(MODES)}.")
    is_spatial = len(sizes) == 2 * (x.ndim - 2) and 3 <= x.ndim <= 5
    if len(sizes) % 2 or len(sizes) > 2 * x.ndim or not (is_spatial or mode == "constant"):
        raise ShapeError(
            f"{caller_location()}: {list(sizes)} cannot pad {x.shape} in mode {mode!r}. "
            "Give two numbers for each axis but the batch and the channels."
        )
    pairs = list(zip(sizes[::2], sizes[1::2], strict=True))
    if len(pairs) < x.ndim or not pad_from_left_axis:
        pairs.reverse()
    if mode != "constant":
        image = channels_last(x, data_format)
        for axis, sides in enumerate(pairs, 1):
            image = Gather(axis)(image, _sources(image.shape[axis], sides, mode))
        return in_format(image, data_format)
    if is_spatial and format_of(x, data_format).endswith("C"):
        pairs.append((0, 0))
    return _framed(x, [(0, 0)] * (x.ndim - len(pairs)) + pairs, value)


def _framed(x: Tensor, pairs: Sequence[Sides], value: float | Tensor) -> Tensor:
    steps = (1,) * x.ndim
    shape = tuple(dim + sum(sides) for dim, sides in zip(x.shape, pairs, strict=True))
    cuts = [[-side if is_negative(side) else 0 for side in sides] for sides in pairs]
    if not all(identical(cut, 0) for sides in cuts for cut in sides):
        kept = tuple(dim - sum(sides) for dim, sides in zip(x.shape, cuts, strict=True))
        if any(dim < 0 for dim in kept):
            raise ShapeError(f"{caller_location()}: {list(pairs)} crops more than {x.shape} holds.")
        x = Slice(tuple(cut for cut, _ in cuts), steps, kept)(x)
    starts = tuple(before + cut for (before, _), (cut, _) in zip(pairs, cuts, strict=True))
    frame = Unslice(starts, steps, shape)
    if not isinstance(value, Tensor) and value == 0:
        return frame(x)
    return masked_fill(frame(x), ~frame(expand(ones([], boolean), x.shape)), value)


def _sources(size: Dim, sides: Sides, mode: str) -> Tensor:
    """The element that each place along a padded axis copies."""
    limit = size - 1 if mode == "reflect" else None
    if size < 1 or size + sum(sides) < 0 or (limit is not None and any(n > limit for n in sides)):
        raise ShapeError(
            f"{caller_location()}: an axis of {size} cannot be padded by {list(sides)} in mode "
            f"{mode!r}. Pad by less than the axis."
        )
    index, last = arange(size + sum(sides), dtype=int64) - sides[0], size - 1
    if mode == "circular":
        return index - index // size * size
    if mode == "reflect":
        return last - (last - index.abs()).abs()
    return where(index < 0, 0, where(index > last, last, index))


def zeropad2d(x: Tensor, padding: DimsLike, data_format: str = "NCHW", name: Name = None) -> Tensor:
    return pad(x, padding, data_format=format_of(x, data_format, 2))
