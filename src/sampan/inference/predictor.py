"""A model that any number of threads may feed and run at once."""

import warnings
from collections.abc import Sequence
from typing import overload

import sampan
from sampan.core import tensor
from sampan.core.errors import DataError, suggest
from sampan.core.mode import changed, plainly
from sampan.core.place import device_at
from sampan.core.precision import Precision
from sampan.formats.interpreter import offsets_key
from sampan.formats.program import Variable
from sampan.inference.config import Config
from sampan.inference.handles import Requests, Tensor
from sampan.jit.runner import Runner
from sampan.ops.moving import moved
from sampan.runtime import threads


class Predictor:
    def __init__(self, config: Config, *, runner: Runner | None = None) -> None:
        self._config = Config(config)
        self._device = device_at(config._place)
        self._config._place = self._device.name
        with changed("device", self._device):
            self._runner = runner or Runner(config._read())
        self._runner.zeroes_padding = config._removes_padding
        self._precision = config._precision if self._device.is_host else Precision.FLOAT32
        if self._precision is not config._precision:
            message = f"{config._precision} is for the CPU, so on {self._device.name} the model "
            warnings.warn(f"{message}runs in the dtypes that it was exported in.", stacklevel=3)
        self._program = self._runner.program
        self._requests = Requests(self._device)

    def get_input_names(self) -> list[str]:
        return list(self._program.inputs)

    def get_output_names(self) -> list[str]:
        return list(self._program.outputs)

    def get_input_handle(self, name: str) -> Tensor:
        return Tensor(name, self._runner.feeds.require_input(name), self._requests, is_input=True)

    def get_output_handle(self, name: str) -> Tensor:
        outputs = self._program.outputs
        if name not in outputs:
            raise DataError(
                f"{self._runner.path}: there is no output {name!r}. The outputs are "
                f"{list(outputs)}.{suggest(name, outputs, 0.6)}"
            )
        variable = self._program.variables.get(outputs[name]) or Variable(name)
        return Tensor(name, variable, self._requests, is_input=False)

    @overload
    def run(self) -> bool: ...
    @overload
    def run(self, inputs: Sequence[tensor.Tensor]) -> list[tensor.Tensor]: ...
    def run(self, inputs: Sequence[tensor.Tensor] | None = None) -> bool | list[tensor.Tensor]:
        """Run on what the handles hold; or on a tensor for each input, and return the outputs."""
        request = self._requests.current() if inputs is None else self._requests.own()
        request.outputs = {}  # After a failure, an earlier run's must not pass for this one's.
        with threads.limit(self._config._threads), plainly(), changed("device", self._device):
            feed = request.inputs.copy() if inputs is None else self._runner.feeds.ordered(inputs)
            if inputs is not None:
                feed = {name: moved(x, self._device) for name, x in feed.items()}
            with changed("precision", self._precision):
                values = self._runner(feed)
            outputs = {}
            for name, variable in self._program.outputs.items():
                outputs[name] = request.lasting(values[variable])
                if (offsets := values.get(offsets_key(variable))) is not None:
                    outputs[offsets_key(name)] = offsets
        request.outputs = outputs
        return inputs is None or [outputs[name] for name in self._program.outputs]

    def clone(self, stream: None = None) -> "Predictor":
        """It shares the weights and the compiled plans."""
        return Predictor(self._config, runner=self._runner)

    def clear_intermediate_tensor(self) -> None:
        """None outlives a run."""

    def try_shrink_memory(self) -> int:
        """Returns the bytes freed. A thread keeps one arena, which its next run would need."""
        return 0


def create_predictor(config: Config) -> Predictor:
    return Predictor(config)


def get_version() -> str:
    return f"version: {sampan.__version__}"


class PredictorPool:
    def __init__(self, config: Config, size: int = 1) -> None:
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        if not 0 <= index < (size := len(self._predictors)):
            raise DataError(f"the pool has {size} predictors, so none is {index}. Count from 0.")
        return self._predictors[index]

    retrive = retrieve  # As Paddle 2 spells it.
