"""A deep-learning framework with PaddlePaddle's API: `import sampan as paddle`."""

from sampan import devices, runtime  # They register.
from sampan.core.autograd import grad
from sampan.core.dtype import DType as dtype
from sampan.core.dtype import (
    bfloat16,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    uint8,
)
from sampan.core.dtype import boolean as bool
from sampan.core.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from sampan.core.place import CPUPlace, CUDAPlace
from sampan.core.public import publish
from sampan.core.random import seed
from sampan.core.tensor import Tensor, from_dlpack, to_tensor
from sampan.ops import *

# Programs test this, so it is that of the API. The package's own is in its metadata.
__version__ = "3.3.1"

_MODULES = (
    *("amp", "autograd", "base", "callbacks", "device", "framework", "hapi", "incubate"),
    *("inference", "io", "jit", "linalg", "metric", "nn", "optimizer", "ranking", "regularizer"),
    *("static", "text", "utils"),
)
_DEVICE_NAMES = (
    *("get_device", "set_device"),
    *(f"is_compiled_with_{kind}" for kind in ("cinn", "cuda", "custom_device", "distribute")),
    *(f"is_compiled_with_{kind}" for kind in ("ipu", "rocm", "xpu")),
)
publish(
    globals(),
    {name: f"sampan.{name}" for name in _MODULES}
    | dict.fromkeys(["ParamAttr", "create_parameter"], "sampan.nn.parameters")
    | dict.fromkeys(["load", "save"], "sampan.formats.checkpoints")
    | dict.fromkeys(
        ["disable_static", "enable_static", "in_dynamic_mode"], "sampan.static.programs"
    )
    | dict.fromkeys(_DEVICE_NAMES, "sampan.device")
    | dict.fromkeys(
        ["finfo", "get_flags", "iinfo", "set_flags", "set_printoptions"], "sampan.framework"
    )
    | {
        "Model": "sampan.hapi.model",
        "batch": "sampan.io.loader",
        "summary": "sampan.hapi.summaries",
    },
)
