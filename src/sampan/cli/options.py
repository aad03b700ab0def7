"""Options that several commands have."""

from typing import Annotated

from typer import Context, Option

from sampan.core.device import current_device, device_named
from sampan.core.mode import changed
from sampan.core.precision import EncoderPrecision


def _use_device(context: Context, name: str | None) -> str | None:
    device = current_device() if name is None else device_named(name, "--device")
    context.with_resource(changed("device", device))
    return name


# It takes effect by itself, for as long as the command runs.
DeviceName = Annotated[
    str | None,
    Option(
        help="cpu, gpu, opencl or a plug-in's name; gpu:1 for the second.",
        show_default="SAMPAN_DEVICE, or cpu",
        callback=_use_device,
    ),
]
Threads = Annotated[
    int | None, Option(min=1, help="Threads to compute on.", show_default="every usable CPU")
]
PrecisionName = Annotated[
    EncoderPrecision,
    Option(help="Of an encoder's products. float16 is for GPUs.", case_sensitive=False),
]
