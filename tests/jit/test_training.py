"""Whole training steps, eager and captured, against PyTorch."""

import numpy as np
import pytest
import torch

import sampan as paddle
from sampan import nn
from sampan.core.errors import IndexRangeError, NonFiniteError
from sampan.nn import functional as F
from sampan.ops.checks import require_finite
from sampan.runtime import threads


class Network(nn.Layer):
    def __init__(self, dropout=0.0):
        super().__init__()
        paddle.seed(0)
        self.table = nn.Embedding(20, 6)
        self.first, self.norm, self.last = nn.Linear(21, 70), nn.LayerNorm(70), nn.Linear(70, 1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, ids, dense):
        x = paddle.concat([self.table(ids).flatten(1), dense], axis=1)
        return self.last(self.norm(self.dropout(F.relu(self.first(x)))))[:, 0]


def batches(sizes=(33, 33, 1, 200, 7)):
    generator = np.random.default_rng(0)
    for rows in sizes:
        dense = generator.normal(size=(rows, 3)).astype("float32")
        yield generator.integers(20, size=(rows, 3)), dense, (dense[:, 0] > 0).astype("float32")


def stepper(network):
    optimizer = paddle.optimizer.Adam(0.01, parameters=network.parameters(), weight_decay=0.01)

    def step(ids, dense, label):
        loss = F.binary_cross_entropy_with_logits(network(ids, dense), label)
        require_finite(loss, "the loss")
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return step, optimizer


def weights_of(network):
    return [parameter.numpy() for parameter in network.parameters()]


def by_pytorch(initial, rates):
    weights = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in initial]
    table, first, first_bias, scale, shift, last, last_bias = weights
    optimizer, losses = torch.optim.Adam(weights, weight_decay=0.01), []
    for rate, (ids, dense, label) in zip(rates, batches(), strict=True):
        optimizer.param_groups[0]["lr"] = rate
        x = torch.cat([table[ids].flatten(1), torch.tensor(dense)], 1)
        x = torch.nn.functional.layer_norm((x @ first + first_bias).relu(), [70], scale, shift)
        logit, label = (x @ last + last_bias)[:, 0], torch.tensor(label).double()
        losses.append(torch.nn.functional.binary_cross_entropy_with_logits(logit, label))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    return [loss.item() for loss in losses], [x.detach().numpy() for x in weights]


@pytest.mark.parametrize("how", ["eager", "compiled", "whole step", "forward only"])
def test_training_matches_pytorch(how, monkeypatch):
    if how == "compiled":
        monkeypatch.setenv("SAMPAN_EAGER", "compiled")
    network, rates = Network(), [0.01, 0.01, 0.001, 0.02, 0.02]
    want_losses, want_weights = by_pytorch(weights_of(network), rates)
    step, optimizer = stepper(paddle.jit.to_static(network) if how == "forward only" else network)
    step = paddle.jit.to_static(step, full_graph=True) if how == "whole step" else step
    for rate, batch, want in zip(rates, batches(), want_losses, strict=True):
        optimizer.set_lr(rate)
        assert step(*map(paddle.to_tensor, batch)).item() == pytest.approx(want, rel=1e-4)
    for got, want in zip(weights_of(network), want_weights, strict=True):
        np.testing.assert_allclose(got, want, atol=2e-5)


def trained(wrap_network=False, wrap_step=False, sizes=(33, 33, 1, 200, 7)):
    network = Network(dropout=0.3)
    step, _ = stepper(paddle.jit.to_static(network) if wrap_network else network)
    step = paddle.jit.to_static(step) if wrap_step else step
    for batch in batches(sizes):
        step(*map(paddle.to_tensor, batch))
    return np.concatenate([x.ravel() for x in weights_of(network)])


def test_dropout_draws_the_same_numbers_however_it_is_run():
    np.testing.assert_allclose(trained(wrap_step=True), trained(), atol=2e-5)
    np.testing.assert_allclose(trained(wrap_network=True), trained(), atol=2e-5)


@pytest.mark.parametrize("count", [2, 3, 7])
def test_no_bit_depends_on_the_thread_count(count):
    results = []
    for each in (1, count):
        with threads.limit(each):
            results.append(trained(wrap_step=True, sizes=(3000, 1025, 50)))
    np.testing.assert_array_equal(*results)


def test_step_is_one_plan_and_updates_weights_in_place():
    step = paddle.jit.to_static(stepper(Network())[0])
    [plan] = {step.plan(*map(paddle.to_tensor, batch)) for batch in batches()}
    [segment] = plan.parts
    names = plan.op_names()
    assert "packed_matmul+add+relu" in names
    assert sum("sqrt" in name and name.endswith("subtract") for name in names) == 7
    assert "cast" not in names[-10:]
    assert len(segment.slots) < len(segment.steps) / 2


@pytest.mark.parametrize(
    ("place", "value", "error"), [(0, 20, IndexRangeError), (2, np.nan, NonFiniteError)]
)
def test_a_step_that_faults_writes_no_state(place, value, error):
    [batch], [bad] = batches([40]), batches([40])
    bad[place][17] = value
    paddle.jit.to_static(stepper(untouched := Network(0.3))[0])(*map(paddle.to_tensor, batch))
    step = paddle.jit.to_static(stepper(network := Network(0.3))[0])  # Seeds the dropout anew.
    with pytest.raises(error, match=r"test_training.py:\d+: "):
        step(*map(paddle.to_tensor, bad))
    step(*map(paddle.to_tensor, batch))
    for got, want in zip(weights_of(network), weights_of(untouched), strict=True):
        np.testing.assert_array_equal(got, want)


def test_gradients_left_by_a_captured_backward_accumulate():
    def gradients(wrap):
        network = Network()
        accumulate = wrap(lambda ids, dense: network(ids, dense).sum().backward())
        for ids, dense, _ in batches():
            accumulate(paddle.to_tensor(ids), paddle.to_tensor(dense))
        return np.concatenate([p.grad.numpy().ravel() for p in network.parameters()])

    np.testing.assert_allclose(gradients(paddle.jit.to_static), gradients(lambda f: f), 1e-4, 1e-3)
