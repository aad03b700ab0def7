"""Matmul and attention on each instruction set's tile, at awkward sizes and beside guard pages."""

import dataclasses
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sampan as paddle
from sampan.core.errors import IndexRangeError
from sampan.devices.cpu import compiler
from sampan.devices.cpu.isa import choose
from sampan.devices.cpu.program import kernel_source
from sampan.nn import functional as F
from sampan.ops.attention import Attention
from sampan.runtime import threads
from tests.cpu.guarded import fenced, normal

# Each side of a tile, a panel, and a block of rows, columns or depth.
SIZES = st.sampled_from([2, 3, 5, 6, 7, 13, 15, 16, 17, 63, 64, 65, 129, 144, 145, 385, 770])


@given(SIZES, SIZES, SIZES, st.booleans(), st.booleans(), st.booleans())
def test_matmul_of_any_size(isa, rows, depth, columns, transpose_x, transpose_y, at_end):
    x, y = normal(rows, depth), normal(depth, columns, seed=1)
    left, right = (
        fenced(x.T if transpose_x else x, at_end),
        fenced(y.T if transpose_y else y, at_end),
    )
    results = []
    for count in (1, 3, 64):
        with threads.limit(count):
            results.append(paddle.matmul(left, right, transpose_x, transpose_y).numpy())
    np.testing.assert_array_equal(results[1:], [results[0]] * 2)
    np.testing.assert_allclose(results[0], x.astype(float) @ y, atol=1e-5 * depth**0.5)


@pytest.mark.parametrize(("depth", "columns"), [(2, 2), (26, 312), (400, 3), (770, 65)])
def test_epilogue_with_fixed_widths_and_any_rows(isa, depth, columns):
    weight, bias = normal(depth, columns) / np.float32(depth**0.5), normal(columns)
    state = fenced(weight), fenced(bias)
    layer = paddle.jit.to_static(lambda x, rest: F.gelu(F.linear(x, *state)) + rest)
    x, rest = normal(300, depth), normal(300, columns, seed=1)
    want = torch.nn.functional.gelu(torch.tensor(x.astype(float) @ weight + bias)).numpy() + rest
    whole = layer(fenced(x), fenced(rest)).numpy()
    np.testing.assert_allclose(whole, want, atol=1e-5)
    for rows in [*range(14), 145]:
        part = layer(fenced(x[:rows]), fenced(rest[:rows]))
        np.testing.assert_array_equal(part.numpy(), whole[:rows])
    assert layer.plan(fenced(x), fenced(rest)).op_names() == ["pack", "packed_matmul+add+gelu+add"]


def attend(size):
    vectors = paddle.static.InputSpec([1, None, 2, size])
    return paddle.jit.to_static(Attention(), input_spec=[vectors] * 3)


@pytest.mark.parametrize("size", [1, 26, 64])
def test_attention_over_packed_sequences(isa, size):
    offsets = np.cumsum([0, 1, 15, 0, 16, 33, 193, 450])
    q, k, v = (normal(1, offsets[-1], 2, size, seed=seed) for seed in range(3))
    bias = normal(1, offsets[-1])
    bias[0, -450:-200] = -np.inf  # A whole block of keys with no weight.
    scale = np.array(size**-0.5, np.float32)
    got = attend(size)(*map(fenced, (q, k, v, bias, scale, offsets))).numpy()
    for start, stop in zip(offsets[:-1], offsets[1:], strict=True):  # noqa: RUF007
        parts = [torch.tensor(x[:, start:stop]).double().transpose(1, 2) for x in (q, k, v)]
        mask = torch.tensor(bias[:, start:stop]).double()
        want = torch.nn.functional.scaled_dot_product_attention(*parts, mask).transpose(1, 2)
        np.testing.assert_allclose(got[:, start:stop], want, atol=1e-5)


@pytest.mark.parametrize("offsets", [[0, 9], [-1, 8], [0, 5, 3, 8]])
def test_offsets_out_of_bounds_are_refused(isa, offsets):
    vectors = [normal(1, 8, 2, 26)] * 3
    inputs = *vectors, normal(1, 8), np.ones((), np.float32), np.array(offsets)
    with pytest.raises(IndexRangeError, match="offsets must rise from 0 to 8"):
        attend(26)(*map(fenced, inputs))


@pytest.mark.parametrize("width", [1, 7, 17, 100])
@pytest.mark.parametrize("at_end", [True, False])
def test_row_kernels_stay_inside_their_tensors(isa, width, at_end):
    x, table = normal(3, width), normal(5, width)
    tensor, weight = fenced(x, at_end), fenced(table[0], at_end)
    rows = fenced(np.array([4, 0, 4]), at_end)
    got = F.layer_norm(
        F.softmax(tensor) + fenced(table, at_end).gather(rows), width, weight, weight
    )
    inner = torch.tensor(x).double().softmax(-1) + torch.tensor(table[[4, 0, 4]])
    want = torch.nn.functional.layer_norm(inner, [width]).numpy() * table[0] + table[0]
    np.testing.assert_allclose(got.numpy(), want, atol=1e-5)
    for index in (-6, 5, 1 << 40):
        with pytest.raises(IndexRangeError, match=f"index {index}, but the table has 5 rows"):
            fenced(table, at_end).gather(paddle.to_tensor([0, index]))


@pytest.mark.parametrize(
    ("name", "cpu", "register"), [("avx2", "haswell", "ymm"), ("avx512", "skylake-avx512", "zmm")]
)
def test_tile_stays_in_registers_on_its_own_cpu(name, cpu, register):
    if "x86" not in compiler.llvm.get_process_triple():
        pytest.skip("needs LLVM's x86 target")
    target = dataclasses.replace(choose(name), cpu=cpu, features="")
    layer = paddle.nn.Linear(384, 384)
    with pytest.MonkeyPatch.context() as patch, paddle.no_grad():
        patch.setattr(paddle.core.device.current_device(), "isa", choose(name))
        [segment] = paddle.jit.to_static(layer.forward).plan(paddle.ones([9, 384])).parts
    [(kernel, _)] = segment.kernels
    machine = compiler.target_machine(target)
    assembly = machine.emit_assembly(compiler.optimised(kernel_source(kernel, target), machine))
    busiest = max(re.split(r"\n\.LBB\w+:", assembly), key=lambda block: block.count("vfmadd"))
    loop = busiest[: re.search(r"\n\tj\w+\t", busiest).start()]
    sums = set(re.findall(rf"vfmadd\w+ps\t.*%({register}\d+)\n", loop))
    assert len(sums) >= target.tile_rows * target.tile_vectors
    assert not re.search(rf"%{register}\d+, .*\(%r[sb]p\)", loop), "the tile spills"
