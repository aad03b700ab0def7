import copy
import gc
import pickle

import numpy as np
import pytest

import sampan as paddle
from sampan.core.errors import DataError, DTypeError, UnsupportedError
from sampan.devices.cpu import memory


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "int64", "bool"])
def test_dlpack_shares_memory_with_pytorch_both_ways(dtype):
    torch = pytest.importorskip("torch")
    theirs = torch.tensor([[0, 1, 0], [1, 1, 0]]).to(getattr(torch, dtype))
    ours = paddle.from_dlpack(theirs)
    assert ours.dtype is getattr(paddle, dtype)
    theirs[0, 0] = 1
    back = torch.from_dlpack(ours.T)
    assert back.dtype == theirs.dtype and back.tolist() == [[1, 1], [1, 1], [0, 0]]
    assert back.data_ptr() == theirs.data_ptr()


def test_a_capsule_is_read_once():
    capsule = np.arange(3).__dlpack__()
    assert paddle.from_dlpack(capsule).tolist() == [0, 1, 2]
    with pytest.raises(DTypeError, match="only once"):
        paddle.from_dlpack(capsule)


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_parameter_keeps_its_settings_and_owns_its_values(twin_of):
    attr = paddle.ParamAttr(learning_rate=0.5, initializer=paddle.nn.initializer.Constant(2))
    parameter = paddle.create_parameter([2], "bfloat16", attr=attr)
    twin = twin_of(parameter)
    parameter.zero_()
    assert twin.tolist() == [2, 2] and twin.trainable and twin.dtype is paddle.bfloat16
    assert twin.optimize_attr == {"learning_rate": 0.5}


def test_it_prints_as_in_paddle():
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    assert repr(x) == (
        "Tensor(shape=[2], dtype=float32, place=Place(cpu), stop_gradient=False,\n       [1., 2.])"
    )
    assert (f"{x.sum():.2f}", str(x.dtype)) == ("3.00", "paddle.float32")


def test_what_cannot_be_a_tensor_is_refused_at_the_callers_line():
    with pytest.raises(DataError, match=r"test_tensor\.py:\d+: this data"):
        paddle.to_tensor([[1], [2, 3]])
    with pytest.raises(UnsupportedError, match="no device 'gpu'"):
        paddle.set_device("gpu")


def test_a_missing_name_says_that_it_is_missing():
    with pytest.raises(AttributeError, match=r"sampan lacks.*nearest is 'Linear'"):
        _ = paddle.nn.Linaer
    with pytest.raises(ImportError, match="sampan lacks"):
        from sampan.static import fleet  # noqa: F401


def test_a_large_block_is_reused_only_when_no_view_of_it_is_left():
    size = 3 * memory.SMALLEST_KEPT + 5
    first = memory.allocate(size)
    start, view = first.ctypes.data, first[8:].view(np.int8)
    del first
    second = memory.allocate(size)
    assert second.ctypes.data != start
    del view
    gc.collect()
    assert memory.allocate(size - 1).ctypes.data == start


def test_an_edit_of_an_expanded_tensor_leaves_its_source_alone():
    x = paddle.to_tensor([1, 2])
    y = x.expand([2, 2]).add_(paddle.to_tensor([[10], [20]]))
    assert (x.tolist(), y.tolist()) == ([1, 2], [[11, 12], [21, 22]])
