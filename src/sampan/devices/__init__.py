"""The devices that ship with sampan."""

from sampan.core.device import DEVICES
from sampan.devices.cpu.device import CpuDevice

DEVICES["cpu"] = CpuDevice()
