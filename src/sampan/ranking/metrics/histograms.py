"""Predictions of one label, counted in equal buckets of [0, 1], and what follows from them."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sampan.core.dtype import HostArray
from sampan.ranking.metrics.curves import Doubles, Integers, auc

CURVE_BINS = 40


@dataclass(frozen=True)
class Metrics:
    auc: float
    """-0.5 when only one class occurs, as in PaddleBox."""
    logloss: float
    copc: float
    """Clicks over predicted clicks."""
    rows: int


class Histogram(NamedTuple):
    """It keeps only the buckets that are in use, in rising order."""

    size: int  # Of all buckets.
    buckets: Integers
    counts: Doubles  # The weight of the misses in each, and of the clicks.
    sums: Doubles  # The log loss, the predicted clicks and the rows.

    @classmethod
    def of(cls, counts: HostArray, sums: Doubles) -> Self:
        buckets = np.flatnonzero(np.logical_or(*counts))
        return cls(counts.shape[1], buckets, counts.take(buckets, 1).astype(np.float64), sums)

    def metrics(self) -> Metrics:
        (loss, predicted, rows), (misses, clicks) = self.sums.tolist(), self.counts.sum(1).tolist()
        return Metrics(
            auc=auc(*self.counts),
            logloss=_ratio(loss, clicks + misses),
            copc=_ratio(clicks, predicted),
            rows=round(rows),
        )

    def curve(self) -> list[list[float]]:
        """Misses, clicks and predicted clicks, in bins of about equal weight by rising prediction.

        ROC and calibration are both drawn from it.
        """
        weights = self.counts.sum(0)
        if not len(weights):
            return []
        edges = np.linspace(0, weights.sum(), CURVE_BINS, endpoint=False)
        starts = np.unique(weights.cumsum().searchsorted(edges, "right"))
        predicted = weights * (self.buckets + 0.5) / self.size
        sums = [np.add.reduceat(x, starts).round(5).tolist() for x in (*self.counts, predicted)]
        return list(map(list, zip(*sums, strict=True)))


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else math.nan
