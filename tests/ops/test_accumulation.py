"""Ops that sum in float32 and round once, at sizes that reach their kernels."""

import numpy as np
import pytest
import torch

import sampan as paddle
from sampan.core.errors import DataError, IndexRangeError, ShapeError
from sampan.nn import functional as F
from tests.ops.oracle import assert_agrees, assert_close, exact, normal

slow = pytest.mark.slow
halves = pytest.mark.parametrize("dtype", ["bfloat16", pytest.param("float16", marks=slow)])


@halves
def test_scale_and_add_n_round_once(dtype):
    terms = [normal([300_001], dtype, seed) for seed in range(4)]
    assert_agrees(lambda x: paddle.scale(x, 0.3, 0.7, False), lambda x: (x + 0.7) * 0.3, terms[0])
    assert_agrees(lambda *x: paddle.add_n(x), lambda *x: sum(x), *terms)


@halves
@pytest.mark.parametrize(
    ("shape", "axis", "count"),
    [((5, 70), 0, 6000), ((3, 7, 3), 1, 40_000), pytest.param((2, 90, 2100), 1, 70, marks=slow)],
)
def test_repeated_indices_accumulate(dtype, shape, axis, count):
    index = np.random.default_rng(0).integers(-shape[axis], shape[axis], count)
    assert_agrees(
        lambda x: paddle.gather(x, paddle.to_tensor(index), axis),
        lambda x: x.index_select(axis, torch.tensor(index % shape[axis])),
        normal(shape, dtype),
    )


def test_large_gather_refuses_an_index_outside():
    with pytest.raises(IndexRangeError, match="index -601"):
        paddle.gather(normal([600, 600]), paddle.to_tensor([3, -601]))


@halves
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((701, 1031), (0, 1)),
        ((701, 1031), (0,)),
        pytest.param((3, 300_007), (1,), marks=slow),
        pytest.param((200_003, 3), (0,), marks=slow),
        pytest.param((3, 5, 70_001), (1,), marks=slow),
        pytest.param((130, 9, 23, 19), (0, 2, 3), marks=slow),
    ],
)
def test_sums_of_large_tensors(dtype, shape, axes):
    x = normal(shape, dtype, mean=0.05)
    assert_close(x.sum(axes), exact(x).sum(axes))
    turned = x.transpose(range(x.ndim)[::-1])
    assert_close(turned.sum(axes), exact(turned).sum(axes))


def test_a_long_row_does_not_depend_on_its_neighbours():
    x = normal([3, 300_007])
    assert x.sum(1)[1].item() == x[1:2].sum(1).item()


@slow
@pytest.mark.parametrize("width", [2048, 2047])
def test_results_that_bypass_the_caches(width):
    x = normal([3200, width], "bfloat16")
    index = np.random.default_rng(0).permutation(3200)
    np.testing.assert_array_equal(x.gather(paddle.to_tensor(index)).numpy(), x.numpy()[index])
    assert_close(x.scale(3.0), exact(x) * 3)


@halves
@pytest.mark.parametrize("reduction", ["none", pytest.param("sum", marks=slow)])
def test_binary_cross_entropy_with_its_clamps(dtype, reduction):
    values = np.random.default_rng(0).random((2, 270_001))
    x, label = (paddle.to_tensor(each, dtype) for each in values.clip(0.001, 0.99))
    weight = 1 if reduction == "none" else 1e-2  # So that float16 holds the sum.
    weights = None if reduction == "none" else paddle.to_tensor([weight])
    assert_agrees(
        lambda x: F.binary_cross_entropy(x, label, weights, reduction),
        lambda x: (
            weight * torch.nn.functional.binary_cross_entropy(x, exact(label), reduction=reduction)
        ),
        x,
    )
    ends = F.binary_cross_entropy(x.round(), 1 - x.round(), reduction="none")
    assert set(ends.tolist()) == {100}


@pytest.mark.parametrize("size", [3, 270_001])
@pytest.mark.parametrize("bad", [-0.01, 1.01, np.nan])
def test_binary_cross_entropy_refuses_what_is_no_probability(size, bad):
    x = paddle.to_tensor([0.5] * (size - 1) + [bad], "bfloat16")
    with pytest.raises(DataError, match=r"test_accumulation\.py.*outside \[0, 1\]"):
        F.binary_cross_entropy(x, paddle.ones_like(x), reduction="none")


def test_add_n_does_not_broadcast():
    with pytest.raises(ShapeError, match="same shape"):
        paddle.add_n([paddle.ones([2, 3]), paddle.ones([3])])
