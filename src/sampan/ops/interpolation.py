"""Resizing images, an axis at a time: each new pixel is a weighted sum of a few old ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from sampan.core.dtype import DType, float32, int64
from sampan.core.errors import DataError, DTypeError, ShapeError, caller_location
from sampan.core.size import Dim, Shape, divide_exactly, identical, quotient, same_shape
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimsLike, as_dims, as_float
from sampan.ops.creation import arange, scalar
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.geometry import channels_last, format_of, in_format
from sampan.ops.indexing import Gather
from sampan.ops.regions import adaptive
from sampan.ops.views import Reshape, expand

Scales = float | Tensor | Sequence[float | Tensor]

# The numbers of spatial axes that each mode takes.
MODES = {
    "nearest": (1, 2, 3),
    "linear": (1,),
    "bilinear": (2,),
    "trilinear": (3,),
    "bicubic": (2,),
    "area": (1, 2, 3),
}


@dataclass
class Resize:
    """One axis of an image, going from `old` pixels to `new`."""

    axis: int
    old: Dim
    new: Dim
    scale: float | None
    align_corners: bool
    is_planar: bool

    def ratio(self, dtype: DType) -> Tensor:
        """Old pixels to a new one."""
        if self.align_corners:
            return scalar(self.old - 1, dtype) / scalar(self.new - 1, dtype).clip(min=1)
        if self.scale is None:
            return scalar(self.old, dtype) / scalar(self.new, dtype)
        return 1 / scalar(self.scale, dtype)

    def sources(self, dtype: DType, centred: bool) -> Tensor:
        """Where each new pixel lies among the old ones."""
        index, ratio = arange(self.new, dtype=dtype), self.ratio(dtype)
        if self.is_planar:  # In two dimensions alone, Paddle takes a single pixel from the start.
            ratio = where(scalar(self.new, dtype) > 1, ratio, 0)
        return (index + 0.5) * ratio - 0.5 if centred and not self.align_corners else index * ratio

    def take(self, image: Tensor, index: Tensor) -> Tensor:
        """The pixels at `index`, or at the nearest edge."""
        return Gather(self.axis)(image, index.clip(0, scalar(self.old - 1, int64)))

    def nearest(self, image: Tensor) -> Tensor:
        times = divide_exactly(self.new, self.old)
        if isinstance(times, int) and self.scale in (None, times) and not self.align_corners:
            return _repeated(image, self.axis, times)
        sources = self.sources(float32, centred=False) + 0.5 * self.align_corners
        return self.take(image, sources.astype(int64))

    def linear(self, image: Tensor, centred: bool) -> Tensor:
        sources = self.sources(image.dtype, centred)
        sources = where(sources > 0, sources, 0)
        left = sources.astype(int64)
        t = sources - left.astype(image.dtype)
        return self.blend(image, left, [1 - t, t])

    def cubic(self, image: Tensor) -> Tensor:
        sources = self.sources(image.dtype, centred=True)
        left = (sources + 1).astype(int64) - 1  # Sources lie above -1.
        t = sources - left.astype(image.dtype)
        return self.blend(image, left - 1, [_cubic(d, -0.75) for d in (1 + t, t, 1 - t, 2 - t)])

    def smoothed(self, image: Tensor, is_cubic: bool) -> Tensor:
        """As Pillow does it: to shrink, the filter widens so that every old pixel counts."""
        ratio = self.ratio(image.dtype)
        centres = (arange(self.new, dtype=image.dtype) + 0.5) * ratio
        gaps = (
            arange(self.old, dtype=image.dtype).unsqueeze(1) + 0.5 - centres
        ).abs() / ratio.clip(min=1)
        weights = _cubic(gaps.clip(max=2), -0.5) if is_cubic else (1 - gaps).clip(min=0)
        return (image.moveaxis(self.axis, -1) @ (weights / weights.sum(0))).moveaxis(-1, self.axis)

    def blend(self, image: Tensor, first: Tensor, weights: Iterable[Tensor]) -> Tensor:
        column = Reshape((self.new, *[1] * (image.ndim - 1 - self.axis)))
        terms = [self.take(image, first + k) * column(weight) for k, weight in enumerate(weights)]
        return sum(terms[1:], terms[0])


def _cubic(d: Tensor, a: float) -> Tensor:
    """Keys' filter at a distance of up to 2. Its slope is `a` at a distance of 1."""
    return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, ((d - 5) * d + 8) * d * a - 4 * a)


def _repeated(image: Tensor, axis: int, times: int) -> Tensor:
    before, size, after = image.shape[:axis], image.shape[axis], image.shape[axis + 1 :]
    copies = expand(image.unsqueeze(axis + 1), [*before, size, times, *after])
    return Reshape((*before, size * times, *after))(copies)


def _scaled(size: Dim, scale: float) -> Dim:
    # As a fraction, 0.7 takes 10 pixels to 7 and keeps the size a formula.
    ratio = Fraction(scale).limit_denominator(1 << 16)
    return quotient(size * ratio.numerator, ratio.denominator)


def _target(
    pixels: Shape, size: DimsLike | None, scale_factor: Scales | None
) -> tuple[Shape, Sequence[float | None]]:
    """The new size of each axis, and its scale if that is what was given."""
    rank = len(pixels)
    scales: Sequence[float | None] = [None] * rank
    if size is not None and scale_factor is None:
        extent = as_dims(size)
    elif size is None and scale_factor is not None:
        if isinstance(scale_factor, Tensor):
            scale_factor = scale_factor.reshape([-1]).tolist()
        given = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor]
        scales = factors = [as_float(scale) for scale in given] * (rank if len(given) == 1 else 1)
        extent = tuple(map(_scaled, pixels, factors)) if len(factors) == rank else ()
    else:
        raise DataError(f"{caller_location()}: interpolate takes either size or scale_factor.")
    extent *= rank if len(extent) == 1 else 1
    if len(extent) != rank or any(dim < 1 for dim in (*extent, *pixels)):
        raise ShapeError(
            f"{caller_location()}: an image of {list(pixels)} cannot be resized with size {size} "
            f"and scale_factor {scale_factor}. Each of its {rank} axes needs at least one pixel."
        )
    return extent, scales


def interpolate(
    x: Tensor,
    size: DimsLike | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: Name = None,
) -> Tensor:
    """With `align_mode` 1, the linear modes line up pixels' first edges rather than centres."""
    image, mode = channels_last(x, data_format), mode.lower()
    pixels = image.spec.shape[1:-1]
    if len(pixels) not in MODES.get(mode, ()) or align_mode not in (0, 1):
        fitting = [known for known, ranks in MODES.items() if len(pixels) in ranks]
        raise DataError(
            f"{caller_location()}: interpolate cannot resize {x.shape} with mode {mode!r} and "
            f"align_mode {align_mode}. Use one of {fitting}, and 0 or 1."
        )
    if antialias and mode not in ("bilinear", "bicubic"):
        raise DataError(f"{caller_location()}: {mode} has no antialias. Use bilinear or bicubic.")
    extent, scales = _target(pixels, size, scale_factor)
    if mode == "area":
        return adaptive(len(pixels), x, extent, format_of(x, data_format)).mean()
    if mode != "nearest" and not x.dtype.is_float:
        raise DTypeError(f"{caller_location()}: {mode} takes floats, not {x.dtype}. Cast it.")
    if same_shape(extent, pixels):
        return x.clone()
    image = widen(image)
    for axis in reversed(range(len(pixels))):
        scale = None if recompute_scale_factor else scales[axis]
        if identical(extent[axis], pixels[axis]) and scale in (None, 1):
            continue
        resize = Resize(
            axis + 1, pixels[axis], extent[axis], scale, align_corners, len(pixels) == 2
        )
        if antialias:
            image = resize.smoothed(image, mode == "bicubic")
        elif mode == "nearest":
            image = resize.nearest(image)
        elif mode == "bicubic":
            image = resize.cubic(image)
        else:
            image = resize.linear(image, centred=align_mode == 0)
    return in_format(cast(image, x.dtype), data_format)


def upsample(
    x: Tensor,
    size: DimsLike | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: Name = None,
) -> Tensor:
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
