"""Numbering 64-bit keys 0, 1, 2, ... in the order in which they are first met."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sampan.core.errors import UnsupportedError
from sampan.ranking.compiled import compiled, inlined

Keys = NDArray[np.uint64]
Numbers = NDArray[np.int32]
Array = TypeVar("Array", bound=NDArray[Any])

ABSENT = -1
MAX_KEYS = 2**31 - 1
CHUNK = 1 << 16


class KeyIndex:
    """Open addressing with linear probing. A bucket holds only a key's number, and a quarter to a
    half of the buckets are in use, so a key costs its own 8 bytes and 8 to 16 more."""

    def __init__(self) -> None:
        self._count = 0
        self._keys: Keys = np.empty(0, np.uint64)
        self._buckets: Numbers = np.full(1, ABSENT, np.int32)

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> Keys:
        return self._keys[: self._count]

    def add(self, keys: Keys) -> Numbers:
        """The number of each key. New ones take the next numbers."""
        numbers = np.empty(keys.shape, np.int32)
        flat_keys, flat_numbers = keys.ravel(), numbers.ravel()
        # Room is made for a whole chunk of new keys, so a small chunk wastes little on repeats.
        for start in range(0, keys.size, CHUNK):
            chunk = flat_keys[start : start + CHUNK]
            self._reserve(self._count + len(chunk))
            self._count = _add(self._buckets, self._keys, self._count, chunk, flat_numbers[start:])
        return numbers

    def find(self, keys: Keys) -> Numbers:
        """The number of each key, or `ABSENT`."""
        return _find(self._buckets, self._keys, keys.ravel()).reshape(keys.shape)

    def _reserve(self, count: int) -> None:
        if count > MAX_KEYS:
            raise UnsupportedError(
                f"A table holds at most {MAX_KEYS:,} keys. Leave out the columns whose values "
                "never repeat."
            )
        self._keys = with_room(self._keys, self._count, count)
        if 2 * count > len(self._buckets):
            self._buckets = np.full(1 << (2 * count - 1).bit_length(), ABSENT, np.int32)
            _add(self._buckets, self._keys, 0, self.keys, np.empty(self._count, np.int32))


def with_room(array: Array, used: int, needed: int) -> Array:
    """`array`, or a longer one that starts with its `used` rows. Spare pages stay untouched."""
    if needed <= len(array):
        return array
    longer: Array = np.empty_like(array, shape=(max(needed, 2 * len(array)), *array.shape[1:]))
    longer[:used] = array[:used]
    return longer


@inlined
def _probe(buckets: Numbers, known: Keys, key: np.uint64) -> int:
    """The bucket that holds the key, or the free one where it belongs."""
    mask = len(buckets) - 1
    # Callers' keys need not be hashes. The product's upper half spreads consecutive ones.
    half = np.uint64(32)
    bucket = int(np.int64((key ^ (key >> half)) * np.uint64(0x9E3779B97F4A7C15) >> half)) & mask
    while buckets[bucket] != ABSENT and known[buckets[bucket]] != key:
        bucket = (bucket + 1) & mask
    return bucket


@compiled
def _add(buckets: Numbers, known: Keys, count: int, keys: Keys, numbers: Numbers) -> int:
    for i, key in enumerate(keys):
        bucket = _probe(buckets, known, key)
        if buckets[bucket] == ABSENT:
            buckets[bucket] = count
            known[count] = key
            count += 1
        numbers[i] = buckets[bucket]
    return count


@compiled
def _find(buckets: Numbers, known: Keys, keys: Keys) -> Numbers:
    numbers = np.empty(len(keys), np.int32)
    for i, key in enumerate(keys):
        numbers[i] = buckets[_probe(buckets, known, key)]
    return numbers
