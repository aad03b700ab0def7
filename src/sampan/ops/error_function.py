"""erf and erfc of arrays, which NumPy lacks: Taylor series about the nearest point of a grid."""

import math
from functools import cache
from typing import Any

import numpy as np

from sampan.core.dtype import HostArray

# With |step| <= 1/256, each term is under a fifth of the last even at the far end.
POINTS_IN_UNIT = 128
FAR_END = 28  # erfc underflows float64 before this.
TERMS = {4: 4, 8: 10}  # By the bytes in a float.


@cache
def _series(complement: bool, dtype: np.dtype[Any]) -> HostArray:
    """[power, point], for steps counted in points. erf's derivatives are Hermite functions."""
    x = np.arange(-FAR_END * POINTS_IN_UNIT, FAR_END * POINTS_IN_UNIT + 1) / POINTS_IN_UNIT
    rows = [np.array([*map(math.erfc if complement else math.erf, x)])]
    before, derivative = 0 * x, (-2 if complement else 2) / math.sqrt(math.pi) * np.exp(-x * x)
    for order in range(1, TERMS[dtype.itemsize]):
        rows.append(derivative / math.factorial(order) / float(POINTS_IN_UNIT) ** order)
        before, derivative = derivative, -2 * (x * derivative + (order - 1) * before)
    return np.stack(rows).astype(dtype)


def _evaluate(x: HostArray, complement: bool) -> HostArray:
    step = np.minimum(np.maximum(x, -FAR_END), FAR_END) * POINTS_IN_UNIT
    nearest = np.rint(step)
    step -= nearest
    point = (nearest + FAR_END * POINTS_IN_UNIT).astype(np.intp)
    highest, *lower = _series(complement, x.dtype)[::-1]
    total = highest.take(point, mode="clip")  # A NaN may take any point: it travels in the step.
    for row in lower:
        total *= step
        total += row.take(point, mode="clip")
    return total


def erf_of(x: HostArray) -> HostArray:
    return _evaluate(x, complement=False)


def erfc_of(x: HostArray) -> HostArray:
    return _evaluate(x, complement=True)
