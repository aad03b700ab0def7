"""The CPU's convolution: the matmul's register tile, on patches that are never written out.

Element k of patch i lies at `starts[i] + steps[k]` in the image, whatever the window and strides.
A task fills those two small tables, and the tile reads the image through them.
"""

from collections.abc import Callable

from sampan.core.dtype import float32, int64
from sampan.devices.cpu.emitter import cpu_emitter
from sampan.devices.cpu.tuned import tuned
from sampan.devices.cpu.tuned.division import BLOCK_DEPTH
from sampan.devices.cpu.tuned.tile import Tile, share
from sampan.kernels.buffers import Buffer, Sink
from sampan.kernels.loops import each, is_one, lanes, parallel, serial, sizes, volume
from sampan.kernels.products import stretch
from sampan.kernels.values import Index, Value, as_value, ceil_divide, greatest, least
from sampan.kernels.windows import packed_convolve, pixel_under
from sampan.ops.filters import PackedConvolve

# Convolutions are often shallow, so the epilogue is much of their time and the sums should stay in
# L1: 48 rows x 12 vectors x 32 B = 18 KiB. Every tile's height divides 48, and its width 12.
BLOCK_ROWS = 48
BLOCK_VECTORS = 12
TALLEST_TILE = 8  # Each row's address takes one of the 16 integer registers.
PRODUCTS_PER_ELEMENT = 16  # Products that take as long as an element of other kernels' work.


@tuned(PackedConvolve)
def tuned_convolve(op: PackedConvolve, x: Buffer, panels: Buffer, result: Sink) -> None:
    isa, width = cpu_emitter().isa, op.width
    vectors, most_sums = -(-width // isa.lanes), isa.tile_rows * isa.tile_vectors
    if x.dtype is not float32 or width % vectors or vectors > most_sums // 4:
        return packed_convolve(op, x, panels, result)

    (groups, panel_count, depth, _), [outputs] = panels.shape, sizes([op.outputs])
    inputs, rows = depth // volume(op.window.size), volume(result.shape[:-1])
    tile_rows = min(most_sums // vectors, TALLEST_TILE)
    most_panels = BLOCK_VECTORS // vectors
    block_panels = min(panel_count, most_panels) if isinstance(panel_count, int) else most_panels
    block_rows = BLOCK_ROWS * min(most_panels // max(block_panels, 1), 4)
    parts = ceil_divide(panel_count, most_panels)
    depth_blocks = greatest(ceil_divide(depth, BLOCK_DEPTH), 1)
    image = Buffer(x.memory, float32, (volume(x.shape),), (1,))

    cost = least(rows, block_rows) * block_panels * width * (depth // PRODUCTS_PER_ELEMENT + 1)
    for block, group, part in parallel(ceil_divide(rows, block_rows), groups, parts, cost=cost):
        top = block * block_rows
        height = least(rows - top, block_rows)
        first_panel, own_panels = share(panel_count, parts, part)
        starts = Buffer.local(int64, block_rows)
        for i, (n, *place) in stretch(result.shape[:-1], top, height):
            corner = pixel_under(op, place, [0] * len(place))
            starts[i] = x.offset((n, *corner, group * inputs))

        sums = Buffer.local(float32, block_rows, max(block_panels, 1) * width)
        for depth_block in each(depth_blocks):
            start, count = share(depth, depth_blocks, depth_block)
            step = _steps(op, x, inputs, start, count)
            for own in each(own_panels):

                def tile(first: Value, tall: int) -> None:
                    corners = [starts[first + i] for i in range(tall)]

                    def initial(i: int, j: Value) -> Value | float:
                        if is_one(depth_blocks):
                            return 0.0
                        return sums.get((first + i, own * width + j), as_value(start) > 0)

                    def keep(i: int, j: Value, total: Value) -> None:
                        sums[first + i, own * width + j] = total

                    Tile(
                        vectors,
                        count,
                        left=lambda i, k: image[corners[i] + step(k)],
                        right=lambda k, j: panels[group, first_panel + own, start + k, j],
                        initial=initial,
                        finish=keep,
                        lanes=width // vectors,
                        unroll=min(tall, 2),
                    ).run(tall)

                whole = height // tile_rows * tile_rows
                for first in serial(0, whole, tile_rows):
                    tile(first, tile_rows)
                for first in serial(whole, height):
                    tile(first, 1)

        edge = first_panel * width
        for i, row in stretch(result.shape[:-1], top, height):
            for j in lanes(least(own_panels * width, outputs - edge)):
                result[(*row, group * outputs + edge + j)] = sums[i, j]


def _steps(
    op: PackedConvolve, x: Buffer, inputs: Index, start: Index, count: Index
) -> Callable[[Value], Value]:
    """How far from a patch's corner each of its elements lies, counted from element `start`."""
    if volume(op.window.size) == 1:
        return lambda k: (start + k) * x.strides[-1]
    steps = Buffer.local(int64, BLOCK_DEPTH)
    for k, (*taps, channel) in stretch((*op.window.size, inputs), start, count):
        pixel = [tap * gap for tap, gap in zip(taps, op.window.dilations, strict=True)]
        steps[k] = x.offset((0, *pixel, channel))
    return lambda k: steps[k]
