"""Convolution, pooling, resampling and padding."""

from collections.abc import Callable
from typing import Any

from sampan import ops
from sampan.core.size import Dim, is_negative
from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, direct, unhonoured
from sampan.formats.operators.values import Ragged
from sampan.ops import borders, convolution, pooling, resampling, unpooling, warping

_WINDOW = "strides, paddings, padding_algorithm"
_FILTER = f"{_WINDOW}, dilations, groups, data_format"

direct(resampling.pixel_shuffle, "pixel_shuffle", "X; upscale_factor, data_format")
direct(resampling.pixel_unshuffle, "pixel_unshuffle", "X; downscale_factor, data_format")
direct(
    resampling.channel_shuffle, "channel_shuffle shuffle_channel", "X; groups|group, data_format"
)
direct(resampling.fold, "fold", "X; output_sizes, kernel_sizes, strides, paddings, dilations -> Y")
direct(resampling.unfold, "unfold", "X; kernel_sizes, strides, paddings, dilations -> Y")
direct(
    warping.affine_grid,
    "affine_grid",
    "Theta, OutputShape|output_shape:sizes; align_corners -> Output",
)
direct(
    warping.grid_sample,
    "grid_sample grid_sampler",
    "X, Grid; mode, padding_mode, align_corners -> Output",
)


def _layout(written: str | None, x: Tensor) -> str:
    spatial = {3: "W", 4: "HW", 5: "DHW"}[x.ndim]
    return f"N{spatial}C" if written and written.endswith("C") else f"NC{spatial}"


def _padding(sizes: list[int], algorithm: str | None) -> str | list[int]:
    return algorithm if algorithm in ("SAME", "VALID") else sizes


@declare("conv2d depthwise_conv2d conv3d", f"Input, Filter; {_FILTER}, Bias -> Output")
@declare("depthwise_conv2d_bias depthwise_conv3d_bias", f"Input, Filter; {_FILTER}, 2")
def convolve(
    x: Tensor,
    weight: Tensor,
    strides: list[int],
    paddings: list[int],
    algorithm: str | None,
    dilations: list[int],
    groups: int,
    layout: str | None,
    bias: Tensor | None,
) -> Any:
    function, padding = getattr(convolution, f"conv{x.ndim - 2}d"), _padding(paddings, algorithm)
    return function(x, weight, bias, strides, padding, dilations, groups, _layout(layout, x))


@declare(
    "conv2d_transpose depthwise_conv2d_transpose conv3d_transpose",
    f"Input, Filter, output_size:sizes; output_padding, {_FILTER}, Bias -> Output",
)
def transposed_convolution(
    x: Tensor,
    weight: Tensor,
    size: list[Dim] | None,
    extra: list[int] | None,
    strides: list[int],
    paddings: list[int],
    algorithm: str | None,
    dilations: list[int],
    groups: int,
    layout: str | None,
    bias: Tensor | None,
) -> Any:
    return getattr(convolution, f"conv{x.ndim - 2}d_transpose")(
        x,
        weight,
        bias,
        stride=strides,
        padding=_padding(paddings, algorithm),
        output_padding=0 if size else extra or 0,
        dilation=dilations,
        groups=groups,
        output_size=size or None,
        data_format=_layout(layout, x),
    )


@declare(
    "pool2d pool3d",
    f"X, ksize|kernel_size:ints; {_WINDOW}, pooling_type, global_pooling, adaptive, ceil_mode, "
    "exclusive, data_format",
)
def pool(
    x: Tensor,
    window: list[int],
    strides: list[int],
    paddings: list[int],
    algorithm: str | None,
    kind: str,
    is_global: bool = False,
    is_adaptive: bool = False,
    rounds_up: bool = False,
    is_exclusive: bool = True,
    layout: str | None = None,
) -> Any:
    if kind not in ("max", "avg"):
        raise unhonoured(f"pooling_type={kind!r}")
    name, layout = f"{kind}_pool{x.ndim - 2}d", _layout(layout, x)
    if is_global or is_adaptive:
        adapt = getattr(pooling, f"adaptive_{name}")
        size = 1 if is_global else window
        if layout.endswith("C"):
            return adapt(x.moveaxis(-1, 1), size).moveaxis(1, -1)
        return adapt(x, size)
    options = {"exclusive": is_exclusive} if kind == "avg" else {}
    padding = _padding(paddings, algorithm)
    return getattr(pooling, name)(
        x, window, strides, padding, ceil_mode=rounds_up, data_format=layout, **options
    )


@declare(
    "max_pool2d_with_index max_pool3d_with_index",
    "X; ksize|kernel_size, strides, paddings, global_pooling, adaptive, ceil_mode -> Out, Mask",
)
def pool_with_positions(
    x: Tensor,
    window: list[int],
    strides: list[int],
    paddings: list[int],
    is_global: bool = False,
    is_adaptive: bool = False,
    rounds_up: bool = False,
) -> tuple[Tensor, ...]:
    name = f"max_pool{x.ndim - 2}d"
    if is_global or is_adaptive:
        adapt = getattr(pooling, f"adaptive_{name}")
        return tuple(adapt(x, 1 if is_global else window, return_mask=True))
    largest = getattr(pooling, name)
    return tuple(largest(x, window, strides, paddings, return_mask=True, ceil_mode=rounds_up))


@declare(
    "unpool unpool3d",
    "X, Indices, output_size:sizes; ksize, strides, paddings|padding, data_format",
)
def unpool(
    x: Tensor,
    indices: Tensor,
    size: list[Dim] | None,
    window: list[int],
    strides: list[int],
    paddings: list[int],
    layout: str | None = None,
) -> Tensor:
    """Paddle works out a size for varying images from their -1s, and so writes a negative one."""
    spread = unpooling.max_unpool2d if x.ndim == 4 else unpooling.max_unpool3d
    size = size if size and not any(is_negative(each - 1) for each in size) else None
    return spread(x, indices, window, strides, paddings, _layout(layout, x), size)


def _resizer(rounds_factors: bool, smooths: bool = False) -> Callable[..., Tensor]:
    """Paddle 1.x uses a factor only to find the size, and then steps by the ratio of sizes."""

    def resize(
        x: Tensor,
        size: list[Dim] | None,
        listed: list[Dim] | None,
        factors: list[float] | None,
        depth: int,
        height: int,
        width: int,
        mode: str = "bilinear",
        aligns_corners: bool = True,
        alignment: int = 1,
        layout: str | None = None,
    ) -> Tensor:
        rank, size = x.ndim - 2, listed or size
        settings = mode, aligns_corners, alignment, _layout(layout, x)
        if size or not factors or factors[0] <= 0:
            extent = size or [depth, height, width][-rank:]
            return resampling.interpolate(x, extent, None, *settings, None, smooths)
        factors = (factors * rank)[:rank]
        return resampling.interpolate(x, None, factors, *settings, rounds_factors, smooths)

    return resize


_RESIZE = """X, OutSize:sizes, SizeTensor:sizes, Scale|scale:sizes; out_d, out_h, out_w,
    interp_method, align_corners, align_mode, data_layout|data_format"""
for name in ("nearest", "linear", "bilinear", "bicubic", "trilinear"):
    direct(_resizer(rounds_factors=True), f"{name}_interp", _RESIZE)
    direct(_resizer(rounds_factors=False), f"pd_op.{name}_interp {name}_interp_v2", _RESIZE)
direct(_resizer(rounds_factors=False, smooths=True), "interp_antialias", _RESIZE)


@declare("im2sequence", "X; kernels, strides, paddings, out_stride")
def patches_as_sequences(
    x: Tensor, window: list[int], strides: list[int], paddings: list[int], *unused: object
) -> Ragged:
    """A row for each patch. `out_stride` goes with an input that is refused."""
    patches = resampling.unfold(x, window, strides, paddings).transpose([0, 2, 1])
    return Ragged(patches.flatten(0, 1), ops.arange(x.shape[0] + 1) * patches.shape[1])


@declare("pad", "X, pad_value:float; paddings")
def pad(x: Tensor, value: float, widths: list[int]) -> Tensor:
    return borders.pad(x, widths, value=value)


@declare("pad3d", "X, Paddings|paddings:sizes; mode, value|pad_value, data_format")
def pad_space(
    x: Tensor, widths: list[Dim], mode: str = "constant", value: float = 0, layout: str = "NCDHW"
) -> Tensor:
    return borders.pad(x, widths, mode, value, _layout(layout, x))


@declare("pad2d", "X, Paddings|paddings:sizes; mode, pad_value, data_format")
def pad_image(
    x: Tensor, widths: list[Dim], mode: str = "constant", value: float = 0, layout: str = "NCHW"
) -> Tensor:
    """Here the rows' widths come first."""
    mode = "replicate" if mode == "edge" else mode
    return pad_space(x, [*widths[2:], *widths[:2]], mode, value, layout)
