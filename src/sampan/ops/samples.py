"""Random inputs for the sample calls that each op declares."""

from dataclasses import dataclass

import numpy as np

from sampan.core.dtype import DType, HostArray
from sampan.core.op import Op

Sample = tuple[Op, *tuple[HostArray, ...]]

# No axes, no elements, and rows that end one past a whole number of vectors.
SHAPES = ((), (0, 3), (3, 17), (2, 3, 65))


@dataclass
class Draw:
    """Arrays of the dtype under test."""

    dtype: DType
    generator: np.random.Generator

    def __call__(self, *shape: int, low: float = -2, high: float = 2) -> HostArray:
        if self.dtype.kind == "bool":
            return self.mask(*shape)
        if self.dtype.is_float:
            return np.asarray(self.generator.uniform(low, high, shape), self.dtype.host)
        lowest = 0 if self.dtype.kind == "unsigned" else -100
        values = self.generator.integers(1 if low > 0 else lowest, 100, shape)
        return np.asarray(values, self.dtype.host)

    def indices(self, limit: int, *shape: int) -> HostArray:
        return np.asarray(self.generator.integers(0, limit, shape))

    def mask(self, *shape: int) -> HostArray:
        return np.asarray(self.generator.random(shape) < 0.5)
