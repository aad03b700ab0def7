"""Paddle's names for devices."""

from dataclasses import dataclass

from sampan.core.device import DEVICES, Device, current_device
from sampan.core.errors import UnsupportedError, caller_location


@dataclass(frozen=True, eq=False, repr=False)
class Place:
    device: str

    def is_cpu_place(self) -> bool:
        return self.device == "cpu"

    def is_gpu_place(self) -> bool:
        return self.device.startswith("gpu")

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
        super().__init__(f"gpu:{id}")
        device_at(self)


def device_at(place: Place | str | None) -> Device:
    if place is None:
        return current_device()
    name = place.device if isinstance(place, Place) else str(place).lower()
    if name not in DEVICES:
        raise UnsupportedError(
            f"{caller_location()}: there is no device {name!r}. Use one of {list(DEVICES)}."
        )
    return DEVICES[name]
