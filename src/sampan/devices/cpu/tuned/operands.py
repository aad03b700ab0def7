"""A block of matmul's left operand, as the words that the tile broadcasts."""

from typing import NamedTuple

from sampan.core.dtype import DType, bfloat16, uint32
from sampan.devices.cpu.tuned.division import BLOCK_DEPTH, BLOCK_ROWS, Task
from sampan.kernels.buffers import LINE_BYTES, Buffer
from sampan.kernels.loops import is_one, lanes, serial
from sampan.kernels.products import paired_step
from sampan.kernels.values import Index, Value, least

# At a stride of 1 KiB, a block's 384 lines take most of the 512 that they can reach in such an L2.
CROWDING_STRIDE = 256
LINE_WORDS = LINE_BYTES // uint32.bytes


class Block(NamedTuple):
    """A task's rows, over some of the steps."""

    task: Task
    start: Index
    depth: Index


def is_staged(x: Buffer, word: DType) -> bool:
    """It is read where it is, unless it must be converted or its stride may crowd a few sets."""
    if x.dtype is word and isinstance(stride := x.strides[-1], int):
        return stride > 0 and not stride % CROWDING_STRIDE
    return word.is_float or x.dtype is word or not has_words(x)


def left_operand(x: Buffer, block: Block, word: DType) -> Buffer:
    """[rows, steps]"""
    ((batch, top, height, *_), start, steps), depth = block, x.shape[-1]
    is_paired = x.dtype is bfloat16 and not word.is_float
    if not is_staged(x, word):
        return (
            as_words(x.moved(*batch, top, 2 * start)) if is_paired else x.moved(*batch, top, start)
        )

    def step(i: Index, k: Index) -> Value:
        if is_paired:
            return paired_step(lambda term: x[(*batch, top + i, term)], start + k, depth)
        return x[(*batch, top + i, start + k)]

    if not is_one(x.strides[-1]):  # Its rows lie side by side, as in a weight's gradient.
        staged = Buffer.local(word, BLOCK_DEPTH, BLOCK_ROWS)
        for k in serial(0, steps):
            for i in lanes(height):
                staged[k, i] = step(i, k)
        return Buffer(staged.memory, word, staged.shape[::-1], staged.strides[::-1])
    terms = 2 if is_paired else 1
    staged = Buffer.local(
        x.dtype if is_paired else word, BLOCK_ROWS, terms * (BLOCK_DEPTH + LINE_WORDS)
    )
    count = least(terms * steps, depth - terms * start)
    for row in serial(0, height):
        for term in lanes(count):
            staged[row, term] = x[(*batch, top + row, terms * start + term)]
        staged[row, count] = 0  # The other half of an odd depth's last word.
    return as_words(staged) if is_paired else staged


def has_words(x: Buffer) -> bool:
    """Whether the rows of a 16-bit matrix, or of some heads' matrices, are whole 32-bit words."""
    sizes = x.shape[-1], x.strides[-2], x.strides[-3 if len(x.shape) > 3 else -2]
    return is_one(x.strides[-1]) and all(isinstance(n, int) and not n % 2 for n in sizes)


def as_words(x: Buffer) -> Buffer:
    return Buffer(x.memory, uint32, (x.shape[0], x.shape[1] // 2), (x.strides[0] // 2, 1))
