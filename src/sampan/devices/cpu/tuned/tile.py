"""The register tile that matmul and attention spend their time in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sampan.core.dtype import DType, float32
from sampan.devices.cpu.emitter import cpu_emitter
from sampan.kernels.loops import Variable, serial, when
from sampan.kernels.values import Index, Number, Value, ceil_divide, fma, greatest

MultiplyAdd = Callable[[Value, Value, Value], Value]
Prefetch = Callable[[Value, int], None]  # Called before so many steps from k on.


@dataclass
class Tile:
    """sums[row, column] = initial + the sum over k, in order, of left(row, k) * right(k, column).

    The sums stay in registers. Each step loads `vectors` of the right operand and broadcasts one
    number of the left for each row, so the left operand may have any strides.
    """

    vectors: int
    depth: Index
    left: Callable[[int, Value], Value]
    right: Callable[[Value, Value], Value]
    initial: Callable[[int, Value], Number]
    finish: Callable[[int, Value, Value], None]
    prefetch: Prefetch = lambda k, steps: None
    lanes: int | None = None  # Of a vector, if fewer than the widest has.
    unroll: int | None = None
    multiply_add: MultiplyAdd = fma
    dtype: DType = float32  # Of the sums.
    tallest: int | None = None  # If it has fewer rows than the instruction set's.

    def run(self, rows: Index) -> None:
        """Emit the tile for each number of rows that `rows` may be."""
        if isinstance(rows, int):
            return self._emit(rows)
        for count in range(self.tallest or cpu_emitter().isa.tile_rows, 0, -1):
            with when(rows == count):
                self._emit(count)

    def _emit(self, rows: int) -> None:
        isa = cpu_emitter().isa
        width = self.lanes or isa.lanes
        # Unrolling spares the loop's own instructions, which matters only for a tall, busy tile.
        unroll = self.unroll or (4 if rows >= (self.tallest or isa.tile_rows) - 1 else 1)
        with cpu_emitter().vector(width) as lane:
            columns = [lane + vector * width for vector in range(self.vectors)]
            sums = [
                [Variable(self.initial(i, j), self.dtype) for j in columns] for i in range(rows)
            ]

            def step(k: Value) -> None:
                right = [self.right(k, column) for column in columns]
                for row, totals in enumerate(sums):
                    left = self.left(row, k)
                    for total, vector in zip(totals, right, strict=True):
                        total.value = self.multiply_add(left, vector, total.value)

            unrolled = self.depth // unroll * unroll
            for k in serial(0, unrolled, unroll):
                self.prefetch(k, unroll)
                for ahead in range(unroll):
                    step(k + ahead)
            if unroll > 1:
                for k in serial(unrolled, self.depth):
                    step(k)
            for row, totals in enumerate(sums):
                for column, total in zip(columns, totals, strict=True):
                    self.finish(row, column, total.value)


def share(total: Index, parts: Index, part: Index) -> tuple[Index, Index]:
    """The start and length of one of `parts` nearly equal shares."""
    parts = greatest(parts, 1)
    start = total * part // parts
    return start, total * (part + 1) // parts - start


def row_tiles(rows: Index, tallest: int | None = None) -> Iterator[tuple[Value, Index, Index]]:
    """Each tile's number, first row and rows. 16 rows go as 5, 5, 6: a tile of 2 would idle."""
    tiles = ceil_divide(rows, tallest or cpu_emitter().isa.tile_rows)
    for tile in serial(0, tiles):
        yield tile, *share(rows, tiles, tile)
