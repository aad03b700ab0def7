"""`jit.load`: an exported model as a layer."""

from typing import Any

from sampan.core.mode import changed, mode
from sampan.core.tensor import Tensor
from sampan.formats.reading import PathName, read_named_model
from sampan.jit.input_spec import InputSpec
from sampan.jit.runner import Runner
from sampan.nn.layer import Layer


class TranslatedLayer(Layer):
    """It starts in `eval` mode. After `train()` it takes gradients, of the graph as exported."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self._runner = runner
        for name, weight in runner.weights.items():
            weight.trainable = runner.program.variables[name].trainable
            self._parameters[name] = weight
        self.eval()

    def forward(self, *inputs: Any) -> Tensor | list[Tensor]:
        feed = self._runner.feeds.ordered(inputs)
        with changed("records_gradients", mode.records_gradients and self.training):
            values = self._runner(feed)
        results = [values[name] for name in self._runner.program.outputs.values()]
        return results[0] if len(results) == 1 else results

    def _input_spec(self) -> list[InputSpec]:
        return list(map(self._runner.feeds.spec, self._runner.program.inputs))


def load(
    path: PathName, *, model_filename: str | None = None, params_filename: str | None = None
) -> TranslatedLayer:
    """The model at a prefix, or in a folder or an archive. File names are within a folder."""
    return TranslatedLayer(Runner(read_named_model(path, model_filename, params_filename)))
