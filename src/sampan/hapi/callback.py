"""What a Model calls as it works, and the callbacks that it always has."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from sampan.core.errors import DataError, caller_location
from sampan.optimizer import scheduler

Logs = dict[str, Any]


class Callback:
    """A subclass defines the events that it wants. `model` and `params` are set before them.

    Logs have `loss` (a list), each metric by name, `step` and `batch_size`.
    """

    model: Any = None
    params: Logs

    def set_params(self, params: Logs) -> None:
        self.params = params

    def set_model(self, model: Any) -> None:
        self.model = model

    def on_train_begin(self, logs: Logs) -> None: ...
    def on_train_end(self, logs: Logs) -> None: ...
    def on_eval_begin(self, logs: Logs) -> None: ...
    def on_eval_end(self, logs: Logs) -> None: ...
    def on_predict_begin(self, logs: Logs) -> None: ...
    def on_predict_end(self, logs: Logs) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Logs) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Logs) -> None: ...
    def on_train_batch_begin(self, step: int, logs: Logs) -> None: ...
    def on_train_batch_end(self, step: int, logs: Logs) -> None: ...
    def on_eval_batch_begin(self, step: int, logs: Logs) -> None: ...
    def on_eval_batch_end(self, step: int, logs: Logs) -> None: ...
    def on_predict_batch_begin(self, step: int, logs: Logs) -> None: ...
    def on_predict_batch_end(self, step: int, logs: Logs) -> None: ...


class ProgBarLogger(Callback):
    """Every `log_freq` steps: nothing if `verbose` is 0, one line redrawn if 1, a new line if 2."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        self.log_freq, self.verbose = log_freq, verbose
        self._done = self._samples = 0

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._begin(f"Epoch {epoch + 1}/{self.params['epochs']}", self.params["steps"])

    def on_eval_begin(self, logs: Logs) -> None:
        self._begin("Eval begin...", logs["steps"])

    def on_predict_begin(self, logs: Logs) -> None:
        self._begin("Predict begin...", logs["steps"])

    def on_train_batch_end(self, step: int, logs: Logs) -> None:
        self._done, self._samples = step + 1, self._samples + logs["batch_size"]
        if self._done % self.log_freq == 0:
            self._show(logs)

    on_eval_batch_end = on_predict_batch_end = on_train_batch_end

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self._done % self.log_freq:
            self._show(logs)
        if self.verbose == 1:
            print()

    def on_eval_end(self, logs: Logs) -> None:
        self.on_epoch_end(0, logs)
        self._say(f"Eval samples: {self._samples}")

    def on_predict_end(self, logs: Logs) -> None:
        self.on_epoch_end(0, logs)
        self._say(f"Predict samples: {self._samples}")

    def _begin(self, title: str, steps: int | None) -> None:
        self._steps, self._done, self._samples, self._start = steps, 0, 0, time.perf_counter()
        self._say(title)

    def _show(self, logs: Logs) -> None:
        total = "" if self._steps is None else f"/{self._steps}"
        parts = [f"step {self._done:{max(len(total) - 1, 1)}}{total}"]
        for name in self.params["metrics"]:
            numbers = (f"{x:.4f}" if abs(x) > 1e-3 else f"{x:.4e}" for x in np.ravel(logs[name]))
            parts.append(f"{name}: {' '.join(numbers)}")
        parts.append(f"{(time.perf_counter() - self._start) * 1e3 / self._done:.0f}ms/step")
        self._say(" - ".join(parts), end="\r" if self.verbose == 1 else "\n")

    def _say(self, text: str, end: str = "\n") -> None:
        if self.verbose:
            print(text, end=end, flush=True)


class ModelCheckpoint(Callback):
    """Saves as `save_dir/EPOCH` after every `save_freq` epochs, and at last as `save_dir/final`."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        self.save_freq, self.save_dir = save_freq, save_dir

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if epoch % self.save_freq == 0:
            self._save(str(epoch))

    def on_train_end(self, logs: Logs) -> None:
        self._save("final")

    def _save(self, name: str) -> None:
        if self.save_dir:
            path = Path(self.save_dir, name).absolute()
            print(f"save checkpoint at {path}")
            self.model.save(str(path))


class LRScheduler(Callback):
    """Steps the optimizer's schedule, if it has one, after each batch or after each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        if by_step and by_epoch:
            raise DataError(f"{caller_location()}: by_epoch=True needs by_step=False.")
        self.by_step, self.by_epoch = by_step, by_epoch

    def on_train_batch_end(self, step: int, logs: Logs) -> None:
        if self.by_step:
            self._step()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.by_epoch:
            self._step()

    def _step(self) -> None:
        if isinstance(rate := self.model._optimizer._learning_rate, scheduler.LRScheduler):
            rate.step()
