"""Rewrites and fusion fire, keep the numbers, and hold back where they must."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sampan as paddle
from sampan import nn
from sampan.nn import functional as F


def steps(function, *shapes):
    """The plan's steps, once it has been seen to give the eager answer."""
    generator = np.random.default_rng(0)
    inputs = [paddle.to_tensor(generator.normal(size=shape), "float32") for shape in shapes]
    static = paddle.jit.to_static(function, [paddle.static.InputSpec(s) for s in shapes], True)
    with paddle.no_grad():
        for got, want in zip(static(*inputs), function(*inputs), strict=True):
            np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-4, atol=1e-4)
        return static.plan(*inputs).op_names()


def test_chain_after_a_product_is_its_epilogue():
    found = steps(lambda x, w, b: [F.relu(x @ w + b)], (5, 7), (7, 3), (3,))
    assert found == ["pack", "packed_matmul+add+relu"]


def test_product_that_is_also_an_output_is_computed_once():
    found = steps(lambda x, w: [product := x @ w, product.tanh()], (5, 7), (7, 3))
    assert found == ["pack", "packed_matmul+tanh"]


def test_chain_before_a_row_kernel_is_its_prologue():
    assert steps(lambda x, y: [F.softmax(x * y + 1)], (5, 7), (7,)) == ["multiply+add+softmax"]


def test_a_broadcast_value_is_not_computed_for_each_element():
    assert steps(lambda x, y: [x + y.exp()], (5, 7), (7,)) == ["exp", "add"]


def test_views_and_repeats_cost_nothing():
    def function(x):
        same = x.transpose([1, 0]).transpose([1, 0]).reshape([-1]).reshape(x.shape).clone() * 1
        return [same.exp() + x.exp()]

    assert steps(function, (5, 7)) == ["exp+add"]


@pytest.mark.parametrize("biased", [None, False])
def test_frozen_projections_of_one_input_become_one_product(biased):
    layers = [
        nn.Linear(7, 3, bias_attr=nn.initializer.Normal()),
        nn.Linear(7, 20, bias_attr=biased),
    ]
    found = steps(lambda x: [layer(x).tanh() for layer in layers], (2, 5, 7))
    assert sum("matmul" in name for name in found) == 1


@pytest.mark.parametrize(
    ("shapes", "transposed", "expected"),
    [
        ([(2, 5, 7), (7, 1)], False, "multiply+sum"),
        ([(7, 5), (7, 1)], True, "multiply+sum"),
        ([(5, 1), (2, 1, 7)], False, "multiply"),
    ],
)
def test_thin_products_skip_the_tile(shapes, transposed, expected):
    assert steps(lambda x, y: [paddle.matmul(x, y, transposed)], *shapes) == [expected]


def test_a_weight_used_twice_is_not_packed_away():
    layer = nn.Linear(7, 7)
    assert "pack" not in steps(lambda x: [layer(x), layer.weight.sum()], (5, 7))
    assert layer.weight.array.storage.packed is None


def attention(q, k, v, mask=0.0):
    return F.softmax(paddle.matmul(q, k, transpose_y=True) * 0.3 + mask) @ v


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 3, 5, 4)] * 3,
        [(2, 5, 4)] * 3 + [(2, 1, 5)],
        [(2, 3, 5, 4)] * 3 + [(5, 5)],
        [(2, 3, 5, 4)] * 3 + [(3, 5, 5)],
    ],
    ids=["no mask", "no heads", "per query", "per head and query"],
)
def test_attention_with_a_mask_that_the_kernel_reads_is_fused(shapes):
    assert "attention" in steps(lambda *inputs: [attention(*inputs)], *shapes)


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 3, 5, 4)] * 3 + [(2, 1, 5, 5)],
        [(2, 3, 5, 4)] * 3 + [(2, 3, 1, 5)],
        [(3, 3, 5, 4)] * 3 + [(3, 1, 5)],
        [(2, 3, 5, 4), (2, 3, 6, 4), (2, 3, 6, 4)],
        [(2, 3, 5, 4), (2, 1, 5, 4), (2, 1, 5, 4)],
    ],
    ids=["per row and query", "per head", "per head only", "cross", "shared keys"],
)
def test_other_attention_stays_unfused(shapes):
    assert "attention" not in steps(lambda *inputs: [attention(*inputs)], *shapes)


def test_attention_whose_weights_are_read_stays_unfused():
    def function(q, v):
        weights = F.softmax(paddle.matmul(q, q, transpose_y=True))
        return weights @ v, weights

    assert "attention" not in steps(function, (2, 5, 4), (2, 5, 4))


OPERATIONS = [
    lambda x, y: x + y,
    lambda x, y: (x * y).tanh(),
    lambda x, y: paddle.where(x > 0.1234, y, 0.5),
    lambda x, y: x @ y / 4,
    lambda x, y: x.transpose([1, 0]),
    lambda x, y: x - y.mean(0),
    lambda x, y: F.softmax(x) + y.max(1, keepdim=True),
    lambda x, y: paddle.concat([x[2:], y[:2]]),
    lambda x, y: x.transpose([1, 0]).flatten().reshape(y.shape),
    lambda x, y: x[0].expand(y.shape),
    lambda x, y: paddle.ones_like(y).gather(paddle.arange(y.shape[0])) * x + 1,
]
CHOICE = st.integers(0, 99)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(OPERATIONS), CHOICE, CHOICE), min_size=3, max_size=10))
def test_any_graph_gives_the_eager_answer(program):
    def function(*inputs):
        values = list(inputs)
        for operation, first, second in program:
            values.append(operation(values[-1 - first % 2], values[second % len(values)]))
        return values[-2:]

    assert steps(function, (9, 9), (9, 9))


@pytest.mark.parametrize(
    ("rejoin", "joins"),
    [
        (lambda x: paddle.concat(x.unbind(1), axis=1), True),
        (lambda x: paddle.stack(x.flatten(1).split(3, axis=1), axis=1), True),
        (lambda x: paddle.concat(x.split(3, axis=1)[1:], axis=1), True),
        (lambda x: paddle.concat([abs(part) * 2 for part in x.unbind(1)], axis=1), True),
        (lambda x: paddle.concat([x[:, 0] * 2, x[:, 1] * 3], axis=1), False),
        (lambda x: paddle.concat([x[:, i] * x[:, 0, i : i + 1] for i in (0, 1)], axis=1), False),
        (lambda x: paddle.concat(x.unbind(1), axis=0), False),
        (lambda x: paddle.concat(x.unbind(1)[::-1], axis=1), False),
        (lambda x: paddle.concat(x.unbind(1)[::2], axis=1), False),
        (lambda x: paddle.concat([x[:, 0, :2], x[:, 1, 2:]], axis=1), False),
        (lambda x: paddle.concat([x[..., :3:2], x[..., 2:]], axis=2), False),
    ],
)
def test_adjacent_slices_are_joined(rejoin, joins):
    x = paddle.rand([2, 3, 4])
    captured = paddle.jit.to_static(rejoin, [paddle.static.InputSpec([None, 3, 4])])
    assert ("concat" not in captured.plan(x).graph.op_names()) == joins
    assert captured(x).tolist() == rejoin(x).tolist()


@pytest.mark.parametrize(
    ("read", "is_made"),
    [
        (lambda whole: [whole[:, 1] * 2, whole[:, 3:7] * 2, whole[:, 7:] * 2], False),
        (lambda whole: [whole[1:, 4:7:2, ::-1] * 2, whole[:, :3]], False),
        (lambda whole: [whole[:, 2:4] * 2], True),
        (lambda whole: [whole[:, 4:8:3] * 2], True),
        (lambda whole: [whole[:, 4:1:-1] * 2], True),
        (lambda whole: [whole[:, :3] * 2, whole.sum(1)], True),
        (lambda whole: [whole[:, :3] * 2, whole], True),
    ],
)
def test_slices_within_parts_need_no_concatenation(read, is_made):
    def function(x, y):
        return read(paddle.concat([x, y.exp(), x + 1], axis=1))

    assert any("concat" in step for step in steps(function, (2, 3, 5), (2, 4, 5))) == is_made


def test_only_the_columns_that_are_read_are_multiplied():
    shapes = (5, 7), (7, 12)
    found = steps(lambda x, w: [(x @ w)[:, 2:10].reshape([5, 2, 4]).tanh()], *shapes)
    assert found == ["pack", "packed_matmul+tanh"]
    assert steps(lambda x, w: [(x @ w)[:, ::-3].tanh()], *shapes) == found


def test_a_product_that_is_read_whole_or_by_rows_is_not_cut():
    shapes = (5, 7), (7, 12)
    apart = ["pack", "packed_matmul", "tanh"]
    assert steps(lambda x, w: [product := x @ w, product[:, 2:].tanh()], *shapes) == apart
    assert steps(lambda x, w: [(x @ w)[:3, 2:].tanh()], *shapes) == apart


@pytest.mark.parametrize(("width", "stride"), [(96, 96), (128, 144), (1024, 1040)])
def test_rows_between_two_products_are_kept_off_multiples_of_128(width, stride):
    def function(x, first, second):
        return [(x @ first).tanh() @ second]

    shapes = (9, 7), (7, width), (width, 5)
    steps(function, *shapes)
    static = paddle.jit.to_static(function, [paddle.static.InputSpec(s) for s in shapes])
    [segment] = static.plan(*map(paddle.ones, shapes)).parts
    left, _, result = segment.kernels[-1][0].operands
    assert (left.strides, result.strides) == ((stride, 1), (5, 1))


def test_rows_get_no_gap_where_a_view_needs_them_dense():
    def function(x, first, second):
        hidden = (x @ first).tanh()
        return [hidden @ second, hidden.flatten().cumsum()]

    steps(function, (9, 7), (7, 128), (128, 5))
