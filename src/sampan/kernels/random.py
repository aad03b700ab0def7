"""Counter-based random numbers, bit for bit those of `ops.creation.random_fraction`."""

from collections.abc import Sequence

from sampan.core.dtype import float32, int32, uint32, uint64
from sampan.kernels.values import Index, Value, as_value
from sampan.ops.creation import GOLDEN_GAMMA, MURMUR_ROUNDS, SPLITMIX_ROUNDS


def random_fraction(stream: Value, row: Value, column: Index) -> Value:
    key = _mix(stream + (row.to(uint64) + 1) * GOLDEN_GAMMA, SPLITMIX_ROUNDS)
    bits = _mix(as_value(column).to(uint32) + key.to(uint32), MURMUR_ROUNDS)
    bits = _mix(bits ^ (key >> 32).to(uint32), MURMUR_ROUNDS)
    return (bits >> 8).to(int32).to(float32) * 2.0**-24


def _mix(bits: Value, rounds: Sequence[tuple[int, int]]) -> Value:
    for shift, multiplier in rounds:
        bits = (bits ^ (bits >> shift)) * multiplier
    return bits
