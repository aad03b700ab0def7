"""`jit.load`: an exported model as a layer."""

from functools import partial
from pathlib import Path
from typing import Any

from sampan.core.mode import changed, mode
from sampan.core.tensor import Tensor
from sampan.formats.finding import find_methods
from sampan.formats.program import Model
from sampan.formats.reading import PathName, read_model, read_named_model
from sampan.jit.input_spec import InputSpec
from sampan.jit.runner import Runner
from sampan.nn.layer import Layer


class TranslatedLayer(Layer):
    """It starts in `eval` mode. After `train()` it takes gradients, of the graph as exported."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self._runner = runner
        self._adopt_weights(runner)
        self.eval()

    def forward(self, *inputs: Any) -> Tensor | list[Tensor]:
        return self._run(self._runner, *inputs)

    def _add_method(self, name: str, model: Model) -> None:
        self._adopt_weights(runner := Runner(model, {x.name: x for x in self.parameters()}))
        setattr(self, name, partial(self._run, runner))

    def _adopt_weights(self, runner: Runner) -> None:
        for name, weight in runner.weights.items():
            weight.trainable = runner.program.variables[name].trainable
            self._parameters.setdefault(name, weight)

    def _run(self, runner: Runner, *inputs: Any) -> Tensor | list[Tensor]:
        feed = runner.feeds.ordered(inputs)
        with changed("records_gradients", mode.records_gradients and self.training):
            values = runner(feed)
        results = [values[name] for name in runner.program.outputs.values()]
        return results[0] if len(results) == 1 else results

    def _input_spec(self) -> list[InputSpec]:
        return list(map(self._runner.feeds.spec, self._runner.program.inputs))


def load(
    path: PathName, *, model_filename: str | None = None, params_filename: str | None = None
) -> TranslatedLayer:
    """The model at a prefix, or in a folder or an archive. File names are within a folder.

    Beside a prefix, each `PREFIX.METHOD` becomes a method, with the same weights.
    """
    layer = TranslatedLayer(Runner(read_named_model(path, model_filename, params_filename)))
    for name, program in find_methods(Path(path)).items():
        if not hasattr(layer, name):
            layer._add_method(name, read_model(program))
    return layer
