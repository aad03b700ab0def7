"""The op x dtype suite on each accelerator. Compiling takes the time, so most of it is slow."""

import numpy as np
import pytest

import sampan
from sampan import testing
from sampan.core.device import device_named
from sampan.core.dtype import bfloat16, float16, float32
from sampan.core.registry import OPS
from sampan.ops.arithmetic import Add
from tests.devices import on, slow

FLOATS = (float32, float16, bfloat16)
NAMED = {"binary_cross_entropy", "group_norm", "padded_attention", "scale", "gather", "sum"}
OF_THE_JOBS = {"attention", "bare_matmul", "group_order", "layer_norm", "push", "softmax", "tally"}


def by_op(is_quick):
    """An op's cases share a compilation. Those that are not quick are slow."""
    for number, op in enumerate(OPS):
        first = 1 + number % 2 if op.name in NAMED else number % 3
        turn = next((x for x in FLOATS[first:] if x in op.dtypes), op.dtypes[0])
        for quick, mark in ((True, ()), (False, pytest.mark.slow)):
            dtypes = [x for x in op.dtypes if is_quick(op.name, x, x is turn) == quick]
            if cases := [testing.Case(op, x) for x in dtypes]:
                yield pytest.param(cases, id="-".join([op.name, *map(format, dtypes)]), marks=mark)


@pytest.mark.parametrize("cases", list(by_op(lambda name, dtype, in_turn: in_turn)))
def test_plug_in(xpu, cases):
    testing.check(cases, xpu)


@pytest.mark.parametrize(
    "cases", list(by_op(lambda name, dtype, in_turn: in_turn and name in NAMED | OF_THE_JOBS))
)
def test_opencl(opencl, cases):
    testing.check(cases, opencl)


@pytest.mark.parametrize(
    "cases", list(by_op(lambda name, dtype, in_turn: in_turn and name in OF_THE_JOBS))
)
def test_simulated_cuda(simulated, cases):
    testing.check(cases, simulated, strided=cases[0].dtype is bfloat16)


@pytest.mark.parametrize("op", [x if x.name == "softmax" else slow(x) for x in OPS])
def test_opencl_with_threads_and_barriers(opencl_groups, op):
    testing.check(testing.Case(op, op.dtypes[0]), opencl_groups, strided=True)


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("case", testing.cases(), ids=str)
def test_real_gpu(gpu, case, strided):
    testing.check(case, gpu, strided=strided)


@on("xpu")
def test_the_suite_names_a_wrong_kernel(device, monkeypatch):
    target = device_named(device)
    monkeypatch.setattr(target, "target", target.target._replace(tuned={Add: lambda op, x, y: x}))
    monkeypatch.setattr(target, "_functions", {})
    with pytest.raises(AssertionError, match=r"Add\(\) of .* on xpu:0"):
        testing.check(testing.Case(Add, sampan.float32), device)


@on("simulated", "gpu")
def test_long_sorts_and_column_sums_are_shared_out(device):
    values = np.random.default_rng(0).integers(50, size=(700, 3)).astype(np.float32)
    function = sampan.jit.to_static(lambda x: (x[:, 0].argsort(), x.sum(0)))
    for rows in (700, 64, 1):
        order, sums = function(x := sampan.to_tensor(values[:rows], place=device))
        np.testing.assert_array_equal(order, values[:rows, 0].argsort(kind="stable"))
        np.testing.assert_array_equal(sums, values[:rows].sum(0))
    assert {"merge", "sequence_reduce"} <= set(function.plan(x).op_names())
