"""Putting the maxima of a pooling back where they came from."""

from collections.abc import Sequence

from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.size import product
from sampan.core.tensor import Name, Tensor
from sampan.ops.arguments import DimsLike, as_dims
from sampan.ops.geometry import PerAxis
from sampan.ops.scattering import put_along_axis

__all__ = ["max_unpool1d", "max_unpool2d", "max_unpool3d"]


def _unpooled(
    x: Tensor,
    indices: Tensor,
    window: Sequence[PerAxis],
    formats: tuple[str, str],
    output_size: DimsLike | None,
) -> Tensor:
    """`window` is the pooling's size, stride and padding; `formats` the one given and ours."""
    if formats[0] != formats[1]:
        raise DataError(f"{caller_location()}: data_format must be {formats[1]!r} to unpool.")
    if x.ndim != len(formats[1]) or x.shape != indices.shape:
        raise ShapeError(
            f"{caller_location()}: the input {x.shape} and its indices {indices.shape} must be "
            f"one {formats[1]} shape. Take both from a max pooling with return_mask=True."
        )
    rank = x.ndim - 2
    if output_size is None:
        per_axis = ([each] * rank if isinstance(each, int) else each for each in window)
        axes = zip(x.shape[2:], *per_axis, strict=True)
        output_size = [(dim - 1) * stride - 2 * pad + size for dim, size, stride, pad in axes]
    pixels = as_dims(output_size)[-rank:]
    planes = x.new_zeros([*x.shape[:2], product(pixels)])
    planes = put_along_axis(planes, indices.flatten(2), x.flatten(2), 2)
    return planes.reshape([*x.shape[:2], *pixels])


def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    data_format: str = "NCL",
    output_size: DimsLike | None = None,
    name: Name = None,
) -> Tensor:
    window = (kernel_size, stride or kernel_size, padding)
    return _unpooled(x, indices, window, (data_format, "NCL"), output_size)


def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    data_format: str = "NCHW",
    output_size: DimsLike | None = None,
    name: Name = None,
) -> Tensor:
    window = (kernel_size, stride or kernel_size, padding)
    return _unpooled(x, indices, window, (data_format, "NCHW"), output_size)


def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    data_format: str = "NCDHW",
    output_size: DimsLike | None = None,
    name: Name = None,
) -> Tensor:
    window = (kernel_size, stride or kernel_size, padding)
    return _unpooled(x, indices, window, (data_format, "NCDHW"), output_size)
