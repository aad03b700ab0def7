"""Programs, for inference."""

from sampan.jit.input_spec import InputSpec

__all__ = ["InputSpec"]
