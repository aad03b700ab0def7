"""A network with its optimizer, loss and metrics, taken through one batch at a time."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sampan.amp.casting import auto_cast
from sampan.amp.decoration import decorate
from sampan.amp.scaler import GradScaler
from sampan.core.dtype import HostArray
from sampan.core.errors import DataError, caller_location
from sampan.core.lists import as_list
from sampan.core.mode import no_grad
from sampan.core.tensor import Parameter, Tensor
from sampan.hapi.batches import tensors_of
from sampan.metric.metrics import Metric
from sampan.nn.layer import Layer
from sampan.ops import add_n
from sampan.optimizer.optimizer import Optimizer

Results = list[HostArray] | list[Any] | tuple[list[HostArray], list[Any]]


class Steps:
    def __init__(self, network: Layer, inputs: Any = None, labels: Any = None) -> None:
        self.network, self.stop_training = network, False
        self._inputs, self._labels = as_list(inputs), as_list(labels)
        self._seen: list[Any] = []  # The specs of the latest inputs.
        self.prepare()

    def prepare(
        self,
        optimizer: Optimizer | None = None,
        loss: Callable[..., Any] | None = None,
        metrics: Metric | Sequence[Metric] | None = None,
        amp_configs: str | dict[str, Any] | None = None,
    ) -> None:
        """`loss(*outputs, *labels)` gives one loss or several, whose sum is minimised.

        `amp_configs` is a level, or arguments for `amp.auto_cast` and `amp.GradScaler`.
        """
        if loss is not None and not callable(loss):
            raise DataError(f"{caller_location()}: loss must be a Layer or a function.")
        if not all(isinstance(x, Metric) for x in as_list(metrics)):
            raise DataError(f"{caller_location()}: metrics must be instances of metric.Metric.")
        self._optimizer, self._loss = optimizer, loss
        self._metrics: list[Metric] = as_list(metrics)
        given = amp_configs if isinstance(amp_configs, dict) else {"level": amp_configs or "O0"}
        self._casting: dict[str, Any] = {"level": "O1"} | _arguments_of(auto_cast, given)
        scaling = _arguments_of(GradScaler, given)
        if unknown := given.keys() - self._casting.keys() - scaling.keys():
            raise DataError(
                f"{caller_location()}: amp_configs has {min(unknown)!r}, but takes only the "
                "arguments of amp.auto_cast and amp.GradScaler."
            )
        decorate(self.network, optimizer, **_arguments_of(decorate, self._casting))
        self._scaler = GradScaler(**{"enable": self._casting["level"] != "O0"} | scaling)

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        return self.network.parameters(include_sublayers)

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Results:
        """The losses, and what each metric made of the batch. Gradients add up until `update`."""
        return _reported(*self._train(inputs, labels, update))

    def eval_batch(self, inputs: Any, labels: Any = None) -> Results:
        return _reported(*self._evaluate(inputs, labels))

    @no_grad()
    def predict_batch(self, inputs: Any) -> list[HostArray]:
        self.network.eval()
        return [x.numpy() for x in self._forward(inputs)]

    def _forward(self, inputs: Any) -> list[Tensor]:
        tensors = tensors_of(inputs, self.network)
        self._seen = [x.spec for x in tensors]
        with auto_cast(**self._casting):
            return as_list(self.network(*tensors))

    def _measure(self, inputs: Any, labels: Any) -> tuple[list[Tensor], list[Any]]:
        arguments = [*self._forward(inputs), *tensors_of(labels, self.network)]
        with auto_cast(**self._casting):
            losses = as_list(self._loss(*arguments)) if self._loss else []
        with no_grad():
            computed = [as_list(metric.compute(*arguments)) for metric in self._metrics]
        pairs = zip(self._metrics, computed, strict=True)
        return losses, [metric.update(*map(np.asarray, values)) for metric, values in pairs]

    def _train(self, inputs: Any, labels: Any, update: bool) -> tuple[list[Tensor], list[Any]]:
        if self._optimizer is None or self._loss is None:
            raise DataError(f"{caller_location()}: training needs prepare(optimizer, loss) first.")
        self.network.train()
        losses, measures = self._measure(inputs, labels)
        self._scaler.scale(add_n(losses) if losses[1:] else losses[0]).backward()
        if update:
            self._update()
        return losses, measures

    def _update(self) -> None:
        assert self._optimizer is not None
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.clear_grad()

    @no_grad()
    def _evaluate(self, inputs: Any, labels: Any) -> tuple[list[Tensor], list[Any]]:
        self.network.eval()
        return self._measure(inputs, labels)


def _arguments_of(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in inspect.signature(function).parameters if name in given}


def _reported(losses: list[Tensor], measures: list[Any]) -> Results:
    arrays = [x.numpy() for x in losses]
    return (arrays, measures) if arrays and measures else arrays or measures
