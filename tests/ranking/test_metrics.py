import math

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from sampan.core.errors import DataError
from sampan.ranking.metrics import MetricSums


def measure(probabilities, labels, buckets=1_000_000):
    sums = MetricSums(buckets)
    sums.add(probabilities[:2], labels[:2])
    sums.add(probabilities[2:], labels[2:])
    return sums.result()


@pytest.mark.parametrize(("buckets", "auc"), [(1000, 0.666667), (10, 0.75)])
def test_predictions_in_one_bucket_tie(buckets, auc):
    metrics = measure([0.125, 0.375, 0.3125, 0.75, 0.625], [0, 0, 1, 1, 0], buckets)
    assert (metrics.auc, metrics.copc, metrics.rows) == pytest.approx((auc, 0.914286, 5), abs=1e-5)


def test_metrics_match_scikit_learn():
    random = np.random.default_rng(0)
    probabilities = random.random(5000)
    labels = random.binomial(1, probabilities)
    metrics = measure(probabilities, labels)
    assert metrics.auc == pytest.approx(roc_auc_score(labels, probabilities), abs=1e-6)
    assert metrics.logloss == pytest.approx(log_loss(labels, probabilities))


def test_one_class_and_certain_predictions_have_defined_results():
    metrics = measure([0.0, 1.0, 1.0], [1, 1, 1])
    assert (metrics.auc, metrics.copc) == (-0.5, 1.5)
    assert metrics.logloss == pytest.approx(-math.log(1e-7) / 3)


@pytest.mark.parametrize(("probability", "label"), [(1.5, 1), (math.nan, 0), (0.5, 2)])
def test_impossible_values_are_refused(probability, label):
    with pytest.raises(DataError, match="must lie in"):
        measure([probability], [label])
