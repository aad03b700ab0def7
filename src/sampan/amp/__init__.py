"""Mixed precision: products in a 16-bit type, and what needs range or accuracy in float32."""

from sampan.amp.casting import (
    auto_cast,
    autocast,
    get_autocast_dtype,
    is_autocast_enabled,
    is_bfloat16_supported,
    is_float16_supported,
)
from sampan.amp.decoration import decorate
from sampan.amp.scaler import GradScaler
from sampan.core.public import publish

__all__ = [
    "AmpScaler",
    "GradScaler",
    "auto_cast",
    "autocast",
    "decorate",
    "get_autocast_dtype",
    "is_autocast_enabled",
    "is_bfloat16_supported",
    "is_float16_supported",
]

AmpScaler = GradScaler

publish(globals())
