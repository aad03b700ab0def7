"""Kernels of the binary cross entropies."""

from sampan.kernels import functions
from sampan.kernels.registry import kernel
from sampan.kernels.values import Value, at_least
from sampan.ops.binary_losses import LogitLoss


@kernel(LogitLoss)
def logit_loss(op: LogitLoss, logit: Value, label: Value) -> Value:
    # exp(logit) overflows float32 near 88.7; exp(-|logit|) never exceeds 1.
    return at_least(logit, 0) - logit * label + functions.log1p(functions.decay(-abs(logit)))
