import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sampan.core.errors import NonFiniteError
from sampan.ops.row_layout import CLICK, SHOW
from sampan.ranking.fitting import Fitter, batch_bounds
from sampan.ranking.model import Ranker
from sampan.ranking.records import Records
from sampan.ranking.settings import Architecture, Settings
from sampan.runtime.threads import limit

SLOTS, DENSE = 3, 2
SMALL = Settings(hidden=(8, 5), embed_dim=4, batch_size=64, epochs=2, embed_threshold=1)


def records(count, seed=0, vocabulary=20, slots=SLOTS, dense=DENSE):
    """Slots share their keys, so that one row often occurs twice in a record."""
    random = np.random.default_rng(seed)
    keys, numbers = random.integers(vocabulary, size=(count, slots)), random.random((count, dense))
    chance = 0.2 + 0.3 * (keys[:, :1] % 2).sum(axis=1) + 0.4 * numbers[:, :1].sum(axis=1)
    return Records.from_arrays(keys, dense=numbers, label=random.binomial(1, chance)[:, None])


def fit(settings, log, valid=None):
    model = Ranker(settings, len(log[0].slots), log[0].columns["dense"].values.shape[1])
    return model, list(Fitter(model).fit(log, valid))


def state(model):
    return [array.tobytes() for array in (*whole(model.table), *model.weights().values())]


def whole(table):
    order = np.argsort(table.keys)
    return table.keys[order], table.rows[order]


def torch_logit(architecture, weights, w, v, x):
    logit, rest = weights["bias"], [weights[name] for name in weights if name != "bias"]
    if architecture != "dnn":
        logit = logit + w.sum(1) + x @ (rest.pop(0) * rest.pop(0).detach())
    if architecture != "lr":
        hidden = torch.cat([v.flatten(1), x], 1)
        for _ in SMALL.hidden:
            hidden = torch.relu(hidden @ rest.pop(0) + rest.pop(0))
        logit = logit + hidden @ rest.pop(0)[:, 0]
    if architecture == "deepfm":
        for i, j in zip(*np.triu_indices(SLOTS, 1), strict=True):
            strength = SLOTS**-0.5 + 8 * (rest[0][i, j] + rest[0][j, i])
            logit = logit + strength * (v[:, i] * v[:, j]).sum(1)
    return logit


@pytest.mark.parametrize("architecture", [Architecture(x) for x in ("deepfm", "dnn", "lr")])
def test_steps_match_pytorch(architecture):
    data = records(50)
    model = Ranker(replace(SMALL, model=architecture, dropout=0, l2=0.1), SLOTS, DENSE)
    rows = model.table.read(data.keys)
    scalar, vector = model.table.layout.parts
    dense, labels = data.columns["dense"].values, data.columns["label"].values[:, 0]
    rows[:, vector.flag] = 1
    weighted = [*scalar.weights, *vector.weights]
    rows[:, weighted] = np.random.default_rng(0).normal(0, 0.3, (len(rows), len(weighted)))
    model.table.write(data.keys, rows)
    trainer = Fitter(model)
    weights = {k: torch.tensor(x, dtype=torch.float64) for k, x in model.weights().items()}
    clicks = int(labels.sum())
    weights["bias"][:] = np.log((clicks + 0.5) / (len(data) - clicks + 0.5))
    if architecture != "dnn":
        weights["terms.0.gain"][:] = torch.tensor(64 / np.sqrt(DENSE * (dense**2).mean(0)))
    adam = torch.optim.Adam([x.requires_grad_() for x in weights.values()], SMALL.learning_rate)
    table = torch.tensor(rows, dtype=torch.float64)
    picks, x, y = map(
        torch.tensor, (data.rows.values.reshape(-1, SLOTS).astype(int), dense, labels)
    )
    shows = torch.bincount(picks.flatten())[:, None]
    parts = [(list(x.weights), x.state[0], x.rule) for x in (scalar, vector)]
    for _ in range(3):
        leaf = table.clone().requires_grad_()
        w, v = leaf[picks, scalar.weights[0]], leaf[picks][..., parts[1][0]]
        logit = torch_logit(architecture, weights, w, v, x.double())
        logloss = torch.nn.functional.binary_cross_entropy_with_logits(logit, y.double())
        penalty = v.square().sum() + (w.square().sum() if architecture != "dnn" else 0)
        adam.zero_grad()
        (logloss + 0.05 * penalty / len(y)).backward()
        adam.step()
        for columns, g2sum, rule in parts:
            if (g := leaf.grad[:, columns] * len(y) / shows).numel():
                scale = (rule.initial_g2sum / (rule.initial_g2sum + table[:, g2sum])).sqrt()
                table[:, columns] -= rule.learning_rate * g * scale[:, None]
                table[:, g2sum] += g.square().mean(1)
        assert trainer.train_pass(data) == pytest.approx(logloss.item(), abs=1e-5)

    ours = model.table.read(data.keys)
    for columns, g2sum, _ in parts:
        np.testing.assert_allclose(ours[:, columns], table[:, columns], atol=1e-5)
        np.testing.assert_allclose(ours[:, g2sum], table[:, g2sum], atol=1e-5)
    for name, weight in model.weights().items():
        np.testing.assert_allclose(weight, weights[name].detach(), atol=1e-5, err_msg=name)
    w, v = table[picks, scalar.weights[0]], table[picks][..., parts[1][0]]
    expected = torch_logit(architecture, weights, w, v, x.double()).sigmoid().detach()
    np.testing.assert_allclose(model.predict(data)[:, 0], expected, atol=1e-5)


def test_each_record_is_pushed_once_an_epoch_across_passes():
    log = [records(count, seed, 500) for seed, count in enumerate([300, 129, 1])]
    model, epochs = fit(SMALL, log)
    keys = np.concatenate([part.keys[part.rows.values] for part in log]).astype(np.int64).ravel()
    labels = np.concatenate([part.columns["label"].values for part in log]).repeat(SLOTS)
    known, rows = whole(model.table)
    shows, clicks = (2 * np.bincount(keys, w)[known] for w in (None, labels))
    np.testing.assert_array_equal(rows[:, SHOW], shows)
    np.testing.assert_array_equal(rows[:, CLICK], clicks)
    admitted = rows[:, model.table.layout.parts[1].weights].any(axis=1)
    score = 0.1 * (shows - clicks) + clicks
    assert admitted[score > 1.05].all()
    assert not admitted[score < 0.95].any()
    assert [epoch.rows for epoch in epochs] == [430, 430]


def test_the_seed_decides_the_model_and_the_threads_do_not():
    states = []
    for seed, threads in [(0, 1), (0, 2), (1, 2)]:
        with limit(threads):
            states.append(state(fit(replace(SMALL, seed=seed), [records(500)])[0]))
    assert states[0] == states[1] != states[2]


def test_early_stopping_ends_on_the_best_epoch():
    log, valid = [records(300, 0, 300)], [records(300, 1, 300)]
    model, epochs = fit(replace(SMALL, epochs=30, patience=2), log, valid)
    best = min(epochs, key=lambda epoch: epoch.valid[0].logloss)
    assert len(epochs) == best.number + 2
    assert model.evaluate(valid) == best.valid
    assert state(model) == state(fit(replace(SMALL, epochs=best.number), log)[0])


def test_scoring_reads_neither_counters_nor_unknown_keys_and_changes_nothing():
    data = records(200)
    model, _ = fit(SMALL, [data])
    before, scores = state(model), model.predict(data)
    unknown = replace(data, keys=data.keys + 1000)
    unknown_scores = model.predict(unknown)
    assert state(model) == before
    keys, rows = whole(model.table)
    rows[:, [SHOW, CLICK]] = 0
    model.table.write(keys, rows)
    np.testing.assert_array_equal(model.predict(data), scores)
    model.table.write(keys, 0 * rows)
    np.testing.assert_array_equal(model.predict(data), unknown_scores)


@pytest.mark.parametrize(("slots", "dense"), [(0, 1), (1, 0)])
def test_a_log_may_lack_ids_or_dense_columns(slots, dense):
    data = records(3000, slots=slots, dense=dense)
    assert fit(SMALL, [data])[0].evaluate([data])[0].auc > 0.6


@pytest.mark.parametrize("unit", [0.5, 50])
def test_dense_weights_are_learned_in_two_epochs_whatever_their_unit(unit):
    random = np.random.default_rng(0)
    numbers = random.normal(size=(4000, DENSE))
    chance = 1 / (1 + np.exp(-numbers @ [1.5, -0.7]))
    label = random.binomial(1, chance)[:, None]
    data = Records.from_arrays(np.zeros((4000, SLOTS)), dense=unit * numbers, label=label)
    model, epochs = fit(Settings(model=Architecture.LR), [data])
    assert len(epochs) == 2
    assert np.abs(model.predict(data)[:, 0] - chance).mean() < 0.05


def test_a_loss_that_overflows_stops_training():
    with pytest.raises(
        NonFiniteError, match=r"epoch 1, pass 1, batch 2 of 2 .* first op .* matmul"
    ):
        fit(replace(SMALL, learning_rate=1e30), [records(100)])


@given(st.integers(1, 100), st.integers(1, 20))
def test_batches_cover_the_pass(rows, size):
    sizes = np.diff(batch_bounds(rows, size))
    assert sizes.sum() == rows
    assert len(sizes) == math.ceil(rows / size)
    assert sizes.max() <= min(size, sizes.min() + 1)
