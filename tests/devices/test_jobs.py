"""Both jobs, the commands and Paddle's recorded results, on accelerators."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

import sampan as paddle
from examples import pair_log
from sampan.core.device import device_named
from sampan.ranking.fitting import Fitter
from sampan.ranking.model import Ranker
from sampan.text import Encoder
from tests.devices import on, slow
from tests.ranking.test_commands import contents, run
from tests.ranking.test_training import DENSE, SLOTS, SMALL, fit, records, state
from tests.text.checkpoints import (
    MINILM,
    TEXTS,
    padded_inputs,
    relative_error,
    require_download,
    save_model,
    torch_hidden_states,
)
from tests.text.ernies import save_ernie
from tests.text.test_exports import assert_same_results, export


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    pair_log.write(folder := tmp_path_factory.mktemp("logs"), rows=5000)
    return folder


def train(logs, out, device):
    options = "--valid", logs / "valid.csv", "--epochs", 1, "--batch-size", 250, "--out", out
    return run("train", logs / "train.csv", *options, "--device", device).stderr


def auc(logs, model, device):
    printed = run("evaluate", model, logs / "test.csv", "--json", "--device", device).stdout
    return json.loads(printed)["auc"]


@on("opencl", "xpu", slow("opencl_groups"), "gpu")
def test_train_agrees_with_the_cpu_and_repeats_and_its_model_loads_anywhere(device, logs, tmp_path):
    kind = device.partition(":")[0]
    train(logs, tmp_path / "cpu", "cpu")
    for name in ("first", "second"):
        assert f"device {device}, phase 0: trained" in train(logs, tmp_path / name, kind)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    aucs = [
        auc(logs, tmp_path / name, place) for name in ("cpu", "first") for place in ("cpu", kind)
    ]
    assert max(aucs) - min(aucs) < 0.002
    assert paddle.get_device() == "cpu"


@on("simulated", "gpu")
def test_steps_with_groups_a_library_and_graphs_match_the_cpu(device):
    data, chosen = records(200), replace(SMALL, epochs=1, batch_size=50)
    wanted, [expected] = fit(chosen, [data], [data])
    paddle.set_device(device)
    got, [epoch] = fit(chosen, [data], [data])
    np.testing.assert_allclose(*(x.table.read(data.keys) for x in (got, wanted)), atol=1e-5)
    np.testing.assert_allclose(got.predict(data), wanted.predict(data), atol=1e-5)
    assert epoch.train.auc == pytest.approx(expected.train.auc, abs=1e-3)
    assert state(got) == state(fit(chosen, [data], [data])[0])


def test_a_pass_moves_once_and_a_step_reads_back_only_its_loss(xpu, monkeypatch):
    paddle.set_device(xpu)
    trainer, driver = Fitter(Ranker(SMALL, SLOTS, DENSE)), device_named(xpu).driver
    trainer.train_pass(data := records(640))
    spies = {name: Mock(wraps=getattr(driver, name)) for name in ("copy_in", "copy_out")}
    for name in spies:
        monkeypatch.setattr(driver, name, spies[name])
    trainer.train_pass(data)
    sizes = {name: [len(x.args[2]) for x in spy.mock_calls] for name, spy in spies.items()}
    table = trainer.model.table.read(data.keys).nbytes
    # Each of 10 steps sends its words, and reads the error word and the loss.
    assert len(sizes["copy_in"]) == 6 + 10 and sizes["copy_in"][0] == table
    assert sizes["copy_out"] == [32, 4] * 10 + [table]


@on("opencl", "xpu", slow("opencl_groups"), "gpu")
def test_embed_agrees_with_the_cpu(device, tiny, tmp_path):
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"text": x}) for x in TEXTS))
    out = tmp_path / "out.npy"
    said = run("embed", tiny, tmp_path / "in.jsonl", "--out", out, "--device", device).stderr
    assert f"device: {device}" in said
    np.testing.assert_allclose(np.load(out), Encoder.from_pretrained(tiny).embed(TEXTS), atol=1e-4)


@pytest.mark.slow
@on("opencl", "gpu")
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float16", 5e-3)])
def test_a_pretrained_encoder_agrees_with_the_cpu(device, precision, tolerance):
    name = require_download(MINILM)
    got = Encoder.from_pretrained(name, precision, device=device).embed(TEXTS)
    assert relative_error(got, Encoder.from_pretrained(name).embed(TEXTS)) < tolerance


@pytest.mark.slow
@on("opencl", "opencl_groups", "xpu", "gpu")
@pytest.mark.parametrize("size", ["nano", "pruned"])
def test_ernies_of_odd_sizes_match_pytorch(device, size, tmp_path):
    inputs = padded_inputs((50, 17))
    want = torch_hidden_states(save_ernie(tmp_path, size), *inputs)
    got = Encoder.from_pretrained(tmp_path, device=device).hidden_states(*inputs)
    assert relative_error(got, want) < 1e-4


@on("xpu", slow("opencl"), slow("opencl_groups"), "gpu")
def test_a_head_and_its_export_predict_as_on_the_cpu(device, tmp_path):
    folder = save_model(tmp_path / "saved", "BertForSequenceClassification", num_labels=3)
    for model in (folder, export(folder, tmp_path / "m", "logits")):
        got = Encoder.from_pretrained(model, device=device, tokenizer=folder).predict(TEXTS)
        assert_same_results(got, Encoder.from_pretrained(folder).predict(TEXTS))


@on("xpu", "gpu")
def test_an_encoder_runs_in_float16(device, tiny):
    got = Encoder.from_pretrained(tiny, "float16", device=device).embed(TEXTS)
    assert 0 < relative_error(got, Encoder.from_pretrained(tiny).embed(TEXTS)) < 5e-3


def test_the_commands_for_models_and_ops_take_a_device(xpu, tmp_path):
    layer, x = paddle.nn.Linear(3, 2), np.ones((4, 3), np.float32)
    paddle.jit.save(layer, tmp_path / "m", [paddle.static.InputSpec([None, 3])])
    np.save(tmp_path / "x.npy", x)
    out, options = tmp_path / "y.npz", ("--input", tmp_path / "x.npy", "--device", "xpu")
    assert "Profile" in run("run", tmp_path / "m", "--out", out, "--profile", *options).stdout
    np.testing.assert_allclose(*np.load(out).values(), layer(paddle.to_tensor(x)), atol=1e-6)
    assert "packed_matmul" not in (plan := run("inspect", tmp_path / "m", *options).stdout)
    assert "matmul+add" in plan
    header, *rows = run("ops", "--device", "xpu").stdout.splitlines()
    assert header.split()[1] == "xpu:float64"
    assert ["masked_select", *["reference"] * 4] in [row.split() for row in rows]


@pytest.mark.slow
@on("opencl", "gpu")
@pytest.mark.parametrize("section", ["ops", "models", "scripts"])
def test_conformance(device, conformance, section):
    options = ["--module", "sampan", "--only", section, "--skip", "quirk"]
    command = [sys.executable, conformance / "replay.py", *options]
    environment = os.environ | {"SAMPAN_DEVICE": device}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_the_gpu_benchmark_runs_to_its_end_without_a_gpu(opencl, tmp_path, capsys, monkeypatch):
    from benchmarks import gpu

    monkeypatch.setattr(gpu, "HIDDEN", (16,))
    monkeypatch.setattr(gpu, "BATCH", 64)
    monkeypatch.setattr(gpu, "REPEATS", 1)
    folder = save_model(tmp_path, vocab_size=10_000, max_position_embeddings=128)
    gpu.main(gpu.Setup(opencl, "cpu", str(folder), 2048, 100, rows=128, rounds=2))
    assert capsys.readouterr().out.count("(quartiles") == 14
