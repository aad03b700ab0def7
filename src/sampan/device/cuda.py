"""What programs ask of CUDA."""

from sampan import device as any_device
from sampan.core.errors import DataError, caller_location
from sampan.core.place import Place
from sampan.core.public import publish

__all__ = ["device_count", "is_available", "synchronize"]


def device_count() -> int:
    return any_device.device_count("gpu")


def is_available() -> bool:
    return device_count() > 0


def synchronize(device: Place | str | int | None = None) -> None:
    if device is None and str(any_device.get_device()).startswith("gpu"):
        return any_device.synchronize()
    any_device.synchronize(device if isinstance(device, Place | str) else f"gpu:{device or 0}")


def get_cuda_rng_state() -> list[object]:
    return []  # `get_rng_state` serves every device.


def set_cuda_rng_state(state_list: list[object]) -> None:
    if state_list:
        raise DataError(
            f"{caller_location()}: a GPU's generator in Paddle is not sampan's. Call seed."
        )


publish(globals(), dict.fromkeys(any_device.MEMORY_NAMES, "sampan.device.memory"))
