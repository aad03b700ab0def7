"""`sampan inspect`, `sampan run` and `python -m sampan`."""

import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from typer.testing import CliRunner

from sampan import jit
from sampan.cli.feeds import read_feed
from sampan.cli.main import app
from sampan.core.errors import DataError, DTypeError, SampanError
from sampan.formats.reading import read_model
from sampan.formats.writing import write_model
from sampan.jit.runner import Runner
from sampan.static import InputSpec
from tests.formats.test_files import mutations

MODELS = ["criteo_ctr_dnn", "gesture_rec", "pplcnet_textline_ori_pir", "ppocr_v2_cls"]
MODELS += ["ppocr_v3_det", "uci_housing"]


def sampan(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("name", MODELS)
def test_a_published_model_gives_its_recorded_outputs(real_data, tmp_path, name):
    folder = real_data / "paddle-models" / name
    sampan("run", folder, "--input", folder / "expected.npz", "--out", tmp_path / "out.npz")
    got, recorded = np.load(tmp_path / "out.npz"), np.load(folder / "expected.npz")
    outputs = [key for key in recorded if key.startswith("out:")]
    assert outputs
    for key in outputs:
        np.testing.assert_allclose(got[key[4:]], recorded[key], rtol=1e-3, atol=1e-4, strict=True)


def test_run_profiles_each_step_of_the_plan_that_inspect_shows(scorer, tmp_path):
    np.savez(tmp_path / "feed.npz", **(feed := scorer.feed(3, 5)))
    options = ["--input", tmp_path / "feed.npz", "--out", tmp_path / "out.npz", "--profile"]
    profile = sampan("run", scorer.prefix, *options).stdout.partition("Profile")[2]
    [got] = np.load(tmp_path / "out.npz").values()
    np.testing.assert_allclose(got, scorer.expected(feed), atol=1e-5)

    shown = sampan("inspect", scorer.prefix).stdout
    assert "int64[-1, -1]" in shown and "104 numbers in 3 tensors" in shown
    steps = [line.split()[-1] for line in shown.partition("Plan")[2].strip().splitlines()[1:]]
    assert any("matmul" in step and "tanh" in step for step in steps)
    assert steps == [line.split()[-1] for line in profile.splitlines() if "%" in line]


def test_inspect_lists_every_unsupported_operator_at_once(scorer, tmp_path):
    model = read_model(scorer.prefix)
    for operator, name in zip(model.program.block.operators, ["fft", "nms", "fft"], strict=False):
        operator.type = f"odd_{name}"
    write_model(model, tmp_path / "odd")
    done = sampan("inspect", tmp_path / "odd")
    assert done.exit_code == 1
    assert done.stdout.split("operators")[1].split() == ["odd_fft", "x", "2", "odd_nms", "x", "1"]


def test_inspect_runs_no_loop_on_a_made_up_feed(conformance):
    shown = sampan("inspect", conformance / "models" / "control_flow" / "pir").stdout
    assert "Plan: give a feed" in shown


@pytest.mark.parametrize(
    "write",
    [
        lambda path, ids, dense: np.savez_compressed(path, dense=dense, ids=ids),
        lambda path, ids, dense: np.savez(path, ids, dense),
        lambda path, ids, dense: np.savez(path, ids=ids.astype("u1"), dense=dense.astype(float)),
        lambda path, ids, dense: np.savez(path, ids=ids.copy("F"), dense=dense.astype(">f4")),
    ],
)
def test_a_feed_is_read_however_numpy_saved_it(scorer, tmp_path, write):
    write(tmp_path / "feed.npz", **(feed := scorer.feed(3, 5)))
    sampan("run", scorer.prefix, "--input", tmp_path / "feed.npz", "--out", tmp_path / "out.npz")
    [got] = np.load(tmp_path / "out.npz").values()
    np.testing.assert_allclose(got, scorer.expected(feed), atol=1e-5)


def test_a_lone_input_may_be_a_npy_but_the_results_may_not(tmp_path):
    jit.save(lambda x: -x, tmp_path / "model", [InputSpec([None], "int32")])
    arguments = ["run", tmp_path, "--input", tmp_path / "x.npy", "--out"]
    np.save(tmp_path / "x.npy", [1, 2])
    sampan(*arguments, tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["fetch_name_0"].tolist() == [-1, -2]
    with pytest.raises(DataError, match="Give --out that ending"):
        sampan(*arguments, tmp_path / "model.pdiparams")
    np.save(tmp_path / "x.npy", [1, 2**31])
    with pytest.raises(DTypeError, match="cannot hold its 2147483648"):
        sampan(*arguments, tmp_path / "out.npz")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dense": np.ones((2, 3), "uint8")}, "the input dense must be float32, but is uint8"),
        ({"dense": np.full((2, 3), 1e40)}, "the input dense .* cannot hold its 1e.40"),
        ({"dense": np.ones((2, 4))}, r"the input dense must be \[-1, 3\]"),
        ({"dense": np.array([None])}, "this is not a whole .npz of plain arrays"),
        ({"dense": None}, "the input dense was never fed"),
        ({"label": np.ones(2)}, "there is no input 'label'"),
        ({"lod:ids": np.array([0, 0.5, 2])}, "the input ids has the offsets"),
    ],
)
def test_a_bad_feed_file_is_named_and_nothing_is_written(scorer, tmp_path, change, message):
    source, feed = tmp_path / "feed.npz", scorer.feed(2, 2) | change
    np.savez(source, **{name: x for name, x in feed.items() if x is not None})
    with pytest.raises(SampanError, match=rf"feed\.npz: {message}"):
        sampan("run", scorer.prefix, "--input", source, "--out", tmp_path / "out.npz")
    assert list(tmp_path.iterdir()) == [source]


def test_fuzzed_feeds_are_read_or_refused(scorer, tmp_path):
    runner, source, read = Runner(read_model(scorer.prefix)), tmp_path / "feed.npz", []
    np.savez_compressed(source, **scorer.feed(2, 2))
    for content in mutations(source.read_bytes(), 300):
        source.write_bytes(content)
        with suppress(DataError):
            read.append(read_feed(source, runner))
    assert 0 < len(read) < 300


MAIN = """
import subprocess, sys
import paddle
import paddle.nn.functional as F
from networks import Net

if __name__ == "__main__":
    import sampan
    print(paddle is sampan, isinstance(Net(1, 1), sampan.nn.Layer), sys.argv[1:])
    print(F.relu(paddle.to_tensor([-1, 2.0])).tolist())
    child = "import sys, paddle; sys.exit(paddle.__name__ != 'sampan')"
    print("inherited" if not subprocess.run([sys.executable, "-c", child]).returncode else "own")
    try:
        import paddle.distributed.fleet
    except ImportError as error:
        print(error)
    sys.exit(3)
"""


def test_a_program_of_several_files_runs_unedited(tmp_path):
    (tmp_path / "main.py").write_text(MAIN)
    (tmp_path / "networks.py").write_text("from paddle.nn import Linear as Net")
    command = [sys.executable, "-m", "sampan", tmp_path / "main.py", "--help", "-m"]
    done = subprocess.run(command, capture_output=True, text=True)
    *lines, missing = done.stdout.splitlines()
    assert lines == ["True True ['--help', '-m']", "[0.0, 2.0]", "own"]
    assert "sampan lacks" in missing and done.returncode == 3
