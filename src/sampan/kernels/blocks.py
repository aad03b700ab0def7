"""Small matrices in a task's own memory, and their products. A device may do both its own way."""

from collections.abc import Callable
from dataclasses import dataclass

from sampan.core.dtype import DType
from sampan.kernels.buffers import Buffer
from sampan.kernels.loops import lanes, serial
from sampan.kernels.values import Index, Number, Value, fma

Matrix = Callable[[Index, Index], Value]
Start = Callable[[Index, Index], Number]


@dataclass
class Blocks:
    dtype: DType

    def padded(self, columns: int) -> int:
        """How many columns `multiply` reads and writes when it is asked for `columns`."""
        return columns

    def new(self, rows: int, columns: int) -> Buffer:
        # A line to spare in each row keeps a column's elements out of each other's cache sets.
        return Buffer.local(self.dtype, rows, self.padded(columns) + 16)

    def clear(self, block: Buffer, rows: Index, columns: int) -> None:
        for row in serial(0, rows):
            for column in lanes(self.padded(columns)):
                block[row, column] = 0

    def load(self, block: Buffer, rows: Index, columns: int, source: Matrix) -> None:
        for row in serial(0, rows):
            for column in lanes(columns):
                block[row, column] = source(row, column)
            for spare in lanes(self.padded(columns) - columns):
                block[row, columns + spare] = 0

    def load_transposed(self, block: Buffer, rows: Index, columns: int, source: Matrix) -> None:
        for column in serial(0, columns):
            for row in lanes(rows):
                block[column, row] = source(row, column)

    def multiply(
        self,
        result: Buffer,
        shape: tuple[Index, Index, Index],
        left: Matrix,
        right: Buffer,
        start: Start = lambda i, j: 0,
    ) -> None:
        """result = start + left @ right, given its rows, the depth, and its columns."""
        rows, depth, columns = shape
        for i in serial(0, rows):
            for j in lanes(columns):
                result[i, j] = start(i, j)
            for k in serial(0, depth):
                for j in lanes(columns):
                    result[i, j] = fma(left(i, k), right[k, j], result[i, j])
