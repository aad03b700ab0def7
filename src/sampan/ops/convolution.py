"""Convolution in one to three dimensions, and its transpose."""

from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.size import Shape, identical
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimsLike, as_dims
from sampan.ops.elementwise import cast, promoted, widen
from sampan.ops.filters import Convolve, DepthwiseConvolve, Filtering, scatter
from sampan.ops.geometry import (
    Padding,
    PerAxis,
    channels_last,
    in_format,
    is_same,
    margins,
    per_axis,
    positions,
    window_of,
)
from sampan.ops.windows import Window

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


def convolve(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
    data_format: str,
) -> Tensor:
    """The weight is [outputs, inputs / groups, *taps]."""
    image, weight = promoted(channels_last(x, data_format, rank), weight)
    kind, filters = _filters(widen(weight), rank, groups)
    window = _window(weight, stride, padding, dilation)
    pixels = image.spec.shape[1:-1]
    before, after = margins(padding, window, pixels, data_format)
    sums = kind(window, before, positions(window, pixels, before, after))(widen(image), filters)
    return in_format(_finished(sums, bias, image), data_format)


def convolve_transposed(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
    data_format: str,
    output_padding: PerAxis,
    output_size: DimsLike | None,
) -> Tensor:
    """The gradient of `convolve` by its input. The weight is [inputs, outputs / groups, *taps]."""
    image, weight = promoted(channels_last(x, data_format, rank), weight)
    kind, filters = _filters(widen(weight), rank, groups)
    if image.shape[-1] != weight.shape[0]:
        raise ShapeError(
            f"{caller_location()}: the input has {image.shape[-1]} channels, but the weight is for "
            f"{weight.shape[0]}. Check data_format and in_channels."
        )
    window = _window(weight, stride, padding, dilation)
    counts = image.spec.shape[1:-1]
    before, after = margins(padding, window, counts, data_format)
    axes = zip(counts, window.strides, window.spans, before, after, strict=True)
    least = tuple((n - 1) * step + span - first - last for n, step, span, first, last in axes)
    pixels = _output_size(least, window, output_padding, output_size)
    sums = scatter(kind(window, before, counts), widen(image), filters, pixels)
    return in_format(_finished(sums, bias, image), data_format)


def _filters(weight: Tensor, rank: int, groups: int) -> tuple[type[Filtering], Tensor]:
    """The primitive for this weight, and the weight as that takes it."""
    if weight.ndim != rank + 2 or groups < 1 or weight.shape[0] % groups:
        raise ShapeError(
            f"{caller_location()}: the weight is {weight.shape} and groups is {groups}. "
            f"The weight needs {rank + 2} axes, and groups must divide the first."
        )
    outputs, inputs, *taps = weight.shape
    if groups > 1 and identical(inputs, 1) and outputs == groups:
        return DepthwiseConvolve, weight.squeeze(1).moveaxis(0, -1)
    grouped = weight.reshape([groups, outputs // groups, inputs, *taps])
    return Convolve, grouped.moveaxis([1, 2], [-1, -2])


def _window(weight: Tensor, stride: PerAxis, padding: Padding, dilation: PerAxis) -> Window:
    taps = [int(dim) for dim in weight.shape[2:]]
    # Paddle drops the dilation under SAME, and models were trained that way.
    return window_of(len(taps), taps, stride, 1 if is_same(padding) else dilation)


def _output_size(least: Shape, window: Window, extra: PerAxis, size: DimsLike | None) -> Shape:
    """A strided convolution gives several sizes the same result. These arguments choose one."""
    extras = per_axis(extra, window.rank, "output_padding", least=0)
    if size is None:
        pixels = tuple(dim + more for dim, more in zip(least, extras, strict=True))
    elif any(extras):
        raise DataError(f"{caller_location()}: give output_size or output_padding, not both.")
    else:
        pixels = as_dims(size)
        pixels *= window.rank if len(pixels) == 1 else 1
    slack = window.strides if size is not None else map(max, window.strides, window.dilations)
    fits = len(pixels) == window.rank and all(
        dim > 0 and low <= dim < low + room
        for dim, low, room in zip(pixels, least, slack, strict=True)
    )
    if not fits:
        raise ShapeError(
            f"{caller_location()}: a transposed convolution cannot give {list(pixels)}. Sizes are "
            f"positive, from {list(least)} to less than a stride more. Change the padding."
        )
    return pixels


def _finished(sums: Tensor, bias: Tensor | None, image: Tensor) -> Tensor:
    if bias is not None:
        if bias.shape != sums.shape[-1:]:
            raise ShapeError(
                f"{caller_location()}: the bias is {bias.shape}. "
                f"Give one number for each of the {sums.shape[-1]} output channels."
            )
        sums = sums + cast(bias, sums.dtype)
    # Under auto_cast the sums are narrower than the image, and stay so.
    return sums if image.dtype.wide is image.dtype else cast(sums, image.dtype)


def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: Name = None,
) -> Tensor:
    return convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: Name = None,
) -> Tensor:
    return convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: Name = None,
) -> Tensor:
    return convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    output_size: DimsLike | None = None,
    data_format: str = "NCL",
    name: Name = None,
) -> Tensor:
    options = (stride, padding, dilation, groups, data_format, output_padding, output_size)
    return convolve_transposed(1, x, weight, bias, *options)


def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    output_size: DimsLike | None = None,
    data_format: str = "NCHW",
    name: Name = None,
) -> Tensor:
    options = (stride, padding, dilation, groups, data_format, output_padding, output_size)
    return convolve_transposed(2, x, weight, bias, *options)


def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    output_size: DimsLike | None = None,
    data_format: str = "NCDHW",
    name: Name = None,
) -> Tensor:
    options = (stride, padding, dilation, groups, data_format, output_padding, output_size)
    return convolve_transposed(3, x, weight, bias, *options)
