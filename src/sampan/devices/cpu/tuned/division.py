"""How a matrix product is cut into tasks. No result depends on that."""

from collections.abc import Iterator
from typing import NamedTuple

from sampan.devices.cpu.emitter import MOST_IN_TASK, cpu_emitter
from sampan.devices.cpu.tuned.tile import share
from sampan.kernels.loops import Position, parallel, volume, workers
from sampan.kernels.values import Index, ceil_divide, greatest, least, select

# A block of the left operand is reread for every panel: 144 x 384 x 4 B = 216 KiB, which with two
# panels stays inside a 512 KiB L2.
BLOCK_ROWS = 144
BLOCK_DEPTH = 384
BLOCK_COLUMNS = 256
# Enough tasks that a slow thread is made up for, unless each would be under a microsecond.
TASKS_PER_THREAD, FEWEST_PER_THREAD = 16, 2
OWN_ROWS = 48
STEPS_IN_TASK = 1 << 16
# A task of several depths fetches its panels anew, which so many tiles have time for.
TILES_TO_FETCH = 7


class Task(NamedTuple):
    """Some rows of one batch, by some panels."""

    batch: Position
    top: Index
    height: Index
    first_panel: Index
    end_panel: Index
    # Its first tile's number among those that share the fetching of a panel, and their count.
    turn: Index
    turns: Index


def tasks(
    batches: Position, shape: tuple[Index, Index, Index], tallest: int, *, is_staged: bool
) -> Iterator[Task]:
    """The parallel loop. `shape` is the rows, the steps and the panels.

    Blocks of rows are cut into groups of panels and, if those are too few, into slices of rows.
    A thread's tasks are consecutive, so it mostly has all the slices that read one panel.
    """
    (rows, steps, panels), width = shape, cpu_emitter().isa.panel_width
    blocks = ceil_divide(rows, BLOCK_ROWS)
    # A thread that has rows of its own finds them in its cache, and leaves them for its next step.
    even = ceil_divide(blocks, workers()) * workers()
    blocks = select(even * OWN_ROWS <= rows, even, blocks)
    most = volume(batches) * rows * steps * panels * width // STEPS_IN_TASK
    wanted, needed = (
        ceil_divide(least(workers() * count, most), greatest(volume(batches) * blocks, 1))
        for count in (TASKS_PER_THREAD, FEWEST_PER_THREAD)
    )
    # Each group stages the left operand again.
    groups = greatest(needed if is_staged else wanted, ceil_divide(panels, BLOCK_COLUMNS // width))
    groups = least(groups, panels)
    tiles = ceil_divide(rows // greatest(blocks, 1), tallest)
    slices, fewest = (ceil_divide(x, greatest(groups, 1)) for x in (wanted, needed))
    is_shallow = isinstance(steps, int) and steps <= BLOCK_DEPTH
    slices = slices if is_shallow else greatest(least(slices, tiles // TILES_TO_FETCH), fewest)
    slices = greatest(least(slices, tiles), 1)

    cost = least(rows * steps * panels * width, MOST_IN_TASK)
    for *batch, block, group, part in parallel(*batches, blocks, groups, slices, cost=cost):
        start, length = share(rows, blocks, block)
        count = ceil_divide(length, tallest)
        first_tile, own_tiles = share(count, slices, part)
        top, bottom = (length * x // count for x in (first_tile, first_tile + own_tiles))
        first_panel, own_panels = share(panels, groups, group)
        turns = (first_tile, count) if is_shallow else (0, own_tiles)
        yield Task(
            tuple(batch), start + top, bottom - top, first_panel, first_panel + own_panels, *turns
        )
