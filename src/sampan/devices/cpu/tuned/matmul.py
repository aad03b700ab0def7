"""The CPU's matrix product: blocks for the caches, around the register tile.

A task owns a block of the result. Each element is summed in order of depth by one task, so blocks
may follow the number of threads without changing a bit. Every precision has the same loops: a step
of the depth is a 32-bit word of each operand, which holds one, two or four terms.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from sampan.core.dtype import DType, bfloat16, float32, int32
from sampan.devices.cpu import dots
from sampan.devices.cpu.emitter import cpu_emitter
from sampan.devices.cpu.tuned import tuned
from sampan.devices.cpu.tuned.division import BLOCK_COLUMNS, BLOCK_DEPTH, BLOCK_ROWS, tasks
from sampan.devices.cpu.tuned.operands import LINE_WORDS, Block, is_staged, left_operand
from sampan.devices.cpu.tuned.tile import MultiplyAdd, Prefetch, Tile, row_tiles, share
from sampan.kernels.buffers import LINE_BYTES, Buffer, Sink
from sampan.kernels.loops import (
    Position,
    each,
    is_one,
    serial,
    when,
)
from sampan.kernels.products import batch_axes, packed_matmul, paired_matmul, result_row
from sampan.kernels.quantised import dequantised, quantised_matmul
from sampan.kernels.values import Index, Value, as_value, ceil_divide, fma, greatest, least, select
from sampan.ops.panels import PackedMatmul, PairedMatmul
from sampan.ops.quantised import TRAILER, QuantisedMatmul


@tuned(PackedMatmul)
def tuned_matmul(op: PackedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    if op.width != cpu_emitter().isa.panel_width or x.dtype.wide is not float32:
        return packed_matmul(op, x, panels, result)
    Product(x, panels, result, x.shape[-1]).emit()


@tuned(PairedMatmul)
def tuned_paired_matmul(op: PairedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    if op.width != cpu_emitter().isa.panel_width or x.dtype is not bfloat16:
        return paired_matmul(op, x, panels, result)
    Product(x, panels, result, panels.shape[-2], dots.dot_pairs).emit()


@tuned(QuantisedMatmul)
def tuned_quantised_matmul(op: QuantisedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    isa = cpu_emitter().isa
    if op.width != isa.panel_width:
        return quantised_matmul(op, x, panels, result)

    def finish(total: Value, row: Index, panel: Index, j: Index) -> Value:
        return dequantised(total, x, row, panels, (panel, j))

    # With no instruction, each vector of the panel takes two registers.
    tallest = None if dots.byte_instruction(isa) else isa.tile_rows - 2
    steps = x.shape[-1] - TRAILER
    Product(x, panels, result, steps, dots.dot_bytes, int32, finish, tallest).emit()


@dataclass
class Product:
    x: Buffer
    panels: Buffer
    result: Sink
    steps: Index
    multiply_add: MultiplyAdd = fma
    dtype: DType = float32  # Of the sums.
    # The result's element, from its sum, its row, its panel and its column there.
    finish: Callable[[Value, Index, Index, Index], Value] = lambda total, *_: total
    tallest: int | None = None

    def emit(self) -> None:
        x, panels, isa = self.x, self.panels, cpu_emitter().isa
        width, word = isa.panel_width, panels.dtype.wide
        shape = x.shape[-2], self.steps, ceil_divide(self.result.shape[-1], width)
        blocks = greatest(ceil_divide(self.steps, BLOCK_DEPTH), 1)
        batches, tallest = batch_axes(x, panels, self.result), self.tallest or isa.tile_rows

        for task in tasks(batches, shape, tallest, is_staged=is_staged(x, word)):
            # Sums outlive their tile only if the depth is taken in several blocks.
            room = (tallest, width) if is_one(blocks) else (BLOCK_ROWS, BLOCK_COLUMNS + LINE_WORDS)
            all_sums = Buffer.local(self.dtype, *room)
            for number in each(blocks):
                block = Block(task, *share(self.steps, blocks, number))
                left, is_last = left_operand(x, block, word), as_value(number + 1) == blocks
                for panel in serial(task.first_panel, task.end_panel):
                    coming = _coming(block, panel, shape[-1], is_last)
                    for tile, first, rows in row_tiles(task.height, tallest):
                        corner = first, (panel - task.first_panel) * width
                        sums = all_sums if is_one(blocks) else all_sums.moved(*corner)
                        own = left.moved(first, 0)
                        prefetch = self._prefetcher(block, tile, coming, own)
                        with when(is_last):
                            self._expect(task.batch, task.top + first, rows, panel)
                        self._multiply(block, own, rows, panel, sums, prefetch)
                        with when(is_last):
                            self._store(task.batch, task.top + first, rows, panel, sums)

    def _multiply(
        self,
        block: Block,
        left: Buffer,
        rows: Index,
        panel: Value,
        sums: Buffer,
        prefetch: Prefetch,
    ) -> None:
        isa, columns = cpu_emitter().isa, self.result.shape[-1]
        right = self.panels.moved(*block.task.batch, panel, block.start, 0)

        def keep(i: int, j: Value, total: Value) -> None:
            sums[i, j] = total

        tile = Tile(
            isa.tile_vectors,
            block.depth,
            left=lambda i, k: left[i, k],
            right=lambda k, j: right[k, j],
            initial=lambda i, j: sums.get((i, j), as_value(block.start) > 0),
            finish=keep,
            prefetch=prefetch,
            multiply_add=self.multiply_add,
            dtype=self.dtype,
            tallest=self.tallest,
        )
        rest = -(-(columns % isa.panel_width) // isa.lanes) if isinstance(columns, int) else 0
        if not 0 < rest < isa.tile_vectors:
            return tile.run(rows)
        for count in self._widths(panel):  # The last panel's tile is no wider than it need be.
            (tile if count == isa.panel_width else replace(tile, vectors=rest)).run(rows)

    def _prefetcher(self, block: Block, tile: Value, coming: Position, left: Buffer) -> Prefetch:
        """A tile fetches its share of the coming panel, evenly, and the next tile's rows."""
        isa, task = cpu_emitter().isa, block.task
        pace = ceil_divide(isa.panel_width, greatest(task.turns, 1))
        ahead = self.panels.moved(*task.batch, *coming, (task.turn + tile) * block.depth * pace)
        lines = max(isa.panel_width * self.panels.dtype.bytes // LINE_BYTES, 1)

        def prefetch(k: Value, steps: int) -> None:
            # A prefetch takes a load's slot. These skip no line if two tiles share the panel.
            for part in range(count := max(steps * lines // 2, lines)):
                ahead.prefetch(0, k * pace + steps * pace * part // count)
            if steps > 1 and is_one(left.strides[-1]):
                for i in range(isa.tile_rows):
                    left.prefetch((isa.tile_rows + i, k))

        return prefetch

    def _expect(self, batch: Position, top: Index, rows: Index, panel: Value) -> None:
        """Fetch the lines that a tile will store to. A shallow one would wait for them."""
        isa = cpu_emitter().isa
        for i in serial(0, rows):
            row = result_row(self.result, batch, top + i)
            for j in range(0, isa.panel_width, LINE_WORDS):
                self.result.prefetch((*row, panel * isa.panel_width + j))

    def _store(self, batch: Position, top: Index, rows: Index, panel: Value, sums: Buffer) -> None:
        """Between two tiles, so that the stores drain while the next one multiplies."""
        emitter = cpu_emitter()
        edge = panel * emitter.isa.panel_width
        for count in self._widths(panel):
            for i in serial(0, rows):
                row = result_row(self.result, batch, top + i)
                for j in emitter.wide_lanes(count, emitter.isa.tile_vectors):
                    self.result[(*row, edge + j)] = self.finish(sums[i, j], top + i, panel, j)

    def _widths(self, panel: Value) -> Iterator[Index]:
        """The panel's columns, in a branch for each number that they are known to be."""
        width, columns = cpu_emitter().isa.panel_width, self.result.shape[-1]
        if not isinstance(columns, int):
            yield least(columns - panel * width, width)
            return
        whole, rest = divmod(columns, width)
        for count, applies in ((width * bool(whole), panel < whole), (rest, panel == whole)):
            if count:
                with when(applies):
                    yield count


def _coming(block: Block, panel: Value, panels: Index, is_last: Value) -> Position:
    """The panel and the step that this thread will start from next, in this task or the next."""
    task = block.task
    is_end = panel + 1 == task.end_panel
    goes_deeper, beyond = is_end & ~is_last, select(panel + 1 == panels, 0, panel + 1)
    return (
        select(goes_deeper, task.first_panel, beyond),
        select(goes_deeper, block.start + block.depth, select(is_end, 0, block.start)),
    )
