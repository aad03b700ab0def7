"""Capturing Python functions and layers as plans."""

from sampan.jit.function import StaticFunction, to_static

__all__ = ["StaticFunction", "to_static"]
