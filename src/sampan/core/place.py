"""Paddle's names for devices."""

from dataclasses import dataclass

from sampan.core.device import Device, current_device, device_named


@dataclass(frozen=True, eq=False, repr=False)
class Place:
    device: str

    def is_cpu_place(self) -> bool:
        return self.device == "cpu"

    def is_gpu_place(self) -> bool:
        return self.device.startswith("gpu")

    def is_xpu_place(self) -> bool:
        return self.device.startswith("xpu")

    def is_custom_place(self) -> bool:
        return not (self.is_cpu_place() or self.is_gpu_place() or self.is_xpu_place())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and other.device == self.device

    def __hash__(self) -> int:
        return hash(self.device)

    def __repr__(self) -> str:
        return f"Place({self.device})"


class CPUPlace(Place):
    def __init__(self) -> None:
        super().__init__("cpu")


class CUDAPlace(Place):
    def __init__(self, id: int) -> None:
        super().__init__(device_named(f"gpu:{id}").name)


class XPUPlace(Place):
    def __init__(self, id: int) -> None:
        super().__init__(device_named(f"xpu:{id}").name)


class CustomPlace(Place):
    def __init__(self, type: str, id: int = 0) -> None:
        super().__init__(device_named(f"{type}:{id}").name)


def device_at(place: Place | str | None) -> Device:
    if place is None:
        return current_device()
    return device_named(place.device if isinstance(place, Place) else str(place))
