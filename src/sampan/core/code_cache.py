"""Compiled code kept on disk. A cache that is damaged or cannot be written only costs time."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from sampan.core.system import atomic_write, cache_folder

# An entry is a SHA-256 of its key and its code, and then the code.
FOLDER = "code-1"
CHECKSUM_BYTES = 32


def digest(*parts: str) -> str:
    """A key for everything that the code depends on."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:40]


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    path = cache_folder() / FOLDER / key
    with suppress(OSError):
        entry = path.read_bytes()
        if entry[:CHECKSUM_BYTES] == _checksum(key, code := entry[CHECKSUM_BYTES:]):
            return code
    code = build()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(path, durable=False) as file:
            file.write(_checksum(key, code) + code)
    return code


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
