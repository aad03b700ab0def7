"""Layers and containers, used as Paddle's are."""

import copy

import pytest

import sampan as paddle
from sampan import nn
from sampan.core.errors import DTypeError
from sampan.nn import functional as F


def test_a_slice_of_a_container_keeps_its_parameters():
    layers = [nn.Linear(2, 3), nn.Linear(3, 4), nn.Linear(4, 5)]
    model = nn.Layer()
    model.kept = nn.LayerList(layers)[:2]
    assert len(model.parameters()) == 4
    assert nn.Sequential(*layers)[1:](paddle.ones([1, 3])).shape == [1, 5]


def test_what_is_not_a_layer_is_not_skipped():
    assert nn.Sequential(["only", nn.ReLU()])(-paddle.ones([1])).item() == 0
    for wrong in (F.relu, [nn.ReLU(), nn.ReLU()]):
        with pytest.raises(DTypeError, match="not a Layer"):
            nn.Sequential(wrong)


def test_copies_of_a_dropout_drop_different_elements():
    first, x = nn.Dropout(0.3), paddle.ones([1000])
    second = copy.deepcopy(first)
    assert second.p == 0.3 and (first(x) != second(x)).numpy().any()


def test_the_padding_row_starts_as_zeros():
    weight = nn.Embedding(4, 3, padding_idx=-1).weight.numpy()
    assert weight[:3].all() and not weight[3].any()
