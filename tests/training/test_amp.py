"""Mixed precision."""

import numpy as np
import pytest
import torch

import sampan as paddle
from sampan import amp, nn
from sampan.core.errors import DataError, GradientError
from sampan.nn import functional as F


def final_loss(level, dtype="float16", whole_step=False):
    paddle.seed(0)
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(256, 16)).astype("float32")
    scores = inputs @ generator.normal(size=(16, 4)) + 3 * generator.normal(size=(256, 4))
    x, label = paddle.to_tensor(inputs), paddle.to_tensor(scores.argmax(1))
    network = nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), nn.Tanh(), nn.Linear(32, 4))
    optimizer = paddle.optimizer.Momentum(0.02, parameters=network.parameters())
    network, optimizer = amp.decorate(network, optimizer, level, dtype)
    scaler = amp.GradScaler(init_loss_scaling=1024)

    def step():
        with amp.auto_cast(level=level, dtype=dtype):
            logits = network(x)
            loss = F.cross_entropy(logits, label)
        assert logits.dtype.name == ("float32" if level == "O0" else dtype)
        scaler.minimize(optimizer, scaler.scale(loss).backward())
        optimizer.clear_grad()
        return loss

    step = paddle.jit.to_static(step, full_graph=True) if whole_step else step
    losses = [step().item() for _ in range(28)]
    assert losses[-1] < 0.6 * losses[0]
    return losses[-1]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("whole_step", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_training_ends_within_one_percent_of_float32(level, dtype, whole_step):
    assert final_loss(level, dtype, whole_step) == pytest.approx(final_loss("O0"), rel=0.01)


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({}, "float16 float32 float32 float32"),
        ({"enable": False}, "float32 float32 float32 float32"),
        ({"custom_black_list": {"matmul_v2"}}, "float32 float32 float32 float32"),
        ({"custom_white_list": ["exp", "elementwise_add"]}, "float16 float16 float32 float16"),
        ({"level": "O2", "use_promote": False}, "float16 float32 float32 float16"),
    ],
)
def test_lists_decide_each_ops_dtype(options, want):
    x = paddle.ones([2, 2])
    with amp.auto_cast(**options):
        product = F.linear(x, x, x[0])
        results = product, product.exp(), product.sum(), x + x
    assert [each.dtype.name for each in results] == want.split()
    assert (x @ x).dtype is paddle.float32


def test_convolution_runs_in_16_bits_and_its_gradients_are_the_weights_dtype():
    first, second = nn.Conv2D(2, 4, 3), nn.Conv2D(4, 4, 3, groups=4)
    with amp.auto_cast(dtype="bfloat16"):
        result = second(first(paddle.ones([1, 2, 5, 5])))
        result.sum().backward()
    assert result.dtype is paddle.bfloat16
    assert {x.grad.dtype for x in (*first.parameters(), *second.parameters())} == {paddle.float32}


def test_decorate_spares_norms_and_can_save_and_add_up_in_float32():
    network = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1D(2), nn.Linear(2, 2))
    options = {"save_dtype": "float32", "master_grad": True, "excluded_layers": network[2]}
    amp.decorate(network, level="O2", **options)
    assert [x.weight.dtype.name for x in network] == ["float16", "float32", "float32"]
    assert {x.dtype for x in network.state_dict().values()} == {paddle.float32}
    network.set_state_dict({name: x * 0 + 2 for name, x in network.state_dict().items()})
    assert network[0].bias.tolist() == [2, 2]
    for factor in (2048, 1):
        (network[0].bias * factor).sum().backward()
    assert network[0].bias.grad.tolist() == [2049, 2049]


@pytest.mark.parametrize("whole_step", [False, True])
def test_scaler_skips_overflows_and_moves_its_scale_as_pytorchs_does(whole_step):
    weight = paddle.create_parameter([2], "float32", is_bias=True)
    optimizer = paddle.optimizer.Adam(0.1, parameters=[weight])
    scaler = amp.GradScaler(init_loss_scaling=8, incr_every_n_steps=2)
    theirs = torch.zeros(2, requires_grad=True)
    oracle = torch.optim.Adam([theirs], 0.1)
    their_scaler = torch.amp.GradScaler("cpu", 8, growth_interval=2)

    def step(weight, x, optimizer, scaler):
        scaler.scale((weight * x).sum()).backward()
        scaler.step(optimizer)
        scaler.update()

    def ours(x):
        step(weight, x, optimizer, scaler)
        optimizer.clear_grad()

    ours = paddle.jit.to_static(ours, full_graph=True) if whole_step else ours
    for value in (1.0, np.inf, 2.0, -3.0, 1.0, np.nan, 3e38, 1.0):
        ours(paddle.to_tensor([value, 1.0]))
        step(theirs, torch.tensor([value, 1.0]), oracle, their_scaler), oracle.zero_grad()
        assert scaler.state_dict()["scale"] == their_scaler.get_scale()
        np.testing.assert_allclose(weight.numpy(), theirs.detach(), atol=1e-6)
    (resumed := amp.GradScaler()).load_state_dict(scaler.state_dict())
    assert resumed.state_dict() == scaler.state_dict()


def test_misuse_is_refused():
    for options in ({"level": "O3"}, {"dtype": "float32"}):
        with pytest.raises(DataError):
            amp.auto_cast(**options)
    scaler, optimizer = amp.GradScaler(), paddle.optimizer.SGD(1, nn.Linear(1, 1).parameters())
    scaler.unscale_(optimizer)
    with pytest.raises(GradientError, match="unscaled already"):
        scaler.unscale_(optimizer)


def test_scale_and_edits_in_place_work_when_every_op_is_narrowed():
    x = paddle.ones([2])
    with paddle.amp.auto_cast(level="O2", dtype="bfloat16", use_promote=False):
        scaled = paddle.scale(x, 3.0, 1.0)
        x.add_(scaled)
    assert (x.dtype, x.tolist()) == (paddle.float32, [5, 5])
