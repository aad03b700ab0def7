"""Recurrent layers against PyTorch's, whose weights have the same names and layout."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import sampan as paddle
from sampan import nn
from sampan.core.errors import ShapeError

PEERS = {nn.SimpleRNN: torch.nn.RNN, nn.GRU: torch.nn.GRU, nn.LSTM: torch.nn.LSTM}


@settings(max_examples=15)
@given(
    st.sampled_from(list(PEERS)),
    st.lists(st.integers(1, 5), min_size=1, max_size=3),
    st.integers(1, 2),
    st.integers(1, 2),
)
def test_values_and_gradients_with_lengths(kind, lengths, depth, ways):
    paddle.seed(0)
    ours = kind(2, 3, depth, ["forward", "bidirect"][ways - 1]).astype("float64")
    theirs = PEERS[kind](2, 3, depth, batch_first=True, bidirectional=ways == 2).double()
    theirs.load_state_dict({name: torch.tensor(x.numpy()) for name, x in ours.named_parameters()})
    x = paddle.randn([len(lengths), max(lengths), 2], "float64")
    starts = [paddle.randn([depth * ways, len(lengths), 3], "float64") for _ in range(2)]
    their_starts = tuple(torch.tensor(start.numpy()) for start in starts)
    part = slice(None) if kind is nn.LSTM else 0

    got, last = ours(x, starts[part], paddle.to_tensor(lengths))
    packed = pack_padded_sequence(torch.tensor(x.numpy()), lengths, True, enforce_sorted=False)
    want, their_last = theirs(packed, their_starts[part])
    want = pad_packed_sequence(want, True)[0]
    (got.square().sum() + last[-1].sum()).backward()
    (want.square().sum() + their_last[-1].sum()).backward()
    np.testing.assert_allclose(got.numpy(), want.detach(), atol=1e-12)
    np.testing.assert_allclose(last[-1].numpy(), their_last[-1].detach(), atol=1e-12)
    for name, weight in ours.named_parameters():
        np.testing.assert_allclose(weight.grad.numpy(), getattr(theirs, name).grad, atol=1e-10)


def test_a_cell_of_ones_own_gets_nested_inputs_and_options():
    class Adder(nn.RNNCellBase):
        state_shape = (1,)

        def forward(self, inputs, states, gain):
            total = states + gain * inputs["x"]
            return total, total

    x = paddle.to_tensor([[[1.0], [2.0], [4.0]]])
    sums, last = nn.RNN(Adder(), is_reverse=True)({"x": x}, gain=2)
    assert sums.flatten().tolist() == [14, 12, 8] and last.item() == 14


def test_one_graph_serves_every_batch():
    layer = nn.LSTM(2, 3).eval()
    static, plans = paddle.jit.to_static(layer.forward), set()
    with paddle.no_grad():
        for batch in (4, 5):
            x = paddle.randn([batch, 3, 2])
            np.testing.assert_allclose(static(x)[0].numpy(), layer(x)[0].numpy(), atol=1e-6)
            plans.add(id(static.plan(x)))
    assert len(plans) == 1


def test_states_for_too_few_layers_are_refused():
    with pytest.raises(ShapeError, match=r"must be \[2, batch, width\]"):
        nn.GRU(2, 3, num_layers=2)(paddle.ones([1, 4, 2]), paddle.ones([1, 1, 3]))
