"""From a scheduled group to a kernel's signature, and the words that it is launched with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sampan.core.op import Form
from sampan.core.size import Dim, Shape, identical, product
from sampan.core.spec import Layout
from sampan.graph.fusion import Group
from sampan.graph.ir import Node
from sampan.graph.strides import Place
from sampan.kernels.signature import Kernel, Member, Operand, Sizes
from sampan.ops.creation import Extent, Full


class Word(NamedTuple):
    """A size, or a byte offset within the memory of `owner`."""

    value: Dim
    owner: Node | None = None


def lower(
    group: Group, places: Mapping[Node, Place], arrays: Mapping[Node, int], generic: bool
) -> tuple[Kernel, list[Word]]:
    """Fixed sizes are compiled in; but if `generic`, only those that change how memory is walked.

    `arrays` numbers the values that have an array of their own. The others are in array 0.
    """
    words: list[Word] = []

    def size(dim: Dim) -> int | None:
        if isinstance(dim, int) and (not generic or dim in (0, 1)):
            return dim
        words.append(Word(dim))
        return None

    def sizes(shape: Shape) -> Sizes:
        return tuple(map(size, shape))

    loaded = group.operands
    tensors = [*loaded, *group.results]
    layouts = [places[node].layout for node in tensors]
    if all(n.op.form is Form.ELEMENTWISE or isinstance(n.op, Full | Extent) for n in group.members):
        layouts = _with_fewest_axes([layout.expanded(group.root.shape) for layout in layouts])

    operands = []
    for node, (shape, strides, offset) in zip(tensors, layouts, strict=True):
        owner, dtype = places[node].owner, node.spec.dtype
        words += Word(arrays.get(owner, 0)), Word(offset * dtype.bytes, owner)
        strides = tuple(0 if identical(d, 1) else s for d, s in zip(shape, strides, strict=True))
        operands.append(Operand(dtype, sizes(shape), sizes(strides)))

    members = []
    for node in group.members:
        inputs = tuple(
            len(tensors) + group.members.index(x) if group.computes(x, node) else loaded.index(x)
            for x in node.inputs
        )
        # Only loops ask for a shape. Leaving the others out lets more steps share a kernel.
        asked = group.anchor is not None and node in (group.anchor, *group.anchor.inputs)
        op = node.op.map_sizes(size)
        members.append(Member(op, inputs, node.spec.dtype, sizes(node.shape) if asked else ()))

    anchor = None if group.anchor is None else group.members.index(group.anchor)
    results = tuple(map(group.members.index, group.results))
    return Kernel(tuple(operands), tuple(members), anchor, results), words


def _with_fewest_axes(layouts: Sequence[Layout]) -> list[Layout]:
    """Merge neighbouring axes wherever all of these layouts, which have one shape, allow it."""
    merged = list(layouts)
    for axis in range(len(layouts[0].shape) - 1, 0, -1):
        shape = merged[0].shape
        joined = (*shape[: axis - 1], product(shape[axis - 1 : axis + 1]), *shape[axis + 1 :])
        attempts = [attempt for layout in merged if (attempt := layout.reshaped(joined))]
        if len(attempts) == len(merged):
            merged = attempts
    return merged
