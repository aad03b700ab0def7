"""Paddle 3's other spellings of a call, and which results share memory, as Paddle 3.3.1 has it."""

import pickle

import numpy as np
import pytest

import sampan as paddle
from sampan.core.errors import DataError, UnsupportedError
from sampan.nn import functional as F

X = np.array([[3, 1, 4], [1, 5, 9], [2, 6, 5], [8, 7, 0]], np.float32)
INDEX = np.array([[2, 0], [1, 0], [0, 2], [2, 1]])


def evaluated(expression, x):
    return eval(expression, globals(), {"x": x, "index": paddle.to_tensor(INDEX)})


def scattered(value):
    result = X.copy()
    np.put_along_axis(result, INDEX, value, 1)
    return result


SPELLINGS = {
    "paddle.add(input=x, other=x)": 2 * X,
    "paddle.cat(tensors=[x, x], dim=1)": np.hstack([X, X]),
    "paddle.var(input=x, dim=0)": X.var(0, ddof=1),
    "x.sum(1, True)": X.sum(1, keepdims=True),
    "x.gather(1, index)": np.take_along_axis(X, INDEX, 1),
    "paddle.gather(input=x, dim=1, index=index)": np.take_along_axis(X, INDEX, 1),
    "x.gather(index[0], axis=1)": X[:, INDEX[0]],
    "x.scatter(1, index, src=index.float())": scattered(INDEX),
    "x.clone().scatter_(1, index, 7.0)": scattered(7),
    "x.index_select(1, index[0])": X[:, INDEX[0]],
    "x.index_select(dim=1, index=index[0])": X[:, INDEX[0]],
    "x.median(dim=0)[0]": np.sort(X, 0)[1],
    "x.transpose(dim0=1, dim1=0)": X.T,
    "x.flatten(start_dim=0, end_dim=1)": X.ravel(),
    "x.view(x.size(1), -1)": X.reshape(3, 4),
    "x.new_ones(2, 3)": np.ones((2, 3)),
    "x.clone().add_(other=x, alpha=2)": 3 * X,
    "paddle.searchsorted(x[1], input=x[0])": np.searchsorted(X[1], X[0]),
    "paddle.zeros(size=[2], device='cpu')": np.zeros(2),
    "F.normalize(input=x, p=1, dim=0, eps=1e-6)": X / X.sum(0),
    "paddle.nn.LayerNorm(3, eps=1.0)(x)": (X - X.mean(1)[:, None]) / (X.var(1)[:, None] + 1) ** 0.5,
    "paddle.Tensor(X)": X,
}


@pytest.mark.parametrize("expression", SPELLINGS)
def test_spelling(expression):
    got = evaluated(expression, paddle.to_tensor(X)).numpy()
    assert got.shape == SPELLINGS[expression].shape
    np.testing.assert_allclose(got, SPELLINGS[expression], rtol=1e-5, atol=1e-6)


def test_out_receives_results_and_their_gradient():
    x = paddle.ones([2], requires_grad=True)
    out, values, places = paddle.empty([0]), paddle.empty([1]), paddle.empty([1], "int64")
    paddle.multiply(x, x, out=out)
    out.sum().backward()
    assert x.grad.tolist() == [2, 2]
    paddle.topk(paddle.to_tensor([1.0, 3.0]), 1, out=(values, places))
    assert (values.tolist(), places.tolist()) == ([3], [1])


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("x.max(dim=1)", TypeError),
        ("x.sum(axes=1)", TypeError),
        ("x.sum(axis=0, dim=1)", DataError),
        ("paddle.ones([1], device='gpu:7')", UnsupportedError),
    ],
)
def test_refused_spelling(expression, error):
    with pytest.raises(error):
        evaluated(expression, paddle.to_tensor(X))


def test_public_functions_pickle():
    assert pickle.loads(pickle.dumps([F.relu, paddle.cat])) == [F.relu, paddle.cat]


def test_size_can_be_called_on_a_captured_tensor():
    flatten = paddle.jit.to_static(lambda x: x.reshape([x.size(0), x.size // x.size(0)]))
    assert [flatten(paddle.ones([rows, 2, 3])).shape for rows in (4, 5)] == [[4, 6], [5, 6]]


COPIES = (
    *("x.split(2)[0]", "x.chunk(2)[0]", "x.unstack()[0]", "x.tensor_split(2)[0]"),
    *("x.expand([2, 4, 3])", "x.expand_as(x)", "paddle.broadcast_tensors([x])[0]"),
    *("x.cast('float32')", "F.dropout(x, training=False)", "paddle.einsum('ij->ji', x)"),
    "F.pixel_shuffle(x[None, None], 1)",
)
VIEWS = (
    *("x.diagonal()", "x[1:, ::2].T.diagonal(1)", "x.unfold(0, 2, 2)", "x.unbind()[0]"),
    *("x.tensor_split([1])[0]", "x.astype('float32')", "F.dropout(x, 0.0)"),
)


@pytest.mark.parametrize("expression", COPIES + VIEWS)
def test_edits_cross_views_and_not_copies(expression):
    result = evaluated(expression, x := paddle.to_tensor(X))
    result[...] = -1
    assert (x.numpy() == -1).sum() == (result.size if expression in VIEWS else 0)
    x[...] = -2
    assert (result.numpy() == (-2 if expression in VIEWS else -1)).all()


def test_a_captured_function_edits_a_copy_too():
    @paddle.jit.to_static
    def edited(x):
        top = x.split(2)[0]
        top[0] = 0
        return x.sum() - top.sum()

    assert edited(paddle.to_tensor(X)).item() == X.sum() - X[1].sum()


def test_a_shape_goes_with_lists_and_tuples():
    x = paddle.to_tensor(X)
    assert x.shape == (4, 3) == x.size() and not x.shape != (4, 3) and x.shape != [3, 4]  # noqa: SIM202
    assert (1,) + x.shape[:1] + (2,) == [1, 4, 2] and x.shape.numel() == 12  # noqa: RUF005
    assert list(map(type, pickle.loads(pickle.dumps([x.shape, x.size])))) == [list, int]


def test_the_state_of_the_generator_survives_a_checkpoint(tmp_path):
    paddle.save({"state": paddle.get_rng_state()}, tmp_path / "state")
    drawn = [paddle.rand([3]).tolist(), paddle.nn.Linear(2, 2).weight.tolist()]
    paddle.set_rng_state(paddle.load(tmp_path / "state")["state"])
    assert [paddle.rand([3]).tolist(), paddle.nn.Linear(2, 2).weight.tolist()] == drawn
