"""Which matrix products a library can take, and in what terms."""

from collections.abc import Sequence
from typing import NamedTuple

from sampan.core.spec import Layout
from sampan.devices.driver import Matrix, Product
from sampan.kernels.signature import Kernel, Operand
from sampan.ops.products import BareMatmul

GREATEST = (1 << 31) - 1  # Libraries count in int32.


class Placed(NamedTuple):
    array: int
    byte_offset: int
    layout: Layout


def is_product(kernel: Kernel) -> bool:
    return type(kernel.members[0].op) is BareMatmul


def loose_rows(kernel: Kernel) -> list[int]:
    """Which words are a product's rows, if more rows would change nothing else about it."""
    if len(kernel.operands) != 3 or any(len(x.shape) != 2 for x in kernel.operands):
        return []
    left, right, result = kernel.operands
    open_sizes = [(*x.shape, *x.strides).count(None) for x in (left, right, result)]
    is_loose = open_sizes == [1, 0, 1] and left.shape[0] is None and left.strides[1] == 1
    # Each operand has two words before its sizes, and the op's own shape comes last.
    return [2, 7, 8] if is_loose else []


def product_of(kernel: Kernel, words: Sequence[int], arena_bytes: int) -> Product | None:
    """Its matrices hold arrays' numbers for buffers. None if a library cannot take it."""
    rest = iter(words)

    def placed(operand: Operand) -> Placed:
        array, offset = next(rest), next(rest)
        shape, strides = (tuple(next(rest) if n is None else n for n in x) for x in operand[1:])
        return Placed(array, offset, Layout(shape, strides))

    *inputs, result = map(placed, kernel.operands)
    left, right = (inputs[number] for number in kernel.members[0].inputs)
    *batch, rows, columns = map(int, result.layout.shape)
    dtype, batches, depth = kernel.operands[0].dtype, 1, int(left.layout.shape[-1])
    for size in batch:
        batches *= size
    if not all(0 < size <= GREATEST for size in (batches, rows, depth, columns)):
        return None
    if left.array == 0:  # It may have been given rows to spare.
        steps = zip(left.layout.shape, left.layout.strides, strict=True)
        last = sum((size - 1) * stride for size, stride in steps)
        if left.byte_offset + (last + 1) * dtype.bytes > arena_bytes:
            return None
    x, y, z = (_matrix(each, tuple(batch), batches) for each in (left, right, result))
    if x is None or y is None or z is None or z.is_transposed:
        return None
    return Product(dtype, batches, rows, depth, columns, x, y, z)


def _matrix(placed: Placed, batch: tuple[int, ...], batches: int) -> Matrix | None:
    shape = placed.layout.shape[-2:]
    if (layout := placed.layout.expanded((*batch, *shape)).reshaped((batches, *shape))) is None:
        return None
    between, *strides = map(int, layout.strides)
    for is_transposed in (False, True):
        order = -1 if is_transposed else 1
        (lines, length), (leading, step) = map(int, shape[::order]), strides[::order]
        leading = leading if lines > 1 else length
        if (step == 1 or length == 1) and length <= leading <= GREATEST and between >= 0:
            return Matrix(placed.array, placed.byte_offset, is_transposed, leading, between)
    return None
