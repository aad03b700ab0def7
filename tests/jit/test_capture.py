"""When a captured function is reused, captured again, or left to run eagerly."""

import copy

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.core.errors import ShapeError, UnsupportedError
from sampan.devices.cpu.program import kernel_address
from sampan.jit import to_static


def numbers(*shape):
    return paddle.to_tensor(np.random.default_rng(shape).normal(size=shape), "float32")


def assert_like_eager(function, static, *inputs):
    np.testing.assert_allclose(static(*inputs).numpy(), function(*inputs).numpy(), atol=1e-5)


def test_new_sizes_neither_capture_nor_compile_again():
    layer, calls = nn.Linear(6, 4), []

    def function(x):
        calls.append(1)
        return (layer(x.reshape([-1, 6])).reshape([x.shape[0], -1, 4]) / x.shape[1]).mean(1)

    static = to_static(function)
    static(numbers(1, 6, 6))
    compiled = kernel_address.cache_info().misses
    for shape in [(6, 6, 6), (3, 1, 6), (2, 2, 6), (40, 33, 6)]:
        assert_like_eager(function, static, numbers(*shape))
    assert len(calls) == 1 + 4
    assert kernel_address.cache_info().misses == compiled


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.shape[0] > 3 else x + 1,
        lambda x: x * 2 if x.shape[0] == x.shape[1] else x + 1,
        lambda x: sum(x[i] for i in range(x.shape[0])),
        lambda x: x[:3] * x.shape[1] ** -0.5,
        lambda x: x[x.shape[0] // 2 :].squeeze(),
        lambda x: x + x[:, :1] if len(x) % 2 else x[-1],
        lambda x: x[:1] + x.sum(1).unsqueeze(1),
    ],
)
def test_what_python_asked_of_a_size_is_respected(function):
    static = to_static(function, full_graph=True)
    for shape in [(4, 4), (2, 4), (1, 1), (5, 3), (1, 3), (4, 4)]:
        assert_like_eager(function, static, numbers(*shape))


def test_branching_on_a_value_runs_eagerly_with_a_warning():
    count = paddle.zeros([])

    def function(x):
        count.set_value(count + 1)
        return x if x.sum() > 0 else -x

    static = to_static(function)
    with pytest.warns(UserWarning, match=r"eagerly: test_capture.py:\d+ needs a tensor's value"):
        assert static(paddle.ones([1])).tolist() == [1]
    assert static(-paddle.ones([1])).tolist() == [1]
    assert count.item() == 2
    with pytest.raises(UnsupportedError, match="cannot capture"):
        to_static(function, full_graph=True)(paddle.ones([1]))


def test_nested_arguments_and_results():
    static = to_static(
        lambda slots, scale=1: {"a": [slots["x"] * scale, None], "b": (slots["x"],) * 2}
    )
    x = paddle.ones([2])
    assert static({"x": x}, scale=3)["a"][0].tolist() == [3, 3]
    result = static({"x": x})
    assert result["a"][0].tolist() == [1, 1] and result["a"][1] is None
    result["b"][0].set_value(paddle.zeros([2]))
    assert result["b"][1].tolist() == x.tolist() == [1, 1]


def test_changes_to_a_layer_are_seen():
    class Model(nn.Layer):
        def __init__(self):
            super().__init__()
            self.linear, self.dropout, self.shift = nn.Linear(3, 3), nn.Dropout(1.0), 0

        @to_static
        def forward(self, x):
            return self.dropout(self.linear(x)) + self.shift

    model, x = Model(), numbers(2, 3)
    assert not model(x).numpy().any()
    model.eval()
    assert_like_eager(model.linear, model, x)
    model.linear, model.shift = nn.Linear(3, 5), 1
    assert_like_eager(lambda x: model.linear(x) + 1, model, x)
    twin = copy.deepcopy(model)
    twin.linear.bias.set_value(paddle.ones([5]))
    assert_like_eager(lambda x: model(x) + 1, twin, x)
    model.linear.weight.stop_gradient = True
    model(x).backward()
    assert model.linear.weight.grad is None and model.linear.bias.grad.tolist() == [2] * 5


def test_input_spec_is_enforced():
    static = to_static(lambda x: x + 1, input_spec=[paddle.static.InputSpec([None, 3])])
    assert static(numbers(7, 3)).shape == [7, 3]
    with pytest.raises(ShapeError, match=r"float32\[7, 4\] tensor for InputSpec"):
        static(numbers(7, 4))


def swap(a, b, _):
    old = a.clone()
    a.set_value(b)
    b.set_value(old)
    return old + a


def read_after_write(a, b, _):
    a.set_value(a * 2)
    b.set_value(a + b)
    return a


def transposed(a, b, x):
    a.set_value(a.transpose([1, 0]) + x)
    b.set_value(b @ b + a.sum())
    return x


def chained(a, b, x):
    first = a + x
    second = first.transpose([1, 0]) * a
    a.set_value(first)
    b.set_value(second)
    return x


def edits_argument(a, b, x):
    x.set_value(x + a)
    return x * b


@pytest.mark.parametrize("argument", ["own", "strided", "state"])
@pytest.mark.parametrize("function", [swap, read_after_write, transposed, chained, edits_argument])
def test_state_ends_as_it_does_eagerly(function, argument):
    def outcome(wrap):
        a, b, x = numbers(3, 40, 40).unbind()
        a, b, x = a.clone(), b.clone() / 10, x.clone()
        x = {"own": x, "strided": x.transpose([1, 0]), "state": a}[argument]
        step = wrap(lambda x: function(a, b, x) + 0)
        return np.stack([step(x).numpy(), step(x).numpy(), a.numpy(), b.numpy(), x.numpy()])

    np.testing.assert_allclose(outcome(to_static), outcome(lambda f: f), rtol=1e-3, atol=1e-3)


class Projections(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(5, 7), nn.Linear(5, 7)
        self.tied = self.create_parameter([20, 7])

    def forward(self, x):
        return paddle.matmul(self.first(x) * self.second(x), self.tied, transpose_y=True)


def test_frozen_weights_are_held_once_and_come_back_whole():
    model, x = Projections(), numbers(4, 5)
    weights = [model.first.weight, model.second.weight, model.tied]
    before, want = [weight.numpy() for weight in weights], model(x).numpy()
    static, other = to_static(model.forward), to_static(lambda x: model(x) * 2)
    with paddle.no_grad():
        np.testing.assert_allclose(static(x).numpy(), want, atol=1e-5)
        assert all(weight.array.storage.held is None for weight in weights)
        assert static.plan(x).weights == other.plan(x).weights
        assert "pack" not in static.plan(x).op_names()
        for weight, values in zip(weights, before, strict=True):
            np.testing.assert_array_equal(weight.numpy(), values)
        static(x)
        model.second.weight.set_value(2 * before[1])
        np.testing.assert_allclose(static(x).numpy(), 2 * want, atol=1e-5)
    static(x).sum().backward()
    np.testing.assert_array_equal(model.first.weight.numpy(), before[0])
    assert model.first.weight.grad.numpy().any()
