"""Paddle's arguments for images: data formats, sizes for each axis, and the forms of padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.size import Dim, Shape, example, quotient
from sampan.core.tensor import Tensor
from sampan.ops.arguments import as_dims, as_ints
from sampan.ops.windows import Window

PerAxis = int | Sequence[int]
Padding = str | int | Sequence[int] | Sequence[Sequence[int]]

# By the number of spatial axes. The first is the default.
FORMATS = {1: ("NCL", "NLC", "NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def format_of(x: Tensor, data_format: str | None, rank: int | None = None) -> str:
    """The data format, once it is known to fit `x`, which must have `rank` spatial axes."""
    if x.ndim - 2 not in ([rank] if rank else FORMATS):
        raise ShapeError(
            f"{caller_location()}: the input is {x.shape}, but it needs a batch axis, a channel "
            f"axis and {rank or '1 to 3'} more. For one image, add the batch with `unsqueeze(0)`."
        )
    known = FORMATS[x.ndim - 2]
    if (data_format := (data_format or known[0]).upper()) not in known:
        raise DataError(
            f"{caller_location()}: data_format {data_format!r} does not fit {x.shape}. "
            f"Use one of {list(known)}."
        )
    return data_format


def channels_last(x: Tensor, data_format: str | None, rank: int | None = None) -> Tensor:
    return x.moveaxis(format_of(x, data_format, rank).index("C"), -1)


def in_format(image: Tensor, data_format: str | None) -> Tensor:
    """A channels-last image as the caller wants it. Only its strides change."""
    return image.moveaxis(-1, format_of(image, data_format).index("C"))


def per_axis(numbers: PerAxis, rank: int, name: str, least: int = 1) -> tuple[int, ...]:
    values = as_ints(numbers)
    if len(values) not in (1, rank) or min(values) < least:
        raise DataError(
            f"{caller_location()}: {name} is {numbers}. "
            f"Give one number or {rank}, each {least} or more."
        )
    return values * (rank // len(values))


def window_of(rank: int, size: PerAxis, stride: PerAxis, dilation: PerAxis = 1) -> Window:
    named = {"the kernel size": size, "stride": stride, "dilation": dilation}
    return Window(*(per_axis(numbers, rank, name) for name, numbers in named.items()))


def is_same(padding: Padding) -> bool:
    return isinstance(padding, str) and padding.upper() == "SAME"


def margins(
    padding: Padding, window: Window, pixels: Shape, data_format: str
) -> tuple[Shape, Shape]:
    """The padding before each spatial axis, and after it."""
    rank = window.rank
    if is_same(padding):
        totals = [*map(_same_padding, pixels, window.spans, window.strides)]
        before = tuple(quotient(total, 2) for total in totals)
        return before, tuple(total - half for total, half in zip(totals, before, strict=True))
    flat: Any = padding
    if isinstance(padding, str):
        flat = 0 if padding.upper() == "VALID" else ()
    elif isinstance(padding, Sequence) and padding and isinstance(padding[0], Sequence):
        pairs = np.array(padding)
        others = [0, data_format.upper().index("C")]
        fits = pairs.shape == (rank + 2, 2) and not pairs[others].any()
        flat = np.delete(pairs, others, axis=0) if fits else ()
    sides = as_dims(flat)
    if len(sides) not in (1, rank, 2 * rank) or any(example(side) < 0 for side in sides):
        raise DataError(
            f"{caller_location()}: padding is {padding!r}. Give 'SAME', 'VALID', or 1, {rank} or "
            f"{2 * rank} numbers from 0 up, or a pair per axis (zeros for batch and channels)."
        )
    if len(sides) == 2 * rank:
        return sides[::2], sides[1::2]
    return sides * (rank // len(sides)), sides * (rank // len(sides))


def _same_padding(pixels: Dim, span: int, stride: int) -> Dim:
    total = quotient(pixels - 1, stride) * stride + span - pixels
    return total if span >= stride or total > 0 else 0


def positions(
    window: Window, pixels: Shape, before: Shape, after: Shape, overhang: Sequence[bool] = ()
) -> Shape:
    """How many times the window fits along each axis. Along some, the last may `overhang`."""
    axes = zip(
        pixels,
        before,
        after,
        window.spans,
        window.strides,
        overhang or [False] * window.rank,
        strict=True,
    )
    counts = tuple(
        quotient(size + first + last - span + (stride - 1) * rounds_up, stride) + 1
        for size, first, last, span, stride, rounds_up in axes
    )
    if any(count < 1 for count in counts):
        raise ShapeError(
            f"{caller_location()}: a window of {list(window.spans)} does not fit in an image of "
            f"{list(pixels)}. Give a larger image, or more padding."
        )
    return counts
