"""`auto_cast`: which ops get their inputs narrowed to 16 bits, and which get them widened."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from sampan.core.dtype import DType, DTypeName, as_dtype, bfloat16, float16, float32
from sampan.core.errors import DataError, caller_location
from sampan.core.mode import changed, mode
from sampan.core.op import Form, Op
from sampan.core.registry import OPS
from sampan.core.tensor import Tensor
from sampan.ops.elementwise import Cast, cast
from sampan.ops.scaling import Scale

WHITE = frozenset({"matmul", "convolve", "depthwise_convolve"})
# Their results easily leave float16's range, or lose too much in eight bits.
BLACK = frozenset(
    {
        *("exp", "expm1", "log", "log2", "log10", "log1p", "pow", "square", "reciprocal", "rsqrt"),
        *("tan", "asin", "acos", "sinh", "cosh", "atanh", "erfinv", "softplus"),
        *("sum", "mean", "prod", "cumsum", "cumprod", "softmax", "log_softmax"),
        *("layer_norm", "group_norm"),
    }
)
_PADDLE_NAMES = {
    **dict.fromkeys(["matmul_v2", "mul", "linear", "linear_v2", "einsum", "bmm"], "matmul"),
    **dict.fromkeys(["conv2d", "conv3d"], "convolve"),
    "depthwise_conv2d": "depthwise_convolve",
    **dict.fromkeys(["lookup_table", "lookup_table_v2", "embedding"], "gather"),
    **{"elementwise_sub": "subtract", "elementwise_mul": "multiply", "elementwise_div": "divide"},
    **{"elementwise_max": "maximum", "elementwise_min": "minimum"},
}


@dataclass(frozen=True)
class Casts:
    """What `mode.casts` holds. An op on neither list runs in its widest input's dtype."""

    dtype: DType
    white: frozenset[str]
    black: frozenset[str]
    narrows_others: bool

    def __call__(self, op: Op, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if isinstance(op, Scale) and len(inputs) > 1:  # Its two numbers are always float32.
            return [*self(op, inputs[:1]), *inputs[1:]]
        floats = {x.dtype for x in inputs if x.dtype.wide is float32}
        if not floats or isinstance(op, Cast) or op.form is Form.VIEW or op.updates is not None:
            return inputs
        if op.name in self.black:
            target = float32
        elif self.dtype in op.dtypes and (op.name in self.white or self.narrows_others):
            target = self.dtype
        elif len(floats) > 1:
            target = float32
        else:
            return inputs
        return [cast(x, target) if x.dtype in floats else x for x in inputs]


def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: str = "O1",
    dtype: DTypeName = "float16",
    use_promote: bool = True,
) -> changed:
    """In this block, ops on the white list run in `dtype` and those on the black list in float32.

    Level O0 is off. O1 and O2 differ in the weights, which `decorate` casts; and at O2 without
    `use_promote`, the ops on neither list run in `dtype` too. At OD the black list is every op that
    is not white.
    """
    level, low = checked_level(level), checked_dtype(dtype)
    white, black = (_op_names(frozenset(x or ())) for x in (custom_white_list, custom_black_list))
    if both := white & black:
        raise DataError(f"{caller_location()}: {min(both)} is on both lists. Keep it on one.")
    if not enable or level == "O0":
        return changed("casts", None)
    usual = frozenset(op.name for op in OPS) - WHITE if level == "OD" else BLACK
    narrows = level == "O2" and not use_promote
    return changed("casts", Casts(low, (WHITE | white) - black, (usual | black) - white, narrows))


def autocast(
    device_type: str | None,
    dtype: DTypeName = "float16",
    enabled: bool = True,
    cache_enabled: bool = True,
) -> changed:
    """`auto_cast` at O1, as PyTorch spells it. It holds on every device, and caches nothing."""
    return auto_cast(enabled, dtype=dtype)


def checked_level(level: str) -> str:
    if level.upper() not in ("O0", "OD", "O1", "O2"):
        raise DataError(f"{caller_location()}: level is {level!r}. Use 'O0', 'OD', 'O1' or 'O2'.")
    return level.upper()


def checked_dtype(dtype: DTypeName) -> DType:
    if (low := as_dtype(dtype)) not in (float16, bfloat16):
        raise DataError(f"{caller_location()}: dtype is {low}. Use 'float16' or 'bfloat16'.")
    return low


@cache
def _op_names(listed: frozenset[str]) -> frozenset[str]:
    names = frozenset(
        _PADDLE_NAMES.get(x, x.removeprefix("elementwise_").removeprefix("reduce_")) for x in listed
    )
    if unknown := names - WHITE - BLACK - {op.name for op in OPS}:
        warnings.warn(
            f"auto_cast's lists have no effect on {sorted(unknown)}, which are not primitives. "
            "A composed function follows its parts; `sampan ops` lists them.",
            stacklevel=3,
        )
    return names


def is_autocast_enabled(device_type: object = None) -> bool:
    return mode.casts is not None


def get_autocast_dtype(device_type: object = None) -> DType:
    return mode.casts.dtype if isinstance(mode.casts, Casts) else float16


def is_float16_supported(device: object = None) -> bool:
    """Every kernel is generated for every floating type."""
    return True


is_bfloat16_supported = is_float16_supported
