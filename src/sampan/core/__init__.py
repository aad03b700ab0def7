"""Dtypes, tensors, autograd, the op registry and the device interface."""
