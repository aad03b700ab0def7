"""AUC, log loss and calibration, gathered in constant memory."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sampan.core.errors import DataError

ONE_CLASS_AUC = -0.5
# A float32 probability rounds to exactly 1 within 6e-8 of it, where the log loss is infinite.
SMALLEST_LIKELIHOOD = 1e-7


@dataclass(frozen=True)
class Metrics:
    auc: float
    """-0.5 when only one class occurs, as in PaddleBox."""
    logloss: float
    copc: float
    """Clicks over predicted clicks."""
    rows: int


class MetricSums:
    """Predictions that fall in one of `buckets` equal parts of [0, 1] count as tied."""

    def __init__(self, buckets: int = 1_000_000) -> None:
        self._counts = np.zeros((2, buckets))
        self._loss = 0.0
        self._predicted = 0.0

    def add(self, probabilities: ArrayLike, labels: ArrayLike) -> None:
        p, y = np.asarray(probabilities, np.float64), np.asarray(labels)
        if not np.all((p >= 0) & (p <= 1) & ((y == 0) | (y == 1))):
            raise DataError("Each probability must lie in [0, 1], and each label be 0 or 1.")
        buckets = self._counts.shape[1]
        bucket = np.minimum((p * buckets).astype(np.int64), buckets - 1)
        np.add.at(self._counts.ravel(), y.astype(np.int64) * buckets + bucket, 1.0)
        self._loss -= np.log(np.maximum(np.where(y, p, 1 - p), SMALLEST_LIKELIHOOD)).sum()
        self._predicted += p.sum()

    def result(self) -> Metrics:
        negatives, positives = self._counts
        misses, clicks = float(negatives.sum()), float(positives.sum())
        ordered_pairs = float((negatives * (clicks - positives.cumsum() + positives / 2)).sum())
        return Metrics(
            auc=ordered_pairs / (clicks * misses) if clicks and misses else ONE_CLASS_AUC,
            logloss=_ratio(self._loss, clicks + misses),
            copc=_ratio(clicks, self._predicted),
            rows=round(clicks + misses),
        )


def _ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan
