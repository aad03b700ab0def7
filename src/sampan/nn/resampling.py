"""Resizing, rearranging and padding images, as layers."""

from typing import ClassVar

from sampan.core.tensor import Name
from sampan.nn import functional
from sampan.nn.applied import Applied
from sampan.ops.arguments import DimsLike
from sampan.ops.geometry import PerAxis
from sampan.ops.interpolation import Scales
from sampan.ops.spellings import respelt

__all__ = [
    "ChannelShuffle",
    "CircularPad1D",
    "CircularPad2D",
    "CircularPad3D",
    "ConstantPad1D",
    "ConstantPad2D",
    "ConstantPad3D",
    "Fold",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "PixelShuffle",
    "PixelUnshuffle",
    "ReflectionPad1D",
    "ReflectionPad2D",
    "ReflectionPad3D",
    "ReplicationPad1D",
    "ReplicationPad2D",
    "ReplicationPad3D",
    "Unfold",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingNearest2D",
    "ZeroPad1D",
    "ZeroPad2D",
    "ZeroPad3D",
]


class Upsample(Applied):
    def __init__(
        self,
        size: DimsLike | None = None,
        scale_factor: Scales | None = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.interpolate,
            size=size,
            scale_factor=scale_factor,
            mode=mode,
            align_corners=align_corners,
            align_mode=align_mode,
            data_format=data_format,
            recompute_scale_factor=recompute_scale_factor,
        )


class UpsamplingNearest2D(Applied):
    def __init__(
        self,
        size: DimsLike | None = None,
        scale_factor: Scales | None = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.interpolate, size=size, scale_factor=scale_factor, data_format=data_format
        )


class UpsamplingBilinear2D(Applied):
    def __init__(
        self,
        size: DimsLike | None = None,
        scale_factor: Scales | None = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.interpolate,
            size=size,
            scale_factor=scale_factor,
            data_format=data_format,
            mode="bilinear",
            align_corners=True,
        )


class PixelShuffle(Applied):
    def __init__(self, upscale_factor: int, data_format: str = "NCHW", name: Name = None) -> None:
        super().__init__(
            functional.pixel_shuffle, upscale_factor=upscale_factor, data_format=data_format
        )


class PixelUnshuffle(Applied):
    def __init__(self, downscale_factor: int, data_format: str = "NCHW", name: Name = None) -> None:
        super().__init__(
            functional.pixel_unshuffle, downscale_factor=downscale_factor, data_format=data_format
        )


class ChannelShuffle(Applied):
    def __init__(self, groups: int, data_format: str = "NCHW", name: Name = None) -> None:
        super().__init__(functional.channel_shuffle, groups=groups, data_format=data_format)


class Unfold(Applied):
    def __init__(
        self,
        kernel_sizes: PerAxis,
        dilations: PerAxis = 1,
        paddings: PerAxis = 0,
        strides: PerAxis = 1,
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.unfold,
            kernel_sizes=kernel_sizes,
            dilations=dilations,
            paddings=paddings,
            strides=strides,
        )


class Fold(Applied):
    @respelt
    def __init__(
        self,
        output_sizes: DimsLike,
        kernel_sizes: PerAxis,
        dilations: PerAxis = 1,
        paddings: PerAxis = 0,
        strides: PerAxis = 1,
        name: Name = None,
    ) -> None:
        super().__init__(
            functional.fold,
            output_sizes=output_sizes,
            kernel_sizes=kernel_sizes,
            dilations=dilations,
            paddings=paddings,
            strides=strides,
        )


class _Pad(Applied):
    rank: ClassVar[int]

    def __init__(
        self,
        padding: DimsLike,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str | None = None,
        name: Name = None,
    ) -> None:
        sides = [padding] * 2 * self.rank if isinstance(padding, int) else padding
        super().__init__(functional.pad, pad=sides, mode=mode, value=value, data_format=data_format)


class _ModePad(_Pad):
    _mode = "constant"

    def __init__(
        self, padding: DimsLike, data_format: str | None = None, name: Name = None
    ) -> None:
        super().__init__(padding, self._mode, data_format=data_format)


class _ConstantPad(_Pad):
    def __init__(
        self, padding: DimsLike, value: float, data_format: str | None = None, name: Name = None
    ) -> None:
        super().__init__(padding, value=value, data_format=data_format)


class Pad1D(_Pad):
    rank = 1


class Pad2D(_Pad):
    rank = 2


class Pad3D(_Pad):
    rank = 3


class ZeroPad1D(_ModePad):
    rank = 1


class ZeroPad2D(_ModePad):
    rank = 2


class ZeroPad3D(_ModePad):
    rank = 3


class ConstantPad1D(_ConstantPad):
    rank = 1


class ConstantPad2D(_ConstantPad):
    rank = 2


class ConstantPad3D(_ConstantPad):
    rank = 3


class ReflectionPad1D(_ModePad):
    rank, _mode = 1, "reflect"


class ReflectionPad2D(_ModePad):
    rank, _mode = 2, "reflect"


class ReflectionPad3D(_ModePad):
    rank, _mode = 3, "reflect"


class ReplicationPad1D(_ModePad):
    rank, _mode = 1, "replicate"


class ReplicationPad2D(_ModePad):
    rank, _mode = 2, "replicate"


class ReplicationPad3D(_ModePad):
    rank, _mode = 3, "replicate"


class CircularPad1D(_ModePad):
    rank, _mode = 1, "circular"


class CircularPad2D(_ModePad):
    rank, _mode = 2, "circular"


class CircularPad3D(_ModePad):
    rank, _mode = 3, "circular"
