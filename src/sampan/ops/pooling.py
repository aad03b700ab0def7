"""Pooling in one to three dimensions."""

from typing import Any

from sampan.core.tensor import Name, Tensor
from sampan.ops.geometry import Padding, PerAxis
from sampan.ops.regions import OutputSize, adaptive, sliding

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


def max_pool1d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: Name = None,
) -> Any:
    return sliding(1, x, kernel_size, stride, padding, ceil_mode, "NCL").max(return_mask)


def avg_pool1d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: Name = None,
) -> Tensor:
    regions = sliding(1, x, kernel_size, stride, padding, ceil_mode, "NCL")
    return regions.mean(exclusive)


def adaptive_max_pool1d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: Name = None
) -> Any:
    return adaptive(1, x, output_size, "NCL").max(return_mask)


def adaptive_avg_pool1d(x: Tensor, output_size: OutputSize, name: Name = None) -> Tensor:
    return adaptive(1, x, output_size, "NCL").mean()


def max_pool2d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: Name = None,
) -> Any:
    return sliding(2, x, kernel_size, stride, padding, ceil_mode, data_format).max(return_mask)


def avg_pool2d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: Name = None,
) -> Tensor:
    regions = sliding(2, x, kernel_size, stride, padding, ceil_mode, data_format)
    return regions.mean(exclusive, divisor_override)


def adaptive_max_pool2d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: Name = None
) -> Any:
    return adaptive(2, x, output_size, "NCHW").max(return_mask)


def adaptive_avg_pool2d(
    x: Tensor, output_size: OutputSize, data_format: str = "NCHW", name: Name = None
) -> Tensor:
    return adaptive(2, x, output_size, data_format).mean()


def max_pool3d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: Name = None,
) -> Any:
    return sliding(3, x, kernel_size, stride, padding, ceil_mode, data_format).max(return_mask)


def avg_pool3d(
    x: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: Name = None,
) -> Tensor:
    regions = sliding(3, x, kernel_size, stride, padding, ceil_mode, data_format)
    return regions.mean(exclusive, divisor_override)


def adaptive_max_pool3d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: Name = None
) -> Any:
    return adaptive(3, x, output_size, "NCDHW").max(return_mask)


def adaptive_avg_pool3d(
    x: Tensor, output_size: OutputSize, data_format: str = "NCDHW", name: Name = None
) -> Tensor:
    return adaptive(3, x, output_size, data_format).mean()
