"""Connectionist temporal classification: the loss of a sequence whose alignment is not known."""

from sampan.core.errors import ShapeError, caller_location
from sampan.core.tensor import Tensor
from sampan.ops.bounds import maximum
from sampan.ops.creation import arange, full
from sampan.ops.elementwise import cast, where, widen
from sampan.ops.labels import PickLabel, steps_of
from sampan.ops.losses import reduced
from sampan.ops.normalisation import log_softmax
from sampan.ops.slicing import concat, stack
from sampan.ops.views import expand

__all__ = ["ctc_loss"]

NEVER = -1e30  # The logarithm of 0. It is finite so that gradients through it are zeros, not NaN.


def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """-log(the probability of all alignments), for logits of [time, batch, classes].

    The mean is per label. `norm_by_times` divides the gradient, but not the loss, by the length.
    """
    if log_probs.ndim != 3 or labels.ndim != 2:
        raise ShapeError(
            f"{caller_location()}: the logits are {log_probs.shape} and the labels {labels.shape}, "
            "but must be [time, batch, classes] and [batch, length]."
        )
    logs = log_softmax(widen(log_probs))
    time, batch, _ = logs.shape
    # A path goes along blank, label, blank, ..., label, blank, one place a step at most,
    # except that it may skip the blank between two labels that differ.
    spelt = where(arange(labels.shape[1]) < cast(label_lengths, "int64")[:, None], labels, blank)
    blanks = full([batch, labels.shape[1] + 1], blank, labels.dtype)
    places = stack([blanks, concat([spelt, blanks[:, :1]], 1)], -1).flatten(1)[:, :-1]
    may_skip = places != _shifted(places, 2, blank)
    emitted = logs.transpose([1, 0, 2]).take_along_axis(expand(places[:, None], [-1, time, -1]), 2)

    start = where(arange(places.shape[1]) == 0, full([], 0, logs.dtype), NEVER)
    paths = expand(start, places.shape)
    for step, scores in enumerate(steps_of(emitted, 1)):
        skipping = where(may_skip, _shifted(paths, 2, NEVER), NEVER)
        longer = stack([paths, _shifted(paths, 1, NEVER), skipping], -1).logsumexp(-1) + scores
        paths = where((input_lengths > step)[:, None], maximum(longer, NEVER), paths)
    ends = [PickLabel()(x, 2 * label_lengths) for x in (paths, _shifted(paths, 1, NEVER))]
    loss = -stack(ends, -1).logsumexp(-1)

    if norm_by_times:
        loss = loss.detach() + (loss - loss.detach()) / _at_least_one(input_lengths, loss)
    loss = where(loss > -NEVER / 2, 0.0 if zero_infinity else float("inf"), loss)
    loss = loss / _at_least_one(label_lengths, loss) if reduction == "mean" else loss
    return reduced(loss, reduction, log_probs)


def _shifted(x: Tensor, count: int, filler: float) -> Tensor:
    return concat([full([x.shape[0], count], filler, x.dtype), x], 1)[:, :-count]


def _at_least_one(lengths: Tensor, like: Tensor) -> Tensor:
    return cast(maximum(lengths, 1), like.dtype)
