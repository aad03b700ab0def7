"""Choosing a device, and asking which there are."""

from sampan.core.device import Devices, current_device
from sampan.core.mode import changed
from sampan.core.place import CustomPlace, Place, XPUPlace, device_at
from sampan.core.public import publish
from sampan.core.tensor import Tensor

__all__ = [
    "CustomPlace",
    "XPUPlace",
    "device_count",
    "device_guard",
    "get_all_custom_device_type",
    "get_all_device_type",
    "get_available_custom_device",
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
MEMORY_NAMES = (
    *("empty_cache", "memory_allocated", "memory_reserved"),
    *(f"{when}max_memory_{what}" for when in ("", "reset_") for what in ("allocated", "reserved")),
)


def set_device(device: Place | str) -> Place:
    """Where new tensors go, in every thread."""
    Devices.default = device_at(device)
    return Place(Devices.default.name)


def device_guard(device: Place | str | None) -> changed:
    """`set_device` for a block, and for this thread alone."""
    return changed("device", device_at(device))


def get_device(input: Tensor | None = None) -> str | int:
    """The current device's name; or the number of a tensor's, which for the CPU is -1."""
    if input is None:
        return current_device().name
    return int(input.place.device.partition(":")[2] or -1)


def device_count(dev_type: str | None = None) -> int:
    """How many accelerators there are, or how many of one kind."""
    from sampan.devices.plugins import count_of, installed

    kinds = installed() if dev_type is None else [dev_type.lower().replace("cuda", "gpu")]
    return sum(map(count_of, kinds))


def get_all_device_type() -> list[str]:
    from sampan.devices.plugins import installed

    return ["cpu", *filter(device_count, installed())]


def get_all_custom_device_type() -> list[str]:
    return [kind for kind in get_all_device_type() if Place(kind).is_custom_place()]


def get_available_device() -> list[str]:
    kinds = get_all_device_type()[1:]
    return ["cpu", *(f"{kind}:{index}" for kind in kinds for index in range(device_count(kind)))]


def get_available_custom_device() -> list[str]:
    return [name for name in get_available_device() if Place(name).is_custom_place()]


def synchronize(device: Place | str | None = None) -> None:
    device_at(device).synchronize()


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Programs ask these to choose a device, so each says whether one can be used."""
    return device_count(device_type) > 0


def is_compiled_with_cuda() -> bool:
    return is_compiled_with_custom_device("gpu")


def is_compiled_with_xpu() -> bool:
    return is_compiled_with_custom_device("xpu")


def _never() -> bool:
    return False


is_compiled_with_cinn = is_compiled_with_distribute = is_compiled_with_ipu = _never
is_compiled_with_rocm = _never

publish(
    globals(),
    {"cuda": "sampan.device.cuda"}
    | dict.fromkeys(MEMORY_NAMES, "sampan.device.memory")
    | dict.fromkeys(["device_info", "print_device_info"], "sampan.device.report"),
)
