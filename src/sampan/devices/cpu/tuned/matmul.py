"""The CPU's matrix product: blocks for the caches, around the register tile.

A task owns a block of the result. Each element is summed in order of depth by one task, so blocks
may follow the number of threads without changing a bit. Every precision has the same loops: a step
of the depth is a 32-bit word of each operand, which holds one, two or four terms.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from sampan.core.dtype import DType, float32, int32
from sampan.devices.cpu import dots
from sampan.devices.cpu.emitter import cpu_emitter
from sampan.devices.cpu.memory import CACHE_LINE
from sampan.devices.cpu.tuned import tuned
from sampan.devices.cpu.tuned.operands import BLOCK_DEPTH, BLOCK_ROWS, Block, left_operand
from sampan.devices.cpu.tuned.tile import MultiplyAdd, Tile, row_tiles, share
from sampan.kernels.buffers import Buffer, Sink
from sampan.kernels.loops import each, is_one, lanes, parallel, serial, volume, when, workers
from sampan.kernels.products import batch_axes, packed_matmul, paired_matmul, result_row
from sampan.kernels.quantised import dequantised, quantised_matmul
from sampan.kernels.values import Index, Value, as_value, ceil_divide, fma, greatest, least, select
from sampan.ops.panels import PackedMatmul, PairedMatmul
from sampan.ops.quantised import TRAILER, QuantisedMatmul

BLOCK_COLUMNS = 256
# Enough tasks that a slow thread is made up for, unless each would be under a few microseconds.
TASKS_PER_THREAD = 8
STEPS_IN_TASK = 1 << 16
PREFETCH_LEFT = True
FEW_ROWS, SHALLOW_DEPTH = 32, 128


@tuned(PackedMatmul)
def tuned_matmul(op: PackedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    if op.width != cpu_emitter().isa.panel_width or x.dtype.wide is not float32:
        return packed_matmul(op, x, panels, result)
    Product(x, panels, result, x.shape[-1]).emit()


@tuned(PairedMatmul)
def tuned_paired_matmul(op: PairedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    if op.width != cpu_emitter().isa.panel_width:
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
        batches, rows = batch_axes(x, panels, self.result), x.shape[-2]
        width, panel_count = isa.panel_width, ceil_divide(self.result.shape[-1], isa.panel_width)
        depth_blocks = self._depth_blocks()
        row_blocks, groups = self._division(volume(batches), panel_count)
        # Sums outlive their tile only if the depth is taken in several blocks.
        is_deep = select(as_value(depth_blocks) > 1, 1, 0)
        shape = (isa.tile_rows, width) if is_one(depth_blocks) else (BLOCK_ROWS, BLOCK_COLUMNS + 16)

        for *batch, row_block, group in parallel(*batches, row_blocks, groups, cost=self._cost()):
            top, height = share(rows, row_blocks, row_block)
            first_panel, own_panels = share(panel_count, groups, group)
            end = first_panel + own_panels
            sums = Buffer.local(self.dtype, *shape)
            for depth_block in each(depth_blocks):
                start, depth = share(self.steps, depth_blocks, depth_block)
                block = Block(tuple(batch), top, height, start, depth)
                left = left_operand(x, block, panels.dtype.wide)
                deeper = as_value(depth_block + 1) < depth_blocks
                for panel in serial(first_panel, end):
                    # A thread's tasks are consecutive, so it knows which panel it will want next.
                    turns = deeper & (panel + 1 == end)
                    beyond = select(panel + 1 == panel_count, 0, panel + 1)
                    coming = (
                        select(turns, first_panel, beyond),
                        select(turns, start + depth, select(panel + 1 == end, 0, start)),
                    )
                    for tile, first, tall in row_tiles(height, self.tallest):
                        own = sums.moved(first * is_deep, (panel - first_panel) * width * is_deep)
                        self._tile(block, left, (tile, first, tall), panel, coming, own)
                        with when(~deeper):
                            for i, j, position in self._elements(block, first, tall, panel, isa.tile_vectors):
                                self.result[position] = self.finish(own[i, j], top + first + i, panel, j)

    def _depth_blocks(self) -> Index:
        """Few rows wait for memory. It rests during a step's first block and its last, so theirs
        are short."""
        many, few = (greatest(ceil_divide(self.steps, x), 1) for x in (BLOCK_DEPTH, SHALLOW_DEPTH))
        return 1 if is_one(few) else select(as_value(self.x.shape[-2]) > FEW_ROWS, many, few)

    def _cost(self) -> Index:
        rows, columns = self.x.shape[-2], self.result.shape[-1]
        return least(rows, BLOCK_ROWS) * least(columns, BLOCK_COLUMNS) * (self.steps + 1)

    def _division(self, matrices: Index, panel_count: Index) -> tuple[Index, Index]:
        """Into how many blocks of rows, and groups of panels. Rows are cut finely only as a last
        resort, since each block of them reads all the weights."""
        isa, rows, threads = cpu_emitter().isa, self.x.shape[-2], workers()
        work = volume(self.result.shape) * self.steps // STEPS_IN_TASK
        wanted, needed = (
            ceil_divide(least(threads * count, work), greatest(matrices, 1))
            for count in (TASKS_PER_THREAD, 2)
        )
        finest = least(ceil_divide(needed, greatest(panel_count, 1)), ceil_divide(rows, isa.tile_rows))
        row_blocks = greatest(ceil_divide(rows, BLOCK_ROWS), finest)
        fewest = ceil_divide(panel_count, BLOCK_COLUMNS // isa.panel_width)
        groups = greatest(ceil_divide(wanted, greatest(row_blocks, 1)), fewest)
        return row_blocks, least(groups, panel_count)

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

    def _elements(
        self, block: Block, first: Index, rows: Index, panel: Value, vectors: int
    ) -> Iterator[tuple[Value, Index, tuple[Index, ...]]]:
        """A tile's elements: the row and the column within it, and the position in the result."""
        edge = panel * cpu_emitter().isa.panel_width
        for count in self._widths(panel):
            for i in serial(0, rows):
                row = result_row(self.result, block.batch, block.top + first + i)
                for j in cpu_emitter().wide_lanes(count, vectors):
                    yield i, j, (*row, edge + j)

    def _tile(
        self,
        block: Block,
        left: Buffer,
        rows: tuple[Value, Index, Index],
        panel: Value,
        coming: tuple[Value, Value],
        sums: Buffer,
    ) -> None:
        """Add some rows times a panel into `sums`, and fetch their share of the `coming` panel."""
        isa, panels, (number, first, tall) = cpu_emitter().isa, self.panels, rows
        tiles = ceil_divide(block.height, self.tallest or isa.tile_rows)
        pace = ceil_divide(isa.panel_width, greatest(tiles, 1))
        lines = max(isa.panel_width * panels.dtype.bytes // CACHE_LINE, 1)
        ahead = panels.moved(*block.batch, *coming, number * block.depth * pace)
        own = panels.moved(*block.batch, panel, block.start, 0)
        rows_of_left = left.moved(first, 0)

        def keep(i: int, j: Value, total: Value) -> None:
            sums[i, j] = total

        def prefetch(k: Value, steps: int) -> None:
            # Few tiles must each fetch much, and then memory is the limit and not the loads.
            for part in range(count := max(steps * lines // 2, lines)):
                ahead.prefetch(0, k * pace + steps * pace * part // count)
            if PREFETCH_LEFT and steps > 1:
                for i in range(isa.tile_rows):
                    rows_of_left.prefetch((isa.tile_rows + i, k))

        tile = Tile(
            isa.tile_vectors,
            block.depth,
            left=lambda i, k: rows_of_left[i, k],
            right=lambda k, j: own[k, j],
            initial=lambda i, j: sums.get((i, j), as_value(block.start) > 0),
            finish=keep,
            prefetch=prefetch,
            multiply_add=self.multiply_add,
            dtype=self.dtype,
            tallest=self.tallest,
        )
        columns = self.result.shape[-1]
        rest = -(-(columns % isa.panel_width) // isa.lanes) if isinstance(columns, int) else 0
        if not 0 < rest < isa.tile_vectors:
            return tile.run(tall)
        for count in self._widths(panel):
            (tile if count == isa.panel_width else replace(tile, vectors=rest, unroll=1)).run(tall)
