"""Zeroing elements at random."""

import numpy as np

from sampan.core.errors import DataError, caller_location
from sampan.core.random import generator
from sampan.core.tensor import Tensor, shared_tensor
from sampan.ops.creation import Uniform
from sampan.ops.elementwise import where

__all__ = ["dropout"]


def random_stream() -> Tensor:
    """State for `drop`: a counter that starts at a seed."""
    return shared_tensor(np.array(generator().integers(1 << 64, dtype=np.uint64)))


def drop(x: Tensor, p: float, stream: Tensor) -> Tensor:
    """Zero each element with probability p and scale up the rest, then advance the stream."""
    if not 0 <= p <= 1:
        raise DataError(f"{caller_location()}: a dropout of {p} is not between 0 and 1.")
    if p == 0:
        return x
    kept = Uniform(x.spec.shape)(stream) >= p
    stream.set_value(stream + 1)
    return where(kept, x * (1 / (1 - p) if p < 1 else 0.0), 0)


def dropout(x: Tensor, p: float = 0.5, *, training: bool = True) -> Tensor:
    return drop(x, p, random_stream()) if training else x
