"""Exponentials, logarithms and their kin."""

from sampan.ops.activations import erf, exp, log, sigmoid, tanh

__all__ = ["erf", "exp", "log", "sigmoid", "tanh"]
