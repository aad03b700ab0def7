"""What programs ask of CUDA."""

from typing import Any

from sampan import device as any_device
from sampan.core.errors import DataError, caller_location
from sampan.core.place import Place
from sampan.core.public import publish
from sampan.core.random import get_rng_state, set_rng_state

__all__ = ["device_count", "is_available", "synchronize"]


def device_count() -> int:
    return any_device.device_count("gpu")


def is_available() -> bool:
    return device_count() > 0


def synchronize(device: Place | str | int | None = None) -> None:
    if device is None and str(any_device.get_device()).startswith("gpu"):
        return any_device.synchronize()
    any_device.synchronize(device if isinstance(device, Place | str) else f"gpu:{device or 0}")


def get_cuda_rng_state() -> list[Any]:
    """A state for each GPU."""
    return [get_rng_state(f"gpu:{index}")[0] for index in range(device_count())]


def set_cuda_rng_state(state_list: list[Any]) -> None:
    if len(state_list) != (count := device_count()):
        raise DataError(
            f"{caller_location()}: there are {count} GPUs, but {len(state_list)} states. "
            "Give what get_cuda_rng_state returned, or call seed."
        )
    for index, state in enumerate(state_list):
        set_rng_state([state], f"gpu:{index}")


publish(globals(), dict.fromkeys(any_device.MEMORY_NAMES, "sampan.device.memory"))
