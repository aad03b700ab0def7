"""Measures of a classifier. They keep counts, so their memory does not grow with the data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sampan.core.dtype import HostArray, float32
from sampan.core.errors import DataError, ShapeError, UnsupportedError, caller_location
from sampan.core.tensor import Name, Tensor


class Metric(ABC):
    """`Model` calls `update(*compute(*outputs, *labels))` for each batch."""

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def update(self, *args: Any, **_: Any) -> Any: ...

    @abstractmethod
    def accumulate(self) -> Any:
        """The measure over all that came since `reset`."""

    @abstractmethod
    def name(self) -> Any:
        """A name, or a list with one for each number that `accumulate` gives."""

    def compute(self, *args: Any, **_: Any) -> Any:
        """What `update` needs, from tensors."""
        return args


class Accuracy(Metric):
    """The share of samples whose label is among the k highest scores, for each k of `topk`."""

    def __init__(self, topk: Sequence[int] = (1,), name: Name = None) -> None:
        self.topk, self.maxk, self._name = topk, max(topk), name or "acc"
        self.reset()

    def reset(self) -> None:
        self.total, self.count = [0.0] * len(self.topk), [0] * len(self.topk)

    def compute(self, pred: Tensor, label: Tensor, *_: Tensor) -> Tensor:
        """[..., max(topk)]: 1 at the place where the label ranks. Labels may be one-hot."""
        if label.ndim == pred.ndim and label.shape[-1] != 1:
            label = label.argmax(-1)
        return _hits(pred, label, self.maxk)

    def update(self, correct: ArrayLike, *_: Any) -> float | list[float]:
        """Returns this batch's accuracy."""
        hits = np.asarray(correct, np.float64)
        hits = hits.reshape(-1, hits.shape[-1])
        right = [float(hits[:, :k].sum()) for k in self.topk]
        self.total = [total + more for total, more in zip(self.total, right, strict=True)]
        self.count = [count + len(hits) for count in self.count]
        return _one_or_all([_share(each, len(hits)) for each in right])

    def accumulate(self) -> float | list[float]:
        return _one_or_all([*map(_share, self.total, self.count)])

    def name(self) -> list[str]:
        return [self._name] if self.maxk == 1 else [f"{self._name}_top{k}" for k in self.topk]


class _Confusion(Metric):
    """Counts of a binary classifier's answers. A probability above 0.5 says yes."""

    _half_says_yes = False

    def __init__(self, name: str) -> None:
        self._name = name
        self.reset()

    def reset(self) -> None:
        self.tp = self.fp = self.fn = 0

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        scores, truth = _paired(preds, labels)
        said = scores >= 0.5 if self._half_says_yes else scores > 0.5
        self.tp += int((said & (truth == 1)).sum())
        self.fp += int((said & (truth != 1)).sum())
        self.fn += int((~said & (truth == 1)).sum())

    def name(self) -> str:
        return self._name


class Precision(_Confusion):
    """Of the samples called positive, the share that are."""

    _half_says_yes = True  # As in Paddle, where Recall rounds it the other way.

    def __init__(self, name: str = "precision") -> None:
        super().__init__(name)

    def accumulate(self) -> float:
        return _share(self.tp, self.tp + self.fp)


class Recall(_Confusion):
    """Of the positive samples, the share that are called so."""

    def __init__(self, name: str = "recall") -> None:
        super().__init__(name)

    def accumulate(self) -> float:
        return _share(self.tp, self.tp + self.fn)


class Auc(Metric):
    """The area under the ROC curve, or 0 with one class. Scores in one bucket count as tied."""

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        if curve != "ROC":
            raise UnsupportedError(f"{caller_location()}: the only curve is 'ROC', not {curve!r}.")
        self._num_thresholds, self._name = num_thresholds, name
        self.reset()

    def reset(self) -> None:
        self._stat_neg, self._stat_pos = np.zeros((2, self._num_thresholds + 1))

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        """`preds` is [samples, 2], with the probability of a positive in its second column."""
        columns = np.asarray(preds)
        if columns.ndim != 2 or columns.shape[1] < 2:
            raise ShapeError(
                f"{caller_location()}: Auc takes [samples, 2] probabilities, not "
                f"{list(columns.shape)}. Pass concat([1 - p, p], axis=1)."
            )
        scores, truth = _paired(columns[:, 1], labels)
        if not np.all((scores >= 0) & (scores <= 1)):
            raise DataError(f"{caller_location()}: Auc takes probabilities. Apply a sigmoid first.")
        buckets = (scores * self._num_thresholds).astype(np.int64)
        np.add.at(self._stat_pos, buckets[truth != 0], 1.0)
        np.add.at(self._stat_neg, buckets[truth == 0], 1.0)

    def accumulate(self) -> float:
        negatives, positives = self._stat_neg, self._stat_pos
        ordered_pairs = (positives * (negatives.cumsum() - negatives / 2)).sum()
        return _share(ordered_pairs, positives.sum() * negatives.sum())

    def name(self) -> str:
        return self._name


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: Name = None,
) -> Tensor:
    """The share of rows whose label is among the k highest. The counts go into the last two."""
    hits = _hits(input, label, k).sum(-1)
    for count, counted in ((correct, hits), (total, hits * 0 + 1)):
        if count is not None:
            count.set_value(counted.sum().astype(count.dtype).reshape(count.shape))
    return hits.mean()


def _hits(scores: Tensor, label: Tensor, k: int) -> Tensor:
    if label.shape not in (scores.shape[:-1], [*scores.shape[:-1], 1]):
        raise ShapeError(
            f"{caller_location()}: {scores.shape} scores need {scores.shape[:-1]} labels, "
            f"not {label.shape}."
        )
    best: Tensor = scores.detach().topk(min(k, scores.shape[-1]))[1]
    hits: Tensor = best == label.astype(best.dtype).reshape([*scores.shape[:-1], 1])
    return hits.astype(float32)


def _paired(preds: ArrayLike, labels: ArrayLike) -> tuple[HostArray, HostArray]:
    scores, truth = np.ravel(np.asarray(preds)), np.ravel(np.asarray(labels))
    if len(scores) != len(truth):
        raise ShapeError(
            f"{caller_location()}: {len(scores)} predictions came with {len(truth)} labels. "
            "Give one of each for a sample."
        )
    return scores.astype(np.float32) if scores.itemsize == 2 else scores, truth


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def _one_or_all(values: list[float]) -> float | list[float]:
    return values[0] if len(values) == 1 else values
