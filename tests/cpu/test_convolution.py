"""Convolutions on each instruction set's tile, at awkward sizes and beside guard pages."""

import numpy as np
import pytest
import torch

import sampan as paddle
from sampan.nn import functional as F
from sampan.runtime import threads
from tests.cpu.test_tiles import fenced, normal


@pytest.mark.parametrize(
    ("inputs", "outputs", "taps", "options"),
    [
        (5, 21, 3, {"stride": 2, "padding": 1}),
        (9, 9, 5, {"stride": (2, 1), "padding": 2, "groups": 9}),
        pytest.param(90, 400, 3, {"groups": 2, "dilation": 2}, marks=pytest.mark.slow),
        pytest.param(400, 3, 1, {}, marks=pytest.mark.slow),
    ],
)
def test_convolution_of_any_image(isa, inputs, outputs, taps, options):
    weight = normal(outputs, inputs // options.get("groups", 1), taps, taps) / np.float32(taps * 9)
    state = fenced(weight)
    static = paddle.jit.to_static(
        lambda x: F.conv2d(x, state, data_format="NHWC", **options),
        [paddle.static.InputSpec([None, None, None, inputs])],
    )
    for number, shape in enumerate([(2, 9, 11), (1, 5, 5), (3, 6, 70), (0, 5, 5), (1, 40, 17)]):
        x = normal(*shape, inputs)
        first = torch.tensor(x).permute(0, 3, 1, 2).double()
        want = torch.nn.functional.conv2d(first, torch.tensor(weight).double(), **options)
        results = []
        for count in (1, 3):
            with threads.limit(count):
                results.append(static(fenced(x, at_end=bool((number + count // 2) % 2))).numpy())
        np.testing.assert_array_equal(*results)
        np.testing.assert_allclose(results[0], want.permute(0, 2, 3, 1), atol=2e-5)
