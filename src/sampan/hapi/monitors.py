"""Callbacks that act when an evaluation stops improving."""

import math
import warnings
from pathlib import Path

import numpy as np

from sampan.core.errors import DataError, caller_location
from sampan.hapi.callback import Callback, Logs


class _Monitor(Callback):
    """`mode` is "min" or "max". With "auto", more is better only if the name has "acc" or "auc"."""

    def __init__(self, monitor: str, mode: str, min_delta: float, patience: int) -> None:
        if mode not in ("auto", "min", "max"):
            raise DataError(f"{caller_location()}: mode is {mode!r}. Use 'auto', 'min' or 'max'.")
        rises = mode == "max" or (mode == "auto" and ("acc" in monitor or "auc" in monitor))
        self.monitor, self.min_delta, self.patience = monitor, abs(min_delta), patience
        self._sign = 1 if rises else -1
        self._start(None)

    def _start(self, baseline: float | None) -> None:
        self.best_value = -self._sign * math.inf if baseline is None else baseline
        self.wait_epoch = 0

    def on_eval_end(self, logs: Logs) -> None:
        if self.monitor not in logs:
            warnings.warn(f"there is no {self.monitor!r} to watch in {list(logs)}.", stacklevel=2)
            return
        value = float(np.ravel(logs[self.monitor])[0])
        if improved := self._sign * (value - self.best_value) > self.min_delta:
            self.best_value = value
        self.wait_epoch = 0 if improved else self.wait_epoch + 1
        self._react(improved)

    def _react(self, improved: bool) -> None:
        raise NotImplementedError


class EarlyStopping(_Monitor):
    """Ends `fit` after `patience` evaluations in a row that do not beat the best by `min_delta`.

    The best so far is saved as `best_model` in `fit`'s `save_dir`.
    """

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, min_delta, patience)
        self.verbose, self.baseline, self.save_best_model = verbose, baseline, save_best_model
        self.stopped_epoch = 0

    def on_train_begin(self, logs: Logs) -> None:
        self._start(self.baseline)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.stopped_epoch = epoch

    def _react(self, improved: bool) -> None:
        if improved and self.save_best_model and self.params["save_dir"]:
            self.model.save(str(Path(self.params["save_dir"], "best_model")))
        if not improved and self.wait_epoch >= self.patience:
            self.model.stop_training = True
            if self.verbose:
                print(f"Epoch {self.stopped_epoch + 1}: Early stopping.")


class ReduceLROnPlateau(_Monitor):
    """Multiplies the optimizer's rate by `factor` after `patience` evaluations without a new best.

    Those in the `cooldown` after a cut are not counted.
    """

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        if factor >= 1:
            raise DataError(f"{caller_location()}: factor is {factor}, but must be below 1.")
        super().__init__(monitor, mode, min_delta, patience)
        self.factor, self.verbose, self.cooldown, self.min_lr = factor, verbose, cooldown, min_lr
        self.cooldown_counter = 0

    def on_train_begin(self, logs: Logs) -> None:
        self._start(None)
        self.cooldown_counter = 0

    def _react(self, improved: bool) -> None:
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self.cooldown_counter:
            self.wait_epoch = 0
        elif not improved and self.wait_epoch >= self.patience:
            optimizer = self.model._optimizer
            if (rate := optimizer.get_lr()) > self.min_lr:
                optimizer.set_lr(max(rate * self.factor, self.min_lr))
                self.cooldown_counter, self.wait_epoch = self.cooldown, 0
                if self.verbose:
                    print(f"ReduceLROnPlateau lowers the learning rate to {optimizer.get_lr()}.")
