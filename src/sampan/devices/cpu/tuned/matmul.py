"""The CPU's matrix product: blocks for the caches, around the register tile.

A task owns a block of the result. Each element is summed in order of depth by one task, so blocks
may follow the number of threads without changing a bit.
"""

from collections.abc import Callable
from typing import NamedTuple

from sampan.core.dtype import float32, int64
from sampan.devices.cpu.emitter import cpu_emitter
from sampan.devices.cpu.memory import CACHE_LINE
from sampan.devices.cpu.tuned import tuned
from sampan.devices.cpu.tuned.tile import Tile, row_tiles, share
from sampan.kernels.buffers import Buffer, Sink
from sampan.kernels.loops import Position, lanes, parallel, serial, volume
from sampan.kernels.products import batch_axes, packed_matmul, result_row
from sampan.kernels.values import Index, Value, as_value, ceil_divide, greatest, least, select
from sampan.ops.products import PackedMatmul

# A block of the left operand is reread for every panel: 144 x 384 x 4 B = 216 KiB, which with the
# sums and two panels stays inside a 512 KiB L2.
BLOCK_ROWS = 144
BLOCK_DEPTH = 384
BLOCK_COLUMNS = 128
# Enough tasks that a slow thread is made up for, unless each would be under a few microseconds.
TASKS_PER_THREAD = 4
PRODUCTS_IN_TASK = 1 << 17
STAGED_ROWS = 8  # A tile's rows, rounded up to a vector.
# At a stride of 1 KiB, a block's 384 lines take most of the 512 that they can reach in such an L2.
CROWDING_STRIDE = 256

# An element of the left operand, by its tile's number and first row, its row there, and its depth.
Left = Callable[[Value, Index, int, Value], Value]


class Block(NamedTuple):
    """What one sweep of the tile covers: some rows of one batch, over some of the depth."""

    batch: Position
    top: Index
    height: Index
    start: Index
    depth: Index


@tuned(PackedMatmul)
def tuned_matmul(op: PackedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    emitter, width = cpu_emitter(), op.width
    if width != emitter.isa.panel_width or x.dtype.wide is not float32:
        return packed_matmul(op, x, panels, result)

    batches, (rows, depth), columns = batch_axes(x, panels, result), x.shape[-2:], result.shape[-1]
    threads, panel_count = Value(emitter.threads, int64), ceil_divide(columns, width)
    row_blocks = ceil_divide(rows, BLOCK_ROWS)
    depth_blocks = greatest(ceil_divide(depth, BLOCK_DEPTH), 1)
    products = volume(result.shape) * depth
    wanted = least(threads * TASKS_PER_THREAD, products // PRODUCTS_IN_TASK)
    groups = ceil_divide(wanted, greatest(volume(batches) * row_blocks, 1))
    groups = least(greatest(groups, ceil_divide(panel_count, BLOCK_COLUMNS // width)), panel_count)

    cost = least(rows, BLOCK_ROWS) * least(columns, BLOCK_COLUMNS) * (depth + 1)
    for *batch, row_block, group in parallel(*batches, row_blocks, groups, cost=cost):
        top, height = share(rows, row_blocks, row_block)
        first_panel, own_panels = share(panel_count, groups, group)
        # Tasks are claimed in order, so this is where the thread is likeliest to go next.
        next_group, _ = share(panel_count, groups, (group + threads) % groups)
        sums = Buffer.local(float32, BLOCK_ROWS, BLOCK_COLUMNS + 16)  # Padded off a power of two.
        for depth_block in serial(0, depth_blocks):
            block = Block(tuple(batch), top, height, *share(depth, depth_blocks, depth_block))
            left = _left_operand(x, block)
            deeper = depth_block + 1 < depth_blocks
            for own in serial(0, own_panels):
                across = own + 1 < own_panels
                coming = (
                    select(across, first_panel + own + 1, select(deeper, first_panel, next_group)),
                    select(across, block.start, select(deeper, block.start + block.depth, 0)),
                )
                _sweep(block, left, panels, first_panel + own, coming, sums, own * width)

        edge = first_panel * width
        for i in serial(0, height):
            row = result_row(result, tuple(batch), top + i)
            for j in lanes(least(own_panels * width, columns - edge)):
                result[(*row, edge + j)] = sums[i, j]


def _sweep(
    block: Block,
    left: Left,
    panels: Buffer,
    panel: Value,
    coming: tuple[Value, Value],
    sums: Buffer,
    column: Value,
) -> None:
    """Add the block times one panel into `sums`, while the `coming` panel is fetched evenly."""
    isa = cpu_emitter().isa
    pace = ceil_divide(isa.panel_width, greatest(ceil_divide(block.height, isa.tile_rows), 1))
    parts = max(isa.panel_width * float32.bytes // CACHE_LINE, 1)  # Even one tile skips no line.
    for tile, first, rows in row_tiles(block.height):

        def keep(i: int, j: Value, total: Value) -> None:
            sums[first + i, column + j] = total

        def prefetch(k: Value) -> None:
            done = (tile * block.depth + k) * pace
            for part in range(parts):
                panels.prefetch((*block.batch, *coming, 0), done + pace * part // parts)

        Tile(
            isa.tile_vectors,
            block.depth,
            left=lambda i, k: left(tile, first, i, k),
            right=lambda k, j: panels[(*block.batch, panel, block.start + k, j)],
            initial=lambda i, j: sums.get((first + i, column + j), as_value(block.start) > 0),
            finish=keep,
            prefetch=prefetch,
        ).run(rows)


def _left_operand(x: Buffer, block: Block) -> Left:
    """Read it where it is, unless it must be widened or its stride may crowd a few cache sets."""
    batch, top, height, start, depth = block
    stride = x.strides[-1]
    if x.dtype is float32 and isinstance(stride, int) and (stride % CROWDING_STRIDE or not stride):
        return lambda tile, first, i, k: x[(*batch, top + first + i, start + k)]
    emitter = cpu_emitter()
    staged = Buffer.local(float32, BLOCK_ROWS // emitter.isa.tile_rows, BLOCK_DEPTH, STAGED_ROWS)
    for chunk in serial(0, depth, STAGED_ROWS):  # So few lines stay in L1 from tile to tile.
        for tile, first, rows in row_tiles(height):
            with emitter.vector(STAGED_ROWS) as i:
                for k in serial(chunk, least(chunk + STAGED_ROWS, depth)):
                    staged[tile, k, i] = x.get((*batch, top + first + i, start + k), i < rows)
    return lambda tile, first, i, k: staged[tile, k, i]
