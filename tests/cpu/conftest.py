from contextlib import contextmanager
from dataclasses import replace

import pytest

from sampan.core.device import Devices
from sampan.devices.cpu.device import CpuDevice
from sampan.devices.cpu.isa import ISAS, choose

_devices = {isa.name: CpuDevice(isa.name) for isa in ISAS}


def _emulating(name):
    """It multiplies pairs and bytes, but has the instruction for neither."""
    flags = choose(name).features.split(",")
    flags = ["-" + x[1:] if x.endswith(("vnni", "bf16", "i8mm", "dotprod")) else x for x in flags]
    device = CpuDevice(name)
    device.isa = replace(choose(name), features=",".join(flags), multiplies_pairs=True)
    return device


_emulated = {f"{name}-emulated": _emulating(name) for name in ("avx512", "avx2")}
# AVX-VNNI's code. A CPU that has only AVX-512's VNNI runs the same instruction, encoded otherwise.
_emulated["avx2-vnni"] = CpuDevice("avx2")
_emulated["avx2-vnni"].isa = replace(choose("avx2"), features=choose("avx512").features)


@contextmanager
def running_on(device):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(Devices.opened, "cpu", device)
        patch.setattr(Devices, "default", device)
        patch.setenv("SAMPAN_EAGER", "compiled")
        yield device.isa


# NEON's tile has tests of its own, as ARM's code.
@pytest.fixture(params=[x for x in _devices if x != "neon" or choose().name == x], scope="module")
def isa(request):
    """Runs the test on each instruction set's code. LLVM narrows one that this CPU lacks."""
    with running_on(_devices[request.param]) as chosen:
        yield chosen


@pytest.fixture(params=[choose().name, "portable", *_emulated], scope="module")
def dots(request):
    """Runs the test with this CPU's dot products, with none, and with each emulation of them."""
    with running_on((_devices | _emulated)[request.param]) as chosen:
        yield chosen
