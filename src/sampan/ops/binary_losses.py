"""Cross entropy of yes-or-no predictions."""

import numpy as np

from sampan.core.dtype import FLOATS, HostArray
from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.op import Gradients
from sampan.core.registry import op
from sampan.core.tensor import Tensor
from sampan.ops.activations import sigmoid
from sampan.ops.elementwise import Binary

__all__ = ["binary_cross_entropy_with_logits"]


@op
class LogitLoss(Binary):
    """Binary cross entropy per element: log(1 + exp(logit)) - logit * label."""

    dtypes = FLOATS
    domains = ((-30, 30), (0, 1))
    retains_inputs = True

    def reference(self, logit: HostArray, label: HostArray) -> HostArray:
        return np.logaddexp(0, logit) - logit * label

    def gradient(self, grad: Tensor, result: Tensor, logit: Tensor, label: Tensor) -> Gradients:
        return grad * (sigmoid(logit) - label), -grad * logit


def binary_cross_entropy_with_logits(
    logit: Tensor, label: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise DataError(f"{caller_location()}: reduction is {reduction!r}, not mean, sum or none.")
    if logit.shape != label.shape:
        raise ShapeError(
            f"{caller_location()}: the logits are {logit.shape} and the labels {label.shape}. "
            "Reshape one to match the other."
        )
    loss = LogitLoss()(logit, label)
    loss = loss if weight is None else loss * weight
    return loss.mean() if reduction == "mean" else loss.sum() if reduction == "sum" else loss
