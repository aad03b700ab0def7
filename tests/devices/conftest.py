import os
import subprocess
import sys
from pathlib import Path

import pytest

import sampan
from sampan.core.device import Devices
from sampan.devices.accelerator.device import Accelerator
from tests.devices import simulated_cuda


def usable(kind):
    try:
        return sampan.CustomPlace(kind).device
    except sampan.devices.DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def opencl():
    # Optimising takes PoCL longer than running these small tests does.
    os.environ.setdefault("PYOPENCL_BUILD_OPTIONS", "-cl-opt-disable")
    return usable("opencl")


@pytest.fixture(scope="session")
def opencl_groups(opencl):
    """The same device, with the threads and barriers that a GPU gets."""
    from sampan.devices.opencl import OpenClDriver

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMPAN_OPENCL_LANES", "64")
        return opened("grouped", OpenClDriver)


@pytest.fixture(scope="session")
def gpu():
    return usable("gpu")


@pytest.fixture(scope="session")
def plugin(tmp_path_factory):
    """The folder that the out-of-tree device is installed in."""
    folder, source = tmp_path_factory.mktemp("site"), Path(__file__).parent / "plugin"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, source]
    subprocess.run(install, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="session")
def xpu(plugin):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(plugin)
        return sampan.XPUPlace(0).device


@pytest.fixture(scope="session")
def simulated():
    """Our CUDA driver, on a simulator."""
    return opened("simulated", simulated_cuda.SimulatedDriver)


@pytest.fixture
def device(request):
    """The name of the device that a test is parametrised with, which is not made the default."""
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _restored_settings(monkeypatch):
    monkeypatch.setattr(Devices, "default", Devices.opened["cpu"])
    monkeypatch.setattr(sampan.core.flags, "given", {})


def opened(kind, driver):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Devices, "open", lambda kind, index: Accelerator(f"{kind}:0", driver(0)))
        return sampan.CustomPlace(kind).device


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from tests.text.checkpoints import save_model

    return save_model(tmp_path_factory.mktemp("tiny"))
