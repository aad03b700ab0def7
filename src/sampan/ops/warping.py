"""Reading an image at places that are themselves data."""

import itertools
import math

from sampan.core.dtype import int64
from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.size import Dim, product
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimsLike, as_dims
from sampan.ops.creation import arange, ones, scalar
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.geometry import channels_last, in_format
from sampan.ops.indexing import Gather
from sampan.ops.slicing import stack
from sampan.ops.views import Reshape, expand

MODES = ("bilinear", "nearest")
PADDING_MODES = ("zeros", "border", "reflection")


def affine_grid(
    theta: Tensor, out_shape: DimsLike, align_corners: bool = True, name: Name = None
) -> Tensor:
    """theta @ (x, y, 1) for each pixel of an image of `out_shape`, which spans [-1, 1]."""
    pixels = as_dims(out_shape)[2:]
    if len(pixels) not in (2, 3) or theta.shape[1:] != [len(pixels), len(pixels) + 1]:
        raise ShapeError(
            f"{caller_location()}: affine_grid got {theta.shape} for {list(as_dims(out_shape))}. "
            "Give [batch, 2, 3] for an image, or [batch, 3, 4] for a volume."
        )
    dtype, columns = theta.dtype.wide, []
    for axis, size in reversed(list(enumerate(pixels))):
        span = scalar(size - align_corners, dtype).clip(min=1)
        line = (2 * arange(size, dtype=dtype) + (not align_corners)) / span - 1
        columns.append(expand(Reshape((size, *[1] * (len(pixels) - 1 - axis)))(line), pixels))
    points = stack([*columns, ones(pixels, dtype)], -1).flatten(0, -2)
    grid = points @ widen(theta).moveaxis(-1, -2)
    return cast(Reshape((theta.shape[0], *pixels, len(pixels)))(grid), theta.dtype)


def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: Name = None,
) -> Tensor:
    """x at each (across, down) of `grid`, where -1 and 1 are the image's edges."""
    image = widen(channels_last(x, None))
    batch, *pixels, channels = image.shape
    if mode not in MODES or padding_mode not in PADDING_MODES:
        raise DataError(
            f"{caller_location()}: grid_sample got {mode!r} and {padding_mode!r}. "
            f"Use one of {list(MODES)}, and one of {list(PADDING_MODES)}."
        )
    if grid.ndim != x.ndim or [grid.shape[0], grid.shape[-1]] != [batch, len(pixels)]:
        raise ShapeError(
            f"{caller_location()}: a grid of {grid.shape} cannot sample {x.shape}. "
            f"It must be [{batch}, the result's {len(pixels)} sizes, {len(pixels)}]."
        )
    neighbours = []
    for axis, size in enumerate(pixels):
        place = _in_pixels(
            cast(grid[..., -1 - axis], image.dtype), size, padding_mode, align_corners
        )
        if mode == "nearest":
            neighbours.append([(place.detach().round(), ones([], image.dtype))])
        else:
            left = place.detach().floor()
            neighbours.append([(left, 1 - (place - left)), (left + 1, place - left)])
    table = Reshape((batch * product(pixels), channels))(image)
    terms = []
    for corner in itertools.product(*neighbours):
        row, inside = Reshape((batch, *[1] * len(pixels)))(arange(batch)), ones([], "bool")
        for (index, _), size in zip(corner, pixels, strict=True):
            row, inside = row * size + index.astype(int64), inside & (index >= 0) & (index < size)
        weight = math.prod((share for _, share in corner[1:]), start=corner[0][1])
        values = Gather()(table, where(inside, row, 0)) * weight.unsqueeze(-1)
        terms.append(where(inside.unsqueeze(-1), values, 0))
    return in_format(cast(sum(terms[1:], terms[0]), x.dtype), None)


def _in_pixels(place: Tensor, size: Dim, padding_mode: str, align_corners: bool) -> Tensor:
    span = scalar(size - align_corners, place.dtype)
    if padding_mode == "reflection":
        place = 1 - ((place + 1) % 4 - 2).abs()
    place = (place + 1) * span / 2 - 0.5 * (not align_corners)
    return place if padding_mode == "zeros" else place.clip(0, scalar(size - 1, place.dtype))
