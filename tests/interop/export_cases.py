"""Run by real Paddle: exports each recorded call and layer, and runs the export if it can.

python export_cases.py CONFORMANCE_FOLDER CASES_FOLDER OUTPUT_FOLDER
"""

import pickle
import shutil
import sys
import warnings
from pathlib import Path

from confinement import run_confined

conformance, source, output = map(Path, sys.argv[1:])
sys.path.insert(0, str(conformance))
import replay  # noqa: E402

cases = replay.read_cases(source)  # First: after 2.6.2 has loaded, zlib crashes.
runner = replay.Runner("paddle", source)
paddle = runner.paddle


class Call(paddle.nn.Layer):
    """A case's call, with its tensor arguments as the inputs."""

    def __init__(self, case):
        super().__init__()
        self.arguments = (case["args"], case["kwargs"])
        self.edits = "modified" in case["expect"] and case["expect"]["out"] is None
        if case["kind"] == "call":
            self.function = runner.function(case["fn"])
        else:
            self.function = runner.build(case["layer"])
            self.function.set_state_dict(runner.tensors(case["state"]))

    def forward(self, inputs):
        return call(self, inputs)


@paddle.jit.not_to_static
def call(layer, inputs):
    rest = iter(inputs)
    args, kwargs = replay.walk(
        layer.arguments, lambda item: next(rest) if isinstance(item, replay.Array) else item
    )
    result = layer.function(*args, **kwargs)
    return inputs[0] if layer.edits else result


def export(layer, arrays, prefix, varying):
    """With `varying`, each input's first size is left open, so the program works out shapes."""
    specs = [
        paddle.static.InputSpec(
            [None if varying and not axis else n for axis, n in enumerate(array.values.shape)],
            array.dtype,
            f"x{number}",
        )
        for number, array in enumerate(arrays)
    ]
    layer.eval()
    paddle.jit.save(paddle.jit.to_static(layer, input_spec=[specs], full_graph=True), str(prefix))


def record(arrays, prefix):
    loaded = paddle.jit.load(str(prefix))
    loaded.eval()
    with paddle.no_grad():
        results = runner.arrays(replay.leaves(loaded(*runner.tensors(arrays))))
    pairs = [(array.dtype, array.values.shape, array.values.tolist()) for array in results]
    prefix.with_name("results.pickle").write_bytes(pickle.dumps(pairs))


def export_case(number):
    case = cases[number]
    given = replay.leaves([case["args"], case["kwargs"]])
    arrays = [replay.Array(a.dtype, a.values) for a in given if isinstance(a, replay.Array)]
    prefix = output / case["name"] / "model"
    for varying in (True, False)[number % 2 :]:
        try:
            export(Call(case), arrays, prefix, varying)
            return record(arrays, prefix)
        except MemoryError:
            raise
        except Exception as error:
            paddle.disable_static()
            print(case["name"], type(error).__name__, " ".join(str(error).split())[-200:])


warnings.simplefilter("ignore")
cases = [case for case in cases if case["kind"] in ("call", "layer")]
for number in run_confined(export_case, len(cases), seconds=30, memory=2 << 30):
    print(cases[number]["name"], "crashed, or ran out of time or memory", flush=True)
    shutil.rmtree(output / cases[number]["name"], ignore_errors=True)
