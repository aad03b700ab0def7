"""erf and erfc of arrays, which NumPy lacks: Taylor series about the nearest point of a grid."""

import math
from functools import cache

import numpy as np

from sampan.core.dtype import HostArray

# With |step| <= 1/256, each term is under a fifth of the last even at the far end.
POINTS_IN_UNIT = 128
FAR_END = 28  # erfc underflows float64 before this.


@cache
def _series(complement: bool) -> HostArray:
    """[power, point]. The derivatives of erf are Hermite polynomials times a Gaussian."""
    x = np.arange(-FAR_END * POINTS_IN_UNIT, FAR_END * POINTS_IN_UNIT + 1) / POINTS_IN_UNIT
    rows = [np.array([*map(math.erfc if complement else math.erf, x)])]
    before, derivative = 0 * x, (-2 if complement else 2) / math.sqrt(math.pi) * np.exp(-x * x)
    for order in range(1, 10):
        rows.append(derivative / math.factorial(order))
        before, derivative = derivative, -2 * (x * derivative + (order - 1) * before)
    return np.stack(rows)


def _evaluate(x: HostArray, complement: bool) -> HostArray:
    inside = np.clip(x, -FAR_END, FAR_END, dtype=np.float64)
    nearest = np.rint(np.fmax(inside, -FAR_END) * POINTS_IN_UNIT)  # NaN travels in the step.
    step, point = (
        inside - nearest / POINTS_IN_UNIT,
        nearest.astype(np.intp) + FAR_END * POINTS_IN_UNIT,
    )
    total, *lower = _series(complement)[: None if x.itemsize == 8 else 5][::-1]
    total = total.take(point)
    for row in lower:
        total *= step
        total += row.take(point)
    return total


def erf_of(x: HostArray) -> HostArray:
    return _evaluate(x, complement=False)


def erfc_of(x: HostArray) -> HostArray:
    return _evaluate(x, complement=True)
