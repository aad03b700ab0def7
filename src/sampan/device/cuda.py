"""What programs ask of CUDA before they choose a device."""

from sampan.core.device import DEVICES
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


publish(globals())
