"""Every declared op and its gradient on a device, against their references in float64."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sampan.core.autograd import leaf_gradients
from sampan.core.device import Array, Device, device_named
from sampan.core.dtype import (
    DType,
    DTypeName,
    HostArray,
    as_dtype,
    bfloat16,
    float16,
    float32,
    float64,
)
from sampan.core.mode import changed, no_grad
from sampan.core.op import Op
from sampan.core.place import Place, device_at
from sampan.core.public import import_all
from sampan.core.registry import OPS
from sampan.core.spec import Layout
from sampan.core.tensor import Tensor, to_tensor
from sampan.graph.ir import Graph, Input, Node, apply
from sampan.graph.rewrites.engine import as_node, building
from sampan.ops.elementwise import Cast
from sampan.ops.samples import Draw, Sample
from sampan.runtime.plan import Plan

import_all("sampan.ops")

TOLERANCE = {bfloat16: 1.6e-2, float16: 2e-3, float32: 1e-5, float64: 1e-12}
GRADIENT_ROUNDINGS = 4  # A gradient is made of several ops, each of which may round.


class Case(NamedTuple):
    op: type[Op]
    dtype: DType

    def __str__(self) -> str:
        return f"{self.op.name}-{self.dtype.name}"

    def samples(self) -> list[Sample]:
        generator = np.random.default_rng(zlib.crc32(self.op.name.encode()))
        return list(self.op.samples(Draw(self.dtype, generator)))


def cases(dtypes: Iterable[DTypeName] | None = None) -> list[Case]:
    """Each op in each dtype that it takes, or in each of these."""
    wanted = None if dtypes is None else set(map(as_dtype, dtypes))
    return [Case(op, x) for op in OPS for x in op.dtypes if wanted is None or x in wanted]


def check(case: Case | Iterable[Case], device: Place | str, *, strided: bool = False) -> None:
    """Raise an `AssertionError` that names the call if a result is wrong.

    Several cases are compiled together, which is quicker. Kernels take their sizes at run time, as
    in eager mode; or if `strided`, have them compiled in, and read inputs that are not dense.
    """
    target = device_at(device)
    calls = list(_calls([case] if isinstance(case, Case) else case, strided))
    graph = _graph(calls)
    arrays = [_placed(x, target, strided) for call in calls for x in call.given]
    results = iter(Plan(graph, target, generic=not strided)(arrays))
    for call in calls:
        for number, wanted in enumerate(_expected(call)):
            what = f"the gradient of input {call.differentiated[number - 1]} of " if number else ""
            name = f"{what}{call.op} of {[x.spec for x in call.inputs]} on {target.name}"
            # A gradient is a sum, whose error goes by its terms' size and not by its own.
            slack = GRADIENT_ROUNDINGS * np.abs(wanted).max(initial=1) if number else 1
            assert_close(next(results).read(), wanted, name, slack)


def assert_close(got: HostArray, wanted: HostArray, name: str, slack: float = 1) -> None:
    assert got.shape == wanted.shape, f"{name} is {got.shape}, not {wanted.shape}"
    if not (dtype := as_dtype(got.dtype)).is_float:
        np.testing.assert_array_equal(got, wanted.astype(got.dtype), name)
        return
    tolerance, got, wanted = TOLERANCE[dtype], got.astype(np.float64), wanted.astype(np.float64)
    np.testing.assert_allclose(got, wanted, tolerance, tolerance * slack, err_msg=name)


def widened(arrays: Iterable[HostArray]) -> list[HostArray]:
    """Inputs are rounded to their dtype first, so that only the op's own error is measured."""
    return [x.astype(np.float64) if as_dtype(x.dtype).is_float else x for x in arrays]


class _Call(NamedTuple):
    op: Op
    given: list[HostArray]  # The inputs; and if it has a gradient, the result's.
    inputs: list[Node]
    outputs: list[Node]  # The result, and then the gradients.
    differentiated: list[int]


def _graph(calls: Sequence[_Call]) -> Graph:
    return Graph(
        [x for call in calls for x in call.inputs], [x for call in calls for x in call.outputs]
    )


def graph_of(chosen: Iterable[Case], strided: bool = False) -> Graph:
    """What `check` runs, for a test that only compiles."""
    return _graph(list(_calls(chosen, strided)))


def _calls(chosen: Iterable[Case], strided: bool) -> Iterator[_Call]:
    def node(x: HostArray) -> Node:
        array = _placed(x, device_named("cpu"), strided)
        return Node(Input(array.layout.strides), (), array.spec)

    for case in chosen:
        for op, *given in case.samples():
            inputs = list(map(node, given))
            result = apply(op, *inputs)
            floats = [place for place, x in enumerate(inputs) if x.spec.dtype.is_float]
            if op.is_final or not (floats and result.spec.dtype.is_float):
                yield _Call(op, given, inputs, [result], [])
                continue
            pull = Draw(result.spec.dtype, np.random.default_rng(0))(*map(int, result.shape))
            inputs.append(node(pull))
            with building():
                grads = _gradients(op, list(map(Tensor, inputs)), floats)
            outputs = [result, *map(as_node, grads.values())]
            yield _Call(op, [*given, pull], inputs, outputs, list(grads))


def _gradients(op: Op, tensors: Sequence[Tensor], places: Sequence[int]) -> dict[int, Tensor]:
    *inputs, pull = tensors
    for place in places:
        inputs[place].stop_gradient = False
    with changed("records_gradients", True):
        result = op(*inputs)
    with no_grad():
        grads = leaf_gradients([(result, pull)], retain_graph=False)
    return {place: grads[inputs[place]] for place in places if inputs[place] in grads}


def _expected(call: _Call) -> list[HostArray]:
    """Gradients come from small eager calls, which sampan tests against finite differences."""
    wide = widened(call.given)
    with np.errstate(all="ignore"):
        result = np.asarray(call.op.reference(*wide[: len(call.outputs[0].inputs)]))
    if not call.differentiated:
        return [result]
    with changed("device", device_named("cpu")):
        op = replace(call.op, dtype=float64) if isinstance(call.op, Cast) else call.op
        grads = _gradients(op, list(map(to_tensor, wide)), call.differentiated)
    return [result, *(grad.numpy() for grad in grads.values())]


def _placed(values: HostArray, device: Device, strided: bool) -> Array:
    """If `strided`, as every other element of a larger array whose axes are reversed."""
    if not strided:
        return Array.adopt(values.copy(), device)
    whole = Array.adopt(np.ascontiguousarray(np.stack([values.T, values.T], axis=-1)), device)
    return Array(
        whole.storage, whole.spec.dtype, Layout(values.shape, whole.layout.strides[-2::-1], 1)
    )
