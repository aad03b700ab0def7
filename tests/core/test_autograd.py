import numpy as np
import pytest

import sampan as paddle
from sampan.core.errors import GradientError


def leaf(*values):
    return paddle.to_tensor(list(values), "float32", stop_gradient=False)


def test_gradients_add_up_over_uses_and_calls():
    x = leaf(1, 2)
    y = (x * x + x).sum()
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.tolist() == [6, 10]
    with pytest.raises(GradientError, match="retain_graph"):
        y.backward()


def test_no_grad_detach_and_stop_gradient_cut_the_record():
    x = leaf(3)
    with paddle.no_grad():
        unrecorded = x * x
    stopped = x * 5
    stopped.stop_gradient = True
    (x * unrecorded + x.detach() + stopped).backward()
    assert x.grad.tolist() == [9]
    with pytest.warns(UserWarning, match="takes a gradient"):
        unrecorded.backward()


def test_editing_a_retained_input_is_caught_through_a_view():
    x = leaf(1, 2)
    squared, shifted = x * x, x + 1
    x.detach()[:1].set_value(np.float32([7]))
    assert x.tolist() == [7, 2]
    shifted.backward()
    with pytest.raises(GradientError, match="edited in place"):
        squared.backward()


def test_each_leaf_owns_its_gradient():
    x, y = leaf(1), leaf(2)
    (x + y).backward()
    x.grad.set_value(np.float32([0]))
    assert y.grad.tolist() == [1]


def test_a_long_chain_needs_no_recursion():
    total = x = leaf(1)
    for _ in range(3000):
        total = total + x
    total.backward()
    assert x.grad.tolist() == [3001]
