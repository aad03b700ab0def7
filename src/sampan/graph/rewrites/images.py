"""Rewrites that keep images channels-last from one convolution to the next, and spare passes."""

import dataclasses
import operator

from sampan.core.op import Form
from sampan.core.size import same_shape
from sampan.core.tensor import Tensor
from sampan.graph.ir import Graph, Input, Node, apply
from sampan.ops.reductions import Reduction, Sum
from sampan.ops.slicing import Concat, Slice
from sampan.ops.views import Expand, Reshape, Transpose
from sampan.ops.windows import Enlarge, Sliding

LONG_ROW = 16


def keep_channels_last(graph: Graph) -> Graph:
    """A convolution transposes its result to channels-first, and the next transposes it back.

    What lies between is done channels-last too, so that the transposes meet and cancel.
    """
    images: set[Node] = set()  # Those that are channels-last already.
    twins: dict[Node, Node] = {}  # The same values as a channels-first node, channels-last.
    for node in graph.nodes:
        if _is_channels_last(node, images, twins):
            images.add(node)
        elif (rank := len(node.shape)) > 2 and node.op == Transpose(_to_first(rank)):
            if node.inputs[0] in images:
                twins[node] = node.inputs[0]
        elif twin := _twin(node, twins):
            twins[node] = twin
    moved = (node for node in twins if not isinstance(node.op, Transpose))
    return graph.replaced({x: apply(Transpose(_to_first(len(x.shape))), twins[x]) for x in moved})


def _to_first(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))


def _to_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def _is_channels_last(node: Node, images: set[Node], twins: dict[Node, Node]) -> bool:
    """Tokens made from an image are not, though they are transposed as a 1-D image would be."""
    match node:
        case Node(Sliding()):
            return True
        case Node(Transpose(order), [x]) if order and order[-1] != len(order) - 1:
            return x in twins and order == _to_last(len(order))
    kept = (x in images and same_shape(x.shape[-1:], node.shape[-1:]) for x in node.inputs)
    return any(kept) and twins.keys().isdisjoint(node.inputs)


def _twin(node: Node, twins: dict[Node, Node]) -> Node | None:
    rank, op = len(node.shape), node.op
    leading = [x for x in node.inputs if x in twins and len(x.shape) == rank]
    if not leading:
        return None
    place, order = _to_first(rank), _to_last(rank)
    match op:
        case Reduction():
            op = dataclasses.replace(op, axes=tuple(sorted(place[axis] for axis in op.axes)))  # type: ignore[type-var]
        case Concat(axis):
            op = Concat(place[axis])
        case Slice(starts, steps, shape):
            op = Slice(*(tuple(each[axis] for axis in order) for each in (starts, steps, shape)))  # type: ignore[arg-type]
        case Expand(shape):
            op = Expand(tuple(shape[axis] for axis in order))
        case _ if op.form is not Form.ELEMENTWISE:
            return None

    def last(x: Node) -> Node:
        if x in leading or not x.shape:
            return twins.get(x, x)
        return apply(Transpose(order), apply(Reshape((1,) * (rank - len(x.shape)) + x.shape), x))

    return apply(op, *map(last, node.inputs), location=node.location)


def enlarge_in_place(node: Node, graph: Graph) -> Node | None:
    """Repeating rows, as nearest upsampling does, needs no copy before what reads them."""
    match node:
        case Node(Enlarge(outer), [Node(Enlarge(inner), [x])]):
            return apply(Enlarge(tuple(map(operator.mul, outer, inner))), x)
        case Node(Reshape(), [Node(Expand(grown), [Node(Reshape(spaced), [x])])]):
            if not x.spec.dtype.is_float or len(grown) != len(x.shape) + 1:
                return None
            for axis, times in enumerate(grown[1:-1]):
                before, after = x.shape[: axis + 1], x.shape[axis + 1 :]
                if (
                    isinstance(times, int)
                    and times > 1
                    and same_shape(spaced, (*before, 1, *after))
                ):
                    new = apply(Enlarge((*[1] * axis, times, *[1] * len(after))), x)
                    fits = same_shape(grown, (*before, times, *after))
                    return new if fits and same_shape(new.shape, node.shape) else None
    return None


def sum_rows_first(node: Node, graph: Graph) -> Tensor | None:
    """A sum over pixels has few results to share among threads, and rereads lines of the image.

    Rows are many, and each stays in cache while it is summed.
    """
    match node:
        case Node(Sum(axes=(*outer, width)), [x]) if outer and not isinstance(x.op, Input):
            wide = not isinstance(size := x.shape[width], int) or size >= LONG_ROW
            is_image = outer[0] <= 1 and width >= 2 and width < len(x.shape) - 1
            if wide and is_image and x.spec.dtype.wide is x.spec.dtype:
                return Sum(tuple(outer))(Sum((width,))(Tensor(x)))
    return None
