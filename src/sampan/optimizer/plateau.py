"""The schedule that watches a metric."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sampan.optimizer.scheduler import LRScheduler, require


@dataclass(eq=False)
class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when more than `patience` steps bring no better metric.

    Better is by more than `threshold`: a share of the best so far, or with "abs" an amount. The
    `cooldown` steps after a cut are not counted, and a cut of at most `epsilon` is not made.
    """

    learning_rate: float
    mode: str = "min"
    factor: float = 0.1
    patience: int = 10
    threshold: float = 1e-4
    threshold_mode: str = "rel"
    cooldown: int = 0
    min_lr: float = 0
    epsilon: float = 1e-8
    verbose: bool = False

    def __post_init__(self) -> None:
        self.mode, self.threshold_mode = self.mode.lower(), self.threshold_mode.lower()
        require(self.mode in ("min", "max"), f"mode 'min' or 'max', not {self.mode!r}")
        require(self.threshold_mode in ("rel", "abs"), "threshold_mode 'rel' or 'abs'")
        require(self.factor < 1, f"a factor below 1, not {self.factor}")
        self.base_lr = self.last_lr = float(self.learning_rate)
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        values = np.asarray(metrics, np.float64)
        require(values.size == 1, f"one number as its metric, not {values.size}")
        self._advance(epoch)
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._is_best(values.item()):
            self.best, self.num_bad_epochs = values.item(), 0
        else:
            self.num_bad_epochs += 1
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self._set(lower)

    def _is_best(self, metric: float) -> bool:
        if self.best is None:
            return True
        best = float(self.best)
        margin = self.threshold * (best if self.threshold_mode == "rel" else 1)
        return metric < best - margin if self.mode == "min" else metric > best + margin
