"""Paddle's flags. Each is what `set_flags` gave it, or else the environment's variable."""

import os
from typing import Any

from sampan.core.errors import DataError

MEMORY_LIMIT = "FLAGS_gpu_memory_limit_mb"
COLLECTS = "FLAGS_padbox_enable_gc"
GARBAGE_ALLOWED = "FLAGS_eager_delete_tensor_gb"
RECYCLES = "FLAGS_enable_force_hbm_recyle"
# Those that have an effect here.
DEFAULTS: dict[str, Any] = {MEMORY_LIMIT: 0, COLLECTS: True, GARBAGE_ALLOWED: 0.0, RECYCLES: False}

given: dict[str, Any] = {}


def value(name: str) -> Any:
    return given.get(name, os.environ.get(name) or DEFAULTS.get(name))


def number(name: str) -> float:
    return as_number(name, value(name))


def as_number(name: str, setting: Any) -> float:
    try:
        return float({"true": 1, "false": 0}.get(str(setting).strip().lower(), setting))
    except (TypeError, ValueError):
        raise DataError(f"{name} is {setting!r}. Give a number, true or false.") from None


def reuses_memory() -> bool:
    return bool(number(COLLECTS)) and number(GARBAGE_ALLOWED) >= 0
