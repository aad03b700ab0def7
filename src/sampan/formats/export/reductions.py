"""Rules for sums, extremes, products and normalisation."""

from sampan.core.size import identical
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import call, fenced, operand
from sampan.formats.export.lowering import rule
from sampan.ops.creation import Full
from sampan.ops.group_norm import GroupNorm
from sampan.ops.normalisation import LayerNorm, LogSoftmax, Softmax
from sampan.ops.padded_attention import PaddedAttention
from sampan.ops.products import Matmul
from sampan.ops.reductions import Max, RunningSum, Sum


def _reduce(kind: str, axes: tuple[int, ...], result: Spec, x: Tensor) -> Tensor:
    if not axes:  # To Paddle, no axes means all of them.
        return x
    return call(kind, result, X=x, dim=axes, keep_dim=True, reduce_all=False)


@rule(Sum)
def sum_(op: Sum, result: Spec, x: Tensor) -> Tensor:
    wide = x.dtype if x.dtype.is_float else "int64"  # As Paddle sums integers.
    x = x.astype(wide)
    return _reduce("reduce_sum", op.axes, result._replace(dtype=x.dtype), x)


@rule(Max)
def max_(op: Max, result: Spec, x: Tensor) -> Tensor:
    return _reduce("reduce_max", op.axes, result, x)


@rule(RunningSum)
def running_sum(op: RunningSum, result: Spec, x: Tensor) -> Tensor:
    return call("cumsum", result, X=x, axis=-1, flatten=False, exclusive=False, reverse=False)


@rule(Matmul)
def matmul(op: Matmul, result: Spec, x: Tensor, y: Tensor) -> Tensor:
    if identical(x.shape[-1], 0):
        return Full(result.shape, result.dtype, 0)()
    x, y = (each if operand(each, "transpose2") is None else fenced(each) for each in (x, y))
    return fenced(call("matmul_v2", result, X=x, Y=y, trans_x=False, trans_y=False))


@rule(Softmax)
def softmax(op: Softmax, result: Spec, x: Tensor) -> Tensor:
    return call("softmax", result, X=x, axis=-1)


@rule(LogSoftmax)
def log_softmax(op: LogSoftmax, result: Spec, x: Tensor) -> Tensor:
    return call("log_softmax", result, X=x, axis=-1)


@rule(LayerNorm)
def layer_norm(op: LayerNorm, result: Spec, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if not 0 <= op.epsilon < 1e-3:  # Paddle's operator takes no other.
        centred = x - x.mean(-1, keepdim=True)
        variance = (centred * centred).mean(-1, keepdim=True)
        return centred / (variance + op.epsilon).sqrt() * weight + bias
    x = x.unsqueeze(0) if x.ndim == 1 else x
    statistic = Spec(x.spec.shape[:-1], x.dtype)
    normal = call(
        "layer_norm",
        {"Y": x.spec, "Mean": statistic, "Variance": statistic},
        X=x,
        Scale=weight.astype(x.dtype),
        Bias=bias.astype(x.dtype),
        epsilon=float(op.epsilon),
        begin_norm_axis=x.ndim - 1,
    )
    return normal.squeeze(0) if normal.ndim > len(result.shape) else normal


@rule(GroupNorm)
def group_norm(op: GroupNorm, result: Spec, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    image = (x.moveaxis(2, 1) if op.last else x).unsqueeze(3)
    statistic = Spec((x.shape[0], op.groups), x.dtype)
    normal = call(
        "group_norm",
        {"Y": image.spec, "Mean": statistic, "Variance": statistic},
        X=image,
        Scale=weight.astype(x.dtype),
        Bias=bias.astype(x.dtype),
        epsilon=float(op.epsilon),
        groups=op.groups,
        data_layout="NCHW",
    ).squeeze(3)
    return normal.moveaxis(1, 2) if op.last else normal


@rule(PaddedAttention)
def padded_attention(op: PaddedAttention, result: Spec, *inputs: Tensor) -> Tensor:
    return op.composed(*inputs)  # Paddle has an operator for it, but only on the GPU.
