"""Comparing a function and its gradients with PyTorch's in float64."""

import numpy as np
import torch

import sampan as paddle

# Half a unit in the last place for the 16-bit types, which round once, and a little for float32.
TOLERANCE = {
    "bfloat16": 2.0**-8 * 1.05,
    "float16": 2.0**-11 * 1.05,
    "float32": 2e-5,
    "float64": 1e-11,
}


def exact(x):
    return torch.tensor(x.numpy().astype(np.float64))


def assert_close(got, want):
    want = want.detach().numpy()
    floor = TOLERANCE[got.dtype.wide.name] * max(np.abs(want).max(initial=0), 1)
    assert got.shape == list(want.shape)
    np.testing.assert_allclose(exact(got), want, rtol=TOLERANCE[got.dtype.name], atol=floor)


def assert_agrees(ours, theirs, *inputs):
    """Each input takes a gradient, which must have its dtype."""
    for x in inputs:
        x.stop_gradient, x.grad = False, None
    wide = [exact(x).requires_grad_() for x in inputs]
    got, want = ours(*inputs), theirs(*wide)
    assert got.dtype is inputs[0].dtype
    assert_close(got, want)
    upstream = normal(got.shape, got.dtype, seed=99)
    got.backward(upstream)
    for x, grad in zip(inputs, torch.autograd.grad(want, wide, exact(upstream)), strict=True):
        assert x.grad.dtype is x.dtype
        assert_close(x.grad, grad)


def assert_second_order_agrees(ours, theirs, *inputs):
    found = []
    wide = [exact(x).requires_grad_() for x in inputs]
    for x in inputs:
        x.stop_gradient = False
    for grad, function, tensors in (
        (paddle.grad, ours, inputs),
        (torch.autograd.grad, theirs, wide),
    ):
        first = grad((function(*tensors) ** 3).sum(), tensors, create_graph=True)
        found.append(grad(sum((each * each).sum() for each in first), tensors))
    for got, want in zip(*found, strict=True):
        assert_close(got, want)


def normal(shape, dtype="float32", seed=0, mean=0.0, deviation=1.0):
    values = np.random.default_rng(seed).normal(mean, deviation, shape)
    return paddle.to_tensor(values, dtype)
