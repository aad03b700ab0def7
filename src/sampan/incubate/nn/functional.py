"""Fused functions."""

from sampan.core.public import publish
from sampan.ops.padded_attention import variable_length_memory_efficient_attention

__all__ = ["variable_length_memory_efficient_attention"]

publish(globals())
