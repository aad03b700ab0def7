"""Optimizers and schedules against PyTorch's, eagerly and as plans."""

import copy
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sampan as paddle
from sampan import nn
from sampan.core.errors import DataError, ModelError, NonFiniteError
from sampan.optimizer import lr, plans

# Our arguments, and those that give PyTorch's optimizer the same rule.
RULES = {
    "SGD": ({"weight_decay": 0.1}, "SGD", {"weight_decay": 0.1}),
    "Momentum": ({"use_nesterov": True}, "SGD", {"momentum": 0.9, "nesterov": True}),
    "Adam": ({"amsgrad": True, "beta2": 0.5}, "Adam", {"amsgrad": True, "betas": (0.9, 0.5)}),
    "AdamW": ({"weight_decay": 0.3}, "AdamW", {"weight_decay": 0.3}),
    "Adamax": ({}, "Adamax", {}),
    "Adagrad": ({"initial_accumulator_value": 1}, "Adagrad", {"initial_accumulator_value": 1}),
    "Adadelta": ({}, "Adadelta", {"rho": 0.95}),
    "RMSProp": (
        {"epsilon": 0, "centered": True, "momentum": 0.5},
        "RMSprop",
        {"alpha": 0.95, "eps": 0, "centered": True, "momentum": 0.5},
    ),
    "NAdam": ({}, "NAdam", {}),
    "RAdam": ({}, "RAdam", {}),
    "Rprop": ({}, "Rprop", {}),
}
KINDS = [*RULES, "Lamb", "ASGD"]
START, *GRADS = np.random.default_rng(0).normal(size=(10, 3, 5))


def parameter(values, dtype="float64", name=None):
    result = paddle.create_parameter(list(values.shape), dtype, name)
    result.set_value(paddle.to_tensor(values).astype(dtype))
    return result


def descend(optimizer, weight, grads=GRADS):
    for grad in grads:
        (weight * paddle.to_tensor(grad).astype(weight.dtype)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    return weight.astype("float64").numpy()


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", RULES)
def test_rule_matches_pytorch(kind, compiled, monkeypatch):
    monkeypatch.setattr(plans, "EAGER_STEPS", 2 if compiled else 100)
    options, their_kind, their_options = RULES[kind]
    theirs = torch.tensor(START, requires_grad=True)
    oracle = getattr(torch.optim, their_kind)([theirs], 0.1, **their_options)
    for grad in GRADS:
        theirs.grad = torch.tensor(grad)
        oracle.step()
    weight = parameter(START)
    optimizer = getattr(paddle.optimizer, kind)(0.1, parameters=[weight], **options)
    np.testing.assert_allclose(descend(optimizer, weight), theirs.detach(), atol=2e-6)
    assert bool(optimizer._plans._compiled) == compiled


@pytest.mark.parametrize("kind", KINDS)
def test_a_resumed_optimizer_goes_on_as_if_never_stopped(kind, tmp_path):
    def fresh(values):
        weight = parameter(values, name="resumed")
        rate = 0.1 if kind == "Rprop" else lr.StepDecay(0.1, 1, last_epoch=int(values is START))
        return getattr(paddle.optimizer, kind)(rate, parameters=[weight]), weight

    optimizer, weight = fresh(START)
    halfway = descend(optimizer, weight, GRADS[:4])
    paddle.save(optimizer.state_dict(), str(tmp_path / "run.pdopt"))
    resumed, twin = fresh(halfway)
    resumed.set_state_dict(paddle.load(str(tmp_path / "run.pdopt")))
    np.testing.assert_allclose(descend(resumed, twin), descend(optimizer, weight), rtol=1e-12)


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_follows_pytorch_down_rosenbrocks_valley(search):
    ours, theirs = parameter(START[0]), torch.tensor(START[0], requires_grad=True)
    options = {"max_iter": 4, "max_eval": 99, "history_size": 3, "line_search_fn": search}
    rate = 1 if search else 0.2
    oracle, state = torch.optim.LBFGS([theirs], rate, **options), None

    def closure(x):
        x.grad = None
        loss = (10 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
        loss.backward()
        return loss

    for _ in range(5):
        optimizer = paddle.optimizer.LBFGS(rate, parameters=[ours], **options)
        optimizer.set_state_dict(state or optimizer.state_dict())
        want = oracle.step(lambda: closure(theirs)).item()
        assert optimizer.step(lambda: closure(ours)).item() == pytest.approx(want)
        state = optimizer.state_dict()
    np.testing.assert_allclose(ours.numpy(), theirs.detach(), atol=1e-6)


def test_state_of_another_model_is_refused():
    weight = parameter(START, name="first")
    descend(optimizer := paddle.optimizer.Adam(parameters=[weight]), weight)
    for other in (parameter(START, name="second"), parameter(START.T, name="first")):
        with pytest.raises(ModelError, match="saved state has"):
            paddle.optimizer.Adam(parameters=[other]).set_state_dict(optimizer.state_dict())


def test_a_plan_follows_the_schedule_and_changed_settings(monkeypatch):
    monkeypatch.setattr(plans, "EAGER_STEPS", 1)
    weight, schedule, clip = parameter(START), lr.ExponentialDecay(1, 0.5), nn.ClipGradByValue(9)
    optimizer, want = paddle.optimizer.SGD(schedule, [weight], grad_clip=clip), START.copy()
    for step, grad in enumerate(GRADS):
        clip.max = 9 if step < 6 else 0.1
        want -= 0.5**step * np.minimum(grad, clip.max)
        descend(optimizer, weight, [grad])
        schedule.step()
    np.testing.assert_allclose(weight.numpy(), want, rtol=1e-12)


@pytest.mark.slow
def test_a_plan_updates_weights_that_an_evaluation_has_packed(monkeypatch):
    monkeypatch.setattr(plans, "EAGER_STEPS", 1)
    layer, x = nn.Linear(3, 5), paddle.eye(3)
    optimizer, want = paddle.optimizer.SGD(1, [layer.weight]), layer.weight.numpy()
    evaluate = paddle.no_grad()(paddle.jit.to_static(layer.forward))
    for grad in GRADS:
        layer.weight.grad = paddle.to_tensor(grad, "float32")
        optimizer.step()
        np.testing.assert_allclose(evaluate(x).numpy(), want := want - grad, atol=1e-5)


def test_steps_go_on_while_capturing_is_switched_off(monkeypatch):
    monkeypatch.setattr(plans, "EAGER_STEPS", 1)
    weight = parameter(START)
    paddle.jit.enable_to_static(False)
    try:
        moved = descend(paddle.optimizer.SGD(1, [weight]), weight)
    finally:
        paddle.jit.enable_to_static(True)
    np.testing.assert_allclose(moved, START - sum(GRADS))


def test_a_copied_optimizer_moves_its_own_parameters(monkeypatch):
    monkeypatch.setattr(plans, "EAGER_STEPS", 1)
    weight = parameter(START)
    before = descend(optimizer := paddle.optimizer.SGD(0.1, [weight]), weight)
    moved = descend(*copy.deepcopy((optimizer, weight)))
    np.testing.assert_array_equal(weight.numpy(), before)
    np.testing.assert_allclose(moved, before - 0.1 * sum(GRADS))


def test_momentum_rescales_the_gradient_but_not_the_decay():
    weight = parameter(START)
    optimizer = paddle.optimizer.Momentum(1, 0, [weight], weight_decay=0.25, rescale_grad=0.5)
    np.testing.assert_allclose(descend(optimizer, weight, GRADS[:1]), 0.75 * START - GRADS[0] / 2)


def test_groups_have_options_of_their_own():
    first, second = parameter(START), parameter(START)
    groups = [{"params": [first]}, {"params": [second], "learning_rate": 0.5, "weight_decay": 2}]
    optimizer = paddle.optimizer.SGD(0.1, groups, paddle.regularizer.L1Decay(3))
    (first + second).sum().backward()
    optimizer.minimize(None)
    np.testing.assert_allclose(first.numpy(), START - 0.1 * (1 + 3 * np.sign(START)))
    np.testing.assert_allclose(second.numpy(), START - 0.05 * (1 + 2 * START))


@pytest.mark.parametrize(("multi_precision", "want"), [(False, 1), (True, 0.9)])
def test_a_master_weight_keeps_steps_that_bfloat16_would_lose(multi_precision, want):
    weight = parameter(np.ones(1), "bfloat16")
    optimizer = paddle.optimizer.SGD(1e-3, [weight], multi_precision=multi_precision)
    assert descend(optimizer, weight, np.ones((100, 1))) == pytest.approx(want, abs=2e-3)


@given(st.floats(0.1, 9), st.sampled_from([1, 2, 3, np.inf]))
def test_clipping_by_norm_matches_pytorch(limit, order):
    ours, theirs = [parameter(START), parameter(START)], [torch.tensor(START), torch.tensor(START)]
    for mine, other, grad in zip(ours, theirs, GRADS, strict=False):
        mine.grad, other.grad = paddle.to_tensor(grad), torch.tensor(grad)
    by_optimizer = nn.ClipGradByGlobalNorm(limit)([(x, x.grad) for x in ours])
    norm = nn.utils.clip_grad_norm_(ours, limit, order)
    assert norm.item() == pytest.approx(torch.nn.utils.clip_grad_norm_(theirs, limit, order).item())
    for mine, other, (_, clipped) in zip(ours, theirs, by_optimizer, strict=True):
        for grad in (mine.grad, clipped) if order == 2 else [mine.grad]:
            np.testing.assert_allclose(grad.numpy(), other.grad, rtol=1e-5)


def test_clipping_can_refuse_a_norm_that_is_not_finite():
    (weight := parameter(START)).grad = paddle.to_tensor(START * np.inf)
    with pytest.raises(NonFiniteError):
        nn.utils.clip_grad_norm_(weight, 1, error_if_nonfinite=True)


def embedded(kind, sparse, whole_step=False, **options):
    paddle.seed(0)
    table = nn.Embedding(30, 4, padding_idx=2, sparse=sparse)
    optimizer = getattr(paddle.optimizer, kind)(0.1, parameters=table.parameters(), **options)

    def step(ids):
        (table(ids).sum() + (table(ids[:2]) ** 2).sum()).backward()
        optimizer.step()
        optimizer.clear_grad()

    step = paddle.jit.to_static(step, full_graph=True) if whole_step else step
    for size in range(9, 14):
        step(paddle.to_tensor(np.random.default_rng(size).integers(12, size=size)))
    return table.weight.numpy()


@pytest.mark.parametrize("how", ["eager", pytest.param("plan", marks=pytest.mark.slow), "captured"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("Adagrad", {"grad_clip": nn.ClipGradByGlobalNorm(1)}),
        pytest.param("SGD", {"grad_clip": nn.ClipGradByValue(1.5)}, marks=pytest.mark.slow),
        pytest.param("Adam", {"weight_decay": 0.1}, marks=pytest.mark.slow),
    ],
)
def test_a_sparse_embedding_learns_as_a_dense_one(kind, options, how, monkeypatch):
    want = embedded(kind, False, **options)
    monkeypatch.setattr(plans, "EAGER_STEPS", 1 if how == "plan" else 100)
    np.testing.assert_allclose(embedded(kind, True, how == "captured", **options), want, 0, 1e-6)


def test_lazy_adam_matches_pytorchs_sparse_adam():
    ours, theirs = nn.Embedding(9, 2, sparse=True), torch.nn.Embedding(9, 2, sparse=True)
    ours.weight.set_value(theirs.weight.detach().numpy())
    optimizer = paddle.optimizer.Adam(0.1, parameters=ours.parameters(), lazy_mode=True)
    oracle = torch.optim.SparseAdam(theirs.parameters(), 0.1)
    for ids in np.random.default_rng(0).integers(9, size=(6, 4)):
        for table, rows in ((ours, paddle.to_tensor(ids)), (theirs, torch.tensor(ids))):
            (table(rows) ** 2).sum().backward()
        optimizer.step(), optimizer.clear_grad(), oracle.step(), oracle.zero_grad()
    np.testing.assert_allclose(ours.weight.numpy(), theirs.weight.detach(), atol=1e-4)


def test_a_sparse_step_takes_memory_by_rows_touched():
    table = nn.Embedding(1_000_000, 8, sparse=True, weight_attr=nn.initializer.Constant(1))
    optimizer = paddle.optimizer.SGD(0.5, table.parameters())

    def step():
        table(paddle.to_tensor([7, 999_999, 7])).sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    tracemalloc.start()
    for _ in range(3):
        step()
    largest = max(trace.size for trace in tracemalloc.take_snapshot().traces)
    tracemalloc.reset_peak()
    step()
    now, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert max(largest, peak - now) < 4_000_000  # The table has 32,000,000 bytes.
    assert table.weight.numpy()[[6, 7, -1], 0].tolist() == [1, -3, -1]


SCHEDULES = {
    "StepDecay": ((0.5, 3, 0.3), "StepLR", (3, 0.3)),
    "MultiStepDecay": ((0.5, [2, 7]), "MultiStepLR", ([2, 7],)),
    "ExponentialDecay": ((0.5, 0.9), "ExponentialLR", (0.9,)),
    "PolynomialDecay": ((0.5, 9, 0, 2), "PolynomialLR", (9, 2)),
    "LinearLR": ((0.5, 7, 0.2, 0.9), "LinearLR", (0.2, 0.9, 7)),
    "MultiplicativeDecay": ((0.5, lambda t: 1 / t), "MultiplicativeLR", (lambda t: 1 / t,)),
    "CosineAnnealingDecay": ((0.5, 5, 0.1), "CosineAnnealingLR", (5, 0.1)),
    "CosineAnnealingWarmRestarts": ((0.5, 2, 2, 0.1), "CosineAnnealingWarmRestarts", (2, 2, 0.1)),
    "CyclicLR": ((0.5, 0.9, 3, 2, "triangular2"), "CyclicLR", (0.5, 0.9, 3, 2, "triangular2")),
    "OneCycleLR": ((0.5, 21, 25, 2e-6), "OneCycleLR", (0.5, 21)),
}


@pytest.mark.parametrize("kind", SCHEDULES)
def test_schedule_matches_pytorch_and_resumes(kind):
    arguments, their_kind, their_arguments = SCHEDULES[kind]
    oracle = torch.optim.SGD([torch.zeros(1)], 0.5)
    theirs = getattr(torch.optim.lr_scheduler, their_kind)(oracle, *their_arguments)
    state = getattr(lr, kind)(*arguments).state_dict()
    for _ in range(20):
        (ours := getattr(lr, kind)(*arguments)).set_state_dict(state)
        assert ours() == pytest.approx(theirs.get_last_lr()[0])
        ours.step(), oracle.step(), theirs.step()
        state = ours.state_dict()


@pytest.mark.parametrize(
    "make",
    [
        lambda x: paddle.optimizer.Adam(),
        lambda x: paddle.optimizer.Adam(beta1=1, parameters=[x]),
        lambda x: paddle.optimizer.SGD(parameters=[{"params": [x]}, {"params": [x]}]),
        lambda x: paddle.optimizer.SGD(parameters=[x], grad_clip=1.0),
        lambda x: paddle.optimizer.SGD(lr.StepDecay(1, 1), [x]).set_lr(0.1),
        lambda x: lr.MultiStepDecay(0.1, [3, 2]),
        lambda x: lr.StepDecay(-1, 1),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(DataError, match=r"test_optimizers.py:\d+: "):
        make(parameter(START))
