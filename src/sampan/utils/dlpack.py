"""Sharing tensors with other libraries, without a copy."""

from typing import Any

from sampan.core.public import publish
from sampan.core.tensor import Tensor, from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(x: Tensor) -> Any:
    """A capsule, which one consumer may take."""
    return x.__dlpack__()


publish(globals())
