"""Losses of regression, of margins and between embeddings."""

import math
from collections.abc import Callable

from sampan.core.errors import DataError, ShapeError, caller_location
from sampan.core.tensor import Name, Tensor
from sampan.ops.activations import relu
from sampan.ops.bounds import maximum, minimum
from sampan.ops.dense import cosine_similarity, pairwise_distance, rounded
from sampan.ops.elementwise import cast, where, widen

__all__ = [
    "cosine_embedding_loss",
    "gaussian_nll_loss",
    "hinge_embedding_loss",
    "kl_div",
    "l1_loss",
    "log_loss",
    "margin_ranking_loss",
    "mse_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
    "square_error_cost",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]

Distance = Callable[[Tensor, Tensor], Tensor]


def check_reduction(reduction: str, *others: str) -> None:
    if reduction not in (known := ["mean", "sum", "none", *others]):
        raise DataError(f"{caller_location()}: reduction is {reduction!r}, not one of {known}.")


def reduced(loss: Tensor, reduction: str, *inputs: Tensor) -> Tensor:
    check_reduction(reduction)
    loss = loss.mean() if reduction == "mean" else loss.sum() if reduction == "sum" else loss
    return rounded(loss, *inputs)


def require_same_shape(input: Tensor, label: Tensor) -> None:
    if input.shape != label.shape:
        raise ShapeError(
            f"{caller_location()}: the input is {input.shape} and the label {label.shape}. "
            "Reshape one to match the other."
        )


def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    return mse_loss(input, label, "none")


def mse_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: Name = None) -> Tensor:
    return reduced((widen(input) - widen(label)).square(), reduction, input, label)


def l1_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: Name = None) -> Tensor:
    return reduced(abs(widen(input) - widen(label)), reduction, input, label)


def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: Name = None,
) -> Tensor:
    """Half the squared error up to `delta`, and a line of that slope (or of 1) beyond it."""
    require_same_shape(input, label)
    error = abs(widen(input) - widen(label))
    loss = where(error <= delta, 0.5 * error.square(), delta * (error - 0.5 * delta))
    return reduced(loss if is_huber else loss / delta, reduction, input, label)


def kl_div(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    log_target: bool = False,
    name: Name = None,
) -> Tensor:
    """label * (log(label) - input), where `input` holds logarithms. The label gets no gradient."""
    check_reduction(reduction, "batchmean")
    require_same_shape(input, label)
    x, target = widen(input), widen(label.detach())
    if log_target:
        loss = target.exp() * (target - x)
    else:
        loss = where(target <= 0, 0, target * (target.log() - x))
    if reduction == "batchmean":
        return rounded(loss.sum() / x.shape[0] if x.ndim else loss, input, label)
    return reduced(loss, reduction, input, label)


def log_loss(input: Tensor, label: Tensor, epsilon: float = 1e-4, name: Name = None) -> Tensor:
    """Binary cross entropy per element, with `epsilon` added inside each logarithm."""
    require_same_shape(input, label)
    x = widen(input)
    y = cast(label.detach(), x.dtype)
    return rounded(-y * (x + epsilon).log() - (1 - y) * (1 - x + epsilon).log(), input)


def poisson_nll_loss(
    input: Tensor,
    label: Tensor,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    """rate - label * log(rate). `full` adds Stirling's approximation of log(label!)."""
    require_same_shape(input, label)
    x = widen(input)
    count = cast(label, x.dtype)
    loss = x.exp() - count * x if log_input else x - count * (x + epsilon).log()
    if full:
        n = maximum(count, 1)
        loss = loss + where(count > 1, n * n.log() - n + 0.5 * (2 * math.pi * n).log(), 0)
    return reduced(loss, reduction, input)


def gaussian_nll_loss(
    input: Tensor,
    label: Tensor,
    variance: Tensor,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    """(log(variance) + error^2 / variance) / 2. A variance may serve a whole last axis."""
    spread = widen(variance.unsqueeze(-1) if variance.ndim == input.ndim - 1 else variance)
    # The floor changes the value alone, so that a variance under it still learns.
    spread = maximum(spread.detach(), epsilon) + (spread - spread.detach())
    loss = 0.5 * (spread.log() + (widen(input) - widen(label)).square() / spread)
    return reduced(loss + 0.5 * math.log(2 * math.pi) if full else loss, reduction, input, label)


def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    """max(0, margin - label * (input - other)), for labels of 1 and -1."""
    lead = widen(input) - widen(other)
    return reduced(relu(margin - cast(label, lead.dtype) * lead), reduction, input, other)


def hinge_embedding_loss(
    input: Tensor, label: Tensor, margin: float = 1.0, reduction: str = "mean", name: Name = None
) -> Tensor:
    """The input where the label is 1, and max(0, margin - input) where it is -1."""
    x = widen(input)
    return reduced(_by_sign(label, x, relu(margin - x)), reduction, input)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    label: Tensor,
    margin: float = 0,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    """1 - cosine where the label is 1, and max(0, cosine - margin) where it is -1."""
    cosine = cosine_similarity(widen(input1), widen(input2), -1, 1e-11)
    return reduced(_by_sign(label, 1 - cosine, relu(cosine - margin)), reduction, input1, input2)


def _by_sign(label: Tensor, alike: Tensor, unlike: Tensor) -> Tensor:
    return where(label == 1, alike, where(label == -1, unlike, 0))


def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Distance | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    """max(0, near - far + margin). With `swap`, the positive's distance counts if it is less."""
    distance = distance_function or pairwise_distance
    far = distance(input, negative)
    far = minimum(far, distance(positive, negative)) if swap else far
    return reduced(relu(widen(distance(input, positive)) - widen(far) + margin), reduction, input)


def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    def distance(x: Tensor, y: Tensor) -> Tensor:
        return pairwise_distance(widen(x), widen(y), p, epsilon)

    return triplet_margin_with_distance_loss(
        input, positive, negative, distance, margin, swap, reduction
    )
