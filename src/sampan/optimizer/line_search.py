"""A step length that meets the strong Wolfe conditions: bracket one, then close in on it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from sampan.core.dtype import HostArray

DECREASE, CURVATURE = 1e-4, 0.9
MOST_PROBES = 25


class Probe(NamedTuple):
    """The loss at `length` along the direction, and its slope along that."""

    length: float
    loss: float
    slope: float
    grad: HostArray


def strong_wolfe(
    probe: Callable[[float], Probe], start: Probe, length: float, resolution: float
) -> Probe:
    """Lengths that differ by less than `resolution` are not told apart."""

    def descends(x: Probe) -> bool:
        return x.loss <= start.loss + DECREASE * x.length * start.slope

    def is_flat(x: Probe) -> bool:
        return abs(x.slope) <= -CURVATURE * start.slope

    previous, latest, left = start, probe(length), MOST_PROBES
    while left and descends(latest) and (previous is start or latest.loss < previous.loss):
        if is_flat(latest):
            return latest
        if latest.slope >= 0:
            break
        nearest = latest.length + 0.01 * (latest.length - previous.length)
        length = _cubic_minimum(previous, latest, nearest, 10 * latest.length)
        previous, latest, left = latest, probe(length), left - 1

    best, other = (latest, previous) if latest.loss < previous.loss else (previous, latest)
    hugged = False
    for _ in range(left):
        low, high = sorted((best.length, other.length))
        if high - low < resolution:
            break
        length, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        # One probe may hug an end of the bracket. A second would mean that it hardly shrinks.
        kept_off = min(max(length, low + margin), high - margin)
        hugged = kept_off != length and not hugged and low < length < high
        latest = probe(length if hugged else kept_off)
        if not descends(latest) or latest.loss >= best.loss:
            best, other = (latest, best) if latest.loss < best.loss else (best, latest)
        elif is_flat(latest):
            return latest
        elif latest.slope * (other.length - best.length) >= 0:
            best, other = latest, best
        else:
            best = latest
    return best


def _cubic_minimum(a: Probe, b: Probe, low: float, high: float) -> float:
    """Of the cubic with these losses and slopes, within bounds; or their middle if it has none."""
    a, b = sorted((a, b), key=lambda x: x.length)
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / (b.length - a.length)
    square = bend * bend - a.slope * b.slope
    root = math.sqrt(square) if 0 <= square < math.inf else None
    if root is None or not (divisor := b.slope - a.slope + 2 * root):
        return (low + high) / 2
    return min(max(b.length - (b.length - a.length) * (b.slope + root - bend) / divisor, low), high)
