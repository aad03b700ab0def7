"""Limits of dtypes, and process-wide settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sampan.core import flags as known
from sampan.core.dtype import DTypeName, as_dtype, get_default_dtype, set_default_dtype
from sampan.core.errors import DTypeError, UnsupportedError, caller_location
from sampan.core.mode import mode, no_grad
from sampan.core.place import CPUPlace, CUDAPlace
from sampan.core.public import publish
from sampan.core.tensor import PRINTING, Parameter

__all__ = ["CPUPlace", "CUDAPlace", "finfo", "get_default_dtype", "get_flags", "iinfo"]
__all__ += ["no_grad", "set_default_dtype", "set_flags", "set_printoptions"]
__all__ += ["EagerParamBase", "Parameter", "disable_signal_handler", "in_dygraph_mode"]

# These steer Paddle's allocator, libraries or IR, and so change no result here.
TUNING_FLAGS = (
    *("allocator", "conv_workspace", "cudnn", "eager_delete", "embedding_deterministic"),
    *("enable_pir", "fraction_of", "memory_fraction", "use_mkldnn", "use_onednn"),
)


@dataclass(init=False)
class finfo:
    min: float
    max: float
    eps: float
    resolution: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str

    def __init__(self, dtype: DTypeName) -> None:
        import ml_dtypes

        if not (chosen := as_dtype(dtype)).is_float:
            raise DTypeError(f"{caller_location()}: {chosen} is not a float type. Use iinfo.")
        limits = ml_dtypes.finfo(chosen.host)  # type: ignore[no-untyped-call]
        for name in ("min", "max", "eps", "resolution", "smallest_normal", "tiny"):
            setattr(self, name, float(getattr(limits, name)))
        self.bits, self.dtype = limits.bits, chosen.name


@dataclass(init=False)
class iinfo:
    min: int
    max: int
    bits: int
    dtype: str

    def __init__(self, dtype: DTypeName) -> None:
        if (chosen := as_dtype(dtype)).kind not in ("signed", "unsigned"):
            raise DTypeError(f"{caller_location()}: {chosen} is not an integer type. Use finfo.")
        limits = np.iinfo(chosen.host)
        self.min, self.max, self.bits, self.dtype = limits.min, limits.max, limits.bits, chosen.name


def set_flags(flags: dict[str, Any]) -> None:
    for name in flags:
        if name in known.DEFAULTS:
            known.as_number(name, flags[name])
            continue
        is_so = name == "FLAGS_use_stride_kernel" and flags[name]  # Views are always on.
        if not is_so and not name.removeprefix("FLAGS_").startswith(TUNING_FLAGS):
            raise UnsupportedError(f"{caller_location()}: sampan lacks {name}. Leave it out.")
    known.given.update(flags)


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """Each flag as it was set; or its default, which for most is None."""
    return {name: known.value(name) for name in ([flags] if isinstance(flags, str) else flags)}


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems}
    given |= {
        "max_line_width": linewidth,
        "suppress_small": None if sci_mode is None else not sci_mode,
    }
    PRINTING.update({name: value for name, value in given.items() if value is not None})


def disable_signal_handler() -> None:
    """sampan installs none."""


def in_dygraph_mode() -> bool:
    return not (mode.capture and mode.capture.is_lasting)


EagerParamBase = Parameter

publish(
    globals(),
    dict.fromkeys(["ParamAttr", "create_parameter"], "sampan.nn.parameters")
    | dict.fromkeys(["load", "save"], "sampan.formats.checkpoints")
    | dict.fromkeys(["is_compiled_with_cuda", "is_compiled_with_xpu"], "sampan.device")
    | dict.fromkeys(["get_rng_state", "seed", "set_rng_state"], "sampan.core.random")
    | {"in_dynamic_mode": "sampan.static.programs"},
)
