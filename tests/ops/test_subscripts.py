"""x[key] and x[key] = value, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import sampan as paddle
from sampan.core.errors import DTypeError, GradientError, IndexRangeError, ShapeError

SHAPE = (3, 4, 5)
VALUES = np.random.default_rng(0).normal(size=SHAPE)
PLACES = np.arange(VALUES.size).reshape(SHAPE)


@st.composite
def keys(draw):
    """Slices with integers, or with arrays and masks. Where all three meet, Paddle is not NumPy."""
    if draw(st.booleans()):
        key = draw(arrays.basic_indices(SHAPE, allow_newaxis=True))
        return key if isinstance(key, tuple) else (key,)
    count, key, axis = draw(st.integers(0, 4)), [], 0
    while axis < len(SHAPE):
        dim = SHAPE[axis]
        kind = draw(st.sampled_from(["slice", "array", "column", "mask", "new"]))
        if kind == "mask":
            shape = SHAPE[axis : axis + draw(st.integers(1, 2))]
            ranks = np.reshape(draw(st.permutations(range(np.prod(shape)))), shape)
            count = count if any(isinstance(x, np.ndarray) for x in key) else min(count, ranks.size)
            key.append(ranks < (count if count <= ranks.size else 1))
            axis += len(shape)
        elif kind == "new":
            key.append(None)
        else:
            shape = (count,) if kind == "array" else (2, 1)
            indices = arrays.arrays(np.int64, shape, elements=st.integers(-dim, dim - 1))
            key.append(draw(st.slices(dim) if kind == "slice" else indices))
            axis += 1
    return tuple(key)


def as_tensors(key):
    return tuple(paddle.to_tensor(x) if isinstance(x, np.ndarray) else x for x in key)


def tracked(values):
    return paddle.to_tensor(np.asarray(values), stop_gradient=False)


@settings(max_examples=120)
@given(keys())
def test_reading_and_its_gradient(key):
    x = tracked(VALUES)
    result = x[as_tensors(key)]
    np.testing.assert_array_equal(result.numpy(), VALUES[key], strict=True)
    upstream = np.asarray(np.random.default_rng(1).normal(size=result.shape))
    result.backward(paddle.to_tensor(upstream))
    want = np.bincount(np.ravel(PLACES[key]), upstream.ravel(), VALUES.size)
    np.testing.assert_allclose(x.grad.numpy().ravel(), want, atol=1e-12)


@settings(max_examples=120)
@given(keys(), st.integers(0, 4))
def test_writing_and_its_gradients(key, dropped_axes):
    shape = np.shape(VALUES[key])[dropped_axes:]
    value = np.asarray(np.random.default_rng(1).normal(size=shape))
    # Each element of the result comes from one place: in x, or after those, in the value.
    sources = PLACES.ravel().copy()
    numbered = VALUES.size + np.arange(value.size).reshape(shape)
    sources[np.ravel(PLACES[key])] = np.broadcast_to(numbered, np.shape(VALUES[key])).ravel()
    want = np.append(VALUES, value)[sources].reshape(SHAPE)

    plain = paddle.to_tensor(VALUES)
    plain[key] = value
    np.testing.assert_array_equal(plain.numpy(), want)

    x, given_value = tracked(VALUES), tracked(value)
    edited = x.clone()
    edited[as_tensors(key)] = given_value
    np.testing.assert_array_equal(edited.numpy(), want)
    edited.backward(paddle.to_tensor(VALUES))
    grads = np.append(x.grad.numpy(), given_value.grad.numpy())
    np.testing.assert_allclose(grads, np.bincount(sources, VALUES.ravel(), grads.size), atol=1e-12)


def test_integers_are_applied_before_lists():
    for zero in (0, paddle.to_tensor(0)):
        got = paddle.to_tensor(VALUES)[zero, :, [1, 2]]
        np.testing.assert_array_equal(got.numpy(), VALUES[0][:, [1, 2]])


@pytest.mark.parametrize(
    "key",
    [True, (slice(None), False), [], range(2), ((0, 1), (1, 2)), [True, False, True]],
    ids=str,
)
def test_python_values_as_keys(key):
    np.testing.assert_array_equal(paddle.to_tensor(VALUES)[key].numpy(), VALUES[key], strict=True)


def test_a_write_shows_through_views_but_not_in_what_was_expanded():
    x = paddle.zeros([2, 3])
    x[1][[0, 2]] = 5
    assert x.tolist() == [[0, 0, 0], [5, 0, 5]]
    grown = x[:1].expand([2, 3])
    grown[0] = 1
    assert (grown.tolist(), x[0].tolist()) == ([[1, 1, 1], [0, 0, 0]], [0, 0, 0])


def test_a_tensor_may_be_written_from_itself():
    x = paddle.arange(5)
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1, 2, 3]
    x[[4, 3, 2, 1, 0]] = x
    assert x.tolist() == [3, 2, 1, 0, 0]


def test_a_write_is_noticed_by_a_gradient_that_needs_the_old_values():
    x, factor = tracked([1.0, 2.0]), paddle.to_tensor([3.0, 4.0], "float64")
    loss = (x * factor).sum()
    factor[[0]] = 0
    with pytest.raises(GradientError, match="edited in place"):
        loss.backward()


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (3, IndexRangeError, "outside axis 0"),
        ((0, [1, -5]), IndexRangeError, r"index -5.* \[-4, 4\)"),
        (([0, 3], [0, 0]), IndexRangeError, "index 3"),
        ((0, 0, 0, 0), IndexRangeError, "too many"),
        (np.ones(4, bool), IndexRangeError, "mask of shape"),
        (([0, 1], [0, 1, 2]), ShapeError, "cannot broadcast"),
        (slice(None, None, 0), ShapeError, "step of 0"),
        (1.0, DTypeError, "cannot be indexed"),
        ([0.5], DTypeError, "cannot be indexed"),
        (["a"], DTypeError, "cannot be indexed"),
    ],
    ids=str,
)
def test_bad_keys_are_refused_and_change_nothing(key, error, message):
    x = paddle.to_tensor(VALUES)
    with pytest.raises(error, match=f"test_subscripts.py.*{message}"):
        x[key]
    with pytest.raises(error, match=message):
        x[key] = 1
    np.testing.assert_array_equal(x.numpy(), VALUES)


@pytest.mark.parametrize("index", [3, -4, 1 << 40])
def test_kernels_refuse_an_index_outside(index, monkeypatch):
    monkeypatch.setenv("SAMPAN_EAGER", "compiled")
    x, indices = paddle.ones([3, 4]), paddle.to_tensor([0, index])
    with pytest.raises(IndexRangeError, match=rf"index {index}\b"):
        x[indices, indices]
    with pytest.raises(IndexRangeError, match=rf"index {index}\b"):
        paddle.scatter(x, indices, x[:2])


def test_augmented_assignment_to_a_part_keeps_the_gradient():
    x, scale = (paddle.to_tensor(each, stop_gradient=False) for each in ([1.0, 2, 3], 4.0))
    y = x.clone()
    y[0] *= scale
    y[1:] /= 2
    y[2] **= 2
    y.sum().backward()
    assert (x.grad.tolist(), scale.grad.item()) == ([4, 0.5, 1.5], 1)
