"""Layer: its members, state, hooks and names; and what is built on them."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sampan as paddle
from sampan import nn
from sampan.core.errors import DataError, DTypeError
from sampan.utils import unique_name


class Tied(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 2)
        self.again = self.first
        self.gain = self.create_parameter([2], paddle.ParamAttr("gain", learning_rate=0.5))
        self.register_buffer("kept", paddle.ones([2]))
        self.scratch = paddle.zeros([2])

    def forward(self, x):
        return self.again(self.first(x)) * self.gain + self.kept


def test_members_are_named_and_ordered_as_in_paddle():
    with unique_name.guard():
        model = Tied()
    named = [(key, x.name) for key, x in model.named_parameters()]
    assert named[1:] == [("first.weight", "linear_0.w_0"), ("first.bias", "linear_0.b_0")]
    assert named[0] == ("gain", "gain") and model.gain.optimize_attr == {"learning_rate": 0.5}
    linears = [f"{path}.{name}" for path in ("first", "again") for name in ("weight", "bias")]
    assert list(model.state_dict()) == ["gain", "kept", *linears]
    assert [name for name, _ in model.named_buffers()] == ["kept", "scratch"]
    assert model.full_name() == "tied_0" and model.sublayers() == [model.first]
    assert "\n  (first): Linear(in_features=2, out_features=2, dtype=float32)\n" in repr(model)


def test_a_parameter_is_not_replaced_by_a_plain_tensor():
    with pytest.raises(DTypeError, match="not a Parameter"):
        Tied().gain = paddle.ones([2])


def test_state_of_another_shape_is_skipped_and_of_another_dtype_refused():
    model, ones = nn.Linear(2, 3), np.ones((2, 3), np.float32)
    with pytest.raises(DTypeError, match="bias is float32 in the layer and float64"):
        model.set_state_dict({"weight": ones, "bias": np.ones(3)})
    assert not (model.weight.numpy() == 1).any()
    with pytest.warns(UserWarning, match="bias is not loaded"):
        report = model.set_state_dict({"weight": ones, "bias": ones, "other": ones})
    assert report == (["bias"], ["bias", "other"]) and (model.weight.numpy() == 1).all()


def test_a_copy_shares_nothing_but_keeps_its_ties():
    model = Tied()
    twin = copy.deepcopy(model)
    twin.gain.set_value(paddle.zeros([2]))
    assert twin.again is twin.first and model.gain.numpy().all()
    assert not {x.name for x in twin.parameters()} & {x.name for x in model.parameters()}


def test_hooks_change_a_captured_call_until_they_are_removed():
    model, x = nn.Identity(), paddle.ones([2])
    static = paddle.jit.to_static(lambda x: model(x) + 0)
    assert static(x).tolist() == [1, 1]
    before = model.register_forward_pre_hook(lambda layer, inputs: inputs[0] + 1)
    model.register_forward_post_hook(lambda layer, inputs, result: result * 3)
    assert static(x).tolist() == model(x).tolist() == [6, 6]
    before.remove()
    assert static(x).tolist() == [3, 3]


def test_casting_keeps_the_parameters_and_outdates_a_graph():
    model, x = Tied(), paddle.ones([1, 2], "float64")
    gain, static = model.gain, paddle.jit.to_static(model.forward)
    static(x)
    model.to(dtype="float64").gain.set_value(np.array([0.0, 0.0]))
    assert model.gain is gain and model.kept.dtype == paddle.float64
    assert static(x).tolist() == [[1, 1]]


@given(st.lists(st.tuples(st.sampled_from(["insert", "pop"]), st.integers(-5, 5)), max_size=9))
def test_a_layer_list_is_edited_as_a_list_is(edits):
    ours, plain = nn.LayerList(), []
    for edit, index in edits:
        if edit == "insert":
            plain.insert(index, nn.Identity())
            ours.insert(index, next(layer for layer in plain if layer not in ours))
        elif -len(plain) <= index < len(plain):
            assert ours.pop(index) is plain.pop(index)
    assert list(ours.named_children()) == [(str(n), layer) for n, layer in enumerate(plain)]


def test_dictionaries_and_lists_register_what_they_hold():
    model = nn.Layer()
    model.heads = nn.LayerDict({"a": nn.Linear(1, 1, bias_attr=False), "b": nn.ReLU()})
    model.extra = nn.ParameterList([paddle.create_parameter([1], "float32")])
    assert list(model.state_dict()) == ["heads.a.weight", "extra.0"] and "b" in model.heads


def test_summary_counts_and_leaves_the_network_as_it_was(capsys):
    model = nn.Sequential(nn.Linear(4, 300), nn.BatchNorm1D(300), nn.LSTM(5, 2))
    model.insert(2, nn.Unflatten(1, [60, 5]))
    counts = paddle.summary(model, (None, 4))
    assert counts == {"total_params": 2772, "trainable_params": 2172}
    lines = capsys.readouterr().out.splitlines()
    assert lines[3].split()[1:] == ["[[1,", "4]]", "[1,", "300]", "1,500"]
    assert lines[6].split()[0].startswith("LSTM-") and lines[8] == "Total params: 2,772"
    assert model.training and not model[1]._mean.numpy().any()
    model(paddle.ones([2, 4]))
    assert not capsys.readouterr().out
    with pytest.raises(DataError, match="needs an input_size"):
        paddle.summary(model)


def test_utilities(capsys):
    x = paddle.arange(3)
    assert paddle.utils.dlpack.from_dlpack(paddle.utils.dlpack.to_dlpack(x)).tolist() == [0, 1, 2]
    paddle.utils.run_check()
    assert "works" in capsys.readouterr().out
