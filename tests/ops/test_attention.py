"""Attention over padded batches, against its formula in PyTorch's float64."""

import math
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sampan as paddle
from sampan.core.errors import DTypeError, IndexRangeError, ShapeError
from sampan.incubate.nn.functional import variable_length_memory_efficient_attention
from sampan.nn import functional as F
from tests.cpu.conftest import isa as isa
from tests.ops.oracle import assert_agrees, assert_close, assert_second_order_agrees, exact, normal

slow = pytest.mark.slow


def ours(query, key, value, mask=None, *, lengths, key_lengths, **options):
    m, n = (paddle.to_tensor(each, "int32") for each in (lengths, key_lengths))
    return variable_length_memory_efficient_attention(
        query, key, value, m, n[:, None], mask, **options
    )


def formula(
    query,
    key,
    value,
    mask=None,
    *,
    lengths,
    key_lengths,
    scale=None,
    causal=False,
    pre_cache_length=0,
):
    result = query.new_zeros(*query.shape[:3], value.shape[3])
    scale = query.shape[3] ** -0.5 if scale is None else scale
    for b, (m, n) in enumerate(zip(lengths, key_lengths, strict=True)):
        n += pre_cache_length
        k, v = (
            x[b, :, :n].repeat_interleave(query.shape[1] // x.shape[1], 0) for x in (key, value)
        )
        scores = scale * query[b, :, :m] @ k.mT + (0 if mask is None else mask[b, :, :m, :n])
        if causal:
            scores = scores.masked_fill(torch.arange(n) > torch.arange(m)[:, None], -math.inf)
        result[b, :, :m] = scores.softmax(-1) @ v
    return result


def vectors(batch, heads, shared, queries, keys, size, value_size, dtype="float32"):
    shapes = [(heads, queries, size), (shared, keys, size), (shared, keys, value_size)]
    return [normal([batch, *shape], dtype, seed) for seed, shape in enumerate(shapes)]


def check(inputs, mask=None, **options):
    """A mask among the inputs learns, and one given apart does not."""
    fixed = {} if mask is None else {"mask": exact(mask)}
    assert_agrees(
        partial(ours, **dict.fromkeys(fixed, mask), **options),
        partial(formula, **fixed, **options),
        *inputs,
    )


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.data(), st.booleans(), st.sampled_from([None, "fixed", "learning"]), st.integers(0, 2))
def test_any_lengths_heads_and_mask(data, causal, masked, cached):
    batch, shared, group = (data.draw(st.integers(1, 3)) for _ in range(3))
    lengths, key_lengths = (data.draw(st.tuples(*[st.integers(0, 7)] * batch)) for _ in range(2))
    dtype = data.draw(st.sampled_from(["float64", "float32", "bfloat16", "float16"]))
    inputs = vectors(batch, shared * group, shared, 8, 9, 4, 3, dtype)
    heads = (
        data.draw(st.sampled_from([1, shared * group])) if dtype.endswith("32") else shared * group
    )
    mask = normal([batch, heads, 7, 11], dtype, 5)
    check(
        inputs + [mask] * (masked == "learning"),
        mask if masked == "fixed" else None,
        lengths=lengths,
        key_lengths=key_lengths,
        causal=causal,
        pre_cache_length=cached,
    )


@slow
@pytest.mark.parametrize(("dtype", "causal"), [("bfloat16", True), ("float16", False)])
def test_kernels_across_blocks(isa, dtype, causal):
    mask = None if causal else normal([3, 1, 300, 600], dtype, 5)
    inputs = vectors(3, 4, 2, 300, 530, 40, 20, dtype)
    check(inputs, mask, lengths=[300, 129, 1], key_lengths=[257, 530, 7], causal=causal, scale=0.2)


@pytest.mark.parametrize("eager", ["", pytest.param("compiled", marks=slow)])
def test_padding_is_never_read_and_hidden_rows_give_zeros(eager, monkeypatch):
    monkeypatch.setenv("SAMPAN_EAGER", eager)
    arrays = [x.numpy() for x in vectors(1, 2, 2, 6, 6, 8, 8)] + [np.zeros((1, 1, 6, 6), "float32")]
    for x in arrays:
        x[:, :, 4:] = np.nan
    arrays[3][..., 4:], arrays[3][:, :, 1], arrays[3][:, :, 2] = np.nan, -np.inf, -1e9
    *inputs, mask = map(paddle.to_tensor, arrays)
    for x in inputs:
        x.stop_gradient = False
    result = ours(*inputs, mask, lengths=[4], key_lengths=[4])
    result.sum().backward()
    assert not result.numpy()[:, :, [1, 4, 5]].any()
    assert_close(result[:, :, 2], exact(inputs[2])[:, :, :4].mean(2))
    assert all(
        np.isfinite(x.grad.numpy()).all() and not x.grad.numpy()[:, :, 4:].any() for x in inputs
    )
    assert_close(inputs[2].grad.sum(2), torch.full([1, 2, 8], 3.0))  # Three rows' weights sum to 1.


@pytest.mark.parametrize("size", [8, pytest.param(64, marks=slow)], ids=["numpy", "kernels"])
def test_memory_is_linear_in_the_length(size):
    inputs = vectors(1, 1, 1, 8192, 8192, size, size)
    for x in inputs:
        x.stop_gradient = False
    tracemalloc.start()
    try:
        result = ours(*inputs, lengths=[8192], key_lengths=[8192], causal=True)
        result.sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8192 * 8192  # A quarter of the scores.
    query, key, value = map(exact, inputs)
    want = formula(query[:, :, -1:], key, value, lengths=[1], key_lengths=[8192])
    assert_close(result[:, :, -1:], want)


def test_second_order():
    options = {"lengths": [4, 2], "key_lengths": [3, 5], "causal": True}
    inputs = vectors(2, 2, 1, 4, 5, 3, 2, "float64")
    assert_second_order_agrees(partial(ours, **options), partial(formula, **options), *inputs)


def test_head_too_wide_for_the_kernel():
    check(vectors(2, 2, 1, 4, 5, 520, 3), normal([2, 1, 3, 9]), lengths=[3, 0], key_lengths=[2, 5])


@slow
def test_capture_serves_every_length():
    traced = []

    @paddle.jit.to_static
    def attend(query, key, value, lengths):
        traced.append(1)
        return variable_length_memory_efficient_attention(query, key, value, lengths, lengths)

    for lengths in ([5, 3], [2, 11, 7]):
        assert_agrees(
            lambda *x, lengths=lengths: attend(*x, paddle.to_tensor(lengths, "int32")),
            partial(formula, lengths=lengths, key_lengths=lengths),
            *vectors(len(lengths), 4, 4, max(lengths), max(lengths), 8, 8),
        )
    assert len(traced) == 1


@pytest.mark.parametrize("eager", ["", "compiled"])
@pytest.mark.parametrize(("m", "n", "limit"), [(5, 1, 4), (-1, 1, 4), (1, 6, 5)])
def test_lengths_must_fit_the_tokens_and_the_mask(m, n, limit, eager, monkeypatch):
    monkeypatch.setenv("SAMPAN_EAGER", eager)
    with pytest.raises(IndexRangeError, match=rf"test_attention\.py.* end at {limit}"):
        ours(*vectors(1, 1, 1, 4, 6, 8, 8), normal([1, 1, 9, 5]), lengths=[m], key_lengths=[n])


def test_shapes_and_dtypes_must_fit():
    with pytest.raises(ShapeError, match="a multiple of the key's"):
        ours(*vectors(1, 3, 2, 4, 4, 8, 8), lengths=[4], key_lengths=[4])
    with pytest.raises(DTypeError, match="one dtype"):
        ours(
            *vectors(1, 1, 1, 4, 4, 8, 8),
            normal([1, 1, 4, 4], "float16"),
            lengths=[4],
            key_lengths=[4],
        )


@pytest.mark.parametrize("causal", [False, True])
def test_scaled_dot_product_attention(causal):
    def theirs(*inputs):
        return torch.nn.functional.scaled_dot_product_attention(
            *(x.transpose(1, 2) for x in inputs), is_causal=causal, enable_gqa=True
        ).transpose(1, 2)

    inputs = [
        normal([2, tokens, heads, 8], "bfloat16", tokens) for tokens, heads in [(3, 4), (5, 2)]
    ]
    function = partial(F.scaled_dot_product_attention, is_causal=causal)
    assert_agrees(function, theirs, *inputs, normal([2, 5, 2, 8], "bfloat16"))
