"""Token ids for the encoder benchmarks."""

import numpy as np
from numpy.typing import NDArray


def mixed_lengths(texts: int) -> list[int]:
    return list(np.clip(np.random.default_rng(0).lognormal(3.1, 0.55, texts), 5, 128).astype(int))


def padded_batch(lengths: list[int]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    return np.random.default_rng(0).integers(1000, 10000, mask.shape) * mask, mask
