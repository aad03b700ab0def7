"""Masks that are made by multiplying a token mask with itself, as ERNIE 1.x makes them."""

from typing import NamedTuple

from sampan.core.size import identical, product, same_shape
from sampan.core.tensor import Tensor
from sampan.graph.ir import Node
from sampan.ops import zeros
from sampan.ops.arithmetic import Add, Divide, Multiply, Subtract
from sampan.ops.elementwise import Cast
from sampan.ops.products import Matmul
from sampan.ops.views import Reshape


class Factors(NamedTuple):
    """mask[query, key] = gate[query] * bias[key] + (1 - gate[query]) * floor."""

    gate: Tensor
    bias: Tensor
    floor: Tensor


def factored(mask: Node) -> Factors | None:
    """An affine function f of column * row is column * f(row) + (1 - column) * f(0)."""
    if not mask.spec.dtype.is_float:
        return None
    match mask:
        case Node(Matmul() | Multiply(), [x, y]) if _is_outer(x, y):
            return Factors(Tensor(x), Tensor(y), zeros([], mask.spec.dtype))
        case Node(Multiply(), [x, y]) if _is_outer(y, x):
            return Factors(Tensor(y), Tensor(x), zeros([], mask.spec.dtype))
        case Node(Reshape(), [x]) if same_shape(x.shape[-2:], mask.shape[-2:]):
            if (inner := factored(x)) and same_shape(inner.bias.shape[:-2], x.shape[:-2]):
                return inner._replace(bias=Reshape((*mask.shape[:-2], 1, x.shape[-1]))(inner.bias))
        case Node(Cast(), [x]) if inner := factored(x):
            return Factors(*map(mask.op, inner))
        case Node(Add() | Subtract() | Multiply() | Divide() as op, [x, y]):
            if _is_number(y) and (inner := factored(x)):
                return Factors(inner.gate, *(op(each, Tensor(y)) for each in inner[1:]))
            if _is_number(x) and not isinstance(op, Divide) and (inner := factored(y)):
                return Factors(inner.gate, *(op(Tensor(x), each) for each in inner[1:]))
    return None


def _is_outer(column: Node, row: Node) -> bool:
    if not len(column.shape) == len(row.shape) >= 3:
        return False
    *batch, length, one = column.shape
    return identical(one, 1) and same_shape(row.shape, (*batch, 1, length))


def _is_number(x: Node) -> bool:
    return identical(product(x.shape), 1)
