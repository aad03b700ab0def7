"""Initial values, and weights that are computed from others."""

import numpy as np
import pytest
import torch

import sampan as paddle
from sampan import nn
from sampan.nn import initializer as init


def drawn(initializer, shape=(300, 100)):
    paddle.seed(0)
    return paddle.create_parameter(shape, "float32", default_initializer=initializer).numpy()


@pytest.mark.parametrize(
    ("initializer", "shape", "deviation", "limit"),
    [
        (None, (300, 100), 200**-0.5, (6 / 400) ** 0.5),
        (init.XavierNormal(gain=2), (40, 60, 3, 3), 2 * 450**-0.5, None),
        (init.KaimingNormal(), (300, 100), 150**-0.5, None),
        (init.KaimingUniform(mode="fan_out"), (40, 60, 3, 3), 180**-0.5, 60**-0.5),
        (init.Normal(std=3), (300, 100), 3, None),
        (init.TruncatedNormal(), (300, 100), 0.8796, 2),
        (init.TruncatedNormal(std=0.1), (300, 100), 0.1, None),
    ],
)
def test_spread(initializer, shape, deviation, limit):
    values = drawn(initializer, shape)
    assert values.std() == pytest.approx(deviation, rel=0.02)
    assert abs(values.mean()) < 0.02 * deviation
    assert limit is None or abs(values).max() == pytest.approx(limit, rel=0.01)


def test_structured_initializers():
    wide = drawn(init.Orthogonal(2), (3, 4, 2)).reshape(3, 8)
    np.testing.assert_allclose(wide @ wide.T, 4 * np.eye(3), atol=1e-5)
    want = torch.nn.init.dirac_(torch.empty(6, 2, 3, 4), groups=2)
    np.testing.assert_array_equal(drawn(init.Dirac(2), (6, 2, 3, 4)), want)
    assert drawn(init.Bilinear(), (1, 1, 4, 4))[0, 0, 0].tolist() == [
        1 / 16,
        3 / 16,
        3 / 16,
        1 / 16,
    ]


def test_the_global_initializer_yields_to_an_attribute():
    init.set_global_initializer(init.Constant(2), init.Constant(3))
    try:
        plain, chosen = nn.Linear(1, 1), nn.Linear(1, 1, init.Assign([[5]]))
    finally:
        init.set_global_initializer(None)
    assert [x.item() for x in (*plain.parameters(), chosen.weight)] == [2, 3, 5]
    assert nn.Linear(1, 1).bias.item() == 0


@pytest.mark.parametrize("dim", [0, 1, None])
def test_weight_norm_keeps_the_function_and_trains_as_in_pytorch(dim):
    layer, x = nn.Linear(3, 2, bias_attr=False), paddle.randn([4, 3])
    before, theirs = layer(x).numpy(), torch.nn.Module()
    theirs.weight = torch.nn.Parameter(torch.tensor(layer.weight.numpy()))
    torch.nn.utils.parametrizations.weight_norm(theirs, dim=dim)
    (torch.tensor(x.numpy()) @ theirs.weight).square().sum().backward()
    paddle.jit.to_static(nn.utils.weight_norm(layer, dim=dim).__call__)(x).square().sum().backward()
    for ours, want in zip((layer.weight_g, layer.weight_v), theirs.parameters(), strict=True):
        np.testing.assert_allclose(ours.grad.numpy().ravel(), want.grad.ravel(), atol=1e-4)
    assert list(nn.utils.remove_weight_norm(layer).state_dict()) == ["weight"]
    np.testing.assert_allclose(layer(x).numpy(), before, atol=1e-5)


def test_spectral_norm_settles_on_a_greatest_singular_value_of_one():
    paddle.seed(0)
    layer = nn.utils.spectral_norm(nn.Linear(5, 3), n_power_iterations=20)
    sum(layer(paddle.ones([1, 5])).sum() for _ in range(3)).backward()
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1, abs=1e-4)
    assert layer.weight_u.shape == [3] and layer.weight_orig.grad.numpy().any()


def test_parameters_go_to_a_vector_and_back():
    source, target = nn.Linear(2, 3, bias_attr=init.Normal()), nn.Linear(2, 3)
    vector = nn.utils.parameters_to_vector(source.parameters())
    nn.utils.vector_to_parameters(vector, target.parameters())
    assert [x.tolist() for x in target.parameters()] == [x.tolist() for x in source.parameters()]
