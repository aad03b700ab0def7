"""Convolutions as layers."""

import math
from typing import ClassVar

from sampan.core.dtype import DTypeName
from sampan.core.errors import DataError, caller_location
from sampan.core.tensor import Tensor
from sampan.nn.initializer import Normal
from sampan.nn.layer import Layer
from sampan.nn.parameters import Attribute, Optional
from sampan.ops.arguments import DimsLike
from sampan.ops.borders import pad
from sampan.ops.convolution import convolve, convolve_transposed
from sampan.ops.geometry import FORMATS, Padding, PerAxis, margins, window_of
from sampan.ops.spellings import respelt

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]

PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _Filter(Layer):
    """What a convolution shares with its transpose. Programs read these private names."""

    rank: ClassVar[int]

    def __init__(
        self,
        channels: tuple[int, int],
        window: tuple[PerAxis, PerAxis, PerAxis],
        padding: Padding,
        groups: int,
        data_format: str | None,
    ) -> None:
        super().__init__()
        if groups < 1 or any(count % groups for count in channels):
            raise DataError(
                f"{caller_location()}: {groups} groups cannot share {channels[0]} input and "
                f"{channels[1]} output channels. Choose a number that divides both."
            )
        self._in_channels, self._out_channels = channels
        self._window = window_of(self.rank, *window)
        self._kernel_size, self._stride, self._dilation = map(list, self._window)
        self._padding, self._groups = padding, groups
        self._data_format = data_format or FORMATS[self.rank][0]

    def extra_repr(self) -> str:
        return (
            f"{self._in_channels}, {self._out_channels}, kernel_size={self._kernel_size}, "
            f"stride={self._stride}, padding={self._padding}, data_format={self._data_format}"
        )


class _Conv(_Filter):
    @respelt
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Attribute = None,
        bias_attr: Optional = None,
        data_format: str | None = None,
        *,
        bias: bool = True,
        dtype: DTypeName | None = None,
    ) -> None:
        window = (kernel_size, stride, dilation)
        super().__init__((in_channels, out_channels), window, padding, groups, data_format)
        if padding_mode not in PADDING_MODES:
            raise DataError(
                f"{caller_location()}: there is no padding_mode {padding_mode!r}. "
                f"Use one of {list(PADDING_MODES)}."
            )
        self._padding_mode = padding_mode
        shape = [out_channels, in_channels // groups, *self._kernel_size]
        spread = Normal(0.0, math.sqrt(2 / (in_channels * math.prod(self._kernel_size))))
        self.weight = self.create_parameter(shape, weight_attr, dtype, default_initializer=spread)
        bias_attr = bias_attr if bias else False
        self.bias = self.create_parameter([out_channels], bias_attr, dtype, is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        padding, data_format = self._padding, self._data_format
        if self._padding_mode != "zeros":
            pixels = x.spec.shape[1:-1] if data_format.endswith("C") else x.spec.shape[2:]
            before, after = margins(padding, self._window, pixels, data_format)
            sides = [side for pair in zip(before[::-1], after[::-1], strict=True) for side in pair]
            x, padding = pad(x, sides, self._padding_mode, data_format=data_format), 0
        options = (self._stride, padding, self._dilation, self._groups, data_format)
        return convolve(self.rank, x, self.weight, self.bias, *options)


class Conv1D(_Conv):
    rank = 1


class Conv2D(_Conv):
    rank = 2


class Conv3D(_Conv):
    rank = 3


class _ConvTranspose(_Filter):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: Padding = 0,
        output_padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        weight_attr: Attribute = None,
        bias_attr: Optional = None,
        data_format: str | None = None,
    ) -> None:
        window = (kernel_size, stride, dilation)
        super().__init__((in_channels, out_channels), window, padding, groups, data_format)
        self.output_padding = output_padding
        shape = [in_channels, out_channels // groups, *self._kernel_size]
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, output_size: DimsLike | None = None) -> Tensor:
        options = (self._stride, self._padding, self._dilation, self._groups, self._data_format)
        extra = self.output_padding if output_size is None else 0
        return convolve_transposed(
            self.rank, x, self.weight, self.bias, *options, extra, output_size
        )


class Conv1DTranspose(_ConvTranspose):
    """Alone among the three, it takes `groups` before `dilation`."""

    rank = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: Padding = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
        weight_attr: Attribute = None,
        bias_attr: Optional = None,
        data_format: str = "NCL",
    ) -> None:
        shape = (in_channels, out_channels, kernel_size, stride, padding, output_padding)
        super().__init__(*shape, dilation, groups, weight_attr, bias_attr, data_format)


class Conv2DTranspose(_ConvTranspose):
    rank = 2


class Conv3DTranspose(_ConvTranspose):
    rank = 3
