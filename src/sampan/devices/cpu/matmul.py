"""The CPU's matrix product: blocks for the caches, around the register tile.

A task owns a block of the result. Each element is summed in order of depth by one task, so blocks
may follow the number of threads without changing a bit.
"""

from sampan.core.dtype import float32, int64
from sampan.devices.cpu.emitter import ELEMENTS_IN_TASK, cpu_emitter
from sampan.devices.cpu.tile import Tile, row_tiles, share
from sampan.kernels.buffers import Buffer, Sink
from sampan.kernels.loops import Position, is_one, lanes, parallel, serial, volume
from sampan.kernels.products import batch_axes, packed_matmul, result_row
from sampan.kernels.values import Index, Value, ceil_divide, greatest, least, select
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


def tuned_matmul(op: PackedMatmul, x: Buffer, panels: Buffer, result: Sink) -> None:
    emitter = cpu_emitter()
    isa, width = emitter.isa, op.width
    if width != isa.panel_width or x.dtype.wide is not float32:
        return packed_matmul(op, x, panels, result)

    batches, (rows, depth), columns = batch_axes(x, panels, result), x.shape[-2:], result.shape[-1]
    threads, panel_count = Value(emitter.threads, int64), ceil_divide(columns, width)
    row_blocks = ceil_divide(rows, BLOCK_ROWS)
    wanted = least(threads * TASKS_PER_THREAD, volume(result.shape) * depth // PRODUCTS_IN_TASK)
    groups = ceil_divide(wanted, greatest(volume(batches) * row_blocks, 1))
    groups = least(greatest(groups, ceil_divide(panel_count, BLOCK_COLUMNS // width)), panel_count)
    depth_blocks = greatest(ceil_divide(depth, BLOCK_DEPTH), 1)

    for *outer, row_block, group in parallel(*batches, row_blocks, groups, cost=ELEMENTS_IN_TASK):
        batch = tuple(outer)
        top, height = share(rows, row_blocks, row_block)
        first_panel, own_panels = share(panel_count, groups, group)
        sums = Buffer.local(float32, BLOCK_ROWS, BLOCK_COLUMNS + 16)  # Padded off a power of two.
        for depth_block in serial(0, depth_blocks):
            start, count = share(depth, depth_blocks, depth_block)
            staged = _staged(x, batch, top, height, start, count)
            for panel in serial(0, own_panels):
                here = (*batch, first_panel + panel)
                ahead = panels.offset((*batch, first_panel + panel + 1, start, 0))
                ahead = (
                    select(
                        panel + 1 < own_panels,
                        ahead,
                        select(
                            depth_block + 1 < depth_blocks,
                            panels.offset((*batch, first_panel, start + count, 0)),
                            panels.offset(
                                (
                                    *batch,
                                    share(panel_count, groups, (group + threads) % groups)[0],
                                    0,
                                    0,
                                )
                            ),
                        ),
                    )
                    * panels.dtype.bytes
                )
                pace = ceil_divide(
                    width * panels.dtype.bytes, greatest(ceil_divide(height, isa.tile_rows), 1)
                )
                for tile, first, tile_rows in row_tiles(height):

                    def left(i: int, k: Value) -> Value:
                        if staged:
                            return staged[tile, k, i]
                        return x[(*batch, top + first + i, start + k)]

                    def keep(i: int, j: Value, total: Value) -> None:
                        sums[first + i, panel * width + j] = total

                    Tile(
                        isa.tile_vectors,
                        count,
                        left,
                        right=lambda k, j: panels[(*here, start + k, j)],
                        initial=lambda i, j: sums.get(
                            (first + i, panel * width + j), depth_block > 0
                        ),
                        finish=keep,
                        each_step=lambda k: emitter.prefetch(
                            panels.memory, (ahead + (tile * count + k) * pace).handle
                        ),
                    ).run(tile_rows)

        left_edge = first_panel * width
        for i in serial(0, height):
            row = result_row(result, batch, top + i)
            for j in lanes(least(own_panels * width, columns - left_edge)):
                result[(*row, left_edge + j)] = sums[i, j]


def _staged(
    x: Buffer, batch: Position, top: Index, height: Index, start: Index, count: Index
) -> Buffer | None:
    """A copy of the left operand's block, tile by tile, unless it can be read well where it is."""
    if x.dtype is float32 and (is_one(x.strides[-1]) or is_one(x.shape[-1])):
        return None
    emitter = cpu_emitter()
    staged = Buffer.local(float32, BLOCK_ROWS // emitter.isa.tile_rows, BLOCK_DEPTH, STAGED_ROWS)
    for chunk in serial(0, count, 16):
        for tile, first, tile_rows in row_tiles(height):
            with emitter.vector(STAGED_ROWS) as i:
                for k in serial(chunk, least(chunk + 16, count)):
                    staged[tile, k, i] = x.get((*batch, top + first + i, start + k), i < tile_rows)
    return staged
