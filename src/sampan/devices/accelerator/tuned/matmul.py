"""Matmul for a device with no library, and for the layouts that a library does not take."""

from sampan.kernels.buffers import Buffer, Sink
from sampan.kernels.loops import Variable, lanes_are_threads, parallel, serial, when
from sampan.kernels.values import Index, as_value, ceil_divide, fma, least
from sampan.ops.products import Matmul

ROWS = 4


def tiled_matmul(op: Matmul, x: Buffer, y: Buffer, result: Sink) -> None:
    """A thread keeps a tile of sums in registers, and reads the columns beside its neighbours'."""
    *batches, rows, columns = result.shape
    dtype, width = x.dtype.wide, 4 if lanes_are_threads() else 16
    across = ceil_divide(columns, width)
    is_whole = isinstance(columns, int) and not columns % width
    for *batch, down, tile in parallel(*batches, ceil_divide(rows, ROWS), across):

        def column(j: Index) -> Index:
            return tile + j * across if lanes_are_threads() else tile * width + j

        # A tile at an edge repeats the last row or column, and does not store the repeats.
        lefts = [least(down * ROWS + i, rows - 1) for i in range(ROWS)]
        rights = [column(j) if is_whole else least(column(j), columns - 1) for j in range(width)]
        sums = {(i, j): Variable(0, dtype) for i in range(ROWS) for j in range(width)}
        for k in serial(0, x.shape[-1]):
            down_left = [x[(*batch, row, k)] for row in lefts]
            along_right = [y[(*batch, k, each)] for each in rights]
            for (i, j), total in sums.items():
                total.value = fma(down_left[i], along_right[j], total.value)
        done = Buffer.local(dtype, ROWS, width)  # So that what follows is emitted only once.
        for at, total in sums.items():
            done[at] = total.value
        for row in serial(0, least(rows - down * ROWS, ROWS)):
            for place in serial(0, width):
                with when(as_value(column(place)) < columns):
                    result[(*batch, down * ROWS + row, column(place))] = done[row, place]
