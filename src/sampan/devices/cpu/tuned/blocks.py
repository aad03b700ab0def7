"""Blocks that multiply and transpose in registers, and the kernels that use them."""

from sampan.core.dtype import float32
from sampan.core.op import Op
from sampan.devices.cpu.emitter import cpu_emitter
from sampan.devices.cpu.tuned import tuned
from sampan.devices.cpu.tuned.tile import Tile
from sampan.kernels.blocks import Blocks, Matrix, Start
from sampan.kernels.buffers import Buffer
from sampan.kernels.loops import lanes, serial
from sampan.kernels.registry import KERNELS
from sampan.kernels.values import Index, Value, ceil_divide, least
from sampan.ops.padded_attention import (
    AttentionKeyValueGradient,
    AttentionQueryGradient,
    AttentionStatistics,
    PaddedAttention,
)

SQUARE = 8


class TiledBlocks(Blocks):
    """Every tile is whole: its spare rows repeat the last, and its spare columns are padding."""

    def _vectors(self, columns: Index) -> int:
        """The width of a tile: the widest of those that pad the columns least."""
        isa = cpu_emitter().isa
        if not isinstance(columns, int):
            return isa.tile_vectors
        needed = max(-(-columns // isa.lanes), 1)
        return -(-needed // -(-needed // isa.tile_vectors))

    def padded(self, columns: int) -> int:
        return columns + -columns % (self._vectors(columns) * cpu_emitter().isa.lanes)

    def load_transposed(self, block: Buffer, rows: Index, columns: int, source: Matrix) -> None:
        panel, whole = cpu_emitter().isa.panel_width, columns - columns % SQUARE
        for row in serial(0, ceil_divide(rows, panel) * panel, SQUARE):
            own = [least(row + n, rows - 1) for n in range(SQUARE)]
            for column in serial(0, whole, SQUARE):
                with cpu_emitter().vector(SQUARE) as lane:
                    square = [source(each, column + lane) for each in own]
                    for n, vector in enumerate(cpu_emitter().transposed(square)):
                        block[column + n, row + lane] = vector
            for column in serial(whole, columns):
                for i in lanes(SQUARE):
                    block[column, row + i] = source(least(row + i, rows - 1), column)

    def multiply(
        self,
        result: Buffer,
        shape: tuple[Index, Index, Index],
        left: Matrix,
        right: Buffer,
        start: Start = lambda i, j: 0,
    ) -> None:
        (rows, depth, columns), isa = shape, cpu_emitter().isa
        vectors = self._vectors(columns)
        for edge in serial(0, columns, vectors * isa.lanes):
            for first in serial(0, rows, isa.tile_rows):
                own = [least(first + i, rows - 1) for i in range(isa.tile_rows)]

                def keep(i: int, j: Value, total: Value) -> None:
                    result[own[i], edge + j] = total

                Tile(
                    vectors,
                    depth,
                    left=lambda i, k: left(own[i], k),
                    right=lambda k, j: right[k, edge + j],
                    initial=lambda i, j: start(own[i], edge + j),
                    finish=keep,
                ).run(isa.tile_rows)


def _in_tiles(op: Op, *tensors: Buffer) -> None:
    KERNELS[type(op)](op, *tensors, way=TiledBlocks if tensors[0].dtype.wide is float32 else Blocks)


for _declaration in (
    PaddedAttention,
    AttentionStatistics,
    AttentionQueryGradient,
    AttentionKeyValueGradient,
):
    tuned(_declaration)(_in_tiles)
