"""Measures of a classifier, gathered batch by batch."""

from sampan.core.public import publish
from sampan.metric.metrics import Accuracy, Auc, Metric, Precision, Recall, accuracy

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]

publish(globals())
