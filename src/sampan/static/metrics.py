"""Metrics that a program keeps from run to run."""

import numpy as np

from sampan import ops
from sampan.core.errors import UnsupportedError, caller_location
from sampan.core.tensor import Tensor, shared_tensor
from sampan.ops.indexing import ScatterAdd


def auc(
    input: Tensor,
    label: Tensor,
    curve: str = "ROC",
    num_thresholds: int = 4095,
    topk: int = 1,
    slide_steps: int = 1,
    ins_tag_weight: None = None,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The AUC of all runs so far, that of the last `slide_steps`, and the counts behind them.

    The last column of `input` is the probability of a positive label.
    """
    if (curve, topk) != ("ROC", 1) or ins_tag_weight is not None:
        raise UnsupportedError(
            f"{caller_location()}: auc is of the ROC curve, with topk=1 and no ins_tag_weight."
        )
    buckets = (input[:, -1] * num_thresholds).astype("int64")
    labels = label.reshape([-1, 1])
    classes = ops.concat([labels > 0, labels == 0], 1).astype("float64")
    counts = ScatterAdd(num_thresholds + 1)(classes, buckets)

    total = shared_tensor(np.zeros([num_thresholds + 1, 2]))
    total.set_value(total + counts)
    recent = total
    if slide_steps:
        window = shared_tensor(np.zeros([slide_steps, num_thresholds + 1, 2]))
        window.set_value(ops.concat([window[1:], counts[None]]))
        recent = window.sum(0)
    states = [each[None, :, side].astype("int64") for each in (recent, total) for side in (0, 1)]
    return _area(total), _area(recent), states


def _area(counts: Tensor) -> Tensor:
    """The share of pairs in which the positive is in a higher bucket. A tie counts half."""
    positives, negatives = counts[:, 0], counts[:, 1]
    ordered = (positives * (negatives.cumsum() - negatives / 2)).sum()
    return ordered / (positives.sum() * negatives.sum()).clip(min=1)
