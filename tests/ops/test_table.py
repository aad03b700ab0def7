"""Every declared op, in every dtype, against its own reference in float64."""

import numpy as np
import pytest

import sampan
from sampan.core.device import current_device
from sampan.core.dtype import bfloat16, float64, int64
from sampan.core.op import Form, Op
from sampan.core.public import import_all
from sampan.core.registry import OPS
from sampan.graph.ir import Graph, Input, Node, apply
from sampan.kernels.registry import KERNELS
from sampan.runtime.plan import Plan
from sampan.testing.suite import Case, assert_close, widened

import_all("sampan.ops")
import_all("sampan.kernels")


def cases(quick):
    for declaration in OPS:
        for place, dtype in enumerate(declaration.dtypes):
            marks = () if place == 0 or dtype in quick else pytest.mark.slow
            yield pytest.param(declaration, dtype, id=f"{declaration.name}-{dtype}", marks=marks)


def samples(declaration, dtype):
    found = Case(declaration, dtype).samples()
    assert found
    return found


def assert_matches_reference(got, op, arrays):
    with np.errstate(all="ignore"):
        assert_close(got.numpy(), np.asarray(op.reference(*widened(arrays))), str(op))


def strided(values):
    """The same values, every other element of a larger tensor, with its axes reversed in memory."""
    spaced = sampan.to_tensor(np.stack([values.T, values.T], axis=-1))[..., 1]
    return spaced.transpose(range(values.ndim)[::-1])


@pytest.mark.parametrize(("declaration", "dtype"), list(cases(quick=(bfloat16, int64))))
def test_generic_kernel(declaration, dtype, monkeypatch):
    monkeypatch.setenv("SAMPAN_EAGER", "compiled")
    for op, *arrays in samples(declaration, dtype):
        assert_matches_reference(op(*map(sampan.to_tensor, arrays)), op, arrays)


@pytest.mark.parametrize(("declaration", "dtype"), list(cases(quick=())))
def test_kernel_with_fixed_sizes_on_strided_inputs(declaration, dtype):
    for op, *arrays in samples(declaration, dtype):
        inputs = [strided(x).array for x in arrays]
        nodes = [Node(Input(x.layout.strides), (), x.spec) for x in inputs]
        [result] = Plan(Graph(nodes, [apply(op, *nodes)]), current_device())(inputs)
        assert_matches_reference(sampan.Tensor(result), op, arrays)


@pytest.mark.parametrize("declaration", OPS, ids=lambda declaration: declaration.name)
def test_small_eager_call(declaration):
    for dtype in declaration.dtypes:
        for op, *arrays in samples(declaration, dtype):
            assert_matches_reference(op(*map(sampan.to_tensor, arrays)), op, arrays)


@pytest.mark.parametrize("declaration", OPS, ids=lambda declaration: declaration.name)
def test_gradient_matches_finite_differences(declaration):
    if declaration.gradient is Op.gradient:
        assert declaration.is_final or not any(
            op(*map(sampan.to_tensor, arrays)).dtype.is_float
            for op, *arrays in samples(declaration, declaration.dtypes[0])
            if any(x.dtype.kind == "f" for x in arrays)
        )
        return
    generator, checked = np.random.default_rng(0), 0
    for op, *arrays in samples(declaration, float64):
        inputs = [sampan.to_tensor(x, stop_gradient=x.dtype != np.float64) for x in arrays]
        result = op(*inputs)
        if result.dtype is not float64:
            continue
        upstream = np.asarray(generator.normal(size=result.shape))
        result.backward(sampan.to_tensor(upstream))
        for place, x in enumerate(inputs):
            if x.stop_gradient:
                continue
            assert x.grad.spec == x.spec
            direction = 1e-6 * generator.normal(size=x.shape)
            ahead, behind = (
                op.reference(*arrays[:place], np.asarray(moved), *arrays[place + 1 :])
                for moved in (arrays[place] + direction, arrays[place] - direction)
            )
            want = np.sum((ahead - behind) * upstream) / 2
            assert np.sum(x.grad.numpy() * direction) == pytest.approx(want, rel=1e-5, abs=1e-12)
            checked += 1
    assert checked


def test_every_op_that_does_work_has_a_kernel():
    assert set(KERNELS) == {each for each in OPS if each.form not in (Form.VIEW, Form.HOST)}
