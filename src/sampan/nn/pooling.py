"""Pooling as layers."""

from collections.abc import Callable
from typing import ClassVar

from sampan.core.tensor import Name, Tensor
from sampan.nn import functional
from sampan.nn.applied import Applied
from sampan.nn.layer import Layer
from sampan.ops.arguments import DimsLike
from sampan.ops.geometry import Padding, PerAxis
from sampan.ops.regions import OutputSize
from sampan.ops.spellings import respelt

__all__ = [
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
]


class MaxPool1D(Applied):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.max_pool1d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            return_mask=return_mask,
            ceil_mode=ceil_mode,
        )


class AvgPool1D(Applied):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.avg_pool1d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            exclusive=exclusive,
            ceil_mode=ceil_mode,
        )


class AdaptiveMaxPool1D(Applied):
    @respelt
    def __init__(
        self, output_size: OutputSize, return_mask: bool = False, name: Name = None
    ) -> None:
        super().__init__(
            functional.adaptive_max_pool1d, output_size=output_size, return_mask=return_mask
        )


class AdaptiveAvgPool1D(Applied):
    def __init__(self, output_size: OutputSize, name: Name = None) -> None:
        super().__init__(functional.adaptive_avg_pool1d, output_size=output_size)


class MaxPool2D(Applied):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.max_pool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            return_mask=return_mask,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class AvgPool2D(Applied):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.avg_pool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            exclusive=exclusive,
            divisor_override=divisor_override,
            data_format=data_format,
        )


class AdaptiveMaxPool2D(Applied):
    @respelt
    def __init__(
        self, output_size: OutputSize, return_mask: bool = False, name: Name = None
    ) -> None:
        super().__init__(
            functional.adaptive_max_pool2d, output_size=output_size, return_mask=return_mask
        )


class AdaptiveAvgPool2D(Applied):
    def __init__(
        self, output_size: OutputSize, data_format: str = "NCHW", name: Name = None
    ) -> None:
        super().__init__(
            functional.adaptive_avg_pool2d, output_size=output_size, data_format=data_format
        )


class MaxPool3D(Applied):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.max_pool3d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            return_mask=return_mask,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class AvgPool3D(Applied):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.avg_pool3d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            exclusive=exclusive,
            divisor_override=divisor_override,
            data_format=data_format,
        )


class AdaptiveMaxPool3D(Applied):
    @respelt
    def __init__(
        self, output_size: OutputSize, return_mask: bool = False, name: Name = None
    ) -> None:
        super().__init__(
            functional.adaptive_max_pool3d, output_size=output_size, return_mask=return_mask
        )


class AdaptiveAvgPool3D(Applied):
    def __init__(
        self, output_size: OutputSize, data_format: str = "NCDHW", name: Name = None
    ) -> None:
        super().__init__(
            functional.adaptive_avg_pool3d, output_size=output_size, data_format=data_format
        )


class _MaxUnPool(Layer):
    _function: ClassVar[Callable[..., Tensor]]
    _format: ClassVar[str]

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        data_format: str | None = None,
        output_size: DimsLike | None = None,
        name: Name = None,
    ) -> None:
        super().__init__()
        self._options = (kernel_size, stride, padding, data_format or self._format)
        self.output_size = output_size

    def forward(self, x: Tensor, indices: Tensor, output_size: DimsLike | None = None) -> Tensor:
        size = self.output_size if output_size is None else output_size
        return type(self)._function(x, indices, *self._options, size)


class MaxUnPool1D(_MaxUnPool):
    _function, _format = functional.max_unpool1d, "NCL"


class MaxUnPool2D(_MaxUnPool):
    _function, _format = functional.max_unpool2d, "NCHW"


class MaxUnPool3D(_MaxUnPool):
    _function, _format = functional.max_unpool3d, "NCDHW"
