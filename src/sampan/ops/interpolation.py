"""Resizing images, an axis at a time: each new pixel is a weighted sum of a few old ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from sampan.core.dtype import DType, float32, int64
from sampan.core.errors import DataError, DTypeError, ShapeError, UnsupportedError, caller_location
from sampan.core.size import Dim, Shape, divide_exactly, identical, quotient, same_shape
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimsLike, as_dims, as_float
from sampan.ops.creation import arange, scalar
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.geometry import channels_last, format_of, in_format
from sampan.ops.indexing import Gather
from sampan.ops.regions import adaptive
from sampan.ops.views import Reshape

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
CUBIC_SLOPE = -0.75  # Of the cubic kernel, one pixel from its centre.


@dataclass
class Resize:
    """One axis of an image, going from `old` pixels to `new`."""

    axis: int
    old: Dim
    new: Dim
    scale: float | None
    align_corners: bool
    is_planar: bool

    def sources(self, dtype: DType, centred: bool) -> Tensor:
        """Where each new pixel lies among the old ones."""
        index = arange(self.new, dtype=dtype)
        if self.align_corners:
            gaps = scalar(self.new - 1, dtype)
            return index * (scalar(self.old - 1, dtype) / where(gaps > 0, gaps, 1))
        if self.scale is None:
            ratio = scalar(self.old, dtype) / scalar(self.new, dtype)
        else:
            ratio = 1 / scalar(self.scale, dtype)
        if self.is_planar:  # In two dimensions alone, Paddle takes a single pixel from the start.
            ratio = where(scalar(self.new, dtype) > 1, ratio, 0)
        return (index + 0.5) * ratio - 0.5 if centred else index * ratio

    def take(self, image: Tensor, index: Tensor) -> Tensor:
        """The pixels at `index`, or at the nearest edge."""
        inside = where(index < 0, 0, where(index < self.old, index, self.old - 1))
        return Gather(self.axis)(image, inside)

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
        t, a = sources - left.astype(image.dtype), CUBIC_SLOPE
        near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
        far = [((a * d - 5 * a) * d + 8 * a) * d - 4 * a for d in (1 + t, 2 - t)]
        return self.blend(image, left - 1, [far[0], *near, far[1]])

    def blend(self, image: Tensor, first: Tensor, weights: Iterable[Tensor]) -> Tensor:
        column = Reshape((self.new, *[1] * (image.ndim - 1 - self.axis)))
        terms = [self.take(image, first + k) * column(weight) for k, weight in enumerate(weights)]
        return sum(terms[1:], terms[0])


def _repeated(image: Tensor, axis: int, times: int) -> Tensor:
    before, size, after = image.shape[:axis], image.shape[axis], image.shape[axis + 1 :]
    copies = image.unsqueeze(axis + 1).expand([*before, size, times, *after])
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
    if antialias:
        raise UnsupportedError(
            f"{caller_location()}: interpolate has no antialias. To shrink, use mode='area'."
        )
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
        if mode == "nearest":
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
