"""Tensors beside guard pages."""

import ctypes
import mmap

import numpy as np

import sampan as paddle
from sampan.core.device import Array


def fenced(values, at_end=True):
    """A tensor that ends, or starts, at a page which it is a segmentation fault to touch."""
    page = mmap.PAGESIZE
    size = values.nbytes + -values.nbytes % page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for fence in (0, page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
    start = page + (size - values.nbytes if at_end else 0)
    placed = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    placed[...] = values
    return paddle.Tensor(Array.adopt(placed))


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)
