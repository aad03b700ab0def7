"""Model and its callbacks, against the loops that they stand for."""

import re

import numpy as np
import pytest

import sampan as paddle
from sampan import callbacks, nn
from sampan.core.errors import DataError

INPUTS = np.random.default_rng(0).normal(size=(20, 3)).astype("float32")
LABELS = INPUTS.argmax(1)[:, None]
DATA = paddle.io.TensorDataset([paddle.to_tensor(INPUTS), paddle.to_tensor(LABELS)])


def prepared(rate=0.1, classes=3, **options):
    paddle.seed(0)
    with paddle.utils.unique_name.guard():
        network = nn.Linear(3, classes)
    model, optimizer = paddle.Model(network), paddle.optimizer.Adam
    optimizer = optimizer(rate, parameters=network.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy(), **options)
    return model, network, optimizer


@pytest.mark.parametrize("together", [1, 2])
def test_fit_takes_the_steps_of_a_written_loop(together):
    model, network, _ = prepared(paddle.optimizer.lr.StepDecay(0.1, 2))
    model.fit(DATA, None, 8, 2, shuffle=False, verbose=0, accumulate_grad_batches=together)
    _, twin, optimizer = prepared(schedule := paddle.optimizer.lr.StepDecay(0.1, 2))
    for step, (x, y) in [*enumerate(paddle.io.DataLoader(DATA, batch_size=8))] * 2:
        nn.functional.cross_entropy(twin(x), y).backward()
        if step == 2 or (step + 1) % together == 0:
            optimizer.step(), optimizer.clear_grad()
        schedule.step()
    np.testing.assert_array_equal(network.weight.numpy(), twin.weight.numpy())


def test_evaluate_and_predict_agree_with_numpy(capsys):
    model, network, _ = prepared()
    logits = INPUTS @ network.weight.numpy()
    losses = np.log(np.exp(logits).sum(1)) - logits[range(20), LABELS[:, 0]]
    right = logits.argmax(1) == LABELS[:, 0]
    want = {"loss": [pytest.approx(losses[16:].mean())], "acc": right.mean()}
    assert model.evaluate(DATA, 8) == want
    line = r"Eval begin...\nstep 3/3 - loss: \S+ - acc: \S+ - \d+ms/step\nEval samples: 20\n"
    assert re.fullmatch(line, capsys.readouterr().out)
    assert model.eval_batch([INPUTS], [LABELS]) == ([pytest.approx(losses.mean())], [right.mean()])
    np.testing.assert_allclose(model.predict(DATA, 8, stack_outputs=True), [logits], atol=1e-6)
    assert [len(batch) for batch in model.predict(DATA, 8)[0]] == [8, 8, 4]
    assert model.summary()["total_params"] == 12


def test_callbacks_hear_events_in_paddles_order():
    heard = []
    events = [name for name in vars(callbacks.Callback) if name.startswith("on_")]
    methods = {name: lambda *_, name=name: heard.append(name[3:]) for name in events}
    listener = type("Listener", (callbacks.Callback,), methods)()
    prepared()[0].fit(DATA, DATA, [10, 20], 5, verbose=0, callbacks=listener, num_iters=3)
    batch = ["train_batch_begin", "train_batch_end"]
    end = ["epoch_end", "eval_begin", "eval_batch_begin", "eval_batch_end", "eval_end"]
    epochs = ["epoch_begin", *batch, *batch, *end, "epoch_begin", *batch, *end]
    assert heard == ["train_begin", *epochs, "train_end"]


def test_a_stalled_run_lowers_its_rate_and_stops_early(tmp_path):
    model, _, optimizer = prepared(1e-12)
    watchers = [callbacks.EarlyStopping("acc", patience=3), callbacks.ReduceLROnPlateau(patience=2)]
    model.fit(DATA, DATA, 20, 9, save_dir=str(tmp_path), verbose=0, callbacks=watchers)
    assert {path.stem for path in tmp_path.iterdir()} == {*"0123", "best_model", "final"}
    assert optimizer.get_lr() == pytest.approx(1e-13, abs=0)


@pytest.mark.parametrize("amp_configs", [None, {"level": "O2", "init_loss_scaling": 64}])
def test_a_loaded_model_trains_on_alike(amp_configs, tmp_path):
    first, second = (prepared(amp_configs=amp_configs)[0] for _ in range(2))
    first.fit(DATA, batch_size=5, verbose=0)
    first.save(str(tmp_path / "run")), second.load(str(tmp_path / "run"))
    for _ in range(3):
        assert first.train_batch(INPUTS, LABELS) == second.train_batch(INPUTS, LABELS)


def test_weights_of_another_shape_are_refused_or_skipped(tmp_path):
    prepared()[0].save(path := str(tmp_path / "run"))
    wider = prepared(classes=4)[0]
    with pytest.raises(DataError, match="skip_mismatch"):
        wider.load(path)
    with pytest.warns(UserWarning, match="has no"):
        wider.load(path, skip_mismatch=True)


def test_a_model_saved_for_inference_takes_any_batch_size(tmp_path):
    model, network, _ = prepared()
    model.predict_batch(INPUTS[:4])
    model.save(str(tmp_path / "served"), training=False)
    served = paddle.jit.load(str(tmp_path / "served"))(paddle.to_tensor(INPUTS))
    np.testing.assert_allclose(served.numpy(), INPUTS @ network.weight.numpy(), atol=1e-6)
