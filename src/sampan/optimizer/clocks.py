"""How Paddle's files tell the number of steps that a parameter has taken.

Paddle multiplies float32 powers of the betas step by step. Counting instead adds no error, and the
powers are worked out when a file is written.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sampan.core.dtype import HostArray
from sampan.core.tensor import Tensor

Options = dict[str, Any]


@dataclass(frozen=True)
class Clock:
    """Entries of a file that follow from t, the number of steps taken."""

    entries: Mapping[str, Callable[[float, Options], float]]
    steps: Callable[[Mapping[str, float], Options], float]  # t, from the entries.
    per_element: bool = False
    dtype: type | None = None

    def written(self, steps: float, parameter: Tensor, options: Options) -> dict[str, HostArray]:
        shape = parameter.shape if self.per_element else [1]
        dtype = self.dtype or parameter.dtype.wide.host
        return {name: np.full(shape, f(steps, options), dtype) for name, f in self.entries.items()}


def exponent(beta: float, power: float) -> float:
    """The t of power = beta^t. Once the power has run down to zero, any large t will do."""
    return round(math.log(power, beta)) if beta and power else 2**31


def powers(*betas: str) -> Clock:
    """Adam's: each beta to the power of t + 1. The greatest is the last to underflow."""

    def power_of(beta: str) -> Callable[[float, Options], float]:
        return lambda t, options: math.pow(options[beta], t + 1)

    def steps(saved: Mapping[str, float], options: Options) -> float:
        return exponent(*max((options[beta], saved[f"{beta}_pow_acc"]) for beta in betas)) - 1

    return Clock({f"{beta}_pow_acc": power_of(beta) for beta in betas}, steps)
