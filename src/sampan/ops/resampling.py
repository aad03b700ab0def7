"""Moving an image's pixels: to another size, between space and channels, and into patches."""

from collections.abc import Sequence

from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.size import Shape, product
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimsLike, as_dims
from sampan.ops.geometry import PerAxis, channels_last, in_format, margins, positions, window_of
from sampan.ops.interpolation import interpolate, upsample
from sampan.ops.views import Reshape
from sampan.ops.warping import affine_grid, grid_sample
from sampan.ops.windows import Overlap, Patches, Window

__all__ = [
    "affine_grid",
    "channel_shuffle",
    "fold",
    "grid_sample",
    "interpolate",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
    "upsample",
]


def _require_multiple(x: Tensor, dims: Shape, factor: int, what: str) -> None:
    if factor < 1 or any(dim % factor != 0 for dim in dims):
        raise ShapeError(
            f"{caller_location()}: {what} of {x.shape} must be a multiple of {factor}. "
            "Check the factor and data_format."
        )


def pixel_shuffle(
    x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: Name = None
) -> Tensor:
    """Each r * r channels become one, in an image r times as high and wide."""
    image, r = channels_last(x, data_format, 2), upscale_factor
    n, h, w, c = image.shape
    _require_multiple(x, (c,), r * abs(r), "the number of channels")
    blocks = Reshape((n, h, w, c // (r * r), r, r))(image).transpose([0, 1, 4, 2, 5, 3])
    return in_format(Reshape((n, h * r, w * r, c // (r * r)))(blocks), data_format)


def pixel_unshuffle(
    x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: Name = None
) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    image, r = channels_last(x, data_format, 2), downscale_factor
    n, h, w, c = image.shape
    _require_multiple(x, (h, w), r, "the height and width")
    blocks = Reshape((n, h // r, r, w // r, r, c))(image).transpose([0, 1, 3, 5, 2, 4])
    return in_format(Reshape((n, h // r, w // r, c * r * r))(blocks), data_format)


def channel_shuffle(x: Tensor, groups: int, data_format: str = "NCHW", name: Name = None) -> Tensor:
    """Channels dealt out from `groups` groups in turn."""
    image = channels_last(x, data_format, 2)
    *pixels, channels = image.shape
    _require_multiple(x, (channels,), groups, "the number of channels")
    dealt = Reshape((*pixels, groups, channels // groups))(image).moveaxis(-1, -2)
    return in_format(Reshape(image.spec.shape)(dealt), data_format)


def _placed(window: Window, paddings: PerAxis, pixels: Shape) -> tuple[Shape, Shape]:
    """The padding before, and the positions. Four paddings are top, left, bottom and right."""
    if isinstance(paddings, Sequence) and len(paddings) == 4:
        paddings = [*paddings[::2], *paddings[1::2]]
    before, after = margins(paddings, window, pixels, "NCHW")
    return before, positions(window, pixels, before, after)


def unfold(
    x: Tensor,
    kernel_sizes: PerAxis,
    strides: PerAxis = 1,
    paddings: PerAxis = 0,
    dilations: PerAxis = 1,
    name: Name = None,
) -> Tensor:
    """[batch, channels, height, width] as [batch, channels * taps, positions]."""
    image, window = channels_last(x, "NCHW", 2), window_of(2, kernel_sizes, strides, dilations)
    before, extent = _placed(window, paddings, image.spec.shape[1:-1])
    patches = Patches(window, before, extent)(image).transpose([0, 5, 3, 4, 1, 2])
    return Reshape((x.shape[0], product(patches.shape[1:4]), product(extent)))(patches)


def fold(
    x: Tensor,
    output_sizes: DimsLike,
    kernel_sizes: PerAxis,
    strides: PerAxis = 1,
    paddings: PerAxis = 0,
    dilations: PerAxis = 1,
    name: Name = None,
) -> Tensor:
    """The columns of `unfold` laid back on an image, and summed where they overlap."""
    window, pixels = window_of(2, kernel_sizes, strides, dilations), as_dims(output_sizes)
    if len(pixels) not in (1, 2) or any(dim < 1 for dim in pixels):
        raise DataError(f"{caller_location()}: output_sizes is {pixels}. Give a height and width.")
    pixels *= 2 // len(pixels)
    before, extent = _placed(window, paddings, pixels)
    taps = product(window.size)
    if x.ndim != 3 or x.shape[1] % taps != 0 or x.shape[2] != product(extent):
        raise ShapeError(
            f"{caller_location()}: fold got {x.shape}. With these windows it needs "
            f"[batch, channels * {taps}, {product(extent)}]."
        )
    patches = Reshape((x.shape[0], x.shape[1] // taps, *window.size, *extent))(x)
    return in_format(Overlap(window, before, pixels)(patches.transpose([0, 4, 5, 2, 3, 1])), "NCHW")
