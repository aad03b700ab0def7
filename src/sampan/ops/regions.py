"""The regions of an image that pooling reduces: sliding windows, or near-equal shares of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sampan.core.dtype import int64
from sampan.core.errors import DataError, DTypeError, ShapeError, caller_location
from sampan.core.mode import mode
from sampan.core.size import Shape, identical, product, quotient, same_shape
from sampan.core.tensor import Tensor
from sampan.ops.arguments import DimLike, as_dim
from sampan.ops.creation import arange, ones, scalar
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.geometry import (
    Padding,
    PerAxis,
    channels_last,
    in_format,
    margins,
    positions,
    window_of,
)
from sampan.ops.indexing import Gather
from sampan.ops.views import Reshape
from sampan.ops.windows import Patches, Window

OutputSize = DimLike | Sequence[DimLike | None]

NOWHERE = 1 << 62  # The position of padding, which is after every pixel's.


@dataclass
class Regions(ABC):
    image: Tensor  # Channels-last.
    data_format: str

    def __post_init__(self) -> None:
        if not self.image.dtype.is_float:
            raise DTypeError(
                f"{caller_location()}: pooling takes floats, not {self.image.dtype}. "
                "Cast the input with `astype`."
            )

    @abstractmethod
    def patches(self, image: Tensor, fill: float) -> Tensor:
        """[batch, *regions, *taps, channels], with `fill` where a tap is outside its region."""

    @property
    def pixels(self) -> Shape:
        return self.image.spec.shape[1:-1]

    @property
    def taps(self) -> list[int]:
        return list(range(-self.image.ndim + 1, -1))

    def count(self, exclusive: bool) -> Tensor:
        """What each region's sum is divided by."""
        return self.patches(ones([1, *self.pixels, 1], self.image.dtype.wide), 0).sum(self.taps)

    def mean(self, exclusive: bool = True, divisor: float | None = None) -> Tensor:
        if divisor is not None and divisor <= 0:
            raise DataError(
                f"{caller_location()}: divisor_override is {divisor}. Give one above 0."
            )
        patches = self.patches(widen(self.image), 0)
        sums = patches.sum(self.taps)
        means = sums / self.count(exclusive)
        # As in Paddle, the divisor stands for a whole window's count, and edges keep their share.
        taps = product(patches.shape[axis] for axis in self.taps)
        return self._returned(means if divisor is None else means * (int(taps) / divisor))

    def max(self, return_mask: bool = False) -> Tensor | tuple[Tensor, Tensor]:
        """The first of tied maxima gets the gradient. The mask is its flat place in the image."""
        lowest = float(np.nextafter(*np.array([-np.inf, 0], self.image.dtype.host)))
        patches = self.patches(self.image, lowest)
        if not return_mask and (patches.stop_gradient or not mode.records_gradients):
            return self._returned(patches.max(self.taps))
        values = patches.detach()
        wins = (values == values.max(self.taps, keepdim=True)) | (values != values)
        numbers = arange(product(self.pixels), dtype=int64)
        places = self.patches(Reshape((1, *self.pixels, 1))(numbers), NOWHERE)
        first = -where(wins, -places, -NOWHERE).max(self.taps, keepdim=True)
        top = self._returned(where(places == first, patches, lowest).max(self.taps))
        if not return_mask:
            return top
        mask = where(first == NOWHERE, -1, first).squeeze(self.taps)
        return top, in_format(mask.astype("int32"), self.data_format)

    def _returned(self, pooled: Tensor) -> Tensor:
        return in_format(cast(pooled, self.image.dtype), self.data_format)


@dataclass
class Windows(Regions):
    window: Window
    before: Shape
    after: Shape
    extent: Shape
    may_overhang: bool

    def patches(self, image: Tensor, fill: float) -> Tensor:
        return Patches(self.window, self.before, self.extent, fill)(image)

    def count(self, exclusive: bool) -> Tensor:
        dtype, rank = self.image.dtype.wide, self.window.rank
        sides = zip(self.before, self.after, strict=True)
        needs_no_count = (
            identical(after, before) and (not exclusive or identical(before, 0))
            for before, after in sides
        )
        if not self.may_overhang and all(needs_no_count):
            return scalar(math.prod(self.window.size), dtype)
        if exclusive:
            return super().count(exclusive)
        # Padding counts, but not what overhangs it. Paddle takes both sides to be as the first.
        padded = (size + 2 * side for size, side in zip(self.pixels, self.before, strict=True))
        whole = ones([1, *padded, 1], dtype)
        return Patches(self.window, (0,) * rank, self.extent)(whole).sum(self.taps)


@dataclass
class Shares(Regions):
    """Share i of n of an axis runs from floor(i size / n) to ceil((i + 1) size / n)."""

    extent: Shape

    def patches(self, image: Tensor, fill: float) -> Tensor:
        for axis, (size, count) in enumerate(zip(self.pixels, self.extent, strict=True), 1):
            if identical(count, size):
                image = image.unsqueeze(-2)
                continue
            starts = arange(count, dtype=int64).unsqueeze(1) * size
            index = starts // count + arange(quotient(size - 1, int(count)) + 2, dtype=int64)
            inside = index * count < starts + size
            taken = Gather(axis)(image, where(inside, index, 0))
            inside = Reshape((*inside.shape, *[1] * (image.ndim - 1 - axis)))(inside)
            image = where(inside, taken, fill).moveaxis(axis + 1, -2)
        return image


class Whole(Regions):
    """One region, which is read in place."""

    def patches(self, image: Tensor, fill: float) -> Tensor:
        batch, *rest = image.shape
        return Reshape((batch, *[1] * len(self.pixels), *rest))(image)

    def mean(self, exclusive: bool = True, divisor: float | None = None) -> Tensor:
        return self._returned(self.image.mean(self.taps, keepdim=True))


def sliding(
    rank: int,
    x: Tensor,
    size: PerAxis,
    stride: PerAxis | None,
    padding: Padding,
    ceil_mode: bool,
    data_format: str,
) -> Regions:
    image = channels_last(x, data_format, rank)
    window = window_of(rank, size, size if stride is None else stride)
    pixels = image.spec.shape[1:-1]
    before, after = margins(padding, window, pixels, data_format)
    # Paddle rounds toward zero, so an image a little smaller than the window still gives a result.
    axes = zip(pixels, before, after, window.size, strict=True)
    small = [size + first + last < span for size, first, last, span in axes]
    extent = positions(window, pixels, before, after, [ceil_mode or each for each in small])
    return Windows(image, data_format, window, before, after, extent, ceil_mode or any(small))


def adaptive(rank: int, x: Tensor, output_size: OutputSize, data_format: str) -> Regions:
    """A size of None keeps that axis."""
    image = channels_last(x, data_format, rank)
    pixels = image.spec.shape[1:-1]
    if isinstance(output_size, Tensor) and output_size.ndim:
        output_size = output_size.tolist()
    asked = output_size if isinstance(output_size, Sequence) else [output_size] * rank
    extent = tuple(dim if n is None else as_dim(n) for dim, n in zip(pixels, asked, strict=False))
    if len(asked) != rank or any(dim < 1 for dim in (*extent, *pixels)):
        raise ShapeError(
            f"{caller_location()}: an image of {list(pixels)} cannot be pooled to {output_size}. "
            f"Give one size or {rank}, each 1 or more."
        )
    if same_shape(extent, (1,) * rank):
        return Whole(image, data_format)
    if all(isinstance(dim, int) for dim in (*pixels, *extent)):
        size, spare = zip(*map(divmod, map(int, pixels), map(int, extent)), strict=True)
        if not any(spare):
            return sliding(rank, x, size, None, 0, False, data_format)
    return Shares(image, data_format, extent)
