"""The elements of captured tensors that follow from shapes and literals alone.

Programs compute shapes in tensors. Such elements are kept as formulas through the ops that move
them and through integer arithmetic, so that one graph serves every size. Any other op fixes them.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan.core.dtype import HostArray, boolean
from sampan.core.errors import caller_location
from sampan.core.mode import CannotCapture
from sampan.core.op import Form
from sampan.core.size import Size, example, product, settle
from sampan.graph.ir import Input, Node, ancestors
from sampan.ops.creation import Extent

MOST_ELEMENTS = 4096

ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"floor_divide": operator.floordiv, "remainder": operator.mod, "negate": operator.neg},
    **{"maximum": max, "minimum": min, "cast": lambda x: x},
    **{"equal": operator.eq, "less": operator.lt, "less_equal": operator.le},
    "where": lambda condition, x, y: x if condition else y,
}


def fold(node: Node, known: dict[Node, HostArray]) -> HostArray:
    """The node's elements: an array of objects if any is a `Size`. `known` grows on the way."""
    needed = ancestors([node], known)
    if any(isinstance(x.op, Input) or example(product(x.shape)) > MOST_ELEMENTS for x in needed):
        raise CannotCapture(f"{caller_location()} needs a tensor's value in Python")
    for each in needed:
        known[each] = _evaluate(each, [known[x] for x in each.inputs])
    return _each(lambda x: settle(x) if isinstance(x, Size) else x, known[node])


def _evaluate(node: Node, inputs: list[HostArray]) -> HostArray:
    dtype = node.spec.dtype
    if isinstance(node.op, Extent) and not dtype.is_float:
        return _boxed(node.op.size)
    op = node.op.map_sizes(int)
    if any(x.dtype == object for x in inputs) and not dtype.is_float:
        if op.form is Form.VIEW or (op.name == "gather" and inputs[1].dtype != object):
            return _boxed(op.reference(*inputs))
        if op.name == "concat":
            return _boxed(op.reference(*(x.astype(object) for x in inputs)))
        if op.name in ARITHMETIC and (op.name != "cast" or dtype is not boolean):
            return _each(ARITHMETIC[op.name], *inputs)
    fixed = [
        _each(int, x).astype(source.spec.dtype.host) if x.dtype == object else x
        for x, source in zip(inputs, node.inputs, strict=True)
    ]
    return op.evaluate(fixed, dtype)


def _each(function: Callable[..., Any], *inputs: HostArray) -> HostArray:
    if all(x.dtype != object for x in inputs):
        return inputs[0]
    return _boxed(np.frompyfunc(function, len(inputs), 1)(*inputs))


def _boxed(elements: Any) -> HostArray:
    """NumPy gives a lone element bare, and would fix a size to make an array of it."""
    if isinstance(elements, np.ndarray):
        return elements
    box = np.empty((), object)
    box[()] = elements
    return box
