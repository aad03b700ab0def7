import pytest

from sampan.core.device import Devices
from sampan.devices.cpu.device import CpuDevice
from sampan.devices.cpu.isa import ISAS

_devices = {isa.name: CpuDevice(isa.name) for isa in ISAS}


@pytest.fixture(params=list(_devices), scope="module")
def isa(request):
    """Runs the test on each instruction set's code. LLVM narrows one that this CPU lacks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(Devices.opened, "cpu", _devices[request.param])
        patch.setattr(Devices, "default", _devices[request.param])
        patch.setenv("SAMPAN_EAGER", "compiled")
        yield _devices[request.param].isa
