"""An accelerator's memory, in bytes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sampan.core.device import ACCELERATORS
from sampan.core.errors import DeviceError, caller_location
from sampan.core.place import Place, device_at
from sampan.devices.accelerator.device import Accelerator

if TYPE_CHECKING:
    from sampan.devices.accelerator.allocator import Allocator

Where = Place | str | int | None  # A number is a GPU's.


@contextmanager
def _allocator(where: Where) -> Iterator[Allocator]:
    device = device_at(f"gpu:{where}" if isinstance(where, int) else where)
    if not isinstance(device, Accelerator):
        raise DeviceError(
            f"{caller_location()}: only an accelerator's memory is counted, not the CPU's. "
            "Name one, or call set_device."
        )
    with device.lock:
        yield device.allocator


def memory_allocated(device: Where = None) -> int:
    """What tensors hold."""
    with _allocator(device) as allocator:
        return allocator.usage().allocated


def max_memory_allocated(device: Where = None) -> int:
    with _allocator(device) as allocator:
        return allocator.usage().max_allocated


def memory_reserved(device: Where = None) -> int:
    """What tensors and the cache hold."""
    with _allocator(device) as allocator:
        return allocator.usage().reserved


def max_memory_reserved(device: Where = None) -> int:
    with _allocator(device) as allocator:
        return allocator.usage().max_reserved


def reset_max_memory_allocated(device: Where = None) -> None:
    with _allocator(device) as allocator:
        allocator.reset_max_allocated()


def reset_max_memory_reserved(device: Where = None) -> None:
    with _allocator(device) as allocator:
        allocator.reset_max_reserved()


def empty_cache() -> None:
    """Give every device's cache back to its driver."""
    for device in ACCELERATORS:
        with _allocator(device.name) as allocator:
            allocator.empty_cache()
