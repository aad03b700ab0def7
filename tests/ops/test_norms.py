"""Normalisation, against PyTorch in float64."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as T

import sampan as paddle
from sampan import nn
from sampan.core.errors import DataError, IndexRangeError, ShapeError
from sampan.nn import functional as F
from sampan.runtime import threads
from tests.ops.oracle import assert_agrees, assert_close, assert_second_order_agrees, exact, normal

slow = pytest.mark.slow


def group_norms(groups, last):
    def theirs(x, weight, bias):
        rows = x.movedim(-1, 1) if last else x
        grouped = rows.reshape(len(x), groups, -1)
        variance, mean = torch.var_mean(grouped, 2, correction=0, keepdim=True)
        normalised = ((grouped - mean) / (variance + 1e-5).sqrt()).reshape(rows.shape)
        result = normalised.movedim(1, -1) * weight + bias
        return result if last else result.movedim(-1, 1)

    layout = "NHWC" if last else "NCHW"
    return lambda x, w, b: F.group_norm(x, groups, 1e-5, w, b, layout), theirs


def group_inputs(shape, last, dtype, weight_dtype=None, **spread):
    shape = [shape[0], *shape[2:], shape[1]] if last else shape
    vectors = (normal([shape[-1 if last else 1]], weight_dtype or dtype, seed) for seed in (1, 2))
    return normal(shape, dtype, **spread), *vectors


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    *(st.integers(1, 3), st.integers(1, 3), st.integers(3, 5)),
    st.lists(st.integers(1, 4), max_size=3),
    st.booleans(),
    st.sampled_from(["float64", "float32", "bfloat16", "float16"]),
)
def test_group_norm_of_any_rank(batch, groups, width, places, last, dtype):
    inputs = group_inputs([batch, groups * width, *places], last, dtype)
    assert_agrees(*group_norms(groups, last), *inputs)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    ("dtype", "weight_dtype", "mean", "deviation"),
    [
        ("float16", "float32", 60_000, 900),
        pytest.param("float16", "float16", 1000, 2, marks=slow),
        pytest.param("float16", "float16", 0, 12_000, marks=slow),
        pytest.param("bfloat16", "bfloat16", 0.5, 1, marks=slow),
        pytest.param("bfloat16", "float32", 300, 4, marks=slow),
        pytest.param("float32", "float32", 30, 1, marks=slow),
    ],
)
def test_large_group_norm_keeps_its_statistics(last, dtype, weight_dtype, mean, deviation):
    inputs = group_inputs(
        [2, 72, 67, 63], last, dtype, weight_dtype, mean=mean, deviation=deviation
    )
    assert_agrees(*group_norms(6, last), *inputs)


def test_a_sample_does_not_depend_on_its_batch_or_the_threads():
    x, weight, bias = group_inputs([9, 128, 50, 50], True, "float32")
    ours, _ = group_norms(8, True)
    with threads.limit(1):
        alone = ours(x[4:5], weight, bias)
    np.testing.assert_array_equal(ours(x, weight, bias)[4:5].numpy(), alone.numpy())


def test_group_too_wide_for_the_kernel():
    assert_agrees(*group_norms(1, False), *group_inputs([2, 9000, 2], False, "float32"))


@pytest.mark.parametrize("last", [False, True])
def test_second_order_of_group_norm(last):
    assert_second_order_agrees(*group_norms(2, last), *group_inputs([2, 6, 5], last, "float64"))


@slow
@pytest.mark.parametrize("last", [False, True])
def test_captured_group_norm_serves_every_size(last):
    ours, theirs = group_norms(2, last)
    traced = []
    captured = paddle.jit.to_static(lambda *inputs: (traced.append(1), ours(*inputs))[1])
    for shape in ([2, 6, 5, 7], [3, 6, 4, 9]):
        assert_agrees(captured, theirs, *group_inputs(shape, last, "float32"))
    assert len(traced) == 1


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x: F.softmax(x, 1), lambda x: T.softmax(x, 1)),
        (lambda x: F.log_softmax(x, 0), lambda x: T.log_softmax(x, 0)),
        (lambda x: F.layer_norm(x, [4, 5]), lambda x: T.layer_norm(x, [4, 5])),
        (lambda x: F.rms_norm(x, [5])[0], lambda x: T.rms_norm(x, [5], eps=1e-5)),
        (F.instance_norm, T.instance_norm),
        (lambda x: F.local_response_norm(x, 4, 0.3), lambda x: T.local_response_norm(x, 4, 0.3)),
        (F.normalize, T.normalize),
        (lambda x: F.normalize(x, 3, -1), lambda x: T.normalize(x, 3, -1)),
        (lambda x: F.normalize(x, np.inf), lambda x: T.normalize(x, np.inf)),
    ],
)
def test_other_norms(ours, theirs, dtype):
    x = normal([2, 6, 4, 5], dtype)
    assert_close(ours(x), theirs(exact(x)))
    if dtype == "float32":
        assert_agrees(ours, theirs, x)


def test_a_row_of_zeros_has_a_finite_gradient():
    assert_agrees(F.normalize, T.normalize, paddle.zeros([2, 3]))


@pytest.mark.parametrize("capture", [False, True])
def test_batch_norm_trains_and_then_uses_its_running_statistics(capture):
    layer, x = nn.BatchNorm2D(3, momentum=0.75), normal([4, 3, 2, 5], mean=2)
    run = paddle.jit.to_static(lambda x: layer(x)) if capture else layer
    assert_close(run(x), T.batch_norm(exact(x), None, None, training=True))
    variance, mean = torch.var_mean(exact(x), (0, 2, 3), correction=0)
    assert_close(layer._mean, 0.25 * mean)
    assert_close(layer._variance, 0.75 + 0.25 * variance)
    layer.eval()
    assert_close(run(x), T.batch_norm(exact(x), 0.25 * mean, 0.75 + 0.25 * variance))
    assert_close(layer._mean, 0.25 * mean)


def test_layers_name_their_state_as_paddle_does():
    assert list(nn.BatchNorm(3, act="relu").state_dict()) == [
        "weight",
        "bias",
        "_mean",
        "_variance",
    ]
    assert list(nn.InstanceNorm2D(3).state_dict()) == ["scale", "bias"]
    assert list(nn.GroupNorm(1, 3, weight_attr=False).state_dict()) == ["bias"]
    assert list(nn.LayerNorm(3, bias=False).state_dict()) == ["weight"]


def test_one_hot_counts_its_classes():
    assert F.one_hot(paddle.to_tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: F.group_norm(x, 4), ShapeError, "6 channels among 4 groups"),
        (lambda x: F.group_norm(x, 2, weight=x[0, 0]), ShapeError, r"weight of \[5\]"),
        (lambda x: F.group_norm(x, 2, data_format="CHW"), DataError, "data_format is 'CHW'"),
        (lambda x: nn.BatchNorm2D(6)(x), ShapeError, "takes 4 axes"),
        (lambda x: F.one_hot(paddle.to_tensor([-1]), 3), IndexRangeError, "index -1"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=rf"test_norms\.py:\d+: .*{words}"):
        call(normal([2, 6, 5]))
