"""What programs ask of CUDA before they choose a device."""

from sampan.core.device import DEVICES
from sampan.core.errors import DataError, caller_location
from sampan.core.place import Place, device_at
from sampan.core.public import publish

__all__ = ["device_count", "empty_cache", "is_available", "synchronize"]


def device_count() -> int:
    return sum(name.startswith("gpu") for name in DEVICES)


def is_available() -> bool:
    return device_count() > 0


def synchronize(device: Place | int | None = None) -> None:
    device_at(device if isinstance(device, Place) else f"gpu:{device or 0}")


def empty_cache() -> None:
    """No memory of a GPU is held, so there is none to give back."""


def get_cuda_rng_state() -> list[object]:
    return []  # Every device draws from the one stream that `get_rng_state` gives.


def set_cuda_rng_state(state_list: list[object]) -> None:
    if state_list:
        raise DataError(
            f"{caller_location()}: a GPU's generator in Paddle is not sampan's. Call seed."
        )


publish(globals())
