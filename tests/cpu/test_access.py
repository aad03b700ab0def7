"""Loads and stores whose lanes are only partly valid."""

import numpy as np
import pytest

import sampan as paddle
from sampan.core.device import current_device
from sampan.graph.ir import Graph, Input, Node, apply
from sampan.ops.elementwise import Cast
from sampan.ops.slicing import Unslice
from sampan.runtime.plan import Plan


def test_16_bit_rows_of_every_length(isa):
    values = np.arange(3 * 40, dtype=np.float16).reshape(3, 40)
    for width in range(1, 34):
        got = (paddle.to_tensor(values)[:, 2 : 2 + width] * 2).numpy()
        np.testing.assert_array_equal(got, values[:, 2 : 2 + width] * 2)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_half_a_vector_that_is_all_invalid_is_not_loaded(isa, dtype):
    def side_by_side(x):
        x = x * paddle.ones([5], dtype)  # This fixes the width, and so which lanes are valid.
        parts = [Unslice((0, 5 * n), (1, 1), (x.shape[0], 15))(x * (n + 1)) for n in range(3)]
        # A 16-bit result doubles the lanes, so that float32 too is wider than a register.
        return (parts[2] + parts[1] + parts[0]).astype(
            "float64" if dtype == "float64" else "float16"
        )

    x = np.arange(1, 16, dtype=dtype).reshape(3, 5)
    got = paddle.jit.to_static(side_by_side)(paddle.to_tensor(x))
    np.testing.assert_array_equal(got.numpy(), np.hstack([x, 2 * x, 3 * x]))


@pytest.mark.parametrize("width", [17, 33])
@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ("float32", "bfloat16"),
        ("float32", "float16"),
        ("int64", "int32"),
        ("int32", "int16"),
        ("int32", "int8"),
    ],
)
def test_a_last_lane_that_is_narrowed_leaves_its_neighbours(isa, wide, narrow, width):
    values = np.arange(3 * width).reshape(3, width)
    whole = paddle.full([3, width + 4], -3, narrow)
    arrays = whole[:, :width].array, paddle.to_tensor(values, wide).array
    target, source = (Node(Input(x.layout.strides), (), x.spec) for x in arrays)
    graph = Graph([target, source], [], {target: apply(Cast(whole.dtype), source)})
    Plan(graph, current_device())(arrays)
    want = np.pad(values, [(0, 0), (0, 4)], constant_values=-3)
    np.testing.assert_array_equal(whole.numpy().astype(int), want)
