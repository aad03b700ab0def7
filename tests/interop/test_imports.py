"""What real Paddle exports, sampan loads and runs to the same results."""

import importlib.util
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sampan
from sampan.formats.interpreter import offsets_key, run_block, unsupported
from sampan.formats.reading import read_model
from sampan.jit.runner import Runner
from tests.formats.calls import RANDOM, write_cases

pytestmark = pytest.mark.interop
HERE = Path(__file__).parent
# Paddle 2.6.2 exports these as some other calculation, which it then fails to run itself.
MISEXPORTED_BY_2 = (
    "F.scaled_dot_product_attention/09-grouped",
    "Tensor.__truediv__/06-promotion-float16-float32",
    "Tensor.__truediv__/07-promotion-bfloat16-float32",
    "Tensor.__truediv__/08-promotion-float16-bfloat16",
    "where/03-scalar",
)


@pytest.fixture(scope="module")
def replay(conformance):
    spec = importlib.util.spec_from_file_location("replay", conformance / "replay.py")
    module = sys.modules["replay"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(params=["paddle_2", "paddle_3"])
def export(request, tmp_path):
    """Runs a script with one release of Paddle, and gives the folders of its models by name."""
    python = request.getfixturevalue(request.param)

    def run(script, *arguments):
        command = [python, HERE / script, *arguments, tmp_path]
        # Otherwise each program that Paddle runs leaves threads behind.
        environment = os.environ | {"FLAGS_new_executor_serial_run": "1"}
        done = subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=1200
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return models_in(tmp_path)

    return run


def models_in(root):
    programs = sorted([*root.rglob("model.pdmodel"), *root.rglob("model.json")])
    return {x.parent.relative_to(root).as_posix(): x.parent for x in programs}


def eager(model):
    def run(feed):
        values = {name: sampan.to_tensor(x) for name, x in model.weights.items()} | feed
        run_block(model.program.block, values)
        return values

    return run


def failures(folders, check):
    found = []
    for name, folder in folders.items():
        try:
            check(name, folder)
        except Exception as error:
            found.append(f"{name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}")
    return found


def check_cases(folders, replay, source, uncompared):
    """Each export must load and run, and unless it is `uncompared` give the right values."""
    cases = {case["name"]: case for case in replay.read_cases(source)}
    converter = replay.Runner("sampan", source)
    planned = set()

    def arrays_in(tree):
        return [x for x in replay.leaves(tree) if isinstance(x, replay.Array)]

    def compare(got, case, folder):
        recorded = arrays_in(case["expect"]["out"]) or arrays_in(case["expect"].get("modified"))
        try:
            replay.compare(got, recorded, "result")
        except replay.Mismatch:
            # The export need not be the call: it has no training mode, and 2.6.2 writes other
            # formulas and dtypes. Then it must give what it gives in Paddle.
            if not (folder / "results.pickle").exists():
                raise
            own = pickle.loads((folder / "results.pickle").read_bytes())
            wanted = [replay.Array(dtype, np.reshape(x, shape)) for dtype, shape, x in own]
            replay.compare(got, wanted, "the export's result")

    def check(name, folder):
        case, model = cases[name], read_model(folder)
        assert not unsupported(model.program), unsupported(model.program)
        if name in MISEXPORTED_BY_2 and model.path.suffix == ".pdmodel":
            return
        given = arrays_in([case["args"], case["kwargs"]])
        # Compiling takes time, so each list of operators is planned once.
        kinds = tuple(x.type for x in model.program.block.walk())
        for run in [eager(model)] + [Runner(model)] * (kinds not in planned):
            values = run({x: converter.tensors(given[int(x[1:])]) for x in model.program.inputs})
            if not uncompared(name, folder):
                got = converter.arrays([values[x] for x in model.program.outputs.values()])
                compare(got, case, folder)
        planned.add(kinds)

    return failures(folders, check)


def functions_in(folders):
    return {name.partition("/")[0] for name in folders}


def is_quirk(name, folder):
    return "quirk" in name


def has_no_answer(name, folder):
    function = name.partition("/")[0]
    is_arbitrary = function in RANDOM or function.startswith("empty")
    return is_arbitrary or not (folder / "results.pickle").exists()


def check_model(name, folder):
    model = read_model(folder)
    for run in (eager(model), Runner(model)):
        for inputs, results in pickle.loads((folder / "runs.pickle").read_bytes()):
            feed = {}
            for key, (dtype, shape, values, offsets) in inputs.items():
                feed[key] = sampan.to_tensor(values, dtype).reshape(shape)
                feed |= {offsets_key(key): sampan.to_tensor(offsets)} if offsets else {}
            got = run(feed)
            outputs = model.program.outputs.values()
            for key, (dtype, shape, values, _) in zip(outputs, results, strict=True):
                wanted = np.array(values, dtype).reshape(shape)
                np.testing.assert_allclose(got[key].numpy(), wanted, 1e-4, 2e-5, strict=True)


def test_every_conformance_call_that_paddle_exports_gives_its_values(export, replay, conformance):
    folders = export("export_cases.py", conformance, conformance / "ops")
    # Paddle 2.6.2 exports 1,214 calls of 247 functions, and 3.3.1 a few more.
    assert len(folders) >= 1200 and len(functions_in(folders)) >= 247
    assert check_cases(folders, replay, conformance / "ops", is_quirk) == []


def test_every_function_of_ours_loads_from_paddles_export(
    export, replay, conformance, tmp_path_factory
):
    write_cases(source := tmp_path_factory.mktemp("calls"))
    folders = export("export_cases.py", conformance, source)
    assert sum(not has_no_answer(*each) for each in folders.items()) >= 270
    assert check_cases(folders, replay, source, has_no_answer) == []


def test_everyday_networks_and_old_operators_give_paddles_values(export):
    folders = export("export_models.py")
    assert {"bert", "lstm", "interest", "growing_list"} < set(folders)
    assert failures(folders, check_model) == []
