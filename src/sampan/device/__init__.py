"""Choosing a device, and asking which there are."""

from sampan.core.device import DEVICES, current_device
from sampan.core.place import Place, device_at
from sampan.core.public import publish
from sampan.core.tensor import Tensor

__all__ = [
    "device_count",
    "get_all_custom_device_type",
    "get_all_device_type",
    "get_available_device",
    "get_device",
    "is_compiled_with_cinn",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_distribute",
    "is_compiled_with_ipu",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_device",
    "synchronize",
]


def set_device(device: Place | str) -> Place:
    return Place(device_at(device).name)


def get_device(input: Tensor | None = None) -> str | int:
    """The current device's name; or the number of a tensor's, which for the CPU is -1."""
    if input is None:
        return current_device().name
    return int(input.place.device.partition(":")[2] or -1)


def get_available_device() -> list[str]:
    return list(DEVICES)


def get_all_device_type() -> list[str]:
    return list(dict.fromkeys(name.partition(":")[0] for name in DEVICES))


def get_all_custom_device_type() -> list[str]:
    return []


def device_count() -> int:
    """How many accelerators there are."""
    return sum(not device.is_host for device in DEVICES.values())


def synchronize(device: Place | str | None = None) -> None:
    device_at(device)  # An op on the CPU is done when it returns.


def is_compiled_with_cuda() -> bool:
    return "gpu" in get_all_device_type()


def is_compiled_with_custom_device(device_type: str) -> bool:
    return device_type in get_all_custom_device_type()


def _never() -> bool:
    return False


is_compiled_with_cinn = is_compiled_with_distribute = is_compiled_with_ipu = _never
is_compiled_with_rocm = is_compiled_with_xpu = _never

publish(globals(), {"cuda": "sampan.device.cuda"})
