"""A deep-learning framework with PaddlePaddle's API: `import sampan as paddle`."""

from math import e, inf, nan, pi

from sampan import devices, runtime  # They register.
from sampan.core import paths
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
    uint16,
    uint32,
    uint64,
)
from sampan.core.dtype import boolean as bool
from sampan.core.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from sampan.core.place import CPUPlace, CUDAPlace, CustomPlace, XPUPlace
from sampan.core.public import publish
from sampan.core.random import get_rng_state, seed, set_rng_state
from sampan.core.tensor import Tensor, from_dlpack, from_numpy, to_tensor
from sampan.ops import *
from sampan.ops import exposure

# Programs test this, so it is that of the API. The package's own is in its metadata.
__version__ = paths.PADDLE_VERSION
half, float, double, short, int, long = float16, float32, float64, int16, int32, int64
manual_seed, newaxis = seed, None

_MODULES = (
    *("amp", "autograd", "base", "callbacks", "device", "framework", "hapi", "incubate"),
    *("inference", "io", "jit", "linalg", "metric", "nn", "optimizer", "ranking", "regularizer"),
    *("static", "testing", "text", "utils", "distributed", "version"),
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
    | dict.fromkeys(["autocast", "get_autocast_dtype", "is_autocast_enabled"], "sampan.amp")
    | dict.fromkeys(["get_cuda_rng_state", "set_cuda_rng_state"], "sampan.device.cuda")
    | dict.fromkeys(_DEVICE_NAMES, "sampan.device")
    | dict.fromkeys(
        ["finfo", "get_flags", "iinfo", "set_flags", "set_printoptions", "disable_signal_handler"],
        "sampan.framework",
    )
    | {
        "DataParallel": "sampan.distributed",
        "to_dlpack": "sampan.utils.dlpack",
        "softmax": "sampan.nn.functional",
        "Model": "sampan.hapi.model",
        "batch": "sampan.io.loader",
        "summary": "sampan.hapi.summaries",
    },
)
exposure.expose(globals())
