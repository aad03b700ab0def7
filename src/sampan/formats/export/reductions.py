"""Rules for sums, extremes, products and normalisation."""

from sampan.core.dtype import int32, int64
from sampan.core.op import Op
from sampan.core.size import identical, product
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import call, copied, fenced, operand
from sampan.formats.export.lowering import rule
from sampan.ops.creation import Full
from sampan.ops.extreme_places import Argmax
from sampan.ops.group_norm import GroupNorm
from sampan.ops.normalisation import LayerNorm, LogSoftmax, Softmax
from sampan.ops.padded_attention import PaddedAttention
from sampan.ops.products import Matmul
from sampan.ops.reductions import Max, Min, Prod, Reduction, Sum
from sampan.ops.scans import RunningProduct, RunningSum

_REDUCTIONS: dict[type[Op], str] = {
    Max: "reduce_max",
    Min: "reduce_min",
    Prod: "reduce_prod",
    Sum: "reduce_sum",
}


@rule(*_REDUCTIONS)
def reduce(op: Reduction, result: Spec, x: Tensor) -> Tensor:
    if not op.axes:  # To Paddle, no axes means all of them.
        return x
    if identical(product(x.shape), 0):
        return Full(result.shape, result.dtype, int(isinstance(op, Prod)))()
    x = x.astype(int64) if x.dtype is int32 and isinstance(op, Sum) else x  # As Paddle does.
    reduced = result._replace(dtype=x.dtype)
    return call(_REDUCTIONS[type(op)], reduced, X=x, dim=op.axes, keep_dim=True, reduce_all=False)


@rule(Argmax)
def argmax(op: Argmax, result: Spec, x: Tensor) -> Tensor:
    kind = "arg_max" if op.largest else "arg_min"
    return call(kind, result, X=x, axis=x.ndim - 1, keepdims=True, flatten=False, dtype=int64)


@rule(RunningProduct)
def running_product(op: RunningProduct, result: Spec, x: Tensor) -> Tensor:
    return call("cumprod", result, X=x, dim=-1)


@rule(RunningSum)
def running_sum(op: RunningSum, result: Spec, x: Tensor) -> Tensor:
    return call("cumsum", result, X=x, axis=-1, flatten=False, exclusive=False, reverse=False)


@rule(Matmul)
def matmul(op: Matmul, result: Spec, x: Tensor, y: Tensor) -> Tensor:
    if identical(x.shape[-1], 0):
        return Full(result.shape, result.dtype, 0)()
    slots = {"X": _row_major(x), "Y": _row_major(y)}
    return fenced(call("matmul_v2", result, **slots, trans_x=False, trans_y=False))


def _row_major(x: Tensor) -> Tensor:
    """oneDNN's product misreads the layouts of images, and swallows transposes that others read."""
    return copied(x) if x.ndim > 3 or operand(x, "transpose2") is not None else x


@rule(Softmax)
def softmax(op: Softmax, result: Spec, x: Tensor) -> Tensor:
    return call("softmax", result, X=x, axis=-1)


@rule(LogSoftmax)
def log_softmax(op: LogSoftmax, result: Spec, x: Tensor) -> Tensor:
    """Paddle's own goes no lower than -64."""
    shifted = x - x.max(-1, keepdim=True)
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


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
