"""Aligned host memory. Large blocks are kept for reuse, since fresh pages are slow to touch."""

import ctypes
import threading
import weakref
from collections.abc import Callable, Iterable

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.size import bucket
from sampan.kernels.buffers import LINE_BYTES

# Below this, the C library reuses memory by itself.
SMALLEST_KEPT = 1 << 17
MOST_KEPT = 1 << 28
MOST_BLOCKS = 32
HUGE_PAGE = 1 << 21
SLAB = 16 * HUGE_PAGE

_word_at, _HEADER = ctypes.c_size_t.from_address, object.__basicsize__
# Oldest first. Blocks come back in any thread, even in the midst of `_take`, so no lock is held:
# whoever pops a key owns the block.
_spare: dict[int, HostArray] = {}


def addresses(buffers: Iterable[HostArray]) -> list[int]:
    """NumPy's ABI has each right after the object's header. `ctypes.data` is ten times slower."""
    return [_word_at(id(memory) + _HEADER).value for memory in buffers]


def allocate(size: int) -> HostArray:
    if not SMALLEST_KEPT <= size <= MOST_KEPT // 2:
        return _fresh(size)
    block = _take(bucket(size))  # So that near sizes share blocks.
    # Through a memoryview, so that views of `lent` keep it alive, and not only the block.
    lent = np.frombuffer(block.data, np.uint8, size)
    weakref.finalize(lent, _keep, block).atexit = False
    return lent


class _Slab(threading.local):
    """The latest one that this thread has taken from, for as long as it has a tenant."""

    memory: Callable[[], HostArray | None] = staticmethod(lambda: None)
    used = 0


_slab = _Slab()


def allocate_lasting(size: int) -> HostArray:
    """Memory in huge pages, which spare the TLB and spread evenly over a cache's sets.

    NumPy asks for those for a large array. Most weights are smaller than one, and share a slab.
    """
    if size < SMALLEST_KEPT:
        return _fresh(size)
    slab = _slab.memory()
    if slab is None or _slab.used + size > slab.size:
        slab = np.empty(max(size, SLAB) + HUGE_PAGE, np.uint8)
        _slab.memory, _slab.used = weakref.ref(slab), -addresses([slab])[0] % HUGE_PAGE
    start = _slab.used
    _slab.used += size + -size % LINE_BYTES
    return slab[start : start + size]


def empty_pool() -> None:
    _spare.clear()


def _fresh(size: int) -> HostArray:
    memory = np.empty(size + LINE_BYTES, np.uint8)
    start = -addresses([memory])[0] % LINE_BYTES
    return memory[start : start + size]


def _take(size: int) -> HostArray:
    for key, block in reversed(_spare.copy().items()):
        if block.size == size and _spare.pop(key, None) is not None:
            return block
    return _fresh(size)


def _keep(block: HostArray) -> None:
    _spare[id(block)] = block
    total = 0
    for count, (key, spare) in enumerate(reversed(_spare.copy().items())):
        total += spare.size
        if total > MOST_KEPT or count >= MOST_BLOCKS:
            _spare.pop(key, None)
