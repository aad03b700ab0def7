"""Model: the loops that train, evaluate and run a network."""

import itertools
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sampan.core.errors import DataError, caller_location
from sampan.core.lists import as_list
from sampan.formats.checkpoints import load, save
from sampan.hapi.batches import Data, batches_of, fields_of, input_count, length_of
from sampan.hapi.callback import Callback, Logs
from sampan.hapi.dispatch import Callbacks
from sampan.hapi.steps import Steps
from sampan.hapi.summaries import summary
from sampan.jit import saving
from sampan.jit.input_spec import InputSpec

Listeners = Callback | Sequence[Callback] | None


class Model(Steps):
    """A batch's first fields are the network's inputs, and the rest are labels.

    There are as many inputs as `inputs` has specs; without it, as `forward` takes.
    """

    def fit(
        self,
        train_data: Data | None = None,
        eval_data: Data | None = None,
        batch_size: int | Sequence[int] = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Listeners = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """`batch_size` may be a pair: to train and to evaluate. `num_iters` replaces `epochs`."""
        if train_data is None:
            raise DataError(f"{caller_location()}: fit needs train_data.")
        sizes = as_list(batch_size)
        batches = batches_of(train_data, sizes[0], num_workers, shuffle, drop_last)
        held_out = None if eval_data is None else batches_of(eval_data, sizes[-1], num_workers)
        steps, left = length_of(batches), num_iters
        if num_iters is not None and steps:
            epochs, steps = -(-num_iters // steps), min(steps, num_iters)
        listeners = Callbacks(self, callbacks, log_freq, verbose, save_freq, save_dir)
        listeners.set_params(batch_size=sizes[0], epochs=epochs, steps=steps, metrics=self._names())
        self.stop_training = False
        logs: Logs = {}
        listeners("on_train_begin", logs)
        for epoch in range(epochs):
            listeners("on_epoch_begin", epoch, {})
            logs = self._epoch("train", batches, listeners, left, accumulate_grad_batches)
            listeners("on_epoch_end", epoch, logs)
            left = None if left is None else left - logs.get("step", -1) - 1
            if held_out is not None and epoch % eval_freq == 0:
                logs = self._evaluation(held_out, listeners, None)
            if self.stop_training or left == 0:
                break
        listeners("on_train_end", logs)

    def evaluate(
        self,
        eval_data: Data,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Listeners = None,
        num_iters: int | None = None,
    ) -> Logs:
        """Each metric by name, and as in Paddle the `loss` of the last batch."""
        listeners = Callbacks(self, callbacks, log_freq, verbose)
        listeners.set_params(batch_size=batch_size, metrics=self._names())
        batches = batches_of(eval_data, batch_size, num_workers)
        logs = self._evaluation(batches, listeners, num_iters)
        return {name: logs[name] for name in self._names() if name in logs}

    def predict(
        self,
        test_data: Data,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Listeners = None,
    ) -> list[Any]:
        """For each output of the network, its batches: a tuple of them, or stacked into one."""
        batches, outputs = batches_of(test_data, batch_size, num_workers), []
        listeners = Callbacks(self, callbacks, 1, verbose)
        listeners.set_params(batch_size=batch_size, metrics=[])
        logs: Logs = {"steps": length_of(batches)}
        listeners("on_predict_begin", logs)
        for step, batch in enumerate(batches):
            listeners("on_predict_batch_begin", step, logs)
            inputs, _ = self._split(batch, 0)
            outputs.append(self.predict_batch(inputs))
            logs = {"step": step, "batch_size": len(inputs[0])}
            listeners("on_predict_batch_end", step, logs)
        listeners("on_predict_end", logs)
        by_output = zip(*outputs, strict=True)
        return [np.concatenate(x) for x in by_output] if stack_outputs else list(by_output)

    def save(self, path: str, training: bool = True) -> None:
        """Weights and the optimizer's state, to resume from; or else a model for inference."""
        if not training:
            self.network.eval()
            saving.save(self.network, path, input_spec=self._specs())
            return
        save(self.network.state_dict(), f"{path}.pdparams")
        if self._optimizer is not None:
            save(self._optimizer.state_dict(), f"{path}.pdopt")
        if self._scaler.is_enable():
            save(self._scaler.state_dict(), f"{path}.pdscaler")

    def load(self, path: str, skip_mismatch: bool = False, reset_optimizer: bool = False) -> None:
        """With `skip_mismatch`, a missing or misshapen weight only gets a warning."""
        prefix = str(path).removesuffix(".pdparams").removesuffix(".pdopt")
        saved, own = load(f"{prefix}.pdparams"), self.network.state_dict()
        fitting = {n: saved[n] for n, x in own.items() if n in saved and saved[n].shape == x.shape}
        for name in own.keys() - fitting.keys():
            complaint = f"{prefix}.pdparams has no {own[name].shape} tensor for {name}."
            if not skip_mismatch:
                raise DataError(f"{complaint} Pass skip_mismatch=True to load the rest.")
            warnings.warn(complaint, stacklevel=2)
        self.network.set_state_dict(fitting)
        if self._optimizer and not reset_optimizer and Path(f"{prefix}.pdopt").exists():
            self._optimizer.set_state_dict(load(f"{prefix}.pdopt"))
        if not reset_optimizer and Path(f"{prefix}.pdscaler").exists():
            self._scaler.load_state_dict(load(f"{prefix}.pdscaler"))

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        return summary(self.network, self._specs() if input_size is None else input_size, dtype)

    def _specs(self) -> list[Any]:
        if not (self._inputs or self._seen):
            raise DataError(
                f"{caller_location()}: the inputs' shapes are unknown. "
                "Give Model its `inputs`, or run a batch first."
            )
        seen = (InputSpec([None, *x.shape[1:]][: len(x.shape)], x.dtype) for x in self._seen)
        return self._inputs or list(seen)

    def _evaluation(self, batches: Iterable[Any], listeners: Callbacks, limit: int | None) -> Logs:
        steps = length_of(batches)
        steps = min(steps, limit) if steps and limit else steps
        listeners("on_eval_begin", {"steps": steps, "metrics": self._names()})
        logs = self._epoch("eval", batches, listeners, limit)
        listeners("on_eval_end", logs)
        return logs

    def _epoch(
        self, kind: str, batches: Any, listeners: Callbacks, limit: int | None, together: int = 1
    ) -> Logs:
        logs: Logs = {}
        steps, pending = length_of(batches), False
        for step, batch in enumerate(itertools.islice(batches, limit)):
            listeners(f"on_{kind}_batch_begin", step, logs)
            inputs, labels = self._split(batch, len(self._labels) or 1)
            if kind == "train":
                pending = (step + 1) % together != 0 and step + 1 not in (steps, limit)
                losses, _ = self._train(inputs, labels, update=not pending)
            else:
                losses, _ = self._evaluate(inputs, labels)
            values: list[Any] = [[float(x.mean()) for x in losses]] if self._loss else []
            values += (x for metric in self._metrics for x in as_list(metric.accumulate()))
            logs = dict(zip(self._names(), values, strict=True))
            logs |= {"step": step, "batch_size": len(inputs[0])}
            listeners(f"on_{kind}_batch_end", step, logs)
        if pending:  # A stream's last batch is known only afterwards.
            self._update()
        for metric in self._metrics:
            metric.reset()
        return logs

    def _split(self, batch: Any, labels: int) -> tuple[list[Any], list[Any]]:
        fields = fields_of(batch)
        count = len(self._inputs) or input_count(self.network.forward, len(fields) - labels)
        return fields[:count], fields[count:]

    def _names(self) -> list[str]:
        names = [name for metric in self._metrics for name in as_list(metric.name())]
        return ["loss", *names] if self._loss else names
