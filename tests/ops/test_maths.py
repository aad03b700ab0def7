"""Elementwise functions, reductions and products, against PyTorch and NumPy."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sampan as paddle
from sampan import linalg, nn
from sampan.core.errors import DataError, DTypeError, ShapeError, UnsupportedError
from sampan.nn import functional as F

TF = torch.nn.functional
EDGES = np.array([0, -0.0, 0.5, -0.5, 1, -1, 2.5, -3, 100, -100, np.inf, -np.inf, np.nan])


def both(name, *args, inner=lambda x: x):
    return (
        lambda x, y: getattr(paddle, name)(inner(x), *args),
        lambda x, y: getattr(torch, name)(inner(x), *args),
    )


def activation(name, theirs=None, *args):
    return (
        lambda x, y: getattr(F, name)(3 * x, *args),
        lambda x, y: getattr(TF, theirs or name)(3 * x, *args),
    )


ANYWHERE = "expm1 sin cos atan sinh cosh asinh floor ceil trunc round frac sign sinc deg2rad erf"
BINARY = "atan2 hypot logaddexp remainder fmax fmin copysign kron inner"
ACTIVATIONS = "relu6 leaky_relu elu selu celu silu mish hardswish hardtanh hardshrink softshrink"

# Each takes x [3, 4, 5] and y [4, 5]. Where only one is given, both libraries spell it so.
CALLS = {
    **{name: both(name) for name in ANYWHERE.split()},
    **{
        name: both(name, inner=lambda x: x / 4)
        for name in ["tan", "asin", "acos", "atanh", "erfinv"]
    },
    **{
        name: both(name, inner=lambda x: x * x + 1.5)
        for name in ["log1p", "log2", "log10", "acosh"]
    },
    **{name: (lambda x, y, name=name: getattr(x, name)(y),) for name in BINARY.split()},
    **{name: activation(name) for name in [*ACTIVATIONS.split(), "softsign", "tanhshrink"]},
    "softplus": activation("softplus", None, 2, 3),
    "log_sigmoid": activation("log_sigmoid", "logsigmoid"),
    "thresholded_relu": activation("thresholded_relu", "threshold", 1, 0.5),
    "glu": activation("glu", None, 1),
    "prelu": (lambda x, y: F.prelu(x, y[:, 0]), lambda x, y: TF.prelu(x, y[:, 0])),
    "lgamma": both("lgamma"),
    "digamma": both("digamma"),
    "logit": both("logit", 0.2, inner=abs),
    "lerp": (lambda x, y: x.lerp(y, y[0]),),
    "clip": (lambda x, y: x.clip(-abs(y), abs(y[0])) + y.clip(max=0.5),),
    "amin": (lambda x, y: x.round().amin([0, 2]) + x.amin([0, 2]) * y.amax(1),),
    "prod": (lambda x, y: (x * (x > -1).to(x.dtype)).prod(1),),
    "cumprod": (lambda x, y: (x * (x > -1).to(x.dtype)).cumprod(2),),
    "logsumexp": both("logsumexp", [0, 2], True),
    "logcumsumexp": both("logcumsumexp", 2),
    "cummax": (lambda x, y: x.cummax(2)[0] + y.cummin(0)[0],),
    "diff": both("diff", 2, 1),
    "variance": (lambda x, y: x.var([0, 1]) + y.std(0, False),),
    "nanmean": (lambda x, y: x.masked_fill(x > 1, math.nan).nanmean(2),),
    "triangles": (lambda x, y: x.tril(-1) + y.triu(1) + y[0].diag(1)[:4, 1:] * y.diag()[:, None],),
    "products": (lambda x, y: y[0].outer(y[1]).addmm(y.T, y, beta=2, alpha=3).mv(y[2]).dot(y[3]),),
    "cross": (lambda x, y: x.cross(x * y, 0),),
    "norms": (lambda x, y: x.norm(3, 2) + y.norm(math.inf, 1) + y.norm() + x.dist(y, 1),),
    "cdist": (lambda x, y: paddle.cdist(x, y), lambda x, y: torch.cdist(x, y)),
    "matrix_norms": (
        lambda x, y: linalg.norm(x, 2, [1, 2]) + linalg.matrix_norm(x, -1),
        lambda x, y: torch.linalg.norm(x, 2, [1, 2]) + torch.linalg.matrix_norm(x, -1),
    ),
    "covariance": (
        lambda x, y: linalg.cov(y) + linalg.matrix_power(linalg.corrcoef(x[0]), 3),
        lambda x, y: torch.cov(y) + torch.linalg.matrix_power(torch.corrcoef(x[0]), 3),
    ),
    "tensordot": (
        lambda x, y: paddle.tensordot(x, y) + paddle.tensordot(y, x, [[1, 0], [2, 1]]),
        lambda x, y: 2 * torch.tensordot(x, y),
    ),
}


def operands():
    generator = np.random.default_rng(1)
    return [generator.normal(size=shape) for shape in [(3, 4, 5), (4, 5)]]


@pytest.mark.parametrize("how", ["eager", pytest.param("captured", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients_match_pytorch(name, how):
    ours, theirs = CALLS[name][0], CALLS[name][-1]
    ours = paddle.jit.to_static(ours, full_graph=True) if how == "captured" else ours
    inputs = [paddle.to_tensor(x, stop_gradient=False) for x in operands()]
    peers = [torch.tensor(x, requires_grad=True) for x in operands()]
    got, want = ours(*inputs), theirs(*peers)
    np.testing.assert_allclose(got.numpy(), want.detach(), rtol=1e-10, atol=1e-12, strict=True)
    upstream = np.asarray(np.random.default_rng(0).normal(size=want.shape))
    got.backward(paddle.to_tensor(upstream))
    want.backward(torch.tensor(upstream))
    for x, peer in zip(inputs, peers, strict=True):
        if peer.grad is not None and peer.grad.any():
            np.testing.assert_allclose(x.grad.numpy(), peer.grad, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    "function",
    [F.mish, F.selu, F.softplus, F.hardswish, F.swish, paddle.std, paddle.logsumexp, paddle.norm],
)
def test_composed_functions_round_once(function, dtype):
    x = paddle.to_tensor(3 * operands()[0], dtype)
    got, want = function(x), function(x.astype("float32")).astype(dtype)
    assert (got.dtype, got.tolist()) == (x.dtype, want.tolist())


@pytest.mark.parametrize("eager", ["small", "compiled"])
def test_edges_of_floats_match_numpy(eager, monkeypatch):
    monkeypatch.setenv("SAMPAN_EAGER", eager)
    values = EDGES.astype(np.float32)
    x, finite = paddle.to_tensor(values), values[:-3, None]
    with np.errstate(all="ignore"):
        pairs = [
            (x.expm1(), np.expm1(values)),
            (x.log1p(), np.log1p(values)),
            (x.round(), np.round(values)),
            (x.clip(-1, 1), values.clip(-1, 1)),
            (x.nan_to_num(), np.nan_to_num(values)),
            (x[:, None] % x, values[:, None] % values),
            (x[:-3, None] // x, finite // values),
            (x[-3:] // 2, values[-3:]),
            (x[:, None].isclose(x), np.isclose(values[:, None], values)),
            (x[:, None].logaddexp(x), np.logaddexp(values[:, None], values)),
            (x[::-1].argmin(), np.nanargmin(values[::-1])),
        ]
    for got, want in pairs:
        np.testing.assert_allclose(got.numpy(), want, rtol=1e-6, strict=True)


@pytest.mark.parametrize("eager", ["small", "compiled"])
def test_integers_match_python(eager, monkeypatch):
    monkeypatch.setenv("SAMPAN_EAGER", eager)
    least = -(2**63)
    x, y = paddle.to_tensor([7, -7, 7, least, 5]), paddle.to_tensor([2, 2, -2, -1, 0])
    assert (x % y).tolist() == [1, 1, -1, 0, 0]
    assert (x >> y).tolist() == [1, -2, 0, -1, 5]
    assert x.bitwise_right_shift(y, False).tolist() == [1, (2**64 - 7) >> 2, 0, 0, 5]
    assert (~x ^ 1).tolist() == [~n ^ 1 for n in x.tolist()]
    assert (x[:2] ** 21).tolist() == [7**21, -(7**21)]
    assert (paddle.to_tensor([2**53 + 1, 1]) @ paddle.to_tensor([1, 2])).item() == 2**53 + 3


def test_erf_of_small_tensors_is_exact_to_the_last_digits():
    values = np.concatenate([np.linspace(-38, 38, 5001), [1e-300, np.inf, np.nan]])
    x = paddle.to_tensor(values)
    np.testing.assert_allclose(x.erf().numpy(), [*map(math.erf, values)], rtol=1e-15)
    want = [0.5 * n * math.erfc(-n * math.sqrt(0.5)) for n in values]
    np.testing.assert_allclose(F.gelu(x).numpy(), want, rtol=1e-12, atol=1e-300)


def test_numbers_that_a_dtype_cannot_hold_compare_by_value():
    x = paddle.to_tensor([0, 255], "uint8")
    assert [(x == -1).tolist(), (x > -1).tolist(), (x < 256).tolist()] == [
        [False, False],
        [True, True],
        [True, True],
    ]
    assert x.clip(-1, 300).tolist() == [0, 255]
    assert (x + 300).tolist() == [44, 43]  # Arithmetic wraps, as in Paddle.


def test_a_tensor_is_unequal_to_what_is_no_number():
    x = paddle.ones([2])
    assert x not in (None, "ones")
    assert (x != "ones") is True


def test_remembered_numbers_keep_the_sign_of_zero():
    one = paddle.ones([])
    assert [(one / zero).item() for zero in (0.0, -0.0, 0.0)] == [math.inf, -math.inf, math.inf]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.data(), st.lists(st.text("abcD", max_size=3), min_size=1, max_size=4))
def test_einsum_matches_numpy(data, subscripts):
    sizes = {letter: data.draw(st.integers(1, 3)) for letter in "abcD"}
    batches = [data.draw(st.sampled_from([(), (2,), (3, 1)])) for _ in subscripts]
    generator = np.random.default_rng(0)
    arrays = [
        generator.normal(size=(*batch, *map(sizes.get, letters)))
        for batch, letters in zip(batches, subscripts, strict=True)
    ]
    letters = data.draw(st.permutations(sorted(set("".join(subscripts)))))
    kept = "".join(letters[: data.draw(st.integers(0, 4))])
    equation = ",".join(f"...{each}" for each in subscripts)
    equation += data.draw(st.sampled_from(["", f"->{kept}..."]))
    got = paddle.einsum(equation, *map(paddle.to_tensor, arrays))
    np.testing.assert_allclose(got.numpy(), np.einsum(equation, *arrays), atol=1e-12, strict=True)


def test_grids_match_numpy():
    x, y = np.arange(2), np.arange(3)
    pairs = [
        (paddle.linspace(0.1, 0.7, 7, "float64"), np.linspace(0.1, 0.7, 7)),
        (paddle.linspace(3, 9, 1, "float64"), np.linspace(3, 9, 1)),
        (paddle.logspace(0, 3, 4, 2, "float64"), np.logspace(0, 3, 4, base=2)),
        (paddle.eye(2, paddle.to_tensor(3)), np.eye(2, 3, dtype=np.float32)),
        (paddle.triu_indices(3, 4, 1), np.stack(np.triu_indices(3, 1, 4))),
        (
            paddle.meshgrid(paddle.arange(2), paddle.arange(3))[1],
            np.meshgrid(x, y, indexing="ij")[1],
        ),
        (paddle.full([paddle.to_tensor(2), 1], paddle.to_tensor(4), "int64"), np.full([2, 1], 4)),
        (paddle.ones(2, 3), np.ones([2, 3], np.float32)),
    ]
    for got, want in pairs:
        np.testing.assert_allclose(got.numpy(), want, rtol=1e-15, strict=True)


def test_one_capture_serves_every_length():
    captures = []

    @paddle.jit.to_static(full_graph=True)
    def function(x):
        captures.append(x)
        length = x.shape[0]
        scores = paddle.einsum("id,jd->ij", x, x).tril() + paddle.eye(length)
        places = paddle.linspace(0, 1, length, "float64") + paddle.arange(length, 0, -1).sum()
        return scores.var(1) + scores.argmax(1).astype("float64") + places

    for length in (3, 7):
        x = np.random.default_rng(0).normal(size=(length, 4))
        scores = np.tril(x @ x.T) + np.eye(length)
        places = np.linspace(0, 1, length) + np.arange(length, 0, -1).sum()
        want = scores.var(1, ddof=1) + scores.argmax(1) + places
        np.testing.assert_allclose(function(paddle.to_tensor(x)).numpy(), want)
    assert len(captures) == 1


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (nn.Hardtanh(-2, 0.5), torch.nn.Hardtanh(-2, 0.5)),
        (nn.LeakyReLU(0.3), torch.nn.LeakyReLU(0.3)),
        (nn.Hardsigmoid(), torch.nn.Hardsigmoid()),
        (nn.PReLU(4, 0.1), torch.nn.PReLU(4, 0.1)),
        (nn.RReLU().eval(), torch.nn.RReLU().eval()),
        (nn.LogSoftmax(1), torch.nn.LogSoftmax(1)),
        (nn.Softmax2D(), torch.nn.Softmax2d()),
        (nn.Maxout(2), lambda x: x.reshape(3, 2, 2, 5).amax(2)),
    ],
)
def test_layers_match_pytorch(ours, theirs):
    x = operands()[0].astype(np.float32)
    want = theirs(torch.tensor(x)).detach()
    np.testing.assert_allclose(ours(paddle.to_tensor(x)).numpy(), want, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x.clip(2, 1), DataError, "above its max"),
        (lambda x: x & x, DTypeError, "bitwise takes"),
        (lambda x: x[:0].argmax(0), ShapeError, "empty axis"),
        (lambda x: paddle.einsum("i", x), ShapeError, "tensor of 2 axes"),
        (lambda x: paddle.einsum("ij,jk", x, x), ShapeError, "cannot sum over"),
        (lambda x: paddle.einsum("ij->k", x), ShapeError, "must be an input's"),
        (lambda x: x.bmm(x), ShapeError, "batches of matrices"),
        (lambda x: F.prelu(x, x[:, 0]), ShapeError, "one for each channel"),
        (lambda x: x.norm("nuc"), UnsupportedError, "no matrix norm"),
        (lambda x: paddle.randint(3, 3), DataError, "must be above"),
        (lambda x: paddle.multinomial(x, 4), DataError, "4 weights above 0"),
        (lambda x: paddle.bernoulli(x * 2), DataError, "from 0 to 1"),
    ],
)
def test_bad_arguments_name_the_users_line(call, error, words):
    with pytest.raises(error, match=rf"^test_maths.py:{call.__code__.co_firstlineno}: .*{words}"):
        call(paddle.ones([2, 3]))
