"""Metrics that a user registers by name, and the sums that the built-in models keep."""

from sampan.ranking.metrics.curves import ONE_CLASS_AUC
from sampan.ranking.metrics.histograms import Histogram, Metrics
from sampan.ranking.metrics.registry import MetricRegistry
from sampan.ranking.metrics.sums import SUMS_SPEC, HostSums, MetricSums, count

__all__ = [
    "ONE_CLASS_AUC",
    "SUMS_SPEC",
    "Histogram",
    "HostSums",
    "MetricRegistry",
    "MetricSums",
    "Metrics",
    "count",
]
