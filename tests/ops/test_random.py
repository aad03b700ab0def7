"""Random tensors: their distributions, and that they repeat only when asked to."""

import math

import numpy as np
import pytest

import sampan as paddle

COUNT = 20_000
DRAWS = {
    "rand": (lambda: paddle.rand([COUNT]), lambda x: x),
    "rand64": (lambda: paddle.rand([COUNT], "float64"), lambda x: x),
    "uniform": (lambda: paddle.uniform([COUNT], min=-3, max=5), lambda x: (x + 3) / 8),
    "randn": (lambda: paddle.randn([COUNT]), lambda x: (1 + math.erf(x / 2**0.5)) / 2),
    "normal": (
        lambda: paddle.normal(paddle.ones([COUNT]), 3),
        lambda x: (1 + math.erf((x - 1) / 18**0.5)) / 2,
    ),
    "exponential": (lambda: paddle.zeros([COUNT]).exponential_(2), lambda x: -math.expm1(-2 * x)),
    "randint": (lambda: paddle.randint(-(2**60), 2**60, [COUNT]), lambda x: x / 2**61 + 0.5),
}


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


@pytest.mark.parametrize("name", DRAWS)
def test_distribution_passes_kolmogorov_smirnov(name):
    draw, below = DRAWS[name]
    ranks = np.array([*map(below, sorted(draw().tolist()))])
    assert np.abs(ranks - np.arange(COUNT) / COUNT).max() < 1.95 / math.sqrt(COUNT)  # p = 0.001


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_rounding_never_reaches_the_upper_bound(dtype):
    assert 0.99 < paddle.rand([COUNT], dtype).max().item() < 1


def test_discrete_draws_have_the_right_frequencies():
    weights = paddle.to_tensor([1.0, 0, 3, 6])
    rows = weights.expand([COUNT, 4])
    distinct = paddle.multinomial(rows, 3).numpy()
    assert (np.sort(distinct) == [0, 2, 3]).all()
    for drawn in (paddle.multinomial(weights, COUNT, True).numpy(), distinct[:, 0]):
        np.testing.assert_allclose(np.bincount(drawn) / COUNT, [0.1, 0, 0.3, 0.6], atol=0.012)
    chances = paddle.bernoulli(rows / 6).mean(0).numpy()
    np.testing.assert_allclose(chances, [1 / 6, 0, 0.5, 1], atol=0.012)
    np.testing.assert_allclose(np.bincount(paddle.randint(3, shape=[COUNT])), COUNT / 3, rtol=0.04)
    order = paddle.randperm(50).tolist()
    assert order != sorted(order) == list(range(50))


def test_a_captured_function_draws_what_eager_calls_do():
    def noise(x):
        return x + paddle.randn(x.shape) + paddle.randint(9, shape=x.shape).astype("float32")

    runs = []
    for function in (noise, paddle.jit.to_static(noise, full_graph=True)):
        paddle.seed(7)
        runs.append(np.concatenate([function(paddle.zeros([n, 5])).numpy() for n in (3, 3, 4)]))
    np.testing.assert_allclose(*runs, atol=1e-5)
    assert len(np.unique(runs[1])) == runs[1].size


def test_a_seed_of_its_own_repeats_a_draw():
    first, second, other = (paddle.uniform([9], seed=seed).tolist() for seed in (5, 5, 6))
    assert first == second != other
