"""The op x dtype x device table. No cell is written down: each is found by capturing a call."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from sampan.catalogue.examples import EXAMPLES, Inputs
from sampan.core.device import device_named
from sampan.core.dtype import DType, bfloat16, float16, float32, float64
from sampan.core.errors import DTypeError
from sampan.core.mode import CannotCapture, changed
from sampan.core.op import Form, Op
from sampan.core.public import import_all
from sampan.core.registry import OPS
from sampan.core.tensor import Tensor
from sampan.graph.capture import Capture
from sampan.graph.ir import ancestors
from sampan.jit.trace import is_tensor
from sampan.jit.trees import flatten
from sampan.kernels.registry import KERNELS

import_all("sampan.ops")
import_all("sampan.kernels")

DTYPES = (float64, float32, bfloat16, float16)


class Kind(StrEnum):
    GENERATED = "generated"  # One kernel, or a view that kernels read through.
    COMPOSED = "composed"  # Several of those, which a plan fuses.
    REFERENCE = "reference"  # NumPy, in whole or in part.
    MISSING = "-"


class Row(NamedTuple):
    name: str
    primitive: type[Op] | None  # None for a public function.
    cells: dict[tuple[str, DType], Kind]


def rows(devices: Sequence[str] = ("cpu",)) -> Iterator[Row]:
    """Public functions, and then the primitives that they are made of."""
    for name in sorted(EXAMPLES, key=lambda name: (name.rpartition(".")[0], name)):
        yield Row(name, None, _on_each(devices, {x: _function_kind(name, x) for x in DTYPES}))
    for each in sorted(OPS, key=lambda each: each.name):
        kinds = {x: _primitive_kind(each) if x in each.dtypes else Kind.MISSING for x in DTYPES}
        if set(kinds.values()) != {Kind.MISSING}:
            yield Row(each.__name__, each, _on_each(devices, kinds))


def results_of(name: str, inputs: Inputs) -> list[Tensor]:
    function, example = EXAMPLES[name]
    results: list[Tensor] = []
    flatten(example(function, inputs), is_tensor, results)
    return results


def _on_each(devices: Sequence[str], kinds: dict[DType, Kind]) -> dict[tuple[str, DType], Kind]:
    """A kernel is written once, so every device has it."""
    return {(device, dtype): kind for device in devices for dtype, kind in kinds.items()}


def _primitive_kind(declaration: type[Op]) -> Kind:
    is_generated = declaration in KERNELS or declaration.form is Form.VIEW
    return Kind.GENERATED if is_generated else Kind.REFERENCE


def _function_kind(name: str, dtype: DType) -> Kind:
    try:
        with changed("device", device_named("cpu")), changed("capture", capture := Capture()):
            nodes = ancestors(map(capture.node_of, results_of(name, Inputs(dtype))))
    except DTypeError:
        return Kind.MISSING
    except CannotCapture:
        return Kind.REFERENCE
    work = [type(node.op) for node in nodes if node.inputs and node.op.form is not Form.VIEW]
    if Kind.REFERENCE in map(_primitive_kind, work):
        return Kind.REFERENCE
    # In a graph, some functions with a kernel of their own prefer arithmetic that fuses.
    has_kernel = any(each.name == name.rpartition(".")[2] for each in KERNELS)
    return Kind.GENERATED if has_kernel or len(work) <= 1 else Kind.COMPOSED
