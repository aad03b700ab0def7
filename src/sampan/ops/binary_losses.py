"""Cross entropy of yes-or-no predictions."""

import numpy as np

from sampan.core.dtype import FLOATS, DType, HostArray
from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.mode import mode
from sampan.core.op import Gradients
from sampan.core.registry import op
from sampan.core.tensor import Name, Tensor
from sampan.ops.activations import sigmoid
from sampan.ops.bounds import maximum
from sampan.ops.creation import scalar
from sampan.ops.elementwise import Binary, Elementwise, cast, where, widen

__all__ = ["binary_cross_entropy", "binary_cross_entropy_with_logits"]

# Paddle's clamps, which keep the loss and its gradient finite at 0 and 1.
LEAST_LOG = -100.0
LEAST_SPREAD = 1e-12


@op
class LogitLoss(Binary):
    """Binary cross entropy per element: log(1 + exp(logit)) - logit * label."""

    dtypes = FLOATS
    domains = ((-30, 30), (0, 1))
    retains_inputs = True

    def reference(self, logit: HostArray, label: HostArray) -> HostArray:
        share: HostArray = (logit > 0) - label  # Where it is 0, an infinite logit adds nothing.
        return np.where(share == 0, 0, logit * share) + np.log1p(np.exp(-np.abs(logit)))

    def gradient(self, grad: Tensor, result: Tensor, logit: Tensor, label: Tensor) -> Gradients:
        by_logit = cast(widen(grad) * (sigmoid(widen(logit)) - widen(label)), logit.dtype)
        return by_logit, None if label.stop_gradient else -grad * logit


@op
class BinaryCrossEntropy(Binary):
    """-label * log(x) - (1 - label) * log(1 - x), with each logarithm at least -100."""

    dtypes = FLOATS
    domains = ((0.01, 0.99), (0, 1))
    retains_inputs = True

    def fault(self, value: int = 0, limit: int = 0) -> DataError:
        return DataError(
            "got an input that is NaN or outside [0, 1]. Apply sigmoid first, "
            "or use binary_cross_entropy_with_logits."
        )

    def reference(self, x: HostArray, label: HostArray) -> HostArray:
        if not ((x >= 0) & (x <= 1)).all():
            raise self.fault()
        yes, no = np.maximum(np.log(x), LEAST_LOG), np.maximum(np.log1p(-x), LEAST_LOG)
        return np.asarray((label - 1) * no - label * yes)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, label: Tensor) -> Gradients:
        by_x = None if x.stop_gradient else BinaryCrossEntropyGradient()(grad, x, label)
        if label.stop_gradient:
            return by_x, None
        yes, no = (maximum(each.log(), LEAST_LOG) for each in (widen(x), 1 - widen(x)))
        return by_x, cast(widen(grad) * (no - yes), label.dtype)


@op
class BinaryCrossEntropyGradient(Elementwise):
    """grad * (x - label) / max(x * (1 - x), 1e-12)"""

    dtypes = FLOATS
    domains = ((-2, 2), (0.01, 0.99), (0, 1))
    retains_inputs = True

    def reference(self, grad: HostArray, x: HostArray, label: HostArray) -> HostArray:
        return np.asarray(grad * (x - label) / np.maximum(x * (1 - x), LEAST_SPREAD))

    def gradient(self, outer: Tensor, result: Tensor, *inputs: Tensor) -> Gradients:
        grad, x, label = map(widen, inputs)
        spread = maximum(x * (1 - x), LEAST_SPREAD)
        share, slope = widen(outer) / spread, where(spread > LEAST_SPREAD, 1 - 2 * x, 0)
        by_x = share * grad * (1 - (x - label) * slope / spread)
        return [cast(each, outer.dtype) for each in (share * (x - label), by_x, -share * grad)]


def binary_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    """The cross entropy of probabilities, which must lie in [0, 1]."""
    rounds_later = weight is not None or reduction != "none" or mode.casts is not None
    loss = BinaryCrossEntropy()(*_pair("inputs", input, label, rounds_later))
    return _finished(loss, weight, reduction, input.dtype)


def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: Name = None,
) -> Tensor:
    """The cross entropy of sigmoid(logit). `pos_weight` multiplies the positive label's term."""
    x, label = _pair("logits", logit, label, rounds_later=True)
    if pos_weight is None:
        loss = LogitLoss()(x, label)
    else:
        positive = LogitLoss()(-x, scalar(0, x.dtype))
        loss = _times(1 - label, LogitLoss()(x, scalar(0, x.dtype)))
        loss = loss + _times(cast(pos_weight, x.dtype) * label, positive)
    return _finished(loss, weight, reduction, logit.dtype)


def _times(share: Tensor, loss: Tensor) -> Tensor:
    """No share of an infinite loss is none."""
    return share * where((share == 0) & loss.isinf(), 0, loss)


def _pair(what: str, x: Tensor, label: Tensor, rounds_later: bool) -> tuple[Tensor, Tensor]:
    if x.shape != label.shape:
        raise ShapeError(
            f"{caller_location()}: the {what} are {x.shape} and the labels {label.shape}. "
            "Reshape one to match the other."
        )
    return (widen(x), widen(label)) if rounds_later or x.dtype is not label.dtype else (x, label)


def _finished(loss: Tensor, weight: Tensor | None, reduction: str, dtype: DType) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise DataError(f"{caller_location()}: reduction is {reduction!r}, not mean, sum or none.")
    loss = loss if weight is None else loss * cast(weight, loss.dtype)
    loss = loss.mean() if reduction == "mean" else loss.sum() if reduction == "sum" else loss
    return loss if mode.casts else cast(loss, dtype)  # Under auto_cast, a loss stays float32.
