"""Capturing Python functions and layers as plans, and saving and loading them."""

from sampan.core.public import publish
from sampan.jit.function import (
    StaticFunction,
    enable_to_static,
    ignore_module,
    not_to_static,
    to_static,
)

__all__ = ["StaticFunction", "enable_to_static", "ignore_module", "not_to_static", "to_static"]

publish(
    globals(),
    {
        "save": "sampan.jit.saving",
        "load": "sampan.jit.loading",
        "TranslatedLayer": "sampan.jit.loading",
    },
)
