import gzip
import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from typer.testing import CliRunner

from examples import pair_log
from sampan.cli.main import app
from sampan.core.errors import SampanError
from sampan.ranking import manifests

FIXTURES = Path(__file__).parent / "fixtures"
COMMAND = [sys.executable, "-c", "from sampan.cli.main import main; main()"]


def run(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    if result.exception:
        raise result.exception
    return result


def scores(model, file, tmp_path):
    run("predict", model, file, "--out", tmp_path / "scores.txt")
    return np.loadtxt(tmp_path / "scores.txt", ndmin=1)


def contents(model):
    return {path.name: path.read_bytes() for path in model.iterdir() if path.suffix != ".jsonl"}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    logs = tmp_path_factory.mktemp("logs")
    pair_log.write(logs, rows=5000)
    run("train", logs / "train.csv", "--valid", logs / "valid.csv", "--out", logs / "model")
    return logs


@pytest.fixture
def model(logs, tmp_path):
    return Path(shutil.copytree(logs / "model", tmp_path / "model"))


def test_evaluate_measures_what_predict_writes(logs, model, tmp_path):
    labels = np.loadtxt(logs / "test.csv", delimiter=",", skiprows=1, usecols=0)
    predicted = scores(model, logs / "test.csv", tmp_path)
    expected = {
        "auc": roc_auc_score(labels, predicted),
        "logloss": log_loss(labels, predicted),
        "copc": labels.sum() / predicted.sum(),
        "rows": 500,
    }
    printed = run("evaluate", model, logs / "test.csv", "--json").stdout
    assert json.loads(printed) == pytest.approx(expected, abs=1e-4)
    assert run("evaluate", model, logs / "test.csv").stdout.split()[::2] == list(expected)


def test_predict_needs_no_label_and_follows_the_rows(logs, model, tmp_path):
    header, *rows = (line.split(",")[:0:-1] for line in (logs / "test.csv").read_text().split())
    lines = [";".join(header).upper(), *(";".join(row) for row in rows[::-1])]
    (tmp_path / "other.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    expected = scores(model, logs / "test.csv", tmp_path)[::-1]
    np.testing.assert_array_equal(scores(model, tmp_path / "other.gz", tmp_path), expected)


def test_parquet_trains_the_same_model_as_csv(logs, tmp_path):
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(logs / "train.csv"), tmp_path / "a.parquet")
    said = run(
        "train", tmp_path / "a.parquet", "--valid", logs / "valid.csv", "--out", tmp_path / "m"
    )
    assert contents(tmp_path / "m") == contents(logs / "model")
    assert "label:  click\nids:    user, item, site, ad, device\n" in said.stderr


def test_one_row_of_one_class_trains_and_has_no_auc(tmp_path):
    (log := tmp_path / "one.csv").write_text("Label,user,bid\n0,7,0.5\n")
    run("train", log, "--valid", log, "--model", "lr", "--out", tmp_path / "m")
    result = run("evaluate", tmp_path / "m", log, "--json")
    assert json.loads(result.stdout)["auc"] == -0.5
    assert "every label is the same" in result.stderr


def test_a_model_swamped_by_dense_numbers_gets_a_warning(tmp_path):
    (log := tmp_path / "big.csv").write_text("click,user,bid\n" + "0,7,1e6\n1,8,1e6\n" * 20)
    assert "warning" in run("train", log, "--dense", "bid", "--out", tmp_path / "m").stderr
    assert "warning" not in run("train", log, "--counts", "bid", "--out", tmp_path / "n").stderr


def test_a_version_1_model_still_gives_its_scores(tmp_path):
    expected = np.loadtxt(FIXTURES / "scores-v1.txt")
    got = scores(FIXTURES / "model-v1", FIXTURES / "log.csv", tmp_path)
    np.testing.assert_allclose(got, expected, atol=1e-6)


def test_retraining_replaces_the_model_and_nothing_else(logs, model):
    (model / "notes.txt").write_text("mine")
    run("train", logs / "valid.csv", "--model", "lr", "--out", model, "--overwrite")
    listed = re.findall(r'"name": "(\S+-\S+)"', (model / "manifest.json").read_text())
    assert set(contents(model)) == {*listed, "manifest.json", "notes.txt"}


@pytest.mark.parametrize("writes", range(4))
def test_a_failed_save_leaves_the_earlier_model(logs, model, monkeypatch, writes):
    before, real, allowed = contents(model), manifests.atomic_write, iter(range(writes))

    def failing(path):
        if next(allowed, None) is None:
            raise OSError(28, "No space left on device")
        return real(path)

    monkeypatch.setattr(manifests, "atomic_write", failing)
    with pytest.raises(OSError, match="No space"):
        run("train", logs / "valid.csv", "--model", "lr", "--out", model, "--overwrite")
    assert contents(model) == before


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("table-??[!l]*", lambda data: data[:-1], r"table-\w+\.arrow: the checksum is wrong"),
        ("network-*", lambda data: data[:99], "safetensors: the checksum is wrong"),
        ("table-deleted-*", None, r"table-deleted-\w+\.arrow: .* missing"),
        ("manifest.json", None, "there is no manifest.json"),
        ("manifest.json", lambda data: data[:99], "the manifest cannot be read"),
        ("manifest.json", lambda data: data.replace(b'n": 2', b'n": 3'), "format version 3"),
        ("manifest.json", lambda data: data.replace(b'"table-', b'"../table-'), "rows.name"),
        ("manifest.json", lambda data: data.replace(b'"deepfm"', b'"dnn"'), "edited or damaged"),
    ],
)
def test_a_damaged_model_is_refused_by_name(logs, model, pattern, damage, message):
    (path,) = model.glob(pattern)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(SampanError, match=message):
        run("evaluate", model, logs / "test.csv")


@pytest.mark.parametrize(
    ("option", "value"),
    [("--hidden", "4x4"), ("--hidden", "4,0"), ("--dropout", 1), ("--l2", "nan"), ("--epochs", 0)],
)
def test_impossible_settings_are_refused(logs, tmp_path, option, value):
    with pytest.raises(SampanError, match=f"{option} is"):
        run("train", logs / "train.csv", "--out", tmp_path, option, value)


def test_a_bad_row_leaves_earlier_scores_whole(logs, model, tmp_path):
    (tmp_path / "cut.csv").write_bytes((logs / "test.csv").read_bytes()[:-9])
    (out := tmp_path / "scores.txt").write_text("earlier")
    with pytest.raises(SampanError, match=r"cut\.csv:501"):
        run("predict", model, tmp_path / "cut.csv", "--out", out)
    assert out.read_text() == "earlier"


def test_a_bad_label_is_one_message_and_a_failing_status(model, tmp_path):
    (log := tmp_path / "bad.csv").write_text("click,user\n1,a\n2,b\n")
    before = contents(model)
    done = subprocess.run(
        [*COMMAND, "train", log, "--out", model, "--overwrite"], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"error: {log}:3: the label")
    assert "Traceback" not in done.stderr
    assert contents(model) == before


def test_ctrl_c_leaves_the_earlier_model(logs, model):
    before = contents(model)
    command = [*COMMAND, "train", logs / "train.csv", "--epochs", "1000000", "--out", model]
    command += ["--overwrite", "--checkpoint-every", "0"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs ignore SIGINT, and their children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.startswith("epoch 2"))
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert contents(model) == before


def test_a_loss_that_overflows_names_the_log_and_the_options(logs, tmp_path):
    with pytest.raises(SampanError, match=r"train\.csv: .*--learning-rate"):
        run("train", logs / "train.csv", "--learning-rate", 1e60, "--out", tmp_path)


def test_a_model_too_large_for_memory_is_one_message(logs, tmp_path):
    command = [*COMMAND, "train", logs / "train.csv", "--embed-dim", str(10**14), "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1].startswith("error: out of memory")


def test_a_column_spelt_otherwise_than_in_training_gets_a_warning(logs, model, tmp_path):
    (log := tmp_path / "other.csv").write_text((logs / "test.csv").read_text().replace(",u", ",U"))
    for command, *options in (["evaluate"], ["predict", "--out", tmp_path / "scores.txt"]):
        assert "no value of 'user' in" in run(command, model, log, *options).stderr
        assert "warning" not in run(command, model, logs / "test.csv", *options).stderr


def test_bfloat16_trains_nearly_the_same_model_on_any_number_of_threads(logs, tmp_path):
    def trained(*flags):
        run("train", logs / "train.csv", "--out", tmp_path / "model", "--overwrite", *flags)
        return scores(tmp_path / "model", logs / "valid.csv", tmp_path)

    exact, narrow = trained(), trained("--precision", "BFloat16", "--threads", 1)
    for threads in (3, 7, 64):
        np.testing.assert_array_equal(trained("--precision=bfloat16", "--threads", threads), narrow)
    labels = pyarrow.csv.read_csv(logs / "valid.csv")["click"].to_numpy()
    assert (narrow != exact).any()
    assert roc_auc_score(labels, narrow) == pytest.approx(roc_auc_score(labels, exact), abs=0.002)
    with pytest.raises(SystemExit):
        trained("--precision", "int8")
    with pytest.raises(SampanError, match="a click model has no use for --precision"):
        run("predict", logs / "model", logs / "valid.csv", "--out", "x", "--precision", "int8")
