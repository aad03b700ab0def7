"""Layers that rescale by statistics."""

import math
from collections.abc import Sequence
from typing import ClassVar

from sampan.core.dtype import DTypeName, as_dtype
from sampan.core.errors import ShapeError, UnsupportedError, caller_location
from sampan.core.tensor import Name, Parameter, Tensor
from sampan.nn import functional
from sampan.nn.initializer import Constant, Normal
from sampan.nn.layer import Layer
from sampan.nn.parameters import Optional, ParamAttr
from sampan.nn.utils import over_spectral_norm
from sampan.ops.scaling import activated
from sampan.ops.spellings import respelt

__all__ = [
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "GroupNorm",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "LayerNorm",
    "LocalResponseNorm",
    "SpectralNorm",
    "SyncBatchNorm",
]


class _Norm(Layer):
    ranks: ClassVar[tuple[int, ...]] = ()  # Those of the inputs that it takes, if not all.

    def _affine(
        self, size: int, weight_attr: Optional, bias_attr: Optional, dtype: DTypeName | None = None
    ) -> tuple[Parameter | None, Parameter | None]:
        """A weight of ones and a bias of zeros, unless their attributes say otherwise."""
        return (
            None
            if weight_attr is False
            else self.create_parameter([size], weight_attr, dtype, default_initializer=Constant(1)),
            None if bias_attr is False else self.create_parameter([size], bias_attr, dtype, True),
        )

    def _require_rank(self, x: Tensor) -> None:
        if self.ranks and x.ndim not in self.ranks:
            raise ShapeError(
                f"{caller_location()}: {type(self).__name__} takes "
                f"{' or '.join(map(str, self.ranks))} axes, not {x.shape}. "
                "Reshape the input, or use the layer for its rank."
            )


def _require_cpu(device: object) -> None:
    if device is not None and "cpu" not in str(device).lower():
        raise UnsupportedError(f"{caller_location()}: there is no device {device!r}. Use 'cpu'.")


class LayerNorm(_Norm):
    @respelt
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Optional = None,
        bias_attr: Optional = None,
        name: Name = None,
        *,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: object = None,
        dtype: DTypeName | None = None,
    ) -> None:
        super().__init__()
        _require_cpu(device)
        sizes = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self._normalized_shape, self._epsilon = list(sizes), epsilon
        self.weight, self.bias = self._affine(
            math.prod(sizes),
            weight_attr if elementwise_affine else False,
            bias_attr if elementwise_affine and bias else False,
            dtype,
        )

    def forward(self, input: Tensor) -> Tensor:
        shape = self._normalized_shape
        return functional.layer_norm(input, shape, self.weight, self.bias, self._epsilon)

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class GroupNorm(_Norm):
    @respelt
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        weight_attr: Optional = None,
        bias_attr: Optional = None,
        data_format: str = "NCHW",
        name: Name = None,
        *,
        affine: bool = True,
        device: object = None,
        dtype: DTypeName | None = None,
    ) -> None:
        super().__init__()
        _require_cpu(device)
        self._num_groups, self._num_channels = num_groups, num_channels
        self._epsilon, self._data_format = epsilon, data_format
        self.weight, self.bias = self._affine(
            num_channels, weight_attr if affine else False, bias_attr if affine else False, dtype
        )

    def forward(self, input: Tensor) -> Tensor:
        return functional.group_norm(
            input, self._num_groups, self._epsilon, self.weight, self.bias, self._data_format
        )

    def extra_repr(self) -> str:
        sizes = f"num_groups={self._num_groups}, num_channels={self._num_channels}"
        return f"{sizes}, epsilon={self._epsilon}"


class _InstanceNorm(_Norm):
    """It keeps no running statistics, so `momentum` has nothing to act on."""

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Optional = None,
        bias_attr: Optional = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__()
        self._num_features, self._epsilon, self._data_format = num_features, epsilon, data_format
        self.scale, self.bias = self._affine(num_features, weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        self._require_rank(input)
        return functional.instance_norm(
            input,
            None,
            None,
            self.scale,
            self.bias,
            eps=self._epsilon,
            data_format=self._data_format,
        )

    def extra_repr(self) -> str:
        return f"num_features={self._num_features}, epsilon={self._epsilon}"


class InstanceNorm1D(_InstanceNorm):
    ranks = (2, 3)


class InstanceNorm2D(_InstanceNorm):
    ranks = (4,)


class InstanceNorm3D(_InstanceNorm):
    ranks = (5,)


class _BatchNorm(_Norm):
    """Its running statistics are parameters that do not train, `_mean` and `_variance`."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Optional = None,
        bias_attr: Optional = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: Name = None,
        *,
        dtype: DTypeName | None = None,
        statistic_names: tuple[Name, Name] = (None, None),
    ) -> None:
        super().__init__()
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._data_format, self._use_global_stats = data_format, use_global_stats
        wide = as_dtype(dtype or self._dtype).wide
        self.weight, self.bias = self._affine(num_features, weight_attr, bias_attr, wide)
        self._mean, self._variance = (
            self.create_parameter(
                [num_features],
                ParamAttr(name=each, initializer=Constant(start), trainable=False),
                wide,
            )
            for start, each in enumerate(statistic_names)
        )

    def forward(self, input: Tensor) -> Tensor:
        self._require_rank(input)
        return functional.batch_norm(
            *(input, self._mean, self._variance, self.weight, self.bias),
            training=self.training,
            momentum=self._momentum,
            epsilon=self._epsilon,
            data_format=self._data_format,
            use_global_stats=self._use_global_stats,
        )

    def extra_repr(self) -> str:
        rates = f"momentum={self._momentum}, epsilon={self._epsilon}"
        return f"num_features={self._num_features}, {rates}"


class BatchNorm1D(_BatchNorm):
    ranks = (2, 3)


class BatchNorm2D(_BatchNorm):
    ranks = (4,)


class BatchNorm3D(_BatchNorm):
    ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """There is one process, so its batch is the whole batch."""

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        return layer


class BatchNorm(_BatchNorm):
    """The older layer, for any rank. As in Paddle, `eval()` and not `is_test` sets its mode."""

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Optional = None,
        bias_attr: Optional = None,
        dtype: DTypeName = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: Name = None,
        moving_variance_name: Name = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        always = True if use_global_stats else False if trainable_statistics else None
        super().__init__(
            *(num_channels, momentum, epsilon, param_attr, bias_attr, data_layout, always),
            dtype=dtype,
            statistic_names=(moving_mean_name, moving_variance_name),
        )
        self._act = act

    def forward(self, input: Tensor) -> Tensor:
        return activated(super().forward(input), self._act)


class LocalResponseNorm(Layer):
    def __init__(
        self,
        size: int,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k
        self.data_format = data_format

    def forward(self, input: Tensor) -> Tensor:
        return functional.local_response_norm(
            input, self.size, self.alpha, self.beta, self.k, self.data_format
        )

    def extra_repr(self) -> str:
        return f"size={self.size}, alpha={self.alpha}, beta={self.beta}, k={self.k}"


class SpectralNorm(Layer):
    """A weight over an estimate of its greatest singular value, from the same start each time."""

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeName = "float32",
    ) -> None:
        super().__init__()
        self._dim, self._power_iters, self._epsilon = dim, power_iters, eps
        self.weight_u, self.weight_v = (
            self.create_parameter([size], ParamAttr(initializer=Normal(), trainable=False), dtype)
            for size in (weight_shape[dim], math.prod(weight_shape) // weight_shape[dim])
        )

    def forward(self, x: Tensor) -> Tensor:
        u, v = self.weight_u.clone(), self.weight_v.clone()
        return over_spectral_norm(x, u, v, self._dim, self._power_iters, self._epsilon)
