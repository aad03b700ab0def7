"""Sums of large inputs whose sizes are known, as those of eager calls are."""

import itertools
import math

from sampan.core.spec import Layout
from sampan.core.tensor import Tensor
from sampan.graph.ir import Graph, Input, Node
from sampan.ops.elementwise import cast, widen
from sampan.ops.reductions import Sum
from sampan.ops.views import Reshape

PART_ELEMENTS = 1 << 17  # Some ten microseconds of work.
LEAST_ROWS = 128  # In a part, so that the parts' sums are far fewer than the elements.


def share_long_sum(node: Node, graph: Graph) -> Tensor | None:
    """One task makes each result, so a sum with few is taken in parts and then over the parts.

    Where it is cut does not depend on the leading axes, and so no row's result does.
    """
    match node:
        case Node(Sum(axes=axes), [Node(Input(strides)) as source]) if axes:
            sizes = [dim for dim in source.shape if isinstance(dim, int)]
        case _:
            return None
    if len(sizes) < len(source.shape) or 0 in sizes:
        return None
    reduced = [axis in axes for axis in range(len(sizes))]
    if strides is None or Layout(source.shape, strides).is_dense:
        runs = itertools.groupby(range(len(sizes)), reduced.__getitem__)
        merged = [(kind, math.prod(sizes[axis] for axis in run)) for kind, run in runs]
        reduced, sizes = [kind for kind, _ in merged], [size for _, size in merged]
    first, *others = (axis for axis, kind in enumerate(reduced) if kind)
    x, before, after = Reshape(tuple(sizes))(Tensor(source)), sizes[:first], sizes[first + 1 :]
    rows = math.ceil(LEAST_ROWS / math.prod(sizes[axis] for axis in others))
    length = max(PART_ELEMENTS // math.prod(after), rows)
    if (parts := sizes[first] // length) < 2:
        fewer = len(sizes) < len(source.shape)
        return Reshape(node.shape)(Sum((first, *others))(x)) if fewer else None

    leading = [slice(None)] * first
    whole = Reshape((*before, parts, length, *after))(x[(*leading, slice(parts * length))])
    inside = tuple(axis + 1 for axis in (first, *others))
    total = Reshape(node.shape)(Sum((first,))(Sum(inside)(widen(whole))))
    if sizes[first] % length:
        rest = widen(x[(*leading, slice(parts * length, None))])
        total = total + Reshape(node.shape)(Sum((first, *others))(rest))
    return cast(total, x.dtype)
