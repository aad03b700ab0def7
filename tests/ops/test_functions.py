"""The public functions, against PyTorch and NumPy: eagerly, compiled, and captured."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import sampan as paddle
from sampan.core.errors import DTypeError, IndexRangeError, ShapeError
from sampan.nn import functional as F
from tools import write_stubs

TF = torch.nn.functional
IDS = np.array([2, 0, 2, 1])

# Each takes x [3, 4, 5] and y [4, 5]. Where only one is given, both libraries spell it so.
CALLS = {
    "arithmetic": (lambda x, y: (2 - x) * y / (abs(y) + 1) + -(x**2) + x**3 + 2**y,),
    "power": (lambda x, y: (abs(x) + 1) ** y + (x * x + 1) ** 0.5 + (x * x + 1).rsqrt(),),
    "extremes": (lambda x, y: x.maximum(y) + x.minimum(y) * x.clip(-0.5, 0.7),),
    "transcendental": (lambda x, y: x.exp().tanh() + y.sigmoid().log() + x.erf(),),
    "masks": (lambda x, y: x.masked_fill((x > y) & ~(y <= 0) | (x == 9), 3.0) * y,),
    "matmul": (lambda x, y: (x @ y[0]) @ y + y[:, 0] @ x,),
    "slices": (lambda x, y: x[1:, None, ..., -3:-1] * y[::2, 1].sum() + x[-1, 2, 3],),
    "reductions": (lambda x, y: x.sum([0, 2]) * y.mean(-1) + x.max() + x.cumsum(1).mean(),),
    "views": (lambda x, y: x.flatten(1).unsqueeze(1).squeeze(1).reshape([-1, 5])[:4] * y,),
    "expand": (lambda x, y: y[:1].expand([3, 4, -1]) * x.moveaxis(0, 2).reshape([3, 4, 5]),),
    "join": (
        lambda x, y: paddle.concat([*x.split([1, -1], 0), paddle.stack(y.unbind(1), 1)[None]]),
        lambda x, y: torch.cat([x, y[None]]),
    ),
    "gather": (
        lambda x, y: x.gather(paddle.to_tensor(IDS), 1) * F.embedding(paddle.to_tensor(IDS), y, -4),
        lambda x, y: x[:, IDS] * y[IDS] * torch.tensor(IDS != 0)[:, None],
    ),
    "softmax": (lambda x, y: F.softmax(x, 1) * F.relu(y), lambda x, y: x.softmax(1) * y.relu()),
    "gelu": (
        lambda x, y: F.gelu(x) + F.gelu(y, True),
        lambda x, y: TF.gelu(x) + TF.gelu(y, approximate="tanh"),
    ),
    "layer_norm": (
        lambda x, y: F.layer_norm(x, [4, 5], y) + F.layer_norm(x, 5, bias=y[0], epsilon=0.1),
        lambda x, y: TF.layer_norm(x, [4, 5], y) + TF.layer_norm(x, [5], eps=0.1) + y[0],
    ),
    "normalize": (
        lambda x, y: F.normalize(x) + F.normalize(y, 1.5, 0) + F.normalize(y, np.inf),
        lambda x, y: TF.normalize(x) + TF.normalize(y, 1.5, 0) + TF.normalize(y, np.inf),
    ),
    "loss": (
        lambda x, y: F.binary_cross_entropy_with_logits(x[0], y.sigmoid(), x[1].detach(), "sum"),
        lambda x, y: (
            TF.binary_cross_entropy_with_logits(x[0], y.sigmoid(), reduction="none") * x[1].detach()
        ).sum(),
    ),
}


@pytest.mark.parametrize("how", ["eager", "compiled", "captured"])
@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients_match_pytorch(name, how, monkeypatch):
    if how == "compiled":
        monkeypatch.setenv("SAMPAN_EAGER", "compiled")
    ours, theirs = CALLS[name][0], CALLS[name][-1]
    ours = paddle.jit.to_static(ours, full_graph=True) if how == "captured" else ours
    generator = np.random.default_rng(0)
    values = [generator.normal(size=shape).astype(np.float32) for shape in [(3, 4, 5), (4, 5)]]
    inputs = [paddle.to_tensor(x, stop_gradient=False) for x in values]
    peers = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in values]
    got, want = ours(*inputs), theirs(*peers)
    assert (got.shape, got.dtype) == (list(want.shape), paddle.float32)
    np.testing.assert_allclose(got.numpy(), want.detach(), rtol=1e-5, atol=1e-5)
    upstream = generator.normal(size=want.shape)
    got.backward(paddle.to_tensor(upstream, "float32"))
    want.backward(torch.tensor(upstream))
    for x, peer in zip(inputs, peers, strict=True):
        np.testing.assert_allclose(x.grad.numpy(), peer.grad, rtol=1e-4, atol=1e-4)


@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
def test_indexing_and_reshaping_views_match_numpy(data, shape):
    values = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    order = data.draw(st.permutations(range(len(shape))))
    tensor, values = paddle.to_tensor(values).transpose(order), values.transpose(order)
    key = data.draw(arrays.basic_indices(values.shape, allow_newaxis=True))
    tensor, values = tensor[key], values[key]
    np.testing.assert_array_equal(tensor.numpy(), values, strict=True)
    if values.ndim > 1:
        merged = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        np.testing.assert_array_equal(tensor.flatten(0, 1).numpy(), merged, strict=True)


@pytest.mark.parametrize("bounds", [(5,), (2, 9, 3), (9, 2, -2), (3, 1), (0.5, 2, 0.25)])
def test_arange(bounds):
    got = paddle.arange(*bounds)
    assert got.tolist() == np.arange(*bounds).tolist()
    assert got.dtype is (paddle.float32 if 0.5 in bounds else paddle.int64)


def test_dtypes_follow_paddle():
    whole, half = paddle.to_tensor([1, 2]), paddle.ones([2], "float16")
    results = [
        whole + 1,
        whole + 0.5,
        whole / whole,
        half * 2.5,
        half + paddle.ones([2]),
        whole > 1,
    ]
    names = ["int64", "float32", "float32", "float16", "float32", "bool"]
    assert [result.dtype.name for result in results] == names
    assert paddle.to_tensor([0.5]).dtype is paddle.float32
    assert paddle.to_tensor(np.zeros(2)).dtype is paddle.float64


def test_dropout_keeps_the_mean_and_never_repeats_a_mask():
    paddle.seed(0)
    dropout, x = paddle.nn.Dropout(0.25), paddle.ones([400, 500])
    first, second = dropout(x).numpy(), dropout(x).numpy()
    assert np.unique(first).tolist() == pytest.approx([0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.005)
    for a, b in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.01
    assert dropout.eval()(x).equal_all(x)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x @ x, ShapeError, r"matmul cannot multiply \[2, 3\] by \[2, 3\]: 3 != 2"),
        (lambda x: x + x[:, :2], ShapeError, r"add cannot broadcast \[2, 3\] and \[2, 2\]"),
        (lambda x: x.reshape([4, -1]), ShapeError, "numbers of elements must be equal"),
        (lambda x: x.sum(2), ShapeError, "no axis 2"),
        (lambda x: x.split(2, 1), ShapeError, "axis of 3 cannot be split into 2"),
        (lambda x: x[2], IndexRangeError, "index 2 is outside axis 0"),
        (lambda x: x.gather(paddle.to_tensor([2])), IndexRangeError, "got index 2"),
        (lambda x: x + x.astype("int64"), DTypeError, "do not mix"),
        (lambda x: F.relu(x.astype("int64")), DTypeError, "relu takes .* not int64"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, paddle.jit.to_static], ids=["eager", "captured"])
def test_errors_name_the_users_line_and_the_cause(call, error, words, wrap):
    with pytest.raises(
        error, match=rf"^test_functions.py:{call.__code__.co_firstlineno}: .*{words}"
    ):
        wrap(call)(paddle.ones([2, 3]))


def test_stub_of_tensor_methods_is_current():
    assert write_stubs.STUB.read_text() == write_stubs.stub_text(), "run `make stubs`"


def test_masked_fill_keeps_the_dtype():
    ids = paddle.to_tensor([2**40 + 1, 0])
    assert ids.masked_fill(ids == 0, -1e4).tolist() == [2**40 + 1, -10000]


def test_bytes_divide_by_a_number_that_is_no_byte():
    assert (paddle.to_tensor([64], "uint8") / 256).item() == 0.25


@pytest.mark.parametrize(
    "call", [lambda x: x * -1e9, lambda x: 1e-8 * x, lambda x: x / 100000, lambda x: 1e5 / x]
)
def test_float16_is_scaled_by_numbers_that_it_cannot_hold(call):
    values = np.array([0, 1000], np.float16)
    with np.errstate(all="ignore"):
        want = call(values.astype(np.float64)).astype(np.float16)
    for function in (call, paddle.jit.to_static(call)):
        got = function(paddle.to_tensor(values)).numpy()
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("eager", ["", "compiled"])
def test_eager_linear_and_its_second_derivative_match_pytorch(eager, monkeypatch):
    monkeypatch.setenv("SAMPAN_EAGER", eager)
    values = [np.random.default_rng(0).normal(size=shape) for shape in [(2, 3, 5), (5, 4), (4,)]]
    ours = [paddle.to_tensor(x, stop_gradient=False) for x in values]
    theirs = [torch.tensor(x, requires_grad=True) for x in values]
    for grad, result, inputs in (
        (paddle.grad, F.linear(*ours), ours),
        (torch.autograd.grad, theirs[0] @ theirs[1] + theirs[2], theirs),
    ):
        first = grad((result**2).sum(), inputs, create_graph=True)
        sum((x**2).sum() for x in first).backward()
    for got, want in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got.grad.numpy(), want.grad.numpy(), rtol=1e-10)
