"""Captured image networks: one plan for every size, and the rewrites that make it quick."""

import numpy as np
import pytest
import torch

import sampan as paddle
from sampan import nn
from sampan.nn import functional as F

from . import calls

ANY_IMAGE = [paddle.static.InputSpec([None, 3, None, None])]


def image(*shape):
    return paddle.to_tensor(np.random.default_rng(shape).normal(size=shape), "float32")


def randomised(layer):
    generator = np.random.default_rng(0)
    for name, weight in layer.state_dict().items():
        low = 0.5 if "variance" in name else -0.5
        weight.set_value(generator.uniform(low, low + 1, weight.shape).astype("float32"))
    layer.eval()
    return layer


class Pyramid(nn.Layer):
    """A stem, an inverted residual block with a gate, and a way back up."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2D(3, 8, 3, 2, 1), nn.BatchNorm2D(8), nn.ReLU())
        self.block = nn.Sequential(nn.Conv2D(8, 8, 3, padding=1, groups=8), nn.BatchNorm2D(8))
        self.gate = nn.Conv2D(8, 8, 1)
        self.up = nn.Conv2DTranspose(16, 2, 2, 2)

    def forward(self, x):
        x = self.stem(x)
        x = x + self.block(x)
        x = x * F.sigmoid(self.gate(F.adaptive_avg_pool2d(x, 1)))
        coarse = F.interpolate(F.max_pool2d(x, 2), scale_factor=2)
        return self.up(paddle.concat([x, coarse], axis=1))

    def by_torch(self, x):
        weights = {name: torch.tensor(x.numpy()).double() for name, x in self.state_dict().items()}
        functions = torch.nn.functional

        def of(layer, *names):
            return [weights[f"{layer}.{name}"] for name in (*names, "weight", "bias")]

        def normed(name, x, **options):
            x = functions.conv2d(x, *of(f"{name}.0"), padding=1, **options)
            return functions.batch_norm(x, *of(f"{name}.1", "_mean", "_variance"))

        x = normed("stem", torch.tensor(x.numpy()).double(), stride=2).relu()
        x = x + normed("block", x, groups=8)
        x = x * functions.conv2d(x.mean((2, 3), keepdim=True), *of("gate")).sigmoid()
        coarse = functions.interpolate(functions.max_pool2d(x, 2), scale_factor=2)
        return functions.conv_transpose2d(torch.cat([x, coarse], 1), *of("up"), stride=2).numpy()


def test_one_plan_serves_every_size_and_follows_its_weights():
    network = randomised(Pyramid())
    static = paddle.jit.to_static(network.forward, ANY_IMAGE, full_graph=True)
    with paddle.no_grad():
        plan = static.plan(image(2, 3, 24, 32))
        for shape in [(2, 3, 24, 32), (1, 3, 4, 4), (3, 3, 12, 140)]:
            x = image(*shape)
            np.testing.assert_allclose(static(x).numpy(), network.by_torch(x), atol=1e-4)
            assert static.plan(x) is plan
            for weight in (network.stem[1]._variance, network.gate.weight):
                weight.set_value(weight * 2)
    # Batch norms are in the filters, and no step only changes a layout until the result.
    assert plan.op_names()[:3] == [
        "patches",
        "packed_convolve+add+relu",
        "depthwise_convolve+add+add",
    ]
    assert not any("cast" in name or "pack+" in f"{name}+" for name in plan.op_names()[:-1])


def test_a_scale_stays_out_of_filters_whose_sums_are_also_returned():
    convolution, norm = (
        randomised(nn.Conv2D(3, 8, 1, bias_attr=False)),
        randomised(nn.BatchNorm2D(8)),
    )

    def both(x):
        return (sums := convolution(x)), norm(sums)

    static, x = paddle.jit.to_static(both, ANY_IMAGE, full_graph=True), image(2, 3, 5, 6)
    with paddle.no_grad():
        for got, want in zip(static(x), both(x), strict=True):
            np.testing.assert_allclose(got.numpy(), want.numpy(), atol=1e-5)
        assert "+".join(static.plan(x).op_names()).count("convolve") == 1


def test_tokens_made_from_an_image_keep_their_layout():
    patches, mix = nn.Conv2D(3, 8, 2, 2), nn.Linear(8, 8)

    def encode(x):
        tokens = patches(x).flatten(2).transpose([0, 2, 1])
        return tokens + mix(tokens)

    static, x = paddle.jit.to_static(encode, ANY_IMAGE, full_graph=True), image(2, 3, 6, 10)
    with paddle.no_grad():
        np.testing.assert_allclose(static(x).numpy(), encode(x).numpy(), atol=1e-5)
        assert static.plan(x).op_names()[-1] == "packed_matmul+add+add"


@pytest.mark.slow
def test_a_captured_step_has_the_eager_gradients():
    network, x = randomised(Pyramid()), image(2, 3, 24, 32)
    network.train()

    def step(x):
        network(x).square().mean().backward()

    gradients = []
    for run in (step, paddle.jit.to_static(step, ANY_IMAGE, full_graph=True)):
        network.clear_gradients(set_to_zero=False)
        run(x)
        gradients.append([x.grad.numpy() for x in network.parameters() if not x.stop_gradient])
    for want, got in zip(*gradients, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", calls.FAMILIES)
def test_symbolic_sizes_give_the_eager_answers(family):
    for name, shapes, options in calls.calls(family, 6):
        specs = [paddle.static.InputSpec([None] * len(shapes[0]))]
        specs += map(paddle.static.InputSpec, shapes[1:])

        def captured(function, specs=specs):
            return paddle.jit.to_static(function, specs, full_graph=True)

        got = calls.answer(paddle, name, shapes, options, captured)
        for mine, want in zip(got, calls.answer(paddle, name, shapes, options), strict=True):
            np.testing.assert_allclose(
                mine, want, rtol=1e-4, atol=1e-4, err_msg=f"{name} {options}"
            )


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.avg_pool2d(x, 3, 2, "SAME"),
        lambda x: F.adaptive_max_pool2d(x, [3, 2]),
        lambda x: F.interpolate(x, scale_factor=0.7, mode="bilinear"),
        lambda x: F.interpolate(x, [5, 9], mode="bicubic"),
        lambda x: F.pad(x, [1, 2, 3, 0], "reflect"),
        lambda x: F.unfold(x, 2, 2),
        lambda x: F.grid_sample(x, x[:, :2].transpose([0, 2, 3, 1])),
    ],
)
def test_a_new_height_or_width_is_not_captured_again(function):
    static = paddle.jit.to_static(function, ANY_IMAGE, full_graph=True)
    plan = static.plan(image(2, 3, 12, 14))
    for x in (image(1, 3, 7, 20), image(2, 3, 31, 5)):
        np.testing.assert_allclose(static(x).numpy(), function(x).numpy(), atol=1e-5)
        assert static.plan(x) is plan
