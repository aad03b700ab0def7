"""Metrics against scikit-learn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as oracle

import sampan as paddle
from sampan.core.errors import DataError, ShapeError


@given(st.integers(0, 1000))
def test_binary_metrics_match_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    scores, labels = generator.integers(17, size=60) / 16, generator.permutation(60) % 2
    precision, recall, auc = paddle.metric.Precision(), paddle.metric.Recall(), paddle.metric.Auc()
    for part in np.array_split(np.arange(60), 3):
        p, y = scores[part, None], paddle.to_tensor(labels[part, None])
        precision.update(p, y), recall.update(p, y), auc.update(np.hstack([1 - p, p]), y)
    assert precision.accumulate() == pytest.approx(oracle.precision_score(labels, scores >= 0.5))
    assert recall.accumulate() == pytest.approx(oracle.recall_score(labels, scores > 0.5))
    assert auc.accumulate() == pytest.approx(oracle.roc_auc_score(labels, scores))


@pytest.mark.parametrize("spell", [lambda y: y, lambda y: y[:, None], lambda y: np.eye(5)[y]])
def test_accuracy_matches_scikit_learn(spell):
    scores, labels = np.random.default_rng(0).normal(size=(40, 5)), np.arange(40) % 5
    want = [oracle.top_k_accuracy_score(labels, scores, k=k) for k in (1, 3)]
    metric = paddle.metric.Accuracy((1, 3))
    for part in (slice(7), slice(7, None)):
        metric.update(metric.compute(*map(paddle.to_tensor, (scores[part], spell(labels[part])))))
    assert (metric.accumulate(), metric.name()) == (pytest.approx(want), ["acc_top1", "acc_top3"])
    counts = paddle.zeros([], "int32"), paddle.zeros([], "int32")
    share = paddle.metric.accuracy(*map(paddle.to_tensor, (scores, labels)), 3, *counts)
    assert [share.item(), *map(int, counts)] == pytest.approx([want[1], want[1] * 40, 40])


def test_auc_refuses_what_is_not_two_columns_of_probabilities():
    with pytest.raises(ShapeError, match="concat"):
        paddle.metric.Auc().update(np.ones((2, 1)), [0, 1])
    with pytest.raises(DataError, match="sigmoid"):
        paddle.metric.Auc().update([[0, -3.0]], [1])
