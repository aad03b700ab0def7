"""Shapes that a program computes in tensors."""

import numpy as np
import pytest

import sampan as paddle
from sampan.core.errors import UnsupportedError
from sampan.jit import to_static


def halves(x):
    shape = paddle.shape(x)
    wanted = paddle.concat([shape[:1] * 2, (shape[1:2] + 1) // 2])
    return paddle.zeros(wanted) + x.sum() + paddle.to_tensor([shape[0], 1]).sum()


def test_one_plan_serves_every_size():
    static = to_static(halves, full_graph=True)
    inputs = [paddle.ones(shape) for shape in ([3, 9], [5, 4], [2, 31])]
    for x in inputs:
        rows, columns = x.shape
        want = np.full((2 * rows, (columns + 1) // 2), rows * columns + rows + 1)
        np.testing.assert_array_equal(static(x).numpy(), want)
    assert len({static.plan(x) for x in inputs}) == 1


def test_a_branch_on_a_shape_tensor_is_taken_anew_when_it_changes():
    static = to_static(lambda x: x * 2 if paddle.shape(x)[0] > 2 else x, full_graph=True)
    assert [static(paddle.ones([n])).sum().item() for n in (3, 2, 4, 1)] == [6, 2, 8, 1]


def test_a_shape_that_comes_from_data_is_not_taken_for_a_constant():
    static = to_static(lambda sizes: paddle.zeros(sizes), full_graph=True)
    with pytest.raises(UnsupportedError, match="needs a tensor's value"):
        static(paddle.to_tensor([2, 3]))


def test_a_function_that_fixes_its_sizes_is_not_captured_without_end(monkeypatch):
    monkeypatch.setattr("sampan.jit.traces.MOST_TRACES", 2)
    static = to_static(lambda x: x + len(x))
    with pytest.warns(UserWarning, match="others run eagerly"):
        assert [static(paddle.zeros([n]))[0].item() for n in (1, 2, 3, 1)] == [1, 2, 3, 1]


def test_a_size_that_depends_on_data_is_found_even_if_its_tensor_is_not_read():
    static = to_static(lambda x: paddle.ones(x[x > 0].shape) * x.sum(), full_graph=True)
    x = paddle.to_tensor([3.0, -1, 2], stop_gradient=False)
    (y := static(x)).backward()
    assert (y.tolist(), x.grad.tolist()) == ([4, 4], [2, 2, 2])
