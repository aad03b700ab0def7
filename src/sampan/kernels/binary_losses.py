"""Kernels of the binary cross entropies."""

from sampan.kernels import functions
from sampan.kernels.loops import require
from sampan.kernels.registry import kernel
from sampan.kernels.values import Value, at_least, select
from sampan.ops.binary_losses import (
    LEAST_LOG,
    LEAST_SPREAD,
    BinaryCrossEntropy,
    BinaryCrossEntropyGradient,
    LogitLoss,
)


@kernel(LogitLoss)
def logit_loss(op: LogitLoss, logit: Value, label: Value) -> Value:
    share = select(logit > 0, 1 - label, -label)  # Where it is 0, an infinite logit adds nothing.
    # exp(logit) overflows float32 near 88.7; exp(-|logit|) never exceeds 1.
    return select(share == 0, 0, logit * share) + functions.log1p(functions.decay(-abs(logit)))


@kernel(BinaryCrossEntropy)
def binary_cross_entropy(op: BinaryCrossEntropy, x: Value, label: Value) -> Value:
    require((x >= 0) & (x <= 1))
    yes, no = at_least(functions.log(x), LEAST_LOG), at_least(functions.log1p(-x), LEAST_LOG)
    return (label - 1) * no - label * yes


@kernel(BinaryCrossEntropyGradient)
def binary_cross_entropy_gradient(
    op: BinaryCrossEntropyGradient, grad: Value, x: Value, label: Value
) -> Value:
    return grad * (x - label) / at_least(x * (1 - x), LEAST_SPREAD)
