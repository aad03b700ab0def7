"""The generator that initial weights and the seeds of random streams are drawn from."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

_shared = np.random.default_rng()
_private: ContextVar[np.random.Generator] = ContextVar("generator")


def generator() -> np.random.Generator:
    return _private.get(_shared)


def seed(seed: int) -> None:
    """Make what is drawn from now on repeatable."""
    generator().bit_generator.state = np.random.default_rng(seed).bit_generator.state


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from a generator of the block's own, and leave the user's as it was."""
    token = _private.set(np.random.default_rng(seed))
    try:
        yield
    finally:
        _private.reset(token)
