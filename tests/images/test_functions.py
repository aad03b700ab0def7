"""The image functions against PyTorch, where the two agree by design, and their refusals."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sampan as paddle
from sampan import nn
from sampan.core.errors import DataError, ShapeError
from sampan.nn import functional as F

T = torch.nn.functional
RANKS, SMALL = st.integers(1, 3), st.integers(1, 3)


def assert_agree(ours, theirs, *shapes):
    """In float64: the result, and each input's gradient."""
    generator = np.random.default_rng(0)
    arrays = [generator.normal(size=shape) for shape in shapes]
    mine = [paddle.to_tensor(x, stop_gradient=False) for x in arrays]
    other = [torch.tensor(x, requires_grad=True) for x in arrays]
    got, want = ours(*mine), theirs(*other)
    upstream = generator.normal(size=want.shape)
    got.backward(paddle.to_tensor(upstream))
    want.backward(torch.tensor(upstream))
    for x, y in [
        (got, want.detach()),
        *((x.grad, y.grad) for x, y in zip(mine, other, strict=True)),
    ]:
        np.testing.assert_allclose(x.numpy(), y.numpy(), atol=1e-10)


def images(rank, channels=2):
    return (2, channels, *(7, 6, 5)[:rank])


@given(RANKS, SMALL, SMALL, st.integers(0, 2), st.integers(1, 2), SMALL, SMALL, SMALL)
def test_convolution(rank, taps, stride, padding, dilation, groups, inputs, outputs):
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    assert_agree(
        lambda *x: getattr(F, f"conv{rank}d")(*x, **options),
        lambda *x: getattr(T, f"conv{rank}d")(*x, **options),
        images(rank, groups * inputs),
        (groups * outputs, inputs, *[taps] * rank),
        (groups * outputs,),
    )
    options["output_padding"] = stride - 1
    assert_agree(
        lambda *x: getattr(F, f"conv{rank}d_transpose")(*x, **options),
        lambda *x: getattr(T, f"conv_transpose{rank}d")(*x, **options),
        images(rank, groups * inputs),
        (groups * inputs, outputs, *[taps] * rank),
    )


@given(RANKS, st.integers(3, 4), st.integers(1, 2), st.integers(0, 1), st.booleans(), st.booleans())
def test_pooling(rank, size, stride, padding, ceil_mode, exclusive):
    window = (size, stride, padding)
    assert_agree(
        lambda x: getattr(F, f"max_pool{rank}d")(x, *window, ceil_mode=ceil_mode),
        lambda x: getattr(T, f"max_pool{rank}d")(x, *window, ceil_mode=ceil_mode),
        images(rank),
    )
    assert_agree(
        lambda x: getattr(F, f"avg_pool{rank}d")(
            x, *window, ceil_mode=ceil_mode, exclusive=exclusive
        ),
        lambda x: getattr(T, f"avg_pool{rank}d")(x, *window, ceil_mode, not exclusive),
        images(rank),
    )


@given(RANKS, st.integers(1, 9), st.sampled_from(["avg", "max"]))
def test_adaptive_pooling(rank, size, kind):
    name = f"adaptive_{kind}_pool{rank}d"
    assert_agree(
        lambda x: getattr(F, name)(x, size), lambda x: getattr(T, name)(x, size), images(rank)
    )


@given(
    st.sampled_from([(1, "linear"), (2, "bilinear"), (2, "bicubic"), (3, "trilinear")]),
    st.integers(2, 15),
    st.booleans(),
    st.booleans(),
)
def test_interpolation(kind, size, align_corners, antialias):
    options = {"size": size, "mode": kind[1], "align_corners": align_corners}
    options["antialias"] = antialias and kind[0] == 2 and not align_corners
    assert_agree(
        lambda x: F.interpolate(x, **options),
        lambda x: T.interpolate(x, **options),
        images(kind[0]),
    )


@given(
    st.lists(st.integers(-1, 4), min_size=4, max_size=4),
    st.sampled_from(["constant", "reflect", "replicate"]),
)
def test_padding_and_cropping(sides, mode):
    assert_agree(lambda x: F.pad(x, sides, mode), lambda x: T.pad(x, sides, mode), images(2))


@given(
    st.integers(2, 3),
    st.sampled_from(["bilinear", "nearest"]),
    st.sampled_from(["zeros", "border", "reflection"]),
    st.booleans(),
)
def test_sampling_on_an_affine_grid(rank, mode, padding_mode, align_corners):
    def warp(functions):
        def warped(x, theta):
            grid = functions.affine_grid(theta, [2, 2, *(4, 5, 3)[:rank]], align_corners)
            # The second term gives theta a gradient in either mode.
            return functions.grid_sample(x, grid, mode, padding_mode, align_corners) + theta.sum()

        return warped

    assert_agree(warp(F), warp(T), images(rank), (2, rank, rank + 1))


def test_a_window_may_overhang_an_image_that_is_smaller():
    """PaddleOCR's direction classifier pools one row by two."""
    x = paddle.arange(5.0).reshape([1, 1, 1, 5])
    assert F.max_pool2d(x, 2).tolist() == [[[[1, 3]]]]
    assert F.avg_pool2d(x, 2).tolist() == [[[[0.5, 2.5]]]]


def test_layers_pass_their_arguments_on():
    convolution = nn.Conv2D(2, 4, 3, padding=1, padding_mode="circular", dtype="float64")
    twin = torch.nn.Conv2d(2, 4, 3, padding=1, padding_mode="circular").double()
    twin.load_state_dict({k: torch.tensor(x.numpy()) for k, x in convolution.state_dict().items()})
    for ours, theirs in [
        (convolution, twin),
        (nn.AvgPool2D(3, 2, 1, exclusive=False), torch.nn.AvgPool2d(3, 2, 1)),
        (nn.UpsamplingBilinear2D([4, 9]), torch.nn.UpsamplingBilinear2d((4, 9))),
        (nn.Pad2D(2, value=3), torch.nn.ConstantPad2d(2, 3)),
        (nn.Unfold(2, 2, 1), torch.nn.Unfold(2, 2, 1)),
    ]:
        assert_agree(ours, theirs, images(2))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_sixteen_bit_sums_round_once(dtype):
    x, weight = paddle.ones([1, 1000, 3, 3], dtype), paddle.ones([1, 1000, 3, 3], dtype)
    result = F.conv2d(x, weight, paddle.full([1], -8999 + 7, "float32"))
    assert (result.dtype, result.item()) == (x.dtype, 8)
    assert F.avg_pool2d(paddle.full([1, 1, 64, 64], 512, dtype), 64).item() == 512


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: F.conv2d(x, paddle.ones([2, 3, 1, 1])), ShapeError, "in_channels=2"),
        (lambda x: F.conv2d(x, paddle.ones([2, 2, 5, 5])), ShapeError, "does not fit"),
        (lambda x: F.conv2d(x[0], x), ShapeError, "unsqueeze"),
        (lambda x: F.conv2d(x, x, stride=0), DataError, "stride"),
        (lambda x: F.conv2d(x, x, padding=-1), DataError, "padding"),
        (lambda x: F.conv2d_transpose(x, x, output_size=20), ShapeError, "cannot give"),
        (lambda x: F.max_pool2d(x, 2, data_format="NCL"), DataError, "NHWC"),
        (lambda x: F.interpolate(x), DataError, "size or scale_factor"),
        (lambda x: F.interpolate(x, 3, mode="linear"), DataError, "bilinear"),
        (lambda x: F.pad(x, [4, 0, 0, 0], "reflect"), ShapeError, "less than the axis"),
        (lambda x: F.pixel_shuffle(x, 2), ShapeError, "multiple of 4"),
    ],
)
def test_refusals_say_what_is_wrong(call, error, words):
    with pytest.raises(error, match=words):
        call(paddle.ones([2, 2, 4, 4]))
