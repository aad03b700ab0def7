"""Operators that normalise."""

from sampan.core.tensor import Tensor
from sampan.formats.operators.declaration import declare, direct
from sampan.ops import channel_norms, normalisation

_LAYOUT = "data_layout|data_format"

direct(normalisation.softmax, "softmax", "X; axis")
direct(normalisation.log_softmax, "log_softmax", "X; axis")


def _layout(written: str, x: Tensor) -> str:
    """Files say NCHW or NHWC whatever the rank."""
    spatial = {3: "L", 4: "HW", 5: "DHW"}.get(x.ndim, "")
    return f"N{spatial}C" if written.endswith("C") else f"NC{spatial}"


@declare("layer_norm", "X, Scale, Bias; epsilon, begin_norm_axis -> Y")
def layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, epsilon: float = 1e-5, axis: int = 1
) -> Tensor:
    shape = [*map(int, x.shape[axis:])]
    weight, bias = (None if part is None else part.reshape(shape) for part in (weight, bias))
    return normalisation.layer_norm(x, shape, weight, bias, epsilon)


@declare("group_norm", f"X, Scale, Bias; groups, epsilon, {_LAYOUT} -> Y")
def group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    count: int,
    epsilon: float = 1e-5,
    layout: str = "NCHW",
) -> Tensor:
    return channel_norms.group_norm(x, count, epsilon, weight, bias, _layout(layout, x))


@declare("instance_norm", "X, Scale, Bias; epsilon -> Y")
def instance_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, epsilon: float = 1e-5
) -> Tensor:
    return group_norm(x, weight, bias, int(x.shape[1]), epsilon)


@declare(
    "batch_norm sync_batch_norm",
    f"X, Mean, Variance, Scale, Bias; epsilon, {_LAYOUT}, is_test, use_global_stats, "
    "trainable_statistics -> Y",
)
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float = 1e-5,
    layout: str = "NCHW",
    is_test: bool = False,
    is_frozen: bool = False,
    always_measures: bool = False,
) -> Tensor:
    measures = not is_frozen and (always_measures or not is_test)
    if measures:  # The stored statistics stay as they are.
        mean, variance = mean.clone(), variance.clone()
    return channel_norms.batch_norm(
        x, mean, variance, weight, bias, measures, epsilon=epsilon, data_format=_layout(layout, x)
    )


@declare("affine_channel", f"X, Scale, Bias; {_LAYOUT}")
def affine_channel(x: Tensor, weight: Tensor, bias: Tensor, layout: str = "NCHW") -> Tensor:
    shape = [-1, *[1] * (x.ndim - 2 if layout == "NCHW" else 0)]
    return x * weight.reshape(shape) + bias.reshape(shape)


@declare("norm", "X; axis, epsilon -> Out, Norm")
def unit_length(x: Tensor, axis: int, epsilon: float = 1e-10) -> tuple[Tensor, Tensor]:
    length = (x.square().sum(axis, keepdim=True) + epsilon).sqrt()
    return x / length, length


@declare("lrn", "X; n, alpha, beta, k, data_format")
def local_response_norm(
    x: Tensor, size: int, alpha: float, beta: float, k: float, layout: str = "NCHW"
) -> Tensor:
    """Here `alpha` multiplies the neighbours' sum, not their mean."""
    return channel_norms.local_response_norm(x, size, alpha * size, beta, k, _layout(layout, x))
