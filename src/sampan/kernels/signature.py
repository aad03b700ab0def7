"""All that a kernel's code depends on. None stands for a size that it is given when launched."""

from typing import NamedTuple

from sampan.core.dtype import DType
from sampan.core.op import Op

Sizes = tuple[int | None, ...]


class Operand(NamedTuple):
    """A tensor in memory. Its words: an array's number, a byte offset, then each missing size."""

    dtype: DType
    shape: Sizes
    strides: Sizes


class Member(NamedTuple):
    """One op. Its words follow the operands': the sizes missing from the op, then from `shape`."""

    op: Op
    inputs: tuple[int, ...]  # Operands are numbered first, and members after them.
    dtype: DType
    shape: Sizes


class Kernel(NamedTuple):
    operands: tuple[Operand, ...]
    members: tuple[Member, ...]
    anchor: int | None  # The member that has loops of its own, if one has.
    results: tuple[int, ...]  # The members that are stored, in the last operands.
