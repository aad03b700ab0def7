"""Rules for elementwise ops."""

from sampan.core.dtype import EVERY, boolean
from sampan.core.op import Op
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.export.calls import call
from sampan.formats.export.lowering import COMPUTED, STORED, rule
from sampan.ops import activations, arithmetic, logic
from sampan.ops.binary_losses import BinaryCrossEntropy, BinaryCrossEntropyGradient, LogitLoss
from sampan.ops.checks import RequireFinite
from sampan.ops.elementwise import Cast, Where

_UNARY: dict[type[Op], str] = {
    activations.Erf: "erf",
    activations.Exp: "exp",
    activations.Log: "log",
    activations.Relu: "relu",
    activations.Sigmoid: "sigmoid",
    activations.Tanh: "tanh",
    arithmetic.Abs: "abs",
    arithmetic.Sqrt: "sqrt",
}
_BINARY: dict[type[Op], str] = {
    arithmetic.Add: "elementwise_add",
    arithmetic.Divide: "elementwise_div",
    arithmetic.FloorDivide: "elementwise_floordiv",
    arithmetic.Maximum: "elementwise_max",
    arithmetic.Minimum: "elementwise_min",
    arithmetic.Multiply: "elementwise_mul",
    arithmetic.Power: "elementwise_pow",
    arithmetic.Subtract: "elementwise_sub",
}
_COMPARISONS: dict[type[Op], str] = {
    logic.Equal: "equal",
    logic.Less: "less_than",
    logic.LessEqual: "less_equal",
}


@rule(*_UNARY)
def unary(op: Op, result: Spec, x: Tensor) -> Tensor:
    return call(_UNARY[type(op)], result, X=x)


@rule(*_BINARY)
def binary(op: Op, result: Spec, x: Tensor, y: Tensor) -> Tensor:
    return call(_BINARY[type(op)], result, X=x, Y=y, axis=-1)


@rule(*_COMPARISONS, dtypes=STORED)
def compare(op: Op, result: Spec, x: Tensor, y: Tensor) -> Tensor:
    return call(_COMPARISONS[type(op)], result, X=x, Y=y, axis=-1)


@rule(Cast, dtypes=EVERY)
def cast(op: Cast, result: Spec, x: Tensor) -> Tensor:
    if x.dtype is op.dtype:
        return x
    return call("cast", result, X=x, in_dtype=x.dtype, out_dtype=op.dtype)


@rule(Where, dtypes=(*COMPUTED, boolean))
def where(op: Where, result: Spec, *inputs: Tensor) -> Tensor:
    condition, x, y = (each.expand(result.shape) for each in inputs)
    return call("where", result, Condition=condition, X=x, Y=y)


@rule(activations.Gelu)
def gelu(op: activations.Gelu, result: Spec, x: Tensor) -> Tensor:
    return call("gelu", result, X=x, approximate=bool(op.approximate))


@rule(LogitLoss)
def logit_loss(op: LogitLoss, result: Spec, logit: Tensor, label: Tensor) -> Tensor:
    return logit.maximum(0) + call("log1p", logit.spec, X=(-abs(logit)).exp()) - logit * label


@rule(BinaryCrossEntropy)
def binary_cross_entropy(op: Op, result: Spec, x: Tensor, label: Tensor) -> Tensor:
    return call("bce_loss", result, X=x.expand(result.shape), Label=label.expand(result.shape))


@rule(BinaryCrossEntropyGradient)
def binary_cross_entropy_gradient(op: Op, result: Spec, *inputs: Tensor) -> Tensor:
    grad, x, label = inputs
    return grad * (x - label) / (x * (1 - x)).maximum(1e-12)


@rule(RequireFinite, dtypes=STORED)
def require_finite(op: RequireFinite, result: Spec, x: Tensor) -> Tensor:
    return x  # The check guards state, and a program writes none.
