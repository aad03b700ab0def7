"""Paddle's operators as ops of a graph, so that a rule can mix them with tensor arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sampan.core.dtype import DType, float32, int64
from sampan.core.op import Op
from sampan.core.size import Dim, Shape, Size
from sampan.core.spec import Spec
from sampan.core.tensor import Tensor
from sampan.formats.program_desc import AttributeType
from sampan.graph.ir import Node
from sampan.ops.creation import Extent, Full

# Nothing about a Python value says that Paddle stores it in 64 bits.
_TYPES = {
    ("arg_max", "axis"): AttributeType.l,
    ("arg_min", "axis"): AttributeType.l,
    ("assign_value", "fp64_values"): AttributeType.float64s,
    ("assign_value", "int64_values"): AttributeType.longs,
    ("assign_value", "values"): AttributeType.scalars,
    ("fill_constant", "shape"): AttributeType.longs,
    ("lookup_table_v2", "padding_idx"): AttributeType.l,
    ("uniform_random", "shape"): AttributeType.longs,
}


@dataclass(frozen=True)
class Call(Op):
    """One operator. Its node's value is the first of its results."""

    type: str
    slots: tuple[str, ...]  # Of each input.
    attributes: tuple[tuple[str, Any], ...]
    results: tuple[tuple[str, Spec], ...]
    name = "call"

    def check(self, *inputs: Spec) -> Spec:
        return self.results[0][1]

    def attribute_types(self) -> dict[str, int]:
        names = (name for name, _ in self.attributes if (self.type, name) in _TYPES)
        return {name: _TYPES[self.type, name] for name in names}


@dataclass(frozen=True)
class Further(Op):
    """Another result of the call that is its input."""

    place: int
    spec: Spec
    name = "further"

    def check(self, *inputs: Spec) -> Spec:
        return self.spec


def call(type: str, results: Spec | Mapping[str, Spec | list[Spec]], /, **arguments: Any) -> Tensor:
    """Arguments that are tensors, or lists of them, fill slots. The others are attributes.

    A lone spec is that of the slot `Out`. Of several results the first is returned.
    """
    slots: list[tuple[str, Tensor]] = []
    attributes: list[tuple[str, Any]] = []
    for name, value in arguments.items():
        items = value if isinstance(value, list | tuple) else [value]
        if items and isinstance(items[0], Tensor):
            slots += ((name, item) for item in items)
        else:
            attributes.append((name, tuple(value) if isinstance(value, list) else value))
    named = {"Out": results} if isinstance(results, Spec) else results
    made = [(slot, x) for slot, xs in named.items() for x in (xs if isinstance(xs, list) else [xs])]
    op = Call(type, tuple(slot for slot, _ in slots), tuple(attributes), tuple(made))
    return op(*(x for _, x in slots))


def operand(x: Tensor, type: str) -> Tensor | None:
    """The first input of the call that made x, if that is of this type."""
    match x.source:
        case Node(Call() as made, [first, *_]) if made.type == type:
            return Tensor(first)
    return None


def attribute(x: Tensor, name: str) -> Any:
    """That of the call which made x, or None."""
    match x.source:
        case Node(Call(attributes=attributes)):
            return dict(attributes).get(name)
    return None


def unreshaped(x: Tensor) -> Tensor:
    return x if (source := operand(x, "reshape2")) is None else source


def literal(x: Tensor) -> float | None:
    """The number that fills x, if the program says."""
    spelling = attribute(unreshaped(x), "str_value")
    return None if spelling is None else float(spelling) if x.dtype.is_float else int(spelling)


def number(dim: Dim, dtype: DType = int64) -> Tensor:
    """A size as a tensor of shape [1], which is how Paddle's operators take one."""
    return Extent(dim, dtype)().reshape([1]) if isinstance(dim, Size) else Full((1,), dtype, dim)()


def sizes(attribute: str, slot: str, dims: Sequence[Dim]) -> dict[str, Any]:
    """Arguments for sizes: an attribute, and the slot that overrides it if any of them varies."""
    varying = {slot: [*map(number, dims)]} if any(isinstance(d, Size) for d in dims) else {}
    return {attribute: declared(dims), **varying}


def converted(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype is dtype:
        return x
    # Paddle 2's `jit.load` reads `use_mkldnn` without asking whether it is there.
    settings = {"in_dtype": x.dtype, "out_dtype": dtype, "use_mkldnn": False}
    return call("cast", x.spec._replace(dtype=dtype), X=x, **settings)


def copied(x: Tensor) -> Tensor:
    return call("assign", x.spec, X=x)


def fenced(x: Tensor) -> Tensor:
    """x, copied unless it is float32, so that the operators on either side are not fused.

    Paddle's predictor would make one oneDNN operator of them, which has no other kernel.
    """
    return x if x.dtype is float32 else copied(x)


def declared(dims: Sequence[Dim]) -> tuple[int, ...]:
    return tuple(-1 if isinstance(dim, Size) else int(dim) for dim in dims)


def along(shape: Sequence[Dim], axis: int, dim: Dim) -> Shape:
    """The shape with another size on one axis."""
    return (*shape[:axis], dim, *shape[axis + 1 :])
