"""Devices: the CPU, and those that installed packages offer. A package's is a `Driver`."""

from sampan.core.device import Device, Devices
from sampan.core.public import publish
from sampan.devices.cpu.device import CpuDevice

__all__: list[str] = []


def _open(kind: str, index: int) -> Device:
    from sampan.devices.plugins import open_device  # Looking through packages takes a while.

    return open_device(kind, index)


Devices.opened["cpu"] = CpuDevice()
Devices.open = staticmethod(_open)

publish(
    globals(),
    dict.fromkeys(["Driver", "Matrix", "Product"], "sampan.devices.driver")
    | {"Dialect": "sampan.devices.c.dialect", "DeviceError": "sampan.core.errors"},
)
