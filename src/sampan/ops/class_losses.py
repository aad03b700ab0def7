"""Losses of classification."""

from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.tensor import Name, Tensor
from sampan.ops.activations import relu, sigmoid
from sampan.ops.binary_losses import binary_cross_entropy_with_logits as logit_loss
from sampan.ops.creation import zeros_like
from sampan.ops.dense import rounded
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.labels import PickLabel, is_class, label_smooth
from sampan.ops.losses import reduced, require_same_shape
from sampan.ops.normalisation import log_softmax, softmax
from sampan.ops.one_hot import one_hot
from sampan.ops.views import expand

__all__ = [
    "cross_entropy",
    "dice_loss",
    "multi_label_soft_margin_loss",
    "multi_margin_loss",
    "nll_loss",
    "npair_loss",
    "sigmoid_focal_loss",
    "soft_margin_loss",
    "softmax_with_cross_entropy",
]


def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: Name = None,
) -> Tensor:
    """-log(the label's probability), from logits or, without `use_softmax`, probabilities.

    A label is a class, with or without an axis of 1 at `axis`, or a distribution, which gets no
    gradient. The mean is weighted by the labels' `weight`. Without weights it leaves ignored labels
    out of its count only if `ignore_index` is not negative, as Paddle's does.
    """
    scores = widen(input).moveaxis(axis, -1)
    keeps_axis = label.ndim == input.ndim
    label = label.moveaxis(axis, -1) if keeps_axis else label
    if soft_label or (label_smoothing and label.dtype.is_float):
        require_same_shape(scores, label)
        loss, weights = _against_distribution(scores, label, weight, use_softmax, label_smoothing)
    else:
        label = _classes(label, scores)
        loss, weights = _against_class(
            scores, label, weight, use_softmax, label_smoothing, ignore_index
        )
        if weights is None and ignore_index >= 0:
            weights = cast(label != ignore_index, loss.dtype)
    if reduction == "none" and (keeps_axis or label_smoothing):
        return _weighted(loss, weights, reduction, input).unsqueeze(axis)
    return _weighted(loss, weights, reduction, input)


def _classes(label: Tensor, scores: Tensor) -> Tensor:
    rows = scores.shape[:-1]
    if label.shape != ([*rows, 1] if label.ndim == scores.ndim else rows):
        raise ShapeError(
            f"{caller_location()}: {rows} rows of {scores.shape[-1]} classes need a label each, "
            f"not {label.shape}. If the labels are distributions, pass soft_label=True."
        )
    if label.dtype.bytes < 4 and not label.dtype.is_float:
        label = cast(label, "int32")
    return label.squeeze(-1) if label.ndim == scores.ndim else label


def _against_class(
    scores: Tensor,
    label: Tensor,
    weight: Tensor | None,
    use_softmax: bool,
    smoothing: float,
    ignored: int,
) -> tuple[Tensor, Tensor | None]:
    pick = PickLabel(ignored)
    weights = None if weight is None else pick(_per_class(weight, scores), label)
    if not (use_softmax or smoothing):  # Another class's probability may be 0.
        return -where(label == ignored, 1, pick(scores, label)).log(), weights
    logs = log_softmax(scores) if use_softmax else scores.log()
    loss = -pick(logs, label)
    if smoothing:
        loss = _smoothed(loss, -logs.mean(-1), smoothing, label != ignored)
    if smoothing and weight is not None and weights is not None:
        weights = _smoothed(weights, widen(weight).mean(), smoothing, label != ignored)
    return loss, weights


def _smoothed(own: Tensor, average: Tensor, smoothing: float, counted: Tensor) -> Tensor:
    if not 0 <= smoothing <= 1:
        raise DataError(f"{caller_location()}: a smoothing of {smoothing} is not between 0 and 1.")
    return where(counted, (1 - smoothing) * own + smoothing * average, 0)


def _against_distribution(
    scores: Tensor, label: Tensor, weight: Tensor | None, use_softmax: bool, smoothing: float
) -> tuple[Tensor, Tensor | None]:
    shares = cast(label.detach(), scores.dtype)
    shares = label_smooth(shares, epsilon=smoothing) if smoothing else shares
    absent = shares == 0  # Such a class adds nothing, even if it is impossible.
    logs = where(absent, 0, log_softmax(scores)) if use_softmax else where(absent, 1, scores).log()
    weights = None if weight is None else (shares * _per_class(weight, scores)).sum(-1)
    return -(shares * logs).sum(-1), weights


def _per_class(weight: Tensor, scores: Tensor) -> Tensor:
    if weight.shape != scores.shape[-1:]:
        raise ShapeError(
            f"{caller_location()}: the weights are {weight.shape}, but there must be one for each "
            f"of the {scores.shape[-1]} classes."
        )
    return expand(cast(weight, scores.dtype), scores.shape)


def _weighted(loss: Tensor, weights: Tensor | None, reduction: str, input: Tensor) -> Tensor:
    if weights is None or reduction != "mean":
        return reduced(loss if weights is None else loss * weights, reduction, input)
    total = weights.sum()
    return rounded((loss * weights).sum() / where(total == 0, 1, total), input)


def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Tensor | tuple[Tensor, Tensor]:
    """Each row's cross entropy, on an axis of 1. It is always computed in the stable way."""
    label = label if label.ndim == logits.ndim else label.unsqueeze(axis)
    loss = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    return (loss, softmax(logits, axis)) if return_softmax else loss


def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    """-input[label], for log-probabilities of [batch, classes, ...]."""
    scores, pick = widen(input).moveaxis(1, -1), PickLabel(ignore_index)
    label = _classes(label, scores)
    counted = cast(label != ignore_index, scores.dtype)
    weights = counted if weight is None else pick(_per_class(weight, scores), label)
    return _weighted(-pick(scores, label), weights, reduction, input)


def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: Name = None,
) -> Tensor:
    """Binary cross entropy, times (the probability of a mistake) ** gamma and the class's share."""
    x, y = widen(logit), widen(label)
    mistake = sigmoid(-x) * y + sigmoid(x) * (1 - y)
    share = alpha * y + (1 - alpha) * (1 - y)
    loss = share * mistake**gamma * logit_loss(x, y, reduction="none")
    return reduced(loss if normalizer is None else loss / widen(normalizer), reduction, logit)


def soft_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: Name = None
) -> Tensor:
    """log(1 + exp(-label * input)), for labels of 1 and -1."""
    require_same_shape(input, label)
    against = -widen(input) * cast(label, input.dtype.wide)
    return rounded(logit_loss(against, zeros_like(against), reduction=reduction), input)


def multi_label_soft_margin_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    """Binary cross entropy of logits, averaged over each row's classes."""
    losses = logit_loss(widen(input), cast(label, input.dtype.wide), weight, "none")
    return reduced(losses.mean(-1), reduction, input)


def multi_margin_loss(
    input: Tensor,
    label: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    """The other classes' max(0, margin - input[label] + input[class]) ** p, over the count."""
    x = widen(input)
    label = _classes(label, x)
    excess = relu(margin - PickLabel()(x, label).unsqueeze(-1) + x) ** p
    loss = where(is_class(label, x.shape[-1]), 0, excess).mean(-1)
    loss = loss if weight is None else loss * PickLabel()(_per_class(weight, x), label)
    return reduced(loss, reduction, input)


def dice_loss(input: Tensor, label: Tensor, epsilon: float = 1e-5, name: Name = None) -> Tensor:
    """The batch's mean of 1 - 2 |input and label| / (|input| + |label|), with classes last."""
    x = widen(input)
    truth = cast(one_hot(_classes(label, x), x.shape[-1]), x.dtype)
    both, either = (each.flatten(1).sum(1) for each in (x * truth, x + truth))
    return reduced(1 - 2 * both / (either + epsilon), "mean", input)


def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """Cross entropy of each anchor's choice among the positives, and a penalty on their lengths."""
    x, y = widen(anchor), widen(positive)
    alike = cast(labels.reshape([-1, 1]) == labels.reshape([1, -1]), x.dtype)
    choice = cross_entropy(x @ y.transpose([1, 0]), alike / alike.sum(1), soft_label=True)
    return rounded(choice + 0.25 * l2_reg * (x.square() + y.square()).sum(1).mean(), anchor)
