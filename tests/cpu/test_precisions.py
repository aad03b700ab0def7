"""Products in bfloat16 and int8, by each instruction and by its emulation."""

import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sampan as paddle
from sampan import nn
from sampan.core.mode import changed
from sampan.core.precision import Precision
from sampan.devices.cpu import compiler
from sampan.devices.cpu.device import CpuDevice
from sampan.devices.cpu.isa import choose
from sampan.devices.cpu.memory import HUGE_PAGE, SLAB, SMALLEST_KEPT, allocate_lasting
from sampan.devices.cpu.program import kernel_source
from sampan.ops.attention import Attention
from sampan.ops.quantised import GREATEST_DEPTH, PackQuantised, QuantisedMatmul, QuantiseRows
from sampan.runtime import threads
from tests.cpu.conftest import running_on
from tests.cpu.guarded import fenced, normal

SIZES = st.sampled_from([1, 2, 3, 5, 7, 16, 17, 63, 64, 65, 145, 257, 771, 1541])


def rounded(x):
    return x.astype(ml_dtypes.bfloat16)


def quantised_product(isa, x, y):
    panels = PackQuantised(-(-y.shape[1] // isa.panel_width), isa.panel_width)(fenced(y))
    product = QuantisedMatmul((len(x), y.shape[1]), isa.panel_width)
    return product(fenced(QuantiseRows()(fenced(x)).numpy()), fenced(panels.numpy())).numpy()


def layer_of(weight, precision):
    layer = nn.Linear(*weight.shape, bias_attr=False)
    layer.weight.set_value(weight)
    function = paddle.jit.to_static(layer.forward)

    def run(x):
        with paddle.no_grad(), changed("precision", Precision(precision)):
            return function(fenced(x)).numpy()

    return run


@given(SIZES, SIZES, SIZES, st.booleans(), st.booleans(), st.booleans())
def test_bfloat16_product_of_any_size(dots, rows, depth, columns, flip_x, flip_y, at_end):
    x, y = rounded(normal(rows, depth)), rounded(normal(depth, columns, seed=1))
    left, right = fenced(x.T if flip_x else x, at_end), fenced(y.T if flip_y else y, at_end)
    got = paddle.matmul(left, right, flip_x, flip_y).numpy().astype(float)
    want = x.astype(float) @ y.astype(float)
    np.testing.assert_allclose(got, want, rtol=2.0**-8, atol=1e-5 * depth**0.5)


@given(SIZES, SIZES.filter(lambda depth: depth > 2), SIZES, st.booleans())
def test_int8_sums_are_those_of_int32_arithmetic(dots, rows, depth, columns, is_extreme):
    """Rows span 0 to 255 and columns reach 127, so both scales are 1 and the codes are these."""
    random = np.random.default_rng([rows, depth, columns])
    x = random.choice([0, 255, 255, 255] if is_extreme else 256, (rows, depth))
    y = random.choice([-127, 127] if is_extreme else np.arange(-127, 128), (depth, columns))
    x[:, :2], y[0], y[:, 0], y[:, -1] = (0, 255), 127, 127, -127
    got = quantised_product(dots, x.astype(np.float32), y.astype(np.float32))
    np.testing.assert_array_equal(got, (x.astype(np.int32) @ y.astype(np.int32)).astype("f4"))


def test_the_deepest_int8_product_does_not_overflow_and_a_deeper_one_stays_float32(dots):
    x, y = np.full((2, GREATEST_DEPTH + 3), 255, "f4"), np.full((GREATEST_DEPTH + 3, 32), 127, "f4")
    x[:, 0], y[:, 1] = 0, -127
    deepest = x[:, :GREATEST_DEPTH], y[:GREATEST_DEPTH]
    want = deepest[0].astype(int) @ deepest[1].astype(int)
    assert 2**31 - 1e5 < want.max() < 2**31
    np.testing.assert_array_equal(quantised_product(dots, *deepest), want.astype("f4"))
    np.testing.assert_allclose(layer_of(y, "int8")(x), x.astype(float) @ y, rtol=2e-3)


@pytest.mark.parametrize(("depth", "columns"), [(32, 32), (313, 70), (1540, 130)])
def test_int8_is_within_half_a_step_of_each_operand(dots, depth, columns):
    x, y = normal(150, depth), normal(depth, columns, seed=1)
    x[:, 5] = 60 * (1 + x[:, 5] / 10)  # An outlier channel, as BERT's activations have.
    x[7] *= 1e6
    x[8], x[9] = 0, -3
    y[:, 3] *= 1e4
    y[:, 4] = 0
    got = layer_of(y, "int8")(x)
    x, y = x.astype(float), y.astype(float)
    x_step, y_step = np.ptp(x, axis=1)[:, None] / 255, np.abs(y).max(0) / 127
    worst = (x_step * np.abs(y).sum(0) + (np.abs(x) + x_step).sum(1)[:, None] * y_step) / 2
    assert (np.abs(got - x @ y) <= worst).all()
    # Errors are independent, so they mostly cancel. The outlier row and column spoil no others.
    assert np.median(np.abs(got - x @ y) / (worst + 1e-30)) < 3 / depth**0.5


@pytest.mark.parametrize(("depth", "columns"), [(32, 32), (313, 70), (1540, 130)])
def test_bfloat16_rounds_the_operands_and_nothing_else(dots, depth, columns):
    x, y = normal(150, depth), normal(depth, columns, seed=1)
    left = rounded(x) if dots.multiplies_pairs else x
    want = left.astype(float) @ rounded(y).astype(float)
    np.testing.assert_allclose(layer_of(y, "bfloat16")(x), want, atol=1e-5 * depth**0.5)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_row_depends_on_no_other_and_on_no_number_of_threads(dots, precision):
    x, layer = normal(150, 313), layer_of(normal(313, 70), precision)
    whole = layer(x)
    for count, rows in zip((1, 3, 7, 64), (1, 17, 150, 149), strict=True):
        with threads.limit(count):
            np.testing.assert_array_equal(layer(x[-rows:]), whole[-rows:])
    x[3, 0], x[4, 312], x[5, 100] = np.nan, np.inf, -np.inf
    got = layer(x)
    assert not np.isfinite(got[3:6]).any()
    np.testing.assert_array_equal(np.delete(got, [3, 4, 5], 0), np.delete(whole, [3, 4, 5], 0))


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_weight_that_is_not_finite_spoils_only_its_column(dots, precision):
    weight = normal(313, 70)
    weight[0, 1], weight[312, 69] = np.nan, np.inf
    is_finite = np.isfinite(layer_of(weight, precision)(normal(5, 313)))
    assert np.flatnonzero(~is_finite.any(0)).tolist() == [1, 69] and is_finite[:, 2:69].all()


@pytest.mark.parametrize("size", [13, 26, 64])
def test_attention_in_bfloat16(dots, size):
    offsets = np.cumsum([0, 1, 15, 0, 33, 193, 401])
    q, k, v = (rounded(normal(1, offsets[-1], 2, size, seed=seed)) for seed in range(3))
    bias = normal(1, offsets[-1])
    bias[0, -401:-200] = -np.inf
    inputs = q, k, v, bias, np.array(size**-0.5, np.float32), offsets
    vectors = paddle.static.InputSpec([1, None, 2, size], "bfloat16")
    attend = paddle.jit.to_static(Attention(), [vectors] * 3)
    got = attend(*map(fenced, inputs)).numpy()
    with threads.limit(64):
        np.testing.assert_array_equal(attend(*map(fenced, inputs)).numpy(), got)
    for start, stop in zip(offsets[:-1], offsets[1:], strict=True):  # noqa: RUF007
        parts = [torch.tensor(x[:, start:stop].astype(float)).transpose(1, 2) for x in (q, k, v)]
        mask = torch.tensor(bias[:, start:stop]).double()
        want = torch.nn.functional.scaled_dot_product_attention(*parts, mask).transpose(1, 2)
        np.testing.assert_allclose(got[:, start:stop].astype(float), want, 2.0**-8, 6e-3)


def test_a_step_in_bfloat16_has_nearly_float32s_gradients_and_rounds_no_weight(dots):
    weights = normal(45, 70) / 7, normal(70, 40) / 8, normal(40, 33) / 6
    layers = [nn.Linear(*x.shape, bias_attr=False) for x in weights]
    for layer, weight in zip(layers, weights, strict=True):
        layer.weight.set_value(weight)
    layers[2].weight.stop_gradient = True

    def step(x):
        layers[2](layers[1](layers[0](x).tanh()).tanh()).square().mean().backward()

    with changed("precision", Precision.BFLOAT16):
        paddle.jit.to_static(step)(fenced(x := normal(131, 45)))
    theirs = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in weights]
    hidden = ((torch.tensor(x).double() @ theirs[0]).tanh() @ theirs[1]).tanh()
    (hidden @ theirs[2]).square().mean().backward()
    for layer, want in zip(layers[:2], theirs, strict=False):
        error = np.linalg.norm(layer.weight.grad.numpy() - want.grad.numpy()) / want.grad.norm()
        assert 1e-4 < error < 1e-2
    np.testing.assert_array_equal(layers[2].weight.numpy(), weights[2])


@pytest.mark.parametrize(
    ("name", "features", "precision", "instruction"),
    [
        ("avx2", "+avx2,+fma,+avxvnni", "int8", r"vpdpbusd\t.*ymm"),
        ("avx512", "+avx512f,+avx512vl,+avx512bw,+avx512vnni", "int8", r"vpdpbusd\t.*zmm"),
        ("avx512", "+avx512f,+avx512vl,+avx512bw,+avx512bf16", "bfloat16", r"vdpbf16ps\t.*zmm"),
    ],
)
def test_each_instruction_compiles_for_a_cpu_that_has_it(name, features, precision, instruction):
    if "x86" not in choose().triple:
        pytest.skip("needs LLVM's x86 target")
    device = CpuDevice(name)
    device.isa = replace(choose(name), multiplies_pairs=True)
    with running_on(device), paddle.no_grad(), changed("precision", Precision(precision)):
        [segment] = paddle.jit.to_static(nn.Linear(64, 64).forward).plan(paddle.ones([9, 64])).parts
    target = replace(device.isa, cpu="x86-64-v3", features=features)
    machine, source = compiler.target_machine(target), kernel_source(segment.kernels[-1][0], target)
    assembly = machine.emit_assembly(compiler.optimised(source, machine))
    assert len(re.findall(instruction, assembly)) >= target.tile_rows * target.tile_vectors


def test_weights_share_slabs_that_go_with_the_last_of_them():
    def allocate():
        return [allocate_lasting(size) for size in (SMALLEST_KEPT + 1, 1 << 20, 2 * SLAB)]

    with ThreadPoolExecutor(1) as thread:  # Which starts with no slab.
        first, second, third = thread.submit(allocate).result()
    assert first.ctypes.data % HUGE_PAGE == third.ctypes.data % HUGE_PAGE == 0
    assert second.ctypes.data == first.ctypes.data + SMALLEST_KEPT + 64
    assert third.size == 2 * SLAB
    slab = weakref.ref(first.base)
    del first, second
    assert slab() is None
