"""The generator that initial weights and the seeds of random streams are drawn from."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from sampan.core.device import ACCELERATORS, Array, Device, current_device
from sampan.core.dtype import HostArray
from sampan.core.place import Place, device_at
from sampan.core.system import after_fork
from sampan.core.tensor import Tensor

_shared = np.random.default_rng()
_private: ContextVar[np.random.Generator] = ContextVar("generator")
_streams: dict[Device, Tensor] = {}
_seed: int | None = None  # For a device that is opened later.


def generator() -> np.random.Generator:
    return _private.get(_shared)


def stream(device: Device | None = None) -> Tensor:
    """A device's uint64[1] counter for random ops. It is state, which a plan can advance."""
    if (device := device or current_device()) not in _streams:
        _streams[device] = Tensor(Array.adopt(_first_count(_seed), device))
    return _streams[device]


def _keep_to_host() -> None:
    for device in ACCELERATORS:
        _streams.pop(device, None)


after_fork(_keep_to_host)


def _first_count(seed: int | None) -> HostArray:
    return np.random.SeedSequence(seed, spawn_key=[1]).generate_state(1, np.uint64)


def seed(seed: int) -> None:
    """Make what is drawn from now on repeatable."""
    global _seed
    seed = _seed = int(seed) % 2**64
    generator().bit_generator.state = np.random.default_rng(seed).bit_generator.state
    for each in _streams.values():
        each.array.write(_first_count(seed))


def get_rng_state(device: Place | str | None = None) -> list[Any]:
    """What `set_rng_state` takes to draw the same again. `save` can hold it."""
    count = stream(device_at(device)).tolist()
    return [{"generator": generator().bit_generator.state, "stream": count}]


def set_rng_state(state_list: list[Any], device: Place | str | None = None) -> None:
    [state] = state_list
    generator().bit_generator.state = state["generator"]
    stream(device_at(device)).array.write(np.array(state["stream"], np.uint64))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from a generator of the block's own, and leave the user's as it was."""
    token = _private.set(np.random.default_rng(seed))
    try:
        yield
    finally:
        _private.reset(token)
