"""The generator that initial weights and the seeds of random streams are drawn from."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np

from sampan.core.device import Array
from sampan.core.dtype import HostArray
from sampan.core.tensor import Tensor

_shared = np.random.default_rng()
_private: ContextVar[np.random.Generator] = ContextVar("generator")


def generator() -> np.random.Generator:
    return _private.get(_shared)


@cache
def stream() -> Tensor:
    """The uint64[1] counter of random ops. It is state, so a captured function can advance it."""
    return Tensor(Array.adopt(_first_count(None)))


def _first_count(seed: int | None) -> HostArray:
    return np.random.SeedSequence(seed, spawn_key=[1]).generate_state(1, np.uint64)


def seed(seed: int) -> None:
    """Make what is drawn from now on repeatable."""
    seed = int(seed) % 2**64
    generator().bit_generator.state = np.random.default_rng(seed).bit_generator.state
    stream().array.write(_first_count(seed))


def get_rng_state(device: object = None) -> list[Any]:
    """What `set_rng_state` takes to draw the same again. `save` can hold it."""
    return [{"generator": generator().bit_generator.state, "stream": stream().tolist()}]


def set_rng_state(state_list: list[Any], device: object = None) -> None:
    [state] = state_list
    generator().bit_generator.state = state["generator"]
    stream().array.write(np.array(state["stream"], np.uint64))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from a generator of the block's own, and leave the user's as it was."""
    token = _private.set(np.random.default_rng(seed))
    try:
        yield
    finally:
        _private.reset(token)
